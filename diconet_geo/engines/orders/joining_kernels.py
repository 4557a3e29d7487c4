"""The kernels that join one cell's fragments: in a plane, or by costs and loads."""

import math
from typing import NamedTuple

import numpy as np

from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, load, log, maximum, store, total, where_below
from .distances_kernels import leg
from .network_kernels import (
    DEPOT,
    NO_LINK,
    Cell,
    begin,
    choose,
    embed,
    forward,
    handshakes,
    new_cell,
    padded,
    rank,
    renumber,
    squash_rows,
)
from .shared import (
    COST_END_FEATURES,
    LARGEST_SAVING,
    LEAST_SCALE,
    LENGTH_WEIGHT,
    LOAD_TOLERANCE,
    PLANE_END_FEATURES,
    PLANE_LINK_FEATURES,
    SHORTEST,
    DistanceArrays,
    JoinSchedule,
    LinkWeights,
    Sites,
)

# Joining the cells of a plane into cycles, one cell after another, all levels at once.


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
    """As `joining.join`, for the cells between `bounds`. Returns the links scored in each."""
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
    """As `joining.scored`, with the features of `network.features_of` in their order."""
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


# Joining one cell's fragments by their costs and loads, all levels at once.


_STOP_FEATURES = len(COST_END_FEATURES)


class StopCell(NamedTuple):
    """A `cell` whose ends are sites. `site`, `cost`, `way_home` and `way_out` go by origin."""

    cell: Cell
    site: Array
    cost: Array
    way_home: Array
    way_out: Array
    spare: Array
    anchored: Array
    scored: Array


@step
def new_stop_cell(weights: LinkWeights, ends: int, neighbours: int) -> StopCell:
    return StopCell(
        new_cell(weights, ends, ends * ends, neighbours, 2 * ends),
        np.zeros(ends, np.int64),
        np.zeros((ends, ends)),
        np.zeros(ends),
        np.zeros(ends),
        np.zeros(ends),
        np.zeros(ends, np.int64),
        np.zeros(1, np.int64),
    )


@inlined
def measure(stops: StopCell, distances: DistanceArrays, ends: int) -> None:
    """Find the costs among the ends whose sites are set."""
    site = stops.site
    for one in range(ends):
        stops.way_home[one] = leg(distances, site[one], 0)
        stops.way_out[one] = (
            leg(distances, 0, site[one]) if distances.is_directed else stops.way_home[one]
        )
        for other in range(one):
            there = leg(distances, site[one], site[other])
            stops.cost[one, other] = there
            stops.cost[other, one] = (
                leg(distances, site[other], site[one]) if distances.is_directed else there
            )


@inlined
def join_stops(
    stops: StopCell,
    sites: Sites,
    weights: LinkWeights,
    schedule: JoinSchedule,
    ends: int,
    must_join: bool,
) -> int:
    """As `joining.levels`; a tour's last link is made too. Returns the number of joins."""
    cell, joins, level = stops.cell, 0, 0
    begin(cell, ends)
    while True:
        links = _cheapest(stops, sites, ends, schedule.neighbours, must_join)
        if not links:
            break
        if schedule.by_network:
            slack = _spare_and_slack(stops, sites.capacity, ends)
            _link_features(stops, sites, links, slack)
            _end_features(stops, sites, ends, slack)
            a, b, partner = cell.a, cell.b, cell.partner
            forward(weights, cell.network, cell.link_x, cell.end_x, a, b, partner, links, ends)
        if schedule.savings:
            _add_savings(stops, schedule, sites.has_depot, links)
        ports = 0
        for end in range(ends):
            cell.free[end] *= cell.ranked[0, end] < NO_LINK
            ports += cell.free[end]
        chosen = choose(cell, schedule, level, links, ports / 2)
        embed(cell, ends, schedule.by_network)
        is_directed = sites.legs.is_directed
        joins = handshakes(cell, chosen, schedule.turns, joins, sites.capacity, is_directed)
        ends, level = renumber(cell, ends), level + 1
        stops.scored[0] += links
    if not sites.has_depot:
        tail = 0 if cell.can_leave[0] else ends - 1
        cell.joins[joins, 0] = 2 * cell.origin[tail]
        cell.joins[joins, 1] = 2 * cell.origin[ends - 1 - tail] + (ends == 1)
    return joins + (not sites.has_depot)


