"""Our model of the hull with its merge, the paper's model, and the ablations of both."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Recipe, Settings, nn
from diconet_geo.core.networks import (
    GAIN_RATE,
    HALF_GAP_LOG,
    Scorer,
    Step,
    checked_scores,
    columns,
    end_gaps,
)
from diconet_geo.core.run import TIE
from diconet_geo.engines.tree.pointer import Encoded
from diconet_geo.engines.tree.splits import NoSplit, RandomSplit
from diconet_geo.ops.dispatch import arrays, runs_kernels
from diconet_geo.ops.segments import positions_of, sums_of
from diconet_geo.ops.shared import Weights
from diconet_geo.training import Loss, Objective, Pairs
from diconet_geo.training.objectives import Muon, mean_depth

# The pointer's turn feature, accurate enough to tell a tie from a near-tie.


#: Turns this close to the least are compared exactly. Those that are truly wider are shown this
#: far from it: the network has learnt the difference between a tie and a gap of that size.
DOUBTFUL, APART = 1e-10, 1e-3
#: Multiplying by this splits a float64 into halves whose products are exact.
_SPLITTER = 2.0**27 + 1
#: Each extraction sums the leading bits of 32 terms exactly, which takes this many spare bits.
_EXTRACTIONS, _HEADROOM = 4, 6
_MOST_COMPARISONS = 6
#: Between whole numbers up to this, rounding neither makes nor hides a tie.
_SMALL = 256


def turn_features(step: Step) -> Tensor:
    """The turn to each candidate and its distance, each against the other candidates'."""
    segments = step.segments
    turn, distance = turns(step)
    distance = distance.float()
    reach = distance / segments.spread(segments.max(distance) + 1e-30)
    return columns([*end_gaps(turn, segments), reach])


def turns(step: Step) -> tuple[Tensor, Tensor]:
    """Return `[M]` each: the turn to a candidate, which rises from 0 to 2, and its distance."""
    segments = step.segments
    ahead_x, ahead_y = (step.last - step.previous).T
    ahead_y = ahead_y - ((ahead_x == 0) & (ahead_y == 0)).double()  # downwards at the start
    ahead_x, ahead_y = segments.spread(ahead_x.contiguous()), segments.spread(ahead_y)
    x, y = (step.candidate - segments.spread(step.last)).T
    along, across = ahead_x * x + ahead_y * y, (ahead_x * y - ahead_y * x).abs_()
    turn = across.div_(along.abs().add_(across))
    turn = torch.where(along > 0, turn, 2 - turn).nan_to_num_(2.0)
    distance = x.abs().add_(y.abs())

    least = segments.min(turn)
    rows = positions_of(turn <= segments.spread(least + DOUBTFUL))
    if len(rows) > segments.count and not _are_small(
        step.candidate[rows], step.last, step.previous
    ):
        rivals = nn.Segments.of(segments.index[rows], segments.count)
        is_wider = _is_wider(step.candidate[rows], rivals.spread(step.last), distance[rows], rivals)
        turn[rows] = rivals.spread(least) + is_wider.double() * APART
    return turn, distance


def _are_small(*points: Tensor) -> bool:
    coordinates = torch.cat(points)
    return torch.equal(coordinates, coordinates.round().clamp(-_SMALL, _SMALL))


def _is_wider(points: Tensor, origin: Tensor, distance: Tensor, groups: nn.Segments) -> Tensor:
    """Return `[M]`: whether a point lies strictly left of its group's rightmost ray."""
    # The origin itself has no direction, so a group is measured against its farthest point.
    reference = groups.argmax(distance)
    for _ in range(_MOST_COMPARISONS):
        angle = cross(origin, groups.spread(points[reference]), points) / (
            distance + (distance == 0)
        )
        if not bool((angle < 0).any()):
            break
        reference = torch.where(groups.min(angle) < 0, groups.argmax(-angle), reference)
    return angle > 0


