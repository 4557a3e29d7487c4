"""The harness: a benchmark declares cases, methods and columns, and this measures its table.

A function under `@benchmark` is found in any module of `reproduce/` or `benchmarks/`. It gets a
`Lab`, and yields `Comparison`s, whose rows are stacked into the table that has its name.
"""

import csv
import gc
import inspect
import pkgutil
import statistics
import sys
import time
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats
from torch_geometric.data import Data

from diconet_geo import DiCoNet, LimitError, Solution, Task, read
from diconet_geo.base.seeding import Stream
from diconet_geo.solver.engine import as_answer

from .processes import threads

#: The time that a method which stops by the clock gets for warming up.
_WARM_UP_SECONDS = 0.1
#: `Lab.size` shrinks no input below this many elements.
_SMALLEST = 100


@dataclass(frozen=True)
class Case:
    """Instances that are summed up in one figure.

    Args:
        references: a best known cost for each instance, or the name of the method whose mean
            cost over its seeds serves as one.
        arguments: those of `solve`, for all instances or for each.
        seconds: the time that every method gets for each instance.
        cost: measures `(instance, answer)` off the clock, so that methods may return answers.
    """

    name: str
    instances: Sequence[Any]
    references: Any = np.nan
    arguments: dict[str, Any] | list[dict[str, Any]] = field(default_factory=dict)
    seconds: float | None = None
    cost: Callable[[Any, Any], float] | None = None


@dataclass(frozen=True)
class Lab:
    """The options of a run, and the models, instances and files that benchmarks ask for.

    `scale` shrinks inputs and time limits, and `most` caps the instances behind a figure. `rows`
    and `methods` choose by parts of names. `trains` says which models are trained, in `out`, and
    `minutes` replaces each one's own budget. `beside` is the Python of another installation.
    """

    data: Path | None = None
    device: str = "cpu"
    scale: float = 1.0
    most: int | None = None
    seeds: int | None = None
    repeats: int = 3
    rows: Sequence[str] = ()
    methods: Sequence[str] = ()
    trains: Literal["all", "unshipped", "none"] = "unshipped"
    out: Path = Path("runs", "benchmarks")
    minutes: float | None = None
    writes: bool = False
    beside: Path | None = None
    #: The last training run of each model that was used, by its name.
    used: dict[str, dict[str, Any]] = field(default_factory=dict)

    def model(
        self, task: Any, recipe: str | None = None, seed: int = 0, minutes: float | None = None
    ) -> DiCoNet | None:
        """Return a trained model, or `None` if it is not shipped and this run trains none."""
        model = DiCoNet(task, recipe, seed=seed)
        name = f"{model.task.name}.{model.recipe}" + (f".{seed}" if seed else "")
        weights = model.task.weights
        if self.trains != "all" and not seed and weights and (weights / model.recipe).is_dir():
            model = DiCoNet.from_pretrained(model.task.name, recipe=model.recipe)
            self.used[name] = model.runs[-1]
            return model.to(self.device)
        return None if self.trains == "none" else self.trained(name, model, minutes, seed=seed)

    def default(self, task: Any, recipe: str | None = None) -> DiCoNet:
        """Return a model that is shipped, or trained in its place."""
        model = self.model(task, recipe)
        assert model is not None
        return model

    def trained(self, name: str, model: DiCoNet, minutes: float | None, **fit: Any) -> DiCoNet:
        """Return `model` trained in its own folder, going on from whatever is there."""
        folder = self.out / "models" / name
        if not (folder / "config.json").exists():
            resume = (folder / "checkpoint.safetensors").exists()
            budget = None if resume else self.minutes or minutes
            model.to(self.device).fit(minutes=budget, out=folder, resume=resume, **fit)
        model = DiCoNet.from_pretrained(folder, model.task)
        self.used[name] = model.runs[-1]
        return model.to(self.device)

    def untrained(self, task: Any, recipe: str | None = None) -> Callable[[int], DiCoNet]:
        """Return the untrained model as a function of its seed."""
        return cache(lambda seed: DiCoNet(task, recipe, seed=seed).to(self.device))

    def size(self, full: int) -> int:
        return max(int(full * self.scale), min(full, _SMALLEST))

    def draw(self, name: str, count: int, make: Callable[..., Any], *args: Any) -> list[Any]:
        """Return `count` times `make(*args, rng)`, from an evaluation seed fixed by `name`."""
        rng = Stream.EVALUATION.rng(zlib.crc32(name.encode()))
        return [make(*args, rng) for _ in range(min(count, self.most or count))]

    def known(self, folder: str, pattern: str = "*", table: str = "known.csv") -> dict[Path, Any]:
        """Return the row of each file that a data folder's table lists; none without the data."""
        if self.data is None or not (path := self.data / folder / table).is_file():
            return {}
        with path.open() as file:
            rows = [r for r in csv.DictReader(file) if r["file"].count("/") == pattern.count("/")]
        rows = [row for row in rows if Path(row["file"]).match(pattern)][: self.most]
        return {path.parent / row["file"]: row for row in rows}

    def files(self, task: str, folder: str, pattern: str = "*") -> list[Case]:
        """Return a case for each of those files, with its best known cost."""
        known = self.known(folder, pattern).items()
        return [Case(p.stem, read(task, p)[:1], [float(row["value"])]) for p, row in known]

    def wants(self, row: str) -> bool:
        """Return whether a case of this name was chosen, so that no other need be built."""
        return _is_chosen(row, self.rows)

    def time(self, run: Callable[[], Any], repeats: int | None = None) -> tuple[float, Any]:
        """Return the median seconds of `run`, and its result."""
        seconds = []
        for _ in range(repeats or self.repeats):
            gc.collect()
            took, result = timed(run)
            seconds.append(took)
        return statistics.median(seconds), result


