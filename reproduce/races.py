"""Colouring, independent sets, groups and tours, racing classical searches."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch_geometric.data import Data

from diconet_geo import DiCoNet, read
from diconet_geo.base.seeding import Stream
from diconet_geo.data.graphs import as_graph
from diconet_geo.data.groups import GroupTerms
from diconet_geo.ops.graph_kernels import CLOCK
from diconet_geo.tasks.coloring import Coloring, best_of, dsatur, largest_first, random_graph, rlf
from diconet_geo.tasks.groups import Mixture, Stated, dominating_set, satisfiability, set_cover
from diconet_geo.tasks.independent_set import IndependentSet, greedy
from diconet_geo.tasks.tsp import streets
from diconet_geo.tasks.tsp.classical import by_pyvrp

from .hand_set import by_claims, hand_set, variant
from .harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Runs,
    Trial,
    benchmark,
    by_case,
    by_method,
    checked,
    classical,
    gap,
    joined,
    mean,
    over_seeds,
    solver,
    timed,
)
from .partitions import as_networkx
from .search_kernels import annealed_cover, annealed_set, recolored

COLORING, INDEPENDENT_SET = Coloring(), IndependentSet()
COLORING_SECONDS = 5
_OURS, _DSATUR = f"`seconds={COLORING_SECONDS}`", "networkx's DSATUR"
#: `fast-tsp` takes distances of 16 bits. Its matrix is measured in this many blocks of rows.
_LONGEST, _BLOCKS = 2**16 - 1, 50
#: The race of tours begins with the fewest passes, of so many, that come this near the reference.
_MOST_PASSES, _GOAL = 32, 1.01
#: The annealer's first and last temperatures are the best of these, in units of the mean price.
_HOT, _COLD = (0.1, 0.2, 0.4, 0.8), (0.003, 0.02, 0.08)
_TUNING_SHARE, _TUNING_SWEEPS = 0.1, 500
#: The problems that share one `fit`, by their name and size.
_FAMILIES: tuple[dict[tuple[str, int], Any], ...] = (
    {
        ("dominating set, random", 20_000): partial(dominating_set, geometric=False),
        ("dominating set, geometric", 20_000): partial(dominating_set, geometric=True),
    },
    {("weighted set cover", 10_000): set_cover},
    {
        (f"3-SAT, {each} clauses each", 20_000): partial(satisfiability, clauses=each)
        for each in (4.3, 6)
    },
)
batch = partial(solver, is_batch=True)


def batches(models: dict[str, DiCoNet | None]) -> list[Method]:
    """Return a method for each of the models that this run has."""
    return [batch(name, model) for name, model in models.items() if model]


def untrained(
    lab: Lab, task: Any, best: Any, recipe: str | None = None, seeds: int = 10, **fields: Any
) -> Method:
    """Return the rows for the median and the best of several untrained models."""
    model, seeds = lab.untrained(task, recipe), min(seeds, lab.most or seeds)
    return batch("untrained, {} seeds", model, seeds=seeds, best=best, **fields)


def _networkx_dsatur(graph: Data) -> list[int]:
    colors = nx.greedy_color(as_networkx(graph), "DSATUR")
    return [colors[vertex] for vertex in range(graph.num_nodes)]


def _rows_and_targets(graph: Data) -> tuple[np.ndarray, np.ndarray]:
    source, target = graph.edge_index.numpy()
    return np.searchsorted(source, np.arange(graph.num_nodes + 1)), target.astype(np.uint32)


def tabu_search(trial: Trial) -> float:
    """Return the colours of Hertz and de Werra's TabuCol, run down from DSATUR's answer."""
    graph, deadline = trial.instance, time.monotonic() + trial.seconds
    edges, best, fewest = (
        _rows_and_targets(graph),
        best_of(dsatur, 1)(graph),
        np.fmax(trial.reference, 2),
    )
    while (count := int(best.max(initial=0))) >= fewest and time.monotonic() < deadline:
        colors = (-np.bincount(best)).argsort().argsort()[best]
        if recolored(*edges, colors, count, trial.seed, CLOCK, deadline):
            best = np.unique(colors, return_inverse=True)[1]
    return checked(COLORING, graph, best)


def _annealing(trial: Trial) -> float:
    """Return the largest independent set that annealing a hard-core lattice gas finds."""
    graph, deadline = trial.instance, time.monotonic() + trial.seconds
    edges, sets = _rows_and_targets(graph), list[np.ndarray]()
    while not sets or (time.monotonic() < deadline and not len(sets[-1]) >= trial.reference):
        seed = 1000 * trial.seed + len(sets) + 1
        sets.append(np.flatnonzero(annealed_set(*edges, seed, CLOCK, deadline)))
    return checked(INDEPENDENT_SET, graph, max(sets, key=len))


def _until_best_known(name: str, model: DiCoNet) -> Method:
    """Return the method that uses its time for passes, unless its first answer is good enough."""
    usual = solver(name, model)

    def run(trial: Trial) -> Any:
        if trial.is_warm_up or np.isnan(trial.reference):
            return usual.run(trial)
        end, solve = time.monotonic() + trial.seconds, partial(model.solve, seed=trial.seed)
        first = solve(trial.instance)
        if model.task.sense * (first.cost - trial.reference) <= 0:
            return first
        return solve(trial.instance, start=first, seconds=max(end - time.monotonic(), 0))

    return replace(usual, run=run)


def _racing(lab: Lab, task: str, name: str, peer: Method) -> list[Method]:
    models = {name: lab.default(task), "the same kernels, hand-set": hand_set(task)}
    models["untrained"] = lab.untrained(task)(0)
    return [*(_until_best_known(*each) for each in models.items()), peer]


def _total(runs: Runs) -> float:
    return runs["cost"].sum(1).mean()


def _count(compare: Callable[..., Any], method: str) -> Callable[[Runs], float]:
    """Return the figure that counts instances by how their cost compares with a method's."""

    def figure(runs: Runs) -> float:
        own, other = runs["cost"], runs.beside(method)["cost"]
        return np.nan if np.isnan(other).any() else compare(own, other).sum(1).mean()

    return figure


