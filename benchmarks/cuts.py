"""`partition` beside METIS and KaHIP, and `max_cut` beside simulated annealing.

Each side has one thread, and is timed from a SciPy matrix to the labels.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from diconet_geo import DiCoNet, read
from diconet_geo.reproduce import cut_peers as peers
from diconet_geo.reproduce.cuts import PARTS, SEEDS, controls, geometric
from diconet_geo.reproduce.table import mean, shown
from diconet_geo.tasks import cuts as graphs

from .measure import Bench, isolated, one_thread, peak_megabytes

HEADER = ["case", "method", "quality", "seconds", "time over the first row's"]
Row = list[str]
#: Gives the labels for a graph and a seed.
Method = Callable[[csr_array, int], Any]

SWEEPS = 1000
SECONDS = (1, 10)
TRAINED, HAND_SET = "**trained**", "both hand-set"
USUAL_CONTROLS = (TRAINED, HAND_SET, "untrained")


@cache
def model_for(bench: Bench, task: str, control: str, seed: int = 0) -> DiCoNet:
    """Return the shipped model or one of its controls, with its kernels loaded."""
    model = controls(bench.model(task))[control](seed)
    model.solve(nx.grid_2d_graph(9, 9), k=3, passes=1)
    return model


def known(bench: Bench, task: str, folder: str) -> tuple[list[csr_array], np.ndarray]:
    """Return the public graphs of a folder, and their best known values."""
    rows = bench.known(folder)
    public = [peers.as_matrix(read(task, path)[0]) for path in rows]
    return public, np.array([float(each["value"]) for each in rows.values()])


def _ours(bench: Bench, task: str, control: str, **arguments: Any) -> Method:
    def solve(graph: csr_array, seed: int) -> np.ndarray:
        found = model_for(bench, task, control, seed).solve(graph, seed=seed, **arguments)
        assert found.valid
        return found.answer

    for seed in range(SEEDS):
        model_for(bench, task, control, seed)
    return solve


def _raced(
    bench: Bench, methods: dict[str, Method], public: list[csr_array]
) -> dict[str, tuple[np.ndarray, float]]:
    """Return each method's cuts `[seeds, graphs]`, and its mean seconds for all graphs.

    The methods take turns, so that a slow spell of the machine hits them alike.
    """
    cuts = {name: np.zeros((SEEDS, len(public))) for name in methods}
    seconds = dict.fromkeys(methods, 0.0)
    for seed, number in np.ndindex(SEEDS, len(public)):
        for name, method in methods.items():
            took, labels = bench.once(partial(method, public[number], seed))
            cuts[name][seed, number] = peers.cut(public[number], labels)
            seconds[name] += took / SEEDS
    return {name: (cuts[name], seconds[name]) for name in methods}


def _rows(case: str, results: dict[str, tuple[list[float], float]], digits: int) -> Iterator[Row]:
    """`results` holds each method's quality for each seed, and its seconds."""
    first = next(iter(results.values()))[1]
    for name, (quality, seconds) in results.items():
        yield [case, name, shown(mean(quality), digits), f"{seconds:.3g}", f"{seconds / first:.2f}"]


