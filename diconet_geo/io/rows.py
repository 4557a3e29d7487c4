"""The one table reader: a file's chosen columns as an `[n, d]` array."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..data.schema import Schema, argument_names
from . import columns as naming
from . import numbers
from .grid import BLANKS, Grid, read_grid
from .layout import Layout, filled, find_layout
from .records import ReadOptions, Record
from .text import read_text
from .tsplib import SIGNATURE, parse_tsplib

_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average"}


def read_rows(task: Schema, path: Path, options: ReadOptions) -> Record:
    """Return the table in a delimited text file, a workbook or a `.npy` file."""
    if path.suffix.lower() == ".npy":
        return _read_array(task, path, options)
    if path.suffix.lower() not in (".xlsx", ".xlsm") and SIGNATURE.search(text := read_text(path)):
        return parse_tsplib(task, text, options)
    known = {name for spellings in task.column_names for name in spellings}
    known |= {naming.plain(str(name)) for name in naming.requested(options.columns)}
    grid = read_grid(path, options)
    if _is_one_column_of_decimals(grid, known, task.width, options):
        grid = read_grid(path, replace(options, delimiter=";"))
    if not grid.rows:
        raise ValueError("it is empty")
    layout = find_layout(grid, options.header, known)
    rows, lines = grid.rows[layout.start :], grid.lines[layout.start :]
    if not rows:
        raise ValueError("it has a header but no rows")
    options.limits.enforce("elements", len(rows))

    def column(number: int) -> list[str]:
        return [row[number] if number < len(row) else "" for row in rows]

    counting = [each for each in layout.numeric if _counts(numbers.parse_plain(column(each)))]
    chosen, notes = _columns(task, options, layout.header, layout.width, layout.numeric, counting)
    texts = [column(each) for each in chosen]
    decimal = options.decimal or numbers.decimal_mark(
        (pair for cells in texts for pair in zip(lines, cells)), grid.delimiter
    )
    faults = _misshapen(rows, layout, grid.delimiter)
    parsed = [
        _parsed(cells, decimal, naming.describe(each, layout.header), faults)
        for each, cells in zip(chosen, texts)
    ]
    if len({each.dtype for each in parsed}) > 1:
        parsed = [each.astype(np.float64) for each in parsed]
    values, kept = _without(np.stack(parsed, 1), faults, lines, "line", options)
    notes = [*notes, *layout.notes, *grid.notes]
    if layout.width == 1 and (gaps := lines[-1] - lines[0] + 1 - len(lines)):
        notes.append(f"lines with no value, left out: {gaps}")  # they may be missing values
    return Record(Data(x=torch.from_numpy(values)), layout.header, rows, kept, notes)


def report_bad_rows(faults: dict[int, str], options: ReadOptions, unit: str = "line") -> None:
    """Raise the first of `faults` (by line), or with `skip_bad_rows` warn of them."""
    if faults:
        first = f"{unit} {min(faults)}{faults[min(faults)]}"
        if not options.skip_bad_rows:
            more = f" (and {len(faults) - 1} more rows)" if len(faults) > 1 else ""
            raise ValueError(f"{first}{more}; mend it, or pass --skip-bad-rows")
        warnings.warn(f"skipped {len(faults)} bad rows, the first at {first}", stacklevel=2)


def _columns(
    task: Schema,
    options: ReadOptions,
    header: naming.Header,
    width: int,
    numeric: list[int],
    counting: list[int],
) -> tuple[list[int], list[str]]:
    if options.columns is None:
        chosen, notes = naming.choose(header, numeric, counting, task.column_names, task.width)
    else:
        chosen, notes = naming.as_asked(options.columns, header, width), []
        if task.width not in (None, len(chosen)):
            raise ValueError(f"{task.name} takes {task.width} columns, found {len(chosen)}")
    names = {word for column in chosen for word in naming.words(header[column] if header else "")}
    takes_metric = "metric" in argument_names(task) and "metric" not in options.arguments
    if takes_metric and names & {"lat", "latitude"}:
        notes.append("these look like degrees: --metric haversine measures them on the globe")
    return chosen, [f"columns {naming.listed(chosen, header)}", *notes]


def _is_one_column_of_decimals(
    grid: Grid, known: set[str], width: int | None, options: ReadOptions
) -> bool:
    """Return whether commas that look like delimiters stand under one known column name."""
    if width != 1 or grid.delimiter != "," or options.delimiter:
        return False
    texts = [",".join(row) for row in grid.rows]
    named = next(
        (i for i, row in enumerate(grid.rows) if len(row) == 1 and naming.plain(row[0]) in known),
        None,
    )
    return named is not None and all(
        re.fullmatch(r"-?\d+(,\d+)?(e[-+]?\d+)?", t) for t in texts[named + 1 :]
    )


def _counts(column: np.ndarray | None) -> bool:
    if column is None or len(column) < 3:
        return False
    return bool(column[0] == int(column[0]) and (np.diff(column) == 1).all())


def _misshapen(rows: list[list[str]], layout: Layout, delimiter: str | None) -> dict[int, str]:
    faults = {}
    for i, row in enumerate(rows):
        # With blanks between cells, a short row does not show which cell it lacks.
        if len(row) != layout.width and (filled(row) > layout.width or delimiter == BLANKS):
            faults[i] = f": expected {layout.width} cells, found {len(row)}"
    if labels := [cell for cell in rows[-1][:2] if naming.plain(cell) in _TOTALS]:
        faults[len(rows) - 1] = f": {labels[0]!r} looks like a summary of the rows above"
    return faults


def _parsed(cells: list[str], decimal: str, name: str, faults: dict[int, str]) -> np.ndarray:
    """Return a column's numbers; a bad cell becomes 0 and is added to `faults`."""
    if decimal == "." and (column := numbers.parse_plain(cells)) is not None:
        return column
    values = [numbers.parse(cell, decimal) for cell in cells]
    for i, (cell, value) in enumerate(zip(cells, values)):
        if value is None:
            found = f"found {cell[:40]!r}" if cell.strip() else "but the cell is empty"
            faults.setdefault(i, f", column {name}: expected a finite number, {found}")
    return as_matrix([value or 0 for value in values], f"column {name}")[:, 0]


