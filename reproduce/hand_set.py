"""Controls: each task's own recursion and passes, with a hand-set rule in place of the network."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor

from diconet_geo import DiCoNet, Recipe, nn
from diconet_geo.engines.sets.gnn_rules import Growing, HeavySet, claims_of
from diconet_geo.engines.sets.shared import CLAIM_FEATURES, MOVE_FEATURES, PICK_COUNTED, PICK_FIXED
from diconet_geo.tasks.independent_set import IndependentSet

_SURE = 20.0

#: Each hidden unit's weights by feature, its bias, and its weight in each output. The numbers
#: were chosen on generated graphs.
Units = list[tuple[dict[str, float], float, tuple[float, ...]]]
#: First the vertex of highest degree, then one with many excluded neighbours and few rivals.
_RLF: Units = [
    ({"degree over the greatest": 1}, 0, (0, 8)),
    ({"excluded": 1}, 0, (40, 0)),
    ({"rivals": 1}, 0, (-5, 0)),
]
#: A claim's growth is linear in the features, as in mean-field annealing.
_BY_FEATURE = {
    "rivals' bids": -0.9,
    "rivals' best bid": 0.0,
    "small claim": -0.4,
    "claim": -0.8,
    "time": -0.1,
}
_MEAN_FIELD: Units = [(_BY_FEATURE, 19.8, (1, 0)), ({}, 20, (-1, 0))]
#: The least loss, with random ties, but not back into a set for a while: longer if many are out.
_TABU: Units = [
    ({"weight lost": 1, "noise": -1}, 8, (-1,)),
    ({"lately left this set": 1, "few are out": -0.3, "noise": 0.5}, -1.3, (-50,)),
]


class _LastClaim(HeavySet):
    """Scores by the best single feature of the recipe `gnn`: the last of a vertex's claims."""

    def scores(self, growing: Growing, run: nn.Run) -> Tensor:
        return _SURE * claims_of(growing.fixed[:, :1], growing.edges)[:, -1].log()


class _ByClaims(IndependentSet):
    def recipes(self) -> dict[str, Recipe]:
        return {"gnn": replace(super().recipes()["gnn"], rule=_LastClaim)}


def by_claims() -> DiCoNet:
    """Return the control for independent sets that picks by claims alone."""
    return DiCoNet(_ByClaims())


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


class _LeastWaste(_Column):
    """An item that is denser than the break, and then the one that wastes least room and profit."""

    def forward(self, x: Tensor, *structure: Tensor) -> Tensor:
        denser, ratio, waste = x[:, 0], x[:, 2], x[:, 6]
        return self.gain * (5 + ratio).where(denser > 0, -waste)


def by_waste() -> DiCoNet:
    """Return the control for the knapsack that fills the last room by the feature `waste`."""
    return DiCoNet("knapsack", split=_LeastWaste)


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
    model = DiCoNet(task)
    if task == "coloring":
        _write(model, "grow", (*PICK_FIXED, *PICK_COUNTED), _RLF)
    else:
        _write(model, "grow", CLAIM_FEATURES, _MEAN_FIELD)
    _write(model, "exchange", MOVE_FEATURES, _TABU)
    return model


def variant(model: DiCoNet, joins: bool = True, revises: bool = True, **settings: Any) -> DiCoNet:
    """Return a copy of `model` with other settings, and with hand-set rules for what is false."""
    settings = asdict(model.settings) | settings
    changed: Any = DiCoNet(model.task, model.recipe, **settings).to(model.device)
    changed.load_state_dict(model.state_dict())
    if not joins:
        changed.engine.merge.network.hand_set()
    if not revises:
        changed.engine.split.hand_set()
    return changed
