"""What the term of an edge or a vertex may depend on, as columns for a regression."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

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
