"""The kernels that grow an independent set, and that improve sets by tabu search."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...ops.graph_kernels import hashed
from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, filled, load, maximum, total
from ...ops.shared import Weights
from .shared import (
    BEHIND,
    CLAIM_FEATURES,
    FEW,
    FIRST_NOISE,
    GROWTH,
    JUST,
    LARGEST_GAIN,
    LATE_NOISE,
    LATELY,
    LEAST_CLAIM,
    MEMORY,
    MOST_LOSS,
    MOST_MOVES,
    MOVE_FEATURES,
    NEVER,
    NOISE,
    NOW,
    OUT,
    SMALL_CLAIM,
    SURE_CLAIM,
)

# Sets of vertices as arrays of 64-bit words.


WORD = 64


@intrinsic
def ones(typing: Any, word: Any) -> Any:
    """Return the number of bits that are set in an int64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest(typing: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set in an int64."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), lowering


@intrinsic
def below(typing: Any, left: Any, right: Any) -> Any:
    """Return a bit for each lane of two vectors, which is set where `left < right`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("<", *values)
        return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(WORD))

    return types.int64(left, right), lowering


@inlined
def has(words: Array, vertex: int) -> int:
    return words[vertex >> 6] >> (vertex & 63) & 1


@inlined
def add(words: Array, vertex: int) -> None:
    words[vertex >> 6] |= 1 << (vertex & 63)


@inlined
def remove(words: Array, vertex: int) -> None:
    words[vertex >> 6] &= ~(1 << (vertex & 63))


# A kernel's own copy of a graph, which shrinks in place as vertices leave.


@step
def copied(first_edge: Array, target: Array, first: int, end: int) -> tuple[Array, Array]:
    """Return `first_edge` and an int32 `target` for the instance on vertices `first` to `end`."""
    start = first_edge[first]
    bounds, own = np.empty(end - first + 1, np.int64), np.empty(first_edge[end] - start, np.int32)
    for vertex in range(len(bounds)):
        bounds[vertex] = first_edge[first + vertex] - start
    for edge in range(len(own)):
        own[edge] = target[np.uint64(start + edge)] - first
    return bounds, own


@inlined
def shrink(first_edge: Array, target: Array, place: Array) -> None:
    """Renumber each vertex to its `place`, which rises, and drop those whose place is -1."""
    count, start = np.uint64(0), 0
    for vertex in range(len(place)):
        end = first_edge[vertex + 1]
        if place[vertex] >= 0:
            for edge in range(np.uint64(start), np.uint64(end)):
                other = place[np.uint32(target[edge])]
                target[count] = other
                count += np.uint64(other >= 0)
            first_edge[place[vertex] + 1] = count
        start = end


@inlined
def around(first_edge: Array, target: Array, values: Array, vertex: int) -> np.float32:
    """Return the sum of the float32 `values` of a vertex's neighbours."""
    total = np.float32(0)
    for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
        total += values[np.uint32(target[edge])]
    return total


# The kernel of claims.


_FEATURES = len(CLAIM_FEATURES)
#: The columns of a candidate's state.
_CLAIM, _MEMORY, _WEIGHT, _FEW, _SHARE = range(5)
#: The graph shrinks once no more than this share of its vertices are candidates.
_FULL = 0.75
_float = np.float32


@kernel
def claim(
    first_edge: Array,
    target: Array,
    first: int,
    end: int,
    weights: Weights,
    rounds: int,
    seed: int,
    weight: Array,
    taken: Array,
) -> int:
    """Mark the set `taken` of the instance on vertices `first` to `end`; return the scores made."""
    first_edge, target = copied(first_edge, target, first, end)
    size = left = end - first
    state, bids = np.empty((size, _SHARE + 1), np.float32), np.empty((2, size), np.float32)
    name, place = np.empty(size, np.int32), np.empty(size, np.int32)
    bid, following, time, computed = bids[0], bids[1], 0, 0
    for vertex in range(size):
        share = weight[vertex] / (weight[vertex] + around(first_edge, target, weight, vertex))
        own = _claimed(share * (_float(1) + _float(FIRST_NOISE) * hashed(seed + vertex)))
        state[vertex, _CLAIM], state[vertex, _MEMORY] = own, 0
        state[vertex, _WEIGHT], state[vertex, _SHARE] = weight[vertex], share
        state[vertex, _FEW] = 1 / np.sqrt(first_edge[vertex + 1] - first_edge[vertex] + 1)
        name[vertex], bid[vertex] = vertex, own * weight[vertex]
    while left:
        is_late, joining, time = time >= rounds, 0, time + 1
        progress = _float(2 * min(time / rounds, 1) - 1)
        noise = _float(min(LATE_NOISE * max(time - rounds, 0), 0.5))
        for vertex in range(size):
            following[vertex] = 0
            if not bid[vertex]:  # no candidate
                continue
            rivals, best = _bids(first_edge, target, bid, vertex)
            is_sure = is_late or not best or state[vertex, _CLAIM] >= _float(SURE_CLAIM)
            if is_sure and bid[vertex] > best:
                place[joining], joining = vertex, joining + 1
                continue
            following[vertex] = _revised(state, vertex, rivals, best, progress, weights)
            if noise:
                following[vertex] *= _float(1) + noise * hashed(seed + (time << 32) + name[vertex])
        computed, left = computed + left - joining, left - joining
        for vertex in place[:joining]:
            taken[name[vertex]] = True
            for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                left -= following[target[edge]] > 0
                following[target[edge]] = 0
        bid, following = following, bid
        if left <= _FULL * size:
            left = 0
            for vertex in range(size):
                place[vertex] = left if bid[vertex] else -1
                for column in range(_SHARE + 1):
                    state[left, column] = state[vertex, column]
                name[left], bid[left] = name[vertex], bid[vertex]
                left += place[vertex] >= 0
            shrink(first_edge, target, place[:size])
            size = left
    return computed


@inlined
def _bids(first_edge: Array, target: Array, bid: Array, vertex: int) -> tuple[Any, Any]:
    """Return the sum and the greatest of the neighbours' bids."""
    rivals = best = _float(0)
    for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
        other = bid[np.uint32(target[edge])]
        rivals, best = rivals + other, other if other > best else best
    return rivals, best


@inlined
def _revised(
    state: Array, vertex: int, rivals: Any, best: Any, progress: Any, weights: Weights
) -> Any:
    """Run the network on a candidate, and return its next bid."""
    (first, heads), own, weight = weights, state[vertex, _CLAIM], state[vertex, _WEIGHT]
    x = (
        _float(2) * own - _float(1),
        _float(2) * own / (own + _float(SMALL_CLAIM)) - _float(1),
        _float(4) * rivals / (rivals + weight) - _float(2),
        _float(4) * best / (best + weight) - _float(1),
        state[vertex, _MEMORY],
        state[vertex, _FEW],
        state[vertex, _SHARE],
        progress,
    )
    growth, memory = filled(0), filled(0)
    for unit in range(0, first.shape[1], LANES):
        hidden = load(first, (_FEATURES, unit))
        for feature in range(_FEATURES):
            hidden += x[feature] * load(first, (feature, unit))
        growth += maximum(hidden, 0) * load(heads, (GROWTH, unit))
        memory += maximum(hidden, 0) * load(heads, (MEMORY, unit))
    own = _claimed(own + own * (_float(1) - own) * _clipped(total(growth), _float(-1), _float(1)))
    state[vertex, _CLAIM] = own
    state[vertex, _MEMORY] = _clipped(total(memory), _float(-1), _float(1))
    return own * weight


@inlined
def _claimed(value: Any) -> Any:
    return _clipped(value, _float(LEAST_CLAIM), _float(1 - LEAST_CLAIM))


@inlined
def _clipped(value: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`."""
    value = value if value > low else low
    return value if value < high else high


# The kernel of the tabu search.


_MOVE_FEATURES = len(MOVE_FEATURES)
#: The rows of a table that has a number for each set and vertex.
_LOSS, _PRESSURE, _LEFT_AT = range(3)
_index = np.uint64


@kernel
def tabu_search(
    first_edge: Array,
    target: Array,
    first: int,
    end: int,
    weights: Weights,
    sets: int,
    steps: int,
    seed: int,
    weight: Array,
    labels: Array,
    best: Array,
) -> tuple[float, int]:
    """Move on the instance's `labels` and `best`; return the walk's cost and the scores made."""
    first_edge, target = copied(first_edge, target, first, end)
    size = end - first
    padded = (size + LANES - 1) // LANES * LANES
    table, burden = np.zeros((3, sets, padded), np.float32), np.empty(size, np.float32)
    # With one set nearly all vertices are out, so all are looked at; this hides the others.
    hidden = np.full(padded, np.inf, np.float32)
    lists = np.zeros((5, size + 1), np.int64)
    out, place, evicted, changed, is_changed = lists[0], lists[1], lists[2], lists[3], lists[4]
    moves = np.empty((2, MOST_MOVES + max(sets, LANES)), np.int64)
    outside = changes = cursor = computed = 0
    missing = burdens = squares = cost = 0.0
    for vertex in range(size):
        degree = first_edge[vertex + 1] - first_edge[vertex]
        burden[vertex] = 2 * (degree + 1) * size / (len(target) + size)
        burdens, squares = burdens + burden[vertex], squares + burden[vertex] ** 2
        for own in range(sets):
            table[_LOSS, own, vertex] -= weight[vertex]
            table[_LEFT_AT, own, vertex] = -NEVER
        if labels[vertex] == OUT:
            out[outside], place[vertex], hidden[vertex] = vertex, outside, 0
            outside, missing = outside + 1, missing + weight[vertex]
        else:
            _press(
                first_edge, target, table, labels[vertex], vertex, weight[vertex], burden[vertex]
            )
    least = missing
    for time in range(steps):
        if not outside:
            break
        count, bound = 0, _float(MOST_LOSS)
        while not count:
            if sets == 1:
                count, cursor, slack = _scan(table[_LOSS, 0], hidden, cursor, bound, moves)
            else:
                count, cursor, slack = _list(table[_LOSS], out[:outside], cursor, bound, moves)
            bound += np.floor(slack) + _float(1)
        behind, few = _float(missing - least), _float(2 * FEW / (FEW + outside))
        state = _float(time), _float(squares / burdens), behind / (behind + _float(BEHIND)), few
        vertex, own = _best(moves, count, table, burden, state, weights, seed + (time << 32))
        computed, outside = computed + count, outside - 1
        out[place[vertex]], place[out[outside]] = out[outside], place[vertex]
        labels[vertex], hidden[vertex], missing = own, np.inf, missing - weight[vertex]
        changed[changes], changes = vertex, changes + 1 - is_changed[vertex]
        is_changed[vertex], count = 1, 0
        for edge in range(_index(first_edge[vertex]), _index(first_edge[vertex + 1])):
            other = _index(target[edge])
            table[_LOSS, _index(own), other] += weight[vertex]
            table[_PRESSURE, _index(own), other] += burden[vertex]
            evicted[_index(count)], count = other, count + (labels[other] == own)
        for other in evicted[:count]:
            _press(first_edge, target, table, own, other, -weight[other], -burden[other])
            labels[other], hidden[other], table[_LEFT_AT, own, other] = OUT, 0, time
            out[outside], place[other], outside = other, outside, outside + 1
            changed[changes], changes = other, changes + 1 - is_changed[other]
            missing, is_changed[other] = missing + weight[other], 1
            burdens, squares = burdens + 1, squares + 2 * burden[other] + 1
            burden[other] += 1
        if missing <= least:
            for other in changed[:changes]:
                best[other], is_changed[other] = labels[other], 0
            least, changes = missing, 0
        cost += least + NOW * missing
    return cost / max(steps, 1), computed


@inlined
def _press(
    first_edge: Array, target: Array, table: Array, own: int, vertex: int, weight: Any, burden: Any
) -> None:
    """Add a member of the set `own` to its neighbours' sums."""
    for edge in range(_index(first_edge[vertex]), _index(first_edge[vertex + 1])):
        table[_LOSS, _index(own), _index(target[edge])] += weight
        table[_PRESSURE, _index(own), _index(target[edge])] += burden


@inlined
def _scan(
    loss: Array, hidden: Array, cursor: int, bound: Any, moves: Array
) -> tuple[int, int, Any]:
    """Find moves into the only set. Returns their count, the cursor, and with none their miss."""
    count, slack = 0, _float(np.inf)
    for _ in range(len(loss) // LANES):
        bits = below(load(loss, cursor) + load(hidden, cursor), filled(bound))
        while bits:
            moves[0, _index(count)], moves[1, _index(count)] = cursor + lowest(bits), 0
            count, bits = count + 1, bits & (bits - 1)
        cursor = cursor + LANES if cursor + LANES < len(loss) else 0
        if count >= MOST_MOVES:
            break
    for vertex in range(0 if count else len(loss)):
        slack = min(slack, loss[vertex] + hidden[vertex] - bound)
    return count, cursor, slack


@inlined
def _list(loss: Array, out: Array, cursor: int, bound: Any, moves: Array) -> tuple[int, int, Any]:
    """As `_scan`, for the moves of the vertices that are `out` into any set."""
    count, slack = 0, _float(np.inf)
    for _ in range(len(out)):
        cursor = cursor + 1 if cursor + 1 < len(out) else 0
        vertex = _index(out[cursor])
        for own in range(len(loss)):
            moves[0, _index(count)], moves[1, _index(count)] = vertex, own
            count += loss[own, vertex] < bound
        if count >= MOST_MOVES:
            break
    for vertex in out[: 0 if count else len(out)]:
        for own in range(len(loss)):
            slack = min(slack, loss[own, vertex] - bound)
    return count, cursor, slack


@inlined
def _best(
    moves: Array, count: int, table: Array, burden: Array, state: Any, weights: Weights, key: int
) -> tuple[int, int]:
    """Return the vertex and the set of the move that the network scores highest."""
    best, top = 0, _float(-np.inf)
    for move in range(count):
        score = _move_score(moves[0, move], moves[1, move], table, burden, state, weights, key)
        best, top = (move, score) if score > top else (best, top)
    return moves[0, best], moves[1, best]


@inlined
def _move_score(
    mover: int, into: int, table: Array, burden: Array, state: Any, weights: Weights, key: int
) -> Any:
    (time, usual, behind, few), (first, heads) = state, weights
    vertex, own, sums = _index(mover), _index(into), filled(0)
    age, pressure = time - table[_LEFT_AT, own, vertex], table[_PRESSURE, own, vertex]
    x = (
        _float(2) * max(table[_LOSS, own, vertex], _float(-LARGEST_GAIN)) - _float(1),
        _float(2 * (JUST + 1)) / (_float(JUST) + age),
        _float(2 * LATELY) / (_float(LATELY) + age),
        burden[vertex] / (burden[vertex] + usual),
        pressure / (pressure + usual),
        _float(NOISE) * hashed(key + mover * table.shape[1] + into),
        behind,
        few,
    )
    for unit in range(0, first.shape[1], LANES):
        hidden = load(first, (_MOVE_FEATURES, unit))
        for feature in range(_MOVE_FEATURES):
            hidden += x[feature] * load(first, (feature, unit))
        sums += maximum(hidden, 0) * load(heads, (0, unit))
    return total(sums)
