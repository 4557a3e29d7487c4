"""Where a table of edges starts, and which of its columns name the ends."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import columns as naming
from .delimited import BLANKS
from .numbers import is_number
from .records import ReadOptions
from .table import Table, filled

_ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("head", "tail")]
_ENDS += [(s + a, s + b) for s in ("node", "vertex", "id") for a, b in ("12", "ab", "uv", "ij")]
_ENDS += [("u", "v")]
_GROUPS = [("group", "member"), ("student", "exam"), ("student", "course")]
#: A header such as `exam1 exam2`.
_PAIRED = re.compile(r"(\w{3,}?)[_-]?(?:1 \1[_-]?2|a \1[_-]?b)", re.I)
#: A title may have several cells too, so a header is looked for this far down.
_TITLES = 3


@dataclass(frozen=True)
class EdgeLayout:
    """The edges start at line `first`, with the rows `body`; `chosen` is `u, v[, weight]`."""

    header: list[str] | None
    first: int
    body: list[list[str]]
    width: int
    chosen: list[int]
    notes: list[str]

    @property
    def numeric(self) -> list[int]:
        cells = {c: [row[c] for row in self.body if c < len(row)] for c in self.chosen}
        return [column for column in self.chosen if all(map(is_number, cells[column]))]

    @property
    def names_ends(self) -> bool:
        return bool(_paired(self.header or [], _ENDS))

    @property
    def names_groups(self) -> bool:
        return bool(_paired(self.header or [], _GROUPS))


def find_edge_layout(table: Table, options: ReadOptions, start: int | None = None) -> EdgeLayout:
    """Return the layout; `start` is the first row of edges, if that is known."""
    rows = [[cell.strip() for cell in row[: filled(row)]] for _, row in table.head]
    header = table.header if isinstance(table.header, list) else None
    if start is None and table.header is None and options.header is not False and rows:
        start, header = _find_header(rows, options)
    start = start or 0
    body = rows[start:]
    width = len(header) if header else max(map(len, body), default=2)
    if options.columns is None:
        chosen = _default_columns(header, body, width)
    elif len(chosen := naming.as_asked(options.columns, header, width)) not in (2, 3):
        raise ValueError(f"an edge list takes 2 columns, or 3 with a weight, found {len(chosen)}")
    first = table.head[start][0] if body else 0
    notes = [f"edges start at line {first}"] if start and body else []
    if others := [column for column in range(width) if column not in chosen]:
        notes.append(f"left out: {naming.listed(others, header)}")
    return EdgeLayout(header, first, body, width, chosen, notes)


def check_first_row(
    table: Table, layout: EdgeLayout, options: ReadOptions, ends: np.ndarray, names: Sequence[str]
) -> None:
    """Ask or warn about a first edge whose names are nowhere else: it may be a header."""
    if layout.header or table.header is not None or options.header is not None:
        return
    row = next((row for row in layout.body if len(row) > 1), [])
    if ends.shape[1] < 2 or any(map(is_number, row)) or np.isin(ends[:, 1:], ends[:, 0]).any():
        return
    line = next(line for line, cells in table.head if filled(cells) > 1)
    doubt = f"line {line}: {', '.join(row)} may be a header or an edge"
    doubt += "; say which with --header or --no-header"
    paired = _PAIRED.fullmatch(" ".join(row))
    is_paired = paired and sum(name.startswith(paired[1]) for name in names) == 2
    if len(layout.body) > 2 and (table.delimiter != BLANKS or is_paired):
        raise ValueError(doubt)
    warnings.warn(f"{doubt} (it is read as an edge)", stacklevel=2)


def _paired(row: Sequence[str], pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Return the columns of the first of `pairs` that `row` names."""
    names = [naming.plain(cell) for cell in row]
    return next(([names.index(a), names.index(b)] for a, b in pairs if {a, b} <= {*names}), [])


def _default_columns(header: list[str] | None, rows: list[list[str]], width: int) -> list[int]:
    if header is None:
        third = [row[2] for row in rows if len(row) > 2]
        return [0, 1, 2] if third and 2 * len(third) >= len(rows) else [0, 1]
    weight = naming.by_name(("weight",), header)
    others = [c for c in range(width) if c != weight and (width == 2 or header[c])]
    ends = _paired(header, _ENDS + _GROUPS) or others
    if len(ends) != 2:
        raise ValueError(
            f"cannot tell which two of the columns {naming.listed(range(width), header)} name the "
            "ends of an edge; choose with --columns"
        )
    return ends if weight is None else [*ends, weight]


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[int, list[str] | None]:
    """Return the first row of edges, and the header above it."""
    asked = {naming.plain(str(name)) for name in naming.requested(options.columns)}
    asked = {name for name in asked if not name.isdigit()}
    first = next((i for i, row in enumerate(rows) if len(row) > 1), 0)
    for i, row in enumerate(rows[: first + _TITLES]):
        named = asked and asked <= set(map(naming.plain, row))
        # `node1,node2` further down is more likely an edge than a header under a title.
        usual = _paired(row, _ENDS + _GROUPS) and (i == first or not re.search(r"\d", "".join(row)))
        if named or (usual and not any({*row} - {""} & {*each} for each in rows[i + 1 :])):
            return i + 1, row
    row, below = rows[first], {cell for each in rows[first + 1 :] for cell in each}
    numbered = below and all(map(is_number, below)) and not any(map(is_number, row))
    is_pandas = len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]
    if options.header or numbered or is_pandas or "weight" in map(naming.plain, row[2:]):
        return first + 1, row
    return 0, None
