"""Projections: meeting the bounds and the connectedness that refinement left unmet."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, minimum_spanning_tree
from torch import Tensor

from ...data.constraints import FREE
from ...ops.edges import handshakes
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed
from .cost_graph import CostGraph
from .shared import TINY

# Projection onto connected parts: a part keeps one piece, and its neighbours get the others.


#: The length of a step within the part, beside 1 for a step into another.
_OWN_LENGTH = 1e-3


def reconnected(graph: CostGraph, labels: Tensor) -> Tensor:
    """Return `labels` with stray pieces handed to the part to which they are most strongly tied.

    A part keeps its heaviest piece; if it has pins, their pieces, with paths between them. The
    bounds are left to revising.
    """
    if not bool(graph.parts.is_connected.any()):
        return labels
    part = graph.part_of(labels)
    offset, part = part - labels, part if graph.pinned is None else _bridged(graph, part)
    piece = graph.edges.pieces(part)
    is_stray = ~_is_kept(graph, part, piece) & graph.instances.spread(graph.parts.is_connected)
    count = graph.parts.segments.total
    while len(rows := positions_of(is_stray)):
        leaving, by_source = graph.edges.by_source.take(rows)
        target = graph.edges.target[leaving]
        ties = positions_of(~is_stray[target])
        if not len(ties):  # whole components are left
            break
        keys = by_source.spread(piece[rows])[ties] * count + part[target[ties]]
        keys, offer = keys.unique(return_inverse=True)
        strength = graph.cost.new_zeros(len(keys)).index_add_(0, offer, graph.cost[leaving[ties]])
        movers, offers = (keys // count).unique_consecutive(return_counts=True)
        taker = torch.full_like(part, -1)
        taker[movers] = keys[Segments(offers, len(keys)).argmax(strength)] % count
        is_moved = taker[piece] >= 0
        part, is_stray = taker[piece].where(is_moved, part), is_stray & ~is_moved
    return part - offset


def refilled(graph: CostGraph, labels: Tensor) -> Tensor:
    """Give each empty connected part a vertex to grow from: the loosest of the largest part."""
    parts, part = graph.parts.segments, graph.part_of(labels)
    offset, sizes = part - labels, part.bincount(minlength=parts.total)
    is_free = part >= 0 if graph.pinned is None else graph.pinned == FREE
    for empty in positions_of((sizes == 0) & parts.spread(graph.parts.is_connected)).tolist():
        giver = parts.argmax(sizes.double())[parts.index[empty]]
        if sizes[giver] > 1 and len(rows := positions_of(is_free & (part == giver))):
            part[rows[graph.edges.degree[rows].argmin()]] = empty
            sizes[giver] -= 1
    return part - offset


def _bridged(graph: CostGraph, part: Tensor) -> Tensor:
    """Join the pins of a part by shortest paths, which avoid other pins and earlier paths."""
    assert graph.pinned is not None
    pins = positions_of((graph.pinned != FREE) & graph.instances.spread(graph.parts.is_connected))
    if len(graph.edges.pieces(part)[pins].unique()) == len(part[pins].unique()):
        return part
    inputs = part.clone(), pins, graph.edges.target, graph.edges.by_source.ptr
    label, pin, target, first_edge = (each.numpy(force=True) for each in inputs)
    is_fixed = np.isin(np.arange(graph.size), pin)
    for own in np.flatnonzero(np.bincount(label[pin]) > 1):
        is_open = ~is_fixed | (label == own)
        length = np.where(label == own, _OWN_LENGTH, np.where(is_open, 1, np.inf))[target]
        first, *others = pin[label[pin] == own]
        matrix = csr_array((length, target, first_edge), (graph.size,) * 2)
        before = dijkstra(matrix, indices=first, return_predecessors=True)[1]
        for vertex in others:
            while (vertex := before[vertex]) >= 0:
                label[vertex], is_fixed[vertex] = own, True
    return torch.from_numpy(label).to(part.device)


def _is_kept(graph: CostGraph, part: Tensor, piece: Tensor) -> Tensor:
    """Return `[N]`: whether a vertex lies in a piece that its part keeps."""
    claim = graph.weight + TINY
    claim = torch.zeros_like(claim).index_add_(0, piece, claim)
    if graph.pinned is not None:
        claim[piece[positions_of(graph.pinned != FREE)]] = torch.inf
    best = claim.new_zeros(graph.parts.segments.total).scatter_reduce_(0, part, claim, "amax")
    is_best = claim == best[part]
    last = part.new_zeros(len(best)).scatter_reduce_(0, part, piece * is_best, "amax")
    return (piece == last[part]) | claim[piece].isinf()


# The last resort of the projection: packing an instance's vertices one by one, heaviest first.


#: Chooses a part, given how full each would be with the vertex, and how full it is bound to end.
#: Both are shares of what it may hold, in the load of which it has most.
_Choice = Callable[[np.ndarray, np.ndarray, int], int]
_MOST_VERTICES = 200_000


def packings(
    weights: np.ndarray, labels: np.ndarray, is_free: np.ndarray, high: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield labels for vertices of `weights` `[n, L]`, each further from `labels` than the last."""
    if is_free.sum() <= _MOST_VERTICES:
        for choice in (_staying, _emptiest, _fullest):
            yield _packed(weights, labels.copy(), is_free, high + TINY, choice)