def _timetables(lab: Lab, total: str, **fields: Any) -> tuple[Case, list[Column]]:
    """Return the Toronto timetables, and a column for each and for all."""

    def periods(place: int, runs: Runs) -> float:
        return runs["cost"][:, place].mean()

    files = lab.files("coloring", "timetabling")
    columns = [
        Column(file.name.partition("-")[0], partial(periods, place), ".0f", "timetables")
        for place, file in enumerate(files)
    ]
    columns += [Column(total, _total, ".0f", "timetables")] if files else []
    return joined("timetables", files, **fields), columns


@benchmark("coloring")
def colouring_in_one_pass(lab: Lab) -> Iterator[Comparison]:
    """Colouring in one pass

    Colours used: the mean of 4 random graphs, the total over the DIMACS graphs, and each Toronto
    timetable. The hand-set rule is RLF's, in the same kernel.
    """
    drawn = lab.draw("G(500, 0.5)", 4, random_graph, lab.size(500), 0.5)
    dense = Case("G(500, 0.5)", [as_graph(graph, False) for graph in drawn])
    dimacs = joined("{} DIMACS graphs", lab.files("coloring", "coloring"))
    timetables, periods = _timetables(lab, "all timetables")
    models = {"one pass": lab.default(COLORING), "the recipe `gnn`": lab.model(COLORING, "gnn")}
    methods = [
        *batches(models | {"hand-set rule": hand_set("coloring")}),
        untrained(lab, COLORING, min, seeds=3),
        classical(_DSATUR, COLORING, _networkx_dsatur),
        classical("RLF", COLORING, best_of(rlf, 1)),
        classical("largest first", COLORING, best_of(largest_first, 1)),
    ]
    columns, published = by_case([dense], lambda runs: mean(runs["cost"].mean(0)), ".1f"), {}
    if dimacs.instances:
        columns += by_case([dimacs], _total, ".0f")
        for header, compare in ("better than DSATUR on", np.less), ("worse on", np.greater):
            columns.append(Column(header, _count(compare, _DSATUR), ".0f", dimacs.name))
        published["best known"] = [np.nan, dimacs.references.sum()]
    cases = [dense, dimacs, timetables]
    yield Comparison(cases, methods, columns + periods, warm_up=False, published=published)


