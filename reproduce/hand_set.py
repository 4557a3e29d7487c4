"""Controls: each task's own recursion and passes, with a hand-set rule in place of the network."""

from dataclasses import asdict, replace
from typing import Any

from torch import Tensor

from diconet_geo import DiCoNet, Recipe, nn
from diconet_geo.core.networks import OneFeature
from diconet_geo.engines.sets.gnn_rules import Growing, HeavySet, claims_of
from diconet_geo.tasks.independent_set import IndependentSet

_SURE = 20.0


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


class _LeastWaste(OneFeature):
    """An item that is denser than the break, and then the one that wastes least room and profit."""

    def forward(self, x: Tensor, *structure: Tensor) -> Tensor:
        denser, ratio, waste = x[:, 0], x[:, 2], x[:, 6]
        return self.gain * (5 + ratio).where(denser > 0, -waste)


def by_waste() -> DiCoNet:
    """Return the control for the knapsack that fills the last room by the feature `waste`."""
    return DiCoNet("knapsack", split=_LeastWaste)


def hand_set(task: str) -> DiCoNet:
    """Return the control for a built-in task."""
    control = DiCoNet(task).hand_set()
    assert control is not None
    return control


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
