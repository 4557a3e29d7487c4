"""The README's races, and what solving, reading and training cost in time and memory."""

import os
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.sparse import coo_array, csr_array
from scipy.spatial import ConvexHull
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Data

from diconet_geo import DiCoNet, LimitError, read
from diconet_geo.api.pretrained import task_names
from diconet_geo.data.graphs import as_graph
from diconet_geo.reproduce.hand_set import hand_set, variant
from diconet_geo.reproduce.harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Runs,
    benchmark,
    gap,
    geometric,
    joined,
    over_seeds,
    restarted,
    solver,
    timed,
)
from diconet_geo.reproduce.learning import HULL, papers_second_run
from diconet_geo.reproduce.partitions import (
    annealing,
    as_networkx,
    circuits,
    cut,
    large_graph,
    leiden,
    mean_metis_cut,
    metis,
    mt_kahypar,
    public,
)
from diconet_geo.reproduce.processes import added_megabytes, isolated, peak_megabytes, threads
from diconet_geo.reproduce.races import fast_tsp, planar_files, pyvrp, tabu_search
from diconet_geo.reproduce.routes import x_files
from diconet_geo.tasks.clustering import gaussian_grid
from diconet_geo.tasks.cuts import as_data, delaunay, netlist, uniform
from diconet_geo.tasks.groups import Stated, dominating_set, satisfiability, set_cover

ROOT = Path(__file__).parents[1]
Row = dict[str, str]
#: The figure's curves are measured at these shares of a race's seconds.
_SHARES = (0.1, 0.3, 1.0)
#: So many letters fit above a panel at the README's width. Its legend gets a share of its height.
_PANELS_ACROSS, _TITLE_LETTERS, _LEGEND_ROOM = 3, 28, 0.15
_FEWEST_CITIES, _MOST_CITIES = 1000, 3100
#: Gives a race's case, named by what it measures; the hand-set control; and the peer.
Race = tuple[Case, DiCoNet, Method]


def _partitions(lab: Lab, model: DiCoNet) -> Race:
    graphs, k = public(lab, "partition", "partition"), 8
    usual = [mean_metis_cut(graph, k) for graph in graphs.instances]
    name = f"cut over one try of METIS, Walshaw graphs, k = {k}"
    once = Method("METIS", lambda trial: cut(trial.instance, metis(trial)))
    case = Case(name, graphs.instances, usual, {"k": k}, 1)
    return case, variant(model, joins=False, revises=False), restarted(once)


def _hypergraphs(lab: Lab, model: DiCoNet) -> Race:
    case = replace(circuits(lab), name="cut over the best known, ISPD98 circuits", seconds=3)
    return case, variant(model, joins=False, revises=False), restarted(mt_kahypar("Mt-KaHyPar"))


def _communities(lab: Lab, model: DiCoNet) -> Race:
    case = public(lab, "communities", "communities", seconds=1)
    case = replace(
        case, name=f"modularity, % below one try of Leiden, {len(case.instances)} networks"
    )
    return case, variant(model, revises=False), restarted(Method("Leiden", leiden), max)


def _max_cuts(lab: Lab, model: DiCoNet) -> Race:
    case = public(lab, "max_cut", "maxcut", seconds=1, cost=cut)
    case = replace(case, name="% below the best known, Gset graphs")
    return case, variant(model, joins=False, revises=False), annealing("annealing")


def _colorings(lab: Lab, model: DiCoNet) -> Race:
    files = lab.files("coloring", "coloring")
    case = joined("colours in all, {} DIMACS graphs", files, references=1, seconds=0.5)
    return case, hand_set("coloring"), Method("tabu search", tabu_search)


def _tours(lab: Lab, model: DiCoNet) -> Race:
    every = planar_files(replace(lab, most=None))
    files = [case for case in every if _FEWEST_CITIES <= len(case.instances[0].x) <= _MOST_CITIES]
    case = joined("% above the optimum, {} TSPLIB files", files[: lab.most], seconds=2)
    return case, variant(model, by_length=True), fast_tsp("`fast-tsp`", model)


