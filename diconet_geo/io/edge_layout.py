"""Where a table of edges starts, and which of its columns name the ends."""

import re
from collections.abc import Sequence

import numpy as np

from . import columns as naming
from .delimited import BLANKS
from .layout import TableLayout
from .numbers import is_number
from .records import ReadOptions, warn
from .table import Table, filled

ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("head", "tail")]
ENDS += [(s + a, s + b) for s in ("node", "vertex", "id") for a, b in ("12", "ab", "uv", "ij")]
ENDS += [("u", "v")]
GROUPS = [("group", "member"), ("student", "exam"), ("student", "course")]
_WEIGHTS = {"w", "weights", "cost", "value", "length", "distance", "capacity", "count", "strength"}
#: A header such as `exam1 exam2`.
_PAIRED = re.compile(r"(\w{3,}?)[_-]?(?:1 \1[_-]?2|a \1[_-]?b)", re.I)
#: A title may have several cells too, so a header is looked for this far down.
_TITLES = 3


def find_edge_layout(
    table: Table, options: ReadOptions, start: int = 0
) -> tuple[TableLayout, list[int]]:
    """Return the layout, and the columns `u, v[, weight]`; the first `start` rows are no edges."""
    rows = [[cell.strip() for cell in row[: filled(row)]] for _, row in table.head]
    header = table.header if isinstance(table.header, list) else None
    if not start and table.header is None and options.header is not False and rows:
        start, header = _find_header(rows, options)
    header = header or None  # a blank row names nothing
    width = len(header) if header else max(map(len, rows[start:]), default=2)
    name = options.weights.edge_weight
    named = naming.as_asked([name], header, width)[:1] if isinstance(name, str) else []
    if options.columns is None:
        chosen = _default_columns(header, rows[start:], width, named)
    elif len(chosen := naming.as_asked(options.columns, header, width)) not in (2, 3):
        raise ValueError(f"an edge list takes 2 columns, or 3 with a weight, found {len(chosen)}")
    if named:
        chosen = [*chosen[:2], *named]
    body = [(line, row) for (line, _), row in zip(table.head, rows)][start:]
    notes = [f"columns {naming.listed(chosen, header)}"]
    notes += [f"edges start at line {body[0][0]}"] if start and body else []
    if others := [column for column in range(width) if column not in chosen]:
        notes.append(f"left out: {naming.listed(others, header)}")
    numeric = [c for c in chosen if all(is_number(row[c]) for _, row in body if c < len(row))]
    return TableLayout(header, body, width, notes, numeric), chosen


def check_first_row(table: Table, layout: TableLayout, ends: np.ndarray, names: list[str]) -> None:
    """Ask or warn about a first edge whose names are nowhere else: it may be a header."""
    line, row = next((each for each in layout.body if len(each[1]) > 1), (0, []))
    if ends.shape[1] < 2 or any(map(is_number, row)) or np.isin(ends[:, 1:], ends[:, 0]).any():
        return
    doubt = f"line {line}: {', '.join(row)} may be a header or an edge"
    doubt += "; say which with --header or --no-header"
    paired = _PAIRED.fullmatch(" ".join(row))
    is_paired = paired and sum(name.startswith(paired[1]) for name in names) == 2
    if len(layout.body) > 2 and (table.delimiter != BLANKS or is_paired):
        raise ValueError(doubt)
    warn(f"{doubt} (it is read as an edge)")


def warn_of_weights(layout: TableLayout) -> None:
    """Warn of an unused column of numbers that is named like a weight."""
    for column, name in enumerate(layout.header or []):
        is_spare = column not in layout.numeric and any(map(is_number, layout.cells(column)))
        if is_spare and _WEIGHTS & {*naming.words(name)}:
            doubt = f"column {naming.describe(column, layout.header)} is left out, so edges weigh 1"
            return warn(f"{doubt}; --columns takes the two ends, and then any weight")


def paired_columns(row: Sequence[str], pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Return the columns of the first of `pairs` that `row` names."""
    names = [naming.plain(cell) for cell in row]
    return next(([names.index(a), names.index(b)] for a, b in pairs if {a, b} <= {*names}), [])


def _default_columns(
    header: list[str] | None, rows: list[list[str]], width: int, named: list[int]
) -> list[int]:
    if header is None:
        third = [row[2] for row in rows if len(row) > 2]
        return [0, 1, 2] if third and 2 * len(third) >= len(rows) else [0, 1]
    weight = named[0] if named else naming.by_name(("weight",), header)
    others = [c for c in range(width) if c != weight and (width == 2 or header[c])]
    ends = paired_columns(header, ENDS + GROUPS) or others
    if len(ends) != 2:
        raise ValueError(
            f"cannot tell which two of the columns {naming.listed(range(width), header)} name the "
            "ends of an edge; choose with --columns"
        )
    return ends if weight is None else [*ends, weight]


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[int, list[str] | None]:
    """Return the first row of edges, and the header above it."""
    names = [*naming.requested(options.columns), *filter(None, [options.weights.edge_weight])]
    asked = {naming.plain(str(name)) for name in names}
    asked = {name for name in asked if not name.isdigit()}
    first = next((i for i, row in enumerate(rows) if len(row) > 1), 0)
    for i, row in enumerate(rows[: first + _TITLES]):
        named = asked and asked <= set(map(naming.plain, row))
        # `node1,node2` further down is more likely an edge than a header under a title.
        may_be_edge = i != first and re.search(r"\d", "".join(row))
        usual = paired_columns(row, ENDS + GROUPS) and not may_be_edge
        if named or (usual and not any({*row} - {""} & {*each} for each in rows[i + 1 :])):
            return i + 1, row
    row, below = rows[first], {cell for each in rows[first + 1 :] for cell in each}
    numbered = below and all(map(is_number, below)) and not any(map(is_number, row))
    is_pandas = len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]
    if options.header or numbered or is_pandas or "weight" in map(naming.plain, row[2:]):
        return first + 1, row
    return 0, None
