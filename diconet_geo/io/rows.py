"""The one table reader: a file's chosen columns as an `[n, d]` array."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..data.schema import ADVICE, OF_TSPLIB, Schema, argument_names, named
from . import columns as naming
from . import numbers
from .delimited import BLANKS, Delimited
from .layout import TableLayout, find_layout
from .records import ReadOptions, Record, warn
from .source import Source
from .table import HEAD, MATRIX, Table, cell_at, filled, report_bad_rows
from .table_files import read_table

_HEIGHTS = ("z", "zcoord", "posz", "pointz")
#: What a matrix of distances has on its diagonal.
_NO_DISTANCE = re.compile(r"\s*(0*[.,]?0*(e[-+]0+)?|[-x]|inf|nan?|9{4,})\s*", re.I)


class _Rows(Sequence[list[str]]):
    """A table's data rows, which are made only if they are written back."""

    def __init__(self, table: Table, first: int) -> None:
        self._made = cache(lambda: [row for _, row in table.rows(first)])

    def __len__(self) -> int:
        return len(self._made())

    def __getitem__(self, place: Any) -> Any:
        return self._made()[place]


def read_rows(task: Schema, path: Path, options: ReadOptions) -> Record:
    """Return the table in a file of any format that docs/files.md lists."""
    with Source.of(path, options) as source:
        return _parse(task, source, options)


def _parse(task: Schema, source: Source, options: ReadOptions) -> Record:
    known = {name for spellings in task.column_names for name in spellings}
    known |= {naming.plain(str(name)) for name in naming.requested(options.columns)}
    table = read_table(source, "elements")
    if task.width in (1, None) and not options.delimiter and (name := _over_decimals(table)):
        if task.width == 1 and naming.plain(name) in known:
            table = Delimited(source, ";")
        elif task.width is None and options.decimal is None:
            message = f"the commas under {name!r} are read as delimiters, not as decimal marks"
            warn(f"{message}; --decimal says which they are")
    if not table.head:
        raise ValueError("it is empty")
    layout = find_layout(table, options.header, known)
    if not layout.body:
        raise ValueError("it has a header but no rows")
    _check_conditions(task, table, options)
    _check_not_distances(task, layout, options)
    chosen, notes, asides = _columns(task, table, layout, options)
    values, kept = _clean_values(table, layout, chosen, options), None
    if values is None:
        values, kept = _checked_values(table, layout, chosen, options)
    options.limits.enforce("elements", len(values))

    instance, header = Data(x=torch.from_numpy(values)), layout.header
    names = [header[column] for column in chosen] if header else []
    if "metric" in argument_names(task):
        is_as_written = chosen == list(table.coordinates)
        instance.globe = (is_as_written and OF_TSPLIB.get(table.metric)) or named(names)
        if "metric" not in options.arguments and table.metric:
            instance.metric = table.metric
            notes.append(f"metric {table.metric}")
        elif "metric" not in options.arguments and "globe" in instance:
            notes.append(ADVICE)
    notes += [*layout.notes, *table.report(chosen), *source.notes]
    rows = _Rows(table, layout.body[0][0])
    return Record(instance, header, rows, kept, notes, table.dialect, table.ids, names, asides)


def _check_conditions(task: Schema, table: Table, options: ReadOptions) -> None:
    """What changes a tour is refused. To a task that measures no ways, the file is only points."""
    conditions = [name for name in table.conditions if name not in getattr(task, "keywords", ())]
    if conditions and "metric" in argument_names(task) and options.columns is None:
        raise ValueError(
            f"{task.name} does not support {', '.join(conditions)}; to solve for the points "
            "alone, pass --columns x,y"
        )
    if conditions:
        warn(f"left out: {', '.join(conditions)}")


