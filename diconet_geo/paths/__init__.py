"""Exact shortest paths on a nested dissection: customizable contraction hierarchies."""

import copy
import json
import os
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from ..base.storage import read_tensors, write_tensors
from ..data.graphs import as_graph, from_data, node_count
from ..data.schema import WeightNames
from ..engines.multilevel.dissection import elimination_tree
from ..limits import LimitError, Limits
from ..model import DiCoNet
from . import kernels

#: Larger cells are always dissected: greedy elimination makes deep trees, and so slow queries.
_GREEDY_SIZE = 1000
#: So many triangles of the index count as one unit of `Limits.work`.
_TRIANGLES_PER_WORK = 100
#: One call of a kernel takes so many vertices, sources or targets, so that Ctrl-C is heard.
_BLOCK = 1024
#: The most distances to ancestors that a table holds at a time.
_MOST_LABELS = 2**24
_FORMAT = {"format": "diconet_geo shortest paths 1"}


class _Roads(NamedTuple):
    """A graph's edges as it lists them: `ends` `[2, E]` number the `nodes`."""

    nodes: Any
    ends: np.ndarray
    lengths: Any
    is_two_way: bool

    @classmethod
    def of(cls, graph: Any, asked: str | bool | None, is_two_way: bool) -> "_Roads":
        name = None if asked is True else asked or False
        others: set[Any] = set()
        if isinstance(graph, nx.Graph):
            number, listed = {node: row for row, node in enumerate(graph)}, graph.edges(data=True)
            ends = np.array([(number[u], number[v]) for u, v, _ in listed], np.int64).reshape(-1, 2)
            others, key = {each for *_, own in listed for each in own}, name or "weight"
            given = [own.get(key, np.nan) for *_, own in listed] if key in others else None
            roads = cls(list(graph), ends.T, given, is_two_way or not graph.is_directed())
        elif isinstance(graph, Data):
            n, others = node_count(graph), {*graph.edge_attrs()} - {"edge_index", "nodes"}
            parts = from_data(WeightNames(None, name).applied_to(graph), n, True)
            ends = parts.ends[:: -1 if "adj_t" in graph and "edge_index" not in graph else 1]
            given = parts.edge_attr if parts.edge_weight is None else parts.edge_weight
            roads = cls(graph.get("nodes", range(n)), ends, given, is_two_way)
        elif scipy.sparse.issparse(graph) and graph.shape[:1] * 2 == graph.shape:
            entries = graph.tocoo(copy=True)  # repeated entries are not added up
            if graph.format in ("bsr", "dia"):  # these store zeros that are no edges
                entries.eliminate_zeros()
            ends = np.array(entries.coords, np.int64)
            roads = cls(range(graph.shape[0]), ends, None if name else entries.data, is_two_way)
        else:
            raise TypeError(
                "the graph must be a networkx graph, a PyG Data or a square SciPy sparse matrix, "
                f"found {type(graph).__name__} {getattr(graph, 'shape', '')}"
            )
        count = roads.ends.shape[1]
        if roads.lengths is None and name is not False and (others or name) and count:
            raise ValueError(
                f"the edges have no {name or 'weight'!r}; edge_weight= names the lengths among "
                f"{sorted(map(str, others))}, or is False to count edges"
            )
        is_unit = roads.lengths is None or name is False
        return roads.with_lengths(np.ones(count) if is_unit else roads.lengths)

    def with_lengths(self, given: Any) -> "_Roads":
        """Return the roads with a copy of the `given` lengths, which are checked."""
        given = given.detach().cpu().double() if isinstance(given, torch.Tensor) else given
        cells, count = np.asarray(given), self.ends.shape[1]
        if cells.shape not in ((count,), (count, 1)) or cells.dtype.kind in "cmM":
            found = f"{cells.dtype} of shape {list(cells.shape)}"
            raise ValueError(f"each of the {count} edges needs one real length, found {found}")
        lengths = np.array(pd.to_numeric(cells.ravel(), "coerce"), np.float64)
        for at in np.flatnonzero(~(lengths >= 0))[:1]:
            raise ValueError(f"{self.name_of(at)} needs a length of 0 or more, found {cells[at]}")
        return self._replace(lengths=lengths)

    def name_of(self, edge: int) -> str:
        return "the edge from {!r} to {!r}".format(*(self.nodes[end] for end in self.ends[:, edge]))