def _routes(lab: Lab, model: DiCoNet) -> Race:
    case = x_files(lab, seconds=1)
    case = replace(case, name=f"% above the best known, {case.name}")
    return case, variant(model, by_length=True), pyvrp("PyVRP", model)


_HEADLINE_SEEDS = 5
#: By title: the task, its page, the race, what sums up its ratios, and that figure's format.
_RACES: dict[str, tuple[str, str, Callable[[Lab, DiCoNet], Race], Callable[..., Any], str]] = {
    "Partitions": ("partition", "partitions", _partitions, geometric, ".3f"),
    "Hypergraphs": ("partition", "partitions", _hypergraphs, geometric, ".3f"),
    "Communities": ("communities", "partitions", _communities, lambda r: -gap(r), ".2f"),
    "Maximum cuts": ("max_cut", "qubo", _max_cuts, lambda r: -gap(r), ".2f"),
    "Colouring": ("coloring", "coloring", _colorings, np.sum, ".1f"),
    "Tours": ("tsp", "routes", _tours, gap, ".2f"),
    "Routes": ("cvrp", "routes", _routes, gap, ".2f"),
}


def _draw_race(
    ax: Axes,
    title: str,
    limits: list[float],
    curves: dict[str, list[Runs]],
    quality: Callable[[Runs], Any],
) -> None:
    """Draw each method's quality against its time, with its interval. The peer comes last."""
    for name, curve in curves.items():
        seconds = [runs["seconds"].mean() for runs in curve]
        value, low, high = zip(*map(quality, curve))
        (line,) = ax.plot(seconds, value, "o-", label=name.strip("`"), markersize=4)
        ax.fill_between(seconds, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set(xscale="log", xlabel="seconds")
    ax.set_title(textwrap.fill(title.replace(" = ", "="), _TITLE_LETTERS), fontsize=10)
    ax.set_xticks(limits, [f"{each:g}" for each in limits])
    ax.minorticks_off()
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + _LEGEND_ROOM * (top - bottom))
    ax.legend(handles=ax.lines[-1:], loc="upper right", fontsize=9, frameon=False, borderpad=0)


