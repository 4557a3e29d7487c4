"""One call of `solve`, `solve_batch` or `evaluate`: its options, checked, and its warnings."""

import time
import warnings
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..data.instances import as_instances, as_sequence
from ..data.schema import split_keywords
from ..limits import MAX_SEED, Limits, whole_number
from ..recipe import Recipe
from ..solver.engine import Engine, has_routes
from ..solver.solution import Solution
from ..solver.solving import Effort, Passes, solve_all
from ..solver.starts import checked_start

_MAX_SAMPLES = 10**6
#: Warnings point at the line that called the model.
_CALLER = 4
#: An answer is late after this many times `seconds`, and so many more.
_LATE, _LATE_SECONDS = 1.5, 2.0


class Call:
    """`usual` is `samples`, `seed`, `refine` and `limits`; `timing` holds the options of passes.

    A task's own argument keeps its name where one of those options has it too.
    """

    def __init__(
        self,
        engine: Engine,
        recipe: Recipe,
        usual: tuple[int, int, bool, Limits | dict[str, int] | None],
        timing: dict[str, Any],
        arguments: dict[str, Any],
    ) -> None:
        self.began, self.engine = time.monotonic(), engine
        ours, own = split_keywords(engine.task, timing)
        self.arguments, timing = arguments | own, dict.fromkeys(timing) | ours
        self.start = timing.pop("start")
        samples, seed, refine, limits = usual
        self.effort = Effort(
            whole_number("samples", samples, 1, _MAX_SAMPLES),
            whole_number("seed", seed, 0, MAX_SEED),
            refine,
            Limits.of(limits),
            Passes.of(recipe.resplit, recipe.passes, **timing),
        )

    def checked(
        self, inputs: Any, single: bool = False
    ) -> tuple[list[Data], list[np.ndarray | None] | None]:
        """Return the instances and their starts; with `single`, `start` is the only one's own."""
        engine, resplit = self.engine, self.effort.passes.resplit
        instances = list(as_instances(engine.task, inputs, self.arguments, self.effort.limits))
        if self.start is None:
            return instances, None
        starts = [self.start] if single else as_sequence(self.start, "start")
        if len(starts) != len(instances):
            raise ValueError(
                f"start must hold an answer or None for each of the {len(instances)} instances, "
                f"found {len(starts)}"
            )
        answers: list[np.ndarray | None] = []
        for number, (instance, start) in enumerate(zip(instances, starts)):
            try:
                answers.append(
                    None if start is None else checked_start(engine, resplit, instance, start)
                )
            except (ValueError, TypeError) as error:
                if len(instances) > 1 and error.args:
                    error.args = (f"instance {number}: {error.args[0]}", *error.args[1:])
                raise
        return instances, answers

    def solve(self, inputs: Any, single: bool = False) -> list[Solution]:
        instances, starts = self.checked(inputs, single)
        solutions = solve_all(self.engine, instances, self.effort, starts, self.began)
        self._warn(solutions)
        return solutions

    def _warn(self, solutions: list[Solution]) -> None:
        task = self.engine.task
        if any(solution.interrupted for solution in solutions):
            passes = max(len(solution.history) for solution in solutions) - 1
            message = f"interrupted after {passes} passes; this is the best answer so far"
            warnings.warn(message, stacklevel=_CALLER)
        seconds, took = self.effort.passes.seconds, time.monotonic() - self.began
        if seconds and took > _LATE * seconds + _LATE_SECONDS and not self.effort.refine:
            warnings.warn(
                f"seconds={seconds:g} is too short for this input, or kernels had to be compiled: "
                f"the answer took {took:.1f}",
                stacklevel=_CALLER,
            )
        if problems := [solution.problem for solution in solutions if not solution.valid]:
            is_unused = task.refines and not self.effort.refine and not has_routes(task)
            advice = "; refine=True adds a classical finish" if is_unused else ""
            warnings.warn(
                f"{len(problems)} of {len(solutions)} answers failed the check of "
                f"{task.name}: {problems[0]}{advice}",
                stacklevel=_CALLER,
            )
