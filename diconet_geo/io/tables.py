"""`Table`: the cells of a file in any format that holds rows and columns."""

import codecs
import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import islice
from numbers import Real
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from ..data.instances import limit_matrix
from ..data.tables import HEAD, MATRIX
from .source import DAMAGED, Dialect, Row, Source, Typed, format_of, is_number, warn

#: As many as are enough in a table with thousands of columns.
_WIDE_HEAD = 12
#: Stands in a workbook's cell for a formula that was never computed.
UNCOMPUTED = "=(formula with no saved value)"


class Table:
    """Cells that a library has read, indexed by their line or row (`unit`).

    Attributes:
        header: the columns' names; `False` if there are none, `None` if they may be in a row.
        coordinates: the columns that the format itself gives as points.
        metric, ids: a TSPLIB file's own.
        conditions: its keywords that ask more of a tour than to be short.
    """

    delimiter: str | None = None
    dialect = Dialect()
    coordinates: Sequence[int] = ()
    metric: str | None = None
    ids: Sequence[int] | None = None
    conditions: Sequence[str] = ()

    def __init__(self, cells: pd.DataFrame, header: Any = None, unit: str = "row") -> None:
        self._cells = cells.set_axis(range(cells.shape[1]), axis=1)
        self.header: list[str] | bool | None = header
        self.unit, self.notes = unit, list[str]()

    @classmethod
    def named(cls, frame: pd.DataFrame) -> "Table":
        """Return the table of a frame that has its own header; rows count from 1."""
        return cls(frame.set_axis(range(1, len(frame) + 1)), list(map(str, frame.columns)))

    @cached_property
    def head(self) -> list[Row]:
        head, cells = [], 0
        for row in islice(self.rows(), HEAD):
            head.append(row)
            if (cells := cells + len(row[1])) > HEAD**2 and len(head) >= _WIDE_HEAD:
                break
        return head

    def rows(self, first: int = 0) -> Iterator[Row]:
        """Yield the rows from line `first` on, as text."""
        rest = self._cells.loc[first:]
        for start in range(0, len(rest), HEAD):
            block = rest.iloc[start : start + HEAD]
            for line, cells in zip(block.index, block.to_numpy(object).tolist()):
                yield line, list(map(_text, cells))

    def frame(self, first: int, width: int, **parsing: Any) -> pd.DataFrame | None:
        """Return those rows at once and typed, unless some of them need a closer look."""
        return self._cells.loc[first:].infer_objects()

    def remark(self) -> list[str]:
        """Return the comment just above the first row, split like a row: it may be a header."""
        return []

    def report(self, numeric: Sequence[int]) -> list[str]:
        """Return notes on what was passed over, and warn if some of it looks like data."""
        return self.notes


def padded(rows: list[list[Any]], lines: Sequence[int] | None = None) -> pd.DataFrame:
    """Return a frame of the cells as they are; short rows end in empty ones."""
    width = max(map(len, rows), default=0)
    return pd.DataFrame([row + [None] * (width - len(row)) for row in rows], lines, dtype=object)


def _text(cell: Any) -> str:
    if isinstance(cell, float | Real | Decimal) and not isinstance(cell, bool) and cell == cell:
        return Typed(cell)
    return "" if pd.isna(cell) is True else str(cell)


def cell_at(row: Sequence[str], column: int) -> str:
    """Return a row's cell; a short row ends in empty ones."""
    return row[column] if column < len(row) else ""


