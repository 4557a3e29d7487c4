"""The kernel of `ops.exchange`."""

from typing import Any

import numpy as np

from .basics import hashed
from .bits import below, lowest
from .jit import Array, inlined, kernel
from .lanes import LANES, filled, load, maximum, total
from .remains import copied
from .shared_sets import (
    BEHIND,
    FEW,
    JUST,
    LARGEST_GAIN,
    LATELY,
    MOST_LOSS,
    MOST_MOVES,
    MOVE_FEATURES,
    NEVER,
    NOISE,
    NOW,
    OUT,
    Weights,
)

_FEATURES = len(MOVE_FEATURES)
#: The rows of a table that has a number for each set and vertex.
_LOSS, _PRESSURE, _LEFT_AT = range(3)
_float, _index = np.float32, np.uint64


@kernel
def exchange(
    first_edge: Array,
    target: Array,
    first: int,
    end: int,
    weights: Weights,
    sets: int,
    steps: int,
    salt: int,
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
        vertex, own = _best(moves, count, table, burden, state, weights, salt + (time << 32))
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
    (time, usual, behind, few), (first, heads) = state, weights
    best, top, sets = 0, _float(-np.inf), table.shape[1]
    for move in range(count):
        vertex, own, sums = _index(moves[0, move]), _index(moves[1, move]), filled(0)
        age, pressure = time - table[_LEFT_AT, own, vertex], table[_PRESSURE, own, vertex]
        x = (
            _float(2) * max(table[_LOSS, own, vertex], _float(-LARGEST_GAIN)) - _float(1),
            _float(2 * (JUST + 1)) / (_float(JUST) + age),
            _float(2 * LATELY) / (_float(LATELY) + age),
            burden[vertex] / (burden[vertex] + usual),
            pressure / (pressure + usual),
            _float(NOISE) * hashed(key + moves[0, move] * sets + moves[1, move]),
            behind,
            few,
        )
        for unit in range(0, first.shape[1], LANES):
            hidden = load(first, (_FEATURES, unit))
            for feature in range(_FEATURES):
                hidden += x[feature] * load(first, (feature, unit))
            sums += maximum(hidden, 0) * load(heads, (0, unit))
        score = total(sums)
        best, top = (move, score) if score > top else (best, top)
    return moves[0, best], moves[1, best]
