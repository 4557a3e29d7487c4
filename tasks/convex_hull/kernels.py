"""The kernels of the hull: which way three points turn, and the walks of `Splice`."""

from typing import Any, NamedTuple

import numpy as np

from diconet_geo.ops.jit import Array, exact, inlined, kernel
from diconet_geo.ops.lanes import LANES, filled, load, maximum, store
from diconet_geo.ops.shared import Weights

# Which way three points turn, for the hull's pointer and for its check.


#: A float determinant larger than this share of its two products has the right sign.
_ROUNDING, _UNDERFLOW = 2.0**-50, 1e-290
#: Multiplying by this splits a float64 into halves whose products are exact.
_SPLITTER = 2.0**27 + 1
#: The room that `turn` needs for the terms of a determinant.
TERMS = 32


@exact
def sure_turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> int:
    """Return 1 if `c` is surely left of the line from `a` to `b`, -1 if surely right, or else 0."""
    left, right = (bx - ax) * (cy - ay), (by - ay) * (cx - ax)
    doubt = _ROUNDING * (abs(left) + abs(right)) + _UNDERFLOW
    return int(left - right > doubt) - int(right - left > doubt)


@exact
def _pieces(x: float, y: float) -> tuple[float, float, float, float]:
    """Return four numbers of at most 26 bits whose sum is exactly `x - y`."""
    rounded = x - y
    taken = x - rounded
    rest = (x - (rounded + taken)) + (taken - y)
    high = rounded * _SPLITTER - (rounded * _SPLITTER - rounded)
    low = rest * _SPLITTER - (rest * _SPLITTER - rest)
    return high, rounded - high, low, rest - low


@exact
def turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float, terms: Array) -> int:
    """As `sure_turn`, but 0 only on the line. The sum is kept as one of Shewchuk's expansions."""
    sure, count = sure_turn(ax, ay, bx, by, cx, cy), 0
    if sure:
        return sure
    for us, vs in ((_pieces(bx, ax), _pieces(cy, ay)), (_pieces(ay, by), _pieces(cx, ax))):
        for u in us:
            for v in vs:
                carry, kept = u * v, 0
                for index in range(count):
                    total = carry + terms[index]
                    taken = total - carry
                    terms[kept] = (carry - (total - taken)) + (terms[index] - taken)
                    carry, kept = total, kept + (terms[kept] != 0)
                terms[kept] = carry
                count = kept + (carry != 0)
    return 0 if count == 0 else 1 if terms[count - 1] > 0 else -1


@kernel
def is_clearly_hull(points: Array, rows: Array) -> bool:
    """Return whether `rows` is the hull beyond any doubt from rounding or from ties in x."""
    size, top, is_vertex = len(rows), 0, np.zeros(len(points), np.bool_)
    x, y = np.empty(size + 2), np.empty(size + 2)
    for index in range(size + 2):
        row = rows[index % size]
        if not 0 <= row < len(points):
            return False
        x[index], y[index], is_vertex[row] = points[row, 0], points[row, 1], True
        top = index if x[index] > x[top] else top
    for at in range(size):
        if not (x[at] < x[at + 1] if at < top else x[at] > x[at + 1]):
            return False
        if sure_turn(x[at], y[at], x[at + 1], y[at + 1], x[at + 2], y[at + 2]) <= 0:
            return False
    for row in range(len(points)):
        if is_vertex[row]:
            continue
        px, py = points[row, 0], points[row, 1]
        if not x[0] < px < x[top]:
            return False
        for at, edges, way in ((0, top, 1.0), (top, size - top, -1.0)):
            while edges > 1:  # the edge below the point, or above it
                half = edges // 2
                at, edges = at + half * (way * x[at + half] <= way * px), edges - half
            if sure_turn(x[at], y[at], x[at + 1], y[at + 1], px, py) <= 0:
                return False
    return True


# The kernels of the hull's `Splice`: walking round a cell, and joining two hulls' chains.


_float = np.float32
#: The rows of a table of features; and of one of candidates, with what is found of them.
_LOW, _HIGH, _REACH, _CLOSES = range(4)
_X, _Y, _TURN, _DISTANCE = range(4)
_OPENING_FEATURES = 6
#: The bits of the float32 square root of one half, from which a mantissa is counted.
_ROOT_OF_HALF, _MANTISSA_BITS = 0x3F3504F3, 23


class Scales(NamedTuple):
    """The constants of `Chooser`, of `end_gaps`, and of the hull's `turns`."""

    tie: float
    half_gap_log: float
    doubtful: float
    apart: float


