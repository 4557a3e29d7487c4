"""Graph colouring, learnt from the number of colours alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Recipe, Settings, Task, nn
from diconet_geo.engines.tree.exchanging import TwoEvolutions

from ..totals import totals
from . import baselines, generators
from .exchanges import ColorExchanges
from .peel import Peel
from .resplit import ColorUnions
from .rule import ColorClass

#: In training, a last colour of e times as many vertices costs this much of a colour more.
_LAST_COLOR = 0.12
_PEELING = Settings(
    min_size=80,
    max_size=220,
    batch_size=12,
    rollouts=16,
    steps=300,
    lr=2.5e-2,
    options={"mutation": 0.04},
)


class Coloring(Task):
    """Labels for a graph's vertices such that neighbours differ, with few colours."""

    name = "coloring"
    graph = True
    attributes = False
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            width=32,
            min_size=70,
            max_size=100,
            steps=1000,
            lr=1e-2,
            standardize=False,
            entropy=0.004,
            temperature=0.5,
        )
        gnn = Recipe(ColorClass, nn.Label, settings.updated(steps=1300), resplit=ColorUnions)
        return {
            "default": Recipe(
                Peel,
                nn.Label,
                _PEELING,
                sample=generators.tangled_family,
                objective=TwoEvolutions,
                resplit=ColorExchanges,
                supersedes=("gnn", gnn),
            ),
            "gnn": gnn,
            "dense": Recipe(
                nn.MaximalSet,
                nn.Label,
                settings,
                sample=generators.dense_family,
                formerly="default",
                resplit=ColorUnions,
            ),
        }

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return generators.any_family(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return generators.random_graph(size, min(0.5, 250 / size), rng)

    def features(self, cells: nn.Cells) -> Tensor:
        """The density of the uncoloured graph, and each vertex's walks of length 1, 2 and 4."""
        assert cells.edges is not None
        segments, edges = cells.segments, cells.edges
        walks, found = edges.degree.float().unsqueeze(1), []
        density = segments.spread(segments.mean(walks) / segments.sizes.unsqueeze(1))
        for length in range(1, 5):
            walks = walks / segments.spread(segments.max(walks) + 1e-9)
            if length != 3:
                found.append(walks)
            walks = edges.sum(walks) if length < 4 else walks
        x = torch.cat(found, 1)
        excess = x - segments.spread(segments.mean(x))
        excess = excess / segments.spread(segments.mean(excess.abs()) + 0.01)
        return torch.cat([x, nn.squash(excess), density], 1)

    def cost(self, instance: Data, answer: Tensor) -> int:
        return len(np.unique(np.asarray(answer)))

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The colours, and to break ties a small fraction for the size of the last one."""
        sizes = [np.bincount(answer) for answer in answers]
        return [len(each) + _LAST_COLOR * np.log(each[-1]) for each in sizes]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        colors = answers + batch.batch * (answers.max() + 1)
        is_new = colors.sort().values.diff(prepend=colors.new_full((1,), -1)) > 0
        return totals(batch, is_new)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        last = answers.new_zeros(batch.num_graphs).scatter_reduce_(0, batch.batch, answers, "amax")
        last_size = totals(batch, answers == last[batch.batch])
        return self.batch_cost(batch, answers) + _LAST_COLOR * last_size.log()

    def check(self, instance: Data, answer: Tensor) -> str | None:
        colors, (u, v) = np.asarray(answer), instance.edge_index.numpy()
        if len(colors) != instance.num_nodes or (colors < 0).any():
            return f"each of the {instance.num_nodes} vertices must have a colour"
        clashes = (colors[u] == colors[v]).sum() // 2
        return f"{clashes} edges join two vertices of one colour" if clashes else None

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return baselines.recolor(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "largest first": baselines.best_of(baselines.largest_first, tries),
            "DSATUR": baselines.best_of(baselines.dsatur, tries),
            "RLF": baselines.best_of(baselines.rlf, tries),
        }