def _packed(
    weights: np.ndarray, labels: np.ndarray, is_free: np.ndarray, high: np.ndarray, choice: _Choice
) -> np.ndarray:
    placed, waiting = np.zeros_like(high), np.zeros_like(high)
    np.add.at(placed, labels[~is_free], weights[~is_free])
    np.add.at(waiting, labels[is_free], weights[is_free])
    rows = np.flatnonzero(is_free)
    for row in rows[np.argsort(-weights[rows].max(1), kind="stable")]:
        waiting[labels[row]] -= weights[row]
        now = placed + weights[row]
        labels[row] = choice((now / high).max(1), ((now + waiting) / high).max(1), labels[row])
        placed[labels[row]] += weights[row]
    return labels


def _staying(now: np.ndarray, later: np.ndarray, own: int) -> int:
    """A vertex stays if it fits. Where it goes instead, lighter ones will make way."""
    if now[own] <= 1:
        return own
    return int(np.where(now <= 1, later, np.inf).argmin() if now.min() <= 1 else now.argmin())


def _emptiest(now: np.ndarray, later: np.ndarray, own: int) -> int:
    return own if now[own] == now.min() else int(now.argmin())


def _fullest(now: np.ndarray, later: np.ndarray, own: int) -> int:
    return int(np.where(now <= 1, now, -now).argmax())


# Projection onto the bounds of the parts' weights, for what revising left unmet.


_MOST_ROUNDS = 256


def projected(graph: CostGraph, labels: Tensor) -> Tensor:
    """Return `labels` with vertices moved out of heavy parts and into light ones, cheapest first.

    With uneven vertex weights this is bin packing, so it can fail; the task's check says so.
    Parts that must be connected are left as they are.
    """
    part = graph.part_of(labels)
    offset = part - labels
    is_free = (graph.weight > 0) & ~graph.instances.spread(graph.parts.is_connected)
    if graph.pinned is not None:
        is_free &= graph.pinned == FREE
    for _ in range(_MOST_ROUNDS):
        weights = graph.part_weights(part - offset)
        if not bool(((weights > graph.parts.high) | (weights < graph.parts.low)).any()):
            return part - offset
        rows, destination = _moves(graph, part, weights[:, 0], is_free)
        if not len(rows):
            break
        part[rows] = destination
    return _repacked(graph, part - offset, is_free)