def _colour_race(lab: Lab, case: Case, columns: list[Column], published: Any) -> Comparison:
    methods = _racing(lab, "coloring", _OURS, Method("compiled TabuCol", tabu_search))
    case, small = replace(case, seconds=COLORING_SECONDS), Case("", [COLORING.example(60)])
    return Comparison([case], methods, columns, warm_up=small, published=published)


@benchmark("coloring-timed")
def colouring_the_dimacs_graphs_in_5_seconds_each(lab: Lab) -> Iterator[Comparison]:
    """Colouring the DIMACS graphs in 5 seconds each

    A run may stop at the best known number of colours.
    """
    case = joined("DIMACS", lab.files("coloring", "coloring"))
    columns = [
        Column(f"total of {len(case.instances)}", _total, ".0f"),
        Column("at the best known", lambda runs: (runs.ratio <= 1).sum(1).mean(), ".0f"),
        Column("fewer than the network", _count(np.less, _OURS), ".0f"),
        Column("more", _count(np.greater, _OURS), ".0f"),
    ]
    yield _colour_race(lab, case, columns, {"best known": [case.references.sum()]})


@benchmark("timetables-timed")
def timetables_in_5_seconds_each(lab: Lab) -> Iterator[Comparison]:
    """Timetables in 5 seconds each"""
    case, columns = _timetables(lab, "all")
    allowed = {"periods allowed": [*case.references, case.references.sum()]}
    yield _colour_race(lab, replace(case, references=0), columns, allowed)


def _large_graph(lab: Lab, degree: int, is_weighted: bool = False) -> list[Data]:
    def make(n: int, rng: np.random.Generator) -> Data:
        graph = random_graph(n, degree / (n - 1), rng)
        if is_weighted:
            graph.node_weight = torch.from_numpy(rng.random(n))
        return as_graph(graph)

    return lab.draw(f"independent {100_000, degree, is_weighted}", 1, make, lab.size(100_000))


@benchmark("independent-set")
def independent_sets_of_large_random_graphs(lab: Lab) -> Iterator[Comparison]:
    """Independent sets of large random graphs

    The set's size, or its weight where weights are uniform in (0, 1). One graph of 100,000
    vertices a column; the last column is seconds for all three. The hand-set rule is mean-field
    annealing in the same kernel. Claims are the best single feature of `gnn`.
    """
    cases = [Case(f"mean degree {degree}", _large_graph(lab, degree)) for degree in (5, 20)]
    cases.append(Case("mean degree 10, weights", _large_graph(lab, 10, True)))
    models = {
        "one pass": lab.default(INDEPENDENT_SET),
        "the recipe `gnn`": lab.model(INDEPENDENT_SET, "gnn"),
        "by claims alone": by_claims(),
        "hand-set rule": hand_set("independent_set"),
        "untrained, seed 0": lab.untrained(INDEPENDENT_SET)(0),
    }
    methods = [*batches(models), classical("min-degree greedy", INDEPENDENT_SET, greedy)]
    columns = [*by_case(cases, _total, ",.0f"), Column("seconds", lambda runs: runs.seconds, ".0f")]
    yield Comparison(cases, methods, columns, warm_up=Case("", [INDEPENDENT_SET.probe]))


def _set_race(lab: Lab, cases: list[Case], style: str, *others: Method) -> Comparison:
    peer = Method("compiled annealing", _annealing)
    methods = [*_racing(lab, "independent_set", "ours", peer), *others]
    columns = by_method(methods, lambda runs: runs["cost"].mean(), style)
    return Comparison(cases, methods, columns, "cases", warm_up=Case("", [INDEPENDENT_SET.probe]))


