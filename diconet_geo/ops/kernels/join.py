"""Joining the cells of a plane into cycles, one cell after another, all levels at once."""

import math

import numpy as np

from .cell import (
    NO_LINK,
    Cell,
    begin,
    choose,
    embed,
    handshakes,
    new_cell,
    padded,
    rank,
    renumber,
    squash_rows,
)
from .jit import Array, inlined, kernel
from .lanes import LANES, load, log, maximum, store, total, where_below
from .link_network import forward
from .shared_tours import (
    LEAST_SCALE,
    LENGTH_WEIGHT,
    PLANE_END_FEATURES,
    PLANE_LINK_FEATURES,
    SHORTEST,
    JoinSchedule,
    LinkWeights,
)

#: The factor of each link feature that is a logarithm.
_LOGS = {"log length": 2, "change of scale": 3, "log span of the joined fragment": 1}
_LOG_FACTOR = np.zeros(LANES, np.float32)
_LOG_FACTOR[: len(PLANE_LINK_FEATURES)] = [_LOGS.get(name, 0) for name in PLANE_LINK_FEATURES]
_END_FEATURES = len(PLANE_END_FEATURES)
#: Distances that tie in float32 all give links, so there is room for this many times the usual.
_TIES = 3


@kernel
def join_cells(
    weights: LinkWeights,
    schedule: JoinSchedule,
    bounds: Array,
    points: Array,
    mate: Array,
    key: Array,
    partner: Array,
) -> Array:
    """As `ops.join.join`, for the cells between `bounds`. Returns the links scored in each."""
    most, work = 1, np.zeros(len(bounds) - 1, np.int64)
    for number in range(len(work)):
        most = max(most, bounds[number + 1] - bounds[number])
    cell = new_cell(weights, most, _TIES * most * schedule.neighbours, schedule.neighbours, most)
    x, y = np.zeros(most), np.zeros(most)
    for number in range(len(work)):
        first, ends = bounds[number], bounds[number + 1] - bounds[number]
        fragments, joins, level = 0, 0, 0
        for end in range(ends):
            cell.mate[end], cell.key[end] = mate[first + end] - first, key[first + end]
            cell.can_leave[end] = cell.can_enter[end] = True
            fragments += end <= cell.mate[end]
        begin(cell, ends)
        while fragments - joins > 1:
            for end in range(ends):
                x[end] = points[first + cell.origin[end], 0]
                y[end] = points[first + cell.origin[end], 1]
            links = _near_links(cell, x, y, ends, schedule.neighbours)
            _score(cell, weights, schedule, x, y, ends, links, fragments - joins)
            chosen = choose(cell, schedule, level, links, float(fragments - joins - 1))
            embed(cell, ends, schedule.by_network)
            joins = handshakes(cell, chosen, schedule.turns, joins, 1.0, False)
            ends, level, work[number] = renumber(cell, ends), level + 1, work[number] + links
        cell.joins[joins, 0] = 2 * cell.origin[0]
        cell.joins[joins, 1] = 2 * cell.origin[ends - 1] + (ends == 1)
        for join in range(joins + 1):
            one, other = 2 * first + cell.joins[join, 0], 2 * first + cell.joins[join, 1]
            partner[one], partner[other] = other, one
    return work


@inlined
def _near_links(cell: Cell, x: Array, y: Array, ends: int, neighbours: int) -> int:
    """As `Links.of`. Returns the number of links."""
    wide, table, farthest, links = padded(ends), cell.table, cell.ranked[neighbours - 1], 0
    for one in range(ends):
        row = table[one * wide : one * wide + wide]
        for other in range(ends):
            row[other] = (x[other] - x[one]) ** 2 + (y[other] - y[one]) ** 2
        for other in range(ends, wide):
            row[other] = np.inf
        row[one] = NO_LINK
    rank(cell, ends, ends, neighbours)
    found = min(neighbours, ends - 1)
    for end in range(ends):
        distance = 0.0
        for place in range(found):
            distance += math.sqrt(cell.ranked[place, end])
        cell.scale[end] = max(distance / found, LEAST_SCALE)
    for one in range(ends):
        for column in range((one + 1) // LANES * LANES, wide, LANES):
            bound = maximum(load(farthest, column), farthest[one])
            if not total(where_below(bound, load(table, one * wide + column), 0, 1)):
                continue
            for other in range(max(column, one + 1), min(column + LANES, ends)):
                is_near = table[one * wide + other] <= max(farthest[one], farthest[other])
                cell.a[links] = one if x[one] < x[other] else other
                cell.b[links] = one + other - cell.a[links]
                links += is_near & (other != cell.mate[one]) & (links < len(cell.a) - 1)
    return links


@inlined
def _score(
    cell: Cell,
    weights: LinkWeights,
    schedule: JoinSchedule,
    x: Array,
    y: Array,
    ends: int,
    links: int,
    fragments: int,
) -> None:
    """As `ops.join.scored`, with the features of `ops.link_features` in their order."""
    scale, mate = cell.scale, cell.mate
    if not schedule.by_network:
        for link in range(links):
            a, b = cell.a[link], cell.b[link]
            length = math.hypot(x[a] - x[b], y[a] - y[b])
            cell.network.scores[link] = -LENGTH_WEIGHT * math.log(max(length, LEAST_SCALE))
        return
    for link in range(links):
        a, b, row = cell.a[link], cell.b[link], cell.link_x[link]
        unit = 1 / math.sqrt(np.float64(scale[a]) * scale[b])
        across, up = (x[b] - x[a]) * unit, (y[b] - y[a]) * unit
        length = math.sqrt(across**2 + up**2) + SHORTEST
        span = unit * math.sqrt((x[mate[b]] - x[mate[a]]) ** 2 + (y[mate[b]] - y[mate[a]]) ** 2)
        row[0], row[1], row[2], row[3] = 4 * (length - 1), length, 2 * across - 1, 2 * up
        row[4], row[5], row[6] = across / length, up / length, scale[a] / scale[b]
        row[7], row[8] = span + SHORTEST, 2 / (1 + span * span)
    factor = load(_LOG_FACTOR, 0)
    for link in range(links):
        raw = load(cell.link_x, (link, 0))
        logs = factor * log(maximum(raw, LEAST_SCALE))
        store(cell.link_x, (link, 0), where_below(0, factor, logs, raw))
    squash_rows(cell.link_x, links)
    for end in range(ends):
        across, up = (x[mate[end]] - x[end]) / scale[end], (y[mate[end]] - y[end]) / scale[end]
        nearness, row = 2 / (1 + math.sqrt(across**2 + up**2)), cell.end_x[end]
        row[0], row[1], row[2] = across * nearness, up * nearness, nearness - 1
        row[3], row[4] = 2 * (mate[end] == end) - 1, 4 / fragments
        store(cell.end_x, (end, _END_FEATURES), load(cell.pooled, (end, 0)))
    forward(weights, cell.network, cell.link_x, cell.end_x, cell.a, cell.b, mate, links, ends)
