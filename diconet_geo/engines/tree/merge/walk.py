"""The walk from the leaves to the roots (3.4, 3.5), for any merge that keeps some elements."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ....core.merge import Answers
from ....data.hierarchy import Hierarchy
from ....ops.segments import Segments, positions_of


@dataclass(frozen=True)
class Candidates:
    """What `C` cells of one level choose from: the `M` survivors of their children.

    Attributes:
        cell, instance: `[C]`, the cells' numbers in the hierarchy, and their instances.
        elements: `[M]` numbers in the batch, grouped by `segments`.
        halves: the same in `2 C` groups: each cell's first child, and its others. A leaf's own
            elements are its first half.
    """

    level: int
    cell: Tensor
    instance: Tensor
    elements: Tensor
    segments: Segments
    halves: Segments


#: Returns the elements that the cells keep, in order, and their grouping by cell.
Keep = Callable[[Candidates], tuple[Tensor, Segments]]


def walk_up(
    hierarchy: Hierarchy, keep: Keep, in_blocks: bool = True, leaves: Keep | None = None
) -> Answers:
    """Return what the roots keep, calling `keep` once a level, and note each element's `reach`.

    With `in_blocks`, a level that is too large for a CPU's cache takes several calls. With
    `leaves`, that is called first, for the leaves of all levels at once, as if of the deepest.
    """
    start, parent = hierarchy.start, hierarchy.parent
    # A cell's survivors lie at the start of its range, and `kept` says how many they are.
    survivors, kept = hierarchy.order.clone(), hierarchy.count.clone()
    # A leaf counts as its own only child.
    below = positions_of(hierarchy.level > 0)
    is_leaf = torch.ones_like(start, dtype=torch.bool).index_fill_(0, parent[below], False)
    leaf = positions_of(is_leaf)
    child, above = torch.cat([below, leaf]), torch.cat([parent[below], leaf])
    child = child[(above * len(survivors) + start[child]).argsort(stable=True)]
    family = Segments(above.bincount(minlength=len(start)), len(child))

    def gather(level: int, cells: Tensor) -> Candidates:
        rows, siblings = family.take(cells)
        children = child[rows]
        by_child = Segments(kept[children])
        elements = survivors.index_select(0, by_child.ranges(start[children]))
        sizes, first = siblings.sum(by_child.sizes), by_child.sizes[siblings.ptr[:-1]]
        halves = Segments(torch.stack([first, sizes - first], 1).view(-1), by_child.total)
        segments = Segments(sizes, by_child.total)
        return Candidates(level, cells, hierarchy.batch[cells], elements, segments, halves)

    if leaves is None:
        stages = [(keep, level, cells) for level, cells in hierarchy.upwards()]
    else:
        stages = [(keep, level, cells) for level, cells in hierarchy.upwards(~is_leaf)]
        stages.insert(0, (leaves, stages[0][1] + 1 if stages else 0, leaf))
    for choose, level, cells in stages:
        whole = gather(level, cells)
        blocks = list(whole.segments.blocks()) if in_blocks else [cells]
        for block in blocks:
            candidates = whole if len(blocks) == 1 else gather(level, cells[block])
            elements, by_cell = choose(candidates)
            survivors[by_cell.ranges(start[candidates.cell])] = elements
            kept[candidates.cell] = by_cell.sizes
            hierarchy.reach[elements] = by_cell.spread(hierarchy.level[candidates.cell].int())
    roots = hierarchy.roots
    answers = Segments(kept[roots])
    return Answers(survivors[answers.ranges(start[roots])], answers)


def note_pooled(hierarchy: Hierarchy, cell: Tensor, embedding: Tensor) -> None:
    """Store the `embedding` `[C, H]` that a merge pooled for the cells `cell` `[C]`."""
    if "x" not in hierarchy:
        hierarchy.x = embedding.new_zeros(hierarchy.num_nodes, embedding.shape[1])
    hierarchy.x.index_copy_(0, cell, embedding.detach())
