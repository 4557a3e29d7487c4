"""The README's table and figure: ours, the hand-set rule and the usual tool, in the same time."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from diconet_geo import DiCoNet, Solution, read
from diconet_geo.reproduce import cut_peers, searches
from diconet_geo.reproduce.cuts import geometric
from diconet_geo.reproduce.hand_set import hand_set, variant
from diconet_geo.tasks.tsp import classical as labels

from . import hypergraphs, routes
from .communities import leiden
from .cuts import known
from .measure import Bench, one_thread
from .pages import ROOT

HEADER = ["problem", "seconds each", "DiCoNet", "hand-set", "what people use"]
FIGURE = ROOT / "docs" / "equal_time.png"
#: The curves are measured at these shares of a race's seconds.
_SHARES = (0.1, 0.3, 1.0)
_FEWEST_CITIES, _MOST_CITIES = 1000, 3100
#: Annealing makes this many sweeps even if they overrun, and fills this share of a budget at least.
_FEWEST_SWEEPS, _FULL = 100, 0.95
#: Gives the cost that a method reaches on an instance, in so many seconds.
Method = Callable[[Any, float], float]


@dataclass(frozen=True)
class Race:
    """`quality` turns the instances' costs into one figure, which `style` formats."""

    title: str
    page: str
    measure: str
    seconds: float
    instances: Sequence[Any]
    models: tuple[DiCoNet, DiCoNet]
    arguments: dict[str, Any]
    peer_name: str
    peer: Method
    quality: Callable[[np.ndarray], float]
    style: str


def _restarted(
    once: Callable[[Any, int], float], sense: int, instance: Any, seconds: float
) -> float:
    """Return the best cost of as many tries as end in time, and of one at least."""
    began, best = time.perf_counter(), np.inf
    for tries in count(1):
        best = min(best, sense * once(instance, tries))
        if (time.perf_counter() - began) * (tries + 0.5) / tries > seconds:
            break
    return sense * best


def _with_control(bench: Bench, task: str) -> tuple[DiCoNet, DiCoNet]:
    model = bench.model(task)
    return model, variant(model, joins=task == "communities", revises=False)


def _partitions(bench: Bench) -> Race:
    public, k = known(bench, "partition", "partition")[0], 8
    usual = np.array([cut_peers.mean_metis_cut(graph, k) for graph in public])

    def metis(graph: Any, seed: int) -> float:
        return cut_peers.cut(graph, cut_peers.metis(graph, k, seed))

    return Race(
        "Partitions",
        "partitions.md",
        f"cut over one try of METIS, Walshaw graphs, k = {k}",
        1,
        public,
        _with_control(bench, "partition"),
        {"k": k},
        "METIS, restarted",
        partial(_restarted, metis, 1),
        lambda cuts: geometric(cuts / usual),
        ".3f",
    )


def _hypergraphs(bench: Bench) -> Race:
    circuits, best = hypergraphs.public(bench)
    return Race(
        "Hypergraphs",
        "partitions.md",
        "cut over the best known, ISPD98 circuits",
        3,
        circuits,
        _with_control(bench, "partition"),
        {"imbalance": hypergraphs.IMBALANCE},
        "Mt-KaHyPar, restarted",
        partial(_restarted, hypergraphs.theirs, 1),
        lambda cuts: geometric(cuts / best),
        ".3f",
    )


def _budgets(bench: Bench, seconds: float) -> list[float]:
    return [seconds * bench.scale * share for share in _SHARES]


def _sweeps(bench: Bench, graph: Any, budgets: list[float]) -> Iterator[tuple[float, int]]:
    """Yield each of the rising budgets with the sweeps of annealing that fill it, by trial."""
    sweeps = _FEWEST_SWEEPS
    for seconds in budgets:
        while (took := bench.once(partial(cut_peers.annealed, graph, sweeps))[0]) < _FULL * seconds:
            sweeps = round(sweeps * seconds / took)
        yield seconds, sweeps


def _max_cuts(bench: Bench) -> Race:
    (public, best), longest = known(bench, "max_cut", "maxcut"), 1
    cut_peers.annealed(public[0], _FEWEST_SWEEPS)  # imports it
    sweeps = {id(each): dict(_sweeps(bench, each, _budgets(bench, longest))) for each in public}

    def annealed(graph: Any, seconds: float) -> float:
        return cut_peers.cut(graph, cut_peers.annealed(graph, sweeps[id(graph)][seconds]))

    return Race(
        "Maximum cuts",
        "qubo.md",
        "% below the best known, Gset graphs",
        longest,
        public,
        _with_control(bench, "max_cut"),
        {},
        "annealing",
        annealed,
        lambda cuts: 100 * np.mean(1 - cuts / best),
        ".2f",
    )


def _communities(bench: Bench) -> Race:
    public, usual = known(bench, "communities", "communities")
    return Race(
        "Communities",
        "partitions.md",
        "modularity, % below one try of Leiden, 7 networks",
        1,
        public,
        _with_control(bench, "communities"),
        {},
        "Leiden, restarted",
        partial(_restarted, leiden, -1),
        lambda modularity: 100 * np.mean(1 - modularity / usual),
        ".2f",
    )


