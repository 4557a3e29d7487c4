"""A file's bytes, format, text and numbers; what a reader is told, and what it returns."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from ..data.schema import WeightNames
from ..limits import Limits

#: The line on which a row starts, and its cells.
Row = tuple[int, list[str]]
#: Says what a reader doubts. `reading.py` adds the name of the file.
warn = partial(warnings.warn, stacklevel=1)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file; `None` lets the reader find out. See docs/files.md."""

    columns: str | Sequence[str | int] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_bad_rows: bool = False
    limits: Limits = field(default_factory=Limits)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    groups: bool = False
    format: str | None = None
    encoding: str | None = None
    comments: bool = True
    weights: WeightNames = field(default_factory=WeightNames)
    #: What was read from each pipe, for the next reader that is tried on it.
    pipes: dict[Path, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', found {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, found {self.delimiter!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}") from None


@dataclass(frozen=True)
class Dialect:
    """How a table was saved. `preamble` is a byte order mark, or Excel's line `sep=;`."""

    delimiter: str = ","
    encoding: str = "utf-8"
    newline: str = "\r\n"
    preamble: str = ""


@dataclass(frozen=True)
class Record:
    """One instance of a file.

    Attributes:
        header, rows: the user's table, to write back with the answer in its `dialect`.
        kept: the data row of each element, if bad rows were skipped.
        notes: what the reader chose, such as the columns.
        ids: the numbers by which the file's format knows its rows, if it has any.
        columns: the names of the columns that were chosen, if they have any.
        asides: notes that are only logged, such as the other columns where there was no doubt.
        depots: for routing, the elements that are depots. Its reader has set the arguments.
    """

    instance: Data
    header: Sequence[str] | None = None
    rows: Sequence[Sequence[Any]] | None = None
    kept: Sequence[int] | None = None
    notes: Sequence[str] = ()
    dialect: Dialect = Dialect()
    ids: Sequence[int] | None = None
    columns: Sequence[str] = ()
    asides: Sequence[str] = ()
    depots: Sequence[int] = ()

    @property
    def row_count(self) -> int:
        """The number of data rows, the skipped ones included."""
        return int(self.instance.num_nodes) if self.kept is None else len(self.rows or ())

    def element_of(self, row: int, name: str) -> int:
        """Return the element that a data row has become."""
        if self.kept is not None and row not in self.kept:
            raise ValueError(f"{name} is row {row}, which is not among the rows kept")
        return row if self.kept is None else self.kept.index(row)


def numbered(n: int, first: int = 1) -> list[str]:
    """Return the names of `n` vertices that a file knows only by their numbers."""
    return list(map(str, range(first, first + n)))


def graph_record(
    ends: Any, nodes: Sequence[str], edge_weight: Any = None, node_weight: Any = None, **fields: Any
) -> Record:
    """Return the graph of the edges `ends` `[2, E]` as they are listed, with `Record`'s fields."""
    edge_index = torch.from_numpy(np.ascontiguousarray(ends, np.int64).reshape(2, -1))
    graph = Data(edge_index=edge_index, num_nodes=len(nodes), nodes=nodes)
    for name, weight in (("edge_weight", edge_weight), ("node_weight", node_weight)):
        if weight is not None:
            graph[name] = torch.from_numpy(np.array(weight, np.float64))
    return Record(graph, **fields)


STANDARD_INPUT = Path("-")
#: What the unpackers raise for a damaged file.
DAMAGED = (EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_BLOCK = 1 << 18
#: A signature is looked for in the first block, or else in this much of a longer first line.
_LONGEST_HEAD = 4 * _BLOCK
_UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_PACKED = (".gz", ".bz2", ".xz")
_FILLED_LINE = re.compile(rb"\n[^#%/\n\w]*\w")
#: Reading stops at this many lines per row allowed, plus the spare ones: an edge may be listed in
#: both directions, and a cell or a title may take up lines.
_LINES_PER_ROW, _SPARE_LINES = 2, 1000


class Source:
    """A file that is read as far as it is asked for. `suffix` is that of what it unpacks to."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.suffix = path, path.suffix.lower()
        self.options, self.limits = options, options.limits
        #: Whether the size on disk says how much there is to read.
        self.is_plain = path != STANDARD_INPUT and path.is_file()
        #: The limit that rows count against, and whether the format has one row a line.
        self.row_limit, self.has_lines = "elements", False
        self._blocks = self._read()
        self.head = next(self._blocks, b"")
        while b"\n" not in self.head[-_BLOCK:] and len(self.head) < _LONGEST_HEAD:
            if not (block := next(self._blocks, b"")):
                break
            self.head += block

    @classmethod
    def of(cls, path: Path, options: ReadOptions) -> "Source":
        """Return the source for `path`. A pipe can be read only once, so its source is kept."""
        if path != STANDARD_INPUT and path.is_file():
            return cls(path, options)
        if path not in options.pipes:
            options.pipes[path] = cls(path, options)
        return options.pipes[path]

    @cached_property
    def opening(self) -> str:
        """The ASCII in the first block, where formats have their signatures."""
        return self.head.replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n")

    @cached_property
    def content(self) -> bytes:
        # No line is shorter than two bytes, so the rows of most files need no counting.
        harmless = 2 * _LINES_PER_ROW * getattr(self.limits, self.row_limit)
        is_small = self.is_plain and self.path.stat().st_size <= harmless
        whole = self.path.read_bytes() if is_small else self._counted(harmless)
        return whole.rstrip(b"\x1a") if self.head.isascii() else whole

    @cached_property
    def encoding(self) -> str:
        # chardet's first call takes longer than parsing 500,000 rows, and ASCII needs no judging.
        if not self.options.encoding and self.content.isascii() and b"\0" not in self.head:
            return "utf-8"
        from chardet import EncodingEra, detect

        found = partial(detect, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(self.content))
        if not (name := self.options.encoding or found(self.content)["encoding"]):
            raise ValueError("it is not text, nor a known format; if it is text, pass --encoding")
        return "utf-8" if name == "ascii" else codecs.lookup(name).name

    @cached_property
    def utf8(self) -> bytes:
        """The text as UTF-8, without a byte order mark or lines that end in a lone return."""
        data = self.content
        if not (self.encoding == "utf-8" and data.isascii()):
            try:
                data = data.decode(self.encoding).lstrip("\ufeff").rstrip("\x1a").encode()
            except UnicodeError as error:
                raise ValueError(f"{error}; name its encoding with --encoding") from None
        if b"\0" in data:
            raise ValueError(f"it is not text in {self.encoding}: it holds zero bytes")
        return re.sub(rb"\r(?!\n)", b"\n", data) if b"\r" in data else data

    @property
    def text(self) -> str:
        """The text, with every line ending in `\\n`."""
        return self.utf8.decode().replace("\r\n", "\n")

    def lines(self, comments: str) -> list[Row]:
        """Return the words of each line that does not start with one of the `comments` marks."""
        lines = enumerate(map(str.split, self.text.split("\n")), 1)
        return [(line, words) for line, words in lines if not (words and words[0][0] in comments)]

    @property
    def notes(self) -> list[str]:
        """The encoding, if text was read in another one than UTF-8."""
        is_other = "encoding" in vars(self) and not self.encoding.startswith("utf-8")
        return [f"encoding {self.encoding} (--encoding names another)"] if is_other else []

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """A misjudged encoding may be the cause of any complaint about the text."""
        if type(error) is ValueError and self.notes:
            raise ValueError(f"{error}; read in the {self.notes[0]}") from None

    def _counted(self, harmless: int) -> bytes:
        """Return the content, whose rows are counted past the first `harmless` bytes."""
        whole, rows = io.BytesIO(), 0
        for block in chain([self.head], self._blocks):
            whole.write(block)
            if not self.is_plain:
                self.limits.enforce("bytes", whole.tell())
            if self.has_lines and whole.tell() > harmless:
                rows += len(_FILLED_LINE.findall(block))
                self.limits.enforce(self.row_limit, (rows - _SPARE_LINES) // _LINES_PER_ROW)
        return whole.getvalue()

    def _read(self) -> Iterator[bytes]:
        opened: Any = sys.stdin.buffer if self.path == STANDARD_INPUT else self.path.open("rb")
        try:
            with io.BufferedReader(opened) as packed, self._unpacked(packed) as stream:
                yield from iter(partial(stream.read, _BLOCK), b"")
        except DAMAGED as error:
            raise ValueError(f"it cannot be read to its end: {error}") from None

    def _unpacked(self, stream: io.BufferedReader) -> Any:
        if self.suffix == ".zip":
            archive = zipfile.ZipFile(stream)
            members = [m for m in archive.infolist() if not re.search("/$|^__MACOSX", m.filename)]
            if len(members) != 1 or members[0].flag_bits & 1:
                raise ValueError(f"it is a zip of {len(members)} files, or locked; unpack it")
            self.is_plain, self.suffix = False, Path(members[0].filename).suffix.lower()
            return archive.open(members[0])
        if self.suffix in _PACKED:
            self.suffix = Path(self.path.stem).suffix.lower()
        for signature, library in _UNPACKERS.items():
            if re.match(signature, stream.peek(len(signature))):
                self.is_plain = False
                return library.open(stream)
        return stream


class Format(NamedTuple):
    """`signature` matches the start of a file, and `name` is what `--format` takes."""

    title: str
    name: str | None = None
    suffixes: str = ""
    signature: str | None = None


_REMARKS = r"\s*+(?:(?:[#%]|//|/\*).*+\s*+)*+"
_ANY_LINES = r"(?:.*+\n){0,2000}?[ \t]*+"
_XML = r"\s*+(?:<[?!][^>]*+>\s*+)*+"
_MARKUP = r"(?i)\s*<(\?xml|!doctype|html|table)"
_JSON = r'\s*(\{\s*"|\[\s*([\[{"]|[-+.\de]+\s*,))'
_DOT = r"(strict )?(di)?graph\b[^{\n]*\s*\{(?![}'])"
_SCOTCH = r"\s*0\s*\n\d+[ \t]+\d+\s*\n[01][ \t]+[01]{3}\s"
_TSPLIB = r"(?i:(?=[A-Z_]+[\s:])" + _ANY_LINES + r"(NODE_COORD|EDGE_(WEIGHT|DATA)|TOUR)_SECTION\b)"
_QUBO = _ANY_LINES + r"(?:p[ \t]+qubo\b|# *vartype *=|# *ObjectiveOffset\b)"
_OTHER_PROBLEM = r"p (?:w?cnf|sp|max|min|asn|mat|tw|tdp?|ds|hs|cep|ocr) +\d+ +\d+"

#: In the order in which signatures are tried. A format with no name is not read.
FORMATS = (
    Format("a NumPy array", "npy", ".npy", "NUMPY[\x01-\x03]"),
    Format("a Parquet table", "parquet", ".parquet .pq", "PAR1\x15"),
    Format("an Excel workbook", "xlsx", ".xlsx .xlsm", "PK\x03\x04(?s:.*)xl/"),
    Format("a Matrix Market matrix", "mtx", ".mtx", r"\s*%%?MatrixMarket"),
    Format("GraphML", "graphml", ".graphml", _XML + "<graphml"),
    Format("a GEXF graph", "gexf", ".gexf", _XML + "<gexf"),
    Format("a GML graph", "gml", ".gml", _REMARKS + r"(?:(?:Creator|Version).*\s*)*graph\s*\["),
    Format("a Pajek graph", "pajek", ".paj .pajek", _REMARKS + r"(?i:\*(?:vertices|network))\s"),
    Format("a LEDA graph", "leda", ".leda .gw .lgr", _REMARKS + r"LEDA\.GRAPH"),
    Format("graph6 or sparse6", "graph6", ".g6 .s6 .graph6 .sparse6", ">>(?:graph|sparse)6<<"),
    Format("an adjacency list", "adjlist", ".adjlist .multiline_adjlist", r"#.*\n+# GMT "),
    Format("JSON", "json", ".json .geojson .jsonl .ndjson", _JSON),
    Format("a TSPLIB file", "tsplib", "", _REMARKS + _TSPLIB),
    Format("binary DIMACS", "dimacs-binary", ".b"),
    Format("a DIMACS graph", "dimacs", "", _ANY_LINES + r"(?i:p[ \t]+(?:edges?|col|clq))[ \t]+\d"),
    Format("a METIS graph", "metis", ".metis"),
    Format("an hMETIS hypergraph", "hmetis", ".hgr .hmetis"),
    Format("a Toronto list of students", "stu", ".stu"),
    Format("an edge list", "edgelist"),
    Format("an adjacency matrix", "adjacency"),
    Format("delimited text", "csv"),
    Format("a QUBO, which the task qubo takes", "qubo", ".qubo .qs", _QUBO),
    Format("a Scotch graph (`gcv -is -oc` makes a METIS file of it)", None, ".grf", _SCOTCH),
    Format("a DIMACS file of another problem", None, ".cnf", _ANY_LINES + _OTHER_PROBLEM),
    Format("Graphviz DOT", None, ".dot .gv", _REMARKS + _DOT),
    Format("XML or HTML", None, ".xml .html .htm .kml .gpx", _MARKUP),
    Format("a LaTeX table", None, ".tex", r"\s*\\begin\{"),
    Format("a UCINET DL graph", None, ".dl", r"(?i)\s*dl[\s,]+n\s*="),
    Format("a GDF graph", None, ".gdf", r"\s*nodedef>"),
    Format("a VNA graph", None, ".vna", r"(?i)\s*\*(node|tie) data"),
    Format("an ARFF data set", None, ".arff", _REMARKS + "(?i:@relation)"),
    Format("a 3D mesh", None, ".ply .off .obj .stl", r"ply\n+format |OFF\n+\d+ \d+ \d+"),
    Format("a list of solved tours (x y ... output tour)", None, "", r"[-+.\de ]+ output \d"),
    Format("Trivial Graph Format", None, ".tgf"),
    Format("an LGL graph", None, ".lgl"),
    Format("a SIF graph", None, ".sif"),
    Format("a Harwell-Boeing matrix", None, ".hb .rb .rsa .rua .psa"),
    Format("a Toronto list of exam sizes, whose clashes are in the .stu file", None, ".crs"),
    Format("YAML", None, ".yaml .yml"),
    Format("a spreadsheet of another kind than .xlsx", None, ".xls .xlsb .ods .numbers"),
    Format("a pickle, which could run code", None, ".pkl .pickle .gpickle .pt .pth"),
    Format("an Arrow, ORC or HDF5 file", None, ".feather .arrow .orc .h5 .hdf5", "ARROW1|HDF\n"),
    Format("a MATLAB, R, SPSS or Stata file", None, ".mat .rds .rdata .sav .dta"),
    Format("a shapefile or a database", None, ".shp .gpkg .sqlite .db", "SQLite format"),
    Format("an archive other than .gz, .bz2, .xz or .zip", None, ".npz .tar .tgz .7z .zst"),
)


#: Text with these suffixes is a table or an edge list, however it is laid out.
_TABLE_SUFFIXES = ".csv .tsv .tab .psv .txt .text .dat .data .edges .edgelist .el .wel .ncol"
#: The start of these may look like another format's.
_MISLEADING = ".b .tar .xlsb .g6 .graph6"
_NAMED = {each.name: each for each in FORMATS if each.name}
_ALIASES = {"tsv": "csv", "jsonl": "json", "geojson": "json"}


def format_of(source: Source) -> Format:
    """Return the format to read `source` in; any text that is not known is delimited."""
    if asked := source.options.format:
        if (asked := _ALIASES.get(asked, asked)) not in _NAMED:
            raise ValueError(f"there is no format {asked!r}, only: {', '.join(sorted(_NAMED))}")
        return _NAMED[asked]
    found = [each for each in FORMATS if source.suffix in each.suffixes.split()]
    if source.suffix not in _MISLEADING.split():
        found[:0] = [f for f in FORMATS if f.signature and re.match(f.signature, source.opening)]
    if found and found[0].name is None:
        raise ValueError(f"it is {found[0].title}; that format is not read (see --format)")
    return found[0] if found else _NAMED["csv"]


def require_table_suffix(source: Source, doubt: str) -> None:
    """Refuse to guess at a layout, where neither the suffix nor the user vouches for a table."""
    options = source.options
    is_vouched_for = options.format or options.columns or options.header is not None
    if source.suffix not in ["", *_TABLE_SUFFIXES.split()] and not is_vouched_for:
        raise ValueError(
            f"{source.suffix} is no known suffix, and {doubt}; name the format, as with "
            "--format edgelist if every row is two vertices and perhaps a weight"
        )


_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "inf", "-inf", "infinity", "#n/a"}
_GROUPING = " '\u2019\xa0\u202f\u2009"
#: Cells that fit only one decimal mark, after which the others are not looked at.
_ENOUGH_VOTES = 100
UNIT = re.compile(r"\s*[$€£¥%]\s*")
ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?\s*")


class Typed(str):
    """The text of a number that its file holds as a number. No decimal mark changes it."""


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUPING}]\d{{3}})+)"
    size = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(
        rf"[-+\u2212\uff0d]?{size}|\({size}\)|{size}-"
    )  # accounts write -5 as (5) or 5-


_NUMBER = {".": _pattern(".\uff0e", ","), ",": _pattern(",", ".")}
_UNGROUPED = {a: str.maketrans("\u2212\uff0d\uff0e", "--.", b + _GROUPING) for a, b in (".,", ",.")}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell := cell.strip()) or _NUMBER[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def parse_number(cell: str, decimal: str) -> int | float | None:
    """Return the finite number in `cell`, or `None`."""
    decimal = "." if isinstance(cell, Typed) else decimal
    if not (cell := cell.strip()).removeprefix("-").replace(decimal, "", 1).isdecimal():
        if not _NUMBER[decimal].fullmatch(cell):
            return None
        cell = cell.translate(_UNGROUPED[decimal])
        cell = "-" + cell.strip("()-") if cell[-1] in ")-" else cell
    if not math.isfinite(number := float(cell.replace(",", "."))):
        return None
    return int(cell) if cell.lstrip("+-").isdigit() else number


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str | None) -> str:
    """Return the decimal mark of the (line, cell) pairs; `1,234` alone is refused as ambiguous."""
    votes, whole = {".": 0, ",": 0}, False
    unclear: dict[str, tuple[int, str]] = {}
    for line, cell in cells:
        marks = [mark for mark in votes if mark in cell and not isinstance(cell, Typed)]
        readings = [mark for mark in votes if marks and _NUMBER[mark].fullmatch(cell.strip())]
        if len(readings) == 1:
            votes[readings[0]] += 1
            if votes[readings[0]] == _ENOUGH_VOTES:
                break
        elif readings:
            unclear.setdefault(marks[0], (line, cell))
        whole = whole or (not marks and is_number(cell))
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # `1.234` is a decimal, unless it stands among whole numbers in a semicolon file.
    if doubt := unclear.get(",") or (unclear.get(".") if whole and delimiter == ";" else None):
        raise ValueError(
            f"line {doubt[0]}: {doubt[1]!r} is ambiguous, a decimal or a number in thousands; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    return "."
