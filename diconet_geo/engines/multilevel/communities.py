"""Communities: vertices point at them, are contracted, and point again on the way down."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...core.networks import HandSet, NeighborMean
from ...core.parts import GrowingRule, Level, Option, hierarchy_of
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.dispatch import arrays, runs_kernels, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed
from ...solver.resplit import Resplit
from .batch import advised, cost_graph, renumbered, unbounded
from .coarsening import contract, relative_sizes, reseeded
from .cost_graph import CostGraph, Labelling
from .refinement import VCycles
from .shared import CHOICE, CLASSES, LOUDEST, TINY, ChoiceWeights

# Local moving: a network scores the communities around each vertex, and staying alone.
#
# The cost is the cut, plus half the square of each community's weight: that is modularity, negated.
# The vertices take turns in a few classes, and those of a class choose all at once.


class Choice(NamedTuple):
    """The communities that the vertices `rows` may choose, grouped by vertex in `options`.

    Attributes:
        label, is_own: for each option, its community, and whether the vertex is in it.
        links, cost: for each option, the vertex's edges that lead there, and their weights.
    """

    rows: Tensor
    options: Segments
    label: Tensor
    is_own: Tensor
    links: Edges
    cost: Tensor

    @classmethod
    def of(
        cls, graph: CostGraph, labels: Tensor, members: Tensor, rows: Tensor, kept: Tensor | None
    ) -> "Choice":
        leaving, by_source = graph.edges.by_source.take(rows)
        chooser, target, cost = by_source.index, graph.edges.target[leaving], graph.cost[leaving]
        if kept is not None:
            at = positions_of(kept[target] == by_source.spread(kept[rows]))
            chooser, target, cost = chooser[at], target[at], cost[at]
        own, count, each = labels[rows], len(members), torch.arange(len(rows), device=rows.device)
        alone = (2 * rows + 1).where((members[own] > 1) & (members[2 * rows + 1] == 0), own)
        listed = chooser * count + labels[target], each * count + own, each * count + alone
        keys, option = torch.cat(listed).unique(return_inverse=True)
        options, label = Segments.of(keys // count, len(rows)), keys % count
        option, order = option[: len(cost)].sort(stable=True)
        links = Edges(Segments.of(option, len(label)), 0 * option)
        return cls(rows, options, label, label == options.spread(own), links, cost[order])


#: The hand-set rule is Louvain's: the community that gains most, and in a tie the vertex's own.
_HAND_SET = {"regret": 1.0, "is best": 0.3, "is own": 0.1, "noise": 0.02}
_INITIAL_SHARE = 0.1


class ChoiceNetwork(HandSet):
    """Scores a community for a vertex. Its linear part starts as the hand-set rule."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.around = NeighborMean()
        self.layer = nn.Linear(len(CHOICE), width + 1)
        self.readout = nn.Linear(width, 1, bias=False)
        self.hand_set(_INITIAL_SHARE)

    def forward(
        self, graph: CostGraph, choice: Choice, weight: Tensor, turn: int, rounds: int
    ) -> Tensor:
        """Return a score for each option of a `choice`. Its community has the total `weight`."""
        rows, options, label, is_own, links, cost = choice
        # Each option hears from the vertex's edges that lead into its community.
        link = self.around.total(graph.cost.new_ones(1, 1), links, cost)[:, 0]
        leaving, by_source = graph.edges.by_source.take(rows)
        degree, own = by_source.sum(graph.cost[leaving]) + TINY, options.spread(graph.weight[rows])
        others = (weight - own * is_own).clamp(min=0)
        gain = (link - own * others).float()
        regret = gain - options.spread(options.max(gain))
        first = options.spread(graph.instances.ptr[graph.instances.index[rows]])
        noise = hashed(options.spread(graph.keys(1 + turn, rows)) + ((label - 2 * first) << 32))
        progress = (turn + 1) / rounds
        seen = {
            "regret": (regret * options.spread(by_source.sizes / degree)).clamp(min=-LOUDEST),
            "is best": regret == 0,
            "is own": is_own,
            "link": link / options.spread(degree),
            "size": others / (others + own + TINY),
            "noise": noise * (1 - progress),
            "progress": torch.full_like(link, progress),
        }
        layer = self.layer(torch.stack([seen[name].float() for name in CHOICE], 1))
        return layer[:, -1] + self.readout(layer[:, :-1].relu())[:, 0]

    def weights(self) -> ChoiceWeights:
        """Return the weights as the kernel takes them."""
        return ChoiceWeights(self.layer.weight, self.layer.bias, self.readout.weight[0])

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        self.readout.weight.mul_(share)
        rule = [_HAND_SET.get(name, 0.0) for name in CHOICE]
        self.layer.weight[-1] = self.layer.weight.new_tensor(rule)


