"""`Solution`: one answer, with its check, its cost and how it came about."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch_geometric.data import Data

from ..data.constraints import weights_of
from ..data.hierarchy import Hierarchy, PartitionTree
from .engine import Problem, Routing, has_routes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Entries of the answer that a solution prints.
_SHOWN = 12
#: Empty parts beyond this many are not listed.
_MOST_LISTED_PARTS = 2**20
_BOUNDS = {"imbalance", "sizes", "min_weight", "max_weight"}


def parts_in(answer: np.ndarray, parts: int) -> list[np.ndarray]:
    """Return the rows of each part, given each row's part plus `parts` times its place, or -1."""
    placed = np.flatnonzero(answer >= 0)
    part = answer[placed] % parts
    rows = placed[np.lexsort((answer[placed], part))]
    return np.split(rows, np.bincount(part, minlength=parts).cumsum()[:-1])


class Stats(dict[str, int]):
    """`depth`, `split_scores` and `pointer_scores`, as keys and as attributes."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """An answer: `indices` into the input, or `labels` for its rows; the other one is `None`.

    Under a `part_cost`, `labels` is -1 for a row that is left out, and one order has both.

    Attributes:
        cost: in the input's units.
        problem: why the answer fails the task's check, or `None`.
        refined: whether the task's classical finish was applied.
        stats: the recursion's depth, and the scores computed for all samples and passes together.
        history: the cost of the first answer, and after each pass.
        interrupted: whether Ctrl-C ended the passes early.
        ordered: whether the answer is `indices` whose order matters.
    """

    indices: np.ndarray | None
    labels: np.ndarray | None
    cost: float
    problem: str | None
    refined: bool
    stats: Stats
    _tree: PartitionTree | Callable[[], PartitionTree]
    instance: Data
    task: Problem
    _build_hierarchy: Callable[[], Hierarchy] | None = None
    history: list[float] = field(default_factory=list)
    interrupted: bool = False
    ordered: bool = False
    _arranged: list[np.ndarray] | None = None

    def __post_init__(self) -> None:
        """Under a `part_cost` the engine's labels also hold the places, and an order has labels."""
        if self._arranged is None and (arrangement := self.task.arrangement):
            parts = arrangement.parts_of(self.instance, self.answer)
            labels = np.full(self.tree.size, -1, np.int64)
            labels[np.concatenate(parts)] = np.arange(len(parts)).repeat(list(map(len, parts)))
            vars(self).update(_arranged=parts, labels=labels)
            if arrangement.is_ordered and len(parts) == 1:
                vars(self).update(indices=parts[0])

    @property
    def parts(self) -> list[np.ndarray]:
        """The rows of each part; in their order, where that matters."""
        if self._arranged is not None:
            return self._arranged
        if self.lists_rows:
            return [self.answer]
        return parts_in(self.answer, len(self.part_weights))

    @cached_property
    def tree(self) -> PartitionTree:
        """The recursion behind the first answer. A partition's level 1 is its final parts."""
        return self._tree() if callable(self._tree) else self._tree

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The tree behind the answer, on the CPU. It is built when it is first read."""
        if self._build_hierarchy is None:
            raise ValueError("only a solution that a model returned has a hierarchy")
        return self._build_hierarchy()

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes its own hierarchy along, and neither the model nor the rest of the batch."""
        built = {"hierarchy": self.hierarchy} if self._build_hierarchy else {}
        return vars(self) | built | {"_build_hierarchy": None, "_tree": self.tree}

    @property
    def valid(self) -> bool:
        return self.problem is None

    @property
    def lists_rows(self) -> bool:
        """Whether the `answer` is `indices`, and not `labels`."""
        return self.labels is None or self.ordered

    @property
    def answer(self) -> np.ndarray:
        """`labels` or `indices`, whichever the task gives."""
        answer = self.indices if self.lists_rows else self.labels
        assert answer is not None
        return answer

    @property
    def _routing(self) -> Routing:
        if not has_routes(self.task):
            raise AttributeError(f"a solution of {self.task.name} has no routes")
        return self.task

    @cached_property
    def trips(self) -> Any:
        """For routing: the routes as they are driven, which `tasks/cvrp/trips.py` describes."""
        return self._routing.trips(self.instance, self.answer)

    @property
    def routes(self) -> list[np.ndarray]:
        """For routing: the rows of each route in order, without the depot."""
        return self._routing.routes(self.instance, self.answer)

    @property
    def vehicles(self) -> np.ndarray:
        """For routing: each route's index in `fleet`."""
        return self.trips.routes.kinds

    @property
    def arrivals(self) -> list[np.ndarray]:
        """For routing: when service begins at each stop of each route.

        It is the earliest schedule that keeps `max_duration`. Clock times are in minutes.
        """
        return self.trips.arrivals

    @property
    def skipped(self) -> np.ndarray:
        """For routing: the rows that are on no route, depots aside."""
        return self.trips.skipped

    @cached_property
    def part_weights(self) -> np.ndarray:
        """`[k]`, or `[k, c]` for several loads: what the parts of a labelling weigh."""
        if self.labels is None:
            raise AttributeError(f"the answer of {self.task.name} has no parts")
        weight, parts = weights_of(self.instance), self.task.parts
        asked = self.instance[parts] if isinstance(parts, str) else parts or 0
        count = max(min(asked, _MOST_LISTED_PARTS), int(self.labels.max(initial=-1)) + 1)
        held = np.zeros((count, *weight.shape[1:]))
        np.add.at(held, self.labels[self.labels >= 0], weight[self.labels >= 0])
        return held

    @property
    def weight_range(self) -> str:
        """The lightest and the heaviest part in words, if the parts' weights were bounded."""
        asked = {*self.instance.keys(), *self.instance.get("part_options", ())}
        if not (self.task.part_options and len(self.answer) and asked & _BOUNDS):
            return ""
        loads = self.part_weights.reshape(len(self.part_weights), -1).T
        ranges = (f"{own.min():.10g} to {own.max():.10g}" for own in loads)
        return f"parts weigh {' and '.join(ranges)}"

    def by_row(self) -> np.ndarray:
        """Return `[n]`: each row's label; for `indices`, its place in the list, or -1."""
        if not self.lists_rows:
            return self.answer
        places = np.full(self.tree.size, -1, np.int64)
        places[self.answer] = np.arange(len(self.answer))
        return places

    def to_dict(self) -> dict[Hashable, int]:
        """Return node or row -> label; for `indices`, each listed row -> its place in the list."""
        names: Any = getattr(self.instance, "nodes", range(self.tree.size))
        if not self.lists_rows:
            return dict(zip(names, self.answer.tolist()))
        return {names[row]: place for place, row in enumerate(self.answer.tolist())}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the answer, on new axes unless `ax` is given."""
        return self._drawn(self.task.plot, ax)

    def plot_schedule(self, ax: "Axes | None" = None) -> "Axes":
        """For routing: draw each vehicle's day, with its travel, waiting, service and windows."""
        return self._drawn(self._routing.plot_schedule, ax)

    def _drawn(self, draw: Callable[["Solution", "Axes"], None], ax: "Axes | None") -> "Axes":
        ax = ax or _new_figure().subplots()
        draw(self, ax)
        if not ax.get_title():
            title = f"{self.task.name}: cost {self.cost:.6g}{'' if self.valid else ', not valid'}"
            ax.set_title(title, parse_math=False)
        return ax

    def plot_levels(
        self, levels: Sequence[int] | None = None, figure: "Figure | None" = None
    ) -> "Figure":
        """Draw the cells of the tree's `levels`, by default up to four, beside the answer."""
        figure = figure or _new_figure()
        self.task.plot_levels(self, figure, None if levels is None else list(levels))
        return figure

    def plot_history(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cost by pass."""
        ax = ax or _new_figure().subplots()
        self.task.plot_history(self, ax)
        return ax

    def __repr__(self) -> str:
        answer, passes = self.answer, len(self.history) - 1
        facts = [f"cost {self.cost:.10g}", "valid" if self.valid else f"not valid: {self.problem}"]
        if passes > 0:
            facts[0] += f" (from {self.history[0]:.10g} in {passes} pass{'es' * (passes > 1)})"
        if self.weight_range:
            facts.append(self.weight_range)
        if has_routes(self.task):
            facts.insert(1, self.trips.summary)
        shown = [*map(str, answer[:_SHOWN].tolist()), *["..."] * (len(answer) > _SHOWN)]
        return (
            f"Solution of {self.task.name} for {self.tree.size:,} elements\n"
            f"  {', '.join(facts + ['refined'] * self.refined)}\n"
            f"  {len(answer):,} {'indices' if self.lists_rows else 'labels'}: {' '.join(shown)}"
        )


def _new_figure() -> "Figure":
    import matplotlib.pyplot as plt  # slow to load

    return plt.figure(layout="constrained")
