"""Coarsening: a network scores the links of a level, and matched subtrees are contracted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ...core.networks import Builder, HandSet, NeighborMean
from ...core.parts import Answers, Level, Merge, Option, labelled
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.dispatch import arrays, runs_kernels, side_by_side
from ...ops.edges import Edges, handshakes
from ...ops.segments import Segments, positions_of
from ...ops.shared import FREE, hashed, staged
from ...settings import Settings
from .cost_graph import CostGraph
from .shared import HANDSHAKES, HEAVY, LEAST_RATIO, LINK_STAGE, PROBES, TINY, TRAITS, MatchWeights

# The levels of a graph that was contracted step by step.


@dataclass(frozen=True)
class Coarsening:
    """The `graphs` from the finest up, the `levels` between them, and the top's `kept` labels."""

    graphs: list[CostGraph]
    levels: list[Level]
    kept: Tensor | None

    @property
    def top(self) -> CostGraph:
        return self.graphs[-1]

    def to_roots(self, chosen: Tensor) -> list[Level]:
        """Return the levels of the `chosen` instances, and a last one that joins each into one."""
        top = self.top
        every = torch.ones_like(top.is_local)
        levels = [*self.levels, Level(top.instances, top.instances.index, every, top.state)]
        if len(chosen) == top.instances.count:
            return levels
        taken, above = [], Segments(every.long(), len(every))
        first_above = torch.arange(len(chosen), device=chosen.device)
        for level in reversed(levels):
            rows, instances = level.instances.take(chosen)
            parent = level.parent[rows] + instances.spread(first_above - above.ptr[chosen])
            state = None if level.state is None else level.state[rows]
            taken.append(Level(instances, parent, level.active[chosen], state))
            above, first_above = level.instances, instances.ptr[:-1]
        return taken[::-1]


class Coarsener(Protocol):
    """A merge that grows levels from the bottom. `Contract` documents each member."""

    def coarsen(
        self,
        graph: CostGraph,
        size: Tensor,
        run: Run | None,
        owner: Tensor | None,
        kept: Tensor | None = None,
    ) -> Coarsening: ...

    def embed(self, graph: CostGraph) -> Tensor: ...


def reseeded(graph: CostGraph, stage: int | Tensor) -> CostGraph:
    """Return `graph` with the noise of another `stage`. Sequences of stages stay unrelated."""
    return replace(graph, seed=staged(graph.seed ^ (graph.seed >> 7), 1) * (2 * stage + 3))


# Contraction: the coarser graph that a matching makes.


_NONE_FLIPPED = np.zeros(0, bool)


