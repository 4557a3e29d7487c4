"""Print the benchmarks as Markdown tables."""

import argparse
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import torch

from . import (
    bounds,
    communities,
    compiling,
    cuts,
    devices,
    groups,
    headline,
    hypergraphs,
    kernels,
    operations,
    pages,
    peers,
    reading,
    results,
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
    "headline": (headline.HEADER, headline.rows),
    **cuts.TABLES,
    **bounds.TABLES,
    **groups.TABLES,
    "hypergraphs": (hypergraphs.HEADER, hypergraphs.rows),
    "communities": (communities.HEADER, communities.rows),
    "peers": (peers.HEADER, lambda bench: chain.from_iterable(c(bench) for c in CASES.values())),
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


def show(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    """Print a table as its rows come, and return its lines."""
    lines = []
    for cells in chain([header, ["---"] * len(header)], rows):
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    print()
    return lines


def measured(part: str, bench: Bench) -> Iterator[tuple[str, list[str]]]:
    """Print a part's tables, and yield the name and the lines of each."""
    if part in results.PARTS:
        for name, lines in results.PARTS[part](bench):
            print(f"<!-- benchmarks {name} -->", *lines, "", sep="\n", flush=True)
            yield name, lines
    else:
        header, rows = (peers.HEADER, CASES[part]) if part in CASES else OTHERS[part]
        print(f"<!-- benchmarks {part} -->")
        yield part, show(header, rows(bench))


def main() -> None:
    known = [*CASES, *OTHERS, *results.PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--data", type=Path, help="the folder of public benchmark files")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the inputs")
    parser.add_argument("--write", action="store_true", help="put the tables into the manual")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(known):
        parser.error(f"unknown part {unknown.pop()}")
    if options.write and (options.scale != 1 or options.data is None):
        parser.error("--write needs --data, and the full scale")
    bench = Bench(options.device, options.repeats, options.scale, options.data, options.write)
    warnings.filterwarnings("ignore", ".*self-loops")
    print(f"torch {torch.__version__}, {options.device}, {torch.get_num_threads()} threads\n")
    for part in options.parts or [*OTHERS, *results.PARTS]:
        for name, lines in measured(part, bench):
            if options.write and lines[2:]:
                pages.write(name, lines)


if __name__ == "__main__":
    main()
