"""What a benchmark takes of the machine: threads, a process of its own, and memory."""

import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit torch, and the libraries behind NumPy and scikit-learn, to `count` threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` in a new process of one thread, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_on_one_thread, function, *args).result()


@threads(1)
def _on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def peak_megabytes(device: str = "cpu") -> float:
    """Return this process's peak resident memory, or on a GPU torch's peak allocation."""
    if torch.device(device).type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if (status := Path("/proc/self/status")).exists():  # ru_maxrss would include the parent's
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def added_megabytes(run: Callable[[], Any]) -> tuple[float, Any]:
    """Return the most memory that a call adds to what the process holds, and the call's result.

    Only Linux can forget an earlier peak. Elsewhere, what stays below one is not counted.
    """
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    before, result = peak_megabytes(), run()
    return peak_megabytes() - before, result
