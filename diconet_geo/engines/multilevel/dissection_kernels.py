"""The kernels of nested dissection: separators, greedy elimination, and the factor's counts."""

import math
from typing import NamedTuple

import numpy as np

from ...ops.graph_kernels import grouped, hashed
from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, load, log, maximum, store, total
from ...ops.shared import FOLD_SHIFT, HASH_MULTIPLIERS, Graph, Weights

_NONE, _SOURCE = -1, -2


@step
def _hub_degree(vertices: int, edges: int) -> float:
    """Return the degree above which a vertex is a hub, such as a dense row of a matrix."""
    return max(10 * math.sqrt(vertices), 4 * edges / vertices)


# From an edge cut to a vertex separator, by a maximum flow through the vertices near the cut.
#
# The vertices of a cell stand in a line, by their side and their distance from the cut. Those
# before `low` are sources, those from `high` on are sinks, and every vertex carries one unit.

#: The part of a separator's vertices, and the greatest share of a side that may change its part.
SEPARATOR, _WIDEST = 2, 0.7


class Flow(NamedTuple):
    """A flow through a cell, and the last search for more. Its vertices are numbered from 0.

    Attributes:
        line, place: the vertices in line, and each one's place there.
        feeder: where the unit that a vertex carries comes from: a vertex, `_SOURCE` or `_NONE`.
        root, before: the source from which the search entered a vertex, and the vertex before.
        is_passed: whether the search got through a vertex. It enters the separator, and stops.
    """

    first_edge: Array
    target: Array
    line: Array
    place: Array
    feeder: Array
    root: Array
    before: Array
    queue: Array
    is_passed: Array