def _is_chosen(name: str, parts: Sequence[str]) -> bool:
    return not parts or any(part.lower() in name.lower() for part in parts)


def joined(name: str, cases: Sequence[Case], **fields: Any) -> Case:
    """Return several cases as one. A `{}` in its name stands for their number."""
    instances = [each for case in cases for each in case.instances]
    references = np.array([each for case in cases for each in case.references])
    return replace(Case(name.format(len(cases)), instances, references), **fields)


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    """Return the seconds of one call, and its result. Answers end on the CPU, so a GPU is done."""
    began = time.perf_counter()
    result = run()
    return time.perf_counter() - began, result


class Trial(NamedTuple):
    """What a method is given. `ready` is what its `prepare` returned."""

    instance: Any
    arguments: dict[str, Any]
    seed: int
    seconds: Any
    reference: float
    is_warm_up: bool = False
    ready: Any = None


@dataclass(frozen=True)
class Method:
    """A way to solve an instance. `run` returns a `Solution`, a cost, or an answer.

    Args:
        prepare: runs before each trial, off the clock.
        seconds, seeds: replace the case's time and the comparison's number of seeds.
        as_long_as: an earlier method, whose time on each instance this one gets.
        only, most: the names of the cases that it runs on, and on how many instances of each.
        is_batch: a trial holds all of a case's instances, and `run` returns a list.
        best: `min` or `max`. Its row becomes two, the median seed and the best, named at `{}`.
    """

    name: str
    run: Callable[[Trial], Any]
    prepare: Callable[[Trial], Any] | None = None
    seconds: float | None = None
    seeds: int | None = None
    as_long_as: str | None = None
    only: Collection[str] | None = None
    most: int | None = None
    is_batch: bool = False
    best: Callable[..., float] | None = None


def solver(name: str, model: Any, options: dict[str, Any] | None = None, **fields: Any) -> Method:
    """Return the method that solves with `model`, which may be a function of the seed."""
    is_fixed = isinstance(model, DiCoNet)

    def run(trial: Trial) -> Any:
        given = {"seed": trial.seed, "seconds": trial.seconds, **trial.arguments, **(options or {})}
        if trial.is_warm_up:  # loading kernels could use up the time, and leave passes cold
            given |= {"seconds": None, "passes": 1}
        if not fields.get("is_batch"):
            return trial.ready.solve(trial.instance, **given)
        try:  # the untrained models of a batch differ in their weights alone
            return trial.ready.solve_batch(
                trial.instance, **given | {"seed": trial.seed * is_fixed}
            )
        except LimitError:
            return [np.nan] * len(trial.instance)

    return Method(name, run, lambda trial: model if is_fixed else model(trial.seed), **fields)


def checked(task: Task, instance: Data, answer: Any) -> float:
    """Return the cost of a peer's answer, or NaN if it fails the task's check."""
    problem = task.check(instance, as_answer(answer))
    return np.nan if problem else task.checked_cost(instance, answer)


def classical(name: str, task: Task, method: Callable[[Data], Any]) -> Method:
    """Return the method for a baseline, on instances in the form that a task's hooks get."""
    return Method(name, lambda trial: checked(task, trial.instance, method(trial.instance)))


