"""TSPLIB files with coordinates."""

import re

import pandas as pd

from .records import warn
from .source import Source
from .table import MATRIX, Table

_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)\b[ \t]*:?(.*)$", re.M)
_POINTS = "NODE_COORD_SECTION"
_KNOWN = re.compile(r"NAME|COMMENT|TYPE|DIMENSION|EOF|TOUR_SECTION|(NODE_COORD|DISPLAY|EDGE)_\w+")
#: Keywords that make it another problem than the shortest tour through the points.
_CONDITION = re.compile(
    r"(?!NODE_COORD|DISPLAY_DATA|TOUR)\w+_SECTION|CAPACITY|VEHICLES|SALESMEN|DISTANCE|GTSP_SETS"
)


def read_tsplib(source: Source) -> Table:
    """Return the table of ids and coordinates as they are written, with the file's metric."""
    text = source.text
    marks = list(_KEYWORD.finditer(text))
    fields = {mark[1]: mark[2].strip() for mark in marks}
    if _POINTS not in fields:
        holds = MATRIX if "EDGE_WEIGHT_SECTION" in fields else f"no points, in a {_POINTS}"
        raise ValueError(f"this TSPLIB file holds {holds}")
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
    table = Table(pd.DataFrame(list(rows.values()), list(rows), dtype=object), header, "line")
    table.coordinates, table.metric = range(1, len(header)), fields.get("EDGE_WEIGHT_TYPE")
    conditions = [name for name in fields if _CONDITION.fullmatch(name)]
    if (kind := fields.get("TYPE") or "TSP").split()[0].upper() not in ("TSP", "STSP"):
        conditions.insert(0, f"TYPE {kind}")
    named = {mark[1] for mark in marks if ":" in mark[0] or mark[1].endswith("_SECTION")}
    if unknown := [name for name in named - {*conditions} if not _KNOWN.fullmatch(name)]:
        warn(f"unknown keywords, left out: {', '.join(sorted(unknown))}")
    table.conditions = conditions
    table.ids = [int(row[0]) for row in rows.values()]
    if len(set(table.ids)) < len(rows):
        table.ids = None
    return table