def _without(
    values: np.ndarray,
    faults: dict[int, str],
    lines: Sequence[int],
    unit: str,
    options: ReadOptions,
) -> tuple[np.ndarray, list[int] | None]:
    report_bad_rows({lines[i]: fault for i, fault in faults.items()}, options, unit)
    if not faults:
        return values, None
    if not (kept := [i for i in range(len(values)) if i not in faults]):
        raise ValueError("every row is bad")
    return values[kept], kept


def _read_array(task: Schema, path: Path, options: ReadOptions) -> Record:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"it is not a readable .npy array of numbers ({error})") from None
    if (
        not isinstance(array, np.ndarray)
        or array.ndim not in (1, 2)
        or array.dtype.kind not in "biuf"
    ):
        found = (
            f"{array.dtype} {list(array.shape)}" if isinstance(array, np.ndarray) else "an archive"
        )
        raise ValueError(f"it must hold numbers of shape [n] or [n, d], found {found}")
    options.limits.enforce("elements", len(array))
    if not array.size:
        raise ValueError("it is empty")
    table = np.array(array).reshape(len(array), -1)
    every = list(range(table.shape[1]))
    counting = [each for each in every if np.isfinite(table[0, each]) and _counts(table[:, each])]
    chosen, notes = _columns(task, options, None, len(every), every, counting)
    faults = {
        int(
            row
        ): f", column {chosen[i] + 1}: expected a finite number, found {table[row, chosen[i]]}"
        for row, i in np.argwhere(~np.isfinite(table[:, chosen]))
    }
    values, kept = _without(table[:, chosen], faults, range(1, len(table) + 1), "row", options)
    return Record(Data(x=torch.from_numpy(as_matrix(values, task.noun))), None, table, kept, notes)  # type: ignore[arg-type]
