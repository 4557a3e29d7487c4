"""What the networks see of one instance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Terms:
    """The cost of labelling a graph as a sum to minimise, and the constraints on the labels.

    Attributes:
        edge_cost: `[E]`, paid once when the ends of an edge get different labels.
        node_cost: `[n, parts]`.
        weight: `[n]`; the total of each part must lie within `bounds`.
        pinned: `[n]`, each vertex's fixed label, or -1.
    """

    edge_cost: np.ndarray
    node_cost: np.ndarray | None
    weight: np.ndarray
    bounds: tuple[float, float]
    pinned: np.ndarray | None


@dataclass(frozen=True)
class Elements:
    """The `m` elements of one instance that take part in the recursion.

    Attributes:
        values: `[m, d]` floats or 64-bit integers.
        rows: `[m]`, the input row of each element; `None` if all rows take part, in order.
        edge_index: `[2, E]`, both directions, sorted by source.
        edge_attr: `[E, A]`.
        budget: what the split rule shares out: a capacity, or a number of parts.
        load: `[m]` int64, how much of the budget each element can take up.
        mass: `[m]` float64, how much each element counts when a subtree is pooled; 1 if `None`.
        terms: for multilevel labelling into `budget` parts.
    """

    values: np.ndarray
    rows: np.ndarray | None = None
    edge_index: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    budget: int = 0
    load: np.ndarray | None = None
    mass: np.ndarray | None = None
    terms: Terms | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def input_rows(self) -> np.ndarray:
        """`[m]` int64: `rows`, spelt out."""
        return np.arange(len(self), dtype=np.int64) if self.rows is None else self.rows
