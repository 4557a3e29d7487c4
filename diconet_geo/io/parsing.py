"""From a table's cells to numbers: one header finder and one parser, for points and matrices."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import as_matrix
from ..data.instances import limit_matrix
from ..data.schema import ADVICE, OF_TSPLIB, Schema, argument_names
from ..data.tables import (
    PRECOMPUTED,
    ChosenColumns,
    Heading,
    beside_matrix,
    choose_columns,
    describe,
    flattened,
    form_of,
    is_summary,
    is_total,
    plain,
    refuse_conditions,
    requested,
    square_columns,
    table_instance,
)
from .source import (
    ISO_DATE,
    UNIT,
    ReadOptions,
    Record,
    Row,
    Source,
    Typed,
    decimal_mark,
    is_missing,
    is_number,
    parse_number,
    warn,
)
from .tables import BLANKS, UNCOMPUTED, Delimited, Table, cell_at, filled, read_table, usual_width

#: Gives the value of a cell that is no number, from its row's place, its column and its row.
Spare = Callable[[int, int, list[str]], float | None]

_YEARS = range(1800, 2200)
#: Above names a title may have several cells too, so a header is looked for this far down.
_TITLES = 3
#: A cell of a row of units below the header.
_MEASURE = re.compile(r"\s*(-*|[(\[]\D.*[)\]]|[kcm]?[mgl]|m3|mi|t|h|s|min|pcs|deg|°|[$€£%])\s*")
_INFINITY = re.compile(r"\s*\+?(inf(inity)?|∞)\s*", re.I)
#: What people put in a matrix in place of a number.
_NOTHING = re.compile(r"\s*([-x\u2013]|nan?|n/a|)\s*", re.I)
_MINUS_ZERO = re.compile(rb"-0(?<![eE]-0)(?!\.)")
#: Bytes looked through at a time, which stay in the cache.
_BLOCK = 1 << 17


@dataclass(frozen=True)
class TableLayout:
    """Where a table starts: `body` is the first of its data rows. The rest is as in `Heading`."""

    header: list[str] | None
    body: list[Row]
    width: int
    notes: list[str]
    numeric: Sequence[int] = ()
    worded: Sequence[int] = ()

    def cells(self, column: int) -> list[str]:
        return [cell_at(row, column) for _, row in self.body]

    @property
    def heading(self) -> Heading:
        cells = list(map(self.cells, range(self.width)))
        return Heading(self.header, cells, self.numeric, self.worded)


def find_layout(
    table: Table,
    header: bool | None,
    score: Callable[[list[str], int], int],
    holds: Literal["numbers", "names", "matrix"] = "numbers",
) -> TableLayout:
    """Return the layout of any table. `score` says how surely a row, at a place, is the header.

    Where no row scores, the header is a row of text above columns of numbers.
    """
    rows = [row for _, row in table.head]
    sample = [row for row in rows if any(map(is_number, row))] or rows
    width = usual_width(sample)
    numeric = [column for column in range(width) if _mostly(is_number, sample, column)]
    worded = [c for c in range(width) if c not in numeric and _mostly(_is_value, sample, c)]
    if table.header is not None or not rows:
        own = table.header if isinstance(table.header, list) else None
        return TableLayout(own, table.head, len(own or ()) or width, [], numeric, worded)
    is_data = is_number if numeric else _is_value

    def cells(row: list[str]) -> list[str]:
        return [cell_at(row, column) for column in numeric or worded]

    def is_title(row: list[str]) -> bool:
        text = [cell for cell in row if cell.strip()]
        if holds == "names":
            return filled(row) < 2
        return width > 1 and len(text) == 1 and not _is_value(text[0]) and not is_missing(text[0])

    start = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    has_data = any if holds == "matrix" else all
    first = next((i for i, row in enumerate(rows) if has_data(map(is_data, cells(row)))), len(rows))
    first = first if numeric or worded else 1
    texts = [
        i
        for i, row in enumerate(rows[:first])
        if not (is_title(row) or any(map(is_data, cells(row))) or UNCOMPUTED in row)
        and not (cells(row) and all(map(is_missing, cells(row))))
    ]
    if holds == "names":  # any text may be a name, unless all the others are numbers
        below = {cell for row in rows[start + 1 :] for cell in row if cell.strip()}
        is_apart = below and all(map(is_number, below)) and not any(map(is_number, rows[start]))
        texts, first = [start] if is_apart else [], start + _TITLES - 1
    scores = {i: score(row, i) for i, row in enumerate(rows[: first + 1])}
    best_named = sorted(filter(scores.get, scores), key=lambda i: -scores[i])
    after_blank_line = [i for i in texts[1:] if table.head[i][0] > table.head[i - 1][0] + 1]
    full = [i for i in texts if all(cell.strip() for cell in cells(rows[i])[1:])]
    is_pandas = rows[start][1:] and rows[start] == ["", *map(str, range(len(rows[start]) - 1))]
    is_series = holds == "numbers" and start == 1 and filled(rows[0]) == len(numeric) == 2
    found = best_named or after_blank_line[-1:] or full or texts or [0] * is_series
    found = found or [start] * bool(header or is_pandas)

    if found and header is not False:
        start, names = found[0], rows[found[0]]
        used = usual_width([row[: filled(row)] for row in sample])
        names = ["", *names] if holds == "matrix" and len(names) == used - 1 else names  # as R does
        if len(names) < used and holds != "names":
            raise ValueError(
                f"line {table.head[start][0]}: the header has {len(names)} names, but the rows "
                f"have {used} cells; name them all, or check --delimiter and --decimal"
            )
        width = max(width, len(names))
        units = rows[start + 1 : start + 2] if numeric and width > 1 and holds != "names" else []
        skipped = 1 + sum(all(map(_MEASURE.fullmatch, row)) for row in units)
        own, body = names + [""] * (width - len(names)), table.head[start + skipped :]
    else:
        start += holds != "names" and header is None and _is_size(table, start, width)
        start = 0 if holds == "names" else start  # a lone name is a vertex, and no title
        remark = table.remark() if header is not False and holds == "numbers" else []
        own = remark if len(remark) == width and score(remark, start) else None
        body = table.head[start:]
    title = " ".join(rows[0]).strip()[:40]
    notes = [f"lines above the table left out: {start}, from {title!r}"] if start else []
    return TableLayout(own, body, width, notes, numeric, worded)


def _is_value(cell: str) -> bool:
    return is_number(UNIT.sub("", cell)) or bool(ISO_DATE.fullmatch(cell))


def _mostly(test: Callable[[str], bool], rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and not is_missing(row[column])]
    return bool(cells) and 2 * sum(test(cell) or cell == UNCOMPUTED for cell in cells) >= len(cells)


def _is_size(table: Table, start: int, width: int) -> bool:
    """Return whether the row is unlike the others, and states their number and width."""
    row = table.head[start][1]
    if len(row) == width or not row[0].strip().isdecimal():
        return False
    size = [str(sum(1 for _ in table.rows()) - start - 1), str(width)]
    return [cell.strip() for cell in row[:2]] == size[: len(row)]


def parse_table(
    table: Table,
    layout: TableLayout,
    options: ReadOptions,
    numeric: Sequence[int],
    names: Sequence[int] = (),
    spare: Spare = lambda place, column, row: None,
    doubt: str = "",
    noun: str = "a finite number",
) -> tuple[pd.DataFrame, list[int] | None]:
    """Return the body with its `numeric` columns as numbers, and the rows kept if any are skipped.

    `names` are the columns of a graph's vertices, of which only the first must be filled. `doubt`
    is the advice where the faults suggest that the table is not what it seems, and `noun` says
    what a number stands for.
    """
    if (frame := _parsed_by_pandas(table, layout, options, numeric, names)) is not None:
        return frame, None
    body = list(table.rows(layout.body[0][0])) if layout.body else []
    lines, rows = [line for line, _ in body], [row for _, row in body]
    if not names:
        options.limits.enforce("elements", len(rows))
    # With blanks between numbers, a short row does not show which one it lacks.
    must_be_full = table.delimiter == BLANKS and not names
    faults = {
        i: f": expected {layout.width} cells, found {len(row)}"
        for i, row in enumerate(rows)
        if len(row) != layout.width and (must_be_full or filled(row) > layout.width)
    }
    is_doubtful = bool(faults)
    columns: dict[int, Any] = {c: [cell_at(row, c) for row in rows] for c in range(layout.width)}
    for column in names:  # a column of whole numbers with a gap is stored as floats
        texts = (x.removesuffix(".0") if isinstance(x, Typed) else x for x in columns[column])
        columns[column] = pd.Series([text.strip() for text in texts], dtype=object)
        for i, name in enumerate(columns[column]):
            if name == UNCOMPUTED or (not name and column == names[0]):
                found = f"found {name}" if name else "the cell is empty"
                faults.setdefault(i, f", column {describe(column, layout.header)}: {found}")
    columns |= {column: _bare(columns[column]) for column in numeric}
    marks = (pair for column in numeric for pair in zip(lines, columns[column]))
    decimal = options.decimal or decimal_mark(marks, table.delimiter)
    for column in numeric:
        name, cells = describe(column, layout.header), columns[column]
        is_dated = column in layout.worded and any(map(ISO_DATE.match, layout.cells(column)))
        columns[column] = _dates(cells) if is_dated else [parse_number(x, decimal) for x in cells]
        for i in [i for i, value in enumerate(columns[column]) if value is None]:
            columns[column][i] = spare(i, column, rows[i])
            if columns[column][i] is None:
                found = f"found {cells[i][:40]!r}" if cells[i].strip() else "but the cell is empty"
                expected = "an ISO date" if is_dated else noun
                faults.setdefault(i, f", column {name}: expected {expected}, {found}")

    kept = list(range(len(rows)))
    if rows and numeric and is_summary(rows[-1]) and not (names and cell_at(rows[-1], names[-1])):
        faults[kept[-1]] = f": {' '.join(rows[-1][:2])!r} looks like a summary of the rows"
        if is_total(np.array([columns[column] for column in numeric], np.float64).T):
            table.notes.append(f"the totals on {table.unit} {lines[-1]} are left out")
            del faults[kept.pop()]
    is_doubtful = is_doubtful or 0 in faults or 2 * len(faults) > len(rows)
    is_doubtful = is_doubtful or len(numeric) >= len(rows)  # a matrix has no row to spare
    by_line = {lines[i]: fault for i, fault in faults.items()}
    report_bad_rows(by_line, len(rows), options, table.unit, doubt * is_doubtful)
    if layout.width == 1 and rows and (gaps := lines[-1] - lines[0] + 1 - len(lines)):
        table.notes.append(f"lines with no value, left out: {gaps}")  # they may be missing values
    kept = [i for i in kept if i not in faults]
    for column in numeric:
        values = [value or 0 for value in columns[column]]
        columns[column] = as_matrix(values, f"column {column + 1}", missing=True)[:, 0]
    frame = pd.DataFrame(columns).iloc[kept].reset_index(drop=True)
    return frame, None if len(kept) == len(rows) else kept


def _parsed_by_pandas(
    table: Table,
    layout: TableLayout,
    options: ReadOptions,
    numeric: Sequence[int],
    names: Sequence[int],
) -> pd.DataFrame | None:
    """Return the body at once, if its numbers are all plain and finite, and no name is missing."""
    if not layout.body or (names and not isinstance(table, Delimited)):
        return None
    sample, frame = [(0, cell) for column in numeric for cell in layout.cells(column)], None
    with suppress(ValueError):  # later rows may settle the decimal mark
        decimal = options.decimal or decimal_mark(sample, table.delimiter)
        frame = (parse := partial(table.frame, layout.body[0][0], layout.width, decimal=decimal))()
    if frame is None or frame.shape[1] < layout.width or is_summary(frame.iloc[-1].tolist()):
        return None
    is_unsettled = table.delimiter == ";" and all(cell.strip().isdigit() for _, cell in sample)
    kinds = "iu" if is_unsettled else "iuf"
    if not all(frame[c].dtype.kind in kinds and np.isfinite(frame[c]).all() for c in numeric):
        return None
    are_integers = all(frame[column].dtype.kind == "i" for column in names)
    if names and isinstance(table, Delimited) and (not are_integers or _has_padding(table.data)):
        if not all(pd.api.types.is_string_dtype(frame[column]) for column in names):
            frame = parse(dtype=dict.fromkeys(names, str))
        if frame is None or min(np.asarray(frame[names[0]])) < "!":  # empty, or after a blank
            return None
    return frame.reset_index(drop=True)


def _has_padding(data: bytes) -> bool:
    """Return whether there are names such as `007` and `+7`, which integers would not keep."""
    if b"+" in data or (b"-" in data and _MINUS_ZERO.search(data)):
        return True
    for start in range(0, len(data), _BLOCK):  # a regular expression takes five times as long
        before_block = data[start - 1 : start] or b"\n"
        text = np.frombuffer(before_block + data[start : start + _BLOCK + 1], np.uint8)
        is_digit = text - ord("0") < 10
        leads = ~is_digit[:-2] & (text[1:-1] == ord("0")) & is_digit[2:]
        if text[:-2][leads].tobytes().strip(b".-"):  # `1.05` and `1e-05` are weights
            return True
    return False


def _bare(cells: list[str]) -> list[str]:
    """Return a column without its currency or percent sign, if all its numbers have the same."""
    units = {unit.strip() for unit in UNIT.findall("\0".join(cells[:1000]))}
    if len(units) != 1:
        return cells
    unit = units.pop()
    is_shared = unit != "%" or all(unit in x or is_missing(x) for x in cells)
    return [x.replace(unit, "", 1) if unit in x else x for x in cells] if is_shared else cells


def _dates(cells: list[str]) -> list[int | None]:
    """Return the times since 1970, in the finest unit that they use; UTC unless they say."""
    texts = [cell.strip() if ISO_DATE.match(cell) else None for cell in cells]
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return [None if bad else time for time, bad in zip(times.asi8.tolist(), times.isna())]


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
        if options.groups:
            raise ValueError(f"--groups makes a graph, and {task.name} takes a table")
        if options.arguments.get("metric") == PRECOMPUTED:
            return _read_matrix(task, source, options)
        return _read_points(task, source, options)


def _read_points(task: Schema, source: Source, options: ReadOptions) -> Record:
    known = {x for each in (*task.column_names, form_of(task).spellings) for x in each}
    known |= {plain(str(name)) for name in requested(options.columns)}
    table, arguments = read_table(source), options.arguments
    is_single = task.width in (1, None) and not form_of(task).has_places
    if is_single and not options.delimiter and (name := _over_decimals(table)):
        if task.width == 1 and plain(name) in known:
            table = Delimited(source, ";")
        elif task.width is None and options.decimal is None:
            message = f"the commas under {name!r} are read as delimiters, not as decimal marks"
            warn(f"{message}; --decimal says which they are")

    def score(row: list[str], place: int) -> int:
        return 0 if any(map(is_number, row)) else sum(plain(cell) in known for cell in row)

    def gap(place: int, column: int, row: list[str]) -> float | None:
        """An argument may be missing or infinite. Only a depot needs no demand."""
        cell = cell_at(row, column)
        if column not in choice.arguments.get("demand", ()):
            return None if column in choice.values else _unbounded(cell)
        depot = arguments.get("fleet", arguments.get("depot", 0))  # any row, unless it is a number
        is_depot = not isinstance(depot, int) or place == depot or "depot" in " ".join(row).lower()
        is_blank = cell.strip() in ("", "-")
        return np.nan if is_blank and (is_depot or not options.skip_bad_rows) else None

    layout = find_layout(table, options.header, score)
    if not layout.body:
        raise ValueError("it has a header but no rows" if table.head else "it is empty")
    is_bare = layout.header is None and table.header is None
    if is_bare and options.header is None:
        _check_first_row(layout)
    if table.conditions and not form_of(task).find_arguments:  # such a task judges them itself
        conditions = ", ".join(table.conditions)
        if "metric" in argument_names(task) and options.columns is None:
            advice = "to solve for the points alone, pass --columns x,y"
            raise ValueError(f"{task.name} does not support {conditions}; {advice}")
        warn(f"left out: {conditions}")
    choice = choose_columns(task, layout.heading, arguments, options.columns, table.coordinates)
    doubt = "if it is a header, pass --header; if it is no part of the table, remove it" * is_bare
    numeric = [*choice.values, *_of_numbers(layout.heading, choice)]
    frame, kept = parse_table(table, layout, options, numeric, (), gap, doubt)
    options.limits.enforce("elements", len(frame))

    instance, notes = table_instance(task, frame, layout.header, choice), choice.notes
    if "metric" in argument_names(task):
        if choice.values == list(table.coordinates) and table.metric in OF_TSPLIB:
            instance.globe = OF_TSPLIB[table.metric]
        if "metric" not in arguments and table.metric:
            instance.metric = table.metric
            notes.append(f"metric {table.metric}")
        elif "metric" not in arguments and "globe" in instance:
            notes.append(ADVICE)
    return _record(instance, source, table, layout, choice, kept)


def _unbounded(cell: str) -> float | None:
    """A spreadsheet's `#N/A`, or a `?`, says that there is a value, and that it is unknown."""
    if _INFINITY.fullmatch(cell.strip().removeprefix("-")):
        return -np.inf if "-" in cell else np.inf
    return np.nan if is_missing(cell) and cell.strip()[:1] not in ("#", "?") else None