_NONE_KEPT = np.zeros(0, np.int64)


def move_locally(
    graph: CostGraph,
    network: ChoiceNetwork,
    rounds: int,
    labels: Tensor,
    active: Tensor,
    kept: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Return each vertex's community `[N]`, by its first member, after up to so many `rounds`.

    `labels` name communities by any one vertex of their instance. A vertex looks only at neighbours
    that have its label in `kept` `[N]`. Also returns how many scores each instance took.
    """
    if not runs_kernels(graph.cost):
        return _in_torch(graph, network, rounds, labels, active, kept)
    from . import communities_kernels as kernel

    found, scored = labels.numpy().copy(), np.zeros(len(active), np.int64)
    within = _NONE_KEPT if kept is None else arrays(kept)[0]
    inputs = ChoiceWeights(*arrays(*network.weights())), rounds, *arrays(active), within
    side_by_side(
        partial(kernel.move_locally, graph.arrays, *inputs, found, scored), graph.work * rounds
    )
    return torch.from_numpy(found), torch.from_numpy(scored)


def first_members(labels: Tensor, count: int) -> Tensor:
    """Return `[N]`: the first row that has each row's label, which is below `count`."""
    rows = torch.arange(len(labels), device=labels.device)
    return rows.new_full((count,), len(rows)).scatter_reduce_(0, labels, rows, "amin")[labels]


def _in_torch(
    graph: CostGraph,
    network: ChoiceNetwork,
    rounds: int,
    labels: Tensor,
    active: Tensor,
    kept: Tensor | None,
) -> tuple[Tensor, Tensor]:
    # Community 2 v is named after the vertex v, and 2 v + 1 is where it goes to be alone.
    labels, scored = 2 * labels, torch.zeros_like(graph.seed)
    total = graph.weight.new_zeros(2 * graph.size).index_add_(0, labels, graph.weight)
    members = torch.zeros_like(total).index_add_(0, labels, torch.ones_like(graph.weight))
    own_class = (graph.noise(0).abs() * CLASSES).long() % CLASSES
    is_awake = graph.instances.spread(active) & (graph.edges.degree > 0)
    for turn in range(rounds * CLASSES):
        if not len(rows := positions_of(is_awake & (own_class == turn % CLASSES))):
            continue
        choice = Choice.of(graph, labels, members, rows, kept)
        scores = network(graph, choice, total[choice.label], turn // CLASSES, rounds)
        chosen = choice.label[choice.options.argmax(scores)]
        scored.index_add_(0, graph.instances.index[rows], choice.options.sizes)

        moved = positions_of(chosen != labels[rows])
        is_awake[rows] = False
        rows, chosen = rows[moved], chosen[moved]
        for sums, each in (total, graph.weight[rows]), (members, 1 + 0 * graph.weight[rows]):
            sums.index_add_(0, labels[rows], -each).index_add_(0, chosen, each)
        labels[rows] = chosen
        is_awake[torch.cat([rows, graph.edges.neighbors(rows)])] = True
    return first_members(labels, len(total)), scored


_MOST_LEVELS, _TRAINING_CYCLES = 64, 2


class LocalMoving(GrowingRule):
    """Finds any number of connected parts, for the cut plus half the squares of their weights.

    A cycle contracts what points together until nothing does, and revises each level on the way
    down. After the first, it contracts only within the communities that it has, as Leiden does.
    """

    takes_guide = shows_parts = True
    rounds = Option[int]()
    cycles = Option(4, 1, 1024)

    def network(self) -> ChoiceNetwork:
        return ChoiceNetwork(self.settings.width)

    @torch.no_grad()
    def grow(self, run: Run, merge: Any) -> Hierarchy:
        graph, number = renumbered(advised(cost_graph(run.batch), run.batch))
        beliefs, graph = graph.beliefs, replace(graph, embedding=None, affinity=None)
        labels, levels = self._cycle(graph, run, None, None)
        if beliefs is not None:
            labels = _better(graph, labels, self._settled(graph, run, beliefs.argmax(1)))
        for cycle in range(1, min(self.cycles, _TRAINING_CYCLES) if run.training else self.cycles):
            if time.monotonic() < run.deadline:
                found, levels = self._cycle(reseeded(graph, cycle), run, labels, labels)
                labels = _better(graph, found, labels)
        levels = _nested(levels, graph.instances, labels)
        if number is not None:
            levels[0], labels = levels[0].taken(number), first_members(labels[number], graph.size)
        return hierarchy_of(levels, _numbered(graph, labels))

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        return relative_sizes(cost_graph(run.batch))

    def improver(self, merge: Any) -> Callable[..., Resplit]:
        return partial(VCycles, self._v_cycle, self._from_start)

    def labelling(self, run: Run, labels: int) -> Labelling:
        graph = cost_graph(run.batch)
        free = unbounded(
            graph.instances, graph.edges, graph.cost, labels + 0 * graph.seed, graph.seed
        )
        return Labelling(replace(free, weight=graph.weight), squares_weights=True)

    def _from_start(self, run: Run, labels: Tensor) -> Tensor:
        return self._settled(cost_graph(run.batch), run, labels)

    def _settled(self, graph: CostGraph, run: Run, labels: Tensor) -> Tensor:
        """Return what a cycle makes of the connected pieces of `labels` from elsewhere."""
        pieces = graph.edges.pieces(labels)
        return self._cycle(graph, run, pieces, pieces)[0]

    def _v_cycle(self, run: Run, labels: Tensor, turn: int) -> Tensor:
        """Solve afresh, and then again from the groups on which both answers agree."""
        graph, number = renumbered(cost_graph(run.batch))
        if number is not None:
            labels = torch.empty_like(labels).scatter_(0, number, labels)
        labels = labels.unique(return_inverse=True)[1] + graph.size * graph.instances.index
        labels = first_members(labels.unique(return_inverse=True)[1], graph.size)
        fresh, _ = self._cycle(graph, run, None, None)
        agreed = (labels * graph.size + fresh).unique(return_inverse=True)[1]
        best = _better(graph, fresh, labels)
        found, _ = self._cycle(reseeded(graph, 1), run, best, agreed)
        found, _ = self._cycle(reseeded(graph, 2), run, found, found)
        best = _better(graph, found, best)
        return _numbered(graph, best if number is None else first_members(best[number], graph.size))

    def _cycle(
        self, graph: CostGraph, run: Run, labels: Tensor | None, kept: Tensor | None
    ) -> tuple[Tensor, list[Level]]:
        """Return better `labels`, and the levels. No level joins across the labels of `kept`."""
        graphs, levels, active = [graph], list[Level](), torch.ones_like(graph.is_local)
        while len(levels) < _MOST_LEVELS:
            fine = graphs[-1]
            coarse, parent, leaders = contract(
                fine, self._moved(fine, run, None, active, kept), None
            )
            if not bool((active := coarse.instances.sizes < fine.instances.sizes).any()):
                break
            graphs.append(replace(coarse, seed=reseeded(fine, 0).seed.where(active, fine.seed)))
            levels.append(Level(fine.instances, parent, active))
            labels, kept = (None if own is None else own[leaders] for own in (labels, kept))
        if labels is not None:
            labels = first_members(labels, graph.size)
        labels = self._moved(graphs[-1], run, labels, torch.ones_like(active), None)
        for fine, level in zip(reversed(graphs[:-1]), reversed(levels)):
            start = first_members(level.hand_down(labels), fine.size)
            labels = self._moved(fine, run, start, level.active, None)
        return graph.edges.pieces(labels), levels

    def _moved(
        self, graph: CostGraph, run: Run, labels: Tensor | None, active: Tensor, kept: Tensor | None
    ) -> Tensor:
        labels = torch.arange(graph.size, device=active.device) if labels is None else labels
        found, scored = move_locally(graph, run.network, self.rounds or 1, labels, active, kept)
        run.split_scores += scored
        return found


def _better(graph: CostGraph, first: Tensor, second: Tensor) -> Tensor:
    def cost(labels: Tensor) -> Tensor:
        held = torch.zeros_like(graph.weight).index_add_(0, labels, graph.weight)
        return graph.total_cost(labels) + graph.instances.sum(held.square()) / 2

    return first.where(graph.instances.spread(cost(first) <= cost(second)), second)


def _numbered(graph: CostGraph, leader: Tensor) -> Tensor:
    """Return labels from 0 in each instance, in the order of the communities' first members."""
    leads = leader == torch.arange(graph.size, device=leader.device)
    return (graph.instances.cumsum(leads.long()) - 1)[leader]


def _nested(levels: list[Level], instances: Segments, leader: Tensor) -> list[Level]:
    """Return the levels, cut where they cross the final communities, which lie below the root."""
    nested, size = [], len(leader)
    ancestor = cell = torch.arange(size, device=leader.device)
    owner, below = instances.index, instances
    for level in [*levels, None]:
        ancestor = leader if level is None else level.parent[ancestor]
        keys, above = (leader * size + ancestor).unique(return_inverse=True)
        parent = cell.new_zeros(below.total).index_copy_(0, cell, above)
        joined = Segments.of(owner[keys // size], instances.count)
        nested.append(Level(below, parent, joined.sizes < below.sizes))
        cell, below = above, joined
    return [*nested, Level(below, below.index, torch.ones_like(below.sizes, dtype=torch.bool))]
