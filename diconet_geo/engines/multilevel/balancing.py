"""Meeting bounds by letting excess weight travel from part to part, and judging who is nearer."""

import math
import time
from dataclasses import replace

import torch
from torch import Tensor

from ...ops.cost_graph import CostGraph
from ...ops.noise import hashed
from ...ops.segments import Segments
from .connection import reconnected, refilled
from .descent import Descent
from .levels import reseeded
from .recombination import recombined

_MOST_CYCLES = 400
#: A cycle is idle if it leaves this share of the least excess so far.
_IDLE = 0.99
#: Balancing ends after so many idle cycles; for connected parts, which have no last resort, later.
_PATIENCE, _CONNECTED_PATIENCE = 8, 40
#: Stuck parts wander: for a few rounds, on costs whose logarithms are off by up to this much.
_WANDERING_ROUNDS, _WANDERING = 4, 1.5


def balanced(graph: CostGraph, labels: Tensor, descent: Descent, deadline: float) -> Tensor:
    """Return connected parts nearer to their bounds, where single moves would scatter vertices."""
    is_connected, never = graph.parts.is_connected, torch.zeros_like(graph.is_local)
    if not bool((is_hard := graph.is_uneven | is_connected).any()):
        return labels
    best = labels = reconnected(graph, refilled(graph, labels))
    descent = replace(descent, cut_share=None)
    patience = torch.where(is_connected, _CONNECTED_PATIENCE, _PATIENCE)
    least, idle = graph.excess(labels), torch.zeros_like(graph.salt)
    for cycle in range(_MOST_CYCLES):
        active = is_hard & (least > 0) & (idle < patience)
        if not bool(active.any()) or (cycle >= _PATIENCE and time.monotonic() > deadline):
            break
        again, is_stuck = reseeded(graph, -2 - cycle), active & is_connected & (idle > 0)
        labels = descent.revise(again, labels, active & ~is_stuck, never, math.inf)
        if bool(is_stuck.any()):
            labels, noisy = recombined(again, labels, is_stuck), _with_noisy_costs(again)
            labels = descent.revise(noisy, labels, is_stuck, never, math.inf, _WANDERING_ROUNDS)
        excess = graph.excess(labels)
        best = labels.where(graph.instances.spread(excess < least), best)
        least, idle = excess.minimum(least), (idle + 1) * ((excess > _IDLE * least) | ~active)
    return best


def _with_noisy_costs(graph: CostGraph) -> CostGraph:
    keys = graph.keys(1)
    u, v = graph.edges.by_source.spread(keys), keys[graph.edges.target]
    noise = hashed(u.minimum(v) + ((u - v).abs() << 32))
    return replace(graph, cost=graph.cost * (_WANDERING * noise).exp())


def better(graph: CostGraph, first: Tensor, second: Tensor) -> Tensor:
    """Return, for each instance, the labels nearer to the constraints, or else the cheaper."""
    nearer = graph.excess(second) - graph.excess(first)
    nearer = nearer.where((strays := graph.strays(second) - graph.strays(first)) == 0, strays)
    is_cheaper = graph.total_cost(first) <= graph.total_cost(second)
    return first.where(graph.instances.spread((nearer > 0) | (is_cheaper & (nearer == 0))), second)


def best_copies(copies: CostGraph, tries: Segments, labels: Tensor, excess: Tensor) -> Tensor:
    """Return, of each group of `tries`, the cheapest copy among those with the least `excess`."""
    is_nearest = excess == tries.spread(tries.min(excess))
    return tries.argmax(-copies.total_cost(labels).where(is_nearest, torch.inf))
