"""Classical searches for connected parts within their bounds, where refinement found none.

Each component of the graph is given its parts. Within one, parts are cut off a spanning tree or
grown around their pins, and weight then flows between them.
"""

import math
import time
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, dijkstra, minimum_spanning_tree
from torch import Tensor

from ...data.groups import GroupTerms
from ...ops.dispatch import arrays
from ...ops.segments import Segments
from ...ops.shared import FREE, Graph
from .cost_graph import CostGraph, PartBounds
from .exchanges import Exchanges
from .projection import reconnected
from .shared import ROUNDING, TINY

#: An instance gets as many tries as make up so many vertices, between the two bounds.
_TRIED_VERTICES, _FEWEST_TRIES, _MOST_TRIES = 100_000, 3, 60
#: In a try, weight flows in stages of so many visits for each vertex, between the two bounds.
_STAGES, _VISITS, _FEWEST_VISITS, _MOST_VISITS = 12, 100, 10_000, 1_000_000
#: The temperature, in edges for each neighbour; and the last price of a squared mean weight.
_HEAT, _LAST_PRICE = 0.2, 3.0
#: The next piece of a tree goes to the best of so many parts.
_CANDIDATES = 4
#: Beyond so many parts times vertices, or times components, a search is left out.
_MOST_PAIRS = 5_000_000


