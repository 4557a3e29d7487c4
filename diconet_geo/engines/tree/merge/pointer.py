"""The pointer merge: each cell's answer is a sequence of its children's survivors (3.8-3.14)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ....core.features import columns, end_gaps, squash
from ....core.layers import MASKED, Builder, Scorer, checked_scores
from ....core.merge import Answers, Merge, also_takes_forest
from ....core.options import Option
from ....core.pairs import Step
from ....core.run import Run
from ....core.teacher import Teacher
from ....data.cells import Cells
from ....data.hierarchy import Hierarchy
from ....data.scaling import center
from ....ops.segments import Segments, positions_of
from ....settings import Settings
from .walk import Candidates, note_pooled, walk_up
from .window import Window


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

    @also_takes_forest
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
