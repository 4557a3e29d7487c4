"""What solving and training need of a task, and how an answer is judged by it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from ..core.hooks import Hooks
from ..data.elements import Elements
from ..data.schema import Schema

#: A classical method: instance -> answer.
Baseline = Callable[[Data], Any]


class Problem(Schema, Hooks, Protocol):
    """`Task` documents each member."""

    @property
    def maximize(self) -> bool: ...
    @property
    def sense(self) -> int: ...
    @property
    def refines(self) -> bool: ...
    @property
    def costs_batches(self) -> bool: ...
    @property
    def probe(self) -> Data: ...

    def has(self, hook: str) -> bool: ...
    def sample_test(self, size: int, rng: np.random.Generator) -> Any: ...
    def elements(self, instance: Data) -> Elements: ...
    def check(self, instance: Data, answer: Tensor) -> str | None: ...
    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None: ...
    def checked_cost(self, instance: Data, answer: Any) -> float: ...
    def checked_target(self, instance: Data) -> np.ndarray: ...
    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> Any: ...
    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor: ...
    def refine(self, instance: Data, answer: Tensor) -> Any: ...
    def baselines(self, tries: int) -> dict[str, Baseline]: ...
    def plot(self, solution: Any, ax: Any) -> None: ...
    def plot_levels(self, solution: Any, figure: Any, levels: list[int] | None) -> None: ...
    def plot_history(self, solution: Any, ax: Any) -> None: ...


class Routing(Protocol):
    """A task whose answer is routes from a depot. `tasks/cvrp` documents each member."""

    def routes(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]: ...
    def start_from(self, instance: Data, start: Any) -> Any: ...


def has_routes(task: Any) -> TypeGuard[Routing]:
    return hasattr(task, "routes") and hasattr(task, "start_from")


def as_answer(answer: Any) -> Tensor:
    """Return labels or indices in the form that hooks get them."""
    values = answer.numpy() if isinstance(answer, Tensor) else answer
    return torch.from_numpy(np.array(values, np.int64))


def judge(task: Problem, instance: Data, answer: np.ndarray, kind: str) -> tuple[str | None, float]:
    """Return what is wrong with an answer of `kind` labels or indices, and its cost."""
    if task.has("check"):
        problem = task.check(instance, as_answer(answer))
    else:
        problem = task.check_form(instance, answer, kind)
    if not (problem is None or isinstance(problem, str)):
        raise TypeError(
            f"{task.name}.check must return None or the reason as text, found {problem!r}"
        )
    return problem, task.checked_cost(instance, answer)