def _of_numbers(heading: Heading, choice: ChosenColumns) -> list[int]:
    """Return the arguments' columns that hold numbers or amounts. Others, as times, stay text."""
    return [
        column
        for column in choice.beside
        if column in choice.arguments.get("demand", ())
        or (
            any(is_number(UNIT.sub("", cell)) for cell in heading.cells[column])
            and not any(":" in cell for cell in heading.cells[column])
        )
    ]


def _record(
    instance: Any,
    source: Source,
    table: Table,
    layout: TableLayout,
    choice: ChosenColumns,
    kept: Any,
) -> Record:
    header, rows = layout.header, _Rows(table, layout.body[0][0])
    numeric = [*choice.values, *(column for column in choice.beside if column in layout.numeric)]
    notes = [*choice.notes, *layout.notes, *table.report(numeric), *source.notes]
    names = [header[column] for column in choice.columns] if header else []
    return Record(
        instance, header, rows, kept, notes, table.dialect, table.ids, names, choice.asides
    )


def _check_first_row(layout: TableLayout) -> None:
    """Ask or warn about a first row of years, or of pandas' column numbers `0,1`."""
    (line, row), below = layout.body[0], [each for _, each in layout.body[1:]]

    def years(row: list[str]) -> list[int]:
        found = [int(x) for x in row if len(x.strip()) == 4 and x.strip().isdecimal()]
        return [year for year in found if year in _YEARS]

    steps = {b - a for a, b in pairwise(years(row))}
    is_dated = len(years(row)) == len(layout.numeric) > 1 and min(steps) > 0
    is_dated = is_dated and all(len(years(each)) < len(layout.numeric) for each in below)
    is_counted = row == [str(i) for i in range(len(row))]
    has_decimals = all("." in cell for each in below for cell in each)
    message = f"line {line}: {','.join(row)[:60]} may be a header or a row"
    message += "; say which with --header or --no-header"
    is_surely_counted = is_counted and row[1:] and below[4:] and has_decimals
    if (is_dated and steps <= {1, 5, 10}) or is_surely_counted:
        raise ValueError(message)
    if below and (is_dated or (is_counted and (row[1:] or has_decimals))):
        warn(f"{message} (it is read as a row)")


