"""What the networks see of one instance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .constraints import Constraints
from .groups import GroupTerms
from .hypergraphs import NetList

#: A cost as a sum: `[E]`, paid once when an edge's ends differ, and `[n, parts]` or `None`.
Costs = tuple[np.ndarray, np.ndarray | None]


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
        constraints: those of a partition into `budget` parts.
        costs: gives the terms to minimise, for multilevel labelling.
        element_of: `[n]`, the element that stands for each row, if an answer lists repeats too.
        is_path: for tours: whether the answer is an open path from the first element to the last.
        groups: gives the groups of a partition that has them.
        unpenalised: gives the instance with groups in place of the penalties in its costs, if any.
        nets: a hypergraph's. With `counts_parts`, a net is paid for each of its parts but one.
        previous: `[m]`, the labels of a partition that is to be kept as far as that pays, or -1.
    """

    values: np.ndarray
    rows: np.ndarray | None = None
    edge_index: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    budget: int = 0
    load: np.ndarray | None = None
    mass: np.ndarray | None = None
    constraints: Constraints | None = None
    costs: Callable[[], Costs] | None = None
    element_of: np.ndarray | None = None
    is_path: bool = False
    groups: Callable[[], GroupTerms] | None = None
    unpenalised: "Callable[[], Elements | None] | None" = None
    nets: NetList | None = None
    counts_parts: bool = False
    previous: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def kind(self) -> str:
        """Instances of different kinds are not solved in one run."""
        return "values"

    @property
    def input_rows(self) -> np.ndarray:
        """`[m]` int64: `rows`, spelt out."""
        return np.arange(len(self), dtype=np.int64) if self.rows is None else self.rows

    def rows_of(self, listed: np.ndarray) -> np.ndarray:
        """Return the input's rows for the `listed` elements; with `element_of`, all are listed."""
        if self.element_of is None:
            return listed if self.rows is None else self.rows[listed]
        place = np.empty_like(listed)
        place[listed] = np.arange(len(listed))
        return place[self.element_of].argsort(kind="stable")

    def elements_of(self, answer: np.ndarray) -> np.ndarray:
        """Return the elements in the order in which `answer`, a list of all rows, names them."""
        element = np.full(len(answer), -1)
        element[self.input_rows] = np.arange(len(self))
        listed = element[answer]
        return listed[listed >= 0]
