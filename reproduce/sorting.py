"""Sorting: table 4.1 of the thesis, and far past its sizes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from diconet_geo import DiCoNet
from diconet_geo.tasks.sorting import Sorting

from .lab import Lab, solved, valid
from .table import Cell, Table, mean, plain, share

TASK = Sorting()
INPUTS: dict[str, Callable[[int, np.random.Generator], Any]] = {
    "uniform": TASK.sample_test,
    "normal": lambda n, rng: rng.normal(size=n),
    "log-normal": lambda n, rng: rng.lognormal(sigma=2, size=n),
    "heavy ties": lambda n, rng: rng.integers(5, size=n),
    "sorted": lambda n, rng: np.sort(rng.random(n)),
    "reversed": lambda n, rng: np.sort(rng.random(n))[::-1],
    "timestamps": lambda n, rng: 1_700_000_000_000_000_000 + rng.integers(n, size=n),
}


class _Value(torch.nn.Module):
    """The best single feature as the split: the value, less the cell's mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: torch.Tensor, *structure: Any) -> torch.Tensor:
        return x[:, 0]


def tables(lab: Lab) -> Iterator[Table]:
    yield _regimes(lab)
    yield _other_inputs(lab)


def _regimes(lab: Lab) -> Table:
    counts = {8: 1000, 16: 1000, 200: 200, 1000: 1, 10_000: 1}
    sets = [lab.draw(f"sort {n}", count, TASK.sample_test, n) for n, count in counts.items()]
    sets = sets[:4] if lab.most else sets
    table = Table(
        "Sorting, the three regimes",
        "Exact orders in %, of 1,000 uniform instances (200 at n = 200, and 100 for the untrained "
        "rows); pointer scores on one instance. `numpy.argsort` is always exact. The flat network "
        "is the paper's pointer, trained on 4 to 16 numbers.",
        ["n = 8", "n = 16", "n = 200", "pointer scores, n = 1,000", "n = 10,000"],
        [1, 1, 1, 0, 0],
    )
    for recipe in TASK.recipes():
        if model := lab.model(TASK, recipe):
            large = sets[3:] if recipe in ("mergesort", "joint") else []
            work = [plain(solved(model, each)[0].stats.pointer_scores) for each in large]
            table.add(recipe, [*(share(valid(model, each)) for each in sets[:3]), *work])
            seeds = [
                [np.mean(valid(m, each[:100])) for each in sets[:2]]
                for m in lab.untrained(TASK, recipe)
            ]
            for name, row in (("median", np.median(seeds, 0)), ("best", np.max(seeds, 0))):
                table.add(
                    f"{recipe}, untrained, {name} of {len(seeds)}", [plain(100 * x) for x in row]
                )
    table.published(
        {
            "thesis table 4.1: quicksort": (100, 100),
            "thesis: mergesort": (90, 67),
            "thesis: joint": (100, 100),
            "thesis: flat": (84, 30),
        }
    )
    return table


def _other_inputs(lab: Lab) -> Table:
    counts = {8: 100, 16: 100, 1000: 10} | ({} if lab.most else {100_000: 1})
    kinds = [
        [x for n, count in counts.items() for x in lab.draw(f"{name} {n}", count, make, n)]
        for name, make in INPUTS.items()
    ]

    def row(model: DiCoNet, largest: int) -> list[Cell]:
        found = [solved(model, [x for x in each if len(x) <= largest]) for each in kinds]
        depth = mean([s.stats.depth for s in found[0] if s.tree.size == 1000])
        return [*(plain(100 * np.mean([s.valid for s in each])) for each in found), depth]

    table = Table(
        "Quicksort on other inputs",
        "Exact orders in %, over 100 instances at n = 8 and 16, 10 at 1,000 and (trained rows "
        "only) one at 100,000. Timestamps are int64 values near 1.7e18 that differ in their last "
        "digits. Any split network that rises with the value sorts, so some untrained seeds do.",
        [*INPUTS, "depth, n = 1,000"],
    )
    for seed in range(5):
        if model := lab.model(TASK, seed=seed):
            table.add(f"seed {seed}", row(model, 100_000))
    table.add(
        "around the mean, no learning", row(DiCoNet(TASK, split=_Value).to(lab.device), 100_000)
    )
    table.controls([row(model, 1000)[:-1] for model in lab.untrained(TASK)], True)
    return table
