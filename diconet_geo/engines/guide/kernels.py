"""The kernel that labels vertices one by one, so that the guide's own answers are feasible."""

import numpy as np

from ...ops.jit import Array, kernel
from ...ops.shared import Graph
from ..multilevel.shared import ROUNDING


@kernel
def decode(
    graph: Graph,
    order: Array,
    keys: Array,
    first_exclusive: int,
    is_given: bool,
    is_open: Array,
    labels: Array,
) -> None:
    """Give each vertex in `order` its open label with the highest key, unless labels are given.

    `is_open` `[N, K]` is narrowed to the labels that the earlier vertices leave open.
    """
    width = keys.shape[1]
    is_done, taken_by = np.zeros(len(order), np.bool_), np.full(width + len(order) + 1, -1)
    for instance in range(len(graph.first_vertex) - 1):
        first, end = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        part, count = graph.first_part[instance], graph.first_part[instance + 1]
        low, high, held = graph.low[part:count, 0], graph.high[part:count, 0], np.zeros(width)
        left, missing = graph.weight[first:end].sum(), low.sum()
        margin = ROUNDING * left
        for vertex in order[first:end]:
            weight, left = graph.weight[vertex], left - graph.weight[vertex]
            for other in graph.target[graph.first_edge[vertex] : graph.first_edge[vertex + 1]]:
                if is_done[other] and first_exclusive <= labels[other] < len(taken_by):
                    taken_by[labels[other]] = vertex
            best = fallback = -1
            for label in range(len(low)):
                if not is_open[vertex, label]:
                    continue
                if fallback < 0 or held[label] - high[label] < held[fallback] - high[fallback]:
                    fallback = label
                filled = min(max(low[label] - held[label], 0.0), weight)
                fits = held[label] + weight <= high[label] + margin
                fits &= missing - filled <= left + margin and taken_by[label] != vertex
                is_open[vertex, label] = fits
                if fits and (best < 0 or keys[vertex, label] > keys[vertex, best]):
                    best = label
            if best < 0 and first_exclusive == 0:  # a further colour
                best = width
                while taken_by[best] == vertex:
                    best += 1
            if not is_given:
                labels[vertex] = best if best >= 0 else fallback
            own, is_done[vertex] = labels[vertex], True
            if own < len(low):
                is_open[vertex, own] = True
                missing -= min(max(low[own] - held[own], 0.0), weight)
                held[own] += weight
