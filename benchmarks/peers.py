"""The network and its peers, in one process and on the same inputs."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import networkx as nx
import numpy as np
from scipy.spatial import ConvexHull
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks.clustering import gaussian_grid

from .measure import Bench

HEADER = ["case", "peer", "ours, s", "peer, s", "time ratio", "answers"]
Row = list[str]


def row(case: str, peer: str, ours: float, theirs: float, answers: str) -> Row:
    return [case, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.3g}", answers]


def hull(bench: Bench) -> Iterator[Row]:
    rng, model = np.random.default_rng(0), bench.model("convex_hull")
    tree = {"": model}
    both = tree | {", no tree": bench.model("convex_hull", leaf_size=10**9)}

    def circle(n: int) -> np.ndarray:
        angle = 2 * np.pi * rng.random(bench.size(n))
        return np.stack([np.cos(angle), np.sin(angle)], 1)

    for name, points, variants in (
        ("points on a circle", circle(2000), both),
        ("points on a circle", circle(10_000), tree),
        ("points on a circle", circle(100_000), tree),
        ("uniform points", rng.random((bench.size(100_000), 2)), both),
        ("uniform points", rng.random((bench.size(1_000_000), 2)), both),
    ):
        theirs = bench.time(partial(ConvexHull, points))[0]
        for variant, solver in variants.items():
            ours, found = bench.time(partial(solver.solve, points))
            answers = f"exact: {found.valid}; {found.stats.pointer_scores:,} pointer scores"
            yield row(f"hull, {len(points):,} {name}{variant}", "Qhull", ours, theirs, answers)

    small = list(rng.random((bench.size(1000), 50, 2)))
    ours, hulls = bench.time(lambda: model.solve_batch(small))
    theirs = bench.time(lambda: [ConvexHull(points) for points in small])[0]
    answers = f"exact: {sum(each.valid for each in hulls)}"
    yield row(f"hull, {len(small):,} sets of 50", "a loop over Qhull", ours, theirs, answers)


def sorting(bench: Bench) -> Iterator[Row]:
    numbers = np.random.default_rng(0).random(bench.size(1_000_000))
    ours, found = bench.time(partial(bench.model("sorting").solve, numbers))
    theirs, order = bench.time(lambda: np.argsort(numbers, kind="stable"))
    answers = f"exact: {np.array_equal(found.indices, order)}"
    yield row(f"sorting, {len(numbers):,} numbers", "stable `numpy.argsort`", ours, theirs, answers)


def _count(colorings: list[dict[Any, int]]) -> int:
    return sum(len(set(each.values())) for each in colorings)


def _coloring_peers(graphs: list[nx.Graph]) -> dict[str, Callable[[], list[Any]]]:
    peers = {"`networkx.greedy_color`": lambda: list(map(nx.greedy_color, graphs))}
    if find_spec("rustworkx"):
        import rustworkx as rx

        converted: list[Any] = [rx.networkx_converter(graph) for graph in graphs]
        saturation = rx.ColoringStrategy.Saturation
        peers["rustworkx's DSATUR"] = lambda: [
            rx.graph_greedy_color(g, strategy=saturation) for g in converted
        ]
    return peers


def coloring(bench: Bench) -> Iterator[Row]:
    model, n = bench.model("coloring"), bench.size(100_000)
    large = nx.gnm_random_graph(n, 5 * n, seed=0)
    ours, found = bench.time(lambda: model.solve(large))
    theirs, colors = bench.time(lambda: nx.greedy_color(large))
    answers = f"{found.cost:.0f} colours against {_count([colors])}"
    yield row(
        f"colouring, {n:,} vertices, {5 * n:,} edges",
        "`networkx.greedy_color`",
        ours,
        theirs,
        answers,
    )
    given = as_graph(large, attributes=False)
    ours, found = bench.time(lambda: model.solve(given))
    yield row("the same, from a `Data`", "`networkx.greedy_color`", ours, theirs, answers)
    n = bench.size(20_000)
    code = np.random.default_rng(0).integers(n, size=n - 2).tolist()
    path, tree = nx.path_graph(n), nx.from_prufer_sequence(code)
    (ours, found), (theirs, other) = (bench.time(partial(model.solve, g)) for g in (path, tree))
    answers = f"{found.cost} colours, and {other.cost}"
    yield row(f"colouring, a path of {n:,}", "ours, on a random tree", ours, theirs, answers)
    clique = nx.complete_graph(bench.size(1500))
    ours, found = bench.time(partial(model.solve, clique))
    theirs, colors = bench.time(partial(nx.greedy_color, clique))
    answers = f"{found.cost:,.0f} colours against {_count([colors]):,}"
    case = f"colouring, a complete graph of {len(clique):,}"
    yield row(case, "`networkx.greedy_color`", ours, theirs, answers)
    given = as_graph(clique, attributes=False)
    ours, found = bench.time(lambda: model.solve(given))
    yield row("the same, from a `Data`", "`networkx.greedy_color`", ours, theirs, answers)
    if bench.data is None:
        return
    graphs = []
    for data in read("coloring", bench.data / "coloring"):
        graphs.append(nx.empty_graph(data.num_nodes))
        graphs[-1].add_edges_from(data.edge_index.T.tolist())
    peers = {name: bench.time(run) for name, run in _coloring_peers(graphs).items()}
    ways = {
        "singly": lambda: list(map(model.solve, graphs)),
        "as a batch": lambda: model.solve_batch(graphs),
    }
    for way, run in ways.items():
        ours, found = bench.time(run)
        for name, (theirs, colors) in peers.items():
            answers = f"{sum(each.cost for each in found):.0f} colours against {_count(colors)}"
            yield row(f"colouring, {len(graphs)} DIMACS graphs {way}", name, ours, theirs, answers)


def clustering(bench: Bench) -> Iterator[Row]:
    rng, n = np.random.default_rng(0), max(bench.size(100_000), 500)
    default = {"": bench.model("clustering")}
    finer = {", `overshoot=32`": bench.model("clustering", overshoot=32)}
    blobs = make_blobs(n, 10, centers=64, cluster_std=2, random_state=0)[0]
    for name, points, variants in (
        ("64 Gaussians", gaussian_grid(n, 10, 64, rng), default),
        ("uniform", rng.random((n // 5, 10)), default),
        ("64 overlapping blobs", blobs, default | finer),
    ):
        theirs, fitted = bench.time(partial(KMeans(64, n_init=10, random_state=0).fit, points), 1)
        for variant, model in variants.items():
            ours, found = bench.time(partial(model.solve, points, k=64))
            case = f"clustering, {len(points):,} points, d = 10, k = 64, {name}{variant}"
            answers = f"cost ratio {found.cost / fitted.inertia_:.3f}"
            yield row(case, "`KMeans(n_init=10)`", ours, theirs, answers)


def numpy_greedy(items: np.ndarray, room: float) -> float:
    """Return the value packed by falling ratio, skipping misfits, with no loop over items."""
    values, weights = items[np.argsort(-items[:, 0] / items[:, 1], kind="stable")].T
    total = 0.0
    while (fits := weights <= room).any():
        values, weights = values[fits], weights[fits]
        count = np.searchsorted(weights.cumsum(), room, side="right")
        total, room = total + values[:count].sum(), room - weights[:count].sum()
        values, weights = values[count:], weights[count:]
    return total


def knapsack(bench: Bench) -> Iterator[Row]:
    rng, model, n = np.random.default_rng(0), bench.model("knapsack"), bench.size(1_000_000)
    times, gains = [], []
    for _ in range(5):
        items = rng.random((n, 2))
        ours, found = bench.time(partial(model.solve, items, capacity=n / 4), 1)
        theirs, value = bench.time(partial(numpy_greedy, items, n / 4), 1)
        times.append((ours, theirs))
        gains.append(found.cost - value)
    answers = (
        f"value minus the greedy's, on 5 instances: {', '.join(f'{gain:+.1e}' for gain in gains)}"
    )
    ours, theirs = np.median(times, 0)
    yield row(f"knapsack, {n:,} items", "a NumPy greedy", ours, theirs, answers)


CASES = {each.__name__: each for each in (hull, sorting, coloring, clustering, knapsack)}