@benchmark(needs=["pymetis", "mtkahypar", "igraph", "dwave", "fast_tsp", "pyvrp"])
def headline(lab: Lab) -> Iterator[Any]:
    """Ours, the hand-set rule and the usual tool, in the same time

    Writing the table also measures shorter times with one seed, and draws the README's figure.
    """
    figure = Figure(figsize=(8.3, 8.6), layout="constrained")
    for place, title in enumerate(filter(lab.wants, _RACES if lab.data else ()), 1):
        task, page, build, summary, style = _RACES[title]
        case, control, peer = build(lab, model := lab.default(task))
        methods, quality = (
            [solver("DiCoNet", model), solver("hand-set", control), peer],
            over_seeds(summary),
        )
        columns = [
            Column("seconds each", lambda runs: runs["limit"].max(), "g"),
            *(Column(each.name, quality, style, method=each.name) for each in methods[:2]),
            Column("what people use", quality, style, method=peer.name, text="{}, " + peer.name),
        ]
        whole = replace(case, name=f"[{title}](docs/{page}.md): {case.name}")
        limits = [share * (case.seconds or 0) for share in _SHARES]
        shorter = [
            replace(case, name=str(each), seconds=each) for each in limits[:-1] if lab.writes
        ]
        race = Comparison(
            [whole], methods, columns, "cases", ["problem"], _HEADLINE_SEEDS, bold=min
        )
        results = race.measure(replace(lab, rows=()))
        yield from race.table(results)
        results |= replace(race, cases=shorter).measure(replace(lab, rows=(), seeds=1))
        if lab.writes and results:
            cases = *shorter, whole
            curves = {m.name: [results[each.name][m.name] for each in cases] for m in methods}
            ax = figure.add_subplot(-(-len(_RACES) // _PANELS_ACROSS), _PANELS_ACROSS, place)
            _draw_race(ax, f"{title}: {case.name}", limits, curves, quality)
    if figure.axes:
        figure.legend(handles=figure.axes[0].lines[:2], loc="outside upper center", ncols=2)
        figure.savefig(ROOT / "docs" / "equal_time.png", dpi=100)


#: A row of `peers`: its name, our call, the peer's name and call, and what to say of both results.
Pair = tuple[str, Callable[[], Any], str, Callable[[], Any], Callable[[Any, Any], str]]


def _hull_pairs(lab: Lab) -> Iterator[Pair]:
    rng, model = np.random.default_rng(0), lab.default("convex_hull")
    both = {"": model, ", no tree": variant(model, leaf_size=10**9)}

    def circle(n: int) -> np.ndarray:
        angle = 2 * np.pi * rng.random(lab.size(n))
        return np.stack([np.cos(angle), np.sin(angle)], 1)

    def answers(found: Any, _: Any) -> str:
        return f"exact: {found.valid}; {found.stats.pointer_scores:,} pointer scores"

    for name, points, models in (
        ("points on a circle", circle(2000), both),
        *(("points on a circle", circle(n), {"": model}) for n in (10_000, 100_000)),
        *(("uniform points", rng.random((lab.size(n), 2)), both) for n in (100_000, 1_000_000)),
    ):
        qhull = partial(ConvexHull, points)
        for kind, own in models.items():
            case = f"hull, {len(points):,} {name}{kind}"
            yield case, partial(own.solve, points), "Qhull", qhull, answers
    small = list(rng.random((lab.size(1000), 50, 2)))
    yield (
        f"hull, {len(small):,} sets of 50",
        partial(model.solve_batch, small),
        "a loop over Qhull",
        lambda: list(map(ConvexHull, small)),
        lambda hulls, _: f"exact: {sum(each.valid for each in hulls)}",
    )


def _sorting_pairs(lab: Lab) -> Iterator[Pair]:
    numbers = np.random.default_rng(0).random(lab.size(1_000_000))
    yield (
        f"sorting, {len(numbers):,} numbers",
        partial(lab.default("sorting").solve, numbers),
        "stable `numpy.argsort`",
        partial(np.argsort, numbers, kind="stable"),
        lambda found, order: f"exact: {np.array_equal(found.indices, order)}",
    )


def _colours(found: Any, colorings: Any) -> str:
    """Compare one answer of each side, or the totals of their lists."""
    found, colorings = (found, colorings) if isinstance(found, list) else ([found], [colorings])
    theirs = sum(len(set(each.values())) for each in colorings)
    return f"{sum(each.cost for each in found):,.0f} colours against {theirs:,}"


def _coloring_pairs(lab: Lab) -> Iterator[Pair]:
    import rustworkx

    model, greedy = lab.default("coloring"), "`networkx.greedy_color`"

    def both_forms(name: str, graph: nx.Graph) -> Iterator[Pair]:
        peer = partial(nx.greedy_color, graph)
        for case, given in (name, graph), ("the same, from a `Data`", as_graph(graph, False)):
            yield case, partial(model.solve, given), greedy, peer, _colours

    n = lab.size(100_000)
    name = f"colouring, {n:,} vertices, {5 * n:,} edges"
    yield from both_forms(name, nx.gnm_random_graph(n, 5 * n, seed=0))
    n = lab.size(20_000)
    tree = nx.from_prufer_sequence(np.random.default_rng(0).integers(n, size=n - 2).tolist())
    yield (
        f"colouring, a path of {n:,}",
        partial(model.solve, nx.path_graph(n)),
        "ours, on a random tree",
        partial(model.solve, tree),
        lambda path, other: f"{path.cost} colours, and {other.cost}",
    )
    n = lab.size(1500)
    yield from both_forms(f"colouring, a complete graph of {n:,}", nx.complete_graph(n))
    graphs = [as_networkx(case.instances[0]) for case in lab.files("coloring", "coloring")]
    converted: list[Any] = list(map(rustworkx.networkx_converter, graphs))
    dsatur = partial(rustworkx.graph_greedy_color, strategy=rustworkx.ColoringStrategy.Saturation)
    theirs = {greedy: lambda: list(map(nx.greedy_color, graphs))}
    theirs["rustworkx's DSATUR"] = lambda: list(map(dsatur, converted))
    ways = {"singly": lambda: list(map(model.solve, graphs))}
    ways["as a batch"] = lambda: model.solve_batch(graphs)
    for way, ours in ways.items() if graphs else ():
        for name, peer in theirs.items():
            yield f"colouring, {len(graphs)} DIMACS graphs {way}", ours, name, peer, _colours


def _clustering_pairs(lab: Lab) -> Iterator[Pair]:
    rng, n, model = np.random.default_rng(0), max(lab.size(100_000), 500), lab.default("clustering")
    blobs = make_blobs(n, 10, centers=64, cluster_std=2, random_state=0)[0]
    for name, points, finer in (
        ("64 Gaussians", gaussian_grid(n, 10, 64, rng), {}),
        ("uniform", rng.random((n // 5, 10)), {}),
        ("64 overlapping blobs", blobs, {", `overshoot=32`": variant(model, overshoot=32)}),
    ):
        peer = partial(KMeans(64, n_init=10, random_state=0).fit, points)
        for kind, own in ({"": model} | finer).items():
            yield (
                f"clustering, {len(points):,} points, d = 10, k = 64, {name}{kind}",
                partial(own.solve, points, k=64),
                "`KMeans(n_init=10)`",
                peer,
                lambda found, fitted: f"cost ratio {found.cost / fitted.inertia_:.3f}",
            )


def _numpy_greedy(items: np.ndarray, room: float) -> float:
    """Return the value packed by falling ratio, skipping misfits, with no loop over items."""
    values, weights = items[np.argsort(-items[:, 0] / items[:, 1], kind="stable")].T
    total = 0.0
    while (fits := weights <= room).any():
        values, weights = values[fits], weights[fits]
        taken = np.searchsorted(weights.cumsum(), room, side="right")
        total, room = total + values[:taken].sum(), room - weights[:taken].sum()
        values, weights = values[taken:], weights[taken:]
    return total


def _times(case: str, peer: str, ours: float, theirs: float, answers: str) -> Row:
    times = {"ours, s": ours, "peer, s": theirs, "time ratio": ours / theirs}
    figures = {header: f"{figure:.3g}" for header, figure in times.items()}
    return {"case": case, "peer": peer, **figures, "answers": answers}


@benchmark(needs=["rustworkx"])
def peers(lab: Lab) -> Iterator[Row]:
    """The network and its fastest peers, on the same inputs"""
    time = cache(lab.time)  # rows that share a call share its time
    for pairs in _hull_pairs, _sorting_pairs, _coloring_pairs, _clustering_pairs:
        for case, our_call, peer, their_call, answers in pairs(lab):
            if lab.wants(case):
                (ours, found), (theirs, other) = time(our_call), time(their_call)
                yield _times(case, peer, ours, theirs, answers(found, other))
        time.cache_clear()
    rng, model, n = np.random.default_rng(0), lab.default("knapsack"), lab.size(1_000_000)
    if lab.wants(case := f"knapsack, {n:,} items"):
        seconds, gains = [], []
        for items in rng.random((5, n, 2)):
            ours, found = lab.time(partial(model.solve, items, capacity=n / 4), 1)
            theirs, value = lab.time(partial(_numpy_greedy, items, n / 4), 1)
            seconds.append((ours, theirs))
            gains.append(f"{found.cost - value:+.1e}")
        text = f"value minus the greedy's, on 5 instances: {', '.join(gains)}"
        (ours, theirs) = np.median(seconds, 0)
        yield _times(case, "a NumPy greedy", ours, theirs, text)


def _random_graph(n: int, rng: np.random.Generator) -> Data:
    u = rng.integers(n, size=5 * n)
    edges = np.stack([u, (u + rng.integers(1, n, size=5 * n)) % n])
    return Data(edge_index=torch.from_numpy(edges), num_nodes=n)


#: An instance of any size for each kind of problem, where the task's own sampler makes none.
_LARGE: dict[str, Callable[[int, np.random.Generator], Any]] = {
    "convex_hull": lambda n, rng: rng.random((n, 2)),
    "sorting": lambda n, rng: rng.random(n),
    "knapsack": lambda n, rng: Data(x=torch.from_numpy(rng.random((n, 2))), capacity=n / 4),
    "clustering": lambda n, rng: Data(x=torch.from_numpy(gaussian_grid(n, 10, 64, rng)), k=64),
    "coloring": _random_graph,
    "communities": lambda n, rng: as_data(delaunay(rng.random((n, 2))), n),
    "hypergraph": netlist,
    "qubo": lambda n, rng: coo_array((rng.normal(size=5 * n), uniform(n, 10, rng)), (n, n)),
    "dominating set": partial(dominating_set, geometric=False),
    "set cover": set_cover,
    "3-SAT": partial(satisfiability, clauses=4.3),
}


def _time_and_memory(lab: Lab, name: str, n: int, repeats: int) -> tuple[float, float]:
    task = {"hypergraph": "partition"}.get(name, name)
    model = lab.default(task) if task in task_names() else DiCoNet(Stated).to(lab.device)
    model.solve(_LARGE[name](100, np.random.default_rng(0)))
    instance = _LARGE[name](n, np.random.default_rng(0))
    return lab.time(lambda: model.solve(instance).valid, repeats)[0], peak_megabytes(lab.device)


@benchmark()
def scaling(lab: Lab) -> Iterator[Row]:
    """Time and peak memory for ten times the elements, each size in a process of its own"""
    for name, size in zip(_LARGE, [1_000_000] * 6 + [200_000] * 5, strict=True):
        if lab.wants(name):
            fast, low = isolated(_time_and_memory, lab, name, lab.size(size // 10), lab.repeats)
            slow, high = isolated(_time_and_memory, lab, name, n := lab.size(size), 1)
            time = {"task": name, "elements, at most": f"{n:,}", "time ratio": f"{slow / fast:.1f}"}
            yield time | {"MB, at most": f"{high:,.0f}", "memory ratio": f"{high / low:.1f}"}


@benchmark()
def deadlines(lab: Lab) -> Iterator[Row]:
    """Short time limits. Taking a graph in is timed as a solve that starts from an answer."""
    upper = np.triu(np.random.default_rng(0).random((lab.size(1000),) * 2) < 0.5, 1)
    dense = "dense graph", csr_array(1.0 * (upper | upper.T))
    sizes = {"Barabási-Albert graph": 100_000, "mesh": 300_000}
    hubs, mesh = ((kind, large_graph(kind, lab.size(size))) for kind, size in sizes.items())
    cases = {"partition": [(dense, 16), (hubs, 16), (mesh, 2), (mesh, 64)]}
    for task, own in (cases | {"max_cut": [(dense, 2), (hubs, 2)]}).items():
        (model := lab.default(task)).solve(nx.grid_2d_graph(9, 9), k=3, passes=1)
        for (kind, graph), k in own:
            solve = partial(model.solve, graph, k=k)
            intake = lab.time(partial(solve, start=(usual := solve()).answer))[0]
            for seconds in 3 * intake, 10 * intake:
                took, found = timed(partial(solve, seconds=seconds))
                figures = {"taking it in, s": intake, "`seconds`": seconds, "took, s": took}
                figures["cost over the default's"] = found.cost / usual.cost
                case = f"{task}, {kind}, {graph.shape[0]:,} vertices, k = {k}"
                yield {"case": case} | {name: f"{each:.2f}" for name, each in figures.items()}


def _megabytes_to_read(reader: Any, small: Path, path: Path) -> float:
    """Return what `path` adds to a process that has already read a small file."""
    reader(small)
    return added_megabytes(partial(reader, path))[0]


def _refuse(task: str, path: Path, limits: dict[str, int]) -> None:
    with suppress(LimitError):
        read(task, path, limits=limits)
        raise AssertionError(f"{path} was read in spite of {limits}")


@benchmark()
def reading(lab: Lab) -> Iterator[Row]:
    """Reading large files, beside `pandas.read_csv`"""
    with suppress(pd.errors.OptionError):  # from 3.1 on, pandas reads on all cores
        pd.set_option("mode.max_threads", 1)
    n, rng = lab.size(1_000_000), np.random.default_rng(0)
    first = rng.integers(vertices := n // 5, size=n)
    second = (first + rng.integers(1, vertices, size=n)) % vertices
    edges = pd.DataFrame({"source": first, "target": second})
    cases = {
        "points": ("convex_hull", pd.DataFrame(rng.random((n, 2)), columns=["x", "y"]), "elements"),
        "edges between numbers": ("coloring", edges, "edges"),
        "edges between names": ("coloring", "v" + edges.astype(str), "edges"),
    }
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        for name, (task, frame, limit) in cases.items():
            frame.to_csv(path, index=False)
            frame[:10].to_csv(small, index=False)
            readers = partial(read, task), pd.read_csv
            ours, theirs = (lab.time(partial(each, path))[0] for each in readers)
            used, needed = (isolated(_megabytes_to_read, each, small, path) for each in readers)
            refusal = lab.time(partial(_refuse, task, path, {limit: n // 1000 or 1}))[0]
            yield {
                "file": f"{n:,} {name}",
                "seconds": f"{ours:.2f}",
                "time / pandas'": f"{ours / theirs:.1f}",
                "added MB": f"{used:.0f}",
                "memory / pandas'": f"{used / max(needed, 1):.1f}",
                "refusal / reading": f"{refusal / ours:.3f}",
            }


def _training_step(model: DiCoNet, size: int) -> Callable[[], float]:
    """Return a call of the loss and its gradient, on instances near the largest training size."""
    examples = [model.task.example(model.settings.max_size - n) for n in range(8)]
    for each in examples if model.task.has("target") else ():
        each.y = torch.as_tensor(model.task.target(each))

    def step() -> float:
        torch.manual_seed(0)
        (loss := model.loss([examples[n % len(examples)] for n in range(size)])).backward()
        return loss.item()

    return step


def _on_device(lab: Lab, task: str, instance: Any, batch: int) -> list[float]:
    """Return the seconds of a first answer and of a training step, each after a small one."""
    model = lab.default(task)
    solve = partial(model.solve, passes=0)
    solve(model.task.example(100)), _training_step(model, 1)()
    return [lab.time(run, 1)[0] for run in (partial(solve, instance), _training_step(model, batch))]


@benchmark()
def devices(lab: Lab) -> Iterator[Row]:
    """Every task on the chosen device, beside two threads of the CPU

    A training step has eight times the recipe's batch, so that a GPU has work enough.
    """
    sizes = {"partition": 1_000_000, "tsp": 1_000_000, "max_cut": 20_000}
    makers = _LARGE | {"partition": _LARGE["communities"], "tsp": _LARGE["convex_hull"]}
    makers |= dict.fromkeys(("independent_set", "max_cut"), _random_graph)
    for task in filter(lab.wants, task_names()):
        n, model = lab.size(sizes.get(task, 100_000)), lab.default(task)
        instance = makers.get(task, model.task.sample_test)(n, np.random.default_rng(0))
        batch = max(int(8 * model.settings.batch_size * lab.scale), 1)
        with threads(2):
            times = [
                _on_device(own, task, instance, batch) for own in (replace(lab, device="cpu"), lab)
            ]
        cases = f"{n:,} elements", f"a training step of {batch:,} instances"
        for case, cpu, device in zip(cases, *times):
            row = {"case": f"`{task}`, {case}", "two CPU threads, s": f"{cpu:.3g}"}
            yield row | {"device, s": f"{device:.3g}", "times as fast": f"{cpu / device:.3g}"}


#: Operators whose result, or its shape, the host must wait for.
_WAITING = {
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive"),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class _Operators(TorchDispatchMode):
    operations = waits = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        indices = args[1] if name in _INDEXING else ()
        is_masked = any(torch.is_tensor(each) and each.dtype == torch.bool for each in indices)
        is_unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
        self.waits += name in _WAITING or is_masked or (is_unsized and len(args) == 1)
        self.operations += not func.is_view
        return func(*args, **kwargs)


class _Copies(TorchFunctionMode):
    """Counts the functions that copy to the host without an operator."""

    waits = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.waits += func.__name__ in ("tolist", "cpu")
        return func(*args, **(kwargs or {}))


@benchmark()
def operations(lab: Lab) -> Iterator[Row]:
    """What a GPU would launch, views aside, and wait for. The counts are the same on a CPU."""
    for task in filter(lab.wants, task_names()):
        model, n = (
            lab.default(task),
            lab.size({"coloring": 500, "convex_hull": 100_000}.get(task, 10_000)),
        )
        solve = partial(model.solve, model.task.sample_test(n, np.random.default_rng(0)))
        row, step = (
            {"task": f"`{task}`", "elements": f"{n:,}"},
            _training_step(model, model.settings.batch_size),
        )
        for name, run in ("solve", solve), ("training step", step):
            with (
                patch.dict(os.environ, DICONET_KERNELS="0"),
                _Operators() as seen,
                _Copies() as copies,
            ):
                run()
            row[f"{name}: operations"] = f"{seen.operations:,}"
            row[f"{name}: waits"] = f"{seen.waits + copies.waits:,}"
        yield row


@benchmark()
def the_papers_third_run(lab: Lab) -> Iterator[dict[str, str]]:
    """Exact hulls of 500 further instances of 200 points, as the third run's rate decays

    It repeats all three runs of the paper's model, for three hours.
    """
    second, recipes, drawn, weights = papers_second_run(lab), HULL.recipes(), count(), {}
    recipe, steps = recipes["paper_cells"], max(round(lab.scale * 3000), 1)
    every = steps * recipe.settings.batch_size

    def sample(size: int, rng: np.random.Generator) -> Any:
        if (number := next(drawn)) % every == 0:
            weights[number] = deepcopy(third.state_dict())
        return (recipe.sample or HULL.sample)(size, rng)

    with patch.object(HULL, "recipes", lambda: {"default": replace(recipe, sample=sample)}):
        third = DiCoNet(HULL).to(lab.device)
    third.load_state_dict(second.state_dict())
    third.fit(steps=4 * steps, progress=False)
    weights[4 * every] = deepcopy(third.state_dict())
    first = recipes["paper"].settings
    before = first.steps * first.batch_size + second.runs[-1]["steps"] * second.settings.batch_size
    instances = lab.draw("hull 200, further", 500, HULL.sample_test, 200)
    row = {"instances seen": "exact hulls, %"}
    for number in range(0, 5 * every, every):
        third.load_state_dict(weights[number])
        exact = np.mean([found.valid for found in third.solve_batch(instances)])
        row[f"{before + number:,}"] = f"{100 * exact:.1f}"
    yield row
