"""Maximum-weight independent sets, learnt from their weight alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Task, nn
from diconet_geo.engines.tree.exchanging import TwoEvolutions
from diconet_geo.solver.resplits import Cutter

from ..coloring.generators import random_graph
from ..totals import totals
from . import baselines, generators
from .claims import Claims, SetExchanges
from .resplit import WeighedRegions
from .rule import HeavySet

#: The network sees no weight below this share of the greatest, so that its sums fit a float32.
_LEAST_WEIGHT = 1e-12
_TEST_DEGREE = 10
_CLAIMING = Settings(
    rounds=128,
    min_size=250,
    max_size=500,
    batch_size=8,
    rollouts=16,
    steps=240,
    lr=2e-2,
    options={"mutation": 0.03, "training_moves": 3000, "training_walks": 3},
)


class IndependentSet(Task):
    """The heaviest set of a graph's vertices of which no two are neighbours.

    A vertex weighs its `node_weight`, or else 1. One of weight 0 or less is never chosen.
    """

    name = "independent_set"
    graph = True
    maximize = True
    conflicts = True
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            width=24,
            layers=3,
            min_size=60,
            max_size=140,
            steps=900,
            lr=1e-2,
            standardize=False,
            entropy=0.02,
        )
        gnn = Recipe(HeavySet, nn.Collect, settings, resplit=WeighedRegions)
        default = Recipe(
            Claims,
            nn.Collect,
            _CLAIMING,
            objective=TwoEvolutions,
            resplit=SetExchanges,
            supersedes=("gnn", gnn),
        )
        return {"default": default, "gnn": gnn}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return generators.any_family(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return random_graph(size, min(0.5, _TEST_DEGREE / size), rng)

    def elements(self, instance: Data) -> Elements:
        weights = instance.node_weight.numpy()
        shares = (weights.clip(min=0) / (weights.max(initial=0) or 1)).clip(min=_LEAST_WEIGHT)
        whole = Elements(shares[:, None], edge_index=instance.edge_index.numpy())
        return whole if (weights > 0).all() else Cutter(whole).part(np.flatnonzero(weights > 0))

    def features(self, cells: nn.Cells) -> Tensor:
        """Each vertex's weight. The rule adds what changes as the set grows."""
        return cells.values.float()

    def cost(self, instance: Data, answer: Tensor) -> float:
        total = float(instance.node_weight.numpy()[np.asarray(answer)].sum())
        return int(total) if total.is_integer() and abs(total) < 2**53 else total

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The set's weight, in units of the graph's mean weight."""
        weights = [instance.node_weight.numpy().clip(min=0) for instance in instances]
        return [each[rows.numpy()].sum() / each.mean() for each, rows in zip(weights, answers)]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        return totals(batch, batch.node_weight[answers], answers)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        mean_weight = totals(batch, batch.node_weight.clamp(min=0)) / batch.ptr.diff()
        return self.batch_cost(batch, answers) / mean_weight

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return baselines.local_search(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "min-degree greedy": partial(baselines.greedy, tries=tries),
            "greedy, then local search": lambda graph: baselines.local_search(
                graph, baselines.greedy(graph, tries)
            ),
        }
