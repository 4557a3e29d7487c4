"""The pointer merge: each cell's answer is a sequence of its children's survivors (3.4-3.14)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...core.networks import (
    MASKED,
    Builder,
    Scorer,
    Step,
    checked_scores,
    columns,
    end_gaps,
    squash,
)
from ...core.parts import Answers, Merge, Option
from ...core.run import Run, Teacher
from ...data.cells import Cells, center
from ...data.hierarchy import Hierarchy
from ...ops.segments import Segments, positions_of
from ...settings import Settings

# The walk from the leaves to the roots (3.4, 3.5), for any merge that keeps some elements.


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


# The candidates of an ordering that looks only a few elements ahead (3.4.3).


class Window:
    """The first `size` survivors of each child that are not picked yet."""

    def __init__(self, children: Segments, size: int) -> None:
        self.children = children
        self.shown = Segments(children.sizes.clamp(max=size))
        self.next = children.ptr[:-1] + self.shown.sizes

    def opening(self) -> tuple[Tensor, Segments]:
        cells = Segments(self.shown.sizes.view(-1, 2).sum(1), self.shown.total)
        return self.shown.ranges(self.children.ptr[:-1]), cells

    def follow(self, picked: Tensor) -> tuple[Tensor, Tensor]:
        """Return the candidate `[C]` that replaces each pick, and whether there is one."""
        child = self.children.index[picked]
        following = self.next[child]
        self.next[child] = following + 1
        return following, following < self.children.ptr[child + 1]


# The pointer merge: each cell's answer is a sequence of its children's survivors (3.8-3.14).


class Encoded(NamedTuple):
    """The `M` candidates' values and keys, and each cell's frame and first decoder state."""

    values: Tensor
    normalized: Tensor
    keys: Tensor
    mean: Tensor
    scale: Tensor
    state: Tensor


@dataclass
class _Decoders:
    """The `C` decoders still running. `slots` `[M]` are their candidates, grouped by decoder."""

    slots: Tensor
    segments: Segments
    cell: Tensor
    state: Tensor
    first: Tensor
    last: Tensor
    previous: Tensor


class _Tanh(nn.Module):
    """By way of the sigmoid, which on some CPUs is several times faster."""

    def forward(self, x: Tensor) -> Tensor:
        return (2 * x).sigmoid_().mul(2).sub_(1)


class Select(Merge):
    """Points at survivors one by one, until it chooses to stop.

    A decoder starts from the pooled embeddings of the cell's two children. A candidate's score is
    its attention (3.9) plus a network's view of it from the last pick.
    """

    taught = True
    #: Whether pointing at the first pick again is what ends the sequence.
    cyclic = False
    #: Whether every element is in the answer.
    complete = False
    pooled = Option[bool]()
    window = Option[int]()

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        width, values = settings.merge_width, probe.values
        dimension, one = values.shape[1], values[:1]
        pair = run.task.pair_features(Step(values, probe.segments, one, one, one, 0 * one + 1))
        self.embed = nn.Sequential(nn.Linear(dimension, width), _Tanh())
        self.start = nn.Linear(2 * width, width)
        self.decoder = nn.GRUCell(width, width)
        self.opening = Scorer(3 * dimension, width)
        self.relation = scorer(pair.shape[1] + self.cyclic)
        self.stop = None if self.cyclic or self.complete else Scorer(width, width)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return walk_up(hierarchy, lambda candidates: self._decode(candidates, hierarchy, run))

    def _encode(self, candidates: Candidates, hierarchy: Hierarchy, run: Run) -> Encoded:
        cells, children = candidates.segments, candidates.halves
        values = run.batch.local_values(candidates.elements, cells)
        centered = center(values, cells)
        scale = cells.mean(centered.abs())
        scale = scale + (scale == 0)
        normalized = squash(centered / cells.spread(scale))
        keys = self.embed(normalized)
        pooled = children.mean(keys).view(cells.count, 2, -1) * self.pooled
        share = children.sizes.view(-1, 2, 1) / cells.divisor.unsqueeze(2)
        note_pooled(hierarchy, candidates.cell, (pooled.detach() * share.float()).sum(1))
        state = self.start(pooled.flatten(1)).tanh()
        return Encoded(values, normalized, keys, cells.mean(values), scale, state)

    def _decode(
        self, candidates: Candidates, hierarchy: Hierarchy, run: Run
    ) -> tuple[Tensor, Segments]:
        """Return the elements that `C` cells keep, in order."""
        elements, cells, children = candidates.elements, candidates.segments, candidates.halves
        instance, root = candidates.instance, candidates.level == 0
        values, normalized, keys, mean, scale, state = self._encode(candidates, hierarchy, run)

        teacher = None
        if run.rank is not None:
            teacher = Teacher(run, run.rank[elements], cells, instance, root or self.complete)
        window = Window(children, self.window) if self.window else None
        slots, segments = window.opening() if window else (cells.ranges(cells.ptr[:-1]), cells)
        cell = torch.arange(cells.count, device=elements.device)
        live = _Decoders(slots, segments, cell, state, cell, cell, cell)
        turn = torch.full_like(elements, -1)

        step = 0
        while live.segments.count:
            slots, segments, owner = live.slots, live.segments, instance[live.cell]
            run.note_work(owner, segments.sizes, segments.total)
            candidate = values.index_select(0, slots)
            if step == 0:
                gaps = [gap for x in candidate.unbind(1) for gap in end_gaps(x, segments)]
                scores = self.opening(torch.cat([normalized[slots], columns(gaps)], 1))
            else:
                frame = (
                    values[live.last],
                    values[live.previous],
                    mean[live.cell],
                    scale[live.cell],
                )
                scores = self._relate(Step(candidate, segments, *frame), live, step, run)
            attention = keys.index_select(0, slots).mul_(segments.spread(live.state))
            scores = scores + attention.sum(1) / keys.shape[1]

            # Only the root may come out empty, so that every inner cell has a candidate.
            stop = self.stop(live.state) if self.stop is not None and (step or root) else None
            picks, stopped = _choose(scores, stop, live, owner, run, teacher)
            picked = slots[picks]
            if self.cyclic and step:
                stopped = picked == live.first
            turn[picked] = torch.where(stopped, turn[picked], step)
            live = self._advance(live, picks, stopped, keys, step, window)
            step += 1

        if teacher is not None:
            turn = teacher.finish(turn, step)
        kept = positions_of(turn >= 0)
        kept = kept[(cells.index[kept] * (step + 1) + turn[kept]).argsort(stable=True)]
        return elements[kept], Segments(cells.sum(turn >= 0), len(kept))

    def _relate(self, view: Step, live: _Decoders, step: int, run: Run) -> Tensor:
        """Return the scores `[M]` of the candidates as seen from the last pick."""
        x = run.task.pair_features(view)
        if self.cyclic:
            closes = live.slots == live.segments.spread(live.first)
            x = torch.cat([x.T, closes.unsqueeze(0)]).T
        scores = checked_scores(self.relation(x, live.segments.index), len(x), "merge")
        return scores.masked_fill(closes, MASKED) if self.cyclic and step == 1 else scores

    def _advance(
        self,
        live: _Decoders,
        picks: Tensor,
        stopped: Tensor,
        keys: Tensor,
        step: int,
        window: Window | None,
    ) -> _Decoders:
        """Retire the picks, drop the finished decoders, and feed the others their pick."""
        slots, sizes, picked = live.slots, live.segments.sizes, live.slots[picks]
        stays = torch.zeros_like(stopped)
        if self.cyclic and step == 0:
            stays = sizes > 1
        elif window is not None:
            following, stays = window.follow(picked)
            slots = slots.index_put((picks,), following)
        sizes = sizes - (~stays).long()
        running = ~stopped & (sizes > 0)
        keep = live.segments.spread(running).clone()
        keep[picks] = stays & running
        slots = slots.index_select(0, positions_of(keep))
        on = positions_of(running)
        picked = picked[on]
        return _Decoders(
            slots if window is None else slots.sort().values,
            Segments(sizes[on], len(slots)),
            live.cell[on],
            self.decoder(keys[picked], live.state[on]),
            live.first[on] if step else picked,
            picked,
            live.last[on] if step else picked,
        )


class Subset(Select):
    """A selection whose order does not matter: any target not yet picked is a right pick."""

    ordered = False


class Cycle(Select):
    """A closed sequence, such as a hull."""

    cyclic = True


class Order(Select):
    """A permutation. With `window`, only the next few of each child are candidates (3.4.3)."""

    complete = True


def _choose(
    scores: Tensor,
    stop: Tensor | None,
    live: _Decoders,
    owner: Tensor,
    run: Run,
    teacher: Teacher | None,
) -> tuple[Tensor, Tensor]:
    """Return each decoder's pick `[C]`, a position in `scores`, and whether it stopped instead."""
    options, slots = live.segments, live.slots
    if stop is not None:  # one more option at the end of each group, with slot -1
        options = Segments(options.sizes + 1, options.total + options.count)
        places = live.segments.ranges(options.ptr[:-1])
        scores = options.spread(stop).index_put((places,), scores)
        slots = torch.full_like(options.index, -1).index_put_((places,), slots)
    if teacher is None:
        picks = run.merge_chooser.pick(scores, options, owner)
    else:
        picks = teacher.pick(scores, options, slots, owner)
    stopped = slots[picks] < 0
    return picks - options.ptr[:-1] + live.segments.ptr[:-1] - stopped.long(), stopped
