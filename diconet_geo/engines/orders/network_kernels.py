"""The kernel of the link network, and the cell of open ends that it scores.

The channels of an end or of a link lie in the lanes of a vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...ops.graph_kernels import hashed, staged
from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, filled, load, maximum, minimum, store, total
from ...ops.shared import SQUASH_BOUND
from .shared import KEY_FACTOR, KEY_SHIFT, POOLED, JoinSchedule, LinkWeights

#: Rows that a product takes at once. Arrays have room for a whole last block.
_ROWS = 4
#: Beyond this, the fraction for tanh is 1 within 1e-4.
_SATURATED = 4.97


class Activations(NamedTuple):
    """Room for a network's work: `[links, ...]` and `[ends, ...]`."""

    link: Array
    message: Array
    scores: Array
    end: Array
    sent: Array
    heard: Array
    hidden: Array


@step
def floats(rows: int, columns: int) -> Array:
    """Return zeros `[rows + _ROWS, columns]` that start at the start of a cache line."""
    size = (rows + _ROWS) * columns
    flat = np.zeros(size + LANES, np.float32)
    skipped = np.int64(-np.int64(flat.ctypes.data) % (4 * LANES)) // 4
    return flat[skipped : skipped + size].reshape(rows + _ROWS, columns)


@step
def activations(weights: LinkWeights, links: int, ends: int) -> Activations:
    width = weights.link_input.shape[1]
    return Activations(
        floats(links, width),
        floats(links, width),
        np.zeros(links, np.float32),
        floats(ends, width),
        floats(ends, 4 * width),
        floats(ends, 2 * width),
        floats(ends, width),
    )


@kernel
def score_links(
    weights: LinkWeights, of_links: Array, of_ends: Array, a: Array, b: Array, partner: Array
) -> tuple[Array, Array]:
    """Return the scores `[L]`, and each end's part `[M, POOLED]` of its fragment's embedding."""
    links, ends = len(of_links), len(of_ends)
    work = activations(weights, links, ends)
    link_x, end_x = floats(links, of_links.shape[1]), floats(ends, of_ends.shape[1])
    _copy(link_x, of_links)
    _copy(end_x, of_ends)
    forward(weights, work, link_x, end_x, a, b, partner, links, ends)
    own = np.empty((ends, POOLED), np.float32)
    for end in range(ends):
        for channel in range(POOLED):
            own[end, channel] = work.sent[end, 2 * work.end.shape[1] + channel]
    return work.scores, own


@inlined
def _copy(out: Array, x: Array) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            out[row, column] = x[row, column]


@step
def tanh(x: Any) -> Any:
    """Lambert's continued fraction."""
    x = minimum(maximum(x, -_SATURATED), _SATURATED)
    q = x * x
    return x * (135135 + q * (17325 + q * (378 + q))) / (135135 + q * (62370 + q * (3150 + 28 * q)))


@step
def _silu(x: Any) -> Any:
    half = 0.5 * x
    return half + half * tanh(half)


