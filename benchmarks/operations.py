"""The operations and host waits of one solve and of one training step, for every task."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.api.pretrained import task_names

from .counting import counted
from .instances import large, training_batch
from .measure import Bench

HEADER = ["task", "elements", "solve: operations", "waits", "training step: operations", "waits"]
GROWTH_HEADER = ["task", "small: operations", "waits", "large: operations", "waits", "ratios"]
_SIZES = {"coloring": 500, "convex_hull": 100_000}
_USUAL_SIZE = 10_000
_BLOCKED = ("ops.segments", "engines.multilevel.link_network", "engines.tours.rejoin")


def _gradient(model: DiCoNet, batch: list[Data]) -> None:
    torch.manual_seed(0)
    model.loss(batch).backward()


def rows(bench: Bench) -> Iterator[list[str]]:
    for name in task_names():
        model, size = bench.model(name), bench.size(_SIZES.get(name, _USUAL_SIZE))
        instance = model.task.sample_test(size, np.random.default_rng(0))
        solving = counted(partial(model.solve, instance))
        batch = training_batch(model, model.settings.batch_size)
        training = counted(partial(_gradient, model, batch))
        yield [f"`{name}`", *(f"{count:,}" for count in (size, *solving, *training))]


def growth(bench: Bench) -> Iterator[list[str]]:
    """Count at 10,000 and at 1,000,000 elements, without the blocks that a CPU's cache needs."""
    for name in ("partition", "tsp"):
        model, counts = bench.model(name), []
        for size in (10_000, 1_000_000):
            with ExitStack() as unblocked:
                for module in _BLOCKED:
                    unblocked.enter_context(patch(f"diconet_geo.{module}.BLOCK", 1 << 60))
                counts.append(counted(partial(model.solve, large(name, bench.size(size)))))
        ratios = ", ".join(f"{ratio:.2f}" for ratio in np.divide(counts[1], counts[0]))
        yield [f"`{name}`", *(f"{count:,}" for count in (*counts[0], *counts[1])), ratios]