def restarted(method: Method, best: Callable[..., float] = min) -> Method:
    """Return the method that keeps the best cost of as many tries as end in time, one at least."""

    def run(trial: Trial) -> float:
        began, costs = time.perf_counter(), list[float]()
        while not costs or (time.perf_counter() - began) * (1 + 0.5 / len(costs)) <= trial.seconds:
            costs.append(method.run(trial._replace(seed=1000 * trial.seed + len(costs) + 1)))
        return best(costs)

    return replace(method, name=f"{method.name}, restarted", run=run)


@dataclass
class Runs:
    """A method's records on a case. `runs[name]` is `[seeds, instances]`, and NaN where unknown.

    Every run records `cost`, `seconds`, its `limit`, `valid` and `reference`. `others` has the runs
    of each method on the same case.
    """

    records: list[list[dict[str, float]]]
    others: dict[str, "Runs"]

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array([[each.get(name, np.nan) for each in seed] for seed in self.records], float)

    @property
    def ratio(self) -> np.ndarray:
        return self["cost"] / self["reference"]

    @property
    def seconds(self) -> float:
        """The time for all instances, as a mean over the seeds."""
        return float(self["seconds"].sum(1).mean())

    def beside(self, method: str) -> "Runs":
        return self.others.get(method, Runs([[{}]], {}))


class Figure(NamedTuple):
    """A value, perhaps with its 95% interval."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def shown(self, style: str, is_bold: bool = False) -> str:
        text = f"**{self.value:{style}}**" if is_bold else format(self.value, style)
        if np.isnan(self.low):
            return text
        return f"{text} <sub>{self.low:{style}} to {self.high:{style}}</sub>"


def mean(values: Any) -> Figure:
    """Return a mean with Student's interval."""
    value, count = float(np.mean(values)), len(values)
    if count < 2:
        return Figure(value)
    half = float(stats.t.ppf(0.975, count - 1) * np.std(values, ddof=1) / count**0.5)
    return Figure(value, value - half, value + half)


def share(successes: Any) -> Figure:
    """Return a percentage with its Wilson interval."""
    count, trials = int(np.sum(successes)), len(successes)
    low, high = stats.binomtest(count, trials).proportion_ci(method="wilson")
    return Figure(100 * count / trials, 100 * low, 100 * high)


def geometric(ratios: Any) -> float:
    return float(np.exp(np.log(ratios).mean()))


def gap(ratios: Any) -> float:
    """Return the mean % above the references."""
    return 100 * (float(np.mean(ratios)) - 1)


def over_seeds(summary: Callable[[np.ndarray], Any]) -> Callable[[Runs], Figure]:
    """Return the figure that sums up each seed's ratios, with an interval over the seeds."""
    return lambda runs: mean([summary(ratios) for ratios in runs.ratio])


@dataclass(frozen=True)
class Column:
    """`figure` turns runs into a `Figure`, a number or text; NaN leaves the cell empty.

    A row names a case, a method or both, and the column names the rest. Where neither names a
    case, the runs are those of all cases; where neither names a method, the first's.
    The figure is formatted by `style`, and put in `text`.
    """

    header: str
    figure: Callable[[Runs], Any]
    style: str = ".3f"
    case: str | None = None
    method: str | None = None
    text: str = "{}"


def by_case(cases: Sequence[Case], figure: Callable[[Runs], Any], style: str) -> list[Column]:
    return [Column(case.name, figure, style, case=case.name) for case in cases]


def by_method(methods: Sequence[Method], figure: Callable[[Runs], Any], style: str) -> list[Column]:
    return [Column(method.name, figure, style, method=method.name) for method in methods]


#: The header and the text of each cell.
Row = list[tuple[str, str]]
#: Runs by the names of their case and their method. The case `None` stands for all.
Results = dict[str | None, dict[str, Runs]]


