"""Native segment kernels beside torch-scatter's, if it is installed."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch

from diconet_geo.nn import Segments
from diconet_geo.ops import segments as reductions

from .measure import Bench

HEADER = ["operation", "rows per segment", "native time / torch-scatter's"]


def rows(bench: Bench) -> Iterator[list[str]]:
    if (scatter := reductions.torch_scatter) is not None:
        for size in (4, 16, 256):
            yield from _compare(bench, scatter, size)


def _compare(bench: Bench, scatter: Any, size: int) -> Iterator[list[str]]:
    segments = Segments(torch.full((65536 // size,), size, device=bench.device))
    x, ptr = torch.rand(65536, 16, device=bench.device), segments.ptr
    column = x[:, 0].double()
    mask = column == segments.spread(segments.max(column))
    pairs = {
        "sum, 16 float32 columns": (
            lambda: segments.sum(x),
            lambda: scatter.segment_sum_csr(x, ptr),
        ),
        "sum, float64": (
            lambda: segments.sum(column),
            lambda: scatter.segment_sum_csr(column, ptr),
        ),
        "max, float64": (
            lambda: segments.max(column),
            lambda: scatter.segment_max_csr(column, ptr),
        ),
        "first true entry (for argmax)": (
            lambda: reductions.segment_first(mask, ptr),
            lambda: scatter.segment_max_csr(mask.view(torch.uint8), ptr),
        ),
    }
    with patch.object(reductions, "torch_scatter", None):
        for name, runs in pairs.items():
            native, theirs = (
                bench.time(lambda run=run: [run() for _ in range(100)][-1][0].cpu())[0]  # type: ignore[misc]
                for run in runs
            )
            yield [name, str(size), f"{native / theirs:.2f}"]
