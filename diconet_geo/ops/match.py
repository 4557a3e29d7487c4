"""Matching: a network scores the links of a level, and its subtrees point along them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from .cost_graph import CostGraph
from .dispatch import arrays, runs_kernels, side_by_side
from .kernels.shared import (
    FREE,
    HANDSHAKES,
    HEAVY,
    LEAST_RATIO,
    LINK_STAGE,
    PROBES,
    TINY,
    LinkWeights,
)
from .noise import hashed
from .pointing import handshakes
from .segments import Segments, positions_of

_NONE_KEPT = np.zeros((0, 0), np.int64)


def match(
    graph: CostGraph, network: LinkWeights, active: Tensor, kept: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Choose which vertices of the `active` `[B]` instances join.

    Each column of `kept` `[N, J]` is a labelling that the joins must leave possible. Returns each
    vertex's leader `[N]`; whether it takes the leader's other label, if any does; and the number
    of links scored `[B]`.
    """
    if not runs_kernels(graph.cost):
        return _twin(graph, network, active, kept)
    from .kernels import match as kernel

    leader, flipped = np.empty(graph.size, np.int64), np.zeros(graph.size, bool)
    scored = np.zeros(len(active), np.int64)
    inputs = LinkWeights(*arrays(*network)), *arrays(active)
    labellings = _NONE_KEPT if kept is None else arrays(kept)[0]
    job = partial(kernel.match, graph.arrays, *inputs, labellings, leader, flipped, scored)
    side_by_side(job, graph.work)
    flips = torch.from_numpy(flipped) if flipped.any() else None
    return torch.from_numpy(leader), flips, torch.from_numpy(scored)


def relative_sizes(graph: CostGraph) -> Tensor:
    """Return `[N, 2]`: the logarithms of each vertex's weight and degree over their means."""
    degree = graph.edges.sum(graph.cost.new_ones(graph.size, 1), graph.cost.abs())
    return _log_ratio(torch.cat([graph.weight.float()[:, None], degree], 1), graph.instances)


def _twin(
    graph: CostGraph, network: LinkWeights, active: Tensor, kept: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor]:
    a, b, cost = _links(graph, active, kept)
    links = Segments.between(torch.searchsorted(a, graph.instances.ptr), len(a))
    scores = _scores(graph, network, a, b, cost, links)
    joined, favourite = handshakes(a, b, scores, graph.size, HANDSHAKES)
    leader = torch.arange(graph.size, device=a.device).index_copy_(0, b[joined], a[joined])
    flipped = torch.zeros_like(leader, dtype=torch.bool)
    flipped[b[joined]] = cost[joined] < 0

    is_single = graph.instances.spread(active).clone()
    is_single.index_fill_(0, a[joined], False).index_fill_(0, b[joined], False)
    single = positions_of(is_single & (favourite >= 0))
    link = favourite[single]
    target = a[link] + b[link] - single
    _follow(graph, leader, flipped, single, target, cost[link] < 0, is_single[target])
    _pair_loners(graph, leader, is_single, kept)
    return leader, flipped if bool(flipped.any()) else None, links.sizes


def _log_ratio(x: Tensor, groups: Segments) -> Tensor:
    """Return the log of `x` `[M, F]` over its group's mean, kept finite at zero."""
    return (x / groups.spread(groups.mean(x) + TINY)).add_(LEAST_RATIO).log_()


def _scores(
    graph: CostGraph, network: LinkWeights, a: Tensor, b: Tensor, cost: Tensor, links: Segments
) -> Tensor:
    """Return the scores `[L]` of the links from `a` to `b`, grouped by instance in `links`."""
    ends, distance = relative_sizes(graph), 0 * cost
    if graph.state is not None:
        probes, ends = graph.state[:, :PROBES], torch.cat([ends, graph.state[:, PROBES:]], 1)
        distance = (probes[b] * cost.sign()[:, None] - probes[a]).square().sum(1)
    measures = _log_ratio(torch.stack([_strengths(graph, a, b, cost), distance], 1), links)
    noise = hashed(graph.keys(LINK_STAGE, a) + ((b - a) << 32))
    seen = torch.cat([measures, noise[:, None], ends[a] + ends[b]], 1)
    x = network.bias.addmm(seen, network.layer[:, : seen.shape[1]].T)
    return x[:, -1] + x[:, :-1].relu() @ network.readout


