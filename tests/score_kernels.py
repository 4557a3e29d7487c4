"""The steps of kernels that compute scores, wrapped so that a test can call them."""

import numpy as np

from diconet_geo.engines.multilevel import coarsening_kernels as coarsening
from diconet_geo.engines.multilevel import communities_kernels as communities
from diconet_geo.engines.multilevel import two_way_kernels as two_way
from diconet_geo.engines.multilevel.refinement_network_kernels import positions
from diconet_geo.engines.multilevel.shared import HEAVY
from diconet_geo.engines.sets import coloring_kernels as coloring
from diconet_geo.engines.sets import set_kernels as sets
from diconet_geo.engines.sets.shared import BEHIND, FEW, OUT
from diconet_geo.ops.jit import kernel


@kernel
def link_scores(graph, instance, network):
    weight = graph.weight[graph.first_vertex[instance] : graph.first_vertex[instance + 1]]
    none, heavy = np.zeros((0, 0), np.int64), HEAVY * weight.sum() / len(weight)
    a, b, cost, degree = coarsening._links(graph, instance, none, heavy)
    sizes = coarsening._sizes(weight, degree)
    return coarsening._scores(graph, instance, network, a, b, cost, sizes)[: len(a)]


@kernel
def rounds(graph, groups, nets, network, schedule, labels, rows, start, keys, bounds):
    place, first, second = np.full(len(labels), -1, np.int32), np.int64(0), np.int64(1)
    for row in rows:
        place[row] = row
    problem = two_way.ising(graph, labels, first, second, rows, place, nets is None)
    inputs = network, schedule, start, keys, graph.state, rows, bounds, first
    if groups is not None:
        count, unplaced = np.zeros(len(groups.least)), np.full(len(groups.least), -1, np.int32)
        two_way.counted(groups, labels, first, len(labels), count)
        counts = two_way.pair_counts(groups, count, first, second, rows, unplaced)
        return positions(problem, counts, None, *inputs)[0]
    if nets is not None:
        unplaced = np.full(len(nets.weight), -1, np.int32)
        own = two_way.pair_nets(nets, labels, first, second, rows, place, unplaced)
        return positions(problem, None, own, *inputs)[0]
    return positions(problem, None, None, *inputs)[0]


@kernel
def choice_scores(network, features):
    units, scores = communities._by_lane(network), np.empty(len(features))
    for option in range(len(features)):
        scores[option] = communities._score(units, features[option])
    return scores


@kernel
def pick_scores(first_edge, target, weights, is_free):
    members, degree = np.empty(len(is_free), np.int32), np.empty(len(is_free), np.int32)
    for vertex in range(len(members)):
        members[vertex], degree[vertex] = vertex, first_edge[vertex + 1] - first_edge[vertex]
    masses, found = coloring._masses(first_edge, target), np.empty(len(members))
    scores = coloring._scores(members, degree, members, masses, weights)
    for vertex in members:
        rivals = 0
        for other in target[first_edge[vertex] : first_edge[vertex + 1]]:
            rivals += is_free[other]
        found[vertex] = coloring._score(scores, vertex, rivals, 0, np.float32(0))
    return found


@kernel
def claim_scores(first_edge, target, weights, state, bid, progress):
    for vertex in range(len(bid)):
        rivals, best = sets._bids(first_edge, target, bid, vertex)
        sets._revised(state, vertex, rivals, best, progress, weights)


@kernel
def move_scores(first_edge, target, weights, labels, weight, burden, age, behind, key):
    table, found = np.zeros((3, age.shape[1], len(age)), np.float32), np.empty(age.shape)
    outside, burdens, squares = 0, 0.0, 0.0
    for vertex, own in enumerate(labels):
        outside += own == OUT
        burdens, squares = burdens + burden[vertex], squares + burden[vertex] ** 2
        if own != OUT:
            sets._press(first_edge, target, table, own, vertex, weight[vertex], burden[vertex])
        for into in range(age.shape[1]):
            table[sets._LOSS, into, vertex] -= weight[vertex]
            table[sets._LEFT_AT, into, vertex] = -age[vertex, into]
    usual, few = np.float32(squares / burdens), np.float32(2 * FEW / (FEW + outside))
    state = np.float32(0), usual, np.float32(behind / (behind + BEHIND)), few
    for vertex in range(len(age)):
        for into in range(age.shape[1]):
            found[vertex, into] = sets._move_score(vertex, into, table, burden, state, weights, key)
    return found
