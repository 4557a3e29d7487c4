"""Every task's `solve` and training step on the chosen device, beside two threads of the CPU."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from diconet_geo.api.pretrained import task_names

from .instances import large, training_batch
from .measure import Bench

HEADER = ["case", "two CPU threads, s", "device, s", "times as fast"]
_SIZES = {"partition": 1_000_000, "tsp": 1_000_000, "max_cut": 20_000}
_USUAL_SIZE = 100_000
#: A training step takes this many times the recipe's batch, so that a GPU has work enough.
_BATCHES = 8
#: A million cities with passes would take the CPU several minutes.
_PASSES = 0


def _solving(bench: Bench, task: str, size: int) -> float:
    model = bench.model(task)
    model.solve(large(task, bench.size(1000)), passes=_PASSES)  # loads the kernels
    instance = large(task, size)
    return bench.time(lambda: model.solve(instance, passes=_PASSES), 1)[0]


def _training(bench: Bench, task: str, size: int) -> float:
    """Return the time of the loss and its gradient for `size` instances, drawn beforehand."""
    model = bench.model(task)
    batch = training_batch(model, size)

    def step(count: int) -> float:
        loss = model.loss(batch[:count])
        loss.backward()
        return loss.item()

    step(1)
    return bench.time(lambda: step(size), 1)[0]


def rows(bench: Bench) -> Iterator[list[str]]:
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        for task in task_names():
            size = bench.size(_SIZES.get(task, _USUAL_SIZE))
            batch = max(int(_BATCHES * bench.model(task).settings.batch_size * bench.scale), 1)
            for case, measure, count in (
                (f"`{task}`, {size:,} elements", _solving, size),
                (f"`{task}`, a training step of {batch:,} instances", _training, batch),
            ):
                cpu, device = (
                    measure(b, task, count) for b in (replace(bench, device="cpu"), bench)
                )
                yield [case, f"{cpu:.3g}", f"{device:.3g}", f"{cpu / device:.3g}"]
    finally:
        torch.set_num_threads(threads)
