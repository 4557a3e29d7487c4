"""Controls: each task's own recursion and passes, with a hand-set rule in place of the network."""

from dataclasses import replace

import torch
from torch import Tensor

from diconet_geo import DiCoNet, Recipe, Task, nn
from diconet_geo.tasks.coloring import Coloring
from diconet_geo.tasks.coloring.rule import ColorClass
from diconet_geo.tasks.coloring.structure import clique_masses
from diconet_geo.tasks.independent_set import IndependentSet
from diconet_geo.tasks.independent_set.rule import HeavySet

#: The factors set how often sampling departs from a rule. They were chosen on generated instances.
_LARGEST_FIRST_GAIN, _LEAST_DEGREE_GAIN = 2.0, 10.0
_SURE = 20.0


class _LargestFirst(ColorClass):
    """RLF: first the vertex of highest degree, then the one with most excluded neighbours."""

    def fixed_features(self, cells: nn.Cells, run: nn.Run) -> Tensor:
        """Only what chooses among the tries."""
        assert cells.edges is not None
        return clique_masses(cells.edges, cells.segments)

    def inputs(self, cells: nn.Cells, run: nn.Run) -> Tensor:
        return self.fixed_features(cells, run)

    def scores(self, growing: nn.Growing, run: nn.Run) -> Tensor:
        rivals, segments = growing.edges.degree.float(), growing.candidates.segments
        if growing.step == 0:
            return _LARGEST_FIRST_GAIN * rivals
        ties = rivals / segments.spread(segments.max(rivals) + 1)
        return _LARGEST_FIRST_GAIN * (growing.degree - rivals - ties)


class _LeastDegree(HeavySet):
    """Most weight for the vertex and its rivals; without weights, that is the least degree."""

    def scores(self, growing: nn.Growing, run: nn.Run) -> Tensor:
        rivals, segments = growing.edges.degree.float() + 1, growing.candidates.segments
        # In these units one rival more costs the best candidate about 1, in any graph.
        return (
            _LEAST_DEGREE_GAIN
            * segments.spread(segments.min(rivals))
            * (growing.fixed[:, 0] / rivals).log()
        )


class _Coloring(Coloring):
    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(super().recipes()["default"], rule=_LargestFirst)}


class _IndependentSet(IndependentSet):
    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(super().recipes()["default"], rule=_LeastDegree)}


class _Column(torch.nn.Module):
    """Scores by one of the features."""

    column, gain = 0, _SURE

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, *structure: Tensor) -> Tensor:
        return self.gain * x[:, self.column]


class WardFeature(_Column):
    """The clustering merge's best single feature: the least growth in cost."""

    gain = -1e3


class _NearerMean(_Column):
    """The side with the nearer mean, so that the split's rounds are those of 2-means."""

    column = 3


class _Density(_Column):
    """An item's value per weight, against that at the break."""

    column = 2


def hand_set(task: str) -> DiCoNet:
    """Return the control for a built-in task."""
    if task == "clustering":
        return DiCoNet(task, split=_NearerMean, merge=WardFeature)
    if task == "knapsack":
        return DiCoNet(task, split=_Density)
    own: dict[str, Task] = {"coloring": _Coloring(), "independent_set": _IndependentSet()}
    return DiCoNet(own[task])
