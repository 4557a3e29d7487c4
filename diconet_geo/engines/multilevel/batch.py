"""A run's batch as `CostGraph`s."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.cells import Costs, Elements, Packed
from ...data.constraints import FREE, Constraints
from ...data.groups import GroupTerms, NetList
from ...ops.dispatch import runs_kernels
from ...ops.edges import Edges
from ...ops.segments import Segments
from .cost_graph import CostGraph, Memberships, Nets, PartBounds

# The constraints of a run's batch as `PartBounds`, with the weights that they bound.


class _Scaled(NamedTuple):
    """`weights` `[n, L]`, and their bounds `[parts, L]`."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


def bounds_of(batch: Packed, rules: Sequence[Constraints]) -> tuple[PartBounds, Tensor]:
    """Return the bounds, and the vertices' weights `[N, L]`."""
    found = [_scaled_bounds(own, seen.budget) for own, seen in zip(rules, batch.members)]
    width = max(own.weights.shape[1] for own in found)
    weights, low, high = (batch.joined([_widened(x, width) for x in own]) for own in zip(*found))
    is_connected = batch.joined([np.array([own.pieces is not None for own in rules])])
    return PartBounds(Segments(batch.budget), low, high, is_connected), weights


def _widened(matrix: np.ndarray, width: int) -> np.ndarray:
    """A load of zeros is within bounds of zero."""
    missing = width - matrix.shape[1]
    return np.pad(matrix, ((0, 0), (0, missing))) if missing else matrix


def _scaled_bounds(rules: Constraints, parts: int) -> _Scaled:
    """Several loads get a mean of 1 each, and the mean of them all comes first."""
    loads, (low, high) = rules.loads, (own[:parts].astype(np.float64) for own in rules.bounds)
    if rules.is_filled:
        loads, low, high = _leaving_none_empty(loads, low, high)
    if low.any() or np.isfinite(high).any():
        high = np.minimum(high, loads.sum(0))
    if loads.shape[1] == 1:
        return _Scaled(loads, low, high)
    unit = loads.mean(0) + ~loads.any(0)
    columns = (own / unit for own in (loads, low, high))
    return _Scaled(*(np.hstack([own.mean(1, keepdims=True), own]) for own in columns))


