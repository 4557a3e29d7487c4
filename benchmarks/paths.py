"""Fill-reducing orders beside METIS's, and shortest paths beside SciPy's and RoutingKit's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.paths import ShortestPaths
from diconet_geo.reproduce import harness
from diconet_geo.reproduce.hand_set import variant
from diconet_geo.reproduce.harness import Column, Lab, Method, Trial, benchmark, solver, timed
from diconet_geo.reproduce.partitions import as_matrix
from diconet_geo.reproduce.processes import isolated, peak_megabytes
from diconet_geo.tasks.dissection import Dissection, streets


def _roads(ends: np.ndarray) -> coo_array:
    """Return two-way roads whose random lengths differ by direction."""
    lengths = np.random.default_rng(0).integers(1, 1000, 2 * ends.shape[1]).astype(float)
    return coo_array((lengths, tuple(np.hstack([ends, ends[::-1]]))), (ends.max() + 1,) * 2)


def _new_york(data: Any) -> coo_array:
    return _roads(np.loadtxt(data / "roads" / "NY.gr.xz", np.int64, skiprows=1).T - 1)


def _metis(trial: Trial) -> np.ndarray:
    import pymetis

    edges = pymetis.CSRAdjacency(trial.ready.indptr, trial.ready.indices)
    return np.array(pymetis.nested_dissection(edges, options=pymetis.Options(seed=trial.seed))[0])


def _slowdown(runs: harness.Runs) -> Any:
    return np.median(runs["seconds"] / runs.beside("METIS")["seconds"])


def _longer(method: Method) -> Method:
    def run(trial: Trial) -> Any:
        return method.run(trial._replace(seconds=10 * trial.seconds))

    return replace(method, name=f"{method.name}, ten times as long", run=run, as_long_as="DiCoNet")


@benchmark(needs=["pymetis"])
def dissection(lab: Lab) -> Iterator[harness.Comparison]:
    """Entries of the Cholesky factor, and the median time, over those of METIS"""
    if lab.data is None:
        return
    files = [x for at in ("partition", "roads/austin.csv") for x in read(Dissection, lab.data / at)]
    graphs, cost = [*files, as_graph(_new_york(lab.data), False)][: lab.most], Dissection().cost
    model = lab.default("dissection")
    metis = Method("METIS", _metis, lambda trial: as_matrix(trial.instance))
    tries = harness.restarted(replace(metis, run=lambda t: cost(t.instance, _metis(t))))
    ours = [solver("DiCoNet", model), solver("hand-set", model.hand_set())]
    methods = [metis, *ours, solver("untrained", lab.untrained("dissection"))]
    methods += [solver("pivots alone", variant(model, leaf_size=10**9))]
    methods += map(_longer, [*ours, tries])
    columns = [Column("entries, geometric mean", lambda runs: harness.geometric(runs.ratio))]
    columns += [Column("worst", lambda runs: runs.ratio.max()), Column("time", _slowdown, ".1f")]
    case = harness.Case("files", graphs, "METIS", cost=lambda g, x: cost(g, x) if np.ndim(x) else x)
    yield harness.Comparison([case], methods, columns, corner=["method"])


@benchmark(needs=["routingkit_cch"])
def shortest_paths(lab: Lab) -> Iterator[dict[str, str]]:
    """1,000 stops in New York. Every distance is checked against SciPy's."""
    import routingkit_cch as peer

    if lab.data is None:
        return
    graph = _new_york(lab.data)
    stops = np.random.default_rng(1).choice(graph.shape[0], lab.size(1000)).tolist()
    matrix, pairs = graph.tocsr(), list(zip(stops, stops[::-1]))
    by_scipy, exact = timed(lambda: [dijkstra(matrix, indices=stop)[stops] for stop in stops])
    roads, lengths = ShortestPaths(graph), graph.data.astype(int).tolist()
    index = peer.CCH(roads.order.tolist(), graph.row.tolist(), graph.col.tolist(), False)
    metric = (customized := lambda: peer.CCHMetric(index, lengths))()
    query, from_stop = peer.CCHQuery(metric), peer.CCHOneToMany(metric, stops).distances_from

    def row(name: str, ours: Any, theirs: Any, expected: Any = None) -> dict[str, str]:
        (took, found), (by_peer, _) = lab.time(ours), lab.time(theirs)
        if expected is not None and not np.array_equal(found, expected):
            raise ValueError(f"{name}: the distances differ from SciPy's")
        times = {"": name, "DiCoNet, s": f"{took:.3f}", "routingkit-cch, s": f"{by_peer:.3f}"}
        return times | {"times faster than SciPy": f"{by_scipy / took:,.0f}" * bool(expected)}

    ours, expected = (lambda: [roads.distance(*x) for x in pairs]), [*np.fliplr(exact).diagonal()]
    yield row("1,000 queries", ours, lambda: [query.run(*x).distance for x in pairs], expected)
    yield row("the table", lambda: roads.table(stops), lambda: [*map(from_stop, stops)], exact)
    yield row("new weights", lambda: roads.with_weights(graph.data), customized)


def _built(lab: Lab, n: int, repeats: int) -> tuple[float, float]:
    ShortestPaths(_roads(streets(1000, np.random.default_rng(0))))
    graph = _roads(streets(n, np.random.default_rng(0)))
    return lab.time(lambda: len(ShortestPaths(graph).order), repeats)[0], peak_megabytes()


@benchmark()
def paths_scaling(lab: Lab) -> Iterator[dict[str, str]]:
    """Ordering and indexing generated streets, each size in a process of its own"""
    fast, _ = isolated(_built, lab, lab.size(200_000), lab.repeats)
    slow, peak = isolated(_built, lab, n := lab.size(2_000_000), 1)
    row = {"vertices": f"{n:,}", "seconds": f"{slow:.1f}", "peak MB": f"{peak:,.0f}"}
    yield row | {"time over that of a tenth as many": f"{slow / fast:.1f}"}