def contract(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    """Join each vertex to its `leader` `[N]`, which leads itself.

    Returns the coarse graph, with no state; each vertex's parent; and the leaders. The order of
    a vertex's edges is not defined.
    """
    body = _kernel if runs_kernels(graph.cost) else _contracted_in_torch
    coarse, parent, leaders = body(graph, leader, flipped)
    if (node_cost := graph.node_cost) is not None:
        if flipped is not None:
            column = torch.arange(node_cost.shape[1], device=leader.device)
            node_cost = node_cost.gather(1, column ^ (flipped[:, None] & (column < 2)))
        summed = node_cost.new_zeros(coarse.size, node_cost.shape[1])
        coarse = replace(coarse, node_cost=summed.index_add_(0, parent, node_cost))
    if graph.pinned is not None:
        coarse = replace(coarse, pinned=graph.pinned[leaders])
    if graph.loads is not None:
        loads = graph.loads.new_zeros(coarse.size, graph.loads.shape[1])
        coarse = replace(coarse, loads=loads.index_add_(0, parent, graph.loads))
    if graph.embedding is not None:
        pooled = graph.embedding.new_zeros(coarse.size, graph.embedding.shape[1])
        coarse = replace(coarse, embedding=pooled.index_add_(0, parent, graph.embedding))
    if graph.affinity is not None:
        weighed = body(replace(graph, cost=graph.affinity), leader, flipped)[0]
        coarse = replace(coarse, affinity=weighed.cost)
    if graph.nets is not None:
        coarse = replace(coarse, nets=graph.nets.contracted(parent, coarse.size))
    return coarse, parent, leaders


def _kernel(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    from . import coarsening_kernels as kernel

    fine, parent = graph.arrays, np.empty(graph.size, np.int64)
    leaders, first_vertex, weight = kernel.number(fine, *arrays(leader), parent)
    flips = _NONE_FLIPPED if flipped is None else arrays(flipped)[0]
    degree = np.empty(len(leaders), np.int64)

    def join_edges(begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        room = graph.work[end] - graph.work[begin] + 2
        edges = np.empty(room, np.int64), np.empty(room, np.float32)
        count = kernel.join_edges(fine, parent, flips, first_vertex, degree, *edges, begin, end)
        return edges[0][:count], edges[1][:count]

    found = side_by_side(join_edges, graph.work)
    target, cost = found[0] if len(found) == 1 else map(np.concatenate, zip(*found))
    tensors = map(torch.from_numpy, (first_vertex, degree, target, cost, weight))
    return _coarse(graph, *tensors), torch.from_numpy(parent), torch.from_numpy(leaders)


def _contracted_in_torch(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    leads = leader == torch.arange(graph.size, device=leader.device)
    leaders = positions_of(leads)
    parent, size = (leads.cumsum(0) - 1).index_select(0, leader), len(leaders)

    edges, cost = graph.edges, graph.cost
    source, target = edges.by_source.spread(parent), parent.index_select(0, edges.target)
    if flipped is not None:
        cost = torch.where(graph.is_cut(flipped), -cost, cost)
    outer = positions_of(source != target)
    bits = max(size - 1, 1).bit_length()
    both_ends = (source << bits).add_(target).index_select(0, outer)
    both_ends, order = both_ends.sort(stable=True)
    both_ends, merged = both_ends.unique_consecutive(return_inverse=True)
    cost = cost.new_zeros(len(both_ends)).index_add_(0, merged, cost[outer].index_select(0, order))
    degree, target = Segments.of(both_ends >> bits, size).sizes, both_ends & (2**bits - 1)

    weight = graph.weight.new_zeros(size).index_add_(0, parent, graph.weight)
    first_vertex = torch.searchsorted(leaders, graph.instances.ptr)
    return _coarse(graph, first_vertex, degree, target, cost, weight), parent, leaders


def _coarse(
    fine: CostGraph, first_vertex: Tensor, degree: Tensor, target: Tensor, *terms: Tensor
) -> CostGraph:
    instances = Segments.between(first_vertex, degree.shape[0])
    edges, (cost, weight) = Edges(Segments(degree, target.shape[0]), target), terms
    seed, is_local = fine.seed, fine.is_local
    return CostGraph(instances, edges, cost, weight, None, None, fine.parts, seed, is_local)


# The network that embeds subtrees, and scores the links between them.


_SMOOTHINGS = 3
_INITIAL_SHARE = 0.3
#: The hand-set rule: a link's strength, over the root of its ends' weights, and a little noise.
_HAND_SET = {"strength": 1.0, "distance": 0.0, "noise": 0.15, "weight": -0.5, "degree": 0.0}


class LinkNetwork(HandSet):
    """A GNN whose linear part starts as the hand-set rule for joining."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.smooth = NeighborMean()
        self.mixing = nn.Parameter(torch.zeros(_SMOOTHINGS))
        self.traits = nn.Linear(2 + TRAITS, TRAITS)
        # Both give the hidden units and, in their last row, the linear part.
        self.link = nn.Linear(3, width + 1)
        self.end = nn.Linear(2 + TRAITS, width + 1, bias=False)
        self.readout = nn.Linear(width, 1, bias=False)
        self.hand_set(_INITIAL_SHARE)

    def forward(
        self, graph: CostGraph, a: Tensor, b: Tensor, cost: Tensor, links: Segments
    ) -> Tensor:
        """Return the scores `[L]` of the links from `a` to `b`, grouped by instance in `links`."""
        network, ends, distance = self.weights(), relative_sizes(graph), 0 * cost
        if graph.state is not None:
            probes, ends = graph.state[:, :PROBES], torch.cat([ends, graph.state[:, PROBES:]], 1)
            distance = (probes[b] * cost.sign()[:, None] - probes[a]).square().sum(1)
        measures = _log_ratio(torch.stack([_strengths(graph, a, b, cost), distance], 1), links)
        noise = hashed(graph.keys(LINK_STAGE, a) + ((b - a) << 32))
        seen = torch.cat([measures, noise[:, None], ends[a] + ends[b]], 1)
        x = network.bias.addmm(seen, network.layer[:, : seen.shape[1]].T)
        return x[:, -1] + x[:, :-1].relu() @ network.readout

    def weights(self) -> MatchWeights:
        """Return the weights as the kernel takes them."""
        layer = torch.cat([self.link.weight, self.end.weight], 1)
        return MatchWeights(layer, self.link.bias, self.readout.weight[0])

    def embed(self, graph: CostGraph, pooled: Tensor | None) -> Tensor:
        """Return the vertices' embeddings `[N, PROBES + TRAITS]`.

        `pooled` is the mean of their children's embeddings.
        """
        edges, instances = graph.edges, graph.instances
        if pooled is None:
            probes = torch.stack([graph.noise(column) for column in range(PROBES)], 1)
            traits = probes.new_zeros(graph.size, TRAITS)
        else:
            probes, traits = pooled[:, :PROBES], pooled[:, PROBES:]
        degree = edges.sum(graph.cost.new_ones(graph.size, 1), graph.cost.abs())
        inverse = (degree + TINY).reciprocal()
        for share in self.mixing.sigmoid():
            probes = probes.lerp(self.smooth.total(probes, edges, graph.cost) * inverse, share)
        spread = instances.mean(probes.square()).mean(1, keepdim=True) + TINY
        probes = probes * instances.spread(spread.rsqrt())
        traits = self.traits(torch.cat([relative_sizes(graph), traits], 1)).tanh()
        return torch.cat([probes, traits], 1)

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        rule = self.link.weight.new_tensor(list(_HAND_SET.values()))
        self.readout.weight.mul_(share)
        self.link.weight[-1] = rule[:3]
        self.end.weight[-1, :2], self.end.weight[-1, 2:] = rule[3:], 0


# Matching: a network scores the links of a level, and its subtrees point along them.


_NONE_KEPT = np.zeros((0, 0), np.int64)
#: The log-odds that the ends of an edge share a part, before the guide has its say.
JOIN_PRIOR = 2.0
_LEAST_CHANCE = 0.02


def match(
    graph: CostGraph, network: LinkNetwork, active: Tensor, kept: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Choose which vertices of the `active` `[B]` instances join.

    Each column of `kept` `[N, J]` is a labelling that the joins must leave possible. Returns each
    vertex's leader `[N]`; whether it takes the leader's other label, if any does; and the number
    of links scored `[B]`.
    """
    if not runs_kernels(graph.cost):
        return _matched_in_torch(graph, network, active, kept)
    from . import coarsening_kernels as kernel

    leader, flipped = np.empty(graph.size, np.int64), np.zeros(graph.size, bool)
    scored = np.zeros(len(active), np.int64)
    inputs = MatchWeights(*arrays(*network.weights())), *arrays(active)
    labellings = _NONE_KEPT if kept is None else arrays(kept)[0]
    job = partial(kernel.match, graph.arrays, *inputs, labellings, leader, flipped, scored)
    side_by_side(job, graph.work)
    flips = torch.from_numpy(flipped) if flipped.any() else None
    return torch.from_numpy(leader), flips, torch.from_numpy(scored)


def steered(graph: CostGraph) -> CostGraph:
    """Return `graph` with the strengths by which the guide would have its subtrees join.

    An attracting edge is weakened by the chance that its ends, seen through their pooled
    embeddings, belong to different parts.
    """
    cost = graph.cost if graph.affinity is None else graph.affinity
    if graph.embedding is not None:
        means = graph.embedding[:, :-1] / graph.embedding[:, -1:]
        size, edges = means.square().sum(1), graph.edges
        apart = edges.by_source.spread(size) + size[edges.target] - 2 * edges.products(means, means)
        cost = cost * (JOIN_PRIOR - apart).sigmoid_().clamp_(min=_LEAST_CHANCE).where(cost > 0, 1)
    return graph if cost is graph.cost else replace(graph, cost=cost)


def relative_sizes(graph: CostGraph) -> Tensor:
    """Return `[N, 2]`: the logarithms of each vertex's weight and degree over their means."""
    degree = graph.edges.sum(graph.cost.new_ones(graph.size, 1), graph.cost.abs())
    return _log_ratio(torch.cat([graph.weight.float()[:, None], degree], 1), graph.instances)


def _matched_in_torch(
    graph: CostGraph, network: LinkNetwork, active: Tensor, kept: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor]:
    a, b, cost = open_links(graph, active, kept)
    links = Segments.between(torch.searchsorted(a, graph.instances.ptr), len(a))
    scores = network(graph, a, b, cost, links)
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


def open_links(
    graph: CostGraph, active: Tensor, kept: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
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


# The merge that grows a hierarchy from a graph: subtrees point at neighbours, all at once.


#: An instance is finished once a level leaves more than this share of its vertices.
_STALLED = 0.9
#: Added to an instance's seed on each level: odd, with well-mixed bits.
_LEVEL_STRIDE = 0x1B873593CC9E2D51


class Contract(Merge):
    """Joins the subtrees of a level along the links that a GNN scores from their embeddings.

    Where there are two parts of any weight, the ends of a repelling edge are joined as opposites.
    The answer is the leaves' tags.
    """

    answer = "labels"
    pooled = Option[bool]()
    #: The most steps that one coarsening takes; 0 gives the control with no hierarchy.
    levels = Option(64)
    training_levels = Option(64)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.network = LinkNetwork(settings.merge_width)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return labelled(hierarchy, run, hierarchy.tag)

    def embed(self, graph: CostGraph) -> Tensor:
        """Return the embeddings `[N, H]` of the finest level's vertices."""
        return self.network.embed(graph, None)

    @torch.no_grad()
    def coarsen(
        self,
        graph: CostGraph,
        size: Tensor,
        run: Run | None,
        owner: Tensor | None,
        kept: Tensor | None = None,
    ) -> Coarsening:
        """Contract each instance until it has at most `size` `[B]` vertices, or stalls.

        `owner` `[B]` names the instances of the `run`, if any. Each column of `kept` `[N, J]` is
        a labelling that every level must still be able to express.
        """
        graph = replace(graph, state=self.embed(graph)) if self.pooled else graph
        levels: list[Level] = []
        graphs = [graph]
        active, scored = graph.instances.sizes > size, torch.zeros_like(size)
        most = min(self.levels, self.training_levels) if run and run.training else self.levels
        while len(levels) < most and bool(active.any()):
            leader, flipped, links = match(steered(graph), self.network, active, kept)
            coarse, parent, leaders = contract(graph, leader, flipped)
            levels.append(Level(graph.instances, parent, active, graph.state, flipped))
            coarse = replace(coarse, seed=graph.seed + active * _LEVEL_STRIDE)
            if self.pooled:
                coarse = replace(coarse, state=self._embedded(coarse, levels[-1], leaders))
            after, before = coarse.instances.sizes, graph.instances.sizes
            active = active & (after > size) & (after <= _STALLED * before)
            graph, kept = coarse, None if kept is None else kept.index_select(0, leaders)
            graphs.append(graph)
            scored += links
        if run is not None and owner is not None:
            run.note_work(owner, scored, int(scored.sum()))
        return Coarsening(graphs, levels, kept)

    def _embedded(self, coarse: CostGraph, level: Level, leaders: Tensor) -> Tensor:
        """Return the embeddings of the vertices that `level` made, from their children's mean."""
        assert level.state is not None
        state = level.state
        if level.flipped is not None:
            sign = 1 - 2 * level.flipped.unsqueeze(1)
            state = torch.cat([state[:, :PROBES] * sign, state[:, PROBES:]], 1)
        total = state.new_zeros(coarse.size, state.shape[1]).index_add_(0, level.parent, state)
        pooled = total / level.parent.bincount(minlength=coarse.size).unsqueeze(1)
        is_joined = coarse.instances.spread(level.active).unsqueeze(1)
        return self.network.embed(coarse, pooled).where(is_joined, level.state[leaders])