def _over_decimals(table: Table) -> str | None:
    """Return the one name above rows such as `1,5`, whose commas may be decimal marks."""
    texts = [",".join(row) for _, row in table.head] if table.delimiter == "," else []
    while texts and re.fullmatch(r"-?\d+(,\d+)?(e[-+]?\d+)?", texts[-1]):
        texts.pop()
    return texts[-1] if texts and "," not in texts[-1] else None


@dataclass(frozen=True)
class Square:
    """A table that is a matrix: its `columns` in the order of its rows, and any shared `names`."""

    table: Table
    layout: TableLayout
    columns: list[int]
    names: list[str] | None
    #: The columns of per-row arguments, by role.
    beside: dict[str, list[int]]

    @classmethod
    def of(cls, table: Table, options: ReadOptions, task: Schema | None = None) -> "Square":
        """Find the matrix in a table. A `task` may take columns beside it, such as demands."""
        for _, row in table.head[-1:]:  # a few cells of a row may stand beside the matrix
            limit_matrix(filled(row) - 3, options.limits)
        rows = [row for _, row in table.rows()]
        rows = rows[:-1] if rows[2:] and is_summary(rows[-1][:1]) else rows
        width = max(map(filled, rows), default=0)
        layout = find_layout(table, options.header, partial(_heads, rows, width, options), "matrix")
        if not layout.body:
            raise ValueError("it has a header but no rows" if rows else "it is empty")
        rows, header = rows[len(table.head) - len(layout.body) :], layout.header
        width = max(width, filled(header or []), min(len(rows), width + 1))
        header = header and [cell_at(header, column) for column in range(width)]
        layout, sample = replace(layout, header=header, width=width), [x for _, x in layout.body]
        texts = [c for c in range(width) if _mostly(_is_word, sample, c)]
        labels = (cell_at(row, column) for row in rows for column in texts)
        beside = beside_matrix(task, layout.heading, options.arguments, labels) if task else {}
        taken = flattened(beside)
        texts = [column for column in texts if column not in taken]
        numeric = [column for column in range(width) if column not in {*texts, *taken}]
        while len(numeric) > len(rows) and not any(cell_at(x, numeric[0]) for _, x in table.head):
            numeric.pop(0)  # a sheet's margin
        if len(numeric) == len(rows) + 1 == len({row[0] for row in rows}) + 1 and not texts:
            texts = [numeric.pop(0)]
        sides = [[cell_at(row, column).strip() for row in rows] for column in texts]
        return cls(table, layout, *square_columns(header, sides, numeric, len(rows)), beside)

    def parsed(
        self, options: ReadOptions, spare: Spare, noun: str, beside: Sequence[int] = ()
    ) -> tuple[pd.DataFrame, list[int] | None]:
        layout, whole = replace(self.layout, header=None), replace(options, skip_bad_rows=False)
        columns, advice = [*self.columns, *beside], "a matrix needs every entry"
        return parse_table(self.table, layout, whole, columns, (), spare, advice, noun)

    def coefficients(self, options: ReadOptions) -> np.ndarray:
        """Return `[n, n]`, with NaN for an empty cell."""
        return self.parsed(options, _nan_if_empty, "a number")[0][self.columns].to_numpy(np.float64)


