"""Print the benchmarks as Markdown tables."""

import argparse
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import torch

from . import (
    compiling,
    cuts,
    devices,
    groups,
    kernels,
    operations,
    peers,
    reading,
    routes,
    scaling,
    tours,
    training,
    wide,
)
from .measure import Bench

CASES = peers.CASES
#: The parts that print a table of their own, each with its header.
OTHERS = {
    **cuts.TABLES,
    **groups.TABLES,
    "compiling": (compiling.HEADER, compiling.rows),
    "evolution": (compiling.EVOLUTION_HEADER, compiling.evolution),
    "wide": (wide.HEADER, wide.rows),
    **tours.TABLES,
    **routes.TABLES,
    "scaling": (scaling.HEADER, scaling.rows),
    "training": (training.HEADER, training.rows),
    "kernels": (kernels.HEADER, kernels.rows),
    "operations": (operations.HEADER, operations.rows),
    "operations_growth": (operations.GROWTH_HEADER, operations.growth),
    "devices": (devices.HEADER, devices.rows),
    "reading": (reading.HEADER, reading.rows),
}


def show(header: list[str], rows: Iterable[list[str]]) -> None:
    for line in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(line)} |", flush=True)
    print()


def main() -> None:
    known = [*CASES, *OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--data", type=Path, help="the folder of public benchmark files")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the inputs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(known):
        parser.error(f"unknown part {unknown.pop()}")
    parts = options.parts or known
    bench = Bench(options.device, options.repeats, options.scale, options.data)
    warnings.filterwarnings("ignore", ".*self-loops")
    print(f"torch {torch.__version__}, {options.device}, {torch.get_num_threads()} threads\n")
    if cases := [CASES[part] for part in parts if part in CASES]:
        show(peers.HEADER, chain.from_iterable(case(bench) for case in cases))
    for name, (header, rows) in OTHERS.items():
        if name in parts:
            show(header, rows(bench))


if __name__ == "__main__":
    main()
