"""The kernel of recursive largest first."""

from typing import Any, NamedTuple

import numpy as np

from ...ops.graph_kernels import hashed
from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, filled, load, maximum, store, total
from ...ops.shared import Weights
from .set_kernels import WORD, add, around, copied, has, lowest, ones, remove, shrink
from .shared import (
    BY_EDGES,
    BY_REGION,
    LARGEST_SCORE,
    LEAST_MASS,
    LEAST_NOISE,
    MASS_ROUNDS,
    MOST_KEPT,
    OFF_RIM,
    ON_RIM,
    OPENING,
    PICK_FIXED,
    SMOOTHING,
    STALE,
)

# Growing one maximal independent set, for the kernel of recursive largest first.
#
# `free` holds the candidates and `taken` the set, as bits. A candidate's score depends on its own
# counts alone. Both ways of growing make the same picks, and return how many scores they computed.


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


# The kernel of recursive largest first.


_FIXED = len(PICK_FIXED)
#: A matrix of bits pays if it has no more words than the first, and the second for each pair of
#: a mean vertex's neighbours.
_FEW_WORDS, _WORDS_PER_PAIR = 256, 8
_float = np.float32


@kernel
def largest_first(
    first_edge: Array,
    target: Array,
    first: int,
    end: int,
    weights: Weights,
    tries: int,
    measure: int,
    seed: int,
    old: Array,
    colors: Array,
) -> int:
    """Write the `colors` of the instance on vertices `first` to `end`; return the scores made."""
    first_edge, target = copied(first_edge, target, first, end)
    name, place = np.empty(end - first, np.int32), np.empty(end - first, np.int32)
    worth = np.empty(end - first, np.float32)
    for vertex in range(end - first):
        name[vertex] = vertex
    size, color, computed = end - first, 0, 0
    while size:
        first_edge, words = first_edge[: size + 1], (size + WORD - 1) // WORD
        is_dense = size * words <= _FEW_WORDS + _WORDS_PER_PAIR * (first_edge[size] / size) ** 2
        rows, sets = np.zeros((size * is_dense, words), np.int64), np.zeros((4, words), np.int64)
        alive, free, taken, best = sets[0], sets[1], sets[2], sets[3]
        degree, masses = np.empty(size, np.int32), _masses(first_edge, target)
        for vertex in range(size):
            add(alive, vertex)
            place[vertex], degree[vertex] = vertex, first_edge[vertex + 1] - first_edge[vertex]
            if is_dense:
                _fill(rows[vertex], target[first_edge[vertex] : first_edge[vertex + 1]])
        left = size
        while left and size - left <= size // STALE:
            members, most_worth = place[:left], _float(-1)
            scores = _scores(members, degree, name, masses, weights)
            for vertex in members:
                mass = masses[0 if measure == BY_REGION else 1, vertex]
                worth[vertex] = _float(degree[vertex]) if measure == BY_EDGES else mass
            for attempt in range(tries):
                key = seed + ((color * tries + attempt) << 32)
                noise = _float(attempt / tries + LEAST_NOISE)
                for word in range(words):
                    free[word], taken[word] = alive[word], 0
                _sow(members, scores, old, key, noise, taken)
                _exclude(first_edge, target, rows, taken, free)
                if is_dense:
                    computed += grow_dense(rows, scores, key, noise, free, taken)
                else:
                    computed += grow_sparse(first_edge, target, scores, key, noise, free, taken)
                own = _sum_over(taken, worth)
                if not own <= most_worth:
                    most_worth = own
                    for word in range(words):
                        best[word] = taken[word]
            computed, left = computed + left, 0
            for vertex in members:
                if has(best, vertex):
                    colors[name[vertex]] = color
                    remove(alive, vertex)
                    for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                        degree[target[edge]] -= 1
                else:
                    place[left], left = vertex, left + 1
            color += 1
        left = 0
        for vertex in range(size):
            place[vertex], name[left] = left if has(alive, vertex) else -1, name[vertex]
            left += has(alive, vertex)
        shrink(first_edge, target, place[:size])
        size = left
    return computed


@inlined
def _fill(row: Array, neighbors: Array) -> None:
    """The word stays in a register while the neighbours, which mostly ascend, fall into it."""
    word = bits = 0
    for other in neighbors:
        if other >> 6 != word:
            row[word] |= bits
            word, bits = other >> 6, 0
        bits |= 1 << (other & 63)
    row[word] |= bits


