"""The task behind the shipped model for groups: a mixture of covering, packing and constraints."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Recipe, Task
from diconet_geo.engines.multilevel.recipes import COUNTING
from diconet_geo.tasks.groups import problems

_FAMILIES = (
    lambda n, rng: problems.dominating_set(n, rng, False, rng.uniform(4, 20)),
    lambda n, rng: problems.dominating_set(n, rng, True, rng.uniform(4, 20)),
    lambda n, rng: problems.set_cover(n, rng, rng.uniform(0.2, 1), rng.uniform(3, 12)),
    lambda n, rng: problems.set_cover(n, rng, rng.uniform(0.2, 1), rng.uniform(3, 12)),
    lambda n, rng: problems.satisfiability(n, rng, rng.uniform(4.2, 5)),
    lambda n, rng: problems.satisfiability(n, rng, rng.uniform(4.5, 8), rng.random() < 0.4),
    problems.choice,
    problems.one_hot_colouring,
    problems.assignment,
    problems.packing,
)


class Stated(Task):
    """Labels 0 and 1 for an instance that holds its own `price`, `terms` and any weighted edges."""

    parts = 2

    def recipes(self) -> dict[str, Recipe]:
        return {"default": COUNTING}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return _FAMILIES[rng.integers(len(_FAMILIES))](size, rng)

    def edge_costs(self, instance: Data) -> Tensor:
        return instance.edge_weight

    def node_costs(self, instance: Data) -> Tensor:
        return torch.stack([0 * instance.price, instance.price], 1)

    def group_costs(self, instance: Data) -> Any:
        return instance.terms


class Mixture(Stated):
    """The same, trained from the hand-set rule: this made the shipped weights."""

    def recipes(self) -> dict[str, Recipe]:
        settings = COUNTING.settings.updated(batch_size=5, steps=500, lr=8e-4)
        return {"default": replace(COUNTING, settings=settings, starts_from=None, note=None)}
