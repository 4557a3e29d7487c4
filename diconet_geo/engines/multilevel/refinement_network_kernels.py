"""The kernel of `RefinementNetwork`, on `LANES` vertices at a time."""

import math
from typing import Any

import numpy as np

from ...ops.graph_kernels import hashed, now, sum_of
from ...ops.jit import Array, step
from ...ops.lanes import (
    LANES,
    ROW,
    draw,
    filled,
    filled_row,
    load,
    load_columns,
    load_row,
    maximum,
    minimum,
    store,
    store_columns,
    total,
    where_below,
)
from ...ops.shared import NOISE_UNIT
from .shared import (
    CHUNK,
    LEAST_CHANCE,
    LEAST_SLOPE,
    LONGEST_STEP,
    LOOSEST,
    LOUDEST,
    MANY_ROUNDS,
    MOVABLE,
    NEWTON_STEPS,
    PROBES,
    PUSH_KEPT,
    SAID,
    SECOND_THOUGHT,
    SEEN,
    SHARPNESS,
    STATIC,
    STRONGEST_MEAN_FIELD,
    TINY,
    TRAITS,
    USUAL_ROUNDS,
    RoundWeights,
    Schedule,
)
from .two_way_kernels import (
    CountTable,
    Ising,
    NetTable,
    mean_square,
    multiply,
    note_flips,
    stakes,
    tell,
)

#: The fields of `work` `[blocks, fields, LANES]`. The hidden units' static inputs follow them, and
#: then a share and a reach for each further load.
_X, _Y, _VELOCITY, _MEMORY, _PUSH, _SCALE, _OUTSIDE = range(7)
_SHARE, _REACH, _FIELD_SHARE, _RELIEF, _DEGREE, _SIGN, _HIDDEN = range(7, 14)
_SEEN, _SAID, _STATIC = len(SEEN), len(SAID), len(STATIC)
#: The clock is read after about this many vertices and chunks of edges.
_WORK_PER_READING = 20_000


