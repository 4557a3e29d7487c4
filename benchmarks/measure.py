"""Timing, and peak memory."""

import csv
import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import wraps
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

from diconet_geo import DiCoNet


@dataclass(frozen=True)
class Bench:
    """`scale` shrinks every input, for a quick look."""

    device: str
    repeats: int
    scale: float
    data: Path | None
    writes: bool = False

    def model(self, task: str, **settings: Any) -> DiCoNet:
        return DiCoNet.from_pretrained(task, **settings).to(self.device)

    def known(self, folder: str) -> dict[Path, dict[str, str]]:
        """Return the row of each file that a folder's `known.csv` lists; none without `data`."""
        if self.data is None:
            return {}
        with (self.data / folder / "known.csv").open() as table:
            return {self.data / folder / row["file"]: row for row in csv.DictReader(table)}

    def size(self, full: int) -> int:
        return max(int(full * self.scale), min(full, 100))

    def time(self, run: Callable[[], Any], repeats: int | None = None) -> tuple[float, Any]:
        """Return the median seconds of `run`, and its result. Answers end on the CPU, so a GPU
        has finished by then."""
        runs = []
        for _ in range(repeats or self.repeats):
            gc.collect()
            took, result = self.once(run)
            runs.append(took)
        return statistics.median(runs), result

    @staticmethod
    def once(run: Callable[[], Any]) -> tuple[float, Any]:
        """Return the seconds of one call, and its result."""
        began = time.perf_counter()
        result = run()
        return time.perf_counter() - began, result


def one_thread(part: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Let a part of the run have one of torch's threads."""

    @wraps(part)
    def limited(*args: Any) -> Iterator[Any]:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield from part(*args)
        finally:
            torch.set_num_threads(before)

    return limited


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes(device: str) -> float:
    """Return this process's peak resident memory, or on a GPU torch's peak allocation."""
    if torch.device(device).type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if (status := Path("/proc/self/status")).exists():  # ru_maxrss would include the parent's
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
