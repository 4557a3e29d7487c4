"""The kernels of coarsening: the link network, matching and contraction."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...ops.graph_kernels import grouped, hashed, staged, sum_of
from ...ops.jit import Array, kernel, step
from ...ops.lanes import LANES, filled, load, log, maximum, store, total
from ...ops.shared import FREE, Graph
from .shared import HANDSHAKES, HEAVY, LEAST_RATIO, LINK_STAGE, PROBES, TINY, TRAITS, MatchWeights

# The kernel of matching. Within an instance, vertices are numbered from 0.
#
# A padded array has `LANES` more entries than it needs.


#: Links whose features are gathered before the network runs on them.
_BLOCK = 256
_STRENGTH, _DISTANCE, _NOISE, _WEIGHT, _DEGREE, _FIRST_TRAIT = range(6)
_NO_LINK, _LINK_MASK = np.iinfo(np.int64).min, 2**32 - 1
#: The states of a host's queue, besides the number of a vertex that waits in it.
_UNVISITED, _EMPTY = -2, -1


@kernel
def match(
    graph: Graph,
    network: MatchWeights,
    active: Array,
    kept: Array,
    leader: Array,
    flipped: Array,
    scored: Array,
    begin: int,
    end: int,
) -> None:
    for instance in range(begin, end):
        first, last = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        own, flips = leader[first:last], flipped[first:last]
        for vertex in range(len(own)):
            own[vertex] = vertex
        if active[instance]:
            weight = graph.weight[first:last]
            grain = sum_of(weight) / len(weight)
            a, b, cost, degree = _links(graph, instance, kept, HEAVY * grain)
            scores = _scores(graph, instance, network, a, b, cost, _sizes(weight, degree))
            favourite, is_single = _shake_hands(a, b, cost, scores, own, flips)
            _follow(a, b, cost, favourite, is_single, weight, HEAVY * grain, own, flips)
            _pair_loners(graph, instance, kept, grain, own)
            scored[instance] = len(a)
        for vertex in range(len(own)):
            own[vertex] += first


@step
def _links(
    graph: Graph, instance: int, kept: Array, heavy: float
) -> tuple[Array, Array, Array, Array]:
    """Return the links' ends `a < b` and their costs, and the padded weighted degrees."""
    first, last = graph.first_vertex[instance], graph.first_vertex[instance + 1]
    first_edge, target, edge_cost = graph.first_edge, graph.target, graph.cost
    weight, pinned, part = graph.weight, graph.pinned, graph.first_part[instance]
    is_two_way = graph.first_part[instance + 1] - part == 2
    takes_opposites = is_two_way and graph.high[part, 0] == math.inf
    room = (first_edge[last] - first_edge[first]) // 2 + 1
    a, b, cost = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.float32)
    degree, count = np.empty(last - first + LANES, np.float32), 0
    for u in range(first, last):
        is_heavy, strength = weight[u] > heavy, np.float32(0)
        is_checked = is_heavy or len(pinned) > 0 or len(kept) > 0
        for edge in range(np.uint64(first_edge[u]), np.uint64(first_edge[u + 1])):
            v, own = target[edge], edge_cost[edge]
            strength += abs(own)
            allowed = (u < v) & ((own > 0) | (takes_opposites & (own < 0)))
            if is_checked:
                if is_heavy:
                    allowed &= weight[v] <= heavy
                if len(pinned):
                    allowed &= (pinned[u] == pinned[v]) & ((own > 0) | (pinned[u] == FREE))
                for column in range(kept.shape[1]):
                    allowed &= (kept[u, column] != kept[v, column]) == (own < 0)
            at = np.uint64(count)  # written always, and kept if allowed: a branch would be slower
            a[at], b[at], cost[at] = u - first, v - first, own
            count += allowed
        degree[u - first] = strength
    return a[:count], b[:count], cost[:count], degree


@step
def _take_log_ratios(values: Array) -> None:
    """Replace padded `values` by the logarithms of their ratios to their mean."""
    count, sums = len(values) - LANES, 0.0
    store(values, count, filled(0))
    for at in range(0, count, LANES):
        sums += total(load(values, at))
    inverse = 1 / (sums / max(count, 1) + TINY)
    for at in range(0, count, LANES):
        store(values, at, log(load(values, at) * inverse + LEAST_RATIO))


@step
def _sizes(weight: Array, degree: Array) -> Array:
    """Return `[n, 2]`: the logarithms of each vertex's weight and degree over their means."""
    own, sizes = np.empty(len(degree), np.float32), np.empty((len(weight), 2), np.float32)
    for vertex in range(len(weight)):
        own[vertex] = weight[vertex]
    _take_log_ratios(own)
    _take_log_ratios(degree)
    for vertex in range(len(weight)):
        sizes[vertex, 0], sizes[vertex, 1] = own[vertex], degree[vertex]
    return sizes