def _nan_if_empty(place: int, column: int, row: list[str]) -> float | None:
    return None if cell_at(row, column).strip() else np.nan


def _is_word(cell: str) -> bool:
    return not (_is_value(cell) or _INFINITY.fullmatch(cell) or _NOTHING.fullmatch(cell))


def _heads(rows: list[list[str]], width: int, options: ReadOptions, row: list[str], at: int) -> int:
    """Return whether a row names a matrix's columns, though its names may be numbers."""
    top = [cell.strip() for cell in row[: filled(row)]]
    side = [each[0].strip() for each in rows[at + 1 :]]
    if len(side) < 2 or len({*top}) < len(top):
        return False
    if len(top) == len(side) and (len(top) == width > 2 or sorted(top) == sorted(side)):
        return True
    if sorted(top[1 : len(side) + 1]) != sorted(side):
        return False
    is_counted = any(side == [str(first + i) for i in range(len(side))] for first in (0, 1))
    if is_number(top[0]) and is_counted and len(side) > 2 and options.header is None:
        advice = "say with --header or --no-header"
        raise ValueError(f"the first row and column may number the others; {advice}")
    diagonal = {cell_at(each, own).strip() for own, each in enumerate(rows[at:])}
    return not is_number(top[0]) and (is_counted or len(diagonal) > 1)


