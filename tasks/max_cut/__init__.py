"""The maximum cut into `k` parts; for exams, the timetable with the fewest clashes."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import Recipe, Solution
from diconet_geo.engines.multilevel.recipes import FRUSTRATED

from ..cuts import (
    SMALLEST,
    CutTask,
    as_data,
    greedy_placement,
    lattice,
    mesh,
    power_law,
    single_moves,
    uniform,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _torus(n: int, rng: np.random.Generator) -> np.ndarray:
    return lattice(n, rng, wraps=True)


_FAMILIES = (
    lambda n, rng: uniform(n, rng.uniform(2, 6), rng),
    lambda n, rng: uniform(n, rng.uniform(6, 40), rng),
    lambda n, rng: power_law(n, rng.uniform(4, 16), rng),
    lambda n, rng: np.hstack([mesh(n, rng), power_law(n, 6, rng)]),
    _torus,
    _torus,
)
_DENSE_SHARE, _MANY_PARTS_SHARE, _MOST_TRAINING_PARTS = 0.1, 0.12, 64


class MaxCut(CutTask):
    """Labels for a graph's vertices: `k` parts with as much edge weight between as can be."""

    name = "max_cut"
    maximize = True
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(FRUSTRATED, sample=self._training_sample)}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        family = rng.integers(len(_FAMILIES)) if size >= SMALLEST else 0
        graph = as_data(_FAMILIES[family](size, rng), size)
        # A lattice of positive weights is nearly bipartite, and teaches nothing.
        if _FAMILIES[family] is _torus or rng.random() < 0.3:
            weight = rng.normal(size=graph.num_edges)
            graph.edge_weight = torch.from_numpy(np.sign(weight) if rng.random() < 0.7 else weight)
        return graph

    def _training_sample(self, size: int, rng: np.random.Generator) -> Data:
        if size >= SMALLEST and rng.random() < _DENSE_SHARE:
            n = max(size // 4, SMALLEST)
            graph = as_data(uniform(n, n * rng.uniform(0.3, 2), rng), n)
            weight = rng.normal(rng.choice([0, 0, 2]), 1, graph.num_edges)
            graph.edge_weight = torch.from_numpy(weight)
        else:
            graph = self.sample(size, rng)
        if rng.random() < _MANY_PARTS_SHARE:
            # Enough parts to cut every edge would teach nothing.
            degree = 2 * graph.num_edges / graph.num_nodes
            graph.k = int(rng.integers(3, np.clip(degree / 4, 4, _MOST_TRAINING_PARTS + 1)))
        return graph

    def baselines(self, tries: int) -> dict[str, Any]:
        def greedy(instance: Data) -> np.ndarray:
            source, weight = instance.edge_index[0].numpy(), instance.edge_weight.abs().numpy()
            degree = np.bincount(source, weight, instance.num_nodes)
            return greedy_placement(self.elements(instance), np.argsort(-degree, kind="stable"))

        def moved(instance: Data) -> np.ndarray:
            return single_moves(self.elements(instance), greedy(instance))

        return {"greedy placement": greedy, "greedy placement, single moves": moved}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        from diconet_geo.plots import draw, draw_slots  # matplotlib is slow to load

        is_timetable = solution.instance.k > 2 and "plot_pos" not in solution.instance
        (draw_slots if is_timetable and solution.tree.size else draw)(solution, ax)