@one_thread
def partition(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("pymetis"):
        return
    public, _ = known(bench, "partition", "partition")
    for k in PARTS:
        methods: dict[str, Method] = {"METIS": partial(_metis, k, 1)}
        methods["METIS, 6 tries"] = partial(_metis, k, 6)
        names = controls(bench.model("partition")) if k == 2 else USUAL_CONTROLS
        methods |= {name: _ours(bench, "partition", name, k=k) for name in names}
        found = _raced(bench, methods, public)
        usual = found["METIS"][0].mean(0)
        results = {n: ([geometric(c / usual) for c in cuts], t) for n, (cuts, t) in found.items()}
        yield from _rows(f"k = {k}", results, 3)


def _metis(k: int, tries: int, graph: csr_array, seed: int) -> Any:
    return peers.metis(graph, k, seed, tries)


def _in_kahips_time(bench: Bench, case: tuple[csr_array, int]) -> list[tuple[float, float]]:
    graph, k = case
    found = [bench.once(partial(peers.kahip, graph, k, strong=True))]
    for control in (TRAINED, HAND_SET):
        solve = model_for(bench, "partition", control).solve
        took, solution = bench.once(partial(solve, graph, k=k, seconds=found[0][0]))
        assert solution.valid
        found.append((took, solution.answer))
    return [(peers.cut(graph, labels), took) for took, labels in found]


@one_thread
def partition_passes(bench: Bench) -> Iterator[Row]:
    """Ours gets, on each graph, the time that KaHIP's strong preset took on it."""
    if bench.data is None or not find_spec("kahip"):
        return
    public, _ = known(bench, "partition", "partition")
    cases = [(graph, k) for k in PARTS for graph in public]
    found = np.reshape([_in_kahips_time(bench, case) for case in cases], (len(PARTS), -1, 3, 2))
    for k, own in zip(PARTS, found):
        cuts, seconds = own.T
        names = ("KaHIP, strong", TRAINED, HAND_SET)
        results = {n: ([geometric(c / cuts[0])], t.sum()) for n, c, t in zip(names, cuts, seconds)}
        yield from _rows(f"k = {k}", results, 3)


def _large_graph(kind: str, n: int) -> csr_array:
    rng = np.random.default_rng(0)
    if kind == "mesh":
        edges = graphs.delaunay(rng.random((n, 2)))
    elif kind == "geometric graph":
        mean_degree = 10
        radius = (mean_degree / np.pi / n) ** 0.5
        edges = KDTree(rng.random((n, 2))).query_pairs(radius, output_type="ndarray").T
    else:
        edges = np.array(nx.barabasi_albert_graph(n, 5, seed=0).edges).T
    return peers.as_matrix(graphs.as_data(edges, n))


@one_thread
def _large_case(bench: Bench, graph: csr_array, k: int) -> Iterator[tuple[str, Any]]:
    methods: dict[str, Method] = {"METIS": partial(_metis, k, 1)}
    methods |= {name: _ours(bench, "partition", name, k=k) for name in (TRAINED, HAND_SET)}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for seed in range(bench.repeats):
        for name, method in methods.items():
            took, labels = bench.once(partial(method, graph, seed))
            runs[name].append((peers.cut(graph, labels), took))
    usual = np.mean(runs["METIS"], 0)[0]
    for name, own in runs.items():
        yield name, ([np.mean(own, 0)[0] / usual], float(np.median(own, 0)[1]))


def _megabytes(bench: Bench, graph: csr_array, k: int) -> float:
    bench.model("partition").solve(graph, k=k)
    return peak_megabytes(bench.device)


def partition_large(bench: Bench) -> Iterator[Row]:
    if not find_spec("pymetis"):
        return
    for kind, size, counts in (
        ("mesh", 1_000_000, (2, 64)),
        ("Barabási-Albert graph", 100_000, (16,)),
        ("geometric graph", 100_000, (500,)),
    ):
        graph = _large_graph(kind, bench.size(size))
        for k in counts:
            case = f"{kind}, {graph.shape[0]:,} vertices, k = {k}"
            if kind == "mesh":
                case += f"; {isolated(_megabytes, bench, graph, k):,.0f} MB"
            yield from _rows(case, dict(_large_case(bench, graph, k)), 3)


@one_thread
def max_cut(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("dwave"):
        return
    public, best = known(bench, "max_cut", "maxcut")
    methods: dict[str, Method] = {
        f"annealing, {SWEEPS:,} sweeps": lambda graph, seed: peers.annealed(graph, SWEEPS, seed)
    }
    names = (*USUAL_CONTROLS, "no hierarchy")
    methods |= {name: _ours(bench, "max_cut", name) for name in names}
    found = _raced(bench, methods, public)
    results = {name: (list((cuts / best).mean(1)), took) for name, (cuts, took) in found.items()}
    yield from _rows("default", results, 4)


def _annealing_pace(bench: Bench, graph: csr_array) -> tuple[float, float]:
    """Return the seconds that annealing takes before its first sweep, and for each."""
    few, many = (bench.once(partial(peers.annealed, graph, n))[0] for n in (1, 4 * SWEEPS))
    return few, max(many - few, few / 2) / (4 * SWEEPS)


def _within(bench: Bench, case: tuple[csr_array, float]) -> list[tuple[float, float]]:
    graph, seconds = case
    fixed, sweep = _annealing_pace(bench, graph)
    sweeps = max(round((seconds - fixed) / sweep), 1)
    found = [bench.once(partial(peers.annealed, graph, sweeps))]
    if found[0][0] < 0.9 * seconds:  # a sweep's time falls with their number: give it its due
        sweeps = round(sweeps * seconds / found[0][0])
        found = [bench.once(partial(peers.annealed, graph, sweeps))]
    for control in (TRAINED, HAND_SET):
        solve = model_for(bench, "max_cut", control).solve
        took, solution = bench.once(partial(solve, graph, seconds=seconds))
        found.append((took, solution.answer))
    return [(peers.cut(graph, labels), took) for took, labels in found]


@one_thread
def max_cut_passes(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("dwave"):
        return
    public, best = known(bench, "max_cut", "maxcut")
    cases = [(graph, seconds * bench.scale) for seconds in SECONDS for graph in public]
    found = np.reshape([_within(bench, case) for case in cases], (len(SECONDS), -1, 3, 2))
    for seconds, own in zip(SECONDS, found):
        names, (cuts, took) = ("annealing, as long", TRAINED, HAND_SET), own.T
        results = {n: ([np.mean(c / best)], t.sum()) for n, c, t in zip(names, cuts, took)}
        yield from _rows(f"`seconds={seconds * bench.scale:g}`", results, 4)


DEADLINE_HEADER = ["case", "taking it in, s", "`seconds`", "took, s", "cost over the default's"]


@one_thread
def deadlines(bench: Bench) -> Iterator[Row]:
    """Taking a graph in is timed as a solve that starts from an answer and has no passes."""
    n = bench.size(1000)
    upper = np.triu(np.random.default_rng(0).random((n, n)) < 0.5, 1)
    dense = "dense graph", csr_array(1.0 * (upper | upper.T))
    hubs, mesh = (
        (kind, _large_graph(kind, bench.size(size)))
        for kind, size in (("Barabási-Albert graph", 100_000), ("mesh", 300_000))
    )
    for task, (kind, graph), k in (
        ("partition", dense, 16),
        ("partition", hubs, 16),
        ("partition", mesh, 2),
        ("partition", mesh, 64),
        ("max_cut", dense, 2),
        ("max_cut", hubs, 2),
    ):
        solve = partial(model_for(bench, task, TRAINED).solve, graph, k=k)
        usual = solve()
        intake = bench.time(partial(solve, start=usual.answer))[0]
        for seconds in (3 * intake, 10 * intake):
            took, found = bench.once(partial(solve, seconds=seconds))
            figures = (f"{each:.2f}" for each in (intake, seconds, took, found.cost / usual.cost))
            yield [f"{task}, {kind}, {graph.shape[0]:,} vertices, k = {k}", *figures]


TABLES = {
    each.__name__: (HEADER, each)
    for each in (partition, partition_passes, partition_large, max_cut, max_cut_passes)
} | {"deadlines": (DEADLINE_HEADER, deadlines)}