def _links(graph: CostGraph, active: Tensor, kept: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the ends `a < b` and the cost of the edges along which subtrees may join."""
    source, target = graph.edges.by_source.index, graph.edges.target
    takes_opposites = active & (graph.parts.segments.sizes == 2) & ~graph.parts.is_bounded
    allowed = graph.edge_groups.spread(active) & (graph.cost > 0)
    allowed |= graph.edge_groups.spread(takes_opposites) & (graph.cost < 0)
    at = positions_of(allowed & (source < target))
    a, b, cost = (each.index_select(0, at) for each in (source, target, graph.cost))
    is_heavy = graph.weight > graph.instances.spread(HEAVY * graph.grain)
    allowed = ~(is_heavy.index_select(0, a) & is_heavy.index_select(0, b))
    if (pinned := graph.pinned) is not None:
        allowed &= (pinned[a] == pinned[b]) & ((cost > 0) | (pinned[a] == FREE))
    if kept is not None:
        allowed &= ((kept[a] != kept[b]) == (cost < 0)[:, None]).all(1)
    if bool(allowed.all()):
        return a, b, cost
    at = positions_of(allowed)
    return a[at], b[at], cost[at]


def _strengths(graph: CostGraph, a: Tensor, b: Tensor, cost: Tensor) -> Tensor:
    """Return the links' strengths, weakened by what joining their ends adds to the node costs."""
    if graph.node_cost is None:
        return cost.abs()
    ours, theirs = graph.node_cost.index_select(0, a), graph.node_cost.index_select(0, b)
    count = graph.parts.segments.sizes[graph.instances.index[a]]
    is_label = torch.arange(ours.shape[1], device=a.device) < count[:, None]
    theirs[:, :2] = torch.where((cost < 0)[:, None], theirs[:, :2].flip(1), theirs[:, :2])
    both, ours, theirs = (
        x.where(is_label, torch.inf).amin(1) for x in (ours + theirs, ours, theirs)
    )
    strength, added = cost.abs(), (both - ours - theirs).clamp(min=0)
    return strength * (strength / (strength + added)).square()


def _follow(
    graph: CostGraph,
    leader: Tensor,
    flipped: Tensor,
    single: Tensor,
    target: Tensor,
    opposes: Tensor,
    target_is_single: Tensor,
) -> None:
    """Place the vertices `single`, whose pointing at `target` was not answered.

    Of those that point at one pair, the first joins it if it is light, and the others join each
    other in twos. So the leaves of a hub shrink as fast as a mesh does.
    """
    host, order = leader[target].sort(stable=True)
    single, opposes = single[order], (opposes ^ flipped[target])[order]
    total = graph.weight[single] + graph.weight[target[order]]
    fits = ~target_is_single[order] & (total <= HEAVY * graph.grain[graph.instances.index[single]])
    queues = Segments(host.unique_consecutive(return_counts=True)[1], len(host))
    place = queues.ranges(-fits[queues.ptr[:-1]].long())
    guest, second = positions_of(place < 0), positions_of((place > 0) & (place % 2 == 1))
    leader[single[guest]], flipped[single[guest]] = host[guest], opposes[guest]
    leader[single[second]] = single[second - 1]
    flipped[single[second]] = opposes[second] ^ opposes[second - 1]


def _pair_loners(graph: CostGraph, leader: Tensor, is_single: Tensor, kept: Tensor | None) -> None:
    """Join light vertices that have no edges in twos, so that they do not stall the contraction."""
    is_light = graph.weight <= graph.instances.spread(graph.grain)
    loners = positions_of(is_single & is_light & (graph.edges.degree == 0))
    groups = Segments.of(graph.instances.index[loners], graph.instances.count)
    second = positions_of(groups.ranges(0 * groups.sizes) % 2)
    a, b = loners[second - 1], loners[second]
    alike = torch.ones_like(a, dtype=torch.bool) if kept is None else (kept[a] == kept[b]).all(1)
    if graph.pinned is not None:
        alike &= graph.pinned[a] == graph.pinned[b]
    leader[b] = torch.where(alike, a, b)
