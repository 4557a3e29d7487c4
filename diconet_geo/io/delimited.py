"""Delimited text. pandas parses its values; `csv` gives rows as written, with their lines."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from .numbers import is_number
from .records import Dialect, warn
from .source import Source
from .table import HEAD, Row, Table

#: Stands for any run of spaces and tabs.
BLANKS = " "
#: The delimiter of a file with one column.
_NONE = "\x1f"
_COMMENT = re.compile(r"\s*(#+|%+|//|```)")
#: How comments start. One byte is much faster to look for than several.
_MARKS = (b"#", b"%", b"/", b"`")
# A row may start with a hash too: a name such as #12, or a spreadsheet's error value.
_HASHED_VALUE = re.compile(r"\s*#(\d|N/A|[A-Z/0]+[!?])")
#: What ends a row of numbers, or of names; `Room #1` and `Room # 1` are names.
_TRAILING = {False: re.compile(r"(?<=\d)\s+#(?!\d)"), True: re.compile(r"\s+#(?=\s)(?!\s+\d+\s*$)")}
#: Before 3.1, pandas' default parser may miss a float's last digit.
_EXACT = {"float_precision": "round_trip"} if re.match(r"2\.|3\.0", pd.__version__) else {}


class Delimited(Table):
    """The table in `data`, by default all of `source`. With `names`, its cells may be any text."""

    def __init__(
        self, source: Source, delimiter: str | None, data: bytes | None = None, names: bool = False
    ) -> None:
        self.header, self.unit, self.notes = None, "line", []
        self.data, self._trailing = source.utf8 if data is None else data, _TRAILING[names]
        self._has_comments = source.options.comments
        self._comments: dict[int, str] = {}
        self._spans: dict[int, list[str]] = {}
        hint = re.match(rb'"?sep=(.)"?\r?\n', self.data)  # as Excel writes and reads it
        self._top = 2 if hint else 1
        lines = (line for _, line in self._lines(self._top) if line.strip())
        sample = list(islice((x for x in lines if not self._is_comment(x)), HEAD))
        delimiter = delimiter or (hint[1].decode() if hint else None)
        self.delimiter: str = delimiter or _sniff(sample, source.options.decimal)
        if self.delimiter == BLANKS:
            sample = [_TRAILING[True].split(line)[0] for line in sample]
        self._width = usual_width([_split(line, self.delimiter) for line in sample])
        # Blanks at the start of a cell are the user's, unless a quote follows them.
        spaced = rb'(?m)(^|%b) +"' % re.escape(self.delimiter.encode())
        is_spaced = b'"' in self.data and b' "' in self.data and re.search(spaced, self.data)
        self._trims = self.delimiter == BLANKS or bool(is_spaced)
        mark = "\ufeff" * (source.encoding == "utf-8" and source.head.startswith(codecs.BOM_UTF8))
        self.dialect = Dialect(
            "," if self.delimiter in (BLANKS, _NONE) else self.delimiter,
            source.encoding,
            "\r\n" if sample and sample[0].endswith("\r\n") else "\n",
            mark + (hint[0].decode() if hint else ""),
        )

    def rows(self, first: int = 0) -> Iterator[Row]:
        taken: list[tuple[int, str]] = []  # the lines of the row that is being read

        def lines() -> Iterator[str]:
            for number, line in self._lines(max(first, self._top)):
                is_plain = line[0].isalnum() and "#" not in line
                if taken or is_plain or (line := self._uncommented(number, line)):
                    taken.append((number, line))
                    yield " ".join(line.split()) + "\n" if self.delimiter == BLANKS else line
            if taken:
                raise ValueError(f"line {taken[0][0]}: a quote is never closed; check the quotes")

        _allow_cells_of(len(self.data))
        for row in csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=self._trims):
            if len(taken) > 1:
                self._spans[taken[0][0]] = [line for _, line in taken]
            # A lone `""` is how a missing value is written in a single column.
            if "".join(row).strip() or taken[0][1].strip() == '""':
                yield taken[0][0], row
            taken.clear()

    def frame(self, first: int, width: int, **parsing: Any) -> pd.DataFrame | None:
        data, stream = self.data, io.BytesIO(self.data)
        start = sum(map(len, islice(stream, first - 1)))
        marked = self._has_comments and any(data.find(mark, start) >= 0 for mark in _MARKS)
        if marked and re.compile(rb"[ \t\n]#|\n[ \t]*(%|//|```)").search(data, max(start - 1, 0)):
            return None
        if any(len(row) > width for line, row in self.head if line >= first):
            return None
        parsing |= {"names": range(width), "na_filter": False, "skipinitialspace": self._trims}
        try:
            with warnings.catch_warnings(action="ignore"):  # of columns that are partly text
                separator = r"\s+" if self.delimiter == BLANKS else self.delimiter
                frame = pd.read_csv(stream, sep=separator, engine="c", **parsing, **_EXACT)
        except (ValueError, OverflowError):
            return None
        is_short = self.delimiter == BLANKS and frame[width - 1].eq("").any()
        may_skip_lines = width == 1 or data.find(b'"', start) >= 0
        if is_short or (may_skip_lines and data.count(b"\n", start, -1) + 1 != len(frame)):
            return None
        return frame

    def remark(self) -> list[str]:
        above = [line for number, line in self._comments.items() if number < self.head[0][0]]
        return _split(_COMMENT.sub("", above[-1], 1), self.delimiter) if above else []

    def report(self, numeric: Sequence[int]) -> list[str]:
        for number, line in self._comments.items():
            row = _split(line, self.delimiter)
            is_full = len(row) == self._width > max(numeric, default=1) and _COMMENT.match(line)
            is_named = self.delimiter != BLANKS or not _COMMENT.fullmatch(row[0])
            if is_full and is_named and all(is_number(row[column]) for column in numeric):
                warn(
                    f"line {number}: {line.strip()[:60]!r} is left out as a comment, but looks "
                    "like a row; --no-comments keeps such rows"
                )
                break
        notes = [f"comments left out: {len(self._comments)}"] if self._comments else []
        for number, lines in islice(self._spans.items(), 1):
            notes.append(f"a quoted cell spans lines {number} to {number + len(lines) - 1}")
        for number, lines in self._spans.items():
            if all(line.count(self.delimiter) >= self._width - 1 for line in lines):
                last = number + len(lines) - 1
                warn(f"lines {number} to {last} look like rows, but quotes make them one")
                break
        return self.notes + notes

    def _lines(self, first: int) -> Iterator[tuple[int, str]]:
        return islice(enumerate(map(bytes.decode, io.BytesIO(self.data)), 1), first - 1, None)

    def _is_comment(self, line: str) -> bool:
        return self._has_comments and bool(_COMMENT.match(line))

    def _uncommented(self, number: int, line: str) -> str:
        if self._has_comments and (mark := _COMMENT.match(line)):
            is_tight = self.delimiter != BLANKS and not line[mark.end() :].startswith(" ")
            is_full = len(_split(line, self.delimiter)) == self._width > 1
            if not ((is_tight and is_full) or _HASHED_VALUE.match(line)):
                self._comments[number] = line
                return ""
        if self._has_comments and "#" in line and (mark := self._trailing.search(line)):
            row = line[: mark.start()]
            if len(_split(row, self.delimiter)) >= self._width and row.count('"') % 2 == 0:
                self._comments[number] = line
                return row + "\n"
        return line


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the commonest number of cells; of equally common ones, that of the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _allow_cells_of(length: int) -> None:
    """`csv` has one limit on a cell's length for the whole process, so it is only ever raised."""
    csv.field_size_limit(max(csv.field_size_limit(), min(length, 2**31 - 1)))


def _split(line: str, delimiter: str) -> list[str]:
    _allow_cells_of(len(line))
    line = " ".join(line.split()) if delimiter == BLANKS else line.rstrip("\r\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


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
