"""The interfaces of a split rule and of a merge, their options, and the levels that they grow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import torch
from torch import Tensor, nn

from ..data.cells import Cells
from ..data.hierarchy import UNCUT, Hierarchy
from ..ops.segments import Segments, nest, positions_of
from ..settings import Settings, checked
from .networks import Builder
from .run import Run

# Numbers that belong to the rule, merge or objective that reads them.


Value = TypeVar("Value", int, float, bool)


class Option(Generic[Value]):
    """A class attribute that reads its value from the part's `settings`.

    Users set it by name, as in `DiCoNet(task, margin=0.2)`, and it is saved with the model. One
    with no `default` is a field of `Settings`, which gives the default and the range.
    """

    def __init__(self, default: Value | None = None, low: int = 0, high: int | None = None) -> None:
        self.default: Value | None = default
        self.low, self.high = low, high

    def __set_name__(self, owner: type, name: str) -> None:
        if hasattr(Settings, name) != (self.default is None):
            raise TypeError(f"the option {name} must have a default, and a name not in Settings")
        self.name = name

    def __get__(self, part: Any, owner: type) -> Value:
        if part is None:
            return self  # type: ignore[return-value]
        if self.default is None:
            return getattr(part.settings, self.name)
        return part.settings.options.get(self.name, self.default)

    def checked(self, value: Any) -> Value:
        return checked(self.name, value, type(self.default), self.low, self.high)


def options_of(*parts: type) -> dict[str, Option]:
    """Return the options that `parts` declare and `Settings` has no field for."""
    members = {name: getattr(part, name, None) for part in parts for name in dir(part)}
    return {n: m for n, m in members.items() if isinstance(m, Option) and m.default is not None}


# The interface of a split rule, whichever way its hierarchy grows.


NO_SPLIT_NETWORK = "split= was given, but this recipe takes no split network"


class Rule(ABC):
    """The one interface of a room: build the networks, answer, and improve an answer."""

    #: Whether the rule brings its network, so that a user's `split=` has no place in it.
    owns_network = False
    #: Whether `revised` can start from an old answer, so that a pass need not start afresh.
    revises = False
    #: Whether the rule follows a guide's `Advice`. It then also defines `labelling`.
    takes_guide = False
    #: Whether level 1 of a solution's hierarchy is to be the parts of the final answer.
    shows_parts = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module | None:
        """Return the split network, if any: the user's `builder`'s, or else the rule's own."""

    @abstractmethod
    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        """Return the trees over the run's instances, with their leaves tagged."""

    def improver(self, merge: Any) -> Callable[..., Any] | None:
        """Return what builds this rule's own passes, from the arguments of a `Resplit`.

        The rule hands them itself and its `merge`, so a pass never asks what an engine is made of.
        A recipe asks for them by naming `RoomPasses`.
        """
        return None

    def revised(self, cells: Cells, run: Run, old: Tensor, *how: Any) -> Tensor:
        """Return labels `[M]` that are grown from `old` ones. Only a rule that `revises` can."""
        raise TypeError(f"{type(self).__name__} can only answer afresh")

    def labelling(self, run: Run, labels: int) -> Any:
        """Return the run's `Labelling`, with so many `labels` if the task leaves that open."""
        raise TypeError(f"{type(self).__name__} takes no guide")

    def within_parts(
        self, merge: Any, graph: Any, labels: Tensor, steering: tuple[Any, Any]
    ) -> tuple[list["Level"], Segments, Tensor]:
        """Return levels that join no two `labels`, the subtrees on top of them, and their labels.

        `graph` is that of `labelling`, and `steering` holds the keys and affinities of an `Advice`.
        """
        return [], graph.instances, labels

    def scores_at(self, roots: Cells, run: Run) -> Tensor | None:
        """Return the split network's scores for the first cut, if the rule has such."""
        return None

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        """Return `[N, H]`, to be pooled over the cells for which the merge made no embedding."""
        return roots.normalized.float()


class GrowingRule(Rule):
    """Labels a hierarchy that the merge grows from the bottom, with a network of its own."""

    owns_network = True

    @abstractmethod
    def network(self) -> nn.Module:
        """Build the split network."""

    @abstractmethod
    def grow(self, run: Run, merge: Any) -> Hierarchy:
        """Return the hierarchy that `merge` grew, with its leaves tagged."""

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module:
        if builder is not None:
            raise ValueError(NO_SPLIT_NETWORK)
        return self.network()

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        return self.grow(run, merge)