@dataclass(frozen=True)
class Comparison:
    """Methods that take turns on each instance, so that a slow spell hits them alike.

    Args:
        rows: what a row stands for. `corner` holds the headers of the cells that name it.
        warm_up: every method first runs once, off the clock: on the first instance, or on a
            smaller case. `False` suits a table without times.
        details: more to record of each `Solution`.
        published: rows of others' figures, which are set in italics.
        bold: `min` or `max`, to set in bold the best of the figures with a `method` in each row.
            Where they have intervals, it must lie clear of all the others.
        marks_invalid: whether a figure says how many answers are valid, if any is not.
    """

    cases: Sequence[Case]
    methods: Sequence[Method]
    columns: Sequence[Column]
    rows: Literal["methods", "cases", "both"] = "methods"
    corner: Sequence[str] = ("",)
    seeds: int = 1
    warm_up: Case | bool = True
    details: Callable[[Solution], dict[str, float]] = lambda solution: {}
    published: Mapping[str, Sequence[float]] = field(default_factory=dict)
    bold: Callable[..., Any] | None = None
    marks_invalid: bool = True

    def measure(self, lab: Lab) -> Results:
        """Run the chosen methods, and those that they are measured against, on the chosen cases."""
        cases = [case for case in self.cases if case.instances and lab.wants(case.name)]
        methods = [each for each in self.methods if _is_chosen(each.name, lab.methods)]
        if not (cases and methods):
            return {}
        needed = [case.references for case in cases if isinstance(case.references, str)]
        needed += [name for each in methods for name in (each.name, each.as_long_as) if name]
        methods = [each for each in self.methods if each.name in needed]
        for method in methods if self.warm_up else ():
            small = self.warm_up if isinstance(self.warm_up, Case) else cases[0]
            is_timed = method.seconds or method.as_long_as or cases[0].seconds
            self._run(method, small, [0], 0, _WARM_UP_SECONDS if is_timed else None, True)
        results: Results = {case.name: self._race(lab, case, methods) for case in cases}
        together: dict[str, Runs] = {}
        for name in {name for found in results.values() for name in found}:
            seeds = zip(*(found[name].records for found in results.values() if name in found))
            together[name] = Runs([[r for own in seed for r in own] for seed in seeds], together)
        return results | {None: together}

    def _race(self, lab: Lab, case: Case, methods: Sequence[Method]) -> dict[str, Runs]:
        methods = [each for each in methods if each.only is None or case.name in each.only]
        seeds = {each.name: each.seeds or lab.seeds or self.seeds for each in methods}
        records: dict[str, Any] = {name: defaultdict(list) for name in seeds}
        turns = range(max(seeds.values(), default=0)), range(len(case.instances)), methods
        for seed, number, method in product(*turns):
            numbers = range(len(case.instances))[: method.most]
            if seed >= seeds[method.name] or number >= (1 if method.is_batch else len(numbers)):
                continue
            seconds = (limit := method.seconds or case.seconds) and limit * lab.scale
            if method.as_long_as:
                seconds = records[method.as_long_as][seed][number]["seconds"]
            own = numbers if method.is_batch else [number]
            records[method.name][seed] += self._run(method, case, own, seed, seconds)
        found: dict[str, Runs] = {}
        found |= {name: Runs(list(own.values()), found) for name, own in records.items()}
        if isinstance(case.references, str):
            references = found[case.references]["cost"].mean(0)
            for of_seed in (each for runs in found.values() for each in runs.records):
                for record, reference in zip(of_seed, references):
                    record["reference"] = reference
        return found

    def _run(
        self, method: Method, case: Case, numbers: Any, seed: int, seconds: Any, warms: bool = False
    ) -> list[dict[str, float]]:
        """Return the record of each of the numbered instances."""
        instances, given = [case.instances[number] for number in numbers], case.arguments
        known = np.nan if isinstance(case.references, str) else case.references
        references = np.broadcast_to(known, len(case.instances))[numbers]
        arguments = given[numbers[0]] if isinstance(given, list) else given
        instance = instances if method.is_batch else instances[0]
        trial = Trial(instance, arguments, seed, seconds, references[0], warms)
        if method.prepare:
            trial = trial._replace(ready=method.prepare(trial))
        took, results = timed(partial(method.run, trial))
        results, records = [] if warms else results if method.is_batch else [results], []
        for own, best, found in zip(instances, references, results):
            record = {"seconds": took / len(instances), "limit": seconds, "reference": best}
            if isinstance(found, Solution):
                record |= {"valid": found.valid, **self.details(found)}
                found = found.answer if case.cost else found.cost
            cost = case.cost(own, found) if case.cost else found
            records.append({"cost": cost, "valid": not np.isnan(cost)} | record)
        return records

    def table(self, results: Results) -> Iterator[Row]:
        """Yield the rows of whatever was measured, and then the published ones."""
        cases: Any = [None] if self.rows == "methods" else [case.name for case in self.cases]
        methods: Any = [None] if self.rows == "cases" else self.methods
        for case, method in product(cases, methods):
            if case not in results or (method and method.name not in results[case]):
                continue
            usual = (method or self.methods[0]).name
            runs = [
                results.get(case or column.case, {}).get(column.method or usual)
                for column in self.columns
            ]
            names = [name for name in (case, method and method.name) if name]
            if method and method.best:
                count = len(results[case][method.name].records)
                for word, choose in ("median", np.median), ("best", method.best):
                    figures = [_of_seeds(c, own, choose) for c, own in zip(self.columns, runs)]
                    yield self._row([*names[:-1], names[-1].format(f"{word} of {count}")], figures)
            else:
                figures = [c.figure(own) if own else np.nan for c, own in zip(self.columns, runs)]
                yield self._row(names, figures, runs)
        for name, values in self.published.items() if results else ():
            yield self._row([f"*{name}*"], [*values, *[np.nan] * len(self.columns)])

    def _row(self, names: list[str], figures: list[Any], runs: Sequence[Any] = ()) -> Row:
        figures = [each if isinstance(each, Figure | str) else Figure(each) for each in figures]
        row, winners = list(zip(self.corner, names)), self._winners(figures)
        for place, (column, figure) in enumerate(zip(self.columns, figures)):
            text = figure if isinstance(figure, str) else ""
            if isinstance(figure, Figure) and not np.isnan(figure.value):
                text = column.text.format(figure.shown(column.style, place in winners))
                if self.marks_invalid and runs and not (valid := runs[place]["valid"]).all():
                    text += f" ({valid.sum():.0f} valid)"
            row.append((column.header, text))
        return row

    def _winners(self, figures: list[Any]) -> list[int]:
        """Return the places of the figures to set in bold."""
        places = [n for n, column in enumerate(self.columns) if column.method and self.bold]
        rivals = {n: figures[n] for n in places if not np.isnan(figures[n].value)}
        if self.bold is None or len(rivals) < 2:
            return []
        best = self.bold(rivals, key=lambda n: rivals[n].value)
        if np.isnan(rivals[best].low):
            shown = {n: format(rivals[n].value, self.columns[n].style) for n in rivals}
            return [n for n in rivals if shown[n] == shown[best]]
        _, low, high = rivals.pop(best)
        return [best] if all(high < own.low or own.high < low for own in rivals.values()) else []


