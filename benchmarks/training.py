"""How long training takes, on one process and on two."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from diconet_geo import DiCoNet

from .measure import Bench

HEADER = ["case", "seconds", "result"]


def _seconds(bench: Bench, ranks: int, steps: int, batch: int) -> float:
    """Return the loop's time for `batch` knapsacks a step, shared among one-thread processes."""
    launch = [
        "-m",
        "torch.distributed.run",
        "--master-addr",
        "127.0.0.1",
        f"--nproc-per-node={ranks}",
    ]
    with tempfile.TemporaryDirectory() as out:
        train = f"-m diconet_geo train knapsack --steps {steps} --set batch_size={batch // ranks}"
        subprocess.run(
            [sys.executable, *launch, *train.split(), "--device", bench.device, "--out", out],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            check=True,
        )
        with Path(out, "metrics.csv").open() as file:
            return float(list(csv.DictReader(file))[-1]["seconds"])


def rows(bench: Bench) -> Iterator[list[str]]:
    model, steps = DiCoNet("convex_hull").to(bench.device), max(int(200 * bench.scale), 2)
    seconds = bench.time(lambda: model.fit(steps=steps, progress=False), 1)[0]
    hulls = model.solve_batch(np.random.default_rng(0).random((bench.size(1000), 200, 2)))
    exact = f"{np.mean([each.valid for each in hulls]):.1%} exact at n = 200"
    yield [f"the hull from scratch, {steps} steps", f"{seconds:.1f}", exact]
    for batch, count in ((32, steps // 2), (256, max(steps // 4, 1))):
        one, two = (_seconds(bench, ranks, count, batch) for ranks in (1, 2))
        yield [f"knapsack, {count} steps of {batch} instances, 1 process", f"{one:.1f}", ""]
        yield ["the same over 2 processes", f"{two:.1f}", f"{one / two:.2f} times as fast"]