@inlined
def _sow(members: Array, scores: Scores, old: Array, key: int, noise: Any, taken: Array) -> None:
    """Take the best first vertex; or a random one, and some others of its `old` colour."""
    seed, name = members[0], scores.name
    if len(old):
        seed = members[int((hashed(key - 1) + 1.0) / 2 * len(members))]
        bound = _float(MOST_KEPT) * (hashed(key - 2) + _float(1)) - _float(1)
        for vertex in members:
            if old[name[vertex]] == old[name[seed]] and hashed(~key - name[vertex]) < bound:
                add(taken, vertex)
    else:
        best = _float(-np.inf)
        for vertex in members:
            if scores.opening[vertex] + noise > best:
                score = scores.opening[vertex] + noise * hashed(key + name[vertex])
                if score > best:
                    seed, best = vertex, score
    add(taken, seed)


@inlined
def _exclude(first_edge: Array, target: Array, rows: Array, taken: Array, free: Array) -> None:
    for word in range(len(taken)):
        rest = taken[word]
        free[word] &= ~rest
        while rest:
            vertex, rest = word * WORD + lowest(rest), rest & (rest - 1)
            if len(rows):
                for other in range(len(free)):
                    free[other] &= ~rows[vertex, other]
            else:
                for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                    remove(free, target[edge])


@inlined
def _sum_over(members: Array, values: Array) -> Any:
    found = _float(0)
    for word in range(len(members)):
        rest = members[word]
        while rest:
            found, rest = found + values[word * WORD + lowest(rest)], rest & (rest - 1)
    return found


@step
def _masses(first_edge: Array, target: Array) -> Array:
    """Return `[3, n]`: the mass halfway and in the end, and the last mass around."""
    size = len(first_edge) - 1
    found = np.empty((3, size), np.float32)
    wide, mass, near = found[0], found[1], found[2]
    for vertex in range(size):
        wide[vertex], near[vertex] = 1, 1
        mass[vertex] = first_edge[vertex + 1] - first_edge[vertex] + 1
    for done in range(MASS_ROUNDS):
        most = most_near = _float(0)
        for vertex in range(size):
            near[vertex] = around(first_edge, target, mass, vertex) + mass[vertex] * _float(0.5)
            most_near = max(most_near, near[vertex])
        for vertex in range(size):
            near[vertex] /= most_near
            mass[vertex] *= near[vertex] * near[vertex]
            most = max(most, mass[vertex])
        least = _float(1)
        for vertex in range(size):
            mass[vertex] = max(mass[vertex] / most, _float(LEAST_MASS))
            wide[vertex] = mass[vertex] if 2 * done < MASS_ROUNDS else wide[vertex]
            least = min(least, mass[vertex])
        if least == 1:  # a regular graph, in which nothing drifts
            break
    return found


@step
def _scores(members: Array, degree: Array, name: Array, masses: Array, weights: Weights) -> Scores:
    """Return the network for the next colour."""
    first, heads = weights
    size, width, ends, most = len(degree), first.shape[1], 0, 0
    for vertex in members:
        ends, most = ends + degree[vertex], max(most, degree[vertex])
    mean, spread = _float(ends / len(members)), _float(0)
    for vertex in members:
        spread += abs(_float(degree[vertex]) - mean)
    spread = _float(2 * (spread / len(members) + SMOOTHING))
    density, few, greatest = _float(mean / len(members)), _float((mean + 1) ** -0.5), most + 1
    own, openings = np.empty((size, width), np.float32), np.empty(size, np.float32)
    for vertex in members:
        count, opening = _float(degree[vertex]), filled(0)
        x = (
            count / _float(greatest),
            count / (count + mean + _float(1)),
            (count - mean) / (abs(count - mean) + spread),
            masses[0, vertex],
            masses[1, vertex],
            masses[2, vertex],
            density,
            few,
        )
        for unit in range(0, width, LANES):
            hidden = load(first, (len(first) - 1, unit))
            for feature in range(_FIXED):
                hidden += x[feature] * load(first, (feature, unit))
            store(own, (vertex, unit), hidden)
            opening += maximum(hidden, 0) * load(heads, (OPENING, unit))
        openings[vertex] = min(total(opening), _float(LARGEST_SCORE))
    tables = np.empty((2, greatest, width), np.float32)
    for number in range(greatest):
        share = _float(number) / (_float(number + 1) + mean)
        scarce = _float(1) / np.sqrt(_float(number + 1))
        for kind in range(2):
            for unit in range(0, width, LANES):
                hidden = share * load(first, (_FIXED + 2 * kind, unit))
                hidden += scarce * load(first, (_FIXED + 2 * kind + 1, unit))
                store(tables, (kind, number, unit), hidden)
    return Scores(own, tables[0], tables[1], heads[ON_RIM], openings, degree, name)
