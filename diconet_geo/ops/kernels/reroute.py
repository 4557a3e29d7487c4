"""A pass over routes: cell after cell is erased and joined again, and kept if it is no longer."""

import numpy as np

from .basics import now
from .jit import Array, inlined, kernel
from .join_stops import StopCell, join_stops, leg, measure, new_stop_cell
from .plan import ROUTES, Plan, has_room, new_plan, read_all, settle, undo, write_all
from .shared_tours import CELL_SHIFT, LEAST_GAIN, Effort, JoinSchedule, LinkWeights, Sites
from .strings import MOST_LINKS, Cut, draw, left_over, new_cut, rewrite, strings

_CELLS_PER_LOOK_AT_THE_CLOCK = 64
#: The most sites that a detour remembers as changed.
_CHANGED = 256


@kernel
def reroute(
    weights: LinkWeights,
    schedule: JoinSchedule,
    sites: Sites,
    near: Array,
    given: Array,
    effort: Effort,
    salt: int,
    clock: int,
    deadline: float,
) -> tuple[Array, int]:
    """As `ops.reroute.reroute`."""
    size = len(sites.demand)
    plan, cut, order = new_plan(size), new_cut(), np.empty(2 * size, np.int64)
    stops = new_stop_cell(weights, 2 * MOST_LINKS, schedule.neighbours)
    changed, changes = np.zeros(_CHANGED, np.int64), 0
    write_all(plan, sites, given, len(given))
    seed, patience, debt, mark = effort.first_seed, 0, 0.0, settle(plan)
    for number in range(effort.cells):
        if not number % _CELLS_PER_LOOK_AT_THE_CLOCK and now(clock) > deadline:
            break
        key, is_over = salt + (number << CELL_SHIFT), plan.counts[ROUTES] > sites.vehicles
        if patience:
            site, is_forced = changed[int(draw(key, 9) * min(changes, _CHANGED))], False
        else:
            if not has_room(plan):
                write_all(plan, sites, order, read_all(plan, order))
            site = seed = (seed + effort.stride) % size
            is_forced = draw(key, 9) < effort.detours and not is_over
            debt, changes, mark = 0.0, 0, settle(plan)
        links = strings(cut, plan, sites, near[site], key)
        ends = left_over(cut, stops, plan, sites, links)
        for end in range(ends):
            stops.cell.key[end] = key + end
        measure(stops, sites.legs, ends)
        joins = join_stops(stops, sites, weights, schedule, ends, is_over or not sites.has_depot)
        growth, more_routes, fresh = _compared(cut, stops, plan, sites, links, ends, joins)
        is_allowed = more_routes <= max(sites.vehicles - plan.counts[ROUTES], 0)
        is_wanted = growth <= 0 or is_over or (is_forced and more_routes <= 0)
        patience = max(patience - 1, 0)
        if is_allowed and is_wanted and (fresh or more_routes):
            for join in range(fresh):
                for side in range(2):
                    changed[changes % _CHANGED] = stops.site[stops.cell.joins[join, side] // 2]
                    changes += 1
            packing = rewrite(cut, stops, plan, sites, links, ends, joins)
            # With too many routes, loads are to gather in few, until one is left empty.
            if is_over and not more_routes and (packing < 0 or (not packing and growth > 0)):
                undo(plan, mark)
            debt += 0.0 if is_over else growth
            if debt <= 0 or not has_room(plan):
                patience = 0
            elif growth:
                patience = effort.patience
        if debt > 0 and not patience:
            undo(plan, mark)
            debt = 0.0
    if debt > 0:
        undo(plan, mark)
    return order[: read_all(plan, order)], stops.scored[0]


@inlined
def _compared(
    cut: Cut, stops: StopCell, plan: Plan, sites: Sites, links: int, ends: int, joins: int
) -> tuple[float, int, int]:
    """Return the growth in cost and in routes, and the number of new joins, which are put first."""
    old, new, routes, fresh, made = 0.0, 0.0, -joins, 0, stops.cell.joins
    for number in range(links):
        tail, head = plan.site[cut.erased[number]], plan.site[cut.erased[number] + 1]
        old += leg(sites.legs, tail, head)
        routes += not sites.has_depot or (tail != 0 and head != 0)
    for end in range(ends if sites.has_depot else 0):
        new += stops.way_out[end] if cut.is_head[end] else stops.way_home[end]
        new += stops.way_home[end] * (cut.mate[end] == end)
    for join in range(joins):
        a, b = made[join, 0] // 2, made[join, 1] // 2
        new += stops.cost[a, b] - (stops.way_home[a] + stops.way_out[b]) * sites.has_depot
        is_reversed = not sites.legs.is_directed and _follows(cut, stops, plan, b, a)
        if not (is_reversed or _follows(cut, stops, plan, a, b)):
            for side in range(2):
                made[fresh, side], made[join, side] = made[join, side], made[fresh, side]
            fresh += 1
    return new - old if abs(new - old) > LEAST_GAIN * old else 0.0, routes, fresh


@inlined
def _follows(cut: Cut, stops: StopCell, plan: Plan, a: int, b: int) -> bool:
    """Return whether the end `b` came right after `a`."""
    if stops.site[a]:
        return plan.site[cut.slot[a] + 1] == stops.site[b]
    return plan.site[cut.slot[b] - 1] == 0
