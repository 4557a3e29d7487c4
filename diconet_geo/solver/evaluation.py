"""A model's figures beside the untrained control and the classical baselines."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch_geometric.data import Data

from ..base.seeding import Stream
from ..limits import LimitError, Limits, whole_number
from .engine import Baseline, Engine, Problem, as_answer, judge
from .solution import Solution
from .solving import Effort, solve_all

if TYPE_CHECKING:
    from pandas import DataFrame

#: A control may use this many times the trained model's pointer scores before it counts as failed.
CONTROL_WORK = 10
_SPARE_WORK = 10**5

Row = dict[str, Any]


class Report(list[Row]):
    """Rows of figures, one per method and size. Prints as a table."""

    def __str__(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines)]
        return "\n".join(
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
            for line in lines
            if line
        )

    __repr__ = __str__

    def to_pandas(self) -> "DataFrame":
        import pandas  # slow to load

        return pandas.DataFrame(list(self))

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self.to_pandas().to_html(index=False, na_rep="-", float_format=_shown, escape=True)

    def _lines(self) -> list[list[str]]:
        names = list(dict.fromkeys(name for row in self for name in row))
        return [names, *([_shown(row.get(name)) for name in names] for row in self)]


def validate(engine: Engine, instances: Sequence[Data], taught: bool) -> tuple[float, float]:
    """Return the share of correct answers (valid, and equal to any target) and the mean cost."""
    solutions, targets = solve_all(engine, instances), _targets(engine, instances, taught)
    correct = [
        solution.valid and (targets is None or np.array_equal(solution.answer, targets[i]))
        for i, solution in enumerate(solutions)
    ]
    return _mean(correct), _mean(solution.cost for solution in solutions)


def generated(
    task: Problem, sizes: Sequence[int], count: int, seed: int, limits: Limits
) -> list[Any]:
    """Return `count` test instances for each size."""
    sets = []
    for size in sizes:
        limits.enforce("elements", whole_number("each size", size, 1))
        rng = Stream.EVALUATION.rng(seed, size)
        sets.append([task.sample_test(int(size), rng) for _ in range(count)])
    return sets


class Evaluation:
    """Several methods on one set of instances, which have targets if the model is `taught`."""

    def __init__(
        self,
        engine: Engine,
        instances: Sequence[Data],
        taught: bool,
        effort: Effort,
        starts: Sequence[np.ndarray | None] | None = None,
    ) -> None:
        if not instances:
            raise ValueError("the dataset must hold at least one instance, found none")
        self.engine, self.task, self.instances = engine, engine.task, instances
        self.effort, self.starts = effort, starts
        self.targets = _targets(engine, instances, taught)
        self.most_work = 0

    def rows(self, controls: Sequence[Engine], hand_set: Engine | None) -> list[Row]:
        limits, refine = self.effort.limits, self.effort.refine
        rows = [self._network("diconet", self.engine, limits)]
        work = min(limits.work, CONTROL_WORK * self.most_work + _SPARE_WORK)
        if refine and self.task.refines:
            rows.append(self._network("diconet, refined", self.engine, limits, refine))
        limits = replace(limits, work=work)
        if ranked := sorted((self._control(each, limits) for each in controls), key=self._badness):
            for name, row in (("median", ranked[len(ranked) // 2]), ("best", ranked[0])):
                rows.append(row | {"method": f"untrained ({name} of {len(ranked)})"})
        if hand_set is not None:
            rows.append(self._control(hand_set, limits) | {"method": "hand-set"})
        baselines = self.task.baselines(self.effort.samples)
        return rows + [self._classical(name, method) for name, method in baselines.items()]

    def _network(self, name: str, engine: Engine, limits: Limits, refine: bool = False) -> Row:
        began = time.perf_counter()
        found = self._solved(engine, replace(self.effort, refine=refine, limits=limits))
        seconds = time.perf_counter() - began
        self.most_work = max(solution.stats.pointer_scores for solution in found)
        row = self._row(name, [(s.answer, s.problem, s.cost) for s in found], seconds)
        return row | {n: _mean(s.stats[n] for s in found) for n in ("depth", "pointer_scores")}

    def _solved(self, engine: Engine, effort: Effort) -> list[Solution]:
        """A time limit is each instance's own. Ctrl-C ends the whole comparison."""
        effort = replace(effort, passes=replace(effort.passes, interruptible=False))
        if effort.passes.seconds is None:
            return solve_all(engine, self.instances, effort, self.starts)
        pairs = zip(self.instances, self.starts or [None] * len(self.instances))
        return [solve_all(engine, [each], effort, [start])[0] for each, start in pairs]

    def _control(self, engine: Engine, limits: Limits) -> Row:
        began = time.perf_counter()
        try:
            return self._network("", engine, limits)
        except LimitError as error:
            failed = [(None, str(error), 0.0)] * len(self.instances)
            return self._row("", failed, time.perf_counter() - began) | {"cost": None}

    def _classical(self, name: str, method: Baseline) -> Row:
        began = time.perf_counter()
        answers = [as_answer(method(instance)).numpy() for instance in self.instances]
        seconds = time.perf_counter() - began
        kind = self.engine.merge.answer
        judged = [(a, *judge(self.task, each, a, kind)) for each, a in zip(self.instances, answers)]
        return self._row(name, judged, seconds)

    def _row(
        self, name: str, judged: Sequence[tuple[Any, str | None, float]], seconds: float
    ) -> Row:
        answers, problems, costs = zip(*judged)
        row = {
            "method": name,
            "size": round(_mean(instance.num_nodes for instance in self.instances)),
            "instances": len(answers),
            "cost": _mean(costs),
            "valid": _mean(problem is None for problem in problems),
        }
        if self.targets is not None:
            row["exact"] = _mean(map(np.array_equal, answers, self.targets))
        return row | {"seconds": seconds}

    def _badness(self, row: Row) -> tuple[float, float]:
        cost = math.inf if row["cost"] is None else self.task.sense * row["cost"]
        return -row["valid" if self.targets is None else "exact"], cost


def _mean(values: Iterable[Any]) -> float:
    return float(np.mean(list(values)))


def _targets(engine: Engine, instances: Sequence[Data], taught: bool) -> list[np.ndarray] | None:
    if not taught:
        return None
    targets = [engine.task.checked_target(instance) for instance in instances]
    return targets if engine.merge.ordered else [np.sort(target) for target in targets]


def _shown(value: Any) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