def _moves(
    graph: CostGraph, part: Tensor, weights: Tensor, is_free: Tensor
) -> tuple[Tensor, Tensor]:
    """Return vertices and their new parts, such that no bound is broken that was met."""
    parts, low, high = graph.parts.segments, graph.parts.low[:, 0], graph.parts.high[:, 0]
    over, under = (weights - high).clamp(min=0), (low - weights).clamp(min=0)
    # Heavy parts are relieved first. Then any part with weight to spare fills the light ones.
    relieving = parts.spread(parts.sum(over) > 0)
    spare, room = weights - low, high - weights
    giving = over.where(relieving, spare * parts.spread(parts.sum(under) > 0))
    taking = room.where(relieving, under)

    # A vertex may go to a neighbour's part, or to the one that has its rank in need.
    rows = positions_of(is_free & (giving[part] > 0))
    leaving, by_source = graph.edges.by_source.take(rows)
    ranked = parts.descending(taking)
    takers = parts.sum(taking > 0).clamp(min=1)[graph.instances.index[rows]]
    first = parts.ptr[graph.instances.index[rows]]
    roomiest = ranked[first]
    fallback = ranked[first + (part[rows] - first) % takers]
    fallback = fallback.where(room[fallback] >= graph.weight[rows], roomiest)
    mover = torch.cat([by_source.spread(rows), rows])
    to = torch.cat([part[graph.edges.target[leaving]], fallback])
    keys, option = (mover * parts.total + to).unique(return_inverse=True)
    gain = graph.cost.new_zeros(len(keys)).index_add_(
        0, option[: len(leaving)], graph.cost[leaving]
    )
    mover, to = keys // parts.total, keys % parts.total
    if graph.node_cost is not None:
        first = parts.ptr[graph.instances.index[mover]]
        change = graph.node_cost[mover, part[mover] - first] - graph.node_cost[mover, to - first]
    else:
        change = 0 * gain
    held = gain.new_zeros(graph.size).index_add_(0, mover, gain * (to == part[mover]))
    gain, weight = (gain + change - held[mover]), graph.weight[mover]
    able = positions_of((to != part[mover]) & (taking[to] > 0) & (weight <= room[to]))
    mover, to, gain = mover[able], to[able], gain[able] / weight[able].float()

    best = _leading(mover, graph.size, gain, torch.ones_like(gain), gain.new_ones(graph.size))
    mover, to, gain = mover[best], to[best], gain[best]
    sent = _leading(part[mover], parts.total, gain, graph.weight[mover], giving, spare)
    mover, to, gain = mover[sent], to[sent], gain[sent]
    taken = _leading(to, parts.total, gain, graph.weight[mover], taking, room)
    return mover[taken], to[taken]


def _leading(
    group: Tensor,
    groups: int,
    gain: Tensor,
    weight: Tensor,
    goal: Tensor,
    limit: Tensor | None = None,
) -> Tensor:
    """Return each group's best entries, until their weight reaches `goal`, within any `limit`."""
    group, by_group = group.sort(stable=True)
    segments = Segments.of(group, groups)
    order = by_group[segments.descending(gain[by_group])]
    weight = weight[order].double()
    total = segments.cumsum(weight)
    wanted = total - weight < goal[group]
    return order[positions_of(wanted if limit is None else wanted & (total <= limit[group]))]


def _repacked(graph: CostGraph, labels: Tensor, is_free: Tensor) -> Tensor:
    """Give each instance that still fails the first packing that meets its bounds, if any does."""
    failing = (graph.excess(labels) > 0) & ~graph.parts.is_connected
    for instance in positions_of(failing).tolist():
        rows = slice(*graph.instances.ptr[instance : instance + 2].tolist())
        parts = slice(*graph.parts.segments.ptr[instance : instance + 2].tolist())
        inputs = graph.weights[rows], labels[rows], is_free[rows], graph.parts.high[parts]
        for packing in packings(*(each.numpy(force=True) for each in inputs)):
            packed = labels.clone()
            packed[rows] = torch.from_numpy(packing).to(labels.device)
            if graph.excess(packed)[instance] == 0:
                labels = packed
                break
    return labels


# Projection onto the bounds of connected parts, where revising their borders is stuck.
#
# Two parts are cut apart again at one edge of a random spanning tree, which leaves both connected.
# That is the step of ReCom (DeFord, Duchin and Solomon). It looks at the bounds, and not at the
# cost.


#: Added to the random length, from 1 to 3, of a cut edge: so a tree crosses the border seldom.
_CROSSING = 0.25
_ROUNDING = 1e-9


