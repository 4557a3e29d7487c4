"""The kernel of local moving. Within an instance, vertices are numbered from 0."""

from typing import Any

import numpy as np

from ...ops.graph_kernels import grouped, hashed, staged
from ...ops.jit import Array, kernel, step
from ...ops.lanes import LANES, filled, load, maximum, total
from ...ops.shared import Graph
from .shared import CHOICE, CLASSES, LOUDEST, TINY, ChoiceWeights

_BIAS, _READOUT, _FLOOR = range(len(CHOICE), len(CHOICE) + 3)


@kernel
def move_locally(
    graph: Graph,
    network: ChoiceWeights,
    rounds: int,
    active: Array,
    kept: Array,
    labels: Array,
    scored: Array,
    begin: int,
    end: int,
) -> None:
    units = _by_lane(network)
    for instance in range(begin, end):
        first, last = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        own = np.empty(last - first, np.int32)
        for vertex in range(len(own)):
            own[vertex] = 2 * (labels[first + vertex] - first)
        if active[instance]:
            scored[instance] = _rounds(graph, instance, units, rounds, kept, own)
        leader = np.full(2 * len(own), -1, np.int32)
        for vertex in range(len(own)):
            if leader[own[vertex]] < 0:
                leader[own[vertex]] = vertex
            labels[first + vertex] = first + leader[own[vertex]]


@step
def _by_lane(network: ChoiceWeights) -> Array:
    """Return the weights with a unit in each lane. The last unit is linear: it has no floor."""
    width = len(network.readout)
    units = np.zeros((width // LANES + 1, _FLOOR + 1, LANES), np.float32)
    for unit in range(width + 1):
        own = units[unit // LANES, :, unit % LANES]
        for feature in range(_BIAS):
            own[feature] = network.layer[unit, feature]
        own[_BIAS], own[_READOUT], own[_FLOOR] = network.bias[unit], 1, -1 / TINY
        if unit < width:
            own[_READOUT], own[_FLOOR] = network.readout[unit], 0
    return units


@step
def _score(units: Array, seen: Any) -> float:
    scores = filled(0)
    for block in range(len(units)):
        x = load(units, (block, _BIAS, 0))
        for feature in range(_BIAS):
            x += load(units, (block, feature, 0)) * seen[feature]
        scores += load(units, (block, _READOUT, 0)) * maximum(x, load(units, (block, _FLOOR, 0)))
    return total(scores)


@step
def _rounds(
    graph: Graph, instance: int, units: Array, rounds: int, kept: Array, labels: Array
) -> int:
    first, size, seed = graph.first_vertex[instance], len(labels), graph.seed[instance]
    first_edge, weight = graph.first_edge[first:], graph.weight[first:]
    target, cost = graph.target, graph.cost
    held, members = np.zeros(2 * size), np.zeros(2 * size, np.int32)
    own_class, is_awake = np.empty(size, np.int32), np.empty(size, np.bool_)
    for vertex in range(size):
        held[labels[vertex]] += weight[vertex]
        members[labels[vertex]] += 1
        own_class[vertex] = int(abs(hashed(seed + vertex)) * CLASSES) % CLASSES
        is_awake[vertex] = first_edge[vertex] < first_edge[vertex + 1]
    order, first_of_class = grouped(own_class, np.int64(CLASSES))
    link, is_listed = np.zeros(2 * size, np.float32), np.zeros(2 * size, np.bool_)
    options, gains = np.empty(size + 3, np.int32), np.empty(size + 3, np.float32)
    movers, choices, scored = np.empty(size, np.int32), np.empty(size, np.int32), 0

    for turn in range(rounds * CLASSES):
        moves, progress = 0, np.float32((turn // CLASSES + 1) / rounds)
        stage = staged(seed, 1 + turn // CLASSES)
        for vertex in order[first_of_class[turn % CLASSES] : first_of_class[turn % CLASSES + 1]]:
            if not is_awake[vertex]:
                continue
            own, degree, count, alone = labels[vertex], np.float32(TINY), 1, 2 * vertex + 1
            options[0], is_listed[own], is_awake[vertex] = own, True, False
            if members[own] > 1 and members[alone] == 0:
                options[1], count = alone, 2
            for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
                degree += cost[edge]
                if len(kept) == 0 or kept[target[edge]] == kept[first + vertex]:
                    theirs = np.uint32(labels[np.uint64(target[edge] - first)])
                    options[count], link[theirs] = theirs, link[theirs] + cost[edge]
                    count += not is_listed[theirs]
                    is_listed[theirs] = True

            most, best, chosen = np.float32(-np.inf), -np.inf, own
            for at in range(count):
                others = max(held[options[at]] - weight[vertex] * (at == 0), 0.0)
                gains[at] = link[options[at]] - weight[vertex] * others
                most = max(most, gains[at])
            edges = np.float32(first_edge[vertex + 1] - first_edge[vertex])
            for at in range(count):
                label, regret = options[at], gains[at] - most
                others = max(held[label] - weight[vertex] * (at == 0), 0.0)
                seen = (
                    max(regret * edges / degree, np.float32(-LOUDEST)),
                    np.float32(regret == 0),
                    np.float32(at == 0),
                    link[label] / degree,
                    np.float32(others / (others + weight[vertex] + TINY)),
                    hashed(stage + vertex + (np.int64(label) << 32)) * (np.float32(1) - progress),
                    progress,
                )
                score = _score(units, seen)
                if score > best:
                    best, chosen = score, label
                link[label], is_listed[label] = 0, False
            movers[moves], choices[moves] = vertex, chosen
            moves, scored = moves + (chosen != own), scored + count

        for at in range(moves):
            vertex, label = movers[at], choices[at]
            held[labels[vertex]] -= weight[vertex]
            members[labels[vertex]] -= 1
            held[label], members[label] = held[label] + weight[vertex], members[label] + 1
            labels[vertex], is_awake[vertex] = label, True
            for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                is_awake[target[edge] - first] = True
    return scored
