"""Projection onto the bounds of hard groups, for what the rounds left unmet."""

import torch
from torch import Tensor

from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import COUNT_ROUNDING, FREE
from ...ops.memberships import Memberships, beyond
from ...ops.noise import hashed
from ...ops.segments import Segments, positions_of

#: Among moves that cost alike, chance decides, by this share of a cost.
_JITTER = 1e-3
#: How much more a group matters after each round that it stays out of bounds, give or take half.
_URGENCY = 0.5


def repaired(graph: CostGraph, labels: Tensor, rounds: int) -> Tensor:
    """Return `labels` with members of broken groups moved, cheapest first for what they mend.

    A group that stays broken matters more with every round, until it is mended at another's
    expense. That can go on for ever: after `rounds`, the labels that came nearest are returned.
    """
    groups = graph.groups
    assert groups is not None
    urgency, best, least_broken = groups.is_hard.double(), labels, None
    for turn in range(rounds + 1):
        count = groups.counts(labels)
        missed = beyond(count, groups.least, groups.most) * groups.is_hard
        broken = groups.instances.sum(missed)
        if least_broken is not None:
            labels_of_best = labels.where(graph.instances.spread(broken < least_broken), best)
            best, broken = labels_of_best, broken.minimum(least_broken)
        least_broken = broken
        if turn == rounds or not bool(broken.any()):
            break
        chance = hashed(groups.instances.ranges(graph.salt) + (turn << 32))
        urgency = urgency + _URGENCY * (missed > 0) * (1 + chance / 2)
        mover, label = _offers(graph, groups, labels, count, missed > 0, turn)
        mover, label = _taken(graph, groups, labels, count, urgency, mover, label, turn)
        labels = labels.index_copy(0, mover, label)
    return best


def _offers(
    graph: CostGraph, groups: Memberships, labels: Tensor, count: Tensor, broken: Tensor, turn: int
) -> tuple[Tensor, Tensor]:
    """Return vertices, each with a label by which it would help a `broken` `[G]` group."""
    at = positions_of(broken.index_select(0, groups.group))
    mover, group, label = groups.by_vertex.index[at], groups.group[at], groups.label[at]
    should_count = (count[group] < groups.least[group]) == (groups.weight[at] > 0)
    parts = graph.parts.segments.sizes[graph.instances.index[mover]]
    chance = hashed(graph.keys(turn, mover)).abs()
    other = (label + 1 + (chance * (parts - 1)).long()) % parts
    helps = should_count != (labels[mover] == label)
    if graph.pinned is not None:
        helps &= graph.pinned[mover] == FREE
    most = int(parts.max()) if len(parts) else 1
    offers = (mover * most + label.where(should_count, other))[positions_of(helps)].unique()
    return offers // most, offers % most


def _taken(
    graph: CostGraph,
    groups: Memberships,
    labels: Tensor,
    count: Tensor,
    urgency: Tensor,
    mover: Tensor,
    label: Tensor,
    turn: int,
) -> tuple[Tensor, Tensor]:
    """Return the offers that mend more than they break, and that no better one makes needless."""
    at, by_offer = groups.by_vertex.take(mover)
    group, counted = groups.group[at], groups.label[at]
    joins, leaves = counted == by_offer.spread(label), counted == by_offer.spread(labels[mover])
    shifts = groups.weight[at] * (joins.double() - leaves.double())
    # A vertex may be in a group several times, with other labels.
    keys, merged = (by_offer.index * groups.instances.total + group).unique(return_inverse=True)
    shift = shifts.new_zeros(len(keys)).index_add_(0, merged, shifts)
    group = keys % groups.instances.total
    by_offer = Segments.of(keys // groups.instances.total, len(mover))

    now, least, most = count[group], groups.least[group], groups.most[group]
    worse = beyond(now + shift, least, most) - beyond(now, least, most)
    mended = -by_offer.sum(worse * urgency[group])
    price = by_offer.sum(worse * groups.price[group] * ~groups.is_hard[group])
    price += _price_of_moves(graph, labels, mover, label)
    price += _JITTER * (price.abs() + 1) * hashed(~graph.keys(turn, mover) + (label << 32))
    rank = (price / mended).where(mended > COUNT_ROUNDING, torch.inf).argsort(stable=True).argsort()

    # In each hard group, offers that shift its count one way go in order, while they are needed
    # or there is room.
    is_useful = mended > COUNT_ROUNDING
    at = positions_of(by_offer.spread(is_useful) & groups.is_hard[group] & (shift != 0))
    offer, is_up = by_offer.index[at], shift[at] > 0
    queue, order = ((2 * group[at] + is_up) * len(mover) + rank[offer]).sort()
    at, offer, is_up = at[order], offer[order], is_up[order]
    queues = Segments((queue // max(len(mover), 1)).unique_consecutive(return_counts=True)[1])
    size = shift[at].abs()
    before = queues.cumsum(size) - size
    needed = (least - now)[at].where(is_up, (now - most)[at])
    room = (most - now)[at].where(is_up, (now - least)[at])
    fits = (before < needed - COUNT_ROUNDING) | (
        (needed <= COUNT_ROUNDING) & (before + size <= room)
    )
    is_useful[offer[positions_of(~fits & (before > COUNT_ROUNDING))]] = False

    rank = rank.where(is_useful, len(rank))
    first = torch.full_like(labels, len(rank)).scatter_reduce_(0, mover, rank, "amin")
    taken = positions_of(is_useful & (rank == first[mover]))
    return mover[taken], label[taken]


def _price_of_moves(graph: CostGraph, labels: Tensor, mover: Tensor, label: Tensor) -> Tensor:
    """Return what each move, alone, adds to the costs of edges and vertices."""
    leaving, by_source = graph.edges.by_source.take(mover)
    theirs = labels[graph.edges.target[leaving]]
    cuts, joins = theirs == by_source.spread(labels[mover]), theirs == by_source.spread(label)
    price = by_source.sum(graph.cost[leaving] * (cuts.double() - joins.double()))
    if graph.node_cost is not None:
        price += graph.node_cost[mover, label] - graph.node_cost[mover, labels[mover]]
    return price