@kernel
def wrap(
    first_slot: Array,
    values: Array,
    normalized: Array,
    keys: Array,
    states: Array,
    opening: Weights,
    relation: Weights,
    decoder: Array,
    scales: Scales,
    most_work: int,
) -> tuple[Array, Array, Array]:
    """Return the slots that the cells keep in order, how many each keeps, and its scores made.

    `decoder` `[2, W + 1, 3 W]` holds a GRU's weights for its input and its state, with the biases.
    """
    cells, width, most = len(first_slot) - 1, states.shape[1], 0
    for cell in range(cells):
        most = max(most, first_slot[cell + 1] - first_slot[cell])
    kept, counts = np.empty(len(values), np.int64), np.zeros((2, cells), np.int64)
    slots, terms = np.empty(most, np.int64), np.empty(TERMS + 1)
    table, x = np.empty((4, most)), np.zeros((_OPENING_FEATURES + 1, most + LANES), np.float32)
    scores, gates = x[_OPENING_FEATURES], np.empty((2, 3 * width), np.float32)
    own_keys, state, end = np.zeros((width, most + LANES), np.float32), np.empty(width, _float), 0
    for cell in range(cells):
        size, start = first_slot[cell + 1] - first_slot[cell], end
        for unit in range(width):
            state[unit] = states[cell, unit]
        for row in range(size):
            slots[row] = slot = first_slot[cell] + row
            table[_X, row], table[_Y, row] = values[slot, 0], values[slot, 1]
            x[0, row], x[1, row] = normalized[slot, 0], normalized[slot, 1]
            for unit in range(width):
                own_keys[unit, row] = keys[slot, unit]
        closing = last = previous = 0
        while counts[1, cell] <= most_work:
            counts[1, cell] += size
            if end == start:
                for axis in range(2):
                    along = table[axis, :size]
                    _end_gaps(along, _ends(along), x[2 + 2 * axis], x[3 + 2 * axis], scales)
            else:
                origin = values[last, 0], values[last, 1]
                ahead = origin[0] - values[previous, 0], origin[1] - values[previous, 1]
                _turn_features(table, size, origin, ahead, x, terms, scales)
                x[_CLOSES, closing] = 1
            _score(x, size, opening if end == start else relation, scores)
            for row in range(0, size, LANES):
                attention = filled(0)
                for unit in range(width):
                    attention += state[unit] * load(own_keys, (unit, row))
                store(scores, row, load(scores, row) + attention / width)
            if end == start + 1:
                scores[closing] = -np.inf
            pick = _pick(scores[:size], slots, scales)
            if end > start and pick == closing:
                break
            previous, last = slots[pick] if end == start else last, slots[pick]
            kept[end], end = last, end + 1
            if size == 1:
                break
            if end == start + 1:
                closing = pick
            else:
                size -= 1  # the last candidate takes the pick's place
                slots[pick], closing = slots[size], pick if closing == size else closing
                table[_X, pick], table[_Y, pick] = table[_X, size], table[_Y, size]
                for unit in range(width):
                    own_keys[unit, pick] = own_keys[unit, size]
            _remember(keys[last], state, decoder, gates)
        counts[0, cell] = end - start
    return kept[:end], counts[0], counts[1]