# The interface of a merge.


@dataclass(frozen=True)
class Answers:
    """Element numbers or labels `[K]`, grouped by instance."""

    values: Tensor
    segments: Segments


class Merge(nn.Module, ABC):
    """Turns a hierarchy into one answer per instance.

    `probe` is a sample instance from which to read the sizes of features. `scorer` builds the
    network that scores candidates.
    """

    #: Whether an answer lists elements, or labels every element.
    answer: Literal["indices", "labels"] = "indices"
    #: Whether the order of the listed elements matters; if not, they are returned ascending.
    ordered = True
    #: Whether the answer is the leaves tagged 1, so that a rule need not tell the others apart.
    collects = False
    #: Whether the merge can follow `run.rank`, as `Pairs` needs. The recipe has the objective.
    taught = False

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers: ...


def labelled(hierarchy: Hierarchy, run: Run, labels: Tensor) -> Answers:
    """Return the answers for `labels` `[N]` given in leaf order."""
    order = hierarchy.order
    return Answers(torch.empty_like(order).scatter_(0, order, labels), run.batch.instances)


# The levels that a merge grew from the bottom, and the `Hierarchy` that they form.


@dataclass(frozen=True)
class Level:
    """How the `N` subtrees of a level were joined into those of the next.

    Attributes:
        instances: the subtrees, grouped by instance.
        parent: `[N]`.
        active: `[B]`, the instances that were joined; the others went up unchanged.
        state: `[N, H]`, the subtrees' pooled embeddings, if the merge made any.
        flipped: `[N]`, in two-way labelling: whether a subtree takes its parent's other label.
    """

    instances: Segments
    parent: Tensor
    active: Tensor
    state: Tensor | None = None
    flipped: Tensor | None = None

    def taken(self, rows: Tensor) -> "Level":
        """Return the level with its subtrees in the order `rows` `[N]`, within their instances."""
        state = None if self.state is None else self.state[rows]
        return Level(self.instances, self.parent[rows], self.active, state)

    def hand_down(self, labels: Tensor) -> Tensor:
        """Return the subtrees' labels `[N]`, given those of their parents."""
        labels = labels.index_select(0, self.parent)
        return labels if self.flipped is None else labels ^ self.flipped


def hierarchy_of(levels: Sequence[Level], labels: Tensor) -> Hierarchy:
    """Return the trees whose leaves are the subtrees of the first level, tagged with `labels`.

    The parents of the last level are the roots.
    """
    top = levels[-1]
    counts = [torch.ones_like(labels)]
    sizes = [*(level.instances.total for level in levels[1:]), top.instances.count]
    for level, size in zip(levels, sizes):
        counts.append(labels.new_zeros(size).index_add_(0, level.parent, counts[-1]))

    cell = torch.arange(top.instances.count, device=labels.device)
    depth, total, start = torch.zeros_like(cell), len(cell), levels[0].instances.ptr[:-1]
    rows = [{"level": depth, "parent": cell, "start": start, "count": counts[-1], "batch": cell}]
    if top.state is not None:
        rows[0]["x"] = top.instances.mean(top.state)
    for level, count in zip(reversed(levels), reversed(counts[:-1])):
        start, depth = nest(level.parent, count, start), depth + level.active
        parent, instances = cell.index_select(0, level.parent), level.instances
        columns = {"level": instances.spread(depth), "parent": parent, "start": start}
        columns |= {"count": count, "batch": instances.index}
        if level.state is not None:
            columns["x"] = level.state
        if bool(level.active.all()):
            cell = torch.arange(total, total + instances.total, device=labels.device)
        else:  # a subtree that went up unchanged is the same cell as its parent
            born = positions_of(instances.spread(level.active))
            numbers = torch.arange(total, total + len(born), device=labels.device)
            cell = parent.index_copy(0, born, numbers)
            columns = {name: column.index_select(0, born) for name, column in columns.items()}
        rows.append(columns)
        total += len(columns["parent"])

    elements = torch.arange(len(labels), device=labels.device)
    return Hierarchy(
        order=torch.empty_like(start).scatter_(0, start, elements),
        tag=torch.empty_like(labels).scatter_(0, start, labels),
        reach=torch.full_like(start, UNCUT, dtype=torch.int32),
        num_nodes=total,
        **{name: torch.cat([columns[name] for columns in rows]) for name in rows[0]},
    )
