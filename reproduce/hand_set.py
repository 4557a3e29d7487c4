"""Controls: each task's own recursion and passes, with a hand-set rule in place of the network."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from diconet_geo import DiCoNet, Recipe, nn
from diconet_geo.ops.kernels.shared_sets import MOVE_FEATURES, PEEL_COUNTED, PEEL_FIXED
from diconet_geo.tasks.independent_set import IndependentSet
from diconet_geo.tasks.independent_set.rule import HeavySet

#: The factors set how often sampling departs from a rule. They were chosen on generated instances.
_LEAST_DEGREE_GAIN = 10.0
_SURE = 20.0

#: Each hidden unit's weights by feature, its bias, and its weight in each output.
Units = list[tuple[dict[str, float], float, tuple[float, ...]]]
#: First the vertex of highest degree, then one with many excluded neighbours and few rivals.
_RLF: Units = [
    ({"degree over the greatest": 1}, 0, (0, 8)),
    ({"excluded": 1}, 0, (40, 0)),
    ({"rivals": 1}, 0, (-5, 0)),
]
#: The least loss, with random ties, but not back into a set for a while: longer if many are out.
_TABU: Units = [
    ({"weight lost": 1, "noise": -1}, 8, (-1,)),
    ({"lately left this set": 1, "few are out": -0.3, "noise": 0.5}, -1.3, (-50,)),
]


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


@torch.no_grad()
def _write(model: DiCoNet, part: str, features: Sequence[str], units: Units) -> None:
    """Set all weights of one of the model's perceptrons."""
    weights = dict(model.engine.get_submodule(f"split.{part}").named_parameters())
    for each in weights.values():
        each.zero_()
    for unit, (inputs, bias, outputs) in enumerate(units):
        for name, weight in inputs.items():
            weights["hidden.weight"][unit, features.index(name)] = weight
        weights["hidden.bias"][unit] = bias
        weights["heads.weight"][:, unit] = torch.tensor(outputs)


def hand_set(task: str) -> DiCoNet:
    """Return the control for a built-in task."""
    if task == "clustering":
        return DiCoNet(task, split=_NearerMean, merge=WardFeature)
    if task == "knapsack":
        return DiCoNet(task, split=_Density)
    if task == "independent_set":
        return DiCoNet(_IndependentSet())
    model = DiCoNet(task)
    _write(model, "grow", (*PEEL_FIXED, *PEEL_COUNTED), _RLF)
    _write(model, "exchange", MOVE_FEATURES, _TABU)
    return model
