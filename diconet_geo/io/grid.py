"""A delimited file or a spreadsheet as rows of text cells."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from .numbers import is_number
from .records import ReadOptions
from .text import read_text

#: Stands for any run of spaces and tabs.
BLANKS = " "
#: The delimiter of a file with one column.
_NONE = "\x1f"
_SNIFFED = 200
_COMMENT = re.compile(r"\s*(#+|%+|//)")
# A row may start with a hash too: a name such as #12, or a spreadsheet's error value.
_HASHED_VALUE = re.compile(r"\s*#(\d|N/A|[A-Z/0]+[!?])")


@dataclass
class Grid:
    """The rows that are not blank or comments, and the line on which each starts.

    `remark` is the comment just above the first row, split like a row: it may be a header.
    """

    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    delimiter: str | None = None
    remark: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def read_grid(path: Path, options: ReadOptions) -> Grid:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, options)
    if path.suffix.lower() in (".xls", ".ods"):
        raise ValueError(f"{path.suffix} files are not read; save it as .xlsx or .csv")
    return split_text(read_text(path), options)


def split_text(text: str, options: ReadOptions) -> Grid:
    lines, delimiter = text.split("\n"), options.delimiter
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # as Excel writes and reads it
        lines[0], delimiter = "", delimiter or hint[1]
    wanted = (line for line in lines if line.strip() and not _COMMENT.match(line))
    sample = list(islice(wanted, _SNIFFED))
    delimiter = delimiter or _sniff(sample, options.decimal)
    width = usual_width([_split(line, delimiter) for line in sample])
    grid, comments, start = Grid(delimiter=delimiter), 0, 0

    def uncommented() -> Iterator[str]:
        nonlocal comments, start
        for number, line in enumerate(lines, 1):
            if not start and (mark := _COMMENT.match(line)):
                tight = delimiter != BLANKS and not line[mark.end() :].startswith(" ")
                row = tight and width > 1 and len(_split(line, delimiter)) == width
                if not (row or _HASHED_VALUE.match(line)):
                    comments += 1
                    grid.remark = (
                        grid.remark if grid.rows else _split(line[mark.end() :], delimiter)
                    )
                    continue
            start = start or number
            yield (" ".join(line.split()) if delimiter == BLANKS else line) + "\n"

    try:
        for row in csv.reader(uncommented(), delimiter=delimiter, skipinitialspace=True):
            if any("\n" in cell for cell in row) and "\n".join(lines[start - 1 :]).count('"') == 1:
                raise csv.Error("a quote is never closed")
            _append(grid, row, start, options, '"' in lines[start - 1])
            start = 0
    except csv.Error as error:
        raise ValueError(f"line {start}: {error}; check the quotes") from None
    if comments:
        grid.notes.append(f"comment lines left out: {comments}")
    return grid


def usual_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells; of equally common ones, that of the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _append(
    grid: Grid, row: list[str], line: int, options: ReadOptions, quoted: bool = False
) -> None:
    # A lone `""` is how a missing value is written in a single column; a blank line has no cells.
    if "".join(row).strip() or (quoted and row == [""]):
        grid.rows.append(row)
        grid.lines.append(line)
        options.limits.enforce("edges", len(grid.rows) - _SNIFFED)


def _split(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == BLANKS else line
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # reported, with its line, when the file is read in full
        return [line]


def _sniff(sample: list[str], decimal: str | None) -> str:
    """Return the first delimiter that splits most lines, unless blanks give cleaner numbers."""
    splitting = {}
    for delimiter in ("\t", ";", ",", "|", BLANKS):
        rows = [_split(line, delimiter) for line in sample]
        if delimiter == "," == decimal and not any('"' in line for line in sample):
            continue
        wide = sum(len(row) > 1 for row in rows)
        if wide and 2 * wide >= len(rows) and (delimiter != BLANKS or usual_width(rows) > 1):
            splitting[delimiter] = [cell for row in rows[len(rows) // 2 :] for cell in row if cell]
    first = next(iter(splitting), _NONE)
    if first in ("\t", ",") and BLANKS in splitting:
        clean = {name: all(map(is_number, splitting[name])) for name in (first, BLANKS)}
        spaced = any(" " in cell.strip() for cell in splitting[first])
        if clean[BLANKS] and spaced and (first == "," or not clean[first]):
            return BLANKS
    return first


def _read_workbook(path: Path, options: ReadOptions) -> Grid:
    from openpyxl import load_workbook

    grid = Grid()
    try:
        with path.open("rb") as file:
            sheets = load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some writers state them wrongly
                for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
                    _append(grid, ["" if x is None else str(x) for x in row], line, options)
                if grid.rows:
                    grid.notes += [f"read only the sheet {sheet.title!r}"] * (len(sheets) > 1)
                    break
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not a readable .xlsx workbook ({error})") from None
    width = max(map(len, grid.rows), default=0)
    grid.rows = [row + [""] * (width - len(row)) for row in grid.rows]
    return grid
