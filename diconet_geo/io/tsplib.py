"""TSPLIB's layout, which CVRPLIB's files have too: keywords, and sections of numbers."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ..data.instances import limit_matrix
from .records import Row, warn
from .source import Source
from .table import MATRIX, Table

_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)\b[ \t]*:?(.*)$", re.M)
POINTS, WEIGHTS = "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION"
_KNOWN = re.compile(r"NAME|COMMENT|TYPE|DIMENSION|EOF|TOUR_SECTION|(NODE_COORD|DISPLAY|EDGE)_\w+")
#: Keywords that make it another problem than the shortest tour through the points.
_CONDITION = re.compile(
    r"(?!NODE_COORD|DISPLAY_DATA|TOUR)\w+_SECTION|SALESMEN|GTSP_SETS"
    r"|\w*(CAPACITY|VEHICLES|DISTANCE|DURATION|SERVICE_TIME|TIME_WINDOW|DEPOTS)\w*"
)
#: Whether each triangular format lists the upper triangle row by row, or else the lower one.
_IS_UPPER = {"UPPER_ROW": True, "LOWER_COL": True, "LOWER_ROW": False, "UPPER_COL": False}


class Sections:
    """A file's `fields`: each keyword with the rest of its line."""

    def __init__(self, source: Source) -> None:
        self._text, self._limits = source.text, source.limits
        self._marks = list(_KEYWORD.finditer(self._text))
        self.fields: dict[str, str] = {}
        for mark in self._marks:
            name, value = mark[1], mark[2].strip()
            is_decisive = name.endswith("_SECTION") or name in ("CAPACITY", "VEHICLES")
            if is_decisive and name in self.fields:
                raise ValueError(f"{name} is given twice")
            self.fields[name] = value

    def _span(self, name: str) -> tuple[int, int | None]:
        if name not in self.fields:
            raise ValueError(f"it has no {name}")
        place = [mark[1] for mark in self._marks].index(name)
        later = self._marks[place + 1 :]
        return self._marks[place].start(2), later[0].start() if later else None

    def rows(self, name: str) -> list[Row]:
        """Return the words of each line of a section."""
        start, end = self._span(name)
        lines = enumerate(self._text[start:end].split("\n"), self._text.count("\n", 0, start) + 1)
        return [(number, line.split()) for number, line in lines if line.strip()]

    def conditions(self, kinds: Collection[str] = ("TSP", "STSP")) -> list[str]:
        """Return the keywords that ask more of a tour than to be short; a TYPE not of `kinds`."""
        found = [name for name in self.fields if _CONDITION.fullmatch(name)]
        if (kind := self.fields.get("TYPE")) and kind.split()[0].upper() not in kinds:
            found.insert(0, f"TYPE {kind}")
        return found

    def warn_of_unknown(self) -> None:
        named = {mark[1] for mark in self._marks if ":" in mark[0] or mark[1].endswith("_SECTION")}
        if unknown := [x for x in named if not (_KNOWN.fullmatch(x) or _CONDITION.fullmatch(x))]:
            warn(f"unknown keywords, left out: {', '.join(sorted(unknown))}")

    def matrix(self) -> np.ndarray:
        """Return the `[n, n]` costs of an EXPLICIT file."""
        size, layout = self.fields.get("DIMENSION", ""), self.fields.get("EDGE_WEIGHT_FORMAT", "")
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
        start, end = self._span(WEIGHTS)
        try:
            lines = self._text[start:end].split("\n")
            values = np.concatenate([np.array(line.split(), np.float64) for line in lines])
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
    table.coordinates, table.metric = range(1, len(header)), fields.get("EDGE_WEIGHT_TYPE")
    sections.warn_of_unknown()
    table.conditions = sections.conditions()
    table.ids = [int(row[0]) for row in rows.values()]
    if len(set(table.ids)) < len(rows):
        table.ids = None
    return table
