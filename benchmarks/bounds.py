"""Partitions with uneven weights, unequal sizes, several loads, connected parts or a past."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data

from diconet_geo import read
from diconet_geo.loader import ClusterData
from diconet_geo.reproduce import cut_peers as peers
from diconet_geo.reproduce.cuts import geometric
from diconet_geo.tasks import cuts as graphs

from .cuts import TRAINED, USUAL_CONTROLS, known, model_for
from .measure import Bench, one_thread

HEADER = ["case", "ours", "at worst", "valid", "time over METIS's", "hand-set", "untrained"]
DISTRICT_HEADER = ["method", "valid", "cut over the best known", "at worst", "reaching it"]
Row = list[str]
#: A graph, the arguments of `solve`, and the peer.
Case = tuple[csr_array, dict[str, Any], Callable[[], Any]]

_DISTRICT_SECONDS, _WEIGHTED_SEEDS = 10, 20
_SIZES = (8, 4, 2, 1, 1)


@one_thread
def districts(bench: Bench) -> Iterator[Row]:
    if not (rows := bench.known("districts")):
        return
    for control, seconds in [
        (TRAINED, None),
        *((c, _DISTRICT_SECONDS) for c in USUAL_CONTROLS[:2]),
    ]:
        ratios = []
        for path, row in rows.items():
            (graph,) = read("partition", path, node_weight="TOTPOP")
            bounds: Any = {"min_weight": int(row["least"]), "max_weight": int(row["most"])}
            found = model_for(bench, "partition", control).solve(
                graph,
                k=int(row["k"]),
                connected=True,
                seconds=seconds and seconds * bench.scale,
                **bounds,
            )
            ratios += [found.cost / float(row["value"])] * found.valid
        figures = f"{np.mean(ratios):.3f}", f"{max(ratios):.3f}", f"{sum(r <= 1 for r in ratios)}"
        name = control + f", `seconds={seconds}`" * bool(seconds)
        yield [name, f"{len(ratios)} of {len(rows)}", *figures]


def _row(bench: Bench, name: str, cases: list[Case]) -> Row:
    """Cuts are over the peer's, as geometric means."""
    theirs = [bench.once(peer) for _, _, peer in cases]
    usual = np.array([peers.cut(case[0], labels) for case, (_, labels) in zip(cases, theirs)])
    cells = []
    for control in USUAL_CONTROLS:
        solve = model_for(bench, "partition", control).solve
        took, found = zip(*(bench.once(partial(solve, graph, **own)) for graph, own, _ in cases))
        ratios = [peers.cut(case[0], each.answer) for case, each in zip(cases, found)] / usual
        valid = sum(each.valid for each in found)
        if control == TRAINED:
            slower = sum(took) / sum(seconds for seconds, _ in theirs)
            cells += [f"**{geometric(ratios):.3f}**", f"{ratios.max():.3f}"]
            cells += [f"{valid} of {len(cases)}", f"{slower:.1f}"]
        else:
            cells.append(f"{geometric(ratios):.3f}" + f" ({valid} valid)" * (valid < len(cases)))
    return [name, *cells]


def _mesh(n: int, rng: np.random.Generator) -> tuple[csr_array, np.ndarray]:
    points = rng.random((n, 2))
    return peers.as_matrix(graphs.as_data(graphs.delaunay(points), n)), points