def shared_out(graph: CostGraph, deadline: float) -> tuple[CostGraph, Tensor, Tensor] | None:
    """Return one instance's components as instances, with their vertices and their parts.

    It is `None` for a graph in one piece, or if no way to share out the parts was found.
    """
    component = graph.edges.pieces(0 * graph.instances.index).unique(return_inverse=True)[1]
    count, parts = int(component.max()) + 1, len(graph.parts.low)
    if not 1 < count <= min(parts, _MOST_PAIRS // parts):
        return None
    ranked, order = component.sort(stable=True)
    cells = Segments.of(ranked, count)
    held, low, high = arrays(cells.sum(graph.weights[order]), graph.parts.low, graph.parts.high)
    # The parts are the members, the components the labels, and each bound has a group for each.
    weight = np.hstack([np.ones((parts, 1)), low, -np.minimum(high, held.sum(0))])
    most = np.hstack([arrays(cells.sizes)[0][:, None], held, -held]).ravel()
    least = np.where(np.arange(len(most)) % weight.shape[1], -np.inf, 1)
    member, label, bound = np.indices((parts, count, weight.shape[1])).reshape(3, -1)
    columns = member, label * weight.shape[1] + bound, label, weight[member, bound]
    terms = GroupTerms(*columns, least, most, np.full(len(most), np.inf))
    pinned = np.full(parts, FREE)
    if graph.pinned is not None:
        pin, place = arrays(graph.pinned[graph.pinned != FREE], component[graph.pinned != FREE])
        pinned[pin] = place
        if (pinned[pin] != place).any():  # a part has pins in two components
            return None
    search = Exchanges((parts, count), terms, (np.zeros(0), None), np.zeros((2, 0), int), pinned)
    home = search.search(pinned.clip(0), int(graph.seed[0]), 1, deadline)
    if search.badness(home)[0]:
        return None

    homes, part = torch.from_numpy(home).to(order.device).sort(stable=True)
    by_home, own = Segments.of(homes, count), graph.restricted(order, cells, 0 * cells.sizes)
    bounds = graph.parts.low[part], graph.parts.high[part], own.parts.is_connected
    own = replace(own, parts=PartBounds(by_home, *bounds))
    if own.pinned is not None:
        label_of = torch.empty_like(part).scatter_(0, part, by_home.ranges(0 * by_home.sizes))
        own = replace(own, pinned=label_of[own.pinned].where(own.pinned != FREE, FREE))
    if own.node_cost is not None:
        places = by_home.ptr[ranked, None] + torch.arange(parts, device=order.device)
        own = replace(own, node_cost=own.node_cost.gather(1, part[places.clamp(max=parts - 1)]))
    return own, order, part


def connected_anew(graph: CostGraph, labels: Tensor, deadline: float) -> Tensor:
    """Return `labels`, with others for each instance in one piece that misses its constraints."""
    is_whole = graph.piece_counts(graph.part_of(0 * labels))[graph.parts.segments.ptr[:-1]] == 1
    for number in (is_whole & (graph.excess(labels) + graph.strays(labels) > 0)).nonzero():
        rows = graph.instances.take(number)[0]
        labels = labels.index_copy(0, rows, _tried(graph.copies(number), labels[rows], deadline))
    return labels


def _tried(graph: CostGraph, labels: Tensor, deadline: float) -> Tensor:
    from .connecting_kernels import flow

    own, (weights,), size = graph.arrays, arrays(graph.weights), graph.size
    if len(own.low) > size or not len(own.target):
        return labels
    rng, best = np.random.default_rng(int(graph.seed[0]) % 2**63), labels
    grain, heat = weights[:, 0].mean() + TINY, _HEAT * len(own.target) / size
    visits = min(max(_VISITS * size, _FEWEST_VISITS), _MOST_VISITS)
    for turn in range(min(max(_TRIED_VERTICES // size, _FEWEST_TRIES), _MOST_TRIES)):
        if time.monotonic() >= deadline:
            break
        is_peeled = turn % 2 == (len(own.pinned) > 0) and size * len(own.low) <= _MOST_PAIRS
        if turn:
            start = _peeled(own, weights, rng) if is_peeled else _grown(own, rng)
            labels = torch.from_numpy(start).to(best.device)
            if graph.pinned is not None:
                labels = reconnected(graph, labels.where(graph.pinned == FREE, graph.pinned))
        # At first the excess weighs about as much as an edge, so that parts stay compact.
        gentle = min(grain / (float(graph.excess(labels)) + TINY), 1.0)
        found = labels.numpy(force=True).copy()
        for price in np.geomspace(gentle, _LAST_PRICE, _STAGES) / grain**2:
            is_met = flow(own, weights, found, price, heat, visits, rng.integers(2**62))
            if is_met or time.monotonic() >= deadline:
                break
        best = graph.better(torch.from_numpy(found).to(best.device), best)
        if not bool(graph.excess(best) + graph.strays(best)):
            break
    return best


def _with_lengths(graph: Graph, lengths: np.ndarray) -> csr_array:
    ends = graph.target.astype(np.int32), graph.first_edge.astype(np.int32)
    return csr_array((lengths, *ends), (len(graph.weight),) * 2)


def _grown(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """Return labels by the nearest pin. A part that has none gets a random vertex for one."""
    size, parts = len(graph.weight), np.arange(len(graph.low))
    labels = graph.pinned.copy() if len(graph.pinned) else np.full(size, FREE)
    lacking, free = np.setdiff1d(parts, labels), np.flatnonzero(labels == FREE)
    labels[rng.choice(free, len(lacking), replace=False)] = lacking
    matrix = _with_lengths(graph, 1 + rng.random() ** 2 * rng.random(len(graph.target)))
    pins = np.flatnonzero(labels != FREE)
    return labels[dijkstra(matrix, True, pins, True, min_only=True)[2]]


def _peeled(graph: Graph, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return labels from a random spanning tree: each part takes the branch that fills it best."""
    size, parts = len(weights), list(rng.permutation(len(graph.low)))
    tree = minimum_spanning_tree(_with_lengths(graph, 1 + rng.random(len(graph.target))))
    order, parent = depth_first_order(tree, rng.integers(size), directed=False)
    below = [1] * size
    for vertex, above in zip(order[:0:-1].tolist(), parent[order[:0:-1]].tolist()):
        below[above] += below[vertex]
    # In this order a branch is a range. It has a part's pins, and no others, if their marks agree.
    end, marks = np.arange(size) + np.array(below)[order], rng.integers(1, 2**24, len(parts))
    pinned = graph.pinned[order] if len(graph.pinned) else np.full(size, FREE)
    left = np.column_stack([weights[order], marks[pinned] * (pinned != FREE)])
    marks = marks * np.bincount(pinned + 1, minlength=len(parts) + 1)[1:]
    labels, high = np.full(size, FREE), np.minimum(graph.high, weights.sum(0))
    while len(parts) > 1:
        totals = np.vstack([0 * left[0], left.cumsum(0)])
        branch, offers = totals[end] - totals[:-1], []
        for part in parts[:_CANDIDATES]:
            # What is left must suit the other parts too.
            rest = totals[-1, :-1] - graph.low[parts].sum(0) + graph.low[part]
            room = np.minimum(high[part], rest) - branch[:, :-1]
            unfit = (room.clip(0) - size * room.clip(max=0)).sum(1)
            unfit += (branch[:, -1] != marks[part]) * size * weights.sum()
            unfit[0], unfit[labels != FREE] = math.inf, math.inf
            unfit += ROUNDING * rng.random(size)
            offers.append((unfit.min(), unfit.argmin(), part))
        unfit, root, part = min(offers)
        if unfit == math.inf:
            return _grown(graph, rng)
        taken = labels[root : end[root]]
        taken[taken == FREE], left[root : end[root]] = part, 0
        parts.remove(part)
    return np.where(labels == FREE, parts[0], labels)[order.argsort()]
