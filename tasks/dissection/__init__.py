"""Nested dissection: an order of a graph's vertices whose Cholesky factor has few entries."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Task
from diconet_geo.engines.multilevel.dissection import Dissect, InOrder, elimination_tree
from diconet_geo.engines.multilevel.recipes import ATTRACTING

from ..cuts import SMALLEST, as_data, circuit, lattice, mesh, mesh_dual, nearest, uniform

_TRAINING = {"min_size": 500, "steps": 300, "lr": 2e-3, "options": {"mutation": 0.05}}
_SETTINGS = ATTRACTING.settings.updated(rounds=8, leaf_size=250, split_lr_factor=4, **_TRAINING)


def streets(n: int, rng: np.random.Generator) -> np.ndarray:
    """A square grid of streets, of which three in ten are missing."""
    side, u = math.isqrt(n), np.arange(n)
    edges = np.hstack([np.stack([u, u + 1])[:, (u + 1) % side > 0], [u, u + side]])
    return edges[:, (rng.random(edges.shape[1]) < 0.7) & (edges[1] < n)]


_FAMILIES: list[Any] = [mesh, mesh, mesh_dual, streets, nearest, circuit]
_FAMILIES += [partial(mesh, dimensions=3), partial(lattice, wraps=False)]


class Dissection(Task):
    """An order of a graph's vertices, or a sparse matrix's rows, that makes little fill.

    An unsymmetric pattern is joined with its transpose. `solution.hierarchy` is the separator tree
    of the first answer: a cell's children are its two sides, and then its separator, whose vertices
    have the `tag` 1. A cell that was ordered greedily is a leaf, and that may be the root.
    """

    name = "dissection"
    graph = True
    attributes = False
    loops = True  # a matrix's diagonal is expected, and changes nothing
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(ATTRACTING, rule=Dissect, merge=InOrder, settings=_SETTINGS)}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        if size < SMALLEST:
            return as_data(uniform(size, 3, rng), size)
        return as_data(_FAMILIES[rng.integers(len(_FAMILIES))](size, rng), size)

    def instance_from(self, value: Any, limits: Limits) -> Any:
        return value.astype(bool) if issparse(value) else value  # its entries may be complex

    def elements(self, instance: Data) -> Elements:
        return Elements(np.zeros((instance.num_nodes, 1)), edge_index=instance.edge_index.numpy())

    def cost(self, instance: Data, answer: Tensor) -> float:
        """The entries of the Cholesky factor, with its diagonal; infinite for what is no order."""
        if self.check(instance, answer):
            return math.inf
        return int(elimination_tree(instance.edge_index.numpy(), answer)[-1].sum())

    def check(self, instance: Data, answer: Tensor) -> str | None:
        is_order = np.array_equal(np.sort(answer), np.arange(n := instance.num_nodes))
        return None if is_order else f"the order must list each of the {n} vertices once"
