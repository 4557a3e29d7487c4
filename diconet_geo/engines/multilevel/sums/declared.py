"""The terms that a task declares in `edge_costs` and `node_costs`, checked."""

from typing import Any, Protocol

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from ....data.elements import Costs
from ....data.groups import GroupTerms
from ....solver.problem import Problem

#: In training, each broken hard group adds this share of the cost.
_BROKEN_SHARE = 0.1


class Summed(Problem, Protocol):
    """`Task` documents each member."""

    def edge_costs(self, instance: Data) -> Any: ...
    def node_costs(self, instance: Data) -> Any: ...
    def group_costs(self, instance: Data) -> Any: ...
    def part_count(self, instance: Data) -> int: ...
    def example(self, size: int, **arguments: Any) -> Data: ...


def declares(task: Summed) -> bool:
    return task.has("edge_costs") or task.has("node_costs") or task.has_groups


def declared_groups(task: Summed, instance: Data) -> GroupTerms:
    """Return the task's groups, or say what to change."""
    given = task.group_costs(instance)
    try:
        return GroupTerms.of(given, instance.num_nodes, task.part_count(instance))
    except (ValueError, TypeError) as error:
        error.args = (f"{task.name}.group_costs: {error}",)
        raise


def with_broken_groups(task: Summed, instance: Data, labels: Tensor, cost: float) -> float:
    """Return `cost`, made worse for each hard group that is out of bounds."""
    groups = declared_groups(task, instance)
    broken = np.count_nonzero(groups.missed(labels.numpy())[groups.is_hard])
    return cost + task.sense * _BROKEN_SHARE * (1 + abs(cost)) * broken


def declared_costs(task: Summed, instance: Data) -> Costs:
    """Return the task's terms, or say what to change."""
    edges, node_cost = instance.edge_index.shape[1], None
    edge_cost = np.zeros(edges)
    if task.has("edge_costs"):
        edge_cost = _checked(task, "edge_costs", task.edge_costs(instance), (edges,))
        if not np.array_equal(edge_cost, instance.edge_weight.numpy()):
            _require_symmetry(task, instance, edge_cost)
    if task.has("node_costs"):
        shape = instance.num_nodes, task.part_count(instance)
        node_cost = _checked(task, "node_costs", task.node_costs(instance), shape)
    return edge_cost, node_cost


def total(instance: Data, costs: Costs, labels: np.ndarray) -> float:
    """Return the cost of `labels`."""
    (u, v), (edge_cost, node_cost) = instance.edge_index.numpy(), costs
    narrow = labels.astype(
        np.min_scalar_type(np.ptp(labels) if len(labels) else 0)
    )  # for the cache
    cut = edge_cost[narrow.take(u) != narrow.take(v)].sum() / 2
    return float(
        cut if node_cost is None else cut + node_cost[np.arange(len(labels)), labels].sum()
    )


def _checked(task: Summed, hook: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    costs = np.asarray(value.numpy(force=True) if isinstance(value, Tensor) else value, np.float64)
    if costs.shape != shape:
        what = "a number per column of edge_index" if len(shape) == 1 else "vertices by parts"
        raise ValueError(
            f"{task.name}.{hook} must return shape {list(shape)}, {what}, found {list(costs.shape)}"
        )
    if not np.isfinite(costs).all():
        raise ValueError(
            f"{task.name}.{hook} returned {costs[~np.isfinite(costs)][0]}; "
            "return a large finite penalty, or use pinned="
        )
    return costs


def _require_symmetry(task: Summed, instance: Data, edge_cost: np.ndarray) -> None:
    # The edges are sorted by source, so sorting them by target lists each one's reverse.
    reverse = edge_cost[instance.edge_index[1].argsort(stable=True).numpy()]
    noise = 1e-6 * np.abs(edge_cost).max(initial=0)
    if len(unequal := np.flatnonzero(np.abs(edge_cost - reverse) > noise)):
        edge = unequal[0]
        raise ValueError(
            f"{task.name}.edge_costs must be the same for both directions of an edge, found "
            f"{edge_cost[edge]:g} and {reverse[edge]:g} for {instance.edge_index[:, edge].tolist()}"
        )
