"""The inner loops of the classical searches that our passes race. No model calls them."""

import numpy as np

from diconet_geo.ops.graph_kernels import now
from diconet_geo.ops.jit import Array, kernel

#: The clock is read once in this many steps.
_STEPS = 1024
#: Galinier and Hao's tenure: a random number below the first, and the second for each clash.
_RANDOM_TENURE, _TENURE_PER_CLASH = 10, 0.6
#: The log of a vertex's fugacity rises between these. Chosen on generated graphs.
_WARM, _COLD = 1.5, 7.5
#: A graph is annealed in the time given, but again from the start after this many sweeps.
_MOST_SWEEPS = 30_000


@kernel
def recolored(
    first_edge: Array,
    target: Array,
    colors: Array,
    count: int,
    seed: int,
    clock: int,
    deadline: float,
) -> bool:
    """Recolour with `count` colours by TabuCol; return whether no clash is left."""
    size, least = len(colors), len(target)
    around, banned = np.zeros((size, count), np.int32), np.zeros((size, count), np.int64)
    np.random.seed(count + (seed << 16))
    for is_last in (False, True):
        for vertex in range(size):
            if (colors[vertex] == count) == is_last:
                colors[vertex] = around[vertex].argmin() if is_last else colors[vertex]
                for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                    around[target[edge], colors[vertex]] += 1
    step = 0
    while step % _STEPS or now(clock) < deadline:
        step, clashes, clashing = step + 1, 0, 0
        for vertex in range(size):
            clashes += around[vertex, np.uint64(colors[vertex])]
        if not clashes:
            return True
        least, change, ties, moved, new = min(least, clashes), size, 0, -1, 0
        for vertex in range(size):
            own = around[vertex, np.uint64(colors[vertex])]
            clashing += own > 0
            for color in range(count if own else 0):
                delta = around[vertex, color] - own
                if delta > change or color == colors[vertex]:
                    continue
                if banned[vertex, color] < step or clashes + 2 * delta < least:
                    change, ties = delta, 1 if delta < change else ties + 1
                    if ties == 1 or np.random.random() * ties < 1:
                        moved, new = vertex, color
        if moved >= 0:
            old, colors[moved] = np.uint64(colors[moved]), new
            tenure = np.random.randint(_RANDOM_TENURE) + int(_TENURE_PER_CLASH * clashing)
            banned[moved, old] = step + tenure
            for edge in range(np.uint64(first_edge[moved]), np.uint64(first_edge[moved + 1])):
                around[target[edge], old] -= 1
                around[target[edge], np.uint64(new)] += 1
    return False


@kernel
def annealed_set(first_edge: Array, target: Array, seed: int, clock: int, deadline: float) -> Array:
    """A free vertex joins, a member may leave, and a vertex with one blocker may take its place."""
    size, began, sweep, progress = len(first_edge) - 1, now(clock), 0, 0.0
    # The low half counts a vertex's blockers, and the high half adds up their numbers.
    blockers, chosen = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    best, count, most, leaving = chosen.copy(), 0, 0, 1.0
    np.random.seed(seed)
    while progress < 1:
        if sweep % (_STEPS * 16 // size + 1) == 0:
            progress = max((now(clock) - began) / max(deadline - began, 1e-9), sweep / _MOST_SWEEPS)
            leaving = np.exp(-_WARM - (_COLD - _WARM) * progress) * (progress < 1)
        sweep += 1
        for vertex in range(size):
            blocking = blockers[vertex] & 0xFFFFFFFF
            if blocking > 1:
                continue
            goes, comes = -1, vertex
            if chosen[vertex]:
                goes, comes = vertex if np.random.random() < leaving else -1, -1
            elif blocking:
                goes, comes = (
                    (blockers[vertex] >> 32, vertex) if np.random.random() < 0.5 else (-1, -1)
                )
            for flipped, sign in ((goes, -1), (comes, 1)):
                if flipped >= 0:
                    chosen[flipped], count = sign > 0, count + sign
                    for edge in range(
                        np.uint64(first_edge[flipped]), np.uint64(first_edge[flipped + 1])
                    ):
                        blockers[target[edge]] += sign * ((flipped << 32) + 1)
        if count > most:
            most, best = count, chosen.copy()
    return best


@kernel
def annealed_cover(
    first: Array,
    group: Array,
    label: Array,
    price: Array,
    penalty: Array,
    heats: Array,
    draws: Array,
) -> float:
    """Flip members, a sweep at each heat. Return the prices, and the penalties of open groups."""
    chosen, count = np.zeros(len(price), np.bool_), np.zeros(len(penalty), np.int32)
    for at in range(len(group)):
        count[group[at]] += not label[at]
    drawn = 0
    for heat in heats:
        for member in range(len(price)):
            own, drawn = chosen[member], (drawn + 1) & (len(draws) - 1)
            change = -price[member] if own else price[member]
            memberships = range(np.uint64(first[member]), np.uint64(first[member + 1]))
            for at in memberships:
                now = count[group[at]]
                change += penalty[group[at]] * (
                    ((now == 1) & (label[at] == own)) - np.int8(now == 0)
                )
            if change < heat * draws[drawn]:
                chosen[member] = not own
                for at in range(first[member], first[member + 1]):
                    count[group[at]] += -1 if label[at] == own else 1
    return (price * chosen).sum() + (penalty * (count == 0)).sum()