def _read_matrix(task: Schema, source: Source, options: ReadOptions) -> Record:
    if options.columns is not None or options.skip_bad_rows:
        raise ValueError("a matrix is read whole: --columns and --skip-bad-rows do not apply to it")
    square = Square.of(read_table(source), options, task)
    layout, columns = square.layout, square.columns
    choice = ChosenColumns(columns, square.beside, ["a matrix, from rows to columns"])
    refuse_conditions(task, heading := layout.heading, choice)
    beside = _of_numbers(heading, choice)
    is_chart = not any(is_number(cell_at(x, c)) for (_, x), c in zip(layout.body, columns[1:]))
    is_chart |= not any(is_number(cell_at(x, c)) for (_, x), c in zip(layout.body[1:], columns))

    def cost(place: int, column: int, row: list[str]) -> float | None:
        if _INFINITY.fullmatch(cell := cell_at(row, column)):
            return np.inf
        may_be_empty = is_chart or column in [*columns[place : place + 1], *beside]
        return np.nan if may_be_empty and _NOTHING.fullmatch(cell) else None

    frame, kept = square.parsed(options, cost, "a cost, or inf", beside)
    instance = table_instance(task, frame, layout.header, choice, is_matrix=True)
    instance.x, instance.metric = instance.x.double(), PRECOMPUTED
    return _record(instance, source, square.table, layout, choice, kept)