@benchmark("independent-set-timed")
def independent_sets_of_random_graphs_in_equal_time(lab: Lab) -> Iterator[Comparison]:
    """Independent sets of random graphs, in equal time"""

    def make(rng: np.random.Generator) -> Data:
        return as_graph(random_graph(int(rng.integers(700, 801)), 0.15, rng))

    dense, large = lab.draw("independent dense", 16, make), _large_graph(lab, 20)
    cases = [
        Case(f"{len(dense)} graphs of 700 to 800 vertices, p = 0.15, 1 s", dense, seconds=1),
        Case("100,000 vertices of mean degree 20, 1 s", large, seconds=1),
        Case("the same, 5 s", large, seconds=5),
    ]
    yield _set_race(lab, cases, ",.2f")


@benchmark("independent-set-timed")
def independent_sets_in_1_second_each(lab: Lab) -> Iterator[Comparison]:
    """Independent sets in 1 second each

    A run may stop at the best known size. Clique instances are complemented.
    """
    cases = [
        Case(path.stem, read(INDEPENDENT_SET, path), [float(row["stored_set_size"])], seconds=1)
        for path, row in lab.known("independent_set/samples", table="reference.csv").items()
    ]
    for case in lab.files("independent_set", "independent_set"):
        complement = as_graph(nx.complement(as_networkx(case.instances[0])))
        cases.append(replace(case, instances=[complement], seconds=1))
    others = (
        batch("one pass", lab.default(INDEPENDENT_SET), {"seconds": None}),
        classical("min-degree greedy", INDEPENDENT_SET, greedy),
        Method("best known", lambda trial: trial.reference),
    )
    yield _set_race(lab, cases, ".0f", *others)


def pyvrp(name: str, model: DiCoNet, **fields: Any) -> Method:
    """Return PyVRP, on the instance as `model` reads it. Its clock starts after its matrix."""

    def run(trial: Trial) -> float:
        seen: Any = model.task.elements(trial.ready)
        order = by_pyvrp(seen.sites, trial.seconds, trial.seed)
        return np.nan if order is None else checked(model.task, trial.ready, seen.answer_of(order))

    def prepare(trial: Trial) -> Data:
        arguments: Any = trial.arguments | {"passes": 0}
        return model.solve(trial.instance, **arguments).instance

    return Method(name, run, prepare, **fields)


def fast_tsp(name: str, model: DiCoNet, **fields: Any) -> Method:
    """Return `fast-tsp`, which is charged for its matrix. TSPLIB's whole distances are kept."""

    def run(trial: Trial) -> float:
        from fast_tsp import find_tour

        end, cities = time.perf_counter() + trial.seconds, trial.ready.x.numpy()
        factor = _LONGEST / np.hypot(*np.ptp(cities, 0))
        factor = min(factor, 1) if trial.ready.metric == "EUC_2D" else factor
        blocks = np.array_split(cities, _BLOCKS)
        matrix = np.vstack(
            [(factor * cdist(own, cities) + 0.5).astype(np.uint16) for own in blocks]
        )
        tour = find_tour(matrix, max(end - time.perf_counter(), 0.01))
        return model.task.checked_cost(trial.ready, tour)

    return replace(pyvrp(name, model, **fields), run=run)


def gap_column(header: str, method: str | None = None) -> Column:
    return Column(header, over_seeds(gap), ".2f", method=method)


def seconds_column(header: str, method: str | None = None, style: str = ".2f") -> Column:
    return Column(header, lambda runs: runs["seconds"].mean(), style, method=method)


