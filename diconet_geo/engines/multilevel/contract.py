"""The merge that grows a hierarchy from a graph: subtrees point at neighbours, all at once."""

from dataclasses import replace

import torch
from torch import Tensor

from ...core.layers import Builder
from ...core.merge import Answers, Merge, labelled
from ...core.options import Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.constraints import FREE
from ...data.hierarchy import Hierarchy
from ...ops.pointing import handshakes
from ...ops.segments import Segments, positions_of
from ...settings import Settings
from .graph import CostGraph
from .levels import Levels, Step, contracted, reseeded
from .link_network import PROBES, LinkNetwork

_HANDSHAKES = 3
#: An instance is finished once a step leaves more than this share of its vertices.
_STALLED = 0.9
#: A join may make a subtree this many times heavier than the level's mean.
_HEAVIEST = 6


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

    def coarsen(
        self, graph: CostGraph, size: Tensor, run: Run, owner: Tensor, kept: Tensor | None = None
    ) -> Levels:
        """Contract each instance until it has at most `size` `[B]` vertices, or stalls.

        `owner` `[B]` names the run's instances. Each column of `kept` `[N, J]` is a labelling
        that every level must still be able to express.
        """
        steps: list[Step] = []
        graph, sizes = self._embedded(graph, None)
        active = graph.instances.sizes > size
        most = min(self.levels, self.training_levels) if run.training else self.levels
        while len(steps) < most and bool(active.any()):
            with torch.no_grad():
                leader, flipped = self._point(graph, sizes, active, kept, run, owner)
            coarse, parent, leaders = contracted(graph, leader, flipped)
            steps.append(Step(graph, parent, flipped, active))
            salt = torch.where(active, reseeded(graph.salt, 0), graph.salt)
            coarse, sizes = self._embedded(replace(coarse, salt=salt), _pooled(steps[-1], coarse))
            if not bool(active.all()):
                moved = coarse.instances.spread(active).unsqueeze(1)
                assert coarse.state is not None and graph.state is not None
                coarse = replace(coarse, state=coarse.state.where(moved, graph.state[leaders]))
            after, before = coarse.instances.sizes, graph.instances.sizes
            active = active & (after > size) & (after <= _STALLED * before)
            graph, kept = coarse, None if kept is None else kept[leaders]
        return Levels(steps, graph, kept)

    def _embedded(self, graph: CostGraph, pooled: Tensor | None) -> tuple[CostGraph, Tensor]:
        state, sizes = self.network.embed(graph, pooled)
        return replace(graph, state=state if self.pooled else 0 * state), sizes

    def _point(
        self,
        graph: CostGraph,
        sizes: Tensor,
        active: Tensor,
        kept: Tensor | None,
        run: Run,
        owner: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        """Return each vertex's leader `[N]`, and whether it takes the leader's other label."""
        a, b, cost = _links(graph, active, kept)
        links = Segments(torch.searchsorted(a, graph.instances.ptr).diff(), len(a))
        run.note_work(owner, links.sizes, links.total)
        scores = self.network(graph, sizes, a, b, _net_strength(graph, a, b, cost), links)
        joined, favourite = handshakes(a, b, scores, graph.size, _HANDSHAKES)
        leader = torch.arange(graph.size, device=a.device).index_copy_(0, b[joined], a[joined])
        flipped = torch.zeros_like(leader, dtype=torch.bool)
        flipped[b[joined]] = cost[joined] < 0

        is_single = graph.instances.spread(active).clone()
        is_single.index_fill_(0, a[joined], False).index_fill_(0, b[joined], False)
        single = positions_of(is_single & (favourite >= 0))
        link = favourite[single]
        target = a[link] + b[link] - single
        _follow(graph, leader, flipped, single, target, cost[link] < 0, is_single[target])
        _pair_loners(graph, leader, is_single & (favourite < 0), kept)
        return leader, flipped if bool(flipped.any()) else None


def _links(graph: CostGraph, active: Tensor, kept: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the ends `a < b` and the cost of the edges along which subtrees may join."""
    source, target = graph.edges.by_source.index, graph.edges.target
    takes_opposites = active & (graph.parts.segments.sizes == 2) & ~graph.is_bounded
    allowed = graph.edge_groups.spread(active) & (graph.cost > 0)
    allowed |= graph.edge_groups.spread(takes_opposites) & (graph.cost < 0)
    at = positions_of(allowed & (source < target))
    a, b, cost = (each.index_select(0, at) for each in (source, target, graph.cost))
    room = graph.instances.spread(_HEAVIEST * graph.grain / 2)
    is_heavy = graph.weight > room
    allowed = ~(is_heavy.index_select(0, a) & is_heavy.index_select(0, b))
    if (pinned := graph.pinned) is not None:
        allowed &= (pinned[a] == pinned[b]) & ((cost > 0) | (pinned[a] == FREE))
    if kept is not None:
        allowed &= ((kept[a] != kept[b]) == (cost < 0)[:, None]).all(1)
    if bool(allowed.all()):
        return a, b, cost
    at = positions_of(allowed)
    return a[at], b[at], cost[at]


def _net_strength(graph: CostGraph, a: Tensor, b: Tensor, cost: Tensor) -> Tensor:
    """Return the links' `cost`, weakened by what joining their ends must add to the node costs."""
    if graph.node_cost is None:
        return cost
    ours, theirs = graph.node_cost.index_select(0, a), graph.node_cost.index_select(0, b)
    count = graph.parts.segments.sizes[graph.instances.index[a]]
    is_label = torch.arange(ours.shape[1], device=a.device) < count[:, None]
    theirs[:, :2] = torch.where((cost < 0)[:, None], theirs[:, :2].flip(1), theirs[:, :2])
    both, ours, theirs = (
        x.where(is_label, torch.inf).amin(1) for x in (ours + theirs, ours, theirs)
    )
    return cost * (cost.abs() / (cost.abs() + (both - ours - theirs).clamp(min=0))).square()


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
    fits = ~target_is_single[order] & (
        total <= _HEAVIEST / 2 * graph.grain[graph.instances.index[single]]
    )
    queues = Segments(host.unique_consecutive(return_counts=True)[1], len(host))
    place = queues.ranges(-fits[queues.ptr[:-1]].long())
    guest, second = positions_of(place < 0), positions_of((place > 0) & (place % 2 == 1))
    leader[single[guest]], flipped[single[guest]] = host[guest], opposes[guest]
    leader[single[second]] = single[second - 1]
    flipped[single[second]] = opposes[second] ^ opposes[second - 1]


def _pair_loners(
    graph: CostGraph, leader: Tensor, is_unlinked: Tensor, kept: Tensor | None
) -> None:
    """Join light vertices that have no edges in twos, so that they do not stall the contraction."""
    is_light = graph.weight <= graph.instances.spread(graph.grain)
    loners = positions_of(is_unlinked & is_light & (graph.edges.degree == 0))
    groups = Segments.of(graph.instances.index[loners], graph.instances.count)
    second = positions_of(groups.ranges(0 * groups.sizes) % 2)
    a, b = loners[second - 1], loners[second]
    alike = torch.ones_like(a, dtype=torch.bool) if kept is None else (kept[a] == kept[b]).all(1)
    if graph.pinned is not None:
        alike &= graph.pinned[a] == graph.pinned[b]
    leader[b] = torch.where(alike, a, b)


def _pooled(step: Step, coarse: CostGraph) -> Tensor:
    """Return the mean embedding of each coarse vertex's children."""
    state = step.fine.state
    assert state is not None
    if step.flipped is not None:
        sign = 1 - 2 * step.flipped.unsqueeze(1)
        state = torch.cat([state[:, :PROBES] * sign, state[:, PROBES:]], 1)
    total = state.new_zeros(coarse.size, state.shape[1]).index_add(0, step.parent, state)
    return total / step.parent.bincount(minlength=coarse.size).unsqueeze(1).float()