def _lognormal(graph: csr_array, seed: int) -> Case:
    weight = np.random.default_rng(seed).lognormal(6, 1, graph.shape[0]).round().astype(np.int64)
    weight = weight.clip(1, weight.sum() // 20)
    peer = partial(peers.metis, graph, 16, seed, vweights=weight)
    return graph, {"k": 16, "seed": seed, "node_weight": weight}, peer


def _repartition(bench: Bench, rng: np.random.Generator) -> Row:
    graph, points = _mesh(bench.size(100_000), rng)
    solve, k = model_for(bench, "partition", TRAINED).solve, 16
    previous, weight = solve(graph, k=k).answer, 1 + (np.hypot(*(points - 0.3).T) < 0.2)
    afresh = partial(peers.metis, graph, k, vweights=weight)
    shared = np.zeros((k, k))
    np.add.at(shared, (previous, np.asarray(afresh())), weight)
    theirs = weight.sum() - shared[linear_sum_assignment(-shared)].sum()
    least = (np.bincount(previous, weight) - (1 + peers.IMBALANCE) * weight.sum() / k).clip(0).sum()
    arguments = {"previous": previous, "node_weight": weight}
    moved = weight[solve(graph, **arguments).answer != previous].sum()
    name = (
        f"`previous`, after a region's weights double; moves {moved / least:.2f} of the least "
        f"weight, and {moved / theirs:.2f} of what METIS does"
    )
    return _row(bench, name, [(graph, arguments, afresh)])


def _cluster_data(bench: Bench) -> Row:
    n, k = bench.size(100_000), max(bench.size(100_000) // 200, 2)
    graph = peers.as_matrix(graphs.as_data(np.array(nx.barabasi_albert_graph(n, 5, 0).edges).T, n))
    data = Data(edge_index=torch.from_numpy(np.stack(graph.nonzero())).long(), num_nodes=n)
    theirs, labels = bench.once(partial(peers.metis, graph, k))
    ours, parts = bench.once(partial(ClusterData, data, k, log=False))
    kept = sum(part.num_edges for part in parts) / (graph.nnz - 2 * peers.cut(graph, labels))
    name = f"`ClusterData`, {k} parts of {n:,} vertices with hubs: edges *kept*"
    return [name, f"**{kept:.3f}**", "", "", f"{ours / theirs:.1f}", "", ""]


@one_thread
def bounds(bench: Bench) -> Iterator[Row]:
    if not find_spec("pymetis"):
        return
    rng, seeds = np.random.default_rng(0), range(_WEIGHTED_SEEDS)
    for name, graph in (
        ("a grid of 400", nx.adjacency_matrix(nx.grid_2d_graph(20, 20))),
        ("a mesh of 5,000", _mesh(5000, rng)[0]),
    ):
        cases = [_lognormal(graph, seed) for seed in seeds]
        yield _row(bench, f"lognormal weights on {name}, k = 16", cases)
    public = [] if bench.data is None else known(bench, "partition", "partition")[0]
    public = [graph for graph in public if connected_components(graph)[0] == 1]
    for k in (8, 64) if public else ():
        arguments = {"k": k, "connected": True}
        cases = [(g, arguments, partial(peers.metis, g, k, connected=True)) for g in public]
        yield _row(bench, f"`connected`, Walshaw graphs, k = {k}", cases)

    mesh, points = _mesh(bench.size(50_000), rng)
    peer = partial(peers.metis, mesh, len(_SIZES), tpwgts=[size / sum(_SIZES) for size in _SIZES])
    cases = [(mesh, {"sizes": _SIZES, "seed": seed}, partial(peer, seed)) for seed in range(3)]
    yield _row(bench, f"`sizes={list(_SIZES)}`, a mesh of {len(points):,}", cases)
    if shutil.which("gpmetis"):
        cases = []
        for second in (
            1 + 9 * (np.hypot(*(points - 0.3).T) < 0.25),
            rng.integers(1, 10, len(points)),
        ):
            loads = np.stack([np.ones_like(second), second], 1)
            for k in 4, 16:
                peer = partial(peers.gpmetis, mesh, k, loads)
                cases.append((mesh, {"k": k, "node_weight": loads}, peer))
        row = _row(bench, "two loads, the second regional or random, k = 4 and 16", cases)
        yield [*row[:4], "", *row[5:]]  # the program's time is mostly that of its files
    yield _repartition(bench, rng)
    yield _cluster_data(bench)


TABLES = {"bounds": (HEADER, bounds), "districts": (DISTRICT_HEADER, districts)}