def cross(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return `[M]`: the cross product of `b - a` and `c - a`, with its sign exact."""
    u, v = _difference(torch.stack([b, c]), a)
    terms = torch.cat([u[:, 0, :, None] * v[:, 1, None], -u[:, 1, :, None] * v[:, 0, None]], 1)
    terms, total = terms.flatten(1), torch.zeros_like(a[:, 0])
    for _ in range(_EXTRACTIONS):
        exponent = terms.abs().amax(1, keepdim=True).frexp().exponent + _HEADROOM
        anchor = exponent.double().exp2()
        leading = (terms + anchor) - anchor
        terms, total = terms - leading, total + leading.sum(1)
    return total


def _difference(x: Tensor, y: Tensor) -> Tensor:
    """Return `[..., 4]` numbers of at most 26 bits whose sum is exactly `x - y`."""
    rounded = x - y
    taken = x - rounded
    parts = torch.stack([rounded, (x - (rounded + taken)) + (taken - y)], -1)
    scaled = parts * _SPLITTER
    high = scaled - (scaled - parts)
    return torch.cat([high, parts - high], -1)


# Handing the pointer's weights to the kernels of `Splice`.


def has_kernels(merge: nn.Cycle, run: nn.Run) -> bool:
    """Return whether these are greedy picks by our own network, from our own features."""
    return (
        runs_kernels(run.batch.values)
        and not torch.is_grad_enabled()
        and run.task.pair_features is turn_features
        and type(merge.relation) is Scorer
        and not merge.window
        and run.rank is None
        and run.merge_chooser.temperature is None
    )


def wrapped(
    merge: nn.Cycle, candidates: nn.Candidates, seen: Encoded, run: nn.Run
) -> tuple[Tensor, nn.Segments]:
    """Return what `Cycle` keeps of each cell, in order."""
    from .kernels import wrap

    gru = merge.decoder.state_dict()
    parts = [torch.cat([gru[f"weight_{n}"].T, gru[f"bias_{n}"][None]]) for n in ("ih", "hh")]
    cells = candidates.segments.ptr, seen.values, seen.normalized, seen.keys, seen.state
    networks = _weights(merge.opening), _weights(merge.relation), *arrays(torch.stack(parts))
    found = wrap(*arrays(*cells), *networks, _scales(), min(run.limits.work, 2**62))
    slots, sizes, work = map(torch.from_numpy, found)
    run.note_work(candidates.instance, work, int(work.sum()))
    return candidates.elements[slots], nn.Segments(sizes, len(slots))


def spliced(
    merge: nn.Cycle,
    chains: tuple[Tensor, Tensor, Tensor],
    candidates: nn.Candidates,
    values: Tensor,
    attention: Tensor,
    run: nn.Run,
) -> list[Tensor]:
    """Return the `chains`, which are used up, without the positions that pointers pass over."""
    from .kernels import splice

    own, network = arrays(*chains), _weights(merge.relation)
    left, work = splice(*own, *arrays(values, attention), network, _scales(), len(candidates.cell))
    run.note_work(candidates.instance, torch.from_numpy(work), int(work.sum()))
    return [torch.from_numpy(each[:left]) for each in own]


def _weights(scorer: Any) -> Weights:
    """The readout's bias changes no pick."""
    first = torch.cat([scorer.hidden.weight.T, scorer.hidden.bias[None]])
    heads = scorer.readout.linear.weight * (GAIN_RATE * scorer.readout.log_gain).exp()
    return Weights(*arrays(first, heads))


def _scales() -> Any:
    from .kernels import Scales

    return Scales(TIE, float(HALF_GAP_LOG), DOUBTFUL, APART)


# The merge of two hulls that points only where the answer may leave one for the other.


class _Chains(NamedTuple):
    """The lower and the upper side of each cell, as `K` positions in order along x.

    Attributes:
        slot: `[K]`, the candidate at each position.
        chain: `[K]` ascending: twice the cell, plus 1 on the upper side. Spent positions come last.
        is_open: `[K]`, whether the link to the next position is new, and not yet looked at.
    """

    slot: Tensor
    chain: Tensor
    is_open: Tensor


class Splice(nn.Cycle):
    """Leaves are walked round, as in `Cycle`. Above them, the children's own order is kept.

    Both children are cut into a lower and an upper chain, and like chains are interleaved by x.
    Where a chain passes from one child to the other, the pointer looks both ways from that link,
    and what it points past is dropped. The runs between are never walked.

    It is the same pointer as in the leaves, so training walks every cell, which teaches it more.
    """

    def forward(self, hierarchy: nn.Hierarchy, run: nn.Run) -> nn.Answers:
        if run.training:
            return super().forward(hierarchy, run)
        return nn.walk_up(
            hierarchy,
            lambda candidates: self._splice(candidates, hierarchy, run),
            leaves=lambda candidates: self._decode(candidates, hierarchy, run),
        )

    def _decode(
        self, candidates: nn.Candidates, hierarchy: nn.Hierarchy, run: nn.Run
    ) -> tuple[Tensor, nn.Segments]:
        if has_kernels(self, run):
            return wrapped(self, candidates, self._encode(candidates, hierarchy, run), run)
        return super()._decode(candidates, hierarchy, run)

    def _splice(
        self, candidates: nn.Candidates, hierarchy: nn.Hierarchy, run: nn.Run
    ) -> tuple[Tensor, nn.Segments]:
        cells, seen = candidates.segments, self._encode(candidates, hierarchy, run)
        attention = (seen.keys * cells.spread(seen.state)).mean(1)
        chains, spent = _interleaved(seen.values, candidates), 2 * cells.count
        if has_kernels(self, run):
            chains = _Chains(*spliced(self, chains, candidates, seen.values, attention, run))
        else:
            while (skipped := self._skipped(chains, seen, attention, candidates, run)) is not None:
                order = skipped.argsort(stable=True)
                chain = chains.chain.masked_fill(skipped, spent)[order]
                is_new = skipped.roll(-1)[order] & (chain == chain.roll(-1)) & (chain < spent)
                chains = _Chains(chains.slot[order], chain, is_new)

        # The two chains share their ends.
        is_lower = (chains.chain < spent) & (chains.chain % 2 == 0)
        on_lower = torch.zeros_like(candidates.elements).index_add_(0, chains.slot, is_lower.long())
        kept = positions_of(is_lower | ((chains.chain < spent) & (on_lower[chains.slot] == 0)))
        by_cell = nn.Segments.of(chains.chain[kept] // 2, cells.count)
        return candidates.elements[chains.slot[kept]], by_cell

    def _skipped(
        self,
        chains: _Chains,
        seen: Encoded,
        attention: Tensor,
        candidates: nn.Candidates,
        run: nn.Run,
    ) -> Tensor | None:
        """Return `[K]`: the positions that a pointer passes over; `None` if no link is open."""
        origin, way, options = _pointers(chains)
        if not options.count:
            return None
        distance = options.ranges(torch.ones_like(origin))
        position = options.spread(origin) + distance * options.spread(way)
        slot, cell = chains.slot[position], chains.chain[origin] // 2
        # Turned and mirrored, every pointer looks along a lower chain to the right.
        up = 1 - 2 * (chains.chain[origin] % 2)
        frame = torch.stack([up * way, up], 1)
        last = seen.values[chains.slot[origin]] * frame
        points = seen.values.index_select(0, slot) * options.spread(frame)
        view = Step(points, options, last, last, seen.mean[cell] * frame, seen.scale[cell])

        owner = candidates.instance[cell]
        run.note_work(owner, options.sizes, options.total)
        x = torch.constant_pad_nd(run.task.pair_features(view), (0, 1))  # no pick closes a cycle
        scores = checked_scores(self.relation(x, options.index), len(x), "merge")
        picks = run.merge_chooser.pick(scores + attention[slot], options, owner)
        is_passed = distance < options.spread(distance[picks])
        return torch.zeros_like(chains.slot).index_add_(0, position, is_passed.long()) > 0


def _interleaved(points: Tensor, candidates: nn.Candidates) -> _Chains:
    """A child's lower chain starts at its lowest (x, y), and its upper chain at its highest."""
    cell, children, size = candidates.segments.index, candidates.halves, len(points)
    order = points[:, 1].argsort(stable=True)
    order = order[points[order, 0].argsort(stable=True)]
    slot = torch.arange(size, device=points.device)
    rank = torch.empty_like(order).scatter_(0, order, slot)
    low, top = (children.spread(children.argmax(sign * rank.double())) for sign in (-1, 1))
    length = children.spread(children.sizes)
    place, top = (slot - low) % length, (top - low) % length
    spent = 2 * candidates.segments.count
    lower = (2 * cell).masked_fill(place > top, spent)
    upper = (2 * cell + 1).masked_fill((place < top) & (place > 0), spent)
    key = torch.cat([lower * size + rank, upper * size + size - 1 - rank])
    # Only a child's two ends are on both of its chains.
    key, order = (each[: size + 2 * children.count + 1] for each in key.sort())
    slot, chain = order % size, key // size
    child = children.index[slot]
    return _Chains(
        slot, chain, (child != child.roll(-1)) & (chain == chain.roll(-1)) & (chain < spent)
    )


def _pointers(chains: _Chains) -> tuple[Tensor, Tensor, nn.Segments]:
    """Return each pointer's position, its way (1 or -1), and how many positions it sees that way.

    From an open link, a pointer sees the next run, and one position beyond it.
    """
    chain, is_open = chains.chain, chains.is_open
    position = torch.arange(len(chain), device=chain.device)
    run = torch.constant_pad_nd((is_open | (chain != chain.roll(-1))).cumsum(0), (1, -1))
    after = torch.searchsorted(run, run + 1, right=True) + 1
    ahead = after.minimum(torch.searchsorted(chain, chain, right=True)) - position - 1
    before = torch.searchsorted(run, run) - 1
    behind = position + 1 - before.maximum(torch.searchsorted(chain, chain))
    links, total = sums_of(is_open, (ahead + behind) * is_open)
    link = positions_of(is_open, links)
    way = torch.ones_like(link)
    sizes = nn.Segments(torch.cat([ahead[link], behind[link]]), total)
    return torch.cat([link, link + 1]), torch.cat([way, -way]), sizes


# Teaching the paper's merge in every cell, and not through the root alone.


#: Breaks ties, and keeps rounding from turning no turn into a full one.
_NUDGE = 1e-9


class CellPairs(Objective):
    """Each cell learns its own hull, given its children's. The split is held as it is.

    That is more supervision than the paper's, which knows only the root's target. But nothing has
    to be generated, and every merge of a tree is a lesson.
    """

    taught = True
    merge_optimizer = Muon

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, merge = self.engine, self.engine.merge
        assert isinstance(merge, nn.Product)
        run = engine.begin(seen, self.seeds(len(seen)), training=True, progress=progress)
        with torch.no_grad():
            hierarchy = engine.rule.build_hierarchy(run, merge)
        loss = merge.teach_cells(hierarchy, run, _hulls) / len(seen)
        return Loss(loss, loss.detach(), 0 * loss.detach(), mean_depth(hierarchy, len(seen)))


def _hulls(points: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Label padded cells `[C, L, 2]` by gift wrapping: the vertices `[C, S]`, and how many."""
    (x, y), cell = points.double().unbind(2), torch.arange(len(points), device=points.device)
    first = (x + _NUDGE * y).masked_fill(~real, math.inf).argmin(1)
    picks, lengths, heading = (
        [first],
        torch.ones_like(first),
        torch.full_like(x[:, 0], -math.pi / 2),
    )
    is_open = real.sum(1) > 1
    while len(picks) < points.shape[1] and bool(is_open.any()):
        dx, dy = x - x[cell, picks[-1], None], y - y[cell, picks[-1], None]
        angle, distance = dy.atan2(dx), dx.hypot(dy)
        turn = (angle - heading[:, None] + _NUDGE) % math.tau - _NUDGE * distance
        pick = turn.masked_fill(~real | (distance == 0), math.inf).argmin(1)
        is_open &= (x[cell, pick] != x[cell, first]) | (y[cell, pick] != y[cell, first])
        picks.append(pick)
        heading, lengths = angle[cell, pick], lengths + is_open
    return torch.stack(picks, 1)[:, : int(lengths.max())], lengths


# Our model of the hull, the paper's, and the ablations of both.


Sampler = Callable[[int, np.random.Generator], np.ndarray]

_SHIPPED_PAPER = Path(__file__).parent / "weights" / "paper"
_OURS = Settings(
    layers=1,
    leaf_size=256,
    training_leaf_size=16,
    min_size=3,
    rollouts=4,
    steps=1200,
    lr=1e-2,
    balance=5.0,
    work=1.0,
)
_PAPER_SMALL = Settings(
    width=15,
    layers=5,
    merge_width=48,
    leaf_size=12,
    training_leaf_size=12,
    min_size=5,
    batch_size=24,
    rollouts=2,
    steps=10000,
    lr=6e-3,
    rmsprop=True,
    split_lr_factor=0.3,
    balance=10.0,
    warmup=0.1,
)
_PAPER = _PAPER_SMALL.updated(merge_width=96, steps=4000, lr=1e-2, split_lr_factor=0.18, quantize=0)
_PAPER_CELLS = _PAPER.updated(
    min_size=25, batch_size=40, rollouts=1, steps=12000, lr=4e-3, warmup=0
)
#: Only the root's merge learns, so this share of the instances is as small as a leaf.
_LEAF_SHARE = 0.25
#: The range of the beta distribution's shape: 1 is uniform, and less crowds the border.
_BORDER_SHAPES, _CELL_SHAPES = (0.3, 1.1), (0.55, 1.05)


class _PairsByMuon(Pairs):
    merge_optimizer = Muon


def all_recipes(uniform: Sampler) -> dict[str, Recipe]:
    walk = Recipe(nn.Binary, nn.Cycle, _OURS)
    small = Recipe(nn.Set2Set, nn.Product, _PAPER_SMALL, uniform)
    return {
        "default": Recipe(nn.Binary, Splice, _OURS),
        "walk": walk,
        **_ablations(walk, ""),
        "paper": Recipe(nn.Set2Set, nn.Product, _PAPER, _near_the_border, _PairsByMuon),
        "paper_cells": Recipe(
            nn.Set2Set, nn.Product, _PAPER_CELLS, _for_cells, CellPairs, starts_from=_SHIPPED_PAPER
        ),
        "paper_small": small,
        **_ablations(small, "paper_"),
    }


def _ablations(whole: Recipe, prefix: str) -> dict[str, Recipe]:
    settings = whole.settings
    # With no split to learn, the rollouts of one instance give way to more instances.
    single = settings.updated(batch_size=settings.batch_size * settings.rollouts, rollouts=1)
    return {
        f"{prefix}no_regularizer": replace(whole, settings=settings.updated(balance=0)),
        f"{prefix}random_split": replace(whole, rule=RandomSplit, settings=single),
        f"{prefix}flat": replace(whole, rule=NoSplit, settings=single),
    }


def _near_the_border(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return few points that pose the close calls of many."""
    if rng.random() < _LEAF_SHARE:
        size = int(rng.integers(4, _PAPER.leaf_size + 1))
    shape = rng.uniform(*_BORDER_SHAPES)
    return rng.beta(shape, shape, (size, 2))


def _for_cells(size: int, rng: np.random.Generator) -> np.ndarray:
    shape = rng.uniform(*_CELL_SHAPES)
    return rng.beta(shape, shape, (size, 2))