class ShortestPaths:
    """An index that gives exact distances and paths in a directed graph. See docs/paths.md.

    Args:
        graph: a SciPy sparse matrix, a networkx graph or a `Data`, with lengths of 0 or more.
        edge_weight: the name of the attribute that holds the lengths, or `False` to count edges.
        two_way: whether every edge can be used in both directions, as in an undirected graph.
        order: the rows in an order of your own, in place of the shipped `dissection` model's.
        limits: the index may have `edges` edges, and 100 times `work` triangles.
        progress: whether to show progress bars.
        options: for that model's `solve`, such as `seconds` and `seed`.
    """

    def __init__(
        self,
        graph: Any,
        edge_weight: str | bool | None = True,
        *,
        two_way: bool = False,
        order: Any = None,
        limits: Limits | dict[str, int] | None = None,
        progress: bool = False,
        **options: Any,
    ) -> None:
        roads = graph if isinstance(graph, _Roads) else _Roads.of(graph, edge_weight, two_way)
        self.nodes, self.progress = roads.nodes, progress
        n, limits = len(self.nodes), Limits.of(limits)
        pattern = Data(edge_index=torch.from_numpy(roads.ends.copy()), num_nodes=n)
        pattern = as_graph(pattern, False, limits, loops=True)
        if order is None:
            model = DiCoNet.from_pretrained("dissection", greedy_size=_GREEDY_SIZE)
            order = model.solve(pattern, limits=limits, progress=progress, **options).indices
        if not np.array_equal(np.sort(order), np.arange(n)):
            raise ValueError(f"order must list each row from 0 to {n - 1} once")
        self.order, parent, size, counts = elimination_tree(pattern.edge_index.numpy(), order)
        self._rank, degree = np.argsort(self.order), counts - 1
        try:
            limits.enforce("edges", int(degree.sum()))
            limits.enforce("work", int(degree @ (degree - 1.0) / 2 / _TRIANGLES_PER_WORK))
        except LimitError as error:
            raise LimitError(f"the graph has no small separators for an index: {error}") from None

        ends = tuple(self._rank[pattern.edge_index.numpy()])
        ranked = scipy.sparse.csr_array((np.ones(pattern.num_edges, bool), ends), (n, n))
        self._index = kernels.filled(parent, size, degree, ranked.indptr, ranked.indices)
        self._customize(roads)

    def distance(self, sources: Any, targets: Any) -> Any:
        """Return the distance between two nodes, or an array of them for lists, pair by pair."""
        tails, heads = map(np.array, np.broadcast_arrays(*map(self._ranks, (sources, targets))))
        found = np.empty(tails.shape)
        tables = tails.reshape(-1, 1), heads.reshape(-1, 1), found.reshape(-1, 1, 1)
        for start in range(0, found.size, _BLOCK):
            kernels.distances(self._index, *(each[start : start + _BLOCK] for each in tables))
        return found if found.ndim else found.item()

    def table(self, sources: Any, targets: Any = None) -> np.ndarray:
        """Return the distance from each source, by row, to each target; by default the sources."""
        tails = self._ranks(sources).reshape(1, -1)
        heads = tails if targets is None else self._ranks(targets).reshape(1, -1)
        found = np.empty((1, tails.size, heads.size))
        rows = np.clip(_MOST_LABELS // (1 + self._index.depth[tails].max(initial=0)), 1, _BLOCK)
        for start in tqdm(range(0, tails.size, rows), "table", disable=not self.progress):
            at = np.s_[:, start : start + rows]
            kernels.distances(self._index, tails[at], heads, found[at])
        return found[0]

    def path(self, source: Hashable, target: Hashable) -> list[Any]:
        """Return the nodes of a shortest path, with both its ends; none if there is no way."""
        walk = kernels.path(self._index, self._ranks(source).item(), self._ranks(target).item())
        rows = self.order[walk].tolist()
        last, found, place = {row: place for place, row in enumerate(rows)}, [], 0
        while place < len(rows):  # rounding can leave a cycle of no length in the walk
            found.append(self.nodes[rows[place]])
            place = last[rows[place]] + 1
        return found

    def with_weights(self, lengths: Any, edge_weight: str | bool | None = True) -> Self:
        """Return the index with other lengths, on the same order. This one stays as it is.

        `lengths` has one for each edge, as the graph lists them. Or it is a graph with the same
        nodes and no new edges, whose lengths `edge_weight` may name.
        """
        if isinstance(lengths, nx.Graph | Data) or scipy.sparse.issparse(lengths):
            roads = _Roads.of(lengths, edge_weight, self._roads.is_two_way)
            ends = self.order[self._ranks(list(roads.nodes))][roads.ends]
            roads = roads._replace(nodes=self.nodes, ends=ends)
        else:
            roads = self._roads.with_lengths(lengths)
        changed = copy.copy(self)
        changed._customize(roads)
        return changed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph and its order to one safetensors file."""
        nodes, ends, lengths, is_two_way = self._roads
        names = json.dumps(None if isinstance(nodes, range) else list(nodes), default=_plain)
        held = {"order": self.order, "ends": ends, "lengths": lengths, "two_way": [is_two_way]}
        held["nodes"] = np.frombuffer(names.encode(), np.uint8)
        write_tensors(Path(path), {x: torch.from_numpy(np.array(held[x])) for x in held}, _FORMAT)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Return the index that `save` wrote. `options` are `limits` and `progress`."""
        tensors, metadata = read_tensors(Path(path))
        if not _FORMAT.items() <= metadata.items():
            raise ValueError(f"{path} holds no ShortestPaths that this release reads")
        held = {name: each.numpy() for name, each in tensors.items()}
        names = json.loads(held["nodes"].tobytes())
        nodes = range(len(held["order"])) if names is None else list(map(_hashable, names))
        roads = _Roads(nodes, held["ends"], None, held["two_way"].item())
        return cls(roads.with_lengths(held["lengths"]), order=held["order"], **options)

    def _customize(self, roads: _Roads) -> None:
        ends, via = self._rank[roads.ends], np.full((2, len(self._index.head)), -1, np.int32)
        index = self._index._replace(length=np.full(via.shape, np.inf), via=via)
        for own in (ends, ends[::-1])[: 1 + roads.is_two_way]:
            if (edge := kernels.set_lengths(index, own.copy(), roads.lengths)) >= 0:
                raise ValueError(f"{roads.name_of(edge)} is new, so it needs a new ShortestPaths")
        for start in tqdm(range(0, len(self.order), _BLOCK), "lengths", disable=not self.progress):
            kernels.relax(index, start, min(start + _BLOCK, len(self.order)))
        self._roads, self._index = roads, index

    @cached_property
    def _rank_of(self) -> dict[Hashable, int]:
        return dict(zip(self.nodes, self._rank.tolist()))

    def _ranks(self, nodes: Any) -> np.ndarray:
        """Return the place in `order` of one node, as `[]`, or of each of several."""
        nodes = nodes.tolist() if hasattr(nodes, "tolist") else nodes
        if isinstance(nodes, Hashable) and (rank := self._rank_of.get(nodes)) is not None:
            return np.array(rank)
        several = [nodes] if isinstance(nodes, str) or not hasattr(nodes, "__iter__") else nodes
        try:
            return np.array([self._rank_of[_hashable(node)] for node in several], np.int64)
        except KeyError as error:
            raise ValueError(f"the graph has no node {error.args[0]!r}") from None


def _plain(node: Any) -> Any:
    if not isinstance(node, np.generic):
        raise TypeError(f"only numbers, text and tuples can be saved as nodes, found {node!r}")
    return node.item()


def _hashable(node: Any) -> Hashable:
    return tuple(map(_hashable, node)) if isinstance(node, list) else node
