"""Elements in parts under a user's cost: against an annealer, optima and the hand-set ranking."""

import math
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import njit
from scipy import sparse
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Limits, Task
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders.parts.attributes import arrays_of
from diconet_geo.engines.orders.parts.cost_kernels import read_only
from diconet_geo.reproduce.harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Trial,
    benchmark,
    by_method,
    gap,
    over_seeds,
    solver,
    timed,
)
from diconet_geo.reproduce.processes import added_megabytes, isolated

# The problems, as a user would declare them.


def tensors(size: int, **attributes: Any) -> Data:
    arrays = {name: x for name, x in attributes.items() if isinstance(x, np.ndarray)}
    return Data(num_nodes=size, **attributes | {n: torch.from_numpy(x) for n, x in arrays.items()})


class Tardiness(Task):
    """One machine with set-up times, drawn by Cicirello's rules. The last row is the start."""

    parts, ordered = 1, True

    def sample(self, size: int, rng: np.random.Generator, tightness: float | None = None) -> Data:
        tightness = tightness or rng.choice([0.3, 0.6, 0.9])
        width, severity = rng.choice([0.25, 0.75]), rng.choice([0.25, 0.75])
        setup = rng.integers(0, 200 * severity + 1, (size + 1, size + 1))
        span = size * (100 + 30 * severity)
        mean = span * (1 - tightness)
        early = rng.uniform(mean * (1 - width), mean, size)
        late = rng.uniform(mean, mean + (span - mean) * width, size)
        due = np.where(rng.random(size) < tightness, early, late).astype(np.int64)
        duration, weight = rng.integers(50, 151, size), rng.integers(0, 11, size)
        return tensors(size, duration=duration, weight=weight, due=due, setup=setup)

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        clock, paid, before = 0, 0, instance.num_nodes
        for job in rows:
            clock += instance.setup[before, job] + instance.duration[job]
            paid += instance.weight[job] * max(0, clock - instance.due[job])
            before = job
        return paid


class FlowShop(Task):
    parts, ordered = 1, True

    def sample(self, size: int, rng: np.random.Generator, machines: int = 20) -> Data:
        return tensors(size, duration=rng.integers(1, 100, (size, machines)))

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        free = np.zeros(instance.duration.shape[1], np.int64)
        for job in rows:
            clock = 0
            for machine in range(len(free)):
                clock = max(clock, free[machine]) + instance.duration[job, machine]
                free[machine] = clock
        return free[-1]


class Assignment(Task):
    """Generalised assignment, of Chu and Beasley's types C and D and of Yagiura's type E."""

    parts = "k"

    def sample(self, size: int, rng: np.random.Generator, kind: str = "", k: int = 0) -> Data:
        kind, k = kind or rng.choice(list("cde")), k or int(rng.integers(4, 9))
        load, cost = rng.integers(5, 26, (size, k)), rng.integers(10, 51, (size, k))
        if kind == "d":
            load = rng.integers(1, 101, (size, k))
            cost = 111 - load + rng.integers(-10, 11, (size, k))
        elif kind == "e":
            load = (1 - 10 * np.log(1 - rng.random((size, k)))).astype(np.int64)
            cost = (1000 / load - 10 * rng.random((size, k))).astype(np.int64).clip(1)
        capacity = (0.8 * load.sum(0) / k).astype(np.int64).clip(load.max(0) * (kind == "e"))
        return tensors(size, k=k, cost=cost, load=load, capacity=capacity)

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        paid = load = 0
        for job in rows:
            paid += instance.cost[job, part]
            load += instance.load[job, part]
        return paid if load <= instance.capacity[part] else math.inf


class Matching(Task):
    parts = "k"

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return tensors(size, k=size, cost=rng.integers(1, 100, (size, size)))

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        if len(rows) > 1:
            return math.inf
        return instance.cost[rows[0], part] if len(rows) else 0


class Bins(Task):
    parts = "k"

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return tensors(size, k=size, weight=rng.integers(20, 101, size), capacity=150)

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        load = 0
        for item in rows:
            load += instance.weight[item]
        return min(len(rows), 1) if load <= instance.capacity else math.inf


