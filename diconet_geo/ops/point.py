"""Pointing at communities: a network scores those around each vertex, and staying alone.

The cost is the cut, plus half the square of each community's weight: that is modularity, negated.
The vertices take turns in a few classes, and those of a class choose all at once.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from .cost_graph import CostGraph
from .dispatch import arrays, runs_kernels, side_by_side
from .kernels.shared import CLASSES, LOUDEST, TINY, ChoiceWeights
from .noise import hashed
from .segments import Segments, positions_of

_NONE_KEPT = np.zeros(0, np.int64)


def point(
    graph: CostGraph,
    network: ChoiceWeights,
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
        return _twin(graph, network, rounds, labels, active, kept)
    from .kernels import point as kernel

    found, scored = labels.numpy().copy(), np.zeros(len(active), np.int64)
    within = _NONE_KEPT if kept is None else arrays(kept)[0]
    inputs = ChoiceWeights(*arrays(*network)), rounds, *arrays(active), within
    side_by_side(partial(kernel.point, graph.arrays, *inputs, found, scored), graph.work * rounds)
    return torch.from_numpy(found), torch.from_numpy(scored)


def first_members(labels: Tensor, count: int) -> Tensor:
    """Return `[N]`: the first row that has each row's label, which is below `count`."""
    rows = torch.arange(len(labels), device=labels.device)
    return rows.new_full((count,), len(rows)).scatter_reduce_(0, labels, rows, "amin")[labels]


def _twin(
    graph: CostGraph,
    network: ChoiceWeights,
    rounds: int,
    labels: Tensor,
    active: Tensor,
    kept: Tensor | None,
) -> tuple[Tensor, Tensor]:
    # Community 2 v is named after the vertex v, and 2 v + 1 is where it goes to be alone.
    labels, scored = 2 * labels, torch.zeros_like(graph.salt)
    total = graph.weight.new_zeros(2 * graph.size).index_add_(0, labels, graph.weight)
    members = torch.zeros_like(total).index_add_(0, labels, torch.ones_like(graph.weight))
    own_class = (graph.noise(0).abs() * CLASSES).long() % CLASSES
    is_awake = graph.instances.spread(active) & (graph.edges.degree > 0)
    for turn in range(rounds * CLASSES):
        if not len(rows := positions_of(is_awake & (own_class == turn % CLASSES))):
            continue
        options, label, link = _options(graph, labels, members, rows, kept)
        seen = _features(graph, labels, total, rows, options, label, link, turn // CLASSES, rounds)
        layer = network.bias.addmm(seen, network.layer.T)
        chosen = label[options.argmax(layer[:, -1] + layer[:, :-1].relu() @ network.readout)]
        scored.index_add_(0, graph.instances.index[rows], options.sizes)

        moved = positions_of(chosen != labels[rows])
        is_awake[rows] = False
        rows, chosen = rows[moved], chosen[moved]
        for sums, each in (total, graph.weight[rows]), (members, 1 + 0 * graph.weight[rows]):
            sums.index_add_(0, labels[rows], -each).index_add_(0, chosen, each)
        labels[rows] = chosen
        is_awake[torch.cat([rows, graph.edges.neighbors(rows)])] = True
    return first_members(labels, len(total)), scored


def _options(
    graph: CostGraph, labels: Tensor, members: Tensor, rows: Tensor, kept: Tensor | None
) -> tuple[Segments, Tensor, Tensor]:
    """Return the communities that `rows` may choose, and the weight of their edges to each."""
    leaving, by_source = graph.edges.by_source.take(rows)
    chooser, target, cost = by_source.index, graph.edges.target[leaving], graph.cost[leaving]
    if kept is not None:
        at = positions_of(kept[target] == by_source.spread(kept[rows]))
        chooser, target, cost = chooser[at], target[at], cost[at]
    own, count, each = labels[rows], len(members), torch.arange(len(rows), device=rows.device)
    alone = (2 * rows + 1).where((members[own] > 1) & (members[2 * rows + 1] == 0), own)
    keys = torch.cat([chooser * count + labels[target], each * count + own, each * count + alone])
    keys, option = keys.unique(return_inverse=True)
    link = cost.new_zeros(len(keys)).index_add_(0, option[: len(cost)], cost)
    return Segments.of(keys // count, len(rows)), keys % count, link


def _features(
    graph: CostGraph,
    labels: Tensor,
    total: Tensor,
    rows: Tensor,
    options: Segments,
    label: Tensor,
    link: Tensor,
    turn: int,
    rounds: int,
) -> Tensor:
    """Return `[options, len(CHOICE)]`."""
    leaving, by_source = graph.edges.by_source.take(rows)
    degree = by_source.sum(graph.cost[leaving]) + TINY
    weight, is_own = options.spread(graph.weight[rows]), label == options.spread(labels[rows])
    others = (total[label] - weight * is_own).clamp(min=0)
    gain = (link - weight * others).float()
    regret = gain - options.spread(options.max(gain))
    first = options.spread(graph.instances.ptr[graph.instances.index[rows]])
    noise = hashed(options.spread(graph.keys(1 + turn, rows)) + ((label - 2 * first) << 32))
    progress = (turn + 1) / rounds
    columns = [
        (regret * options.spread(by_source.sizes / degree)).clamp(min=-LOUDEST),
        regret == 0,
        is_own,
        link / options.spread(degree),
        others / (others + weight + TINY),
        noise * (1 - progress),
        torch.full_like(link, progress),
    ]
    return torch.stack([each.float() for each in columns], 1)