def _of_seeds(column: Column, runs: Runs | None, choose: Callable[..., Any]) -> float:
    """Return the chosen one of the figures that each seed has by itself."""
    if runs is None:
        return np.nan
    figures = [column.figure(Runs([own], {})) for own in runs.records]
    return choose([each.value if isinstance(each, Figure) else each for each in figures])


@dataclass(frozen=True)
class Benchmark:
    """A declaration. It yields `Comparison`s, or finished rows of text by header."""

    declare: Callable[[Lab], Iterator[Any]]
    section: str | None
    needs: Sequence[str]

    @property
    def caption(self) -> str:
        """The table's title, and after an empty line its method."""
        return inspect.getdoc(self.declare) or ""

    def lines(self, lab: Lab) -> Iterator[str]:
        """Measure the table on one thread, and yield it in Markdown as its rows come."""
        if missing := [module for module in self.needs if not find_spec(module)]:
            name = self.declare.__name__
            print(f"{name} needs {missing[0]}, from the extra `benchmarks`", file=sys.stderr)
            return
        with threads(1), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # failed checks are what the tables count
            for number, row in enumerate(self._rows(lab)):
                headers, cells = zip(*row)
                for line in [cells] if number else [headers, ["---"] * len(row), cells]:
                    yield f"| {' | '.join(line)} |"

    def _rows(self, lab: Lab) -> Iterator[Row]:
        for part in self.declare(lab):
            if isinstance(part, Comparison):
                yield from part.table(part.measure(lab))
            else:
                yield list(part.items()) if isinstance(part, dict) else part


def benchmark(section: str | None = None, needs: Sequence[str] = ()) -> Callable[..., Benchmark]:
    """Declare a benchmark, which `needs` some modules. `diconet reproduce` runs whole sections."""
    return lambda declare: Benchmark(declare, section, needs)


def discover(*packages: str) -> dict[str, Benchmark]:
    """Return, by name, the benchmarks in all modules of the packages."""
    found: dict[str, Benchmark] = {}
    for package in packages:
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            members = {} if module.name.endswith("__") else vars(import_module(module.name))
            for name, each in members.items():
                if isinstance(each, Benchmark) and found.setdefault(name, each) is not each:
                    raise ValueError(f"two benchmarks are named {name}; one is in {module.name}")
    return found
