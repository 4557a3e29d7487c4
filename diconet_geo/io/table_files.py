"""The reader for each format that holds a table."""

from collections.abc import Callable
from pathlib import Path

from .delimited import Delimited
from .formats import format_of
from .json_tables import json_table, load_json
from .records import ReadOptions
from .source import Source
from .table import Row, Table
from .tsplib import read_tsplib
from .typed_tables import read_array, read_parquet, read_workbook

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


def named_rows(path: Path, options: ReadOptions) -> list[Row]:
    """Return the lines and cells of a table of names and labels; a header of its own is line 0."""
    table = read_table(Source.of(path, options))
    rows = list(table.rows())
    table.report([1])
    return [(0, table.header), *rows] if isinstance(table.header, list) else rows
