"""A graph task's cost as a sum over edges and vertices: declared, or found in a plain function."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from ...data.cells import Costs
from ...data.groups import GroupTerms
from ...solver.engine import Problem

# The terms that a task declares in `edge_costs` and `node_costs`, checked.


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


# Measuring the terms of a plain `cost` on one instance, by changing a few labels at a time.


#: The terms are measured for at most this many vertices, and about this many of their edges.
_MOST_VERTICES, _MOST_EDGES = 32, 250
#: Fresh labellings on which the terms must give the cost.
_TRIALS = 12
#: Rounding, as a share of the cost; float32 sums are common.
_ROUNDING = 2e-6
#: How far the terms may miss the cost, as a share of how much it varies.
_TOLERANCE = 0.01


class NoSum(Exception):
    """Why a cost cannot be taken for a sum over edges and vertices."""


@dataclass(frozen=True)
class Measured:
    """The terms of some `edges` (columns of `edge_index`), and of the `vertices` that they leave.

    Attributes:
        node_cost: `[V, parts]`, less the cost of label 0.
    """

    instance: Data
    edges: np.ndarray
    edge_cost: np.ndarray
    vertices: np.ndarray
    node_cost: np.ndarray


def measured(
    task: Summed, instance: Data, rng: np.random.Generator, whole: bool = False
) -> Measured:
    """Return the terms of an instance with two parts or more, or raise `NoSum`.

    Unless the `whole` is asked for, they are those of a few vertices.
    """
    n, parts = instance.num_nodes, task.part_count(instance)
    base, (source, target) = rng.permutation(n) % parts, instance.edge_index.numpy()
    vertices = rng.permutation(n)
    if not whole:
        reached = np.bincount(source, minlength=n)[vertices[:_MOST_VERTICES]].cumsum()
        vertices = vertices[
            : min(int(np.searchsorted(reached, 2 * _MOST_EDGES)) + 1, _MOST_VERTICES)
        ]
    is_probed = np.isin(np.arange(n), vertices)
    edges = np.flatnonzero(is_probed[source] & ((source < target) | ~is_probed[target]))
    ends = np.stack([source[edges], target[edges]], 1)

    def relabelled(rows: np.ndarray, labels: object) -> np.ndarray:
        changed = base.copy()
        changed[rows] = labels
        return changed

    def cost(labels: np.ndarray) -> float:
        return task.checked_cost(instance, labels)

    def edge_term(pair: np.ndarray) -> float:
        apart = cost(relabelled(pair, (0, 1))) + cost(relabelled(pair, (1, 0)))
        return (apart - cost(relabelled(pair, 0)) - cost(relabelled(pair, 1))) / 2

    def rest(labels: np.ndarray) -> float:
        return cost(labels) - edge_cost[labels[ends[:, 0]] != labels[ends[:, 1]]].sum()

    edge_cost = np.array([edge_term(pair) for pair in ends], np.float64)
    node_cost = np.array([[rest(relabelled(v, label)) for label in range(parts)] for v in vertices])
    node_cost = node_cost - node_cost[:, :1]

    trials = [relabelled(vertices, rng.integers(parts, size=len(vertices))) for _ in range(_TRIALS)]
    costs = np.array([cost(labels) for labels in trials])
    own = np.arange(len(vertices))
    unexplained = [rest(labels) - node_cost[own, labels[vertices]].sum() for labels in trials]
    noise = _ROUNDING * np.abs(costs).max()
    if not np.std(unexplained) <= _TOLERANCE * costs.std() + noise:
        raise NoSum("the cost is not a sum over cut edges and labelled vertices")
    node_cost[np.abs(node_cost) <= noise * np.sqrt(1 + len(edges) / len(vertices))] = 0
    return Measured(instance, edges, edge_cost, vertices, node_cost)


# What the term of an edge or a vertex may depend on, as columns for a regression.


#: Gives columns `[E, F]` or `[n, F]`, from an instance and its edges' costs if they are known.
View = Callable[[Data, np.ndarray | None], np.ndarray]

_NOT_OF_VERTICES = {"y", "pinned", "plot_pos"}


def edge_views(samples: Sequence[Data]) -> list[View]:
    """Return ever wider views of the edges. The narrowest that explains the terms asks least."""
    names = _vertex_attributes(samples)

    def weight(instance: Data, _: np.ndarray | None) -> np.ndarray:
        return instance.edge_weight.numpy()[:, None]

    def with_one(instance: Data, _: np.ndarray | None) -> np.ndarray:
        return np.hstack([weight(instance, None), np.ones_like(weight(instance, None))])

    def own(instance: Data, _: np.ndarray | None) -> np.ndarray:
        attr = _columns(instance, samples[0], ["edge_attr"])
        return np.hstack([with_one(instance, None), attr, np.abs(attr), attr**2])

    def with_ends(instance: Data, _: np.ndarray | None) -> np.ndarray:
        a, b = _columns(instance, samples[0], names)[instance.edge_index.numpy()]
        distance = np.linalg.norm(a - b, axis=1, keepdims=True)
        ends = np.hstack([a + b, np.abs(a - b), (a - b) ** 2, a * b, distance])
        return np.hstack([own(instance, None), ends, ends * weight(instance, None)])

    def one(instance: Data, _: np.ndarray | None) -> np.ndarray:
        return with_one(instance, None)[:, 1:]

    return [weight, one, with_one, own, with_ends]


def vertex_views(samples: Sequence[Data]) -> list[View]:
    """Return ever wider views of the vertices."""
    names = _vertex_attributes(samples)

    def own(instance: Data, _: np.ndarray | None) -> np.ndarray:
        x = _columns(instance, samples[0], names)
        return np.hstack([np.ones((len(x), 1)), x])

    def with_edges(instance: Data, edge_cost: np.ndarray | None) -> np.ndarray:
        source, n = instance.edge_index[0].numpy(), instance.num_nodes
        totals = [
            np.bincount(source, w, n) for w in (None, instance.edge_weight.numpy(), edge_cost)
        ]
        x = own(instance, None)
        return np.hstack([x, np.abs(x[:, 1:]), x[:, 1:] ** 2, np.stack(totals, 1)])

    return [own, with_edges]


def _vertex_attributes(samples: Sequence[Data]) -> list[str]:
    def is_of_vertices(name: str, instance: Data) -> bool:
        value = instance.get(name)
        is_array = isinstance(value, Tensor | np.ndarray) and value.ndim in (1, 2)
        return is_array and len(value) == instance.num_nodes

    names = {name for name, _ in samples[0] if not name.startswith("edge_")} - _NOT_OF_VERTICES
    return sorted(name for name in names if all(is_of_vertices(name, each) for each in samples))


def _columns(instance: Data, sample: Data, names: Sequence[str]) -> np.ndarray:
    found = []
    for name in names:
        matrix, width = _matrix(instance.get(name)), _matrix(sample[name]).shape[1]
        if matrix.shape[1] != width:
            raise ValueError(
                f"{name} must have {width} columns, as in the task's samples, "
                f"found {matrix.shape[1] or 'none'}"
            )
        found.append(matrix)
    return np.hstack(found)


def _matrix(value: Tensor | np.ndarray | None) -> np.ndarray:
    values = np.zeros((0, 0)) if value is None else np.asarray(value, np.float64)
    return values[:, None] if values.ndim == 1 else values


# The terms of a plain `cost`, as functions of attributes, fitted on the task's samples.


_SAMPLE_SIZES = range(20, 32)
#: Every third sample is held out, to test a fit.
_HELD_OUT = 3
#: The share of the terms' mean square that a fit may leave: to count as exact, and to be used.
_EXACT, _USABLE = 1e-6, 0.05
#: A cost may be divided by something of the whole instance; that scale is found in turns.
_RESCALINGS = 20
_TREES, _KNOTS, _RIDGE = 24, 6, 1e-4

#: Returns a function from columns to terms, given examples of both.
Learn = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class _Fit:
    view: View
    predict: Callable[[np.ndarray], np.ndarray]
    #: What each sample's terms are multiplied by, and the share left unexplained.
    scales: list[float]
    error: float

    def __call__(self, instance: Data, edge_cost: np.ndarray | None = None) -> np.ndarray:
        columns = self.view(instance, edge_cost)
        return self.predict(columns) if len(columns) else np.zeros((0, 1))


class InferredSum:
    """Raises `NoSum` unless the cost is a sum whose terms follow from the attributes.

    `arguments` replace the samples' own.
    """

    def __init__(self, task: Summed, **arguments: Any) -> None:
        samples = _measurements(task, arguments)
        instances = [each.instance for each in samples]
        terms = [each.edge_cost[:, None] for each in samples]
        if not any(each.any() for each in terms):
            raise NoSum("no edge of the samples changes the cost")
        rows = [each.edges for each in samples]
        self._edge = _narrowest(edge_views(instances), instances, [None] * len(rows), rows, terms)
        self._node: _Fit | None = None
        #: Whether the vertices have terms; those hold only for `parts` parts.
        self.has_node_terms = any(each.node_cost.any() for each in samples)
        self.parts = task.part_count(instances[0])
        if self.has_node_terms and all(task.part_count(each) == self.parts for each in instances):
            terms = [scale * each.node_cost for scale, each in zip(self._edge.scales, samples)]
            known = [self._edge(each)[:, 0] for each in instances]
            rows = [each.vertices for each in samples]
            self._node = _narrowest(vertex_views(instances), instances, known, rows, terms, False)

    def covers(self, parts: int) -> bool:
        return not self.has_node_terms or (self._node is not None and parts == self.parts)

    def __call__(self, instance: Data) -> Costs:
        edge_cost = self._edge(instance)[:, 0]
        return edge_cost, None if self._node is None else self._node(instance, edge_cost)


def _measurements(task: Summed, arguments: dict[str, Any]) -> list[Measured]:
    rng = np.random.default_rng(0)
    try:
        instances = (task.example(size, **arguments) for size in _SAMPLE_SIZES)
        usable = (each for each in instances if task.part_count(each) > 1 and each.num_nodes)
        samples = [measured(task, each, rng) for each in usable]
    except NoSum:
        raise
    except Exception as error:  # a cost need not accept labellings that no solver would give
        raise NoSum(f"probing the cost raised {error!r}") from error
    if len(samples) < _HELD_OUT:
        raise NoSum("too few samples have two parts or more")
    return samples


def _narrowest(
    views: Sequence[View],
    instances: Sequence[Data],
    edge_costs: Sequence[np.ndarray | None],
    rows: Sequence[np.ndarray],
    terms: Sequence[np.ndarray],
    rescale: bool = True,
) -> _Fit:
    """Return the first exact linear fit, or else the best usable one of any kind."""

    def fitted(view: View, learn: Learn, turns: int) -> _Fit:
        columns = [view(each, known)[at] for each, known, at in zip(instances, edge_costs, rows)]
        return _fitted(view, learn, columns, terms, turns)

    fits = []
    for view in views:
        for turns in (0, _RESCALINGS) if rescale else (0,):
            fits.append(fitted(view, _linear, turns))
            if fits[-1].error <= _EXACT:
                return fits[-1]
    fits += [fitted(view, _curves, 0) for view in views] + [fitted(views[-1], _forest, 0)]
    best = min(fits, key=lambda fit: fit.error)
    if not best.error <= _USABLE:
        raise NoSum("the cost is a sum, but its terms do not follow from the attributes")
    return best


def _fitted(
    view: View, learn: Learn, columns: list[np.ndarray], terms: Sequence[np.ndarray], turns: int
) -> _Fit:
    scales = [1.0] * len(terms)
    for _ in range(turns):
        predict = learn(np.vstack(columns), np.vstack([s * t for s, t in zip(scales, terms)]))
        sizes = [(np.abs(predict(x)).sum(), np.abs(y).sum()) for x, y in zip(columns, terms)]
        scales = [said / found if said and found else 1.0 for said, found in sizes]
    x, y = np.vstack(columns), np.vstack([s * t for s, t in zip(scales, terms)])
    is_held = np.repeat(np.arange(len(terms)) % _HELD_OUT == 0, [len(each) for each in terms])
    if is_held.all() or not y[is_held].any():
        raise NoSum("the samples have too few edges to tell what they cost")
    missed = learn(x[~is_held], y[~is_held])(x[is_held]) - y[is_held]
    error = np.square(missed).sum() / np.square(y[is_held]).sum()
    return _Fit(view, learn(x, y), scales, float(error))


def _linear(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    weights = np.linalg.lstsq(x, y, rcond=None)[0]
    return lambda columns: columns @ weights


def _curves(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A smooth function of each column, added up."""
    from sklearn.linear_model import Ridge  # slow to load
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    model = make_pipeline(SplineTransformer(_KNOTS, extrapolation="constant"), Ridge(_RIDGE)).fit(
        x, y
    )
    return lambda columns: model.predict(columns).reshape(len(columns), -1)