@kernel
def separate(
    graph: Graph, sides: Array, reach: int, moved: Array, bounds: Array, begin: int, end: int
) -> None:
    """List each cell's sides and then its separator in `moved`, and their `bounds` `[C, 4]`."""
    for cell in range(begin, end):
        first, last = graph.first_vertex[cell], graph.first_vertex[cell + 1]
        size, start = last - first, graph.first_edge[first]
        first_edge = graph.first_edge[first : last + 1] - start
        target = (graph.target[start : start + first_edge[-1]] - first).astype(np.uint32)
        line, place, feeder, root, before, queue = np.full((6, size), _NONE, np.int32)
        flow = Flow(first_edge, target, line, place, feeder, root, before, queue, line < 0)
        middle, border = _line_up(flow, sides[first:last])
        degree = first_edge[line + 1] - first_edge[line]
        part = (SEPARATOR * (degree > _hub_degree(size, len(target)))).astype(np.int32)
        if not part.any():
            _find_separator(flow, middle, reach * border // 2, border // 2, part)
        places, starts = grouped(part, 3)
        bounds[cell, 1], bounds[cell, 2], bounds[cell, 3] = starts[1:]
        for at in range(size):
            moved[first + at] = first + line[places[at]]


@step
def _line_up(flow: Flow, side: Array) -> tuple[int, int]:
    """Fill in the line. Returns the place of the cut, and how many vertices touch it."""
    size, queue, is_queued, queued = len(side), flow.queue, np.zeros(len(side), np.bool_), 0
    for vertex in range(size):
        for edge in range(flow.first_edge[vertex], flow.first_edge[vertex + 1]):
            is_queued[vertex] |= side[flow.target[edge]] != side[vertex]
        queue[queued], queued = vertex, queued + is_queued[vertex]
    border, middle = queued, size - side.sum()
    left, right, seed = middle - 1, middle, 0
    for done in range(size):
        while done == queued:  # a piece that the cut does not touch
            queue[queued], queued = seed, queued + (not is_queued[seed])
            is_queued[seed], seed = True, seed + 1
        vertex = queue[done]
        flow.place[vertex] = right if side[vertex] else left
        flow.line[flow.place[vertex]] = vertex
        left, right = left - (1 - side[vertex]), right + side[vertex]
        for edge in range(flow.first_edge[vertex], flow.first_edge[vertex + 1]):
            other = flow.target[edge]
            if not is_queued[other]:
                queue[queued], is_queued[other], queued = other, True, queued + 1
    return min(max(middle, size // 4), size - size // 4), border


@inlined
def _augment(flow: Flow, outermost: int, low: int, high: int) -> int:
    """Search from all sources at once, and add a path from each that reaches a sink."""
    first_edge, target, line, place, feeder, root, before, queue, is_passed = flow
    queued = done = added = 0
    for vertex in range(len(root)):
        root[vertex] = vertex if place[vertex] < low else _NONE
        is_passed[vertex] = place[vertex] < outermost
    for at in range(outermost, low):
        queue[queued], before[line[at]], queued = line[at], _SOURCE, queued + 1
    while done < queued:
        entered, source, done = queue[done], root[queue[done]], done + 1
        if feeder[entered] == _SOURCE or before[source] != _SOURCE:
            continue
        # A vertex that is in use can only be left by sending its unit back.
        passed = entered if feeder[entered] == _NONE else feeder[entered]
        is_passed[passed] = True
        if place[passed] >= high:
            while entered != source:
                last = before[entered]
                passed = last if feeder[last] == _NONE else feeder[last]
                feeder[entered], entered = _NONE if passed == entered else passed, last
            feeder[source], before[source], added = _SOURCE, _NONE, added + 1
            continue
        for edge in range(first_edge[passed] - 1, first_edge[passed + 1]):
            other = target[edge] if edge >= first_edge[passed] else passed
            if root[other] == _NONE:
                root[other], before[other], queue[queued] = source, entered, other
                queued += 1
    return added


@step
def _find_separator(flow: Flow, middle: int, reach: int, layer: int, part: Array) -> None:
    """Give each place its `part`, for the least separator over the product of its sides' sizes.

    Each maximum flow gives a candidate. The terminals of its smaller side then advance towards
    the edge cut, so the next one is more even and no smaller.
    """
    size, least = len(part), math.inf
    low = outermost = middle - min(int(_WIDEST * middle), reach)
    high = middle + min(int(_WIDEST * (size - middle)), reach)
    for vertex in flow.line[low:]:  # sources with no neighbour among these need no search
        for edge in range(flow.first_edge[vertex], flow.first_edge[vertex + 1]):
            outermost = min(outermost, flow.place[flow.target[edge]])
    while True:
        while _augment(flow, outermost, low, high):
            pass
        left, right = flow.is_passed.sum(), (flow.root == _NONE).sum()
        if left * right and (size - left - right) / (left * right) < least:
            least = (size - left - right) / (left * right)
            for vertex, at in enumerate(flow.place):
                is_entered = flow.root[vertex] != _NONE
                part[at] = 0 if flow.is_passed[vertex] else SEPARATOR if is_entered else 1
        can_gain = size - left - right < least * ((left + right) / 2) ** 2
        if not can_gain or middle == (low if left < right else high):
            return
        if left < right:
            low = middle - (middle - low) // 2 * (middle - low > layer)
        else:
            high = middle + (high - middle) // 2 * (high - middle > layer)


# Greedy elimination: a network scores the vertices, and the one with the least score goes next.
#
# Eliminating a pivot joins its neighbours into a clique, which is stored as a list under the
# pivot's number. Vertices with the same neighbours merge into one variable. This is the quotient
# graph of approximate minimum degree (Amestoy, Davis and Duff, 1996).


#: Scores are sorted into so many buckets, of which so many make one unit.
_BUCKETS, _BUCKETS_PER_UNIT = 1024, 24
#: The most noise on a score.
_NOISE = 0.1


class Variables(NamedTuple):
    """A cell's vertices, and then its halo: their neighbours in the separators around it.

    Attributes:
        first: where each variable's `edges` and `cliques` start.
        size: how many vertices a variable stands for; 0 once it is merged or eliminated.
        weight: a clique's number of vertices; 0 once a later clique holds them all.
        outside: how many of those are not in the newest clique.
        mass: how many vertices were eliminated to make a clique.
        mark: the last pivot whose clique held a variable, or met a clique.
    """

    first: Array
    edges: Array
    edge_count: Array
    cliques: Array
    clique_count: Array
    is_hub: Array
    size: Array
    weight: Array
    outside: Array
    mass: Array
    mark: Array


@step
def _variables(first_edge: Array, target: Array, rows: Array, local: Array) -> Variables:
    """Return the variables of the cell `rows`. `local` is -1 everywhere, before and after."""
    own, room = len(rows), 0
    for vertex in range(own):
        local[rows[vertex]] = vertex
        room += first_edge[rows[vertex] + 1] - first_edge[rows[vertex]]
    edges, halo, count, at = np.empty(room, np.uint32), np.empty(room, np.int32), own, 0
    for row in rows:
        for other in target[first_edge[row] : first_edge[row + 1]]:
            if local[other] == _NONE:
                local[other], halo[count - own], count = count, other, count + 1
            edges[at], at = local[other], at + 1
    for vertex in range(count):
        local[rows[vertex] if vertex < own else halo[vertex - own]] = _NONE
    lists, first = np.zeros((7, count), np.int32), np.zeros(count + 1, np.int64)
    degree, size, mark = lists[0], lists[1], lists[2]
    for other in edges:
        degree[other] += 1
    for vertex in range(own):
        degree[vertex] = first_edge[rows[vertex] + 1] - first_edge[rows[vertex]]
    is_hub = degree > _hub_degree(count, 2 * room)
    for vertex in range(count):
        first[vertex + 1], size[vertex], mark[vertex] = first[vertex] + degree[vertex], 1, _NONE
        degree[vertex] *= vertex < own  # the halo only needs to know its cliques
    cliques = np.empty(first[count], np.uint32)
    terms = lists[3], is_hub, size, lists[4], lists[5], lists[6], mark
    return Variables(first, edges, degree, cliques, *terms)


@inlined
def pivot_score(
    graph: Variables, vertex: int, weight: int, halo: int, network: Weights, seen: Array
) -> float:
    """As `PivotNetwork`. The newest clique has this `weight`, and so many in the `halo`."""
    first, size = graph.first[vertex], graph.size[vertex]
    newest, plain, outside, covered, mass = max(weight - size, 0), 0.0, 0.0, 0.0, 0.0
    for at in range(first, first + graph.edge_count[vertex]):
        plain += graph.size[graph.edges[at]]
    for at in range(first, first + graph.clique_count[vertex]):
        clique = graph.cliques[at]
        beyond = float(graph.outside[clique])
        covered += beyond * (graph.weight[clique] - size - (beyond + 1) / 2)
        outside, mass = outside + beyond, mass + graph.mass[clique]
    degree = newest + plain + outside
    pairs = (plain + outside) * (degree + newest - 1) / 2
    seen[0], seen[1], seen[2], seen[3] = max(pairs - covered, 0), pairs, degree, size - 1
    seen[4], seen[5], seen[6], seen[7] = newest, halo, plain, mass
    logs = log(load(seen, 0) + 1)
    store(seen, LANES, logs)
    hidden = load(network.first, (len(network.first) - 1, 0))
    for feature in range(len(network.first) - 1):
        hidden += seen[LANES + feature] * load(network.first, (feature, 0))
    readout, direct = load(network.heads, (0, 0)), load(network.heads, (1, 0))
    return total(maximum(hidden, 0) * readout + logs * direct)


@inlined
def _unlink(links: Array, vertex: int) -> None:
    """Take a vertex out of its bucket. `links` has each entry's predecessor and successor."""
    previous, following = links[vertex, 0], links[vertex, 1]
    links[previous, 1], links[following, 0] = following, previous


@inlined
def _gather(graph: Variables, pivot: int, members: Array, span: Array, end: int) -> int:
    """Append the pivot's clique to `members` at `end`, and absorb the pivot's older cliques."""
    first, cliques, span[pivot, 0] = graph.first[pivot], graph.clique_count[pivot], end
    for at in range(first, first + cliques + 1):
        listed, start, stop = graph.edges, first, first + graph.edge_count[pivot]
        if at < first + cliques:
            clique = graph.cliques[at]
            listed, start, stop = members, span[clique, 0], span[clique, 1]
            graph.mass[pivot], graph.weight[clique] = graph.mass[pivot] + graph.mass[clique], 0
        for place in range(start, stop):
            other = listed[place]
            if graph.size[other] and graph.mark[other] != pivot:
                members[end], graph.mark[other], end = other, pivot, end + 1
                graph.weight[pivot] += graph.size[other]
    span[pivot, 1], graph.mark[pivot] = end, pivot
    for place in range(span[pivot, 0], end):
        other = members[place]
        for at in range(graph.first[other], graph.first[other] + graph.clique_count[other]):
            clique = graph.cliques[at]
            if graph.mark[clique] != pivot:
                graph.mark[clique], graph.outside[clique] = pivot, graph.weight[clique]
            graph.outside[clique] -= graph.size[other]
    return end


@inlined
def _scrambled(number: int) -> Array:
    key = np.int64(number) + 1
    for multiplier in HASH_MULTIPLIERS:
        key *= multiplier
        key ^= key >> FOLD_SHIFT
    return key


@inlined
def _prune(graph: Variables, vertex: int, pivot: int) -> int:
    """Replace what the pivot's clique covers by that clique. Returns a hash of the neighbours."""
    first, kept, key = graph.first[vertex], graph.first[vertex], _scrambled(pivot + 2**32)
    for at in range(first, first + graph.edge_count[vertex]):
        other = graph.edges[at]
        if graph.size[other] and graph.mark[other] != pivot:
            graph.edges[kept], kept, key = other, kept + 1, key + _scrambled(other)
    graph.edge_count[vertex], kept = kept - first, first
    for at in range(first, first + graph.clique_count[vertex]):
        clique = graph.cliques[at]
        if graph.outside[clique] > 0:
            graph.cliques[kept], kept, key = clique, kept + 1, key + _scrambled(clique)
        elif graph.weight[clique]:
            graph.mass[pivot], graph.weight[clique] = graph.mass[pivot] + graph.mass[clique], 0
    graph.cliques[kept], graph.clique_count[vertex] = pivot, kept + 1 - first
    return key


@inlined
def _compact(graph: Variables, pivots: Array, members: Array, span: Array) -> int:
    """Move the cliques that are not absorbed to the front of `members`. Returns their end."""
    end = 0
    for pivot in pivots:
        start, span[pivot, 0] = span[pivot, 0], end
        for place in range(start, span[pivot, 1] if graph.weight[pivot] else start):
            members[end], end = members[place], end + 1
        span[pivot, 1] = end
    return end


@step
def _eliminated(graph: Variables, own: int, network: Weights, seed: int) -> tuple[Array, ...]:
    """Return an order of the `own` vertices, its columns' counts, and the scores computed."""
    size, left = graph.size, len(graph.size)
    order, counts, done, scored = np.empty(own, np.int32), np.empty(own, np.int64), 0, 0
    members = np.arange(2 * len(graph.cliques) + left, dtype=np.uint32)
    # `ring` links the vertices that one variable stands for.
    links, ring = np.arange(own + _BUCKETS).repeat(2).reshape(-1, 2), np.arange(own)
    mask = (4 << int(math.log2(own))) - 1
    keys, by_key = np.zeros(own, np.int64), np.zeros(mask + 1, np.int32)
    seen, span, lowest = np.zeros(2 * LANES, np.float32), np.zeros((own, 2), np.int64), own
    start, end, weight, halo = 0, own, 0, 0  # `members` begins with every vertex, to be scored
    while True:
        for place in range(start, end):
            vertex = members[place]
            if vertex < own and size[vertex] and not graph.is_hub[vertex]:
                score = pivot_score(graph, vertex, weight, halo, network, seen)
                score += _NOISE * hashed(seed + vertex) if seed else 0.0
                bucket = min(max(score * _BUCKETS_PER_UNIT + _BUCKETS // 4, 0), _BUCKETS - 1)
                head, scored = own + int(bucket), scored + 1
                links[vertex, 0], links[vertex, 1], lowest = head, links[head, 1], min(lowest, head)
                links[links[head, 1], 0] = links[head, 1] = vertex
        while lowest < len(links) and links[lowest, 1] == lowest:
            lowest += 1
        if lowest == len(links):
            break
        pivot = links[lowest, 1]
        _unlink(links, pivot)
        start = _compact(graph, order[:done], members, span) if end + left > len(members) else end
        size[pivot], halo = 0, 0
        end = _gather(graph, pivot, members, span, start)
        for place in range(start, end):
            vertex = np.int64(members[place])
            key = 0 if graph.is_hub[vertex] else _prune(graph, vertex, pivot)
            halo += int(vertex >= own)
            if vertex >= own or graph.is_hub[vertex]:
                continue
            _unlink(links, vertex)
            twin = by_key[key & mask]
            if graph.edge_count[vertex] + graph.clique_count[vertex] == 1:  # it adds no fill
                twin, graph.weight[pivot] = pivot, graph.weight[pivot] - size[vertex]
            elif keys[twin] == key:
                size[twin] += size[vertex]
            else:
                by_key[key & mask], keys[vertex] = vertex, key
                continue
            size[vertex], ring[twin], ring[vertex] = 0, ring[vertex], ring[twin]
        weight, vertex, began = graph.weight[pivot], pivot, done
        while done == began or vertex != pivot:
            order[done], vertex, done = vertex, ring[vertex], done + 1
        for place in range(began, done):
            counts[place] = weight + done - place
        graph.mass[pivot], left = graph.mass[pivot] + done - began, left - (done - began)
    for vertex in range(own):
        if graph.is_hub[vertex]:  # its column is counted as full
            order[done], counts[done], done, left = vertex, left, done + 1, left - 1
    return order, counts, scored


@kernel
def eliminate(
    edges: Array, network: Weights, cells: Array, order: Array, counts: Array, begin: int, end: int
) -> None:
    """Order the `cells` greedily, where that lowers their `counts`.

    `edges` holds `first_edge` and `target`. A row of `cells` holds a start, a size and a seed (0
    for no noise), and then gets whether the order changed, and the number of scores.
    """
    local = np.full(len(order), _NONE, np.int32)
    for cell in range(begin, end):
        start, size, seed = cells[cell, :3]
        rows = order[start : start + size].copy()
        graph = _variables(edges[0], edges[1], rows, local)
        found, columns, cells[cell, 4] = _eliminated(graph, size, network, seed)
        cells[cell, 3] = columns.sum() < counts[rows].sum()
        for place in range(size * cells[cell, 3]):
            order[start + place], counts[rows[found[place]]] = rows[found[place]], columns[place]


# The elimination tree, and the factor's column counts (Gilbert, Ng and Peyton, 1994).


@kernel
def analyse(first_edge: Array, target: Array, order: Array) -> tuple[Array, Array, Array, Array]:
    """As `elimination_tree`."""
    n = len(order)
    rank, above = np.empty(n, np.int32), np.full(n, _NONE, np.int32)
    ancestor, below = np.full(n, _NONE, np.int32), np.ones(n, np.int32)
    for place in range(n):
        rank[order[place]] = place
    for place in range(n):
        for other in target[first_edge[order[place]] : first_edge[order[place] + 1]]:
            at = rank[other]
            while at < place:
                if ancestor[at] == _NONE:
                    above[at], ancestor[at], below[place] = place, place, below[place] + below[at]
                ancestor[at], at = place, ancestor[at]
    postorder, size = np.empty(n, np.int64), np.empty(n, np.int64)
    parent, free = np.full(n, _NONE, np.int64), np.full(n + 1, n, np.int32)  # the last for roots
    for place in range(n - 1, -1, -1):
        at = free[place] = rank[order[place]] = free[above[place]] - 1
        free[above[place]] -= below[place]
        postorder[at], size[at], ancestor[at] = order[place], below[place], at
        if above[place] != _NONE:
            parent[at] = rank[order[above[place]]]
    # A row of the factor is a subtree. It adds 1 at each leaf, and -1 where two leaves' paths meet.
    counts, last_leaf = np.zeros(n, np.int64), np.full(n, _NONE, np.int32)
    for at in range(n):
        counts[at] += size[at] == 1
        for other in target[first_edge[postorder[at]] : first_edge[postorder[at] + 1]]:
            row = rank[other]
            if row > at and last_leaf[row] <= at - size[at]:
                meeting = last_leaf[row]
                while meeting != _NONE and ancestor[meeting] != meeting:
                    ancestor[meeting] = ancestor[ancestor[meeting]]
                    meeting = ancestor[meeting]
                counts[at] += 1
                counts[meeting] -= meeting != _NONE
            last_leaf[row] = at
        if parent[at] != _NONE:
            ancestor[at] = parent[at]
            counts[parent[at]] += counts[at] - 1
    return postorder, parent, size, counts