@benchmark(needs=["fast_tsp"])
def tsp_race(lab: Lab) -> Iterator[Comparison]:
    """A stored tour of 10,000 cities: the fewest passes that come within 1%, and two time limits"""
    if lab.data is None:
        return
    line = (lab.data / "tsp" / "uniform" / "uniform10000.txt").read_text().splitlines()[0]
    coordinates, tour = (np.array(part.split(), float) for part in line.split("output"))
    cities, model = coordinates.reshape(-1, 2), lab.default("tsp")
    length = np.hypot(*np.diff(cities[tour.astype(int) - 1], axis=0).T).sum()
    passes = int(
        np.sum(np.array(model.solve(cities, passes=_MOST_PASSES).history) > _GOAL * length)
    )
    cases = [Case(f"{passes} pass{'es' * (passes != 1)}", [cities], length, {"passes": passes})]
    cases += [Case(f"{each} seconds", [cities], length, seconds=each) for each in (10, 60)]
    brief: Any = {"as_long_as": "DiCoNet", "only": [case.name for case in cases[:2]]}
    methods = [
        solver("DiCoNet", model),
        fast_tsp("fast-tsp", model, as_long_as="DiCoNet"),
        solver("by length", variant(model, by_length=True), {"passes": None}, **brief),
        solver("untrained", lab.untrained("tsp"), {"passes": None}, **brief),
    ]
    ours, theirs, *controls = (gap_column(f"{each.name}, %", each.name) for each in methods)
    columns = [
        ours,
        seconds_column("seconds", "DiCoNet"),
        theirs,
        seconds_column("seconds", "fast-tsp"),
    ]
    small = Case("", [cities[:100]])
    yield Comparison(cases, methods, columns + controls, "cases", ["limit"], warm_up=small)


@benchmark(needs=["pyvrp"])
def tsp_matrices(lab: Lab) -> Iterator[Comparison]:
    """Tours of TSPLIB's matrices against their optima, and of one-way streets against PyVRP"""
    model, size = lab.default("tsp"), lab.size(500)
    files = sorted(lab.files("tsp", "tsp"), key=lambda case: case.name)
    cases = [replace(c, seconds=5) for c in files if c.instances[0].metric == "precomputed"]
    for number in range(2):
        grid = streets(size, Stream.EVALUATION.rng(number, size))
        cases.append(Case("streets", [grid], "PyVRP", {"metric": "precomputed"}, 10))
    methods = [solver("DiCoNet", model), solver("by length", variant(model, by_length=True))]
    methods.append(pyvrp("PyVRP", model))
    columns = [gap_column(f"{method.name}, %", method.name) for method in methods]
    for case in cases:
        yield Comparison([case], methods, columns, "cases", ["matrix"])


def planar_files(lab: Lab) -> list[Case]:
    """Return TSPLIB's EUC_2D files, from the smallest up."""
    files = [case for case in lab.files("tsp", "tsp") if case.instances[0].metric == "EUC_2D"]
    return sorted(files, key=lambda case: len(case.instances[0].x))


@benchmark("tsp")
def tsplib(lab: Lab) -> Iterator[Comparison]:
    """Tours of TSPLIB's files of points

    % above the optimum. The controls have 32 passes.
    """
    model, most = lab.default("tsp"), {"passes": _MOST_PASSES}
    methods = [
        solver("first answer", model, {"passes": 0}),
        solver("8 passes", model, {"passes": 8}),
        solver(f"{_MOST_PASSES} passes", model, most),
        solver("links scored by length", variant(model, by_length=True), most),
        solver("untrained", lab.untrained("tsp"), most),
    ]
    columns = by_method(methods, over_seeds(gap), ".2f")
    yield Comparison(planar_files(lab), methods, columns, "cases", warm_up=False)


