"""`partition` beside METIS, and `max_cut` beside simulated annealing."""

import csv
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.reproduce import cut_peers as peers
from diconet_geo.reproduce.cuts import variant
from diconet_geo.tasks.cuts import graphs

from .measure import Bench, isolated, peak_megabytes
from .peers import Row, row

SWEEPS = 1000
SECONDS = 10


def _solved_alone(bench: Bench, edges: np.ndarray, n: int, k: int) -> tuple[float, float, float]:
    model, mesh = bench.model("partition"), Data(edge_index=torch.from_numpy(edges), num_nodes=n)
    seconds, found = bench.time(partial(model.solve, mesh, k=k), 1)
    return seconds, found.cost if found.valid else np.nan, peak_megabytes(bench.device)


def partition(bench: Bench) -> Iterator[Row]:
    if not find_spec("pymetis"):
        return
    n = bench.size(1_000_000)
    mesh = graphs.as_data(graphs.delaunay(np.random.default_rng(0).random((n, 2))), n)
    checked = as_graph(mesh)
    for k in (2, 64):
        runs = [bench.time(partial(peers.metis, checked, k, seed), 1) for seed in range(3)]
        theirs, cut = np.mean([(t, peers.cut(checked, labels)) for t, labels in runs], 0)
        ours, cost, megabytes = isolated(_solved_alone, bench, mesh.edge_index.numpy(), n, k)
        answers = f"cut {cost:,.0f} against {cut:,.0f}: {cost / cut:.3f}; {megabytes:,.0f} MB"
        yield row(f"partition, a mesh of {n:,} vertices, k = {k}", "METIS", ours, theirs, answers)
    if bench.data is not None:
        model, public = bench.model("partition"), _known(bench, "partition", "partition")[0]
        ours = bench.time(lambda: [model.solve(graph) for graph in public], 1)[0]
        theirs = bench.time(lambda: [peers.metis(graph, 2) for graph in public])[0]
        yield row(
            f"partition, {len(public)} Walshaw graphs singly, k = 2", "METIS", ours, theirs, ""
        )


def max_cut(bench: Bench) -> Iterator[Row]:
    if bench.data is None or not find_spec("dwave"):
        return
    model, (public, best) = bench.model("max_cut"), _known(bench, "max_cut", "maxcut")
    annealers = [peers.Annealer(graph) for graph in public]
    ours, found = bench.time(lambda: [model.solve(graph).cost for graph in public])
    usual = bench.time(lambda: [each(SWEEPS) for each in annealers])[0]
    for sweeps in (SWEEPS, round(SWEEPS * ours / usual)):
        theirs, spins = bench.time(lambda n=sweeps: [each(n) for each in annealers])  # type: ignore[misc]
        annealed = np.mean(list(map(peers.cut, public, spins)) / best)
        answers = f"{np.mean(found / best):.4f} of the best known, against {annealed:.4f}"
        case = f"max-cut, {len(public)} Gset graphs singly"
        yield row(case, f"annealing, {sweeps:,} sweeps", ours, theirs, answers)


def _within(bench: Bench, method: str, graph: Data) -> tuple[float, float]:
    """Return the seconds that a method took when it was given `SECONDS`, and its cut."""
    torch.set_num_threads(1)
    seconds = SECONDS * bench.scale
    if method == "annealing":
        annealer = peers.Annealer(graph)
        taken, spins = bench.time(partial(annealer, _sweeps_in(bench, annealer, seconds)), 1)
        return taken, peers.cut(graph, spins)
    model = bench.model("max_cut")
    model = model if method == "trained" else variant(model, joins=False, revises=False)
    taken, found = bench.time(partial(model.solve, graph, seconds=seconds), 1)
    return taken, found.cost


def max_cut_passes(bench: Bench) -> Iterator[Row]:
    """Four minutes: every method has one thread for each graph, and two run at a time."""
    if bench.data is None or not find_spec("dwave"):
        return
    public, best = _known(bench, "max_cut", "maxcut")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = {
            method: np.array(list(pool.map(partial(_within, bench, method), public))).T
            for method in ("annealing", "trained", "hand-set")
        }
    theirs, annealed = runs.pop("annealing")
    for method, (ours, cuts) in runs.items():
        answers = (
            f"{np.mean(cuts / best):.4f} of the best known, against {np.mean(annealed / best):.4f}"
        )
        case = f"max-cut, {len(public)} Gset graphs, `seconds={SECONDS * bench.scale:g}`, {method}"
        yield row(case, "annealing, as long", ours.sum(), theirs.sum(), answers)


def _sweeps_in(bench: Bench, annealer: peers.Annealer, seconds: float) -> int:
    few, many = (bench.time(partial(annealer, n), 1)[0] for n in (SWEEPS // 10, SWEEPS))
    return round(seconds * (SWEEPS - SWEEPS // 10) / max(many - few, few / 2))


def _known(bench: Bench, task: str, folder: str) -> tuple[list[Data], np.ndarray]:
    assert bench.data is not None
    with (bench.data / folder / "known.csv").open() as file:
        rows = list(csv.DictReader(file))
    public = [read(task, bench.data / folder / each["file"])[0] for each in rows]
    return public, np.array([float(each["value"]) for each in rows])


CASES = {each.__name__: each for each in (partition, max_cut, max_cut_passes)}