class Makespan(Task):
    parts, combine = "k", "max"

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        k = -(-size // 20)
        return tensors(size, k=k, duration=rng.integers(1, 101, (size, k)))

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        clock = 0
        for job in rows:
            clock += instance.duration[job, part]
        return clock


class RushHour(Task):
    """Vans are slower at two times of day, wait for a window to open, and pay for being late."""

    parts, ordered = "k", True

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        opens, demand = rng.uniform(0, 8, size), rng.integers(1, 10, size)
        closes, pos = opens + rng.uniform(0.5, 3, size), rng.random((size, 2))
        given = {"opens": opens, "closes": closes, "demand": demand, "depot": np.full(2, 0.5)}
        return tensors(size, k=size // 16 + 2, pos=pos, **given)

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        x, y = instance.depot[0], instance.depot[1]
        clock = paid = load = 0.0
        for stop in rows:
            to_x, to_y = instance.pos[stop, 0], instance.pos[stop, 1]
            jam = max(0.0, 1 - abs(clock - 2) / 1.5) + max(0.0, 1 - abs(clock - 7) / 1.5)
            drive = math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2) * (1 + jam)
            clock = max(clock + drive, instance.opens[stop])
            paid += drive + 2 * max(0.0, clock - instance.closes[stop])
            clock, load, x, y = clock + 0.1, load + instance.demand[stop], to_x, to_y
        home = math.sqrt((instance.depot[0] - x) ** 2 + (instance.depot[1] - y) ** 2)
        return paid + home if load <= 100 else math.inf


class Machines(Task):
    """Jobs with release dates and due dates, on like machines, at their weighted tardiness."""

    parts, ordered = "k", True

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        duration, release = rng.uniform(1, 10, size), rng.uniform(0, 90, size)
        due, weight = release + duration * rng.uniform(1, 3, size), rng.uniform(1, 5, size)
        given = {"duration": duration, "release": release, "due": due, "weight": weight}
        return tensors(
            size, k=max(round(size / 20), 1), setup=rng.uniform(0, 3, (size, size)), **given
        )

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        clock = paid = 0.0
        for place, job in enumerate(rows):
            clock += instance.setup[rows[place - 1], job] if place else 0.0
            clock = max(clock, instance.release[job]) + instance.duration[job]
            paid += instance.weight[job] * max(0.0, clock - instance.due[job])
        return paid


# The annealer: it moves a block of up to 6 elements to a random slot.


_LONGEST_BLOCK, _CLOCK_LOOKS = 6, 100
#: The first and the last temperature: the best of two to four pairs on generated instances.
HEATS: dict[type, tuple[float, float]] = {
    Tardiness: (1000, 10),
    FlowShop: (5, 1),
    RushHour: (0.1, 0.01),
    Machines: (30, 2),
}
HEATS_IN_PYTHON: dict[type, tuple[float, float]] = {
    Tardiness: (100, 10),
    RushHour: (0.03, 0.005),
    Machines: (5, 1),
}


def _anneal(
    cost: Any,
    instance: Any,
    rows: Any,
    sizes: Any,
    costs: Any,
    heat: float,
    steps: int,
    best: float,
) -> float:
    """Make `steps` moves on `rows` `[k, n]` at one temperature. Returns the best cost seen."""
    left, entered, total = np.empty_like(rows[0]), np.empty_like(rows[0]), costs.sum()
    for _ in range(steps):
        a, b = int(np.random.random() * len(sizes)), int(np.random.random() * len(sizes))
        if not sizes[a]:
            continue
        count = 1 + int(np.random.random() ** 2 * min(_LONGEST_BLOCK, sizes[a]))
        at, rest = int(np.random.random() * (sizes[a] - count + 1)), sizes[a] - count
        for place in range(rest):
            left[place] = rows[a, place + count * (place >= at)]
        host, size = (left, rest) if a == b else (rows[b], sizes[b])
        to = int(np.random.random() * (size + 1))
        for place in range(size):
            entered[place + count * (place >= to)] = host[place]
        for place in range(count):
            entered[to + place] = rows[a, at + place]
        of_entered = cost(instance, entered[: size + count], b)
        of_left = costs[a] if a == b or of_entered == np.inf else cost(instance, left[:rest], a)
        rise = of_entered - costs[b] + of_left - costs[a]
        if rise <= 0 or rise < -heat * math.log(1 - np.random.random()):
            for place in range(rest):
                rows[a, place] = left[place]
            for place in range(size + count):
                rows[b, place] = entered[place]
            sizes[a], costs[a] = rest, of_left
            sizes[b], costs[b] = size + count, of_entered
            total += rise
            best = min(best, total)
    return best


_compiled_anneal = njit(_anneal)
_compiled = cache(njit)


def annealed(
    task: Task,
    data: Data,
    seconds: float,
    seed: int,
    heats: tuple[float, float],
    in_python: bool = False,
) -> float:
    """Return the best cost of a run from dealt-out rows, that cools between the two `heats`."""
    began, arrays = time.perf_counter(), arrays_of(data)
    instance, n, k = read_only(arrays), data.num_nodes, task.part_count(data)
    cost, run = (
        (task.part_cost, _anneal) if in_python else (_compiled(task.part_cost), _compiled_anneal)
    )
    (np.random.seed if in_python else _seed)(seed)
    rows, sizes = np.zeros((k, n), np.int64), np.bincount(np.arange(n) % k, minlength=k)
    first = next(
        (arrays[name].argsort() for name in ("due", "closes") if name in arrays), np.arange(n)
    )
    rows[np.arange(n) % k, np.arange(n) // k] = first
    costs = np.array([cost(instance, rows[part, : sizes[part]], part) for part in range(k)], float)
    best, steps = run(cost, instance, rows, sizes, costs, float(heats[0]), 1, costs.sum()), 16
    while (done := (time.perf_counter() - began) / seconds) < 1:
        best = run(
            cost,
            instance,
            rows,
            sizes,
            costs,
            heats[0] * (heats[1] / heats[0]) ** done,
            steps,
            best,
        )
        if (time.perf_counter() - began) / seconds - done < 0.5 / _CLOCK_LOOKS:
            steps *= 2
    return best


@njit
def _seed(seed: int) -> None:
    np.random.seed(seed)


def annealer(task: Task, name: str = "annealer", in_python: bool = False) -> Method:
    hot, cold = (HEATS_IN_PYTHON if in_python else HEATS)[type(task)]

    def run(trial: Trial) -> float:
        return annealed(task, trial.instance, trial.seconds, trial.seed, (hot, cold), in_python)

    return Method(name, run)


# The public files.


def numbers_in(text: str) -> np.ndarray:
    return np.array(re.findall(r"-?\d+", text), np.int64)


def read_tardiness(path: Path) -> Data:
    sections = re.split(r"Process Times:|Weights:|Duedates:|Setup Times:", path.read_text())
    duration, weight, due, setups = map(numbers_in, sections[1:])
    setup, (before, after, minutes) = (
        np.zeros([len(due) + 1] * 2, np.int64),
        setups.reshape(-1, 3).T,
    )
    setup[before, after] = minutes
    return tensors(len(due), duration=duration, weight=weight, due=due, setup=setup)


def read_flow_shop(path: Path) -> Data:
    found = numbers_in(path.read_text())
    return tensors(int(found[0]), duration=found[5:].reshape(found[1], found[0]).T.copy())


def read_assignment(path: Path) -> Data:
    found = numbers_in(path.read_text())
    k, n = found[:2].tolist()
    cost, load = found[2 : 2 + 2 * k * n].reshape(2, k, n).transpose(0, 2, 1).copy()
    return tensors(n, k=k, cost=cost, load=load, capacity=found[-k:])


def controls(task: Task) -> list[Method]:
    """Return the untrained model, and its search with only the one or the other ranking."""
    return [
        solver("untrained", DiCoNet(task)),
        solver("hand-set ranking alone", DiCoNet(task, unranked=False)),
        solver("no ranking", DiCoNet(task, by_hand=False)),
    ]


@benchmark()
def orders_files(lab: Lab) -> Iterator[Comparison]:
    """Public files, before `fit`: mean % above the best known cost

    The annealer is compiled, and calls the same cost. It cannot find a feasible assignment to
    start from. A flow shop has nothing to rank by hand.
    """
    for name, task, folder, pattern, reader, seconds in (
        ("weighted tardiness", Tardiness(), "scheduling", "wt_*", read_tardiness, 2),
        ("flow shops", FlowShop(), "scheduling", "Ta*", read_flow_shop, 2),
        ("generalised assignment", Assignment(), "assignment", "*", read_assignment, 5),
    ):
        known = lab.known(folder, pattern)
        best = [float(row["value"]) for row in known.values()]
        case = Case(
            f"{name}, {len(best)} files, {seconds} s", [*map(reader, known)], best, {}, seconds
        )
        methods = controls(task)[: 1 if isinstance(task, FlowShop) else 2]
        methods += [annealer(task)] if type(task) in HEATS else []
        names = "untrained", "hand-set ranking alone", "annealer"
        columns = [Column(each, over_seeds(gap), ".2f", method=each) for each in names]
        yield Comparison([case], methods, columns, "cases", ["files"])


# Problems that have a classical method of their own.


def least_assignment(trial: Trial) -> float:
    cost = trial.instance.cost.numpy()
    return float(cost[linear_sum_assignment(cost)].sum())


def first_fit_decreasing(trial: Trial) -> float:
    room = np.full(trial.instance.num_nodes, trial.instance.capacity)
    for weight in np.sort(trial.instance.weight.numpy())[::-1]:
        room[np.argmax(room >= weight)] -= weight
    return float((room < trial.instance.capacity).sum())


def makespan_by_highs(trial: Trial) -> float:
    duration = trial.instance.duration.numpy()
    n, k = duration.shape
    once = sparse.hstack([sparse.kron(sparse.eye(n), np.ones((1, k))), np.zeros((n, 1))])
    loads = sparse.hstack([*map(sparse.diags, duration.astype(float)), -np.ones((k, 1))])
    rows = [LinearConstraint(once, 1, 1), LinearConstraint(loads, ub=0)]
    options = {"time_limit": 0.1 if trial.is_warm_up else 60}
    objective = np.append(np.zeros(n * k), 1)
    return milp(objective, constraints=rows, integrality=1, options=options).fun or np.nan


@benchmark()
def orders_classics(lab: Lab) -> Iterator[Comparison]:
    """A default solve before `fit`, against each problem's own method: mean cost, and seconds

    HiGHS gets up to 60 s for each instance.
    """
    for name, task, size, count, peer in (
        ("assignment of 50, against the optimum", Matching(), 50, 4, least_assignment),
        ("bins for 300 items, against first-fit decreasing", Bins(), 300, 3, first_fit_decreasing),
        (
            "makespan of 200 jobs on 10 machines, against HiGHS",
            Makespan(),
            200,
            1,
            makespan_by_highs,
        ),
    ):
        case = Case(name, lab.draw(task.name, count, task.sample, size), "classical")
        methods = [*controls(task), Method("classical", peer)]
        columns = by_method(methods, lambda runs: runs["cost"].mean(), ".1f")
        columns += [
            Column(
                "worst % above it", lambda runs: gap(runs.ratio.max()), ".1f", method="untrained"
            ),
            *(
                Column(f"seconds, {m}", lambda runs: runs["seconds"].mean(), ".2f", method=m)
                for m in ("untrained", "classical")
            ),
        ]
        yield Comparison([case], methods, columns, "cases", ["problem"])


# What `fit` adds.


_CALLS, _DEAR_CALL = 50_000, 2e4


def in_calls(model: DiCoNet, trial: Trial) -> float:
    """Return the best cost within `_CALLS` calls, for a search that takes calls to be dear."""
    seen = model.task.elements(as_instance(model.task, trial.instance, {}, Limits()))
    search = model.engine.merge.search(seen, trial.seed)  # type: ignore[operator]
    search.state.call_work, search.state.row_work = _DEAR_CALL, 0
    search.begin(search.pass_work, math.inf)
    search.anneal(100 * _CALLS * _DEAR_CALL, lambda _: search.state.calls / _CALLS)
    return math.inf if search.state.best_faults else search.state.best


def in_python(model: DiCoNet, **options: Any) -> DiCoNet:
    """Return the model with the same weights, for a cost that Numba refuses."""
    kind = type(model.task)

    def part_cost(self: Task, *given: Any) -> float:
        return self.inner(*given)  # type: ignore[attr-defined]

    members = {"inner": staticmethod(kind.part_cost), "part_cost": part_cost}
    slow = DiCoNet(type(kind.__name__, (kind,), members), **options)
    slow.load_state_dict(model.state_dict())
    return slow


def fit_for_a_minute(lab: Lab, task: Task, pooled: bool) -> Path:
    """Return the folder of a trained model. One that an earlier run left there is kept."""
    folder = lab.out / "models" / (task.name + ".unpooled" * (not pooled))
    if not folder.exists():
        model = DiCoNet(task, pooled=pooled)
        model.solve(task.probe, passes=0)  # compiling is not counted
        model.fit(minutes=lab.minutes or lab.scale, progress=False)
        model.save_pretrained(folder)
    return folder


@benchmark()
def orders_learning(lab: Lab) -> Iterator[Comparison]:
    """After one minute of `fit`: mean % above the trained model's compiled run of 3 s

    Each family has three generated instances. The equal times are 1 s. The runs in Python use the
    weights that were fitted with the compiled cost.
    """
    families: list[tuple[str, Task, Callable[..., Data]]] = [
        ("rush hours, 200 stops", RushHour(), partial(RushHour().sample, 200)),
        ("tardiness, 60 jobs", Tardiness(), partial(Tardiness().sample, 60, tightness=0.6)),
        ("release dates, 100 jobs", Machines(), partial(Machines().sample, 100)),
    ]
    for name, task, sample in families:
        if lab.trains == "none" or not lab.wants(name):
            continue
        with ThreadPoolExecutor(2) as pool:  # each in a process of one thread
            folders = pool.map(partial(isolated, fit_for_a_minute, lab, task), (True, False))
        trained, unpooled = (DiCoNet.from_pretrained(folder, task) for folder in folders)
        untrained, by_hand = DiCoNet(task), DiCoNet(task, unranked=False)
        models = {"trained": trained, "untrained": untrained, "hand-set": by_hand}
        methods = [solver("reference", trained, seconds=3, seeds=1)]
        for kind, model in (models | {"unpooled": unpooled}).items():
            methods.append(Method(f"{kind} calls", partial(in_calls, model), seeds=4))
        for kind, model in models.items():
            slow = in_python(model, unranked=model is not by_hand)
            methods += [solver(f"{kind} Python", slow), solver(f"{kind} compiled", model)]
        methods += [annealer(task, "annealer Python", True), annealer(task, "annealer compiled")]
        case = Case(name, lab.draw(name, 3, sample), "reference", seconds=1)
        yield from _by_budget(Comparison([case], methods, []), lab)


def _by_budget(race: Comparison, lab: Lab) -> Iterator[Any]:
    """Yield a row for each kind of budget, from one race."""
    name = race.cases[0].name
    runs = race.measure(lab).get(name, {})
    budgets = {
        "calls": f"{_CALLS:,} calls",
        "Python": "1 s, in Python",
        "compiled": "1 s, compiled",
    }
    for budget, title in budgets.items():
        row = {"family": name, "budget": title}
        for kind in "trained", "unpooled", "untrained", "hand-set", "annealer":
            own = runs.get(f"{kind} {budget}")
            row[kind] = f"{gap(own.ratio):.1f}" if own else ""
        yield row


# Time and memory.


def _large(size: int) -> tuple[float, float, float, bool]:
    """Return the seconds to a new cost's first answer; then a solve's seconds, MB and validity."""
    small, large = (RushHour().sample(each, np.random.default_rng(size)) for each in (100, size))
    first, _ = timed(lambda: DiCoNet(RushHour()).solve(small, passes=0))
    solve = partial(DiCoNet(RushHour()).solve, large, passes=8)
    added, (seconds, found) = added_megabytes(partial(timed, solve))
    return first, seconds, added, found.valid


@benchmark()
def orders_scaling(lab: Lab) -> Iterator[dict[str, str]]:
    """Solves with 8 passes of rush-hour routes of about 20 stops, each in a new process

    The memory is the most that the solve adds to the process. The last column is a first answer for
    100 stops, which includes compiling the cost and loading the kernels.
    """
    DiCoNet(RushHour()).solve(RushHour().probe, passes=0)  # the kernels are cached from here on
    for size in map(lab.size, (10_000, 100_000)):
        first, seconds, megabytes, is_valid = isolated(_large, size)
        yield {
            "stops": f"{size:,}",
            "valid": "yes" if is_valid else "no",
            "seconds": f"{seconds:.1f}",
            "MB": f"{megabytes:.0f}",
            "seconds to a first answer": f"{first:.1f}",
        }