@kernel
def splice(
    slot: Array,
    chain: Array,
    is_open: Array,
    values: Array,
    attention: Array,
    relation: Weights,
    scales: Scales,
    cells: int,
) -> tuple[int, Array]:
    """Drop from the chains what pointers pass over; return the positions left and cells' scores."""
    size, work, terms = len(slot), np.zeros(cells, np.int64), np.empty(TERMS + 1)
    table, x = np.empty((4, size)), np.zeros((_CLOSES + 2, size + LANES), np.float32)
    scores, is_passed, is_any_open = x[_CLOSES + 1], np.zeros(size + 1, np.bool_), True
    while size and chain[size - 1] >= 2 * cells:
        size -= 1
    while is_any_open:
        for pointer in range(2 * size):
            link, way = pointer // 2, 1 - 2 * (pointer % 2)
            if not is_open[link]:
                continue
            # Turned and mirrored, every pointer looks along a lower chain to the right.
            origin, up = link + pointer % 2, 1 - 2 * (chain[link] % 2)
            at, seen, is_beyond = origin + way, 0, False
            while 0 <= at < size and chain[at] == chain[link]:
                table[_X, seen] = values[slot[at], 0] * up * way
                table[_Y, seen], seen = values[slot[at], 1] * up, seen + 1
                if is_beyond:
                    break
                is_beyond, at = is_open[max(min(at, at + way), 0)], at + way
            place = values[slot[origin], 0] * up * way, values[slot[origin], 1] * up
            _turn_features(table, seen, place, (0.0, 0.0), x, terms, scales)
            _score(x, seen, relation, scores)
            for row in range(seen):
                scores[row] += attention[slot[origin + way * (row + 1)]]
            work[chain[link] // 2] += seen
            for row in range(_pick(scores[:seen], slot[:0], scales)):
                is_passed[origin + way * (row + 1)] = True
        left, is_any_open = 0, False
        for at in range(size):
            if not is_passed[at]:
                slot[left], chain[left], is_open[left] = slot[at], chain[at], is_passed[at + 1]
                left, is_any_open = left + 1, is_any_open or is_passed[at + 1]
            is_passed[at] = False
        size = left
    return size, work


@exact
def _turn_features(
    table: Array, size: int, origin: Any, ahead: Any, x: Array, terms: Array, scales: Scales
) -> None:
    """As the hull's `turn_features`, for the points in `table`, as seen from `origin`."""
    xs, ys, turns, distances = table[_X], table[_Y], table[_TURN], table[_DISTANCE]
    (ox, oy), (ax, ay) = origin, ahead
    ay -= ax == 0 and ay == 0  # downwards at the start
    for row in range(size):
        dx, dy = xs[row] - ox, ys[row] - oy
        along, across = ax * dx + ay * dy, abs(ax * dy - ay * dx)
        share = across / (abs(along) + across)
        share = share if along > 0 else 2 - share
        turns[row], distances[row] = share if share == share else 2.0, abs(dx) + abs(dy)
    least, widest, farthest, rivals, edge = 2.0, 0.0, 0.0, 0, -1
    for row in range(size):
        least = turns[row] if turns[row] < least else least
        widest = turns[row] if turns[row] > widest else widest
        farthest = distances[row] if distances[row] > farthest else farthest
    reach, closes, doubtful = x[_REACH], x[_CLOSES], least + scales.doubtful
    for row in range(size):
        reach[row], closes[row] = _float(distances[row]) / _float(farthest + 1e-30), 0
        rivals += turns[row] <= doubtful
    for row in range(size if rivals > 1 else 0):  # find the rightmost ray
        if turns[row] <= doubtful and distances[row] > 0:
            is_first = edge < 0 or turn(ox, oy, xs[edge], ys[edge], xs[row], ys[row], terms) < 0
            edge = row if is_first else edge
    for row in range(size if edge >= 0 else 0):
        if turns[row] <= doubtful:
            is_wider = turn(ox, oy, xs[edge], ys[edge], xs[row], ys[row], terms) > 0
            turns[row] = least + is_wider * scales.apart
    ends = _ends(turns[:size]) if edge >= 0 else (least, widest)
    _end_gaps(turns[:size], ends, x[_LOW], x[_HIGH], scales)


@inlined
def _ends(values: Array) -> tuple[float, float]:
    low = high = values[0]
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    return low, high


@exact
def _end_gaps(values: Array, ends: Any, lows: Array, highs: Array, scales: Scales) -> None:
    """As `features.end_gaps`, given the least and the greatest of the `values`."""
    (low, high), rate = ends, _float(-1 / scales.half_gap_log)
    span = max(high - low, 5e-324)
    for row in range(len(values)):
        lows[row] = _log_gap(_float((values[row] - low) / span), rate)
        highs[row] = _log_gap(_float((high - values[row]) / span), rate)


@inlined
def _log_gap(gap: Any, rate: Any) -> Any:
    """The logarithm is a series on the mantissa: unlike the library's, that runs on vectors."""
    bits = _float(gap).view(np.int32)
    power = np.int32(np.int32(bits - _ROOT_OF_HALF) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (power << _MANTISSA_BITS)).view(np.float32)
    ratio = (mantissa - _float(1)) / (mantissa + _float(1))
    square = ratio * ratio
    series = _float(2 / 3) + square * (_float(2 / 5) + square * _float(2 / 7))
    log = _float(power) * _float(np.log(2)) + ratio * (_float(2) + square * series)
    return _float(1) / (log * rate + _float(1)) if gap > 0 else _float(0)


@inlined
def _score(x: Array, size: int, weights: Weights, scores: Array) -> None:
    first, heads = weights
    for row in range(0, size, LANES):
        a, b, c, d = load(x, (0, row)), load(x, (1, row)), load(x, (2, row)), load(x, (3, row))
        sums = filled(0)
        for unit in range(first.shape[1]):
            hidden = first[len(first) - 1, unit] + first[0, unit] * a + first[1, unit] * b
            hidden += first[2, unit] * c + first[3, unit] * d
            if len(first) > _OPENING_FEATURES:
                hidden += first[4, unit] * load(x, (4, row)) + first[5, unit] * load(x, (5, row))
            sums += maximum(hidden, 0) * heads[0, unit]
        store(scores, row, sums)


@inlined
def _pick(scores: Array, slots: Array, scales: Scales) -> int:
    """Return the row that ties with the best and comes first: by its slot, if there are any."""
    pick = 0
    best = scores[0]
    for row in range(len(scores)):
        if scores[row] > best:
            pick, best = row, scores[row]
    for row in range(len(scores)):
        if scores[row] >= best - _float(scales.tie):
            pick = row if (slots[row] < slots[pick] if len(slots) else row < pick) else pick
    return pick


@inlined
def _remember(key: Array, state: Array, decoder: Array, gates: Array) -> None:
    """As `GRUCell`: update the `state`."""
    width, one = decoder.shape[1] - 1, _float(1)
    for part in range(2):
        for gate in range(3 * width):
            gates[part, gate] = decoder[part, width, gate]
        for unit in range(width):
            value = state[unit] if part else key[unit]
            for gate in range(3 * width):
                gates[part, gate] += value * decoder[part, unit, gate]
    for unit in range(width):
        reset = one / (one + np.exp(-gates[0, unit] - gates[1, unit]))
        update = one / (one + np.exp(-gates[0, width + unit] - gates[1, width + unit]))
        new = gates[0, 2 * width + unit] + reset * gates[1, 2 * width + unit]
        new = _float(2) / (one + np.exp(_float(-2) * new)) - one
        state[unit] = new + update * (state[unit] - new)
