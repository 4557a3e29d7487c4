"""`partition` on circuits, beside Mt-KaHyPar."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from torch_geometric.data import Data

from diconet_geo import Limits, read
from diconet_geo.data.groups import NetList, with_nets
from diconet_geo.reproduce import cut_peers as peers
from diconet_geo.reproduce.cuts import geometric
from diconet_geo.tasks import cuts as graphs

from .cuts import HAND_SET, TRAINED, USUAL_CONTROLS, model_for
from .measure import Bench, one_thread

HEADER = ["method", "cut over the best known", "seconds", "time over the first row's"]
IMBALANCE = 0.04
_SECONDS, _SEEDS = 30, 3
#: Each circuit's nets as Mt-KaHyPar takes them, so that listing them is not counted as its time.
_listed: dict[int, tuple[Data, NetList, list[list[int]]]] = {}


def public(bench: Bench) -> tuple[list[Data], np.ndarray]:
    """Return the circuits, and their best known cuts."""
    known = bench.known("hypergraphs")
    circuits = [read("partition", path)[0] for path in known]
    for circuit in circuits:
        nets = with_nets(circuit, Limits()).nets
        pins = np.split(nets.pin, np.flatnonzero(np.diff(nets.net)) + 1)
        _listed[id(circuit)] = circuit, nets, [each.tolist() for each in pins]
    return circuits, np.array([float(row["value"]) for row in known.values()])


def theirs(circuit: Data, seed: int) -> float:
    _, nets, pins = _listed[id(circuit)]
    return nets.cost(np.array(peers.mt_kahypar(pins, circuit.num_nodes, 2, IMBALANCE, seed)), "cut")


def _ours(bench: Bench, control: str, seconds: float | None, circuit: Data, seed: int) -> float:
    model = model_for(bench, "partition", control, seed)
    found = model.solve(circuit, imbalance=IMBALANCE, seed=seed, seconds=seconds)
    assert found.valid
    return found.cost


@one_thread
def rows(bench: Bench) -> Iterator[list[str]]:
    if bench.data is None or not find_spec("mtkahypar"):
        return
    circuits, best = public(bench)
    bench.model("partition").solve(graphs.netlist(300, np.random.default_rng(0)))
    methods: dict[str, tuple[Callable[[Data, int], float], int]]
    methods = {"Mt-KaHyPar, default": (theirs, _SEEDS)}
    methods |= {name: (partial(_ours, bench, name, None), _SEEDS) for name in USUAL_CONTROLS}
    for name in TRAINED, HAND_SET:
        timed = partial(_ours, bench, name, _SECONDS * bench.scale)
        methods[f"{name}, `seconds={_SECONDS}`"] = timed, 1
    first = None
    for name, (method, seeds) in methods.items():
        runs = [[bench.once(partial(method, c, seed)) for c in circuits] for seed in range(seeds)]
        took, cuts = np.moveaxis(np.array(runs), 2, 0)
        first = first or took.sum() / seeds
        figures = f"{took.sum() / seeds:.1f}", f"{took.sum() / seeds / first:.1f}"
        yield [name, f"{geometric(cuts / best):.3f}", *figures]
