"""Community detection: any number of connected parts, with the greatest modularity."""

import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Task, nn
from diconet_geo.data.constraints import Constraints, pieces_of
from diconet_geo.engines.multilevel.communities import LocalMoving
from diconet_geo.solver.resplit import RoomPasses
from diconet_geo.tasks import totals
from diconet_geo.training import Evolution

from ..cuts import SMALLEST, as_data, circuit, mesh_dual, planted, power_law, uniform

_SETTINGS = Settings(
    width=7,
    rounds=6,
    min_size=200,
    max_size=1000,
    batch_size=12,
    rollouts=12,
    steps=400,
    lr=0.01,
    options={"mutation": 0.05},
)
_WEIGHTED_SHARE = 0.15
_FAMILIES = (
    planted,
    planted,
    planted,
    mesh_dual,
    circuit,
    lambda n, rng: power_law(n, rng.uniform(3, 10), rng),
)


class Communities(Task):
    """Labels for a graph's vertices: connected communities, with the greatest modularity."""

    name = "communities"
    graph = True
    maximize = True
    loops = True
    weights = Path(__file__).parent / "weights"

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"resolution": 1.0}

    def recipes(self) -> dict[str, Recipe]:
        recipe = Recipe(LocalMoving, nn.Label, _SETTINGS, objective=Evolution, resplit=RoomPasses)
        return {"default": recipe}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        if size < SMALLEST:
            return as_data(uniform(size, 3, rng), size)
        graph = as_data(_FAMILIES[rng.integers(len(_FAMILIES))](size, rng), size)
        is_weighted, count = rng.random() < _WEIGHTED_SHARE, graph.num_edges
        weight = rng.lognormal(0, 0.7, count) if is_weighted else np.ones(count)
        graph.edge_weight = torch.from_numpy(weight)
        return graph

    def validate(self, instance: Data) -> None:
        given = instance.resolution
        if isinstance(given, bool) or not (
            isinstance(given, Real) and 0 <= float(given) < math.inf
        ):
            raise ValueError(f"resolution must be a finite number, 0 or more, found {given!r}")
        weights = np.append(instance.edge_weight.numpy(), instance.loop_weight.numpy())
        if weights.min(initial=0) < 0:
            raise ValueError(
                f"modularity needs edge weights of 0 or more, found {weights.min():g}; "
                "edge_weight=False ignores them"
            )

    def elements(self, instance: Data) -> Elements:
        """Modularity falls with the cut, and with half the square of each community's weight."""
        degree, cost = _degrees(instance), instance.edge_weight.numpy()
        unit = cost.mean() if cost.any() else 1.0
        weight = degree / unit * math.sqrt(instance.resolution / (degree.sum() / unit or 1))
        return Elements(
            np.zeros((instance.num_nodes, 1)),
            edge_index=instance.edge_index.numpy(),
            budget=1,
            constraints=Constraints(1, weight, 0.0, math.inf, None),
            costs=lambda: (cost / unit, None),
        )

    def cost(self, instance: Data, answer: Tensor) -> float:
        labels, degree = np.unique(answer, return_inverse=True)[1], _degrees(instance)
        if not (total := degree.sum()):
            return 0.0
        u, v = instance.edge_index.numpy()
        cut = instance.edge_weight.numpy()[labels[u] != labels[v]].sum()
        expected = np.square(np.bincount(labels, degree) / total).sum()
        return float(1 - cut / total - instance.resolution * expected)

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        (u, v), weight = batch.edge_index, batch.edge_weight
        degree = (2 * batch.loop_weight).index_add(0, u, weight)
        held = torch.zeros_like(degree).index_add_(0, answers + batch.ptr[batch.batch], degree)
        total, cut = totals(batch, degree), totals(batch, weight * (answers[u] != answers[v]), u)
        expected = batch.resolution * totals(batch, held.square()) / total
        return (1 - (cut + expected) / total).where(total > 0, 0)

    def check(self, instance: Data, answer: Tensor) -> str | None:
        labels = np.asarray(answer)
        if problem := self.check_form(instance, labels, "labels"):
            return problem
        extra = len(labels) and pieces_of(instance, labels).max() + 1 - len(np.unique(labels))
        return "a community is not connected" if extra else None

    def baselines(self, tries: int) -> dict[str, Any]:
        def louvain(instance: Data) -> np.ndarray:
            graph = nx.empty_graph(instance.num_nodes)
            edges = zip(*instance.edge_index.tolist(), instance.edge_weight.tolist())
            graph.add_weighted_edges_from(edges)
            labels = np.arange(len(graph))
            if graph.size("weight"):
                for own in nx.community.louvain_communities(
                    graph, "weight", instance.resolution, seed=0
                ):
                    labels[list(own)] = min(own)
            return pieces_of(instance, labels)

        return {"Louvain, by networkx": louvain}


def _degrees(instance: Data) -> np.ndarray:
    source, weight = instance.edge_index[0].numpy(), instance.edge_weight.numpy()
    return np.bincount(source, weight, instance.num_nodes) + 2 * instance.loop_weight.numpy()