class _Covering:
    """An instance whose groups each want one member, for the classical methods.

    A hard group that is left open costs its cheapest member, which is the most that mending takes.
    """

    def __init__(self, instance: Data) -> None:
        self.price = instance.price.numpy()
        terms = GroupTerms.of(instance.terms, len(self.price), 2)
        order, self.is_hard = terms.member.argsort(kind="stable"), terms.is_hard.all()
        self.first = np.append(0, np.bincount(terms.member, minlength=len(self.price)).cumsum())
        self.group, self.label = terms.group[order].astype(np.uint32), terms.label[order] == 1
        self.penalty = terms.penalty.copy()
        if self.is_hard:
            np.minimum.at(self.penalty, terms.group, self.price[terms.member])

    def greedy(self) -> float:
        """Take the member with the least price for each group that it newly covers (Chvátal)."""
        is_open, total = np.ones(len(self.penalty), bool), 0.0
        waiting = [(0.0, member) for member in range(len(self.price))]
        while waiting:
            ratio, member = heapq.heappop(waiting)
            own = self.group[self.first[member] : self.first[member + 1]]
            if covered := is_open[own].sum():
                if self.price[member] / covered > ratio:
                    heapq.heappush(waiting, (self.price[member] / covered, member))
                else:
                    is_open[own], total = False, total + self.price[member]
        return total

    def by_highs(self, seconds: float) -> float:
        """Return the best that an exact solver has found after so many seconds."""
        import highspy

        exact, n, rows = highspy.Highs(), len(self.price), len(self.penalty)
        for name, value in ("output_flag", False), ("threads", 1), ("time_limit", float(seconds)):
            exact.setOptionValue(name, value)
        exact.addRows(rows, np.ones(rows), np.full(rows, np.inf), 0, [], [], [])
        columns: Any = len(self.group), self.first[:-1], self.group, np.ones(len(self.group))
        exact.addCols(n, self.price, np.zeros(n), np.ones(n), *columns)
        exact.changeColsIntegrality(n, np.arange(n), np.ones(n, np.uint8))
        exact.run()
        return float(exact.getInfo().objective_function_value)

    def annealed(self, sweeps: int, hot: float, cold: float, seed: int = 0) -> float:
        unit, draws = self.price.mean() or 1, np.random.default_rng(seed).exponential(size=2**20)
        heats = unit * np.linspace(hot, cold, max(sweeps, 2))
        return annealed_cover(
            self.first, self.group, self.label, self.price, self.penalty, heats, draws
        )


class _Family(Stated):
    """The problems that a user would fit to."""

    def __init__(self, makers: Sequence[Any]) -> None:
        self.makers = makers

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return self.makers[int(rng.integers(len(self.makers)))](size, rng)


def _covering_peers(instance: Data, small: Data) -> list[Method]:
    """The annealer's temperatures are tuned on `small`. The others need hard groups."""
    peer, tuner = _Covering(instance), _Covering(small)
    heat = min(product(_HOT, _COLD), key=lambda each: tuner.annealed(_TUNING_SWEEPS, *each))
    pace = _TUNING_SWEEPS / timed(partial(peer.annealed, _TUNING_SWEEPS, *heat))[0]

    def annealed(trial: Trial) -> float:
        return peer.annealed(int(pace * trial.seconds), *heat, trial.seed)

    methods = [
        Method("greedy", lambda trial: peer.greedy()),
        Method("annealing, as long", annealed, as_long_as="after `fit`"),
        Method("HiGHS, 10 s", lambda trial: peer.by_highs(trial.seconds), seconds=10),
    ]
    return [each if peer.is_hard or each.as_long_as else replace(each, only=()) for each in methods]


@benchmark(needs=["highspy"])
def groups(lab: Lab) -> Iterator[Comparison]:
    """Tasks with groups, after three minutes of `fit`, beside greedy rules and annealing"""
    shipped = DiCoNet(Stated).to(lab.device)
    controls = [solver("hand-set", variant(shipped, revises=False))]
    controls.append(solver("untrained", lab.untrained(Mixture)))
    for family in _FAMILIES:
        fitted = DiCoNet(_Family(list(family.values()))).to(lab.device)
        fitted.fit(minutes=3 * lab.scale, progress=False)
        for (name, size), make in family.items():
            rng, n = np.random.default_rng(0), lab.size(size)
            instance, small = make(n, rng), make(max(int(n * _TUNING_SHARE), 20), rng)
            methods = [solver("shipped", shipped), solver("after `fit`", fitted), *controls]
            methods += _covering_peers(instance, small)
            columns = by_method(methods, _total, ",.0f")
            columns.insert(2, seconds_column("seconds", "after `fit`"))
            cases, warm_up = [Case(f"{name}, {n:,}", [instance])], Case("", [small])
            yield Comparison(cases, methods, columns, "cases", ["problem"], warm_up=warm_up)
