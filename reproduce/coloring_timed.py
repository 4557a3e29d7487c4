"""Colouring against the clock, beside tabu search."""

import io
import random
import re
import signal
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib.util import find_spec

import numpy as np
from torch_geometric.data import Data

from .coloring import as_networkx, short_names
from .hand_set import hand_set
from .lab import Lab
from .race import SECONDS, Case, Timed, race, with_passes
from .table import Table, plain


def graphs(lab: Lab) -> Iterator[Table]:
    if files := lab.files("coloring", "coloring"):
        found, method = _timed(lab, [(graph, value) for _, graph, value in files])
        best = np.array([value for _, _, value in files])
        table = Table(
            f"Colouring the DIMACS graphs in {SECONDS} seconds each",
            f"{method} A run may stop at the best known number of colours.",
            [f"total of {len(files)}", "at the best known", "fewer than the network", "more"],
            0,
        )
        ours = found[f"`seconds={SECONDS}`"]
        for label, colors in found.items():
            counts = colors, colors <= best, colors < ours, colors > ours
            table.add(label, [plain(each.sum()) for each in counts])
        table.published({"best known": [best.sum()]})
        yield table

        table = Table(
            "The same, by graph",
            "Where any method misses the best known.",
            [*found, "best known"],
            0,
        )
        for (name, _, value), own in zip(files, zip(*found.values())):
            if max(own) > value:
                table.add(name.removesuffix(".col"), [*map(plain, own), plain(value)])
        yield table


def timetables(lab: Lab) -> Iterator[Table]:
    if files := lab.files("coloring", "timetabling"):
        found, method = _timed(lab, [(graph, 0) for _, graph, _ in files])
        table = Table(
            f"Timetables in {SECONDS} seconds each", method, [*short_names(files), "all"], 0
        )
        for label, colors in found.items():
            table.add(label, [*map(plain, colors), plain(colors.sum())])
        allowed = [value for _, _, value in files]
        table.published({"periods allowed": [*allowed, sum(allowed)]})
        yield table


def _timed(lab: Lab, cases: list[Case]) -> tuple[dict[str, np.ndarray], str]:
    methods: dict[str, Timed] = {
        f"`seconds={SECONDS}`": partial(with_passes, lab.default("coloring").cpu()),
        "the same passes, hand-set rule": partial(with_passes, hand_set("coloring")),
    }
    if find_spec("gcol"):
        methods["gcol's TabuCol"] = partial(_tabu_search, 2)
        methods["gcol's PartialCol"] = partial(_tabu_search, 3)
    return race(methods, cases)


def _tabu_search(algorithm: int, graph: Data, goal: float) -> float:
    """Return the fewest colours that gcol reports in time. It has no time limit of its own."""
    import gcol

    found: list[int] = []

    class Log(io.StringIO):
        def write(self, text: str) -> int:
            super().write(text)
            found[:] = map(int, re.findall(r"Found solution with (\d+) ", self.getvalue()))
            if found and found[-1] <= goal:
                raise TimeoutError
            return len(text)

    def ring(*_: object) -> None:
        if found:  # the first answer is always finished, as ours is
            raise TimeoutError

    own = as_networkx(graph)
    random.seed(0)
    signal.signal(signal.SIGALRM, ring)
    with suppress(TimeoutError), redirect_stdout(Log()):
        try:
            signal.setitimer(signal.ITIMER_REAL, SECONDS, 0.05)
            gcol.node_coloring(own, "dsatur", algorithm, it_limit=10**12, verbose=1)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return found[-1]
