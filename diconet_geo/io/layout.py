"""Where a table of numbers starts: its title, its header and its first data row."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .columns import plain
from .delimited import usual_width
from .numbers import ISO_DATE, UNIT, is_missing, is_number
from .records import warn
from .table import UNCOMPUTED, Row, Table, cell_at, filled

_YEARS = range(1800, 2200)
_ASK = "may be a header or a row; say which with --header or --no-header"


@dataclass(frozen=True)
class TableLayout:
    """`body` is the first of the data rows. `numeric` lists the columns of mostly numbers, and
    `worded` those of dates or of amounts such as `$5`."""

    header: list[str] | None
    body: list[Row]
    width: int
    notes: list[str]
    numeric: Sequence[int] = ()
    worded: Sequence[int] = ()

    def cells(self, column: int) -> list[str]:
        return [cell_at(row, column) for _, row in self.body]


def is_value(cell: str) -> bool:
    return is_number(UNIT.sub("", cell)) or bool(ISO_DATE.fullmatch(cell))


def find_layout(table: Table, header: bool | None, known: Collection[str]) -> TableLayout:
    """Return the layout; `known` holds the plain names that a header may have."""
    rows = [row for _, row in table.head]
    sample = [row for row in rows if any(map(is_number, row))] or rows
    width = usual_width(sample)
    numeric = [column for column in range(width) if _mostly(is_number, sample, column)]
    worded = [c for c in range(width) if c not in numeric and _mostly(is_value, sample, c)]
    if table.header is not None:
        own = table.header if isinstance(table.header, list) else None
        return TableLayout(own, table.head, width, [], numeric, worded)
    is_data = is_number if numeric else is_value

    def cells(row: list[str]) -> list[str]:
        return [cell_at(row, column) for column in numeric or worded]

    def is_title(row: list[str]) -> bool:
        text = [cell for cell in row if cell.strip()]
        return width > 1 and len(text) == 1 and not is_value(text[0]) and not is_missing(text[0])

    first = next((i for i, row in enumerate(rows) if all(map(is_data, cells(row)))), len(rows))
    texts = [
        i
        for i, row in enumerate(rows[: first if numeric or worded else 1])
        if not (is_title(row) or any(map(is_data, cells(row))) or UNCOMPUTED in row)
        and not (cells(row) and all(map(is_missing, cells(row))))
    ]
    start, names = next((i for i, row in enumerate(rows) if not is_title(row)), 0), None
    if header is not False and texts:
        hits = {i: sum(plain(cell) in known for cell in rows[i]) for i in texts}
        best_named = sorted(filter(hits.get, texts), key=lambda i: -hits[i])
        after_blank_line = [i for i in texts[1:] if table.head[i][0] > table.head[i - 1][0] + 1]
        full = [i for i in texts if all(cell.strip() for cell in cells(rows[i])[1:])]
        start = (best_named or after_blank_line[-1:] or full or texts)[0]
        names = rows[start]
    elif header is not False and start == 1 and filled(rows[0]) == len(numeric) == 2:
        start, names = 0, rows[0]  # pandas' header for a series
    elif header or (header is None and _is_numbered_header(table.head[start:], numeric)):
        names = rows[start]
    elif header is None and _is_size_line(table, start, width):
        start += 1
    title = " ".join(rows[0]).strip()[:40]
    notes = [f"lines above the table left out: {start}, from {title!r}"] if start else []

    if names is not None:
        if len(names) < (used := usual_width([row[: filled(row)] for row in sample])):
            raise ValueError(
                f"line {table.head[start][0]}: the header has {len(names)} names, but the rows "
                f"have {used} cells; name them all, or check --delimiter and --decimal"
            )
        width, start = max(width, len(names)), start + 1
        names = names + [""] * (width - len(names))
    elif header is not False and len(remark := table.remark()) == width:
        names = remark if any(plain(cell) in known for cell in remark) else None
    return TableLayout(names, table.head[start:], width, notes, numeric, worded)


def _mostly(test: Callable[[str], bool], rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and not is_missing(row[column])]
    return bool(cells) and 2 * sum(test(cell) or cell == UNCOMPUTED for cell in cells) >= len(cells)


def _is_numbered_header(rows: Sequence[Row], numeric: list[int]) -> bool:
    """Return whether the first row is pandas' header `,0,1`; `0,1` or years are doubtful."""
    (line, row), below = rows[0], [each for _, each in rows[1:]]
    if len(row) > 1 and row == ["", *map(str, range(len(row) - 1))]:
        return True

    def years(row: list[str]) -> list[int]:
        found = [int(x) for x in row if len(x.strip()) == 4 and x.strip().isdecimal()]
        return [year for year in found if year in _YEARS]

    steps = {b - a for a, b in pairwise(years(row))}
    is_dated = len(years(row)) == len(numeric) > 1 and min(steps) > 0
    is_dated = is_dated and all(len(years(each)) < len(numeric) for each in below)
    is_counted = row == [str(i) for i in range(len(row))]
    has_decimals = all("." in cell for each in below for cell in each)
    message = f"line {line}: {','.join(row)[:60]} {_ASK}"
    is_surely_counted = is_counted and row[1:] and below[4:] and has_decimals
    if (is_dated and steps <= {1, 5, 10}) or is_surely_counted:
        raise ValueError(message)
    if below and (is_dated or (is_counted and (row[1:] or has_decimals))):
        warn(f"{message} (it is read as a row)")
    return False


def _is_size_line(table: Table, start: int, width: int) -> bool:
    """Return whether the row is unlike the others, and states their number and width."""
    row = table.head[start][1]
    if len(row) == width or not row[0].strip().isdecimal():
        return False
    size = [str(sum(1 for _ in table.rows()) - start - 1), str(width)]
    return [cell.strip() for cell in row[:2]] == size[: len(row)]
