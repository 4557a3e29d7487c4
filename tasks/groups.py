"""The problems on which the shipped model for groups is trained and measured."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Groups, Recipe, Task
from diconet_geo.engines.multilevel.recipes import COUNTING

from .cuts import as_data, uniform

# Random problems with groups. Each is a `Data` that holds its own terms, which `Stated` reads.


MEAN_DEGREE = 10


def stated(price: np.ndarray, *groups: Groups, edges: Data | None = None) -> Data:
    """Return the problem in which label 1 costs `price` `[n]`."""
    problem = Data(num_nodes=len(price)) if edges is None else edges
    problem.price, problem.terms = torch.from_numpy(1.0 * price), list(groups)
    return problem


def dominating_set(
    n: int, rng: np.random.Generator, geometric: bool, degree: float = MEAN_DEGREE
) -> Data:
    if geometric:
        radius = (degree / np.pi / n) ** 0.5
        edges = KDTree(rng.random((n, 2))).query_pairs(radius, output_type="ndarray").T
    else:
        edges = uniform(n, degree, rng)
    u, v = as_data(edges, n).edge_index.numpy()
    return stated(np.ones(n), Groups(np.r_[u, v, :n], np.r_[v, u, :n], least=1))


def set_cover(n: int, rng: np.random.Generator, rows: float = 0.5, covers: float = 5) -> Data:
    """`n` columns that cost 1 to 100, and cover about `covers` of `rows` times as many rows."""
    count = max(int(n * rows), 1)
    row = np.r_[rng.integers(count, size=int(n * covers)), :count, :count]
    column, row = np.divmod(np.unique(rng.integers(n, size=len(row)) * count + row), count)
    return stated(rng.integers(1, 101, n), Groups(column, row, least=1))


def satisfiability(
    n: int, rng: np.random.Generator, clauses: float, weighted: bool = False
) -> Data:
    """Random 3-SAT, with `clauses` for each variable."""
    count = int(clauses * n)
    steps = rng.integers(1, max(n // 2, 2), size=(2, count)).cumsum(0)
    member = (rng.integers(n, size=count) + np.vstack([0 * steps[0], steps])).ravel() % n
    penalty = rng.integers(1, 10, count) if weighted else 1
    group, sign = np.tile(np.arange(count), 3), rng.integers(2, size=3 * count)
    return stated(np.zeros(n), Groups(member, group, sign, least=1, penalty=penalty))


def choice(n: int, rng: np.random.Generator) -> Data:
    """Choose a given number from each of a few groups; pairs may cost or gain."""
    count = int(rng.integers(1, max(n // 40, 1) + 1))
    wanted = max(int(n / count * rng.uniform(0.02, 0.4)), 1)
    pairs = as_data(uniform(n, rng.uniform(1, 20), rng), n)
    pairs.edge_weight = torch.from_numpy(rng.normal(0, 0.3, pairs.num_edges))
    groups = Groups(np.arange(n), np.arange(n) % count, least=wanted, most=wanted)
    return stated(rng.normal(size=n), groups, edges=pairs)


def one_hot_colouring(n: int, rng: np.random.Generator) -> Data:
    """A variable for each vertex and colour; a clash costs 1, as a product of two variables."""
    colours = int(rng.integers(3, 7))
    size = max(n // colours, 2)
    ends = as_data(uniform(size, colours**1.6 * rng.uniform(0.7, 1.3), rng), size)
    clashes = (ends.edge_index.numpy()[..., None] * colours + np.arange(colours)).reshape(2, -1)
    pairs, variable = as_data(clashes, size * colours), np.arange(size * colours)
    pairs.edge_weight = torch.full((pairs.num_edges,), -0.5, dtype=torch.float64)
    price = np.bincount(clashes.ravel(), minlength=len(variable)) / 2
    return stated(price, Groups(variable, variable // colours, least=1, most=1), edges=pairs)


def assignment(n: int, rng: np.random.Generator) -> Data:
    side = max(int(n**0.5 * rng.uniform(0.5, 1)), 2)
    cell = np.arange(side * side)
    lines = (Groups(cell, line, least=1, most=1) for line in np.divmod(cell, side))
    return stated(rng.random(len(cell)), *lines)


def packing(n: int, rng: np.random.Generator) -> Data:
    """Items of some value, each of which draws on a few budgets."""
    count, draws = max(int(n * rng.uniform(0.02, 0.5)), 1), int(rng.integers(1, 5))
    keys = np.unique(np.arange(n).repeat(draws) * count + rng.integers(count, size=n * draws))
    (item, budget), weight = np.divmod(keys, count), rng.integers(1, 20, len(keys))
    most = np.bincount(budget, weight, count) * rng.uniform(0.2, 0.5)
    return stated(-rng.uniform(1, 10, n), Groups(item, budget, weight=weight, most=most))


# The task behind the shipped model for groups: a mixture of covering, packing and constraints.


_FAMILIES = (
    lambda n, rng: dominating_set(n, rng, False, rng.uniform(4, 20)),
    lambda n, rng: dominating_set(n, rng, True, rng.uniform(4, 20)),
    lambda n, rng: set_cover(n, rng, rng.uniform(0.2, 1), rng.uniform(3, 12)),
    lambda n, rng: set_cover(n, rng, rng.uniform(0.2, 1), rng.uniform(3, 12)),
    lambda n, rng: satisfiability(n, rng, rng.uniform(4.2, 5)),
    lambda n, rng: satisfiability(n, rng, rng.uniform(4.5, 8), rng.random() < 0.4),
    choice,
    one_hot_colouring,
    assignment,
    packing,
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
