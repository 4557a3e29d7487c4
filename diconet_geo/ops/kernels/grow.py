"""Growing one maximal independent set, for the kernel of `ops.peel`.

`free` holds the candidates and `taken` the set, as bits. A candidate's score depends on its own
counts alone. Both ways of growing make the same picks, and return how many scores they computed.
"""

from typing import Any, NamedTuple

import numpy as np

from .basics import hashed
from .bits import WORD, add, has, lowest, ones, remove
from .jit import Array, inlined, step
from .lanes import LANES, filled, load, maximum, total
from .shared_sets import LARGEST_SCORE, OFF_RIM


class Scores(NamedTuple):
    """The network for one colour. Its first layer is in three parts, which add up.

    Attributes:
        own: `[n, H]`, by vertex.
        by_rivals, by_excluded: `[D, H]`, by the number of a vertex's neighbours among the
            candidates, and among the excluded.
        readout: `[H]`.
        opening: `[n]`, the score of a vertex with no excluded neighbour.
        degree, name: `[n]`. The noise follows a vertex's name.
    """

    own: Array
    by_rivals: Array
    by_excluded: Array
    readout: Array
    opening: Array
    degree: Array
    name: Array


@inlined
def _score(scores: Scores, vertex: Any, rivals: Any, key: int, noise: Any) -> Any:
    vertex, excluded = np.uint64(vertex), np.uint64(scores.degree[np.uint64(vertex)] - rivals)
    score, sums = scores.opening[vertex] - np.float32(OFF_RIM), filled(0)
    if excluded:
        for unit in range(0, len(scores.readout), LANES):
            hidden = load(scores.own, (vertex, unit)) + load(scores.by_rivals, (rivals, unit))
            hidden += load(scores.by_excluded, (excluded, unit))
            sums += maximum(hidden, 0) * load(scores.readout, unit)
        score = max(total(sums), np.float32(-LARGEST_SCORE))
    return score + noise * hashed(key + scores.name[vertex])


@inlined
def grow_dense(rows: Array, scores: Scores, key: int, noise: Any, free: Array, taken: Array) -> int:
    """`rows` `[n, W]` is the adjacency matrix. A pick changes most counts, so all are redone."""
    computed, words = 0, len(free)
    while True:
        pick, best = -1, np.float32(0)
        for word in range(words):
            rest = free[word]
            while rest:
                vertex, rest, rivals = word * WORD + lowest(rest), rest & (rest - 1), 0
                for other in range(words):
                    rivals += ones(rows[np.uint64(vertex), other] & free[other])
                if rivals:
                    score, computed = _score(scores, vertex, rivals, key, noise), computed + 1
                    if score > best or pick < 0:
                        pick, best = vertex, score
                else:
                    add(taken, vertex)
                    remove(free, vertex)
        if pick < 0:
            return computed
        add(taken, pick)
        remove(free, pick)
        for word in range(words):
            free[word] &= ~rows[pick, word]


@step
def grow_sparse(
    first_edge: Array,
    target: Array,
    scores: Scores,
    key: int,
    noise: Any,
    free: Array,
    taken: Array,
) -> int:
    """An excluded vertex lowers its neighbours' counts, and a tournament tree finds the best."""
    size, leaves = len(first_edge) - 1, 1
    while leaves < size:
        leaves *= 2
    tree = np.full(2 * leaves, -np.inf, np.float32)
    rivals, changed = np.empty(size, np.int32), np.empty(size + 1, np.int32)
    is_changed, computed, count = np.zeros(len(free), np.int64), 0, 0
    for vertex in range(size):
        if has(free, vertex):
            changed[count], count, around = vertex, count + 1, 0
            for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                around += has(free, target[edge])
            rivals[vertex] = around
    while True:
        for index in range(count):
            vertex, score = changed[index], np.float32(-np.inf)
            remove(is_changed, vertex)
            if has(free, vertex) and rivals[vertex]:
                score, computed = _score(scores, vertex, rivals[vertex], key, noise), computed + 1
            elif has(free, vertex):
                add(taken, vertex)
                remove(free, vertex)
            node = leaves + vertex
            while node and tree[node] != score:
                tree[node] = score
                score, node = max(score, tree[node ^ 1]), node >> 1
        if not tree[1] > -np.inf:
            return computed
        node = 1
        while node < leaves:
            node = 2 * node + (tree[2 * node + 1] > tree[2 * node])
        pick = node - leaves
        add(taken, pick)
        remove(free, pick)
        changed[0], count = pick, 1
        for edge in range(first_edge[pick], first_edge[pick + 1]):
            changed[count], count = target[edge], count + has(free, target[edge])
            remove(free, target[edge])
        for index in range(1, count):
            for edge in range(first_edge[changed[index]], first_edge[changed[index] + 1]):
                other = target[edge]
                if has(free, other):
                    rivals[other] -= 1
                    changed[count], count = other, count + 1 - has(is_changed, other)
                    add(is_changed, other)
