"""Choosing between a kernel and its reference implementation; kernels on several threads."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Result = TypeVar("Result")

#: Less work than this, counted in edges visited, does not pay for waking a thread.
_LEAST_SHARED_WORK = 50_000


def runs_kernels(x: Tensor) -> bool:
    """Return whether work on `x` goes to a kernel; if not, to the reference implementation."""
    return x.is_cpu and not x.requires_grad and kernels_are_on()


def kernels_are_on() -> bool:
    is_jit_on = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
    return is_jit_on and os.environ.get("DICONET_KERNELS") != "0"


def arrays(*tensors: Tensor) -> list[Any]:
    """Return contiguous arrays on the host, so that each kernel is compiled for one layout."""
    return [np.ascontiguousarray(each.numpy(force=True)) for each in tensors]


def side_by_side(job: Callable[[int, int], Result], work: np.ndarray) -> list[Result]:
    """Return `job(first, end)` for runs of instances that cover them all, a run to a thread.

    `work` `[B + 1]` is the running total of the instances' work. Results must not depend on how
    the instances are divided.
    """
    count, threads = len(work) - 1, torch.get_num_threads()
    threads = min(threads, count, int(work[-1]) // _LEAST_SHARED_WORK)
    # Once the main thread has ended, Python's pools take no more work.
    if threads <= 1 or not threading.main_thread().is_alive():
        return [job(0, count)]
    shares = work[-1] * np.arange(1, threads) / threads
    inner = np.searchsorted((work[:-1] + work[1:]) / 2, shares).tolist()
    first, *others = pairwise(sorted({0, *inner, count}))
    waiting = [_pool().submit(job, *each) for each in others]
    return [job(*first), *(each.result() for each in waiting)]


def each_of(job: Callable[[int], Result], work: Sequence[int]) -> list[Result]:
    """Return `job` of each instance's number, side by side. `work` `[B]` is each instance's."""
    runs = side_by_side(lambda first, end: [*map(job, range(first, end))], np.cumsum([0, *work]))
    return [found for run in runs for found in run]


@cache
def _pool() -> ThreadPoolExecutor:
    """Its threads start as they are needed."""
    return ThreadPoolExecutor(os.cpu_count(), "diconet")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
