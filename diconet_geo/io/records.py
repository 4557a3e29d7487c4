"""What a reader is told, and what it returns."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from ..data.schema import WeightNames
from ..limits import Limits

#: The line on which a row starts, and its cells.
Row = tuple[int, list[str]]
#: Says what a reader doubts. `reading.py` adds the name of the file.
warn = partial(warnings.warn, stacklevel=1)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file; `None` lets the reader find out. See docs/files.md."""

    columns: str | Sequence[str | int] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_bad_rows: bool = False
    limits: Limits = field(default_factory=Limits)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    groups: bool = False
    format: str | None = None
    encoding: str | None = None
    comments: bool = True
    weights: WeightNames = field(default_factory=WeightNames)
    #: What was read from each pipe, for the next reader that is tried on it.
    pipes: dict[Path, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', found {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, found {self.delimiter!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}") from None


@dataclass(frozen=True)
class Dialect:
    """How a table was saved. `preamble` is a byte order mark, or Excel's line `sep=;`."""

    delimiter: str = ","
    encoding: str = "utf-8"
    newline: str = "\r\n"
    preamble: str = ""


@dataclass(frozen=True)
class Record:
    """One instance of a file.

    Attributes:
        header, rows: the user's table, to write back with the answer in its `dialect`.
        kept: the data row of each element, if bad rows were skipped.
        notes: what the reader chose, such as the columns.
        ids: the numbers by which the file's format knows its rows, if it has any.
        columns: the names of the columns that were chosen, if they have any.
        asides: notes that are only logged, such as the other columns where there was no doubt.
    """

    instance: Data
    header: Sequence[str] | None = None
    rows: Sequence[Sequence[Any]] | None = None
    kept: Sequence[int] | None = None
    notes: Sequence[str] = ()
    dialect: Dialect = Dialect()
    ids: Sequence[int] | None = None
    columns: Sequence[str] = ()
    asides: Sequence[str] = ()

    @property
    def row_count(self) -> int:
        """The number of data rows, the skipped ones included."""
        return int(self.instance.num_nodes) if self.kept is None else len(self.rows or ())


def numbered(n: int, first: int = 1) -> list[str]:
    """Return the names of `n` vertices that a file knows only by their numbers."""
    return list(map(str, range(first, first + n)))


def graph_record(
    ends: Any, nodes: Sequence[str], edge_weight: Any = None, node_weight: Any = None, **fields: Any
) -> Record:
    """Return the graph of the edges `ends` `[2, E]` as they are listed, with `Record`'s fields."""
    edge_index = torch.from_numpy(np.ascontiguousarray(ends, np.int64).reshape(2, -1))
    graph = Data(edge_index=edge_index, num_nodes=len(nodes), nodes=nodes)
    for name, weight in (("edge_weight", edge_weight), ("node_weight", node_weight)):
        if weight is not None:
            graph[name] = torch.from_numpy(np.array(weight, np.float64))
    return Record(graph, **fields)