def recombined(graph: CostGraph, labels: Tensor, active: Tensor) -> Tensor:
    """Return labels that are no further from the bounds, for the `active` `[B]` instances."""
    part, held = graph.part_of(labels), graph.part_weights(labels)
    missed = _missed(graph, held, torch.arange(len(held), device=part.device))
    first, second = _pairs(graph, part, (missed > 0) & graph.parts.segments.spread(active))
    pair = part.new_full((len(held),), -1)
    pair[first] = pair[second] = torch.arange(len(first), device=part.device)
    ranked, rows = pair[part].sort(stable=True)
    rows, by_pair = rows[ranked >= 0], Segments.of(ranked[ranked >= 0], len(first))
    if not len(rows):
        return labels

    ends = by_pair.spread(first), by_pair.spread(second)
    is_second = part[rows] == ends[1]
    is_pinned = is_second & False if graph.pinned is None else graph.pinned[rows] >= 0
    kinds = torch.stack([~is_second, is_second], 1)
    own = torch.cat([kinds, kinds & is_pinned[:, None], graph.weights[rows]], 1)
    parent = _spanning_trees(graph, part, rows, by_pair)
    below = _subtree_sums(own, parent)
    above = by_pair.spread(by_pair.sum(own)) - below

    # A subtree may become the first part, or the second.
    misses, moves = [], []
    for one, other in (below, above), (above, below):
        miss = _missed(graph, one[:, 4:], ends[0]) + _missed(graph, other[:, 4:], ends[1])
        is_allowed = (parent < len(rows)) & (one[:, 3] + other[:, 2] == 0)
        misses.append(miss.where(is_allowed, torch.inf))
        moves.append(one[:, 1] + other[:, 0])
    options, miss = Segments(2 * by_pair.sizes), torch.stack(misses, 1).view(-1)
    least = options.min(miss)
    is_least = miss <= options.spread(least) * (1 + _ROUNDING)
    best = options.argmax(-torch.stack(moves, 1).view(-1).where(is_least, torch.inf))

    is_root = torch.zeros_like(is_second).index_fill_(0, best // 2, True)
    is_first = _descends(is_root, parent) == by_pair.spread(best % 2 == 0)
    is_taken = by_pair.spread(least <= (missed[first] + missed[second]) * (1 + _ROUNDING))
    moved = (ends[0].where(is_first, ends[1]) - part[rows]) * is_taken
    return labels.index_add(0, rows, moved)


def _missed(graph: CostGraph, weights: Tensor, parts: Tensor) -> Tensor:
    """Return the squared excess, so that sharing it with a neighbour counts as progress."""
    return (
        (weights - weights.clamp(graph.parts.low[parts], graph.parts.high[parts])).square().sum(1)
    )


def _pairs(graph: CostGraph, part: Tensor, is_out: Tensor) -> tuple[Tensor, Tensor]:
    """Return adjacent parts, each at most once, at or beside those that are out of bounds."""
    count, parts = len(is_out), graph.parts.segments
    a, b = graph.edges.by_source.spread(part), part[graph.edges.target]
    keys = (a * count + b)[positions_of(a < b)].unique()
    a, b = keys // count, keys % count
    is_near = is_out.index_fill(0, a[is_out[b]], True).index_fill_(0, b[is_out[a]], True)
    at = positions_of(is_near[a] | is_near[b])
    a, b, instance = a[at], b[at], parts.index[a[at]]
    chance = hashed(graph.seed[instance] + a - parts.ptr[instance] + ((b - a) << 32))
    met = handshakes(a, b, chance + (is_out[a] | is_out[b]), count)[0]
    return a[met], b[met]


def _spanning_trees(graph: CostGraph, part: Tensor, rows: Tensor, by_pair: Segments) -> Tensor:
    """Return each row's parent among `rows`; for a root, their number."""
    size, (u, v) = len(rows), graph.edges.among(rows, by_pair.index).index
    length = 2 + hashed(graph.keys(0, rows)[u] + ((rows[v] - rows[u]) << 32))
    length += _CROSSING * (part[rows[u]] != part[rows[v]])
    # The roots hang from one more vertex, by edges that are longer than any other.
    ends = torch.stack([u, v])[:, u < v].numpy(force=True)
    ends = np.hstack([ends, [np.arange(size), np.full(size, size)]])
    lengths = np.append(length[u < v].numpy(force=True), 4.0 + np.arange(size))
    matrix = coo_array((lengths, ends.astype(np.int32)), (size + 1,) * 2)  # SciPy 1.15 needs int32
    parent = breadth_first_order(minimum_spanning_tree(matrix), size, directed=False)[1]
    return torch.from_numpy(parent[:size]).to(rows)


def _jumps(parent: Tensor) -> list[Tensor]:
    """Return the ancestors 1, 2, 4 and so on levels up, with a last row for above the roots."""
    jumps, top = [torch.cat([parent, parent.new_full((1,), len(parent))])], len(parent)
    while bool((jumps[-1] < top).any()):
        jumps.append(jumps[-1][jumps[-1]])
    return jumps[:-1]


def _subtree_sums(values: Tensor, parent: Tensor) -> Tensor:
    sums = torch.cat([values, 0 * values[:1]])
    for ancestor in _jumps(parent):
        sums = sums.index_add(0, ancestor[:-1], sums[:-1])
    return sums[:-1]


def _descends(is_root: Tensor, parent: Tensor) -> Tensor:
    inside = torch.cat([is_root, is_root.new_zeros(1)])
    for ancestor in _jumps(parent):
        inside = inside | inside[ancestor]
    return inside[:-1]
