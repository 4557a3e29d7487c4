"""Labelling an instance that has groups, which no coarser level can express."""

import math
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from ...core.run import share_of
from ...data.cells import Elements
from ...io import models
from ...ops.segments import Segments, positions_of
from ...ops.shared import FREE, hashed
from .batch import with_part_bounds
from .coarsening import reseeded
from .cost_graph import CostGraph, Memberships, beyond
from .exchanges import Exchanges, needs_exchanges
from .refinement import Uncoarsening
from .refinement_network import RefinementNetwork
from .shared import COUNT_ROUNDING

# Projection onto the bounds of hard groups, for what the rounds left unmet.


#: Among moves that cost alike, chance decides, by this share of a cost.
_JITTER = 1e-3
#: How much more a group matters after each round that it stays out of bounds, give or take half.
_URGENCY = 0.5


def repaired(graph: CostGraph, labels: Tensor, rounds: int, deadline: float) -> Tensor:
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
        if turn == rounds or not bool(broken.any()) or time.monotonic() >= deadline:
            break
        chance = hashed(groups.instances.ranges(graph.seed) + (turn << 32))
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


# Labelling an instance that has groups. It is revised as it is, with no coarser levels.


#: The shipped model for groups.
SHIPPED = Path(__file__).parent / "weights" / "groups"
#: The rounds of the projection; fewer in training, and where exchanges follow.
_REPAIRS, _FEW_REPAIRS = 300, 12
#: Where exchanges follow, the network has this share of the time.
_NETWORK_SHARE = 0.15
#: Against a deadline, this share of the time is left to the projection.
_REPAIR_SHARE = 0.1
#: Among more than two parts, a pair has at least this many rounds.
_FEWEST_ROUNDS = 24


def counted(
    graph: CostGraph,
    uncoarsening: Uncoarsening,
    rounds: int,
    cycles: int,
    deadline: float,
    start: Tensor | None = None,
    repairs: bool = True,
) -> Tensor:
    """Return labels `[N]`. Two parts get one run of `rounds`; more share them out over `cycles`.

    They begin at `start` `[N]`, or else afresh. Without `repairs`, the projection only begins.
    """
    count, never = graph.parts.segments.sizes, torch.zeros_like(graph.is_local)
    parts = graph.instances.spread(count)
    labels = ((graph.noise(0) + 1) / 2 * parts).long().clamp(max=parts - 1)
    labels, is_fresh = labels if start is None else start, start is None
    if graph.pinned is not None:
        labels = labels.where(graph.pinned == FREE, graph.pinned)
    deadline = share_of(deadline, 1 - _REPAIR_SHARE)
    until = share_of(deadline, 0.5) if bool((count > 2).any()) else deadline
    labels = uncoarsening.revise(graph, labels, count == 2, never, until, rounds, is_fresh)
    rounds = max(math.ceil(rounds / max(cycles, 1) ** 2), _FEWEST_ROUNDS)
    for cycle in range(cycles):
        until = share_of(deadline, 1 / (cycles - cycle))
        labels = uncoarsening.revise(
            reseeded(graph, cycle), labels, count > 2, never, until, rounds
        )
    if repairs and not uncoarsening.run.training:
        return repaired(graph, labels, _REPAIRS, math.inf)
    return repaired(graph, labels, _FEW_REPAIRS, deadline)


def under_groups(
    graph: CostGraph,
    members: Sequence[Elements],
    uncoarsening: Uncoarsening,
    effort: float,
    length: tuple[int, int],
    deadline: float,
    old: Tensor | None = None,
) -> Tensor:
    """Return the network's labels `[N]`, or the `old` ones if better, after any exchanges.

    `members` are the graph's instances, and `length` has the usual rounds and cycles of `counted`.
    """
    terms = [with_part_bounds(seen, seen.groups()) for seen in members if seen.groups]
    is_searched = [
        not uncoarsening.run.training and needs_exchanges(own, seen.budget)
        for own, seen in zip(terms, members)
    ]
    until = share_of(deadline, _NETWORK_SHARE) if any(is_searched) else deadline
    # Among many labels, longer meetings of two at a time gain nothing that exchanges would not.
    is_brief = all(is_searched) and all(seen.budget > 2 for seen in members)
    rounds, cycles = math.ceil((1 if is_brief else effort) * length[0]), length[1]
    labels = counted(graph, uncoarsening, rounds, cycles, until, repairs=not all(is_searched))
    labels = labels if old is None else graph.better(labels, old)
    found, left = list(labels.cpu().split(graph.instances.sizes.tolist())), sum(is_searched)
    for number, seen in enumerate(members):
        if is_searched[number]:
            assert seen.costs and seen.constraints and seen.edge_index is not None
            until, left = share_of(deadline, 1 / left), left - 1
            problem = terms[number], seen.costs(), seen.edge_index, seen.constraints.pinned
            search = Exchanges((len(seen), seen.budget), *problem).search
            own = search(found[number].numpy(), int(graph.seed[number]), effort, until)
            found[number] = torch.from_numpy(own)
    return torch.cat(found).to(labels.device)


@cache
def shipped_network(device: torch.device) -> RefinementNetwork:
    """Return the shipped network, for groups that were found in a model's edge costs."""
    config, tensors = models.load(SHIPPED)
    with torch.inference_mode(False), torch.device("cpu"), torch.random.fork_rng([]):
        network = RefinementNetwork(config["settings"]["width"], counts=True)
        network.float().requires_grad_(False)
        network.load_state_dict({name: tensors[f"split.{name}"] for name in network.state_dict()})
        return network.to(device)
