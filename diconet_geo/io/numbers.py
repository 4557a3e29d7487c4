"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "inf", "-inf", "infinity", "#n/a"}


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019\xa0\u202f\u2009]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER.values())


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def parse(cell: str, decimal: str) -> int | float | None:
    """Return the finite number in `cell`, or `None`."""
    if not _NUMBER[decimal].fullmatch(cell := cell.strip()):
        return None
    plain = re.sub(rf"[^-+\deE{decimal}]", "", cell.replace("\u2212", "-")).replace(",", ".")
    if not math.isfinite(number := float(plain)):
        return None
    return int(plain) if plain.lstrip("+-").isdigit() else number


def parse_plain(cells: Sequence[str]) -> np.ndarray | None:
    """Return a column of plain finite numbers quickly, or `None` if any cell needs more care."""
    if "_" in "".join(cells):
        return None
    for kind, dtype in ((int, np.int64), (float, np.float64)):
        try:
            column = np.fromiter(map(kind, cells), dtype, len(cells))
        except ValueError:
            continue
        except OverflowError:
            return None
        return column if np.isfinite(column).all() else None
    return None


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str | None) -> str:
    """Return the decimal mark of the (line, cell) pairs; `1,234` alone is refused as ambiguous."""
    votes, whole = {".": 0, ",": 0}, False
    unclear: dict[str, tuple[int, str]] = {}
    for line, cell in cells:
        readings = [mark for mark in votes if _NUMBER[mark].fullmatch(cell.strip())]
        marks = [mark for mark in votes if mark in cell]
        if len(readings) == 1:
            votes[readings[0]] += 1
            if votes[readings[0]] == 100:
                break
        elif readings and marks:
            unclear.setdefault(marks[0], (line, cell))
        else:
            whole |= bool(readings)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # `1.234` is a decimal, unless it stands among whole numbers in a semicolon file.
    doubt = unclear.get(",") or (unclear.get(".") if whole and delimiter == ";" else None)
    if doubt:
        raise ValueError(
            f"line {doubt[0]}: {doubt[1]!r} is ambiguous, a decimal or a number in thousands; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    return "."
