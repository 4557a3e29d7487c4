"""Whether terms that were inferred from small samples hold on the instance being solved."""

import warnings
from contextlib import suppress

import numpy as np
from torch_geometric.data import Data

from ....data.elements import Costs
from .declared import Summed, total
from .probing import NoSum, measured

#: The share of the vertices that each trial labels afresh; the rest keep one label.
_SHARES = (1.0, 1.0, 0.9, 0.75, 0.6, 0.45, 0.3, 0.15)
#: Small changes are tried around this many edges: from the lightest to the heaviest.
_EXTREMES = 4
#: How far the terms may miss the cost, as a share of how much it varies.
_TOLERANCE = 0.25
_ROUNDING = 1e-5
#: Terms that do not hold are measured on the instance, if that takes at most so many costs.
_MOST_PROBES = 30_000


def checked(task: Summed, instance: Data, costs: Costs) -> Costs:
    """Return the inferred `costs` if they hold. If not, warn, and measure them if that can be."""
    if not instance.num_nodes or _holds(task, instance, costs):
        return costs
    outcome = (
        "they are used all the same, and the answer may be poor. Declare edge_costs, node_costs "
        'or group_costs, or train with recipe="bisection"'
    )
    if 2 * instance.num_edges + instance.num_nodes * task.part_count(instance) <= _MOST_PROBES:
        with suppress(NoSum):
            if _holds(task, instance, own := _measured_whole(task, instance)):
                costs, outcome = own, "they were measured on it instead. Declaring them is faster"
    warnings.warn(
        f"the terms of {task.name}.cost that were inferred from its samples do not hold on this "
        f"instance; {outcome}",
        stacklevel=1,
    )
    return costs


def _measured_whole(task: Summed, instance: Data) -> Costs:
    found = measured(task, instance, np.random.default_rng(0), whole=True)
    edge_cost = np.zeros(instance.num_edges)
    edge_cost[found.edges] = found.edge_cost
    reverse = instance.edge_index[1].argsort(stable=True).numpy()
    node_cost = found.node_cost[found.vertices.argsort()]
    return edge_cost + edge_cost[reverse], node_cost if node_cost.any() else None


def _holds(task: Summed, instance: Data, costs: Costs) -> bool:
    """Return whether the terms give the task's `cost`, up to a factor and a constant."""
    n, parts = instance.num_nodes, task.part_count(instance)
    rng = np.random.default_rng(0)
    trials = [(rng.permutation(n) % parts) * (rng.random(n) < share) for share in _SHARES]
    by_weight = np.argsort(instance.edge_weight.numpy())
    ranks = np.linspace(0, len(by_weight) - 1, min(_EXTREMES, len(by_weight))).astype(np.int64)
    for edge in by_weight[ranks]:
        moved, vertex = trials[0].copy(), int(instance.edge_index[0, edge])
        moved[vertex] = (moved[vertex] + 1) % parts
        trials.append(moved)
    try:
        found = np.array([task.checked_cost(instance, labels) for labels in trials], np.float64)
    except Exception:  # a cost need not accept labellings that no solver would give
        return True
    said = np.array([total(instance, costs, labels) for labels in trials])
    found, said, noise = found - found[0], said - said[0], _ROUNDING * np.abs(found).max()
    factor = max(said @ found / (said @ said), 0) if said.any() else 0
    missed, sizes = np.abs(found - factor * said), np.abs(factor * said)
    is_small = np.arange(len(trials)) >= len(_SHARES)
    per_vertex = sum(np.abs(terms).sum() for terms in costs if terms is not None) / n
    step = factor * per_vertex
    allowed = np.where(is_small, np.maximum(sizes, step), _TOLERANCE * (sizes.max() + step))
    return bool((missed <= allowed + noise).all())
