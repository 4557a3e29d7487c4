"""TSPLIB files with coordinates."""

import re

import pandas as pd

from .records import warn
from .source import Source
from .table import Table

_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)\b[ \t]*:?(.*)$", re.M)
_POINTS = "NODE_COORD_SECTION"


def read_tsplib(source: Source) -> Table:
    """Return the table of ids and coordinates as they are written, with the file's metric."""
    text = source.text
    marks = list(_KEYWORD.finditer(text))
    fields = {mark[1]: mark[2].strip() for mark in marks}
    if _POINTS not in fields:
        holds = "a matrix of distances" if "EDGE_WEIGHT_SECTION" in fields else "no points"
        raise ValueError(f"this TSPLIB file holds {holds}, and no {_POINTS}")
    place = [mark[1] for mark in marks].index(_POINTS)
    start, end = marks[place].end(), marks[place + 1].start() if marks[place + 1 :] else None
    lines = enumerate(text[start:end].split("\n"), text.count("\n", 0, start) + 1)
    rows = {number: line.split() for number, line in lines if line.strip()}
    if fields.get("DIMENSION", str(len(rows))).lstrip("0") != str(len(rows)):
        raise ValueError(f"DIMENSION is {fields.get('DIMENSION')}, but {len(rows)} points follow")
    header = ["id", *("xyz" if len(next(iter(rows.values()))) > 3 else "xy")]
    for number, row in rows.items():
        if len(row) != len(header) or not row[0].isdecimal():
            raise ValueError(f"line {number}: expected {' '.join(header)}, found {row[:8]}")
    if others := [name for name in fields if name.endswith("_SECTION") and name != _POINTS]:
        warn(f"left out: {', '.join(others)}")
    table = Table(pd.DataFrame(list(rows.values()), list(rows), dtype=object), header, "line")
    table.coordinates, table.metric = range(1, len(header)), fields.get("EDGE_WEIGHT_TYPE")
    table.ids = [int(row[0]) for row in rows.values()]
    if len(set(table.ids)) < len(rows):
        table.ids = None
    return table
