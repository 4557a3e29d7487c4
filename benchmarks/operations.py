"""The operations and host waits of one solve and of one training step, for every task."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from diconet_geo.registry import task_names

from .counting import counted
from .measure import Bench

HEADER = ["task", "elements", "solve: operations", "waits", "training step: operations", "waits"]
_SIZES = {"coloring": 500, "convex_hull": 100_000}
_USUAL_SIZE = 10_000


def rows(bench: Bench) -> Iterator[list[str]]:
    for name in task_names():
        model, size = bench.model(name), bench.size(_SIZES.get(name, _USUAL_SIZE))
        instance = model.task.sample_test(size, np.random.default_rng(0))
        solving = counted(partial(model.solve, instance))
        training = counted(partial(model.fit, steps=1, progress=False))
        yield [f"`{name}`", *(f"{count:,}" for count in (size, *solving, *training))]
