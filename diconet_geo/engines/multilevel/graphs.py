"""A run's batch as `CostGraph`s."""

from dataclasses import replace

import numpy as np
import torch

from ...data.constraints import FREE
from ...data.elements import Costs, Elements
from ...data.hypergraphs import NetList
from ...data.packed import Packed
from ...ops.cost_graph import CostGraph
from ...ops.edges import Edges
from ...ops.nets import Nets
from ...ops.segments import Segments
from .bounds import bounds_of
from .memberships import memberships_of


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
        edges, strength = nets.guide()
        return replace(graph, edges=edges, cost=strength, nets=nets)
    if batch.members[0].groups is None:
        return graph
    groups = memberships_of(batch, costs, units)
    return replace(graph, groups=groups, is_local=torch.zeros_like(is_local))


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
    none, is_local = batch.salt[:0], torch.ones_like(batch.salt, dtype=torch.bool)
    edges = Edges(Segments(none.new_zeros(len(weight)), 0), none)
    terms = none.float(), weight, None, pinned
    return CostGraph(batch.instances, edges, *terms, parts, batch.salt, is_local, loads=loads)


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
