"""`communities` beside igraph's Leiden."""

import random
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csr_array, triu

from diconet_geo import DiCoNet
from diconet_geo.reproduce.hand_set import variant

from .cuts import TRAINED, known
from .measure import Bench, one_thread

HEADER = ["method", "modularity over Leiden's", "at worst", "time over Leiden's"]
Row = list[str]

_SECONDS, _SEEDS = 5, 5


def leiden(graph: csr_array, seed: int) -> float:
    """Return the modularity that igraph reaches, when it iterates until nothing changes."""
    import igraph

    random.seed(seed)
    edges = np.stack(triu(graph).nonzero(), 1)
    found = igraph.Graph(graph.shape[0], edges).community_leiden("modularity", n_iterations=-1)
    return float(found.modularity)


@one_thread
def rows(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("igraph"):
        return
    public, _ = known(bench, "communities", "communities")
    shipped = bench.model("communities")
    hand_set = variant(shipped, revises=False)
    shipped.solve(public[0], passes=1)

    def ours(model: DiCoNet, seconds: float | None, graph: csr_array, seed: int) -> float:
        found = model.solve(graph, seed=seed, seconds=seconds)
        assert found.valid
        return found.cost

    models = {TRAINED: shipped, "hand-set": hand_set, "untrained": DiCoNet("communities")}
    methods = {"Leiden": (leiden, _SEEDS)}
    methods |= {name: (partial(ours, own, None), _SEEDS) for name, own in models.items()}
    for name in TRAINED, "hand-set":
        timed = partial(ours, models[name], _SECONDS * bench.scale)
        methods[f"{name}, `seconds={_SECONDS}`"] = timed, 1
    usual = None
    for name, (method, seeds) in methods.items():
        runs = [[bench.once(partial(method, g, seed)) for g in public] for seed in range(seeds)]
        took, modularity = np.mean(runs, 0).T
        usual = usual or (took.sum(), modularity)
        ratios = modularity / usual[1]
        yield [name, f"{ratios.mean():.4f}", f"{ratios.min():.4f}", f"{took.sum() / usual[0]:.1f}"]