def _leaving_none_empty(
    loads: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A part must hold the least weight. If too few vertices have any, their number is a load."""
    weight, each = loads[:, 0], np.ones((len(low), 1))
    if (weight > 0).sum() >= len(low) and (least := weight[weight > 0].min()) <= high[:, 0].min():
        return loads, np.hstack([low[:, :1].clip(least), low[:, 1:]]), high
    counted = np.hstack([loads, np.ones((len(loads), 1))])
    return counted, np.hstack([low, each]), np.hstack([high, len(loads) * each])


# The groups of a run's batch as `Memberships`.


#: A hard group's price is at least this share of its instance's mean one.
_LEAST_PRICE = 0.1


def memberships_of(batch: Packed, costs: Sequence[Costs], units: Sequence[float]) -> Memberships:
    """Return the groups of instances whose `costs` are to be divided by their `units`."""
    found = [_columns(*each) for each in zip(batch.members, costs, units)]
    sizes = np.array([len(own["least"]) for own in found], np.int64)
    for own, first in zip(found, sizes.cumsum() - sizes):
        own["group"] += first
    columns = {name: batch.joined([own[name] for own in found]) for name in found[0]}
    by_vertex = Segments(columns.pop("degree"), len(columns["group"]))
    return Memberships(by_vertex, Segments(batch.joined([sizes]), int(sizes.sum())), **columns)


def _columns(seen: Elements, costs: Costs, unit: float) -> dict[str, np.ndarray]:
    assert seen.groups is not None
    terms = with_part_bounds(seen, seen.groups())
    size = np.abs(terms.weight)
    step = terms.totals(size) / terms.totals(size > 0).clip(1)
    step = np.where(step > 0, step, 1)
    weight = terms.weight / step[terms.group]
    soft_price = np.where(terms.is_hard, 0, terms.penalty) * step / unit
    price = np.where(
        terms.is_hard, _mending(seen, costs, unit, terms, weight, soft_price), soft_price
    )
    order = terms.member.argsort(kind="stable")
    return {
        "degree": np.bincount(terms.member, minlength=len(seen)),
        "group": terms.group[order],
        "label": terms.label[order],
        "weight": weight[order],
        "least": terms.least / step,
        "most": terms.most / step,
        "price": price.astype(np.float32),
        "is_hard": terms.is_hard,
    }


def _mending(
    seen: Elements,
    costs: Costs,
    unit: float,
    terms: GroupTerms,
    weight: np.ndarray,
    soft_price: np.ndarray,
) -> np.ndarray:
    """Return `[G]`: about what it costs to shift each group's count by one unit.

    That is what a flip is likely to cost its cheapest member.
    """
    assert seen.edge_index is not None
    (edge_cost, node_cost), size = costs, len(seen)
    square = np.bincount(seen.edge_index[0], np.square(edge_cost / unit), size).astype(np.float64)
    square += np.bincount(terms.member, np.square(weight * soft_price[terms.group]), size)
    if node_cost is not None:
        square += np.square(np.ptp(node_cost, 1) / unit)
    is_counted = weight != 0
    offers = np.sqrt(square)[terms.member[is_counted]] / np.abs(weight[is_counted])
    price = np.full(len(terms.least), np.inf)
    np.minimum.at(price, terms.group[is_counted], offers)
    price[np.isinf(price)] = 0
    usual = np.sqrt(square).mean()
    return np.maximum(price, _LEAST_PRICE * price.mean() if price.any() else usual or 1)


def with_part_bounds(seen: Elements, terms: GroupTerms) -> GroupTerms:
    """Bounds on the parts' weights are groups too, so that one projection meets both kinds."""
    rules = seen.constraints
    if rules is None or not rules.is_bounded:
        return terms
    shape = seen.budget, rules.loads.shape[1], len(seen)
    part, load, member = np.indices(shape).reshape(3, -1)
    low, high = (own[: seen.budget].ravel() for own in rules.bounds)
    group, hard = len(terms.least) + part * shape[1] + load, np.full(len(low), np.inf)
    added = member, group, part, rules.loads[member, load], low, high, hard
    own = (getattr(terms, field.name) for field in fields(terms))
    return GroupTerms(*map(np.concatenate, zip(own, added)))


# A run's batch as `CostGraph`s.


def cost_graph(batch: Packed) -> CostGraph:
    """Return the graphs of a batch, each one's costs scaled to a mean magnitude of 1."""
    costs = [each.costs() for each in batch.members if each.costs is not None]
    if batch.edges is None or len(costs) < len(batch.members):
        raise TypeError("multilevel labelling needs a graph task whose cost is a sum")
    units, node_cost = [_unit(*each) for each in zip(costs, batch.members)], None
    cost = batch.joined([_scaled(own[0], unit) for own, unit in zip(costs, units)])
    if any(each[1] is not None for each in costs):
        width = max(2, *(each.budget for each in batch.members))
        sizes = map(len, batch.members)
        node_cost = batch.joined([_padded(*each, width) for each in zip(costs, units, sizes)])
    is_local = batch.joined([np.array([_is_local(*each) for each in costs])])
    bare, edges = constraints_alone(batch), replace(batch.edges, attr=None)
    graph = replace(bare, edges=edges, cost=cost, node_cost=node_cost, is_local=is_local)
    if any(each.nets is not None for each in batch.members):
        nets = _nets(batch, costs, units)
        edges, strength = nets.as_edges()
        return replace(graph, edges=edges, cost=strength, nets=nets)
    if batch.members[0].groups is None:
        return graph
    groups = memberships_of(batch, costs, units)
    return replace(graph, groups=groups, is_local=torch.zeros_like(is_local))


def advised(graph: CostGraph, batch: Packed) -> CostGraph:
    """Return the graphs of a batch with the guide's advice, if there is any."""
    keys, affinity, beliefs = map(batch.advised, ("keys", "affinity", "beliefs"))
    return steerable(graph, keys, affinity, beliefs)


def steerable(
    graph: CostGraph, keys: Tensor | None, affinity: Tensor | None, beliefs: Tensor | None = None
) -> CostGraph:
    """Return `graph` with the members of an `Advice`."""
    if keys is not None:
        graph = replace(graph, embedding=torch.constant_pad_nd(keys, (0, 1), 1))
    if affinity is not None and graph.nets is None:
        graph = replace(graph, affinity=graph.cost * affinity.where(graph.cost > 0, 1))
    return graph if beliefs is None else replace(graph, beliefs=beliefs)


def unbounded(
    instances: Segments, edges: Edges, cost: Tensor, count: Tensor, seed: Tensor
) -> CostGraph:
    """Return graphs whose vertices take one of `count` `[B]` labels, under no constraint."""
    parts, never = Segments(count), torch.zeros_like(count, dtype=torch.bool)
    low = cost.new_zeros(parts.total, 1, dtype=torch.float64)
    bounds, weight = PartBounds(parts, low, low + torch.inf, never), low.new_ones(instances.total)
    plain = replace(edges, attr=None)
    return CostGraph(instances, plain, cost, weight, None, None, bounds, seed, never)


def constraints_alone(batch: Packed) -> CostGraph:
    """Return the constraints of a batch, as graphs with no edges."""
    rules = [each.constraints for each in batch.members if each.constraints is not None]
    if len(rules) < len(batch.members):
        raise TypeError("multilevel labelling needs the constraints of a partition")
    pinned = None
    if any(each.pinned is not None for each in rules):
        pins = [np.full(len(r.weight), FREE) if r.pinned is None else r.pinned for r in rules]
        pinned = batch.joined(pins).long()
    parts, weights = bounds_of(batch, rules)
    weight, loads = weights[:, 0].contiguous(), weights[:, 1:] if weights.shape[1] > 1 else None
    none, is_local = batch.seed[:0], torch.ones_like(batch.seed, dtype=torch.bool)
    edges = Edges(Segments(none.new_zeros(len(weight)), 0), none)
    terms = none.float(), weight, None, pinned
    return CostGraph(batch.instances, edges, *terms, parts, batch.seed, is_local, loads=loads)


def _nets(batch: Packed, costs: list[Costs], units: list[float]) -> Nets:
    """Beside a hypergraph, a graph's edges are nets of two pins."""
    columns, first_net, first_pin = [], 0, 0
    for seen, (edge_cost, _), unit in zip(batch.members, costs, units):
        assert seen.edge_index is not None
        net = np.arange(len(edge_cost)).repeat(2)
        own = seen.nets or NetList(net, seen.edge_index.T.ravel(), edge_cost / 2)
        counts_parts = np.full(len(own.weight), seen.counts_parts)
        weight = _scaled(own.weight, unit)
        columns.append((own.net + first_net, own.pin + first_pin, weight, counts_parts))
        first_net, first_pin = first_net + len(weight), first_pin + len(seen)
    return Nets.of(first_pin, *map(batch.joined, zip(*columns)))


def _is_local(edge_cost: np.ndarray, node_cost: np.ndarray | None) -> bool:
    return edge_cost.min(initial=0) >= 0 and (node_cost is None or not np.ptp(node_cost, 1).any())


def _unit(costs: Costs, seen: Elements) -> float:
    penalties = None if seen.groups is None else seen.groups().penalty[~seen.groups().is_hard]
    for terms in (None if seen.nets is None else seen.nets.weight, *costs, penalties):
        if terms is not None and terms.size:
            least, most = terms.min(), terms.max()
            if least == most != 0:
                return abs(float(most))
            if largest := max(-least, most):
                return float(np.abs(terms / largest).mean() * largest)
    return 1.0


def _scaled(edge_cost: np.ndarray, unit: float) -> np.ndarray:
    return np.divide(edge_cost, unit, out=np.empty(len(edge_cost), np.float32))


def _padded(costs: Costs, unit: float, size: int, width: int) -> np.ndarray:
    padded, node_cost = np.zeros((size, width), np.float32), costs[1]
    if node_cost is not None:  # only differences matter, and an offset would cost digits
        padded[:, : node_cost.shape[1]] = (node_cost - node_cost.min(1, keepdims=True)) / unit
    return padded


# Numbering a large graph's vertices so that neighbours lie near each other in memory.


#: A smaller graph fits the cache in any order.
_FEWEST_VERTICES = 2**15
#: An instance is renumbered if the ends of most edges are further apart than this.
_FAR = 2**12
_SAMPLED_VERTICES = 256
_VERTEX_COLUMNS = ("weight", "node_cost", "pinned", "loads", "beliefs", "embedding")


def renumbered(graph: CostGraph) -> tuple[CostGraph, Tensor | None]:
    """Return the graph in breadth-first order, and each vertex's new number, where that pays.

    It pays only for the kernels, so on another device the graph stays as it is.
    """
    if graph.size < _FEWEST_VERTICES or graph.groups or graph.nets or not runs_kernels(graph.cost):
        return graph, None
    old = graph.arrays
    is_scattered = np.zeros(graph.instances.count, bool)
    for instance in np.flatnonzero(np.diff(old.first_vertex) >= _FEWEST_VERTICES):
        first, end = old.first_vertex[instance : instance + 2]
        rows = np.linspace(first, end - 1, _SAMPLED_VERTICES).astype(np.int64)
        rows = rows[old.first_edge[rows] < old.first_edge[rows + 1]]
        is_far = np.abs(old.target[old.first_edge[rows]] - rows) > _FAR
        is_scattered[instance] = 2 * is_far.sum() > len(rows)
    if not is_scattered.any():
        return graph, None
    from ...ops import graph_kernels as kernel

    edges = np.empty_like(old.target), np.empty_like(old.cost)
    found = kernel.breadth_first(old, is_scattered, *edges)
    order, number, first_edge, target, cost = map(torch.from_numpy, (*found, *edges))
    by_source = Segments.between(first_edge, len(target))
    if graph.affinity is not None:
        weighed = renumbered(replace(graph, cost=graph.affinity, affinity=None))[0]
        graph = replace(graph, affinity=weighed.cost)
    columns = {name: getattr(graph, name) for name in _VERTEX_COLUMNS}
    moved = {name: own.index_select(0, order) for name, own in columns.items() if own is not None}
    return replace(graph, edges=Edges(by_source, target), cost=cost, **moved), number.long()
