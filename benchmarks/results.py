"""The tables of `diconet reproduce`, for the shipped models. Any other model is trained."""

import re
from collections.abc import Iterator
from functools import partial

import torch

from diconet_geo.reproduce.lab import Lab
from diconet_geo.reproduce.report import SECTIONS

from .measure import Bench, one_thread
from .pages import ROOT

#: Where the models that are not shipped are kept between runs.
MODELS = ROOT / "runs" / "benchmarks"
_IN_THE_MANUAL = (
    *("hull", "hull-paper", "sorting", "knapsack", "clustering", "passes", "own-costs"),
    *("own-passes", "coloring", "coloring-timed", "timetables-timed", "independent-set"),
    "independent-set-timed",
)


@one_thread
def tables(section: str, bench: Bench) -> Iterator[tuple[str, list[str]]]:
    """Yield each table's name, which is made of its title, and its lines."""
    device = torch.device(bench.device)
    lab = Lab(MODELS, False, None, None, bench.data, device, prefers_shipped=True)
    for table in SECTIONS[section](lab):
        yield "_".join(re.findall(r"\w+", table.title.lower().replace("'", ""))), table.lines()


PARTS = {f"results-{section}": partial(tables, section) for section in _IN_THE_MANUAL}
