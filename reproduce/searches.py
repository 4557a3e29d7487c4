"""Compiled classical searches, for our passes to race. No model calls them."""

import time

import numpy as np
from torch_geometric.data import Data

from diconet_geo.ops.graph_kernels import CLOCK, now
from diconet_geo.ops.jit import Array, kernel
from diconet_geo.tasks import coloring as baselines

#: The clock is read once in this many steps.
_STEPS = 1024
#: Galinier and Hao's tenure: a random number below the first, and the second for each clash.
_RANDOM_TENURE, _TENURE_PER_CLASH = 10, 0.6
#: The log of a vertex's fugacity rises between these. Chosen on generated graphs.
_WARM, _COLD = 1.5, 7.5
#: A graph is annealed in the time given, but again from the start after this many sweeps.
_MOST_SWEEPS = 30_000


def _arrays(graph: Data) -> tuple[np.ndarray, np.ndarray]:
    source, target = graph.edge_index.numpy()
    return np.searchsorted(source, np.arange(graph.num_nodes + 1)), target.astype(np.uint32)


def tabu_search(graph: Data, seconds: float, goal: float = 0) -> np.ndarray:
    """Return the colours of Hertz and de Werra's TabuCol, run down from DSATUR's answer."""
    deadline, (first_edge, target) = time.monotonic() + seconds, _arrays(graph)
    best = baselines.best_of(baselines.dsatur, 1)(graph)
    while (count := int(best.max(initial=0))) >= max(goal, 2) and time.monotonic() < deadline:
        colors = (-np.bincount(best)).argsort().argsort()[best]
        if _tabu(first_edge, target, colors, count, CLOCK, deadline):
            best = np.unique(colors, return_inverse=True)[1]
    return best


@kernel
def _tabu(
    first_edge: Array, target: Array, colors: Array, count: int, clock: int, deadline: float
) -> bool:
    """Recolour with `count` colours; return whether no clash is left."""
    size, least = len(colors), len(target)
    around, banned = np.zeros((size, count), np.int32), np.zeros((size, count), np.int64)
    np.random.seed(count)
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


def annealing(graph: Data, seconds: float, goal: float = np.inf) -> np.ndarray:
    """Return the largest independent set that annealing a hard-core lattice gas finds."""
    deadline, (first_edge, target) = time.monotonic() + seconds, _arrays(graph)
    best, seed = np.zeros(0, np.int64), 0
    while not seed or (time.monotonic() < deadline and len(best) < goal):
        seed += 1
        found = np.flatnonzero(_anneal(first_edge, target, seed, CLOCK, deadline))
        best = max(best, found, key=len)
    return best


@kernel
def _anneal(first_edge: Array, target: Array, seed: int, clock: int, deadline: float) -> Array:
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