@step
def _strengths(graph: Graph, instance: int, a: Array, b: Array, cost: Array) -> Array:
    """Return the links' strengths, weakened by what joining their ends adds to the node costs."""
    strength = np.empty(len(a) + LANES, np.float32)
    node_cost = graph.node_cost[graph.first_vertex[instance] :]
    for link in range(len(a)):
        strength[link] = abs(cost[link])
    if len(graph.node_cost):
        for link in range(len(a)):
            ours = theirs = both = math.inf
            for label in range(graph.first_part[instance + 1] - graph.first_part[instance]):
                one, other = node_cost[a[link], label], node_cost[b[link], label ^ (cost[link] < 0)]
                ours, theirs, both = min(ours, one), min(theirs, other), min(both, one + other)
            share = strength[link] / (strength[link] + max(both - ours - theirs, 0.0))
            strength[link] *= share * share
    return strength


@step
def _distances(state: Array, a: Array, b: Array, cost: Array) -> Array:
    """Return the squared distances between the probes at the links' ends."""
    distance = np.zeros(len(a) + LANES, np.float32)
    for link in range(len(a)):
        sign = np.float32(-1 if cost[link] < 0 else 1)
        for probe in range(PROBES):
            apart = sign * state[b[link], probe] - state[a[link], probe]
            distance[link] += apart * apart
    return distance


@step
def _scores(
    graph: Graph,
    instance: int,
    network: MatchWeights,
    a: Array,
    b: Array,
    cost: Array,
    sizes: Array,
) -> Array:
    state, is_pooled = graph.state[graph.first_vertex[instance] :], len(graph.state) > 0
    strength = _strengths(graph, instance, a, b, cost)
    _take_log_ratios(strength)
    distance = strength[:0]
    if is_pooled:
        distance = _distances(state, a, b, cost)
        _take_log_ratios(distance)
    seed, layer = staged(graph.seed[instance], LINK_STAGE), network.layer
    features = np.zeros((_FIRST_TRAIT + TRAITS * is_pooled, _BLOCK), np.float32)
    width, scores = len(network.readout), strength  # a link's score takes its strength's place
    for start in range(0, len(a), _BLOCK):
        size = min(_BLOCK, len(a) - start)
        own_a, own_b = a[start:], b[start:]
        for at in range(size):
            features[_NOISE, at] = hashed(
                seed + own_a[at] + (np.int64(own_b[at] - own_a[at]) << 32)
            )
        for at in range(size):
            features[_WEIGHT, at] = sizes[own_a[at], 0] + sizes[own_b[at], 0]
            features[_DEGREE, at] = sizes[own_a[at], 1] + sizes[own_b[at], 1]
        for at in range(size if is_pooled else 0):
            for trait in range(TRAITS):
                both = state[own_a[at], PROBES + trait] + state[own_b[at], PROBES + trait]
                features[_FIRST_TRAIT + trait, at] = both
        for at in range(0, size, LANES):
            apart = load(distance, start + at) if is_pooled else filled(math.log(LEAST_RATIO))
            strong, noise = load(strength, start + at), load(features, (_NOISE, at))
            weight, degree = load(features, (_WEIGHT, at)), load(features, (_DEGREE, at))
            score = filled(0)
            for unit in range(width + 1):
                x = network.bias[unit] + layer[unit, _STRENGTH] * strong
                x += layer[unit, _DISTANCE] * apart + layer[unit, _NOISE] * noise
                x += layer[unit, _WEIGHT] * weight + layer[unit, _DEGREE] * degree
                for column in range(_FIRST_TRAIT, len(features)):
                    x += layer[unit, column] * load(features, (column, at))
                score += x if unit == width else network.readout[unit] * maximum(x, 0)
            store(scores, start + at, score)
    return scores


