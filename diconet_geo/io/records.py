"""What a reader is told, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from ..limits import Limits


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