@inlined
def _product(out: Array, x: Array, weights: Array, rows: int, adds: bool) -> None:
    """Add `x @ weights` to `out`; unless it `adds`, to the bias in the last row of `weights`."""
    inputs = len(weights) - (not adds)
    for block in range((rows + _ROWS - 1) // _ROWS):
        row = _ROWS * block
        for column in range(0, weights.shape[1], LANES):
            if adds:
                first, second = load(out, (row, column)), load(out, (row + 1, column))
                third, fourth = load(out, (row + 2, column)), load(out, (row + 3, column))
            else:
                first = second = third = fourth = load(weights, (inputs, column))
            for channel in range(inputs):
                weight = load(weights, (channel, column))
                first += x[row, channel] * weight
                second += x[row + 1, channel] * weight
                third += x[row + 2, channel] * weight
                fourth += x[row + 3, channel] * weight
            store(out, (row, column), first)
            store(out, (row + 1, column), second)
            store(out, (row + 2, column), third)
            store(out, (row + 3, column), fourth)


@inlined
def _send(work: Activations, of_link: Array, a: Array, b: Array, links: int) -> None:
    """Leave in `work.message` what each link makes of itself and of its two ends."""
    message, sent, width = work.message, work.sent, len(of_link)
    for column in range(0, width, LANES):
        for link in range(links):
            both = load(sent, (a[link], column)) + load(sent, (b[link], width + column))
            store(message, (link, column), both)
    _product(message, work.link, of_link, links, True)
    for column in range(0, width, LANES):
        for link in range(links):
            store(message, (link, column), _silu(load(message, (link, column))))


@inlined
def forward(
    weights: LinkWeights,
    work: Activations,
    link_x: Array,
    end_x: Array,
    a: Array,
    b: Array,
    partner: Array,
    links: int,
    ends: int,
) -> None:
    """Leave the scores in `work.scores`, and the embeddings' parts in `work.sent[:, 2H:]`."""
    message, sent, heard, hidden = work.message, work.sent, work.heard, work.hidden
    width, layers = work.end.shape[1], len(weights.of_end)
    _product(work.link, link_x, weights.link_input, links, False)
    _product(work.end, end_x, weights.end_input, ends, False)
    for layer in range(layers + 1):
        of_end = weights.of_end[layer] if layer < layers else weights.of_last_end
        _product(sent, work.end, of_end, ends, False)
        _send(work, weights.of_link[layer], a, b, links)
        if layer == layers:
            break
        for column in range(0, width, LANES):
            for end in range(ends):
                store(heard, (end, column), filled(0))
                store(heard, (end, width + column), filled(0))
                told = load(sent, (partner[end], 3 * width + column))
                store(hidden, (end, column), load(sent, (end, 2 * width + column)) + told)
            for link in range(links):
                left, right = (a[link], column), (b[link], width + column)
                store(heard, left, load(heard, left) + load(message, (link, column)))
                store(heard, right, load(heard, right) + load(message, (link, column)))
        _product(hidden, heard, weights.heard[layer], ends, True)
        for column in range(0, width, LANES):
            for end in range(ends):
                store(hidden, (end, column), _silu(load(hidden, (end, column))))
        _product(work.link, message, weights.link_change[layer], links, True)
        _product(work.end, hidden, weights.end_change[layer], ends, True)
    for link in range(links):
        score = filled(0)
        for column in range(0, width, LANES):
            score += load(message, (link, column)) * load(weights.score, column)
        work.scores[link] = total(score) + weights.score[width]


# A cell's open ends and their links, and the steps of a level that need no features.


#: The mate of an end whose fragment has its other end at the depot.
DEPOT = -1
#: The cost of a link that is not on offer.
NO_LINK = np.float32(3e38)


class Cell(NamedTuple):
    """The ends that are still open are numbered from 0, anew on each level.

    Attributes:
        origin: each end's number on the first level.
        mate: the other end of its fragment: itself for a lone site, or `DEPOT`.
        partner: its mate, or itself in place of `DEPOT`.
        free: its ports without a link.
        load, can_leave, can_enter: as in `Stops`.
        key: by origin, seeds its noise.
        pooled, members: the sum and the number of the embeddings that its fragment has taken in.
        table: the costs of the links on offer, in rows of a length that suits the level.
        ranked: `[neighbours, ends]`, each end's lowest costs.
        joins: `[J, 2]`, the ports joined so far; those of an end are twice its origin, and 1 more.
    """

    origin: Array
    mate: Array
    partner: Array
    free: Array
    load: Array
    can_leave: Array
    can_enter: Array
    key: Array
    pooled: Array
    members: Array
    table: Array
    ranked: Array
    scale: Array
    a: Array
    b: Array
    link_x: Array
    end_x: Array
    network: Activations
    chosen: Array
    sorted_scores: Array
    favourite: Array
    joins: Array


@step
def new_cell(weights: LinkWeights, ends: int, links: int, neighbours: int, rows: int) -> Cell:
    """Return room for so many `ends` and `links`, and for a table of so many `rows`."""
    wide = padded(ends)
    return Cell(
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.float64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        floats(ends, LANES),
        np.zeros(ends, np.float32),
        np.zeros(rows * wide, np.float32),
        floats(neighbours, wide),
        np.zeros(wide, np.float32),
        np.zeros(links + 1, np.int64),
        np.zeros(links + 1, np.int64),
        floats(links, LANES),
        floats(ends, 2 * LANES),
        activations(weights, links, ends),
        np.zeros(links + 1, np.int64),
        np.zeros(links, np.float32),
        np.zeros(ends, np.int64),
        np.zeros((ends + 1, 2), np.int64),
    )


@step
def padded(ends: int) -> int:
    return (ends + LANES - 1) // LANES * LANES


@inlined
def begin(cell: Cell, ends: int) -> None:
    """Make the first level of the `ends` whose mates are set."""
    for end in range(ends):
        cell.origin[end], cell.free[end] = end, 1 + (cell.mate[end] == end)
        cell.partner[end] = end if cell.mate[end] == DEPOT else cell.mate[end]
        store(cell.pooled, (end, 0), filled(0))


@inlined
def rank(cell: Cell, ends: int, rows: int, neighbours: int) -> None:
    """Leave the lowest costs of each column of the table in `ranked`, by a sorting network."""
    wide, ranked = padded(ends), cell.ranked
    for column in range(0, wide, LANES):
        for place in range(neighbours):
            store(ranked, (place, column), filled(NO_LINK))
        for row in range(rows):
            cost = load(cell.table, row * wide + column)
            for place in range(neighbours):
                held = load(ranked, (place, column))
                store(ranked, (place, column), minimum(held, cost))
                cost = maximum(held, cost)


@inlined
def squash_rows(x: Array, rows: int) -> None:
    """As `squash`, on the first `LANES` columns."""
    for row in range(rows):
        raw = minimum(maximum(load(x, (row, 0)), -NO_LINK), NO_LINK)
        store(x, (row, 0), raw / (maximum(raw, 0 - raw) * (1 / SQUASH_BOUND) + 1))


@inlined
def choose(cell: Cell, schedule: JoinSchedule, level: int, links: int, needed: float) -> int:
    """Add noise to the scores, list the surest links in `chosen`, and return their number."""
    scores, sure = cell.network.scores, 0
    for link in range(links):
        left, right = cell.key[cell.origin[cell.a[link]]], cell.key[cell.origin[cell.b[link]]]
        noise = hashed(staged((KEY_FACTOR * left) ^ (right << KEY_SHIFT), level))
        scores[link] += np.float32(schedule.noise) * noise
        cell.sorted_scores[link] = scores[link]
        sure += scores[link] > schedule.sure
    least, count = schedule.sure, min(math.ceil(schedule.share * needed), links)
    if count > sure:
        least = _highest(cell.sorted_scores, links, count)
    chosen = 0
    for link in range(links):
        cell.chosen[chosen] = link
        chosen += not scores[link] < least
    return chosen


@inlined
def embed(cell: Cell, ends: int, by_network: bool) -> None:
    """Give each fragment the embedding that the network has just made of it."""
    if by_network:
        sent, column = cell.network.sent, 2 * cell.network.end.shape[1]
        for end in range(ends):
            both = load(sent, (end, column)) + load(sent, (cell.partner[end], column))
            store(cell.pooled, (end, 0), tanh(both))
    for end in range(ends):
        cell.members[end] = 1


@inlined
def _highest(values: Array, size: int, count: int) -> float:
    """Return the `count`-th highest of the first `size` values, by Hoare's selection."""
    low, high = 0, size - 1
    while low < high:
        pivot, left, right = values[count - 1], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low = left if right < count - 1 else low
        high = right if count - 1 < left else high
    return values[count - 1]


@inlined
def _fragment(cell: Cell, end: int) -> int:
    return end if cell.mate[end] == DEPOT else min(end, cell.mate[end])


@inlined
def handshakes(
    cell: Cell, chosen: int, turns: int, joins: int, capacity: float, is_directed: bool
) -> int:
    """As `Fragments.joined`, along the `chosen` links. Returns the number of joins so far."""
    scores, favourite = cell.network.scores, cell.favourite
    for _ in range(turns):
        live = 0
        for place in range(chosen):
            link = cell.chosen[place]
            a, b = cell.a[link], cell.b[link]
            is_free = cell.can_leave[a] & cell.can_enter[b] & (cell.mate[a] != b)
            if is_free and cell.load[a] + cell.load[b] <= capacity:
                favourite[_fragment(cell, a)] = favourite[_fragment(cell, b)] = link
                cell.chosen[live], live = link, live + 1
        chosen, first = live, joins
        if not chosen:
            break
        for place in range(chosen):
            link = cell.chosen[place]
            for fragment in (_fragment(cell, cell.a[link]), _fragment(cell, cell.b[link])):
                if not scores[link] < scores[favourite[fragment]]:
                    favourite[fragment] = link
        for place in range(chosen):
            link = cell.chosen[place]
            a, b = cell.a[link], cell.b[link]
            if favourite[_fragment(cell, a)] == link and favourite[_fragment(cell, b)] == link:
                cell.joins[joins, 0], cell.joins[joins, 1], joins = a, b, joins + 1
        for join in range(first, joins):
            _link(cell, join, is_directed)
    return joins


@inlined
def _link(cell: Cell, join: int, is_directed: bool) -> None:
    """Join the two ends in a row of `joins`, and put their ports there in their place."""
    a, b = cell.joins[join, 0], cell.joins[join, 1]
    pooled = load(cell.pooled, (a, 0)) + load(cell.pooled, (b, 0))
    weight, members = cell.load[a] + cell.load[b], cell.members[a] + cell.members[b]
    for far, other in ((cell.mate[a], cell.mate[b]), (cell.mate[b], cell.mate[a])):
        if far != DEPOT:
            cell.mate[far], cell.load[far], cell.members[far] = other, weight, members
            store(cell.pooled, (far, 0), pooled)
    for side, end in ((0, a), (1, b)):
        cell.free[end] -= 1
        cell.joins[join, side] = 2 * cell.origin[end] + cell.free[end]
        if not cell.free[end]:
            cell.can_leave[end] = cell.can_enter[end] = False
    if is_directed:
        cell.can_leave[a] = cell.can_enter[b] = False


@inlined
def renumber(cell: Cell, ends: int) -> int:
    """Drop the ends that have no free port, and return how many are left."""
    number, kept = cell.favourite, 0
    for end in range(ends):
        number[end] = kept if cell.free[end] else DEPOT
        kept += cell.free[end] > 0
    for end in range(ends):
        new, mate = number[end], cell.mate[end]
        if new != DEPOT:
            cell.mate[new] = DEPOT if mate == DEPOT else number[mate]
            cell.partner[new] = new if cell.mate[new] == DEPOT else cell.mate[new]
            cell.origin[new], cell.free[new] = cell.origin[end], cell.free[end]
            cell.can_leave[new], cell.can_enter[new] = cell.can_leave[end], cell.can_enter[end]
            cell.load[new] = cell.load[end]
            store(cell.pooled, (new, 0), load(cell.pooled, (end, 0)) / cell.members[end])
    return kept