def _colorings(bench: Bench) -> Race:
    assert bench.data is not None
    public, model = read("coloring", bench.data / "coloring"), bench.model("coloring")
    searches.tabu_search(model.task.example(60), 0.1)
    return Race(
        "Colouring",
        "coloring.md",
        f"colours in all, {len(public)} DIMACS graphs",
        0.5,
        public,
        (model, hand_set("coloring")),
        {},
        "tabu search",
        lambda graph, seconds: len(np.unique(searches.tabu_search(graph, seconds))),
        np.sum,
        ".0f",
    )


def _tours(bench: Bench) -> Race:
    cases = [case for case in routes.files(bench, "tsp", "tsp", "*.tsp") if _is_raced(case[1])]
    _, public, best = zip(*cases)
    models = bench.model("tsp"), bench.model("tsp", by_length=True)
    solved = {id(each): models[0].solve(each, passes=0) for each in public}
    return Race(
        "Tours",
        "routes.md",
        f"% above the optimum, {len(public)} TSPLIB files",
        2,
        public,
        models,
        {},
        "`fast-tsp`",
        lambda cities, seconds: _by_fast_tsp(solved[id(cities)], seconds),
        lambda lengths: 100 * np.mean(lengths / best - 1),
        ".2f",
    )


def _is_raced(cities: Any) -> bool:
    return cities.get("metric") == "EUC_2D" and _FEWEST_CITIES <= len(cities.x) <= _MOST_CITIES


def _by_fast_tsp(found: Solution, seconds: float) -> float:
    end, points = time.perf_counter() + seconds, found.instance.x.numpy()
    matrix = (cdist(points, points) + 0.5).astype(np.int64)
    tour = labels.fast_tsp.find_tour(matrix, max(end - time.perf_counter(), seconds / 10))
    return found.task.checked_cost(found.instance, tour)


def _routes(bench: Bench) -> Race:
    _, public, best = zip(*routes.files(bench, "routing", "cvrp", "X-*"))
    models = bench.model("cvrp"), bench.model("cvrp", by_length=True)
    solved = {id(each): models[0].solve(each, passes=0) for each in public}
    return Race(
        "Routes",
        "routes.md",
        f"% above the best known, {len(public)} X files",
        1,
        public,
        models,
        {},
        "PyVRP",
        lambda stops, seconds: routes.by_pyvrp(solved[id(stops)], seconds),
        lambda lengths: 100 * np.mean(lengths / best - 1),
        ".2f",
    )


def _ours(model: DiCoNet, arguments: dict[str, Any], instance: Any, seconds: float) -> float:
    found = model.solve(instance, seconds=seconds, **arguments)
    assert found.valid
    return found.cost


def _curves(bench: Bench, race: Race) -> dict[str, np.ndarray]:
    """Return each method's rows of the mean seconds that it took, and its quality."""
    for model in race.models:
        model.solve(race.instances[0], passes=1, **race.arguments)
    ours, control = (partial(_ours, model, race.arguments) for model in race.models)
    methods: dict[str, Method] = {"DiCoNet": ours, "hand-set": control, race.peer_name: race.peer}
    curves = {}
    for name, method in methods.items():
        points = []
        for seconds in _budgets(bench, race.seconds):
            runs = [bench.once(partial(method, each, seconds)) for each in race.instances]
            took, costs = np.transpose(runs)
            points.append((took.mean(), race.quality(costs)))
        curves[name] = np.array(points)
    return curves


RACES = (_partitions, _hypergraphs, _communities, _max_cuts, _colorings, _tours, _routes)


@one_thread
def rows(bench: Bench) -> Iterator[list[str]]:
    if bench.data is None:
        return
    figure = Figure(figsize=(12, 5.6), layout="constrained")
    for place, build in enumerate(RACES, 1):
        curves = _curves(bench, race := build(bench))
        ax = figure.add_subplot(2, (len(RACES) + 1) // 2, place, xscale="log", xlabel="seconds")
        ax.set_title(f"{race.title}\n{race.measure}".replace(", ", ",\n", 1), fontsize=9)
        for name, points in curves.items():
            ax.plot(*points.T, "o-", label=name.strip("`"), markersize=4)
        budgets = _budgets(bench, race.seconds)
        ax.set_xticks(budgets, [f"{each:g}" for each in budgets])
        ax.minorticks_off()
        ax.legend(fontsize=8, frameon=False)

        last = [format(points[-1, 1], race.style) for points in curves.values()]
        cells = [f"**{each}**" if float(each) == min(map(float, last)) else each for each in last]
        problem = f"[{race.title}](docs/{race.page}): {race.measure}"
        yield [problem, f"{race.seconds:g}", *cells[:2], f"{cells[2]}, {race.peer_name}"]
    if bench.writes:
        figure.savefig(FIGURE, dpi=80)