def _check_not_distances(task: Schema, layout: TableLayout, options: ReadOptions) -> None:
    """A square table with nothing on its diagonal is no list of points."""
    header, rows = layout.header or [], len(layout.body)
    side = [cell.strip() for cell in layout.cells(0)]
    is_labelled = side == [name.strip() for name in header[1 : rows + 1]]
    columns = range(1, layout.width) if is_labelled else layout.numeric
    is_square = len(columns) == rows > 2 or (len(columns) >= HEAD and rows > 2)
    diagonal = (cell_at(row, column) for (_, row), column in zip(layout.body, columns))
    are_numbered_points = side == ["0", "1", "2"] and not is_labelled
    if are_numbered_points or not (is_square and all(map(_NO_DISTANCE.fullmatch, diagonal))):
        return
    is_chosen = options.columns is not None or naming.by_names(task.column_names, layout.header)
    if "metric" in task.optional_arguments and (is_labelled or not is_chosen):
        raise ValueError("it is a matrix of distances; --metric precomputed reads it as one")
    if task.width == 2 and (is_labelled or not is_chosen):
        raise ValueError(f"it is {MATRIX}")
    if task.width is None and not is_chosen:
        warn("it looks like a matrix of distances, but each row is taken for a point's coordinates")


def _columns(
    task: Schema, table: Table, layout: TableLayout, options: ReadOptions
) -> tuple[list[int], list[str], list[str]]:
    """Return the columns to use, the notes on them, and the asides."""
    header, ids, guesses = layout.header, list[int](), None
    if options.columns is not None:
        chosen = naming.as_asked(options.columns, header, layout.width)
    elif table.coordinates and task.width != 1:
        chosen = list(table.coordinates)
    elif not (chosen := naming.by_names(task.column_names, header)):
        samples = {column: layout.cells(column) for column in layout.numeric}
        chosen, ids, guesses = naming.guess(
            header, samples, layout.worded, task.column_names, task.width
        )
    if task.width not in (None, len(chosen)):
        raise ValueError(f"{task.name} takes {task.width} columns, found {len(chosen)}")
    unused = sorted(set(range(layout.width)) - {*chosen, *ids})
    # A delimiter at the end of each line makes no column.
    end = max(filled(row) for row in [header or [], *(row for _, row in layout.body)])
    others = [column for column in unused if column < end or table.delimiter is None]
    notes = [f"columns {naming.listed(chosen, header)}", *(guesses or [])]
    left_out = [f"left out: {naming.listed(others, header)}"] if others else []
    heights = [column for column in others if header and naming.plain(header[column]) in _HEIGHTS]
    is_flat = task.width == 2 or "metric" in task.optional_arguments
    if heights and is_flat and options.columns is None and not table.coordinates:
        warn(
            f"column {naming.listed(heights, header)} is left out, so the points lie in a plane; "
            f"--columns {','.join(str(column + 1) for column in chosen)} asks for that"
        )
    if guesses is None:
        return chosen, notes, left_out
    if task.width is None and (worded := [c for c in layout.worded if c in others]):
        message = f"column {naming.listed(worded, header)} holds dates or amounts, and is left out"
        warn(f"{message}; --columns takes it in")
    return chosen, notes + left_out, []


def _over_decimals(table: Table) -> str | None:
    """Return the one name above rows such as `1,5`, whose commas may be decimal marks."""
    texts = [",".join(row) for _, row in table.head] if table.delimiter == "," else []
    while texts and re.fullmatch(r"-?\d+(,\d+)?(e[-+]?\d+)?", texts[-1]):
        texts.pop()
    return texts[-1] if texts and "," not in texts[-1] else None


