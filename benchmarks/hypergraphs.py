"""`partition` on circuits, beside Mt-KaHyPar."""

import csv
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from diconet_geo import Limits, read
from diconet_geo.data.hypergraphs import with_nets
from diconet_geo.reproduce import cut_peers as peers
from diconet_geo.reproduce.cuts import geometric
from diconet_geo.tasks.cuts import graphs

from .cuts import HAND_SET, TRAINED, USUAL_CONTROLS, model_for
from .measure import Bench, one_thread

HEADER = ["method", "cut over the best known", "seconds", "time over the first row's"]
Row = list[str]

_IMBALANCE, _NET_SECONDS, _NET_SEEDS = 0.04, 30, 3


@one_thread
def rows(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("mtkahypar"):
        return
    with (bench.data / "hypergraphs" / "known.csv").open() as file:
        rows = list(csv.DictReader(file))
    circuits = [read("partition", bench.data / "hypergraphs" / row["file"])[0] for row in rows]
    nets = [with_nets(each, Limits()).nets for each in circuits]
    lists = [np.split(own.pin, np.flatnonzero(np.diff(own.net)) + 1) for own in nets]
    lists = [[net.tolist() for net in own] for own in lists]

    def theirs(number: int, seed: int) -> Any:
        return peers.mt_kahypar(lists[number], circuits[number].num_nodes, 2, _IMBALANCE, seed)

    def ours(control: str, seconds: float | None, number: int, seed: int) -> np.ndarray:
        model = model_for(bench, "partition", control, seed)
        found = model.solve(circuits[number], imbalance=_IMBALANCE, seed=seed, seconds=seconds)
        assert found.valid
        return found.answer

    bench.model("partition").solve(graphs.netlist(300, np.random.default_rng(0)))
    methods = {"Mt-KaHyPar, default": (theirs, _NET_SEEDS)}
    methods |= {name: (partial(ours, name, None), _NET_SEEDS) for name in USUAL_CONTROLS}
    for name in TRAINED, HAND_SET:
        timed = partial(ours, name, _NET_SECONDS * bench.scale)
        methods[f"{name}, `seconds={_NET_SECONDS}`"] = timed, 1
    first = None
    for name, (method, seeds) in methods.items():
        ratios, seconds = [], 0.0
        for number, seed in np.ndindex(len(rows), seeds):
            took, labels = bench.once(partial(method, number, seed))
            ratios.append(
                nets[number].cost(np.asarray(labels), "cut") / float(rows[number]["value"])
            )
            seconds += took / seeds
        first = first or seconds
        yield [name, f"{geometric(ratios):.3f}", f"{seconds:.1f}", f"{seconds / first:.1f}"]