@intrinsic
def _bits(typing: Any, number: Any) -> Any:
    """Return a float32 as an int32 of the same bits. An array's `view` is slow to compile."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(types.int32))

    return types.int32(types.float32), lowering


@step
def _shake_hands(
    a: Array, b: Array, cost: Array, scores: Array, leader: Array, flipped: Array
) -> tuple[Array, Array]:
    """Join mutual choices. Returns each vertex's first choice of link, and who is left single."""
    size = len(leader)
    favourite, is_single = np.full(size, _NO_LINK), np.full(size, True)
    best, links, count = favourite, np.empty(len(a), np.uint32), len(a)
    for link in range(count):
        links[link] = link
    for turn in range(HANDSHAKES):
        if turn:
            best, candidates, count = np.full(size, _NO_LINK), links[:count], 0
            for link in candidates:
                links[np.uint64(count)] = link
                count += is_single[a[link]] & is_single[b[link]]
        for link in links[:count]:
            bits = _bits(scores[link])
            key = (np.int64(bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) + link
            best[a[link]], best[b[link]] = max(best[a[link]], key), max(best[b[link]], key)
        for u in range(size):
            if best[u] != _NO_LINK:
                chosen = np.uint32(best[u])
                v = b[chosen]
                is_mutual = (v != u) & (best[v] == best[u])  # no branch: it is hard to predict
                leader[v] += is_mutual * (u - np.int64(v))
                flipped[v] |= is_mutual & (cost[chosen] < 0)
                is_single[u] &= not is_mutual
                is_single[v] &= not is_mutual
    return favourite, is_single


@step
def _follow(
    a: Array,
    b: Array,
    cost: Array,
    favourite: Array,
    is_single: Array,
    weight: Array,
    heavy: float,
    leader: Array,
    flipped: Array,
) -> None:
    queue, opposed = np.full(len(leader), _UNVISITED, np.int32), np.empty(len(leader), np.bool_)
    for vertex in range(len(leader)):
        if not is_single[vertex] or favourite[vertex] == _NO_LINK:
            continue
        link = favourite[vertex] & _LINK_MASK
        host, opposes, fits = np.int64(a[link]) + b[link] - vertex, cost[link] < 0, False
        if not is_single[host]:
            fits = weight[vertex] + weight[host] <= heavy
            host, opposes = leader[host], opposes ^ flipped[host]
        if queue[host] >= 0:
            leader[vertex], flipped[vertex] = queue[host], opposes ^ opposed[host]
            queue[host] = _EMPTY
        elif queue[host] == _UNVISITED and fits:
            leader[vertex], flipped[vertex], queue[host] = host, opposes, _EMPTY
        else:
            queue[host], opposed[host] = vertex, opposes


@step
def _pair_loners(graph: Graph, instance: int, kept: Array, grain: float, leader: Array) -> None:
    first, first_edge, waiting = graph.first_vertex[instance], graph.first_edge, -1
    for vertex in range(first, first + len(leader)):
        if first_edge[vertex] < first_edge[vertex + 1] or graph.weight[vertex] > grain:
            continue
        if waiting < 0:
            waiting = vertex
            continue
        alike = len(graph.pinned) == 0 or graph.pinned[vertex] == graph.pinned[waiting]
        for column in range(kept.shape[1]):
            alike &= kept[vertex, column] == kept[waiting, column]
        if alike:
            leader[vertex - first] = waiting - first
        waiting = -1


# The kernels of contraction.


@kernel
def number(graph: Graph, leader: Array, parent: Array) -> tuple[Array, Array, Array]:
    """Fill in `parent`. Returns the leaders, where instances start among them, and the weights."""
    leaders, count = np.empty(len(leader) + 1, np.int64), 0
    first_vertex = np.zeros(len(graph.first_vertex), np.int64)
    for instance in range(len(first_vertex) - 1):
        for vertex in range(graph.first_vertex[instance], graph.first_vertex[instance + 1]):
            parent[vertex], leaders[count] = count, vertex
            count += leader[vertex] == vertex
        first_vertex[instance + 1] = count
    weight = np.zeros(count)
    for vertex in range(len(leader)):
        parent[vertex] = parent[leader[vertex]]
        weight[parent[vertex]] += graph.weight[vertex]
    return leaders[:count], first_vertex, weight


@kernel
def join_edges(
    graph: Graph,
    parent: Array,
    flipped: Array,
    first_coarse: Array,
    degree: Array,
    target: Array,
    cost: Array,
    begin: int,
    end: int,
) -> int:
    """Fill in the coarse vertices' `degree`, and their edges. Returns the number of those.

    `target` and `cost` have room for the fine edges and one more, where inner edges are dumped.
    """
    first, offset = graph.first_vertex[begin], first_coarse[begin]
    size, first_edge = first_coarse[end] - offset, graph.first_edge[first:]
    own = np.empty(graph.first_vertex[end] - first, np.int32)
    for vertex in range(len(own)):
        own[vertex] = parent[first + vertex] - offset
    children, first_child = grouped(own, size)
    fine_target, fine_cost, has_flips = graph.target, graph.cost, len(flipped) > 0
    slot, dump, count = np.full(size, -1, np.int32), len(target) - 1, 0
    for coarse in range(size):
        start, slot[coarse] = count, dump
        for child in children[first_child[coarse] : first_child[coarse + 1]]:
            for edge in range(np.uint64(first_edge[child]), np.uint64(first_edge[child + 1])):
                other, value = fine_target[edge], fine_cost[edge]
                if has_flips:
                    value *= np.float32(1 - 2 * (flipped[first + child] != flipped[other]))
                joined = np.uint32(own[np.uint64(other - first)])
                is_new = slot[joined] < start
                at = np.uint64(count if is_new else slot[joined])
                cost[np.uint64(count)] = 0  # the next free slot; a branch would be slower
                cost[at] += value
                slot[joined], target[at] = at, joined + offset
                count += is_new
        degree[offset + coarse], slot[coarse] = count - start, -1
    return count
