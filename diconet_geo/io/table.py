"""`Table`: the rows of a file, whatever its format, and what is done about bad ones."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import pandas as pd

from .numbers import Typed
from .records import Dialect, ReadOptions, Row, warn

#: Rows from which the delimiter, the header and the kinds of the columns are judged.
HEAD = 200
#: As many as are enough in a table with thousands of columns.
_WIDE_HEAD = 12
#: Stands in a workbook's cell for a formula that was never computed.
UNCOMPUTED = "=(formula with no saved value)"
MATRIX = "a matrix of distances, and coordinates are needed"


class Table:
    """Cells that a library has read, indexed by their line or row (`unit`).

    Attributes:
        header: the columns' names; `False` if there are none, `None` if they may be in a row.
        coordinates: the columns that the format itself gives as points.
        metric, ids: a TSPLIB file's own.
        conditions: its keywords that ask more of a tour than to be short.
    """

    delimiter: str | None = None
    dialect = Dialect()
    coordinates: Sequence[int] = ()
    metric: str | None = None
    ids: Sequence[int] | None = None
    conditions: Sequence[str] = ()

    def __init__(self, cells: pd.DataFrame, header: Any = None, unit: str = "row") -> None:
        self._cells = cells.set_axis(range(cells.shape[1]), axis=1)
        self.header: list[str] | bool | None = header
        self.unit, self.notes = unit, list[str]()

    @classmethod
    def named(cls, frame: pd.DataFrame) -> "Table":
        """Return the table of a frame that has its own header; rows count from 1."""
        return cls(frame.set_axis(range(1, len(frame) + 1)), list(map(str, frame.columns)))

    @cached_property
    def head(self) -> list[Row]:
        head, cells = [], 0
        for row in islice(self.rows(), HEAD):
            head.append(row)
            if (cells := cells + len(row[1])) > HEAD**2 and len(head) >= _WIDE_HEAD:
                break
        return head

    def rows(self, first: int = 0) -> Iterator[Row]:
        """Yield the rows from line `first` on, as text."""
        rest = self._cells.loc[first:]
        for start in range(0, len(rest), HEAD):
            block = rest.iloc[start : start + HEAD]
            for line, cells in zip(block.index, block.to_numpy(object).tolist()):
                yield line, list(map(_text, cells))

    def frame(self, first: int, width: int, **parsing: Any) -> pd.DataFrame | None:
        """Return those rows at once and typed, unless some of them need a closer look."""
        return self._cells.loc[first:].infer_objects()

    def remark(self) -> list[str]:
        """Return the comment just above the first row, split like a row: it may be a header."""
        return []

    def report(self, numeric: Sequence[int]) -> list[str]:
        """Return notes on what was passed over, and warn if some of it looks like data."""
        return self.notes


def padded(rows: list[list[Any]], lines: Sequence[int] | None = None) -> pd.DataFrame:
    """Return a frame of the cells as they are; short rows end in empty ones."""
    width = max(map(len, rows), default=0)
    return pd.DataFrame([row + [None] * (width - len(row)) for row in rows], lines, dtype=object)


def _text(cell: Any) -> str:
    if isinstance(cell, float | Real | Decimal) and not isinstance(cell, bool) and cell == cell:
        return Typed(cell)
    return "" if pd.isna(cell) is True else str(cell)


def cell_at(row: Sequence[str], column: int) -> str:
    """Return a row's cell; a short row ends in empty ones."""
    return row[column] if column < len(row) else ""


def filled(row: Sequence[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def report_bad_rows(
    faults: dict[int, str], count: int, options: ReadOptions, unit: str = "line", advice: str = ""
) -> None:
    """Raise the first of `faults` (by line) among `count` rows, or else warn of skipping them."""
    if not faults:
        return
    first = f"{unit} {min(faults)}{faults[min(faults)]}"
    if 2 * len(faults) > count:
        skipping = ", too many for --skip-bad-rows" if options.skip_bad_rows else ""
        advice = advice or "is it another format, or are other --columns meant?"
        raise ValueError(f"{first}; {len(faults)} of {count} rows are bad{skipping}; {advice}")
    if not options.skip_bad_rows:
        more = f" (and {len(faults) - 1} more rows)" if len(faults) > 1 else ""
        raise ValueError(f"{first}{more}; {advice or 'mend it, or pass --skip-bad-rows'}")
    warn(f"skipped {len(faults)} bad rows, the first at {first}")