@step
def _aligned(size: int) -> Array:
    """Return float32 zeros that start at a cache line."""
    zeros = np.zeros(size + LANES, np.float32)
    skipped = -np.int64(zeros.ctypes.data // 4) % LANES
    return zeros[skipped : skipped + size]


@step
def _flat(table: Array) -> Array:
    """As `table.ravel()`, which is slow to compile."""
    flat = np.empty(table.size, np.float32)
    for at in range(len(flat)):
        flat[at] = table[at // _SEEN, at % _SEEN]
    return flat


@step
def _clipped(x: Any) -> Any:
    return minimum(maximum(x, -1), 1)


@step
def _chance(x: Any) -> Any:
    return maximum(0.5 + 0.5 * x, LEAST_CHANCE)


@step
def _measure(
    problem: Ising, counts: CountTable | None, nets: NetTable | None, work: Array
) -> tuple[float, bool, bool]:
    """Fill in what follows from the couplings.

    Returns the mean degree, whether to damp, and whether any coupling is other than 0.
    """
    first_edge, coupling, size = problem.first_edge, problem.coupling, len(problem.spin)
    zero: Any = np.float32(0)
    degrees = couplings = repulsion = strength = fields = 0.0
    for row in range(size):
        signed = magnitude = square = zero
        for chunk in range(first_edge[row], first_edge[row + 1], CHUNK):
            for edge in range(CHUNK):
                own = coupling[np.uint64(chunk + edge)]
                signed, magnitude, square = signed + own, magnitude + abs(own), square + own * own
        block, lane, field = row // LANES, row % LANES, problem.field[row]
        at_stake: Any = np.float32(0.0 if counts is None else mean_square(counts, row))
        own_degree = magnitude + abs(field) + math.sqrt(at_stake)
        if nets is not None:
            of_nets, at_stake = stakes(nets, row)
            own_degree += of_nets
        scale = np.float32(1) / math.sqrt(square + field * field + at_stake + np.float32(TINY))
        work[block, _SCALE, lane], work[block, _OUTSIDE, lane] = scale, field * scale
        work[block, _DEGREE, lane], work[block, _SIGN, lane] = own_degree, problem.spin[row]
        work[block, _FIELD_SHARE, lane], degrees = magnitude, degrees + own_degree
        couplings, repulsion, fields = couplings + magnitude, repulsion - signed, fields + field
        strength += magnitude * magnitude * scale

    degree, has_edges, couplings = degrees / size + TINY, couplings > 0, couplings + TINY
    level = min(max(fields / max(repulsion, TINY), -1.0), 1.0)  # where the field balances the mean
    repulsion /= couplings
    excess = 1 - STRONGEST_MEAN_FIELD / max(repulsion * strength / couplings, STRONGEST_MEAN_FIELD)
    for block in range(len(work)):
        magnitude_of = load(work, (block, _FIELD_SHARE, 0))
        store(work, (block, _FIELD_SHARE, 0), magnitude_of * (1 / couplings))
        relief, outside = magnitude_of * (excess * repulsion), load(work, (block, _OUTSIDE, 0))
        store(work, (block, _RELIEF, 0), relief)
        store(work, (block, _OUTSIDE, 0), outside - relief * level * load(work, (block, _SCALE, 0)))
    return degree, excess > 0, has_edges


@step
def _share_field(work: Array, number: int) -> int:
    """Return the field of a load's shares; that of its reaches is the next."""
    return _SHARE if number == 0 else work.shape[1] - 2 * number


@step
def _weigh(weight: Array, bounds: Array, degree: float, work: Array) -> Array:
    """Fill in the shares and the reaches. Returns the bounds `[2, L]` on the mean positions."""
    means = np.empty(bounds.shape)
    for number in range(len(weight)):
        field, whole = _share_field(work, number), sum_of(weight[number]) + TINY
        for row in range(weight.shape[1]):
            work[row // LANES, field, row % LANES] = weight[number, row] / whole
        for block in range(len(work)):
            looseness = maximum(load(work, (block, _DEGREE, 0)) * (1 / degree), LOOSEST)
            reach = load(work, (block, field, 0)) * weight.shape[1] / looseness
            store(work, (block, field + 1, 0), reach)
        for side in range(2):
            means[side, number] = min(max(2 * bounds[side, number] / whole - 1, -1.0), 1.0)
    return means


@step
def _add_static(work: Array, static: Array, size: int, degree: float, schedule: Schedule) -> None:
    length = min(schedule.rounds, MANY_ROUNDS)
    duration, smallness = (length - USUAL_ROUNDS) / (length + USUAL_ROUNDS), min(4 / size**0.5, 1.0)
    for block in range(len(work)):
        own, weight = load(work, (block, _DEGREE, 0)), load(work, (block, _SHARE, 0)) * size
        evenness = 2 / maximum(load(work, (block, _SCALE, 0)) * own, 1) - 1
        weight, own = 2 * (weight - 1) / (weight + 1), 2 * (own - degree) / (own + degree)
        for unit in range(len(static)):
            alike = static[unit, 3] * schedule.fresh + static[unit, 4] * duration
            alike += static[unit, 5] * smallness
            x = static[unit, 0] * evenness + static[unit, 1] * weight + static[unit, 2] * own
            store(work, (block, _HIDDEN + unit, 0), x + alike)


@step
def _add_embeddings(work: Array, static: Array, state: Array, rows: Array) -> None:
    for row in range(len(rows)):
        block, lane = row // LANES, row % LANES
        work[block, _MEMORY, lane] = math.tanh(state[rows[row], 0])
        for unit in range(len(static)):
            for trait in range(TRAITS):
                seen = state[rows[row], PROBES + trait]
                work[block, _HIDDEN + unit, lane] += static[unit, _STATIC + trait] * seen


@step
def _row(layer: Array, unit: int, seen: Any) -> Any:
    """Return one row of the flat first `layer` times what the vertices see."""
    at = np.uint64(unit * _SEEN)
    own = seen[0] * layer[at] + seen[1] * layer[at + np.uint64(1)] + layer[at + np.uint64(7)]
    own += seen[2] * layer[at + np.uint64(2)] + seen[6] * layer[at + np.uint64(6)]
    pulled = seen[3] * layer[at + np.uint64(3)] + seen[4] * layer[at + np.uint64(4)]
    return own + (pulled + seen[5] * layer[at + np.uint64(5)])


@step
def _price(work: Array, field: int, price: float, low: float, high: float) -> float:
    """Return the push per unit of reach that brings the weighted mean position within bounds."""
    leverage = filled(0)
    for block in range(len(work)):
        y = load(work, (block, _Y, 0))
        own = load(work, (block, field, 0)) * load(work, (block, field + 1, 0))
        leverage += where_below(y * y, MOVABLE * MOVABLE, own, 0)
    slope, price = total(leverage) + LEAST_SLOPE, price * PUSH_KEPT
    for _ in range(NEWTON_STEPS):
        means = filled(0)
        for block in range(len(work)):
            pushed = load(work, (block, _Y, 0)) + price * load(work, (block, field + 1, 0))
            means += load(work, (block, field, 0)) * _clipped(pushed)
        mean = np.float64(total(means))
        if low <= mean <= high:
            break
        price -= min(max((mean - min(max(mean, low), high)) / slope, -LONGEST_STEP), LONGEST_STEP)
    return price


@step
def _chunks(first: Array) -> tuple[Array, Array]:
    """Return where each chunk's sum goes, and 1 if it adds to the chunk before it, or else 0."""
    owner, carried = (
        np.empty(first[-1] // CHUNK, np.uint32),
        np.full(first[-1] // CHUNK, 1, np.float32),
    )
    for row in range(len(first) - 1):
        for chunk in range(first[row] // CHUNK, first[row + 1] // CHUNK):
            owner[chunk] = row * ROW
        carried[first[row] // CHUNK] = 0
    return owner, carried


@step
def _gather(table: Array, source: Array, weight: Array, chunks: Any, sums: Array) -> None:
    """Write each vertex's weighted sum of the rows `source` of a flat `table`."""
    (owner, carried), running = chunks, filled_row(0)
    for chunk in range(len(owner)):
        at = chunk * CHUNK
        added = weight[at] * load_row(table, source[at] * ROW)
        for other in range(1, CHUNK):
            added += weight[at + other] * load_row(table, source[at + other] * ROW)
        running = running * carried[chunk] + added
        store(sums, owner[chunk], running)


@step
def _counted(heard: Any, sign: Any, scale: Any, held: Any) -> Any:
    """Return `COUNTED`, less its constant, from the costs of steps towards either part."""
    flip, faint = where_below(sign, 0, heard[0], heard[1]) * scale, scale * SECOND_THOUGHT
    net = held + flip
    return (
        minimum(maximum(flip, -LOUDEST), LOUDEST),
        _clipped(where_below(sign, 0, heard[1], heard[0]) * faint),
        _clipped(where_below(sign, 0, heard[2], heard[3]) * faint),
        _clipped(where_below(sign, 0, heard[3], heard[2]) * faint),
        _clipped(net),
        _clipped(net * SHARPNESS),
        minimum(maximum(net, -LOUDEST), LOUDEST),
    )


@step
def positions(
    problem: Ising,
    counts: CountTable | None,
    nets: NetTable | None,
    network: RoundWeights,
    schedule: Schedule,
    start: Array,
    keys: Array,
    state: Array,
    rows: Array,
    bounds: Array,
    clock: int,
) -> tuple[Array, int]:
    """Return the positions after the rounds, before they are clipped, and the rounds made."""
    size, width, readout = len(start), len(network.static), network.readout
    loads = len(problem.weight)
    blocks, fields = (size + LANES - 1) // LANES, _HIDDEN + width + 2 * (loads - 1)
    work = _aligned(blocks * fields * LANES).reshape(blocks, fields, LANES)
    shown, pulls = _aligned(blocks * LANES * ROW), _aligned(blocks * LANES * ROW)
    degree, is_damped, has_edges = _measure(problem, counts, nets, work)
    limits = _weigh(problem.weight, bounds, degree, work)
    low, high = limits[0], limits[1]
    _add_static(work, network.static, size, degree, schedule)
    if len(state):
        _add_embeddings(work, network.static, state, rows)
    bounded_loads = loads * (bounds[1, 0] < math.inf)

    chunks = _chunks(problem.first_edge)
    if counts is not None:
        memberships, units = _chunks(counts.first_membership), width + _SAID
        told, heard = _aligned(2 * len(counts.table) * LANES * ROW), _aligned(len(pulls))
        changes = _aligned(LANES)
    if nets is not None:
        incidences, products = _chunks(nets.first_net), _aligned(len(nets.first_pin) * ROW)
    noise = np.zeros(blocks * LANES, np.int32)
    for row in range(size):
        work[row // LANES, _X, row % LANES] = start[row]
        noise[row] = hashed(keys[row]) / NOISE_UNIT

    early, drift = _flat(network.early), _flat(network.drift)
    layer, prices = np.empty(len(early), np.float32), np.zeros(loads)
    turn, rounds, progress = 0, schedule.rounds, 0.0
    is_timed, reading = (
        schedule.deadline < math.inf,
        1 + _WORK_PER_READING // (size + len(chunks[0])),
    )
    began = now(clock) if is_timed else 0.0
    while turn < rounds:
        progress += (1 - progress) / (rounds - turn)
        for at in range(len(layer)):
            layer[at] = early[at] + np.float32(progress) * drift[at]

        means = filled(0), filled(0), filled(0)
        for block in range(blocks):
            x, memory = load(work, (block, _X, 0)), load(work, (block, _MEMORY, 0))
            sign = where_below(x, 0, -1, 1)
            if nets is None:
                store_columns(shown, block * LANES * ROW, (x, sign, memory, memory))
            else:
                chances = _chance(x), _chance(sign), _chance(0 - x), _chance(0 - sign)
                store_columns(shown, block * LANES * ROW, chances)
            if counts is not None:
                change = sign - load(work, (block, _SIGN, 0))
                if total(change * change):
                    store(changes, 0, change)
                    store(work, (block, _SIGN, 0), sign)
                    note_flips(counts, block, changes)
            if is_damped:
                share = load(work, (block, _FIELD_SHARE, 0))
                means = means[0] + share * x, means[1] + share * sign, means[2] + share * memory
        mean_x, mean_sign, mean_memory = total(means[0]), total(means[1]), total(means[2])

        if has_edges:
            _gather(shown, problem.neighbour, problem.coupling, chunks, pulls)
        if nets is not None:
            multiply(nets, shown, products)
            _gather(products, nets.net, nets.is_real, incidences, pulls)
        if counts is not None:
            tell(counts.table, network.rates, progress, told)
            _gather(told, counts.slot, counts.size, memberships, heard)

        for block in range(blocks):
            sums = load_columns(pulls, block * LANES * ROW)
            of_x, of_signs, of_memory = sums[0], sums[1], sums[2]
            if nets is not None:  # each product, less the vertex's own factor
                own = load_columns(shown, block * LANES * ROW)
                of_x, of_memory = sums[0] / own[0] - sums[2] / own[2], filled(0)
                of_signs = sums[1] / own[1] - sums[3] / own[3]
            if is_damped:
                relief = load(work, (block, _RELIEF, 0))
                of_x, of_signs = of_x + relief * mean_x, of_signs + relief * mean_sign
                of_memory += relief * mean_memory
            x, scale = load(work, (block, _X, 0)), load(work, (block, _SCALE, 0))
            sign, outside = where_below(x, 0, -1, 1), load(work, (block, _OUTSIDE, 0))
            seen = (
                sign * x,
                sign * load(work, (block, _VELOCITY, 0)),
                sign * load(work, (block, _MEMORY, 0)),
                sign * (outside + of_x * scale),
                sign * (outside + of_signs * scale),
                sign * of_memory * scale,
                sign * load(work, (block, _PUSH, 0)),
            )
            move, memory = _row(layer, width, seen), _row(layer, width + 1, seen)
            shake = _row(layer, width + 2, seen)
            if counts is not None:
                counted = _counted(load_columns(heard, block * LANES * ROW), sign, scale, seen[4])
                move += _row(layer, units + width, counted)
                memory += _row(layer, units + width + 1, counted)
                shake += _row(layer, units + width + 2, counted)
            for unit in range(width):
                hidden = _row(layer, unit, seen) + load(work, (block, _HIDDEN + unit, 0))
                if counts is not None:
                    hidden += _row(layer, units + unit, counted)
                hidden = maximum(hidden, 0)
                move, memory = move + readout[0, unit] * hidden, memory + readout[1, unit] * hidden
                shake += readout[2, unit] * hidden
            store(work, (block, _Y, 0), x + move * sign + shake * draw(noise, block * LANES))
            store(work, (block, _MEMORY, 0), _clipped(memory) * sign)

        for number in range(bounded_loads):
            field = _share_field(work, number)
            price = prices[number] = _price(work, field, prices[number], low[number], high[number])
            for block in range(blocks):
                push = price * load(work, (block, field + 1, 0))
                store(work, (block, _Y, 0), load(work, (block, _Y, 0)) + push)
                store(
                    work, (block, _PUSH, 0), push + min(number, 1) * load(work, (block, _PUSH, 0))
                )
        for block in range(blocks):
            y = load(work, (block, _Y, 0))
            store(work, (block, _VELOCITY, 0), _clipped(y) - load(work, (block, _X, 0)))
            store(work, (block, _X, 0), _clipped(y))

        turn += 1
        if is_timed and turn % reading == 0 and turn < rounds:
            time = now(clock)
            affordable = (schedule.deadline - time) * turn / (time - began + TINY)
            rounds = turn + int(min(max(affordable, 1.0), schedule.rounds - turn))

    found = np.empty(size, np.float32)
    for row in range(size):
        found[row] = work[row // LANES, _Y, row % LANES]
    return found, turn