def _clean_values(
    table: Table, layout: TableLayout, chosen: list[int], options: ReadOptions
) -> np.ndarray | None:
    """Return the columns as pandas parses them, if all their cells are plain finite numbers."""
    sample = [(0, cell) for column in chosen for cell in layout.cells(column)]
    frame = None
    with suppress(ValueError):  # later rows may settle the decimal mark
        decimal = options.decimal or numbers.decimal_mark(sample, table.delimiter)
        frame = table.frame(layout.body[0][0], layout.width, decimal=decimal)
    if frame is None or naming.is_summary(frame.iloc[-1].tolist()):
        return None
    frame = frame[chosen]
    kinds = {dtype.kind for dtype in frame.dtypes}
    is_unsettled = table.delimiter == ";" and all(cell.strip().isdigit() for _, cell in sample)
    if not kinds <= set("iu" if is_unsettled else "iuf") or frame.isna().any(axis=None):
        return None
    wide = np.int64 if kinds == {"i"} else np.uint64 if kinds == {"u"} else np.float64
    values = np.array(frame.to_numpy(wide), order="C")
    if not np.isfinite(values).all():
        return None
    return as_matrix(values, "the table") if kinds == {"u"} else values


def _checked_values(
    table: Table, layout: TableLayout, chosen: list[int], options: ReadOptions
) -> tuple[np.ndarray, list[int] | None]:
    """Return the columns cell by cell, and the rows that are kept if bad ones are skipped."""
    lines, rows = zip(*table.rows(layout.body[0][0]))
    options.limits.enforce("elements", len(rows))
    faults = {
        i: f": expected {layout.width} cells, found {len(row)}"
        for i, row in enumerate(rows)
        # With blanks between cells, a short row does not show which cell it lacks.
        if len(row) != layout.width and (filled(row) > layout.width or table.delimiter == BLANKS)
    }
    if naming.is_summary(rows[-1]):
        faults[len(rows) - 1] = f": {' '.join(rows[-1][:2])!r} looks like a summary of the rows"
    texts = [_bare([cell_at(row, c) for row in rows]) for c in chosen]
    marks = (pair for cells in texts for pair in zip(lines, cells))
    decimal = options.decimal or numbers.decimal_mark(marks, table.delimiter)
    columns = []
    for column, cells in zip(chosen, texts):
        name, is_dated = naming.describe(column, layout.header), column in layout.worded
        is_dated = is_dated and any(map(numbers.ISO_DATE.match, layout.cells(column)))
        parsed = _dates(cells) if is_dated else [numbers.parse(cell, decimal) for cell in cells]
        for i in (i for i, value in enumerate(parsed) if value is None):
            found = f"found {cells[i][:40]!r}" if cells[i].strip() else "but the cell is empty"
            expected = "an ISO date" if is_dated else "a finite number"
            faults.setdefault(i, f", column {name}: expected {expected}, {found}")
        columns.append(as_matrix([value or 0 for value in parsed], f"column {name}")[:, 0])

    # Bad rows at the top may be anything, and the columns below may not be what they seem.
    advice = "if it is a header, pass --header; if it is no part of the table, remove it"
    advice = advice if 0 in faults and layout.header is None and table.header is None else ""
    by_line = {lines[i]: fault for i, fault in faults.items()}
    report_bad_rows(by_line, len(rows), options, table.unit, advice)
    if layout.width == 1 and (gaps := lines[-1] - lines[0] + 1 - len(lines)):
        table.notes.append(f"lines with no value, left out: {gaps}")  # they may be missing values
    kept = [i for i in range(len(rows)) if i not in faults] if faults else None
    return np.stack(columns, 1)[slice(None) if kept is None else kept], kept


def _bare(cells: list[str]) -> list[str]:
    """Return a column without its currency or percent sign, if all its numbers have the same."""
    units = {"".join(numbers.UNIT.findall(cell)).strip() for cell in cells[:1000]} - {""}
    if len(units) != 1:
        return cells
    unit = units.pop()
    is_shared = unit != "%" or all(unit in x or numbers.is_missing(x) for x in cells)
    return [x.replace(unit, "", 1) if unit in x else x for x in cells] if is_shared else cells


def _dates(cells: list[str]) -> list[int | None]:
    """Return the times since 1970, in the finest unit that they use; UTC unless they say."""
    texts = [cell.strip() if numbers.ISO_DATE.match(cell) else None for cell in cells]
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return [None if bad else time for time, bad in zip(times.asi8.tolist(), times.isna())]
