"""Methods that are all given the same time for each instance."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet

SECONDS = 5
WORKERS = 2

#: An instance, and a cost at which a method may stop.
Case = tuple[Data, float]
#: Returns the cost that it reaches in `SECONDS`.
Timed = Callable[[Data, float], float]

_entries: list[tuple[Timed, Case]] = []


def race(methods: dict[str, Timed], cases: Sequence[Case]) -> tuple[dict[str, np.ndarray], str]:
    """Return each method's cost for each case, and a description of the method."""
    _entries[:] = [(method, case) for method in methods.values() for case in cases]
    # Forked workers have the entries already, and no time goes into loading them.
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(WORKERS, context, torch.set_num_threads, (1,)) as pool:
        found = np.array(list(pool.map(_run, range(len(_entries)))))
    costs, seconds = found.T.reshape(2, len(methods), -1)
    longest = ", ".join(f"{each:.1f}" for each in seconds.max(1))
    return dict(zip(methods, costs)), (
        f"One run of each method, on one thread, with {WORKERS} runs side by side. Each finishes "
        f"its last step: the longest runs took {longest} seconds, in the table's order."
    )


def warmed(model: DiCoNet) -> DiCoNet:
    """Return the model on the CPU with its kernels loaded, so that no timed run pays for that."""
    model.cpu().solve(model.task.probe, passes=1)
    return model


def with_passes(model: DiCoNet, instance: Data, goal: float, seconds: float = SECONDS) -> float:
    """Return the cost after `seconds`, or at once if the first answer reaches `goal`."""
    end = time.monotonic() + seconds
    solution = model.solve(instance, seconds=None if np.isfinite(goal) else seconds)
    if np.isfinite(goal) and model.task.sense * (solution.cost - goal) > 0:
        solution = model.solve(instance, start=solution, seconds=max(end - time.monotonic(), 0))
    assert solution.valid
    return solution.cost


def _run(number: int) -> tuple[float, float]:
    (method, case), began = _entries[number], time.monotonic()
    return method(*case), time.monotonic() - began