@inlined
def _cheapest(stops: StopCell, sites: Sites, ends: int, neighbours: int, must_join: bool) -> int:
    """As `fragments.cheapest`. Returns the number of links."""
    cell, is_directed, wide, links = stops.cell, sites.legs.is_directed, padded(ends), 0
    table, origin, farthest = cell.table, cell.origin, cell.ranked[neighbours - 1]
    # A column holds the links into an end; for directed legs, those out of it follow.
    back, bonus = ends * wide * is_directed, np.inf if must_join else 0.0
    for a in range(ends):
        tail, mate = origin[a], cell.mate[a]
        home, can_leave = stops.way_home[tail] + bonus, cell.can_leave[a]
        for b in range(ends if is_directed else a):
            cost = stops.cost[tail, origin[b]]
            fits = (cell.load[a] + cell.load[b] <= sites.capacity) & (b != mate)
            saves = cost <= home + stops.way_out[origin[b]]
            offer = np.float32(cost) if fits & saves & can_leave & cell.can_enter[b] else NO_LINK
            table[a * wide + b] = table[back + b * wide + a] = offer
        table[a * wide + a] = table[back + a * wide + a] = NO_LINK
    rank(cell, ends, ends * (1 + is_directed), neighbours)
    for end in range(ends):
        costs, found = np.float32(0), 0
        for place in range(neighbours):
            exists = cell.ranked[place, end] < NO_LINK
            costs, found = costs + (cell.ranked[place, end] if exists else 0), found + exists
        cell.scale[end] = max(costs / max(found, 1), LEAST_SCALE)
    for a in range(ends):
        for b in range(ends if is_directed else a):
            cost = table[a * wide + b]
            cell.a[links], cell.b[links] = a, b
            links += (cost <= max(farthest[a], farthest[b])) & (cost < NO_LINK)
    for link in range(0 if is_directed else links):
        a, b = cell.a[link], cell.b[link]
        cell.a[link] = a if stops.way_out[origin[a]] < stops.way_out[origin[b]] else b
        cell.b[link] = a + b - cell.a[link]
    return links


@inlined
def _add_savings(stops: StopCell, schedule: JoinSchedule, has_depot: bool, links: int) -> None:
    cell, costs = stops.cell, 0.0
    for link in range(links):
        costs += stops.cost[cell.origin[cell.a[link]], cell.origin[cell.b[link]]]
    weight = schedule.savings / max(costs / links, LEAST_SCALE)
    for link in range(links):
        tail, head = cell.origin[cell.a[link]], cell.origin[cell.b[link]]
        saving = (stops.way_home[tail] + stops.way_out[head]) * has_depot - stops.cost[tail, head]
        learnt = cell.network.scores[link] if schedule.by_network else 0.0
        cell.network.scores[link] = learnt + weight * saving


@inlined
def _spare_and_slack(stops: StopCell, capacity: float, ends: int) -> float:
    """Set each end's spare room, and return the slack, both as shares of the capacity."""
    cell, anchors, carried = stops.cell, 0, 0.0
    for end in range(ends):
        stops.anchored[anchors], stops.spare[end] = end, 0
        anchors += cell.mate[end] == DEPOT
        carried += cell.load[end] / capacity * (end <= cell.partner[end])
    for one in range(anchors):
        room, heaviest = capacity - cell.load[stops.anchored[one]], 0.0
        for other in range(anchors):
            weight = cell.load[stops.anchored[other]]
            fits = (weight <= room + LOAD_TOLERANCE * capacity) & (other != one)
            heaviest = max(heaviest, weight * fits)
        stops.spare[stops.anchored[one]] = max(room - heaviest, 0) / capacity
    return max(np.ceil(max(carried - LOAD_TOLERANCE, anchors / 2)) - carried, 0)


