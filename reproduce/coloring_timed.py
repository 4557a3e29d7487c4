"""Colouring against the clock, beside tabu search."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from torch_geometric.data import Data

from diconet_geo.solver.engine import as_answer

from .coloring import TASK, short_names
from .hand_set import hand_set
from .lab import Lab
from .race import SECONDS, Case, Timed, race, warmed, with_passes
from .searches import tabu_search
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
    models = {
        f"`seconds={SECONDS}`": lab.default("coloring"),
        "the same kernels, hand-set": hand_set("coloring"),
        "untrained": next(lab.untrained("coloring")),
    }
    methods: dict[str, Timed] = {n: partial(with_passes, warmed(m)) for n, m in models.items()}
    tabu_search(TASK.example(60), 1.0)  # compiles it
    return race(methods | {"compiled TabuCol": _tabu_search}, cases)


def _tabu_search(graph: Data, goal: float) -> float:
    colors = as_answer(tabu_search(graph, SECONDS, goal))
    assert TASK.check(graph, colors) is None
    return TASK.cost(graph, colors)
