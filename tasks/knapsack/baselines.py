"""Classical packings, for comparison and for `refine`."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from torch_geometric.data import Data

from .loads import integer_loads

#: `exact_core` decides twice this many items anew, around the greedy's break.
CORE = 60
#: Partial packings that `exact_core` keeps; past this it thins them, and is no longer exact.
STATES = 50_000
MILP_SECONDS = 20


def _by_ratio(instance: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return rows, values and loads in order of falling value per weight, and the capacity."""
    items = instance.x.numpy()
    rows, loads, budget = integer_loads(items, instance.capacity)
    values = items[rows, 0].astype(np.float64)
    order = np.argsort(loads / values, kind="stable")
    return rows[order], values[order], loads[order], budget


def _fill(loads: np.ndarray, room: int) -> np.ndarray:
    """Return the positions taken by going through `loads` in order and skipping misfits."""
    taken, rest = [np.zeros(0, np.int64)], np.flatnonzero(loads <= room)
    while len(rest):
        used = loads[rest].cumsum()
        count = np.searchsorted(used, room, side="right")
        taken.append(rest[:count])
        room -= int(used[count - 1])
        rest = rest[count:][loads[rest[count:]] <= room]
    return np.concatenate(taken)


def greedy(instance: Data, tries: int = 1) -> np.ndarray:
    """By value per weight, skipping misfits; further tries add noise to the ratios."""
    rows, values, loads, budget = _by_ratio(instance)
    rng, packings = np.random.default_rng(0), [_fill(loads, budget)]
    for _ in range(tries - 1):
        order = np.argsort(
            loads
            / values
            * rng.lognormal(sigma=0.5 / len(rows) ** 0.5 if len(rows) else 0, size=len(rows))
        )
        packings.append(order[_fill(loads[order], budget)])
    return np.sort(rows[max(packings, key=lambda taken: values[taken].sum())])


def optimum(instance: Data) -> np.ndarray:
    """HiGHS, through SciPy: the optimum, or its best after `MILP_SECONDS`."""
    rows, values, loads, budget = _by_ratio(instance)
    start = _fill(loads, budget)
    if len(start) < len(rows):
        scale = 1.0 if budget < 2**40 else 1e6 / budget
        result = milp(
            -values * (1e3 / values.max()),
            integrality=np.ones(len(rows)),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(loads * scale, ub=budget * scale),
            options={"mip_rel_gap": 0, "time_limit": MILP_SECONDS},
        )
        taken = start if result.x is None else np.flatnonzero(result.x > 0.5)
        if loads[taken].sum() <= budget and values[taken].sum() >= values[start].sum():
            start = taken
    return np.sort(rows[start])


def exact_core(instance: Data) -> np.ndarray:
    """Keep the densest items, and decide those near the break by dynamic programming."""
    rows, values, loads, budget = _by_ratio(instance)
    split = int(np.searchsorted(loads.cumsum(), budget, side="right"))
    low = max(min(split - CORE, len(rows) - 2 * CORE), 0)
    high = min(low + 2 * CORE, len(rows))
    room = budget - int(loads[:low].sum())
    load, value, parents = np.zeros(1, np.int64), np.zeros(1), []
    for item in range(low, high):  # the packings that no lighter one beats
        count = len(load)
        load = np.concatenate([load, load + loads[item]])
        value = np.concatenate([value, value + values[item]])
        order = np.argsort(load, kind="stable")
        order = order[load[order] <= room]
        best = np.maximum.accumulate(value[order])
        order = order[np.concatenate([[True], best[1:] > best[:-1]])]
        order = order[:: -(1 + len(order) // STATES)][::-1]
        load, value = load[order], value[order]
        parents.append((order, count))
    state, taken = len(value) - 1, list(range(low))
    for item, (order, count) in zip(range(high - 1, low - 1, -1), reversed(parents)):
        added, state = divmod(int(order[state]), count)
        taken += [item] * added
    rest = high + _fill(loads[high:], room - int(load[-1]))
    return np.sort(rows[np.concatenate([taken, rest]).astype(np.int64)])
