"""Where a table of numbers starts: its title, its header and its first data row."""

from collections.abc import Collection
from dataclasses import dataclass

from .columns import plain
from .grid import Grid, usual_width
from .numbers import is_missing, is_number

_SNIFFED = 500


@dataclass(frozen=True)
class Layout:
    """`start` is the first data row of the grid; `numeric` lists the columns of mostly numbers."""

    header: list[str] | None
    start: int
    width: int
    numeric: list[int]
    notes: list[str]


def filled(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)


def find_layout(grid: Grid, header: bool | None, known: Collection[str]) -> Layout:
    """Return the layout; `known` holds the plain names that a header may have."""
    rows = grid.rows
    sample = rows[:: 1 + len(rows) // _SNIFFED]
    body = [row for row in sample if any(map(is_number, row))] or sample
    width = usual_width(body)
    numeric = [column for column in range(width) if _mostly_numbers(body, column)]

    def cells(row: list[str]) -> list[str]:
        return [row[column] if column < len(row) else "" for column in numeric]

    def is_title(row: list[str]) -> bool:
        text = [cell for cell in row if cell.strip()]
        return width > 1 and len(text) == 1 and not is_number(text[0]) and not is_missing(text[0])

    first = next((i for i, row in enumerate(rows) if all(map(is_number, cells(row)))), len(rows))
    first = first if numeric else 1
    texts = [
        i
        for i, row in enumerate(rows[:first])
        if not (is_title(row) or any(map(is_number, cells(row))))
        and not (numeric and all(map(is_missing, cells(row))))
    ]
    start = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    names = None
    if header is not False and texts:
        # Of several text rows: the one with most known names, or the first after a blank line.
        hits = {i: sum(plain(cell) in known for cell in rows[i]) for i in texts}
        named = sorted(filter(hits.get, texts), key=lambda i: -hits[i])
        spaced = [i for i in texts[1:] if grid.lines[i] > grid.lines[i - 1] + 1]
        full = [i for i in texts if all(cell.strip() for cell in cells(rows[i])[1:])]
        start = (named or spaced[-1:] or full or texts)[0]
        names = rows[start]
    elif header or (header is None and _is_numbered_header(grid, start)):
        names = rows[start]
    elif header is None and _is_size_line(rows, start, width):
        start += 1
    notes = [f"lines above the table left out: {start}"] if start else []

    if names is not None:
        used = usual_width([row[: filled(row)] for row in body])
        if len(names) < used:
            raise ValueError(
                f"line {grid.lines[start]}: the header has {len(names)} names, but the rows have "
                f"{used} cells; check the delimiter (--delimiter) and the decimal mark (--decimal)"
            )
        width, start = max(width, len(names)), start + 1
        names = names + [""] * (width - len(names))
    elif header is not False and grid.remark and len(grid.remark) == width:
        names = grid.remark if any(plain(cell) in known for cell in grid.remark) else None
    return Layout(names, start, width, numeric, notes)


def _mostly_numbers(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and not is_missing(row[column])]
    return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)


def _is_numbered_header(grid: Grid, start: int) -> bool:
    """Return whether the row is pandas' default header `,0,1`; a bare `0,1` is ambiguous."""
    row, below = grid.rows[start], grid.rows[start + 1 : start + _SNIFFED]
    if len(row) > 1 and row == ["", *map(str, range(len(row) - 1))]:
        return True
    decimals = len(below) >= 5 and all("." in cell for each in below for cell in each)
    if decimals and len(row) > 1 and row == [str(i) for i in range(len(row))]:
        raise ValueError(
            f"line {grid.lines[start]}: {','.join(row)} may be a header or a row; "
            "say which with --header or --no-header"
        )
    return False


def _is_size_line(rows: list[list[str]], start: int, width: int) -> bool:
    """Return whether the row is unlike the others, and states their number and width."""
    row, size = rows[start], [str(len(rows) - start - 1), str(width)]
    return len(row) != width and row[:2] == size[: len(row)]
