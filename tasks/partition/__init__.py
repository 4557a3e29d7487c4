"""Graph partitioning: `k` parts of bounded weight, with a light cut."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe
from diconet_geo.data.constraints import Constraints
from diconet_geo.data.groups import METRICS, is_hypergraph, nets_of, with_nets
from diconet_geo.engines.multilevel.recipes import ATTRACTING

from ..cuts import (
    SMALLEST,
    CutTask,
    as_data,
    circuit,
    greedy_placement,
    lattice,
    mesh,
    mesh_dual,
    nearest,
    power_law,
    single_moves,
    uniform,
)

_FAMILIES = (
    mesh,
    mesh,
    mesh_dual,
    nearest,
    circuit,
    lambda n, rng: mesh(n, rng, dimensions=3),
    lambda n, rng: lattice(n, rng, wraps=False),
)
_WEIGHTED_SHARE = 0.15
#: Training also meets graphs with hubs and dense ones, in which any cut is heavy.
_TANGLED_FAMILIES = (
    lambda n, rng: power_law(n, rng.uniform(3, 10), rng),
    lambda n, rng: np.hstack([mesh(n, rng), power_law(n, 1, rng)]),
    lambda n, rng: nearest(n, rng, count=int(rng.integers(15, 40))),
)
_TANGLED_SHARE, _UNEVEN_SHARE = 0.2, 0.2
#: One cut of a small graph is mostly luck; the total of many is a steadier signal.
_TRAINING_PARTS = (2, 4, 4, 8, 8, 8, 16, 16, 32, 64)
_LEAST_PART_SIZE = 24


class Partition(CutTask):
    """Labels for a graph's vertices: `k` parts of nearly equal weight, with a light cut."""

    name = "partition"
    imbalance = 0.03
    weights = Path(__file__).parent / "weights"

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {**super().optional_arguments, "metric": None}

    def instance_from(self, value: Any, limits: Limits) -> Any:
        return with_nets(value, limits) if is_hypergraph(value) else value

    def validate(self, instance: Data) -> None:
        if instance.get("metric", "cut") not in METRICS:
            raise ValueError(f"metric must be {' or '.join(METRICS)}, found {instance.metric!r}")
        if "metric" in instance and "grouped" in instance:
            raise ValueError(
                "metric counts the groups that are cut, and this graph has only their edges; "
                "pass metric= to read, beside groups=True"
            )
        super().validate(instance)

    def constraints(self, instance: Data) -> Constraints:
        return Constraints.of(instance, self.part_count(instance), self.balanced, fills=True)

    def elements(self, instance: Data) -> Elements:
        seen, counts_parts = super().elements(instance), instance.get("metric") == "km1"
        return replace(seen, nets=nets_of(instance), counts_parts=counts_parts)

    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(ATTRACTING, sample=self._training_sample)}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        if size < SMALLEST:
            return as_data(uniform(size, 3, rng), size)
        graph = as_data(_FAMILIES[rng.integers(len(_FAMILIES))](size, rng), size)
        if rng.random() < _WEIGHTED_SHARE:
            graph.edge_weight = torch.from_numpy(rng.lognormal(0, 0.7, graph.num_edges))
        return graph

    def _training_sample(self, size: int, rng: np.random.Generator) -> Data:
        if size >= SMALLEST and rng.random() < _TANGLED_SHARE:
            family = _TANGLED_FAMILIES[rng.integers(len(_TANGLED_FAMILIES))]
            graph = as_data(family(size, rng), size)
        else:
            graph = self.sample(size, rng)
        graph.k = max(min(int(rng.choice(_TRAINING_PARTS)), size // _LEAST_PART_SIZE), 2)
        if size >= 2 * _LEAST_PART_SIZE and rng.random() < _UNEVEN_SHARE:
            weight = rng.lognormal(0, rng.uniform(0.3, 1), size).clip(max=_LEAST_PART_SIZE / 3)
            graph.node_weight = torch.from_numpy(weight)
        return graph

    def baselines(self, tries: int) -> dict[str, Any]:
        def strips(instance: Data) -> np.ndarray:
            seen, n = self.elements(instance), instance.num_nodes
            matrix = csr_array(
                (np.ones(instance.num_edges), tuple(instance.edge_index.numpy())), (n, n)
            )
            order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
            return single_moves(seen, greedy_placement(seen, order))

        return {"breadth-first growth, single moves": strips}