def filled(row: Sequence[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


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
        self._has_comments, self._is_vouched_for = source.options.comments, bool(delimiter)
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
        for number, lines in self._spans.items():
            span = f"lines {number} to {number + len(lines) - 1}"
            are_rows = all(line.count(self.delimiter) >= self._width - 1 > 0 for line in lines)
            if are_rows and not self._is_vouched_for:
                advice = "mend the quotes, or pass --delimiter if they are meant"
                raise ValueError(f"{span} look like rows, but quotes make them one; {advice}")
            notes += [f"a quoted cell spans {span}"] * (number == next(iter(self._spans)))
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


def read_workbook(source: Source) -> Table:
    """Return the first sheet with more than notes. A formula with no stored value stays text."""
    # pandas would read through openpyxl too, but cannot tell such a formula from an empty cell.
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    rows: dict[int, list[Any]] = {}
    limits, content = source.limits, source.content
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        limits.enforce("bytes", sum(member.file_size for member in members))
        sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        for place, sheet in enumerate(sheets):
            sheet.reset_dimensions()  # some writers state them wrongly
            valueless = set()
            for line, cells in enumerate(sheet.iter_rows(), 1):
                if any(cell.value is not None and str(cell.value).strip() for cell in cells):
                    rows[line] = [cell.value for cell in cells]
                    limits.enforce(source.row_limit, len(rows) - HEAD)
                stored = (cell for cell in cells if cell is not EMPTY_CELL and cell.value is None)
                valueless |= {cell.coordinate for cell in stored if cell.data_type == "n"}
            values = [[x for x in row if x is not None] for row in rows.values()]
            is_cover = all(
                len(row) == 1 and re.search("[^\\W\\d]{3}", str(row[0])) for row in values
            )
            if not is_cover or (rows and place == len(sheets) - 1):
                break
            rows.clear()
        if rows and valueless:
            sheet = load_workbook(io.BytesIO(content), read_only=True).worksheets[place]
            sheet.reset_dimensions()
            for cell in (cell for cells in sheet.iter_rows() for cell in cells):
                if cell.data_type == "f" and cell.coordinate in valueless:
                    row = rows.setdefault(cell.row, [])
                    row += [None] * (cell.column - len(row))
                    row[cell.column - 1] = UNCOMPUTED
    except (*DAMAGED, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not a readable .xlsx workbook ({error})") from None
    table = Table(padded(list(rows.values()), list(rows)).sort_index(), unit="line")
    table.notes += [f"read only the sheet {sheet.title!r}"] if len(sheets) > 1 else []
    return table


def read_parquet(source: Source) -> Table:
    try:
        with suppress(ImportError):
            from pyarrow.parquet import read_metadata

            size = read_metadata(io.BytesIO(source.content))
            source.limits.enforce(source.row_limit, size.num_rows)
            groups = map(size.row_group, range(size.num_row_groups))
            source.limits.enforce("bytes", sum(group.total_byte_size for group in groups))
        frame = pd.read_parquet(io.BytesIO(source.content))
    except ImportError:
        raise ValueError("it is Parquet, which needs `pip install pyarrow`") from None
    except OSError as error:
        raise ValueError(f"it is not readable Parquet ({error})") from None
    return Table.named(frame.reset_index() if any(frame.index.names) else frame)


def read_array(source: Source) -> Table:
    try:
        file: Any = source.path if source.is_plain else io.BytesIO(source.content)
        array = np.load(file, mmap_mode="r" if source.is_plain else None, allow_pickle=False)
    except (*DAMAGED, ValueError, OverflowError, MemoryError, SyntaxError, TokenError) as error:
        raise ValueError(f"it is not a readable .npy array of numbers ({error})") from None
    is_array = isinstance(array, np.ndarray)
    if not is_array or array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        found = f"{array.dtype} {list(array.shape)}" if is_array else "an archive"
        raise ValueError(f"it must hold numbers of shape [n] or [n, d], found {found}")
    source.limits.enforce(source.row_limit, len(array))
    wide = {"f": np.float64, "u": np.uint64}.get(array.dtype.kind, np.int64)
    return Table(pd.DataFrame(np.array(array, wide), range(1, len(array) + 1), copy=False), False)


_GEOMETRIES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon")
_GEOJSON = (*_GEOMETRIES, "Feature", "FeatureCollection", "GeometryCollection")


def load_json(source: Source) -> Any:
    """Return the document; for JSON Lines, the list of its lines' values."""
    is_lines = source.suffix in (".jsonl", ".ndjson") or source.options.format == "jsonl"
    source.has_lines = is_lines
    text, decoder, values, place = source.text.rstrip(), json.JSONDecoder(), [], 0
    try:
        while place < len(text):
            place += text[place].isspace()
            if not text[place].isspace():
                value, place = decoder.raw_decode(text, place)
                values.append(value)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not readable JSON: {error}") from None
    return values if is_lines or len(values) != 1 else values[0]


def json_table(document: Any) -> Table:
    """Return the table of a list of numbers, rows or objects, or of any layout of `to_json`."""
    first = document[0] if isinstance(document, list) and document else document
    if isinstance(first, dict) and first.get("type") in _GEOJSON:
        return _geojson_table(document if isinstance(document, list) else [document])
    if isinstance(document, dict):
        return _object_table(document)
    if not isinstance(document, list):
        raise ValueError(f"the JSON must hold a list or an object, found {document!r}")
    if document and all(isinstance(each, dict) for each in document):
        return Table.named(pd.DataFrame(document, dtype=object))
    rows = [each if isinstance(each, list) else [each] for each in document]
    is_named = bool(rows) and all(isinstance(cell, str) for cell in rows[0])
    return Table(padded(rows, range(1, len(rows) + 1)), None if is_named else False)


def _object_table(document: dict[str, Any]) -> Table:
    values = list(document.values())
    if isinstance(document.get("data"), list) and {"columns", "schema", "name"} & set(document):
        table = json_table(document["data"])
        if isinstance(names := document.get("columns"), list) and table.head:
            if len(names) != len(table.head[0][1]):
                raise ValueError(f"the JSON names {len(names)} columns, which its data lacks")
            table.header = list(map(str, names))
        return table
    if all(isinstance(each, dict) for each in values):
        frame = pd.DataFrame(document, dtype=object)
        outer, inner = (all(map(str.isdecimal, keys)) for keys in (frame.columns, frame.index))
        if outer == inner:
            warn('the outer keys are taken for columns; write orient="records" if they are rows')
        return Table.named(frame.T if outer and not inner else frame)
    if all(isinstance(each, list) for each in values) and len(set(map(len, values))) == 1:
        if not any(isinstance(cell, list | dict) for each in values for cell in each):
            return Table.named(pd.DataFrame(document, dtype=object))
        if len(values) == 1:
            return json_table(values[0])
    if not any(isinstance(each, list | dict) for each in values):
        return Table.named(pd.DataFrame({"key": list(document), "value": values}, dtype=object))
    raise ValueError(
        f"this JSON object is not one table: its keys are {', '.join(list(document)[:8])}; "
        "save the list of rows alone"
    )


def _geojson_table(objects: list[Any]) -> Table:
    """The points come first, and each feature's properties after them."""
    try:
        points = [point for each in objects for point in _points(each, {})]
        places = padded([place[:3] for place, _ in points])
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"it is not readable GeoJSON: {error!r}") from None
    places.columns = ["lon", "lat", "elevation"][: places.shape[1]]
    properties = pd.DataFrame([each for _, each in points], dtype=object)
    table = Table.named(pd.concat([places, properties], axis=1))
    table.coordinates = range(min(places.shape[1], 2))
    return table


def _points(item: Any, properties: dict[str, Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    kind = None if item is None else item["type"]
    if kind is None:
        yield [None, None], properties
    elif kind == "Feature":
        yield from _points(item["geometry"], item.get("properties") or {})
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for each in item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _points(each, properties)
    elif kind in ("Point", "MultiPoint"):
        for place in [item["coordinates"]] if kind == "Point" else item["coordinates"]:
            yield list(place), properties
    else:
        raise ValueError(f"this GeoJSON holds a {kind}, and only points are read")


_KEYWORD = re.compile(r"^[ \t]*(?!inf\b|nan\b)([A-Z][A-Z_]+)\b[ \t]*:?(.*)$", re.M | re.I)
POINTS, WEIGHTS = "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION"
_KNOWN = re.compile(
    r"NAME|COMMENT|TYPE|DIMENSION|EOF|TOUR_SECTION|(NODE_COORD|DISPLAY|EDGE|BEST|OPTIM|DATE|VERS)\w*"
)
#: Keywords that make it another problem than the shortest tour through the points.
_CONDITION = re.compile(
    r"(?!NODE_COORD|DISPLAY_DATA|TOUR)\w+_SECTION|SALESMEN|GTSP_SETS"
    r"|\w*(CAPACITY|VEHICLES|DISTANCE|DURATION|SERVICE_TIME|TIME_WINDOW|DEPOTS)\w*"
)
#: Values with which a keyword asks for nothing.
_IDLE = {"SERVICE_TIME": "0", "SALESMEN": "1", "DEPOTS": "1", "SCALE": "1"}
#: Whether each triangular format lists the upper triangle row by row, or else the lower one.
_IS_UPPER = {"UPPER_ROW": True, "LOWER_COL": True, "LOWER_ROW": False, "UPPER_COL": False}


class Sections:
    """A file's `fields`: each keyword with the rest of its line."""

    def __init__(self, source: Source) -> None:
        self._text, self._limits = re.sub(r"(?m)^[ \t]*#.*", "", source.text), source.limits
        self._marks = list(_KEYWORD.finditer(self._text))
        self.fields: dict[str, str] = {}
        for mark in self._marks:
            name, value = mark[1].upper(), mark[2].strip()
            is_decisive = name.endswith("_SECTION") or name in ("CAPACITY", "VEHICLES")
            if is_decisive and name in self.fields:
                raise ValueError(f"{name} is given twice")
            self.fields[name] = value

    def _span(self, name: str) -> tuple[int, int | None]:
        if name not in self.fields:
            raise ValueError(f"it has no {name}")
        place = [mark[1].upper() for mark in self._marks].index(name)
        later = self._marks[place + 1 :]
        return self._marks[place].start(2), later[0].start() if later else None

    def rows(self, name: str) -> list[Row]:
        """Return the words of each line of a section."""
        start, end = self._span(name)
        lines = enumerate(self._text[start:end].split("\n"), self._text.count("\n", 0, start) + 1)
        return [(number, line.split()) for number, line in lines if line.strip()]

    def conditions(self, kinds: Collection[str] = ("TSP", "STSP")) -> list[str]:
        """Return the keywords that ask more of a tour than to be short; a TYPE not of `kinds`.

        An unknown keyword counts if it gives a number. Any other is a remark.
        """
        idle = _IDLE | ({"VEHICLES": "1"} if "TSP" in kinds else {})
        found = [
            name
            for name, value in self.fields.items()
            if (_CONDITION.fullmatch(name) or (is_number(value) and not _KNOWN.fullmatch(name)))
            and idle.get(name) != value
            and not (name == "DEPOT_SECTION" and "TSP" in kinds and len(self.depots()) == 1)
        ]
        kind = self.fields.get("TYPE")
        return [f"TYPE {kind}", *found] if kind and kind.split()[0].upper() not in kinds else found

    def depots(self) -> list[tuple[int, str]]:
        """Return the line and the id of each depot."""
        return [(line, x) for line, ids in self.rows("DEPOT_SECTION") for x in ids if x != "-1"]

    def warn_of_unknown(self) -> None:
        named = {mark[1].upper() for mark in self._marks if ":" in mark[0]} - _IDLE.keys()
        if unknown := [x for x in named if not (_KNOWN.fullmatch(x) or _CONDITION.fullmatch(x))]:
            warn(f"unknown keywords, left out: {', '.join(sorted(unknown))}")

    def matrix(self) -> np.ndarray:
        """Return the `[n, n]` costs of an EXPLICIT file. With no DIMENSION, their count gives n."""
        layout = self.fields.get("EDGE_WEIGHT_FORMAT", "").upper()
        section = self._text[slice(*self._span(WEIGHTS))]
        if (size := self.fields.get("DIMENSION")) is None:
            is_half = layout != "FULL_MATRIX"
            count = len(section.split()) * (1 + is_half)
            size = str(int(count**0.5) + (is_half and "_DIAG_" not in layout))
        if not (size.isdecimal() and int(size)):
            raise ValueError(f"DIMENSION must be the number of nodes, found {size[:40]!r}")
        limit_matrix(n := int(size), self._limits)
        if layout == "FULL_MATRIX":
            listed = np.ones((n, n), bool)
        elif (is_upper := _IS_UPPER.get(layout.replace("_DIAG_", "_"))) is not None:
            listed = np.tri(n, k=0 if "_DIAG_" in layout else -1, dtype=bool)
            listed = listed.T if is_upper else listed
        else:
            raise ValueError(
                "EDGE_WEIGHT_FORMAT must be FULL_MATRIX, or a triangle such as UPPER_ROW or "
                f"LOWER_DIAG_ROW, found {layout[:40]!r}"
            )
        try:
            values = np.concatenate([np.array(x.split(), np.float64) for x in section.split("\n")])
        except ValueError as error:
            raise ValueError(f"{WEIGHTS}: {str(error)[:80]}") from None
        if len(values) != (needed := int(listed.sum())):
            raise ValueError(
                f"a {layout} of DIMENSION {n} has {needed} numbers, found {len(values)}"
            )
        matrix = np.zeros((n, n))
        matrix.T[listed] = values
        matrix[listed] = values
        return matrix


def read_tsplib(source: Source) -> Table:
    """Return the table of ids and coordinates as they are written, with the file's metric."""
    sections = Sections(source)
    fields = sections.fields
    if POINTS not in fields:
        holds = MATRIX if WEIGHTS in fields else f"no points, in a {POINTS}"
        raise ValueError(f"this TSPLIB file holds {holds}")
    rows = dict(sections.rows(POINTS))
    if not rows or fields.get("DIMENSION", str(len(rows))).lstrip("0") != str(len(rows)):
        raise ValueError(f"DIMENSION is {fields.get('DIMENSION')}, but {len(rows)} points follow")
    header = ["id", *("xyz" if len(next(iter(rows.values()))) > 3 else "xy")]
    for number, row in rows.items():
        if len(row) != len(header) or not row[0].isdecimal():
            raise ValueError(f"line {number}: expected {' '.join(header)}, found {row[:8]}")
    table = Table(pd.DataFrame(list(rows.values()), list(rows), dtype=object), header, "line")
    table.coordinates = range(1, len(header))
    table.metric = fields.get("EDGE_WEIGHT_TYPE", "").upper() or None
    sections.warn_of_unknown()
    table.conditions = sections.conditions()
    table.ids = [int(row[0]) for row in rows.values()]
    if len(set(table.ids)) < len(rows):
        table.ids = None
    return table


READERS: dict[str | None, Callable[[Source], Table]] = {
    "csv": lambda source: Delimited(source, source.options.delimiter),
    "json": lambda source: json_table(load_json(source)),
    "npy": read_array,
    "parquet": read_parquet,
    "tsplib": read_tsplib,
    "xlsx": read_workbook,
}


def read_table(source: Source, limit: str = "elements") -> Table:
    """Return the table in `source`, or say what it holds instead. Rows count against `limit`."""
    found, source.row_limit = format_of(source), limit
    source.has_lines = found.name in ("csv", "tsplib")
    if found.name not in READERS:
        raise ValueError(f"it is {found.title}, and a table is needed")
    return READERS[found.name](source)
