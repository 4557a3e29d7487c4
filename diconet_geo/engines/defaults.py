"""What a task gets when it declares only a sampler and a cost or a target."""

import warnings
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..core.networks import squash
from ..core.parts import Merge
from ..data.cells import Cells, Costs, Elements, mean_scaled
from ..data.constraints import Constraints, move_costs, moves_of
from ..recipe import Recipe
from ..settings import Settings
from ..solver import resplits
from .multilevel import recipes as multilevel
from .multilevel.penalties import without_penalties
from .multilevel.sums import CostSum, Summed, declared_groups, declares
from .sets.gnn_passes import Regions
from .sets.gnn_rules import IndependentSelection
from .tree.merges import Collect, Label
from .tree.pointer import Order, Select, Subset
from .tree.splits import Binary, Halves, NoSplit, Parts, Selection

#: The sizes of the samples whose targets decide the kind of merge.
_TARGET_SIZES = (12, 16, 20, 24, 28, 32)
#: The sizes of the samples on which a selection's cost is tried, in so many random orders.
_ORDER_SIZES, _SHUFFLES = (20, 100), 3
#: Sums in float32 may differ by this share when their terms are reordered.
_ROUNDING = 4e-6
#: Beyond this, no more parts are used than there are elements.
_MOST_SPARE_PARTS = 1024
#: A task that defines one of these was written for recursive bisection, and keeps it.
_BISECTION_HOOKS = ("recipes", "elements", "features", "feedback", "training_costs")


class Declared(Summed, Protocol):
    """A task as its user declared it."""

    @property
    def conflicts(self) -> bool: ...
    @property
    def balanced(self) -> bool: ...
    @property
    def cost_sum(self) -> CostSum: ...

    def constraints(self, instance: Data) -> Constraints: ...


def recipes(task: Declared) -> dict[str, Recipe]:
    """Return the recipes for a partition, or for the kind of target that `task` gives."""
    if task.has_groups and task.parts is None:
        raise TypeError(f"{task.name} declares group_costs, so it must set parts, such as 2")
    if not task.has("target"):
        if not task.sense:
            raise TypeError(
                f"{task.name} must define target(instance), or both parts and "
                "cost(instance, labels), or for a selection cost(instance, indices)"
            )
        return {"default": _selection(task)} if task.parts is None else _partition_recipes(task)

    instances = [task.example(size) for size in _TARGET_SIZES]
    targets = [task.checked_target(instance) for instance in instances]
    settings = Settings(
        merge_width=32, leaf_size=64, training_leaf_size=16, min_size=4, rollouts=2, batch_size=32
    )
    merge: type[Merge] = Select
    if all(len(target) == instance.num_nodes for target, instance in zip(targets, instances)):
        merge = Order
    elif all((np.diff(target) > 0).all() for target in targets):
        merge = Subset
    flat = Recipe(NoSplit, merge, settings.updated(rollouts=1))
    if merge is Order:
        windowed = flat.settings.updated(window=4, leaf_size=4, training_leaf_size=4)
        return {"default": Recipe(Halves, merge, windowed), "flat": flat}
    return {"default": Recipe(Binary, merge, settings), "flat": flat}