def _forest(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    from sklearn.ensemble import ExtraTreesRegressor  # slow to load

    forest = ExtraTreesRegressor(_TREES, max_features=0.5, random_state=0).fit(
        x, y[:, 0] if y.shape[1] == 1 else y
    )
    return lambda columns: forest.predict(columns).reshape(len(columns), -1)


# Whether terms that were inferred from small samples hold on the instance being solved.


#: The share of the vertices that each trial labels afresh; the rest keep one label.
_SHARES = (1.0, 1.0, 0.9, 0.75, 0.6, 0.45, 0.3, 0.15)
#: Small changes are tried around this many edges: from the lightest to the heaviest.
_EXTREMES = 4
#: How far the terms may miss the cost, as a share of how much it varies.
_CHECK_TOLERANCE = 0.25
_CHECK_ROUNDING = 1e-5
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
    found, said, noise = found - found[0], said - said[0], _CHECK_ROUNDING * np.abs(found).max()
    factor = max(said @ found / (said @ said), 0) if said.any() else 0
    missed, sizes = np.abs(found - factor * said), np.abs(factor * said)
    is_small = np.arange(len(trials)) >= len(_SHARES)
    per_vertex = sum(np.abs(terms).sum() for terms in costs if terms is not None) / n
    step = factor * per_vertex
    allowed = np.where(is_small, np.maximum(sizes, step), _CHECK_TOLERANCE * (sizes.max() + step))
    return bool((missed <= allowed + noise).all())


# Where a graph task's terms come from.


class CostSum:
    """Gives the terms of a partition's cost, unless there is an `obstacle`."""

    def __init__(self, task: Summed, parts_argument: str | None) -> None:
        self._task, self._parts_argument = task, parts_argument
        self._inferred: list[InferredSum] = []
        #: Why the cost is not taken for a sum, or `None`.
        self.obstacle: str | None = None
        if not task.graph or not task.attributes:
            self.obstacle = "the instances are not weighted graphs"
        elif not declares(task):
            try:
                self._inferred_for(max(task.part_count(task.probe), 2))
            except NoSum as error:
                self.obstacle = str(error)

    def __call__(self, instance: Data) -> Costs:
        """Return the terms, in the sense of `cost`, and if they were inferred up to a factor."""
        if declares(self._task):
            return declared_costs(self._task, instance)
        parts = self._task.part_count(instance)
        if parts == 1:
            return 0 * instance.edge_weight.numpy(), None
        try:
            inferred = self._inferred_for(parts)(instance)
        except NoSum as error:
            raise ValueError(
                f"with {parts} parts {error}; declare edge_costs and node_costs, "
                'or use recipe="bisection"'
            ) from error
        return checked(self._task, instance, inferred)

    def _inferred_for(self, parts: int) -> InferredSum:
        if not self._inferred:
            self._inferred.append(InferredSum(self._task))
        if not any(each.covers(parts) for each in self._inferred):
            assert self._parts_argument is not None
            self._inferred.append(InferredSum(self._task, **{self._parts_argument: parts}))
        return next(each for each in self._inferred if each.covers(parts))
