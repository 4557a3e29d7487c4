"""The levels that a merge grew from the bottom, and the `Hierarchy` that they form."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.hierarchy import Hierarchy
from ..data.tree import UNCUT
from ..ops.nest import nest
from ..ops.segments import Segments, positions_of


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
