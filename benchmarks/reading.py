"""Reading large files, beside `pandas.read_csv` on the same file."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from diconet_geo import LimitError, read

from .measure import Bench, isolated, peak_megabytes

HEADER = ["file", "seconds", "time / pandas'", "added MB", "memory / pandas'", "refusal / reading"]
ROWS = 1_000_000
#: Edges per vertex.
DENSITY = 5


def rows(bench: Bench) -> Iterator[list[str]]:
    with suppress(pd.errors.OptionError):  # from 3.1 on, pandas reads on all cores
        pd.set_option("mode.max_threads", torch.get_num_threads())
    n, rng = bench.size(ROWS), np.random.default_rng(0)
    first = rng.integers(n // DENSITY, size=n)
    second = (first + rng.integers(1, n // DENSITY, size=n)) % (n // DENSITY)
    edges = pd.DataFrame({"source": first, "target": second})
    cases = {
        "points": ("convex_hull", pd.DataFrame(rng.random((n, 2)), columns=["x", "y"]), "elements"),
        "edges between numbers": ("coloring", edges, "edges"),
        "edges between names": ("coloring", "v" + edges.astype(str), "edges"),
    }
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        for name, (task, frame, limit) in cases.items():
            frame.to_csv(path, index=False)
            frame[:10].to_csv(small, index=False)
            readers = partial(read, task), pd.read_csv
            (ours, _), (theirs, _) = (bench.time(partial(each, path)) for each in readers)
            used, needed = (isolated(_added_megabytes, each, small, path) for each in readers)
            refusal, _ = bench.time(partial(_refuse, task, path, {limit: n // 1000 or 1}))
            ratios = [f"{ours / theirs:.1f}", f"{used:.0f}", f"{used / max(needed, 1):.1f}"]
            yield [f"{n:,} {name}", f"{ours:.2f}", *ratios, f"{refusal / ours:.3f}"]


def _added_megabytes(reader: Any, small: Path, path: Path) -> float:
    """Return what `path` adds to the peak of a process that has already read a small file."""
    reader(small)
    with suppress(OSError):  # on Linux, forget the peak of the imports
        Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes("cpu")
    reader(path)
    return peak_megabytes("cpu") - before


def _refuse(task: str, path: Path, limits: dict[str, int]) -> None:
    with suppress(LimitError):
        read(task, path, limits=limits)
        raise AssertionError(f"{path} was read in spite of {limits}")