@inlined
def _link_features(stops: StopCell, sites: Sites, links: int, slack: float) -> None:
    """As `network.features_of`, in the order of `COST_LINK_FEATURES`."""
    cell, share = stops.cell, 1 / sites.capacity
    scale, least, origin, unit = cell.scale, cell.ranked[0], cell.origin, sites.unit * share
    for link in range(links):
        a, b, row = cell.a[link], cell.b[link], cell.link_x[link]
        tail, head, per_local = origin[a], origin[b], 2 / (np.float64(scale[a]) + scale[b])
        cost = stops.cost[tail, head] * per_local
        saving = (stops.way_home[tail] + stops.way_out[head]) * per_local - cost
        span = stops.cost[origin[cell.partner[b]], origin[cell.partner[a]]] * per_local
        anchors = (cell.mate[a] == DEPOT) + (cell.mate[b] == DEPOT)
        room = max(1 - (cell.load[a] + cell.load[b]) * share, 0)
        added = share * (cell.load[b] if cell.mate[a] == DEPOT else cell.load[a])
        spare = stops.spare[a] + stops.spare[b]
        row[0], row[1] = 4 * (cost - 1), 4 / (1 + 4 * cost) - 1
        row[2] = 3 * (cost - least[a] * per_local) - 1
        row[3] = 3 * (cost - least[b] * per_local) - 1
        row[4] = 3 * (scale[a] - scale[b]) * per_local
        row[5] = 2 * (stops.way_out[head] - stops.way_out[tail]) * per_local / (cost + SHORTEST)
        row[6] = (min(saving, LARGEST_SAVING) if sites.has_depot else LARGEST_SAVING) / 2
        row[7] = 2 * (stops.cost[head, tail] * per_local - cost)
        row[8], row[9] = 3 / (1 + span) * (anchors == 0), 2 * (anchors == 2)
        row[10], row[11] = 2 - 2 * room, 3 * unit / (unit + room)
        row[12] = 3 * room / (room + slack + SHORTEST * unit)
        row[13] = 2 * (spare - added + unit * SHORTEST) / unit * (anchors == 1)
        row[14] = (2 * room - spare) / unit * (anchors == 2)
    squash_rows(cell.link_x, links)


@inlined
def _end_features(stops: StopCell, sites: Sites, ends: int, slack: float) -> None:
    """As `network.features_of`, in the order of `COST_END_FEATURES`."""
    cell, unit = stops.cell, sites.unit / sites.capacity
    for end in range(ends):
        own, other, row = cell.origin[end], cell.origin[cell.partner[end]], cell.end_x[end]
        scale, weight = cell.scale[end], cell.load[end] / sites.capacity
        is_anchored, per_span = cell.mate[end] == DEPOT, 1 / (scale + stops.cost[own, other])
        row[0] = 2 * (cell.mate[end] == end) - 1
        row[1] = 6 * scale / (2 * scale + stops.way_home[own]) * sites.has_depot
        row[2], row[3], row[4] = 8 / (ends + 2), sites.has_depot, sites.legs.is_directed
        row[5], row[6] = 2 * is_anchored, 2 * scale * per_span - 1
        row[7] = 2 * (stops.way_out[other] - stops.way_out[own]) * per_span
        row[8], row[9] = 3 * weight, 3 * unit / (unit + max(1 - weight, 0))
        row[10] = 3 * unit / (unit + weight)
        row[11] = 3 * unit / (unit + stops.spare[end]) * is_anchored
        row[12] = 3 * unit / (unit + slack)
    squash_rows(cell.end_x, ends)
    for end in range(ends):
        store(cell.end_x, (end, _STOP_FEATURES), load(cell.pooled, (end, 0)))
