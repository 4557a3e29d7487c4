"""The merge of two hulls that points only where the answer may leave one for the other."""

from typing import NamedTuple

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.core.layers import checked_scores
from diconet_geo.engines.tree.merge.pointer import Encoded
from diconet_geo.ops.segments import sums_of

from . import compiled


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
        if compiled.has_kernels(self, run):
            return compiled.wrapped(self, candidates, self._encode(candidates, hierarchy, run), run)
        return super()._decode(candidates, hierarchy, run)

    def _splice(
        self, candidates: nn.Candidates, hierarchy: nn.Hierarchy, run: nn.Run
    ) -> tuple[Tensor, nn.Segments]:
        cells, seen = candidates.segments, self._encode(candidates, hierarchy, run)
        attention = (seen.keys * cells.spread(seen.state)).mean(1)
        chains, spent = _interleaved(seen.values, candidates), 2 * cells.count
        if compiled.has_kernels(self, run):
            chains = _Chains(
                *compiled.spliced(self, chains, candidates, seen.values, attention, run)
            )
        else:
            while (skipped := self._skipped(chains, seen, attention, candidates, run)) is not None:
                order = skipped.argsort(stable=True)
                chain = chains.chain.masked_fill(skipped, spent)[order]
                is_new = skipped.roll(-1)[order] & (chain == chain.roll(-1)) & (chain < spent)
                chains = _Chains(chains.slot[order], chain, is_new)

        # The two chains share their ends.
        is_lower = (chains.chain < spent) & (chains.chain % 2 == 0)
        on_lower = torch.zeros_like(candidates.elements).index_add_(0, chains.slot, is_lower.long())
        kept = nn.positions_of(is_lower | ((chains.chain < spent) & (on_lower[chains.slot] == 0)))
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
        view = nn.Step(points, options, last, last, seen.mean[cell] * frame, seen.scale[cell])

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
    link = nn.positions_of(is_open, links)
    way = torch.ones_like(link)
    sizes = nn.Segments(torch.cat([ahead[link], behind[link]]), total)
    return torch.cat([link, link + 1]), torch.cat([way, -way]), sizes
