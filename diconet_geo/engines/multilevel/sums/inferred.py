"""The terms of a plain `cost`, as functions of attributes, fitted on the task's samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ....data.elements import Costs
from .attributes import View, edge_views, vertex_views
from .declared import Summed
from .probing import Measured, NoSum, measured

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
