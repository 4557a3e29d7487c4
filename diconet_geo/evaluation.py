"""A model's figures beside the untrained control and the classical baselines."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch_geometric.data import Data

from .engine import Engine
from .limits import LimitError, Limits
from .solution import Solution
from .solving import judge, solve_all
from .task import Task, as_answer

#: A control may use this many times the trained model's pointer scores before it counts as failed.
CONTROL_WORK = 10

Row = dict[str, Any]


class Report(list[Row]):
    """Rows of figures, one per method and size. Prints as a table."""

    def __str__(self) -> str:
        names = list(dict.fromkeys(name for row in self for name in row))
        lines = [names, *([_shown(row.get(name)) for name in names] for row in self)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        return "\n".join(
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
            for line in lines
            if line
        )

    __repr__ = __str__


def validate(engine: Engine, instances: Sequence[Data]) -> tuple[float, float]:
    """Return the share of correct answers (valid, and equal to any target) and the mean cost."""
    solutions, targets = solve_all(engine, instances), _targets(engine, instances)
    correct = [
        solution.valid and (target is None or np.array_equal(solution.answer, target))
        for solution, target in zip(solutions, targets or [None] * len(instances))
    ]
    return float(np.mean(correct)), float(np.mean([solution.cost for solution in solutions]))


def compare(
    engine: Engine,
    controls: Sequence[Engine],
    instances: Sequence[Data],
    samples: int,
    seed: int,
    refine: bool,
    limits: Limits,
) -> list[Row]:
    """Return the rows for one set of instances."""
    task, targets = engine.task, _targets(engine, instances)
    shape = {"size": round(np.mean([each.num_nodes for each in instances]))}

    def row(method: str, run: Callable[[], Sequence[Any]]) -> Row:
        began = time.perf_counter()
        answers = run()
        seconds = time.perf_counter() - began
        figures = _figures(task, instances, answers, targets)
        return {
            "method": method,
            **shape,
            "instances": len(instances),
            **figures,
            "seconds": seconds,
        }

    solved: list[Solution] = []

    def trained() -> list[Solution]:
        solved.extend(solve_all(engine, instances, samples, seed, False, limits))
        return solved

    rows = [row("diconet", trained)]
    if refine:
        rows.append(
            row(
                "diconet, refined",
                lambda: solve_all(engine, instances, samples, seed, True, limits),
            )
        )
    most = max(solution.stats.pointer_scores for solution in solved)
    tight = Limits(**{**vars(limits), "work": min(limits.work, CONTROL_WORK * most + 10**5)})

    def untrained(control: Engine) -> Row:
        try:
            return row("", lambda: solve_all(control, instances, samples, seed, False, tight))
        except LimitError:
            return {**row("", list), "cost": None, "valid": 0.0} | (
                {"exact": 0.0} if targets else {}
            )

    sense = -1 if task.maximize else 1
    ranked = sorted(
        map(untrained, controls),
        key=lambda r: (-r.get("exact", r["valid"]), r["cost"] is None, sense * (r["cost"] or 0)),
    )
    if ranked:
        rows.append({**ranked[len(ranked) // 2], "method": f"untrained (median of {len(ranked)})"})
        rows.append({**ranked[0], "method": f"untrained (best of {len(ranked)})"})
    for name, method in task.baselines(samples).items():
        rows.append(row(name, lambda method=method: [method(each) for each in instances]))  # type: ignore[misc]
    return rows


def _figures(
    task: Task, instances: Sequence[Data], answers: Sequence[Any], targets: list[np.ndarray] | None
) -> Row:
    if not answers:
        return {}
    extra: Row = {}
    if isinstance(answers[0], Solution):
        verdicts = [(solution.problem, solution.cost) for solution in answers]
        extra = {
            name: float(np.mean([s.stats[name] for s in answers]))
            for name in ("depth", "pointer_scores")
        }
        answers = [solution.answer for solution in answers]
    else:
        answers = [as_answer(answer).numpy() for answer in answers]
        verdicts = [judge(task, *pair) for pair in zip(instances, answers)]
    figures = {
        "cost": float(np.mean([cost for _, cost in verdicts])),
        "valid": float(np.mean([problem is None for problem, _ in verdicts])),
    }
    if targets:
        figures["exact"] = float(np.mean([np.array_equal(*pair) for pair in zip(answers, targets)]))
    return figures | extra


def _targets(engine: Engine, instances: Sequence[Data]) -> list[np.ndarray] | None:
    if not engine.merge.taught:
        return None
    targets = [engine.task.checked_target(instance) for instance in instances]
    return targets if engine.merge.ordered else [np.sort(target) for target in targets]


def _shown(value: Any) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
