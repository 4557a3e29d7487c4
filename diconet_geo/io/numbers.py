"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "inf", "-inf", "infinity", "#n/a"}
_GROUPING = " '\u2019\xa0\u202f\u2009"
#: Cells that fit only one decimal mark, after which the others are not looked at.
_ENOUGH_VOTES = 100
WHOLE = re.compile(r"\s*(-?\d{1,20})(\.0*)?\s*")
UNIT = re.compile(r"\s*[$€£¥%]\s*")
ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?\s*")


class Typed(str):
    """The text of a number that its file holds as a number. No decimal mark changes it."""


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUPING}]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_UNGROUPED = {a: str.maketrans("\u2212", "-", b + _GROUPING) for a, b in (".,", ",.")}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell := cell.strip()) or _NUMBER[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def parse(cell: str, decimal: str) -> int | float | None:
    """Return the finite number in `cell`, or `None`."""
    decimal = "." if isinstance(cell, Typed) else decimal
    if not (cell := cell.strip()).removeprefix("-").replace(decimal, "", 1).isdecimal():
        if not _NUMBER[decimal].fullmatch(cell):
            return None
        cell = cell.translate(_UNGROUPED[decimal])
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
