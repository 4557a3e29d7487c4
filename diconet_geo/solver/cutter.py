"""Cutting parts out of an instance, as instances of their own."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array

from ..data.elements import Elements
from ..ops.edges import Edges
from ..ops.segments import Segments


class Cutter:
    """The elements `seen` of one instance. Positions count these; rows count the input's."""

    def __init__(self, seen: Elements) -> None:
        self.seen = seen

    @cached_property
    def adjacency(self) -> csr_array:
        """The graph as a sparse matrix of ones, with the edges in their own order."""
        assert self.seen.edge_index is not None
        (source, target), size = self.seen.edge_index, len(self.seen)
        bounds = np.searchsorted(source, np.arange(size + 1))
        return csr_array((np.ones(len(target), np.float32), target, bounds), (size, size))

    def mask(self, rows: np.ndarray) -> np.ndarray:
        """Return which elements are among the input's `rows`."""
        return np.isin(self.seen.input_rows, rows)

    def part(self, positions: np.ndarray, budget: int = 0) -> Elements:
        """Return the elements at the ascending `positions`, and the edges between them.

        A selection from the part lists such positions.
        """
        seen, edge_index, edge_attr = self.seen, None, None
        if seen.edge_index is not None:
            edge_index, edges = self.edges_among(positions)
            edge_attr = None if seen.edge_attr is None else seen.edge_attr[edges]
        load, mass = (None if each is None else each[positions] for each in (seen.load, seen.mass))
        values = seen.values[positions]
        return Elements(values, positions, edge_index, edge_attr, budget, load, mass)

    def edges_among(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges `[2, E]` between `positions`, renumbered, and their old numbers."""
        inner = self._edges.among(torch.from_numpy(positions.astype(np.int64)))
        assert inner.attr is not None
        return inner.index.numpy(), inner.attr.numpy()

    def neighbors(self, positions: np.ndarray) -> np.ndarray:
        """Return the neighbours of `positions`, with repeats."""
        return self.adjacency[positions].indices

    @cached_property
    def _edges(self) -> Edges:
        """Each edge has its own number for an attribute."""
        assert self.seen.edge_index is not None
        source, target = torch.from_numpy(np.ascontiguousarray(self.seen.edge_index, np.int64))
        numbers = torch.arange(len(target), device="cpu")
        return Edges(Segments.of(source, len(self.seen)), target, numbers)
