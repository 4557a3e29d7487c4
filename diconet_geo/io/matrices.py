"""A square table of costs, with or without names along its top and its side."""

import re
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np
import torch
from torch_geometric.data import Data

from ..data.instances import PRECOMPUTED, limit_matrix
from . import numbers
from .columns import plain
from .records import Record, Row
from .source import Source
from .table import cell_at, filled
from .table_files import read_table

_INFINITY = re.compile(r"\s*\+?(inf(inity)?|∞)\s*", re.I)
#: What people put on the diagonal in place of a number.
_NOTHING = re.compile(r"\s*([-x\u2013]|nan?|n/a|inf|)\s*", re.I)


def read_matrix(source: Source, beside: Sequence[str] = ()) -> tuple[Record, np.ndarray | None]:
    """Return the matrix, and the numbers of the column with a name among `beside`, if any."""
    options, table = source.options, read_table(source)
    if options.columns is not None or options.skip_bad_rows:
        raise ValueError("a matrix is read whole: --columns and --skip-bad-rows do not apply to it")
    if not table.head:
        raise ValueError("it is empty")
    limit_matrix(len(table.head[-1][1]) - 1 - bool(beside), options.limits)
    rows = [(line, row) for line, row in table.rows() if filled(row)]
    rows = list(dropwhile(lambda row: _is_title(row[1], rows[-1][1]), rows))
    header = table.header if isinstance(table.header, list) else None
    if table.header is None and rows and _has_header(rows, options.header):
        header, rows = rows[0][1], rows[1:]
    names = [name.strip() for name in header or []]
    width = max([filled(names), *(filled(row) for _, row in rows)])
    extra = [column for column, name in enumerate(names) if plain(name) in beside][:1]
    columns = [column for column in range(max(width, len(rows))) if column not in extra]
    if header and filled(names) == width - 1 and len(columns) == len(rows) + 1:  # as R writes it
        header, names, extra = ["", *header], ["", *names], [column + 1 for column in extra]
        columns = [column for column in range(width) if column not in extra]
    if not rows or len(columns) - len(rows) not in (0, 1) or width < len(rows) - 1:
        raise ValueError(
            f"a matrix of costs is square, found {len(rows)} rows of {width - len(extra)} cells"
        )
    corner = cell_at(rows[0][1], columns[0])
    if len(columns) == len(rows) and not (numbers.is_number(corner) or _NOTHING.fullmatch(corner)):
        found_shape = f"{len(rows)} named rows of {len(rows) - 1} costs"
        raise ValueError(f"a matrix of costs is square, found {found_shape}")
    if len(columns) > len(rows):
        side = [cell_at(row, columns[0]).strip() for _, row in rows]
        columns = _in_order_of(side, columns[1:], names)
    sample = [(line, cell_at(row, c)) for line, row in rows[:20] for c in columns[:200]]
    decimal = options.decimal or numbers.decimal_mark(sample, table.delimiter)
    found = np.stack([_costs(row, columns + extra, own, decimal) for own, row in enumerate(rows)])
    instance = Data(x=torch.from_numpy(found[:, : len(rows)].copy()), metric=PRECOMPUTED)
    notes = ["a matrix, from rows to columns", *table.report(columns), *source.notes]
    used = [cell_at(header or [], column) for column in columns + extra]
    record = Record(
        instance, header, [row for _, row in rows], None, notes, table.dialect, None, used
    )
    return record, found[:, -1] if extra else None


def _is_title(row: list[str], last: list[str]) -> bool:
    return filled(row) == 1 < filled(last) and not numbers.is_number(row[0])


def _has_header(rows: list[Row], asked: bool | None) -> bool:
    if asked is not None:
        return asked
    top, size = rows[0][1][: filled(rows[0][1])], len(rows)
    if not all(numbers.is_number(x) or _INFINITY.fullmatch(x) or not x.strip() for x in top[2:]):
        return True
    side = [row[0].strip() for _, row in rows[1:]]
    is_counted = any(side == [str(first + i) for i in range(size - 1)] for first in (0, 1))
    if max(filled(row) for _, row in rows) == size - 1 and size > 2:
        return True
    if side != [cell.strip() for cell in top[1:]]:
        return False
    if numbers.is_number(top[0]):
        if is_counted and size > 3:
            raise ValueError(
                "the first row and column may number the others; say with --header or --no-header"
            )
        return False
    diagonal = {cell_at(row, own).strip() for own, (_, row) in enumerate(rows)}
    return is_counted or len(diagonal) > 1 or not all(map(numbers.is_number, side))


def _in_order_of(side: list[str], columns: list[int], names: list[str]) -> list[int]:
    """Return the columns in the order of the rows, whose names are `side`."""
    top = [cell_at(names, column) for column in columns]
    if len(set(side)) < len(side) and top != side:
        raise ValueError("it has one column too many to be square, and the first holds no names")
    if top == side or not set(top) & set(side):
        return columns
    if strangers := [name for name in side if name not in top]:
        raise ValueError(f"the row {strangers[0][:40]!r} has no column of that name")
    column_of = dict(zip(top, columns))
    return [column_of[name] for name in side]


def _costs(row: Row, columns: list[int], own: int, decimal: str) -> np.ndarray:
    line, cells = row[0], [cell_at(row[1], column) for column in columns]
    if _NOTHING.fullmatch(cells[own]):
        cells[own] = "0"
    if decimal == "." and re.fullmatch(r"[\d.e+\- ]*", "".join(cells)):
        try:
            return np.array(cells, np.float64)
        except ValueError:  # the cell is named below
            pass
    found = [np.inf if _INFINITY.fullmatch(x) else numbers.parse(x, decimal) for x in cells]
    if None in found:
        place = found.index(None)
        raise ValueError(
            f"line {line}, column {columns[place] + 1}: expected a cost, or inf for a forbidden "
            f"leg, found {cells[place][:40]!r}"
        )
    return np.array(found, np.float64)