def _refuse_ordering(task: Declared) -> None:
    """Raise if the same rows cost something else in another order: a subset has no order."""
    rng = np.random.default_rng(0)
    for size in _ORDER_SIZES:
        instance = task.example(size)
        n = instance.num_nodes
        subsets = [np.sort(rng.permutation(n)[:count]) for count in (n, n // 2, n // 4, 3, 2)]
        found = [_costs_by_order(task, instance, rows, rng) for rows in subsets]
        found = [costs for costs in found if len(costs) and np.isfinite(costs).any()]
        # A sum that nearly cancels still has the rounding of its terms.
        sizes = [np.abs(costs[np.isfinite(costs)]).max() for costs in found]
        for costs, own in zip(found, sizes):
            if costs.max() - costs.min() > _ROUNDING * max(own, sorted(sizes)[len(sizes) // 2]):
                raise TypeError(
                    f"{task.name}.cost depends on the order of its indices, but a task with only "
                    "a cost selects a subset, which has none. To ask for an order of all the "
                    "rows, set ordered = True"
                )


def _costs_by_order(
    task: Declared, instance: Data, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the costs of `rows` in several orders; none if the cost is random, or fails."""
    orders = [rows, rows, rows[::-1], *(rng.permutation(rows) for _ in range(_SHUFFLES))]
    try:
        costs = [task.checked_cost(instance, order) for order in orders]
    except Exception:  # a cost need not accept lists that no solver would give
        return np.zeros(0)
    return np.array(costs if costs[0] == costs[1] else [], np.float64)


def _selection(task: Declared) -> Recipe:
    _refuse_ordering(task)
    if not task.conflicts:
        settings = Settings(rounds=4, steps=600)
        return Recipe(Selection, Collect, settings, resplit=resplits.Subsets)
    if not task.graph:
        raise TypeError(f"{task.name} sets conflicts, so its samples must be graphs")
    return Recipe(IndependentSelection, Collect, Settings(steps=600), resplit=Regions)


def _partition_recipes(task: Declared) -> dict[str, Recipe]:
    bisection = Recipe(Parts, Label, Settings(rounds=8, steps=600), resplit=resplits.PartUnions)
    if task.has_groups:
        return {"default": multilevel.COUNTING}
    if declares(task) and not task.graph:
        raise TypeError(f"{task.name} declares edge_costs or node_costs, so it must sample graphs")
    hook = _bisection_hook(task)
    obstacle = f"the task defines {hook}" if hook else task.cost_sum.obstacle
    if obstacle is not None:
        return {"default": replace(bisection, note=f"bisection, by sampled rewards: {obstacle}")}
    edge_cost, _ = partitioned(task, task.probe).costs()  # type: ignore[misc]
    is_bounded = task.balanced or "imbalance" in task.probe
    found = "declared" if declares(task) else "measured on samples"
    recipe = multilevel.tuned(attracts=is_bounded and bool(edge_cost.sum() > 0))
    note = f"multilevel labelling: the cost is a sum over edges and vertices, as {found}"
    return {
        "default": replace(recipe, note=note),
        "bisection": bisection,
    }


def _bisection_hook(task: Declared) -> str | None:
    return None if declares(task) else next(filter(task.has, _BISECTION_HOOKS), None)


def warn_if_weaker(task: Declared, recipe: Recipe) -> None:
    """Warn if only a hook keeps the task from the multilevel method."""
    hook = _bisection_hook(task) if recipe.rule is Parts else None
    if hook and task.parts is not None and task.cost_sum.obstacle is None:
        warnings.warn(
            f"{task.name} defines {hook}, so it is solved by recursive bisection, which is weaker "
            f"than the multilevel method that its cost allows. Remove {hook}, or declare "
            'edge_costs; recipe="default" keeps bisection, without this warning',
            stacklevel=3,
        )


def partitioned(task: Declared, instance: Data) -> Elements:
    """Return the elements of a partition with their constraints and costs, and no values."""

    @cache
    def costs() -> Costs:
        edge_cost, node_cost = task.cost_sum(instance)
        if task.sense != 1:
            edge_cost, node_cost = -edge_cost, None if node_cost is None else -node_cost
        if (moving := move_costs(instance, task.part_count(instance))) is not None:
            node_cost = moving if node_cost is None else node_cost + moving
        return edge_cost, node_cost

    parts, constraints = task.part_count(instance), task.constraints(instance)
    if parts > max(instance.num_nodes, _MOST_SPARE_PARTS):
        if constraints.pinned is not None or "part_options" in instance:
            asked = " and ".join(instance.get("part_options", ["pins"]))
            raise ValueError(f"{asked} need at most {_MOST_SPARE_PARTS} parts, or one per element")
        parts = instance.num_nodes  # the others stay empty
    seen = Elements(
        np.zeros((instance.num_nodes, 1)),
        edge_index=instance.edge_index.numpy() if task.graph else None,
        budget=parts,
        constraints=constraints,
        costs=costs,
        previous=moves[0] if (moves := moves_of(instance)) else None,
    )
    if task.has_groups:
        return replace(seen, groups=cache(partial(declared_groups, task, instance)))
    return replace(seen, unpenalised=cache(lambda: without_penalties(seen, costs())))


def elements(task: Declared, instance: Data) -> Elements:
    """Return all rows of `instance`, with the inputs that the task's samples have."""
    if task.has_groups:
        return partitioned(task, instance)
    seen = _inputs(task, instance)
    if task.parts is None:
        return seen
    own = partitioned(task, instance)
    return replace(own, values=seen.values, edge_attr=seen.edge_attr)


def _inputs(task: Declared, instance: Data) -> Elements:
    parts = task.part_count(instance)
    if not task.graph:
        return Elements((instance.pos if "pos" in instance else instance.x).numpy(), budget=parts)
    sample, values, attr = task.probe, np.ones((instance.num_nodes, 1)), None
    if sample.x is not None:
        values = _like(instance.x, sample.x, "x")
    if sample.edge_attr is not None:
        attr = instance.edge_weight.numpy()[:, None]
        if not torch.equal(sample.edge_attr, sample.edge_weight.unsqueeze(1)):
            weighted = not bool((sample.edge_weight == 1).all())
            own = _like(instance.edge_attr, sample.edge_attr, "edge_attr")
            attr = np.hstack([attr, own]) if weighted else own
        scale = np.abs(attr).sum(0) / max(len(attr), 1)
        attr = attr / np.where(scale > 0, scale, 1)
    mass = instance.node_weight.numpy() if task.parts is None and task.attributes else None
    return Elements(values, None, instance.edge_index.numpy(), attr, parts, mass=mass)


def features(cells: Cells, sizes_matter: bool) -> Tensor:
    """Return `[M, F]`: the normalised values; their uncentred sizes; the degree, on a graph."""
    found = [squash(cells.normalized)]
    if sizes_matter:
        found.append(squash(mean_scaled(cells.values, cells.segments)))
    if cells.edges is not None:
        degree = cells.edges.degree.float().unsqueeze(1)
        found += [squash(mean_scaled(degree, cells.segments)), (degree + 1).rsqrt()]
    return torch.cat(found, 1)


def feedback(cells: Cells, side: Tensor | None) -> Tensor:
    """Return `[M, F]`: each element's side, and where similar elements and its neighbours lean."""
    noise = cells.noise().unsqueeze(1)
    side = noise if side is None else side.unsqueeze(1)
    segments, x = cells.segments, squash(cells.normalized)
    lean = (x * segments.spread(segments.mean(side * x))).mean(1, keepdim=True)
    found = [side, noise.abs(), squash(2 * lean)]
    if (edges := cells.edges) is not None:
        pull = edges.sum(side, None if edges.attr is None else edges.attr[:, 0])
        found.append(squash(pull / edges.degree.clamp(min=1).sqrt().unsqueeze(1)))
    return torch.cat(found, 1)


def check(task: Declared, instance: Data, answer: np.ndarray, kind: str) -> str | None:
    """Return what is wrong with the form of an answer, if anything."""
    n = instance.num_nodes
    if task.parts is None and kind == "labels":
        return None if len(answer) == n and (answer >= 0).all() else f"there must be {n} labels"
    if task.parts is None:
        distinct = len(np.unique(answer)) == len(answer) and ((answer >= 0) & (answer < n)).all()
        if distinct and task.conflicts is True and task.graph:
            clashes = np.isin(instance.edge_index.numpy(), answer, kind="table").all(0).sum() // 2
            return f"{clashes} edges join two chosen vertices" if clashes else None
        return None if distinct else f"the indices must be distinct rows from 0 to {n - 1}"
    parts = task.part_count(instance)
    if len(answer) != n or ((answer < 0) | (answer >= parts)).any():
        return f"there must be {n} labels from 0 to {parts - 1}"
    problem = task.constraints(instance).violation(answer) if n else None
    if problem is None and task.has_groups:
        return declared_groups(task, instance).violation(answer)
    return problem


def _like(found: Tensor | None, sample: Tensor, name: str) -> np.ndarray:
    if found is None or found.shape[1] != sample.shape[1]:
        raise ValueError(
            f"{name} must have {sample.shape[1]} columns, as in the task's samples, "
            f"found {'none' if found is None else found.shape[1]}"
        )
    return found.numpy()
