"""Times as people give them: numbers in any one unit, or clock times, which count in minutes."""

import datetime
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

#: What a time is: a plain number, a time of day or a length of time, or one with a date.
_NUMBER, _CLOCK, _DATED, _ZONED = range(4)
MINUTES_AN_HOUR = 60
_OF_DAY = re.compile(
    r"(\d\d?)(?:[:h]([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)? ?(?:([ap])\.? ?m\.?|h|uhr)?"
)
_WITH_DATE = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d?:\d\d.*")
_WITH_UNIT = re.compile(r"pt?\d.*|\d[\d.]* ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|sec)(?!o).*")
_NO_TIME = {"", "-", "\u2013", "na", "n/a", "nan", "nat", "none", "null", "any", "anytime"}
#: What stands between the ends of a window. A bare hyphen does only where there is no date.
_BETWEEN = re.compile(r"\s+(?:-|to|bis)\s+|\s*[\u2013\u2014]\s*|(?<=[\dZ])/(?=\d{4}-)")
#: A pair of Python's or JSON's, as it is written into a table.
_PAIR = re.compile(r"""[(\[]['"]?([^,'"]*)['"]?, ?['"]?([^,'"]*)['"]?[)\]]""")
_UNITS = {r"h|hrs?|hours?": 60.0, r"mins?|minutes?": 1.0, r"s|secs?|seconds?": 1 / 60}


@dataclass(frozen=True)
class Times:
    """Times that have been read, but are not yet in one unit.

    Attributes:
        values: plain numbers as they were, NaN for none, and all others in seconds.
        kinds: what each is.
        zone: that of the first time with a zone.
        unit: the minutes in a plain number, should other times be clock times.
    """

    values: np.ndarray
    kinds: np.ndarray
    zone: datetime.tzinfo | None = None
    unit: float = 1.0

    @property
    def has_clock(self) -> bool:
        return bool(self.kinds.any())

    @property
    def has_numbers(self) -> bool:
        """Whether any depends on the unit, as 0 and infinity do not."""
        numbers = self.values[self.kinds == _NUMBER]
        return bool(numbers[np.isfinite(numbers)].any())


def unit_of(name: Any) -> float | None:
    """Return the minutes in the unit that a column's name ends in, such as `service (h)`."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(name))[1:]
    last = found[-1].lower() if found else ""
    return next((size for unit, size in _UNITS.items() if re.fullmatch(unit, last)), None)


def as_times(value: Any, name: str, unit: float | None = None) -> Times:
    """Return numbers, `08:30`, `5 min`, or the times of `datetime` and pandas, in any shape."""
    cells, unit = _cells(value), unit or 1.0
    if cells.dtype.kind in "iuf":
        return Times(
            cells.astype(np.float64, order="C"), np.zeros(cells.shape, np.int8), None, unit
        )
    if cells.dtype.kind in "mM":
        is_dated = cells.dtype.kind == "M"
        seconds = (cells - np.datetime64(0, "s") if is_dated else cells) / np.timedelta64(1, "s")
        return Times(seconds, np.int8(_DATED if is_dated else _CLOCK) * ~np.isnan(seconds))
    values, kinds, zone = np.empty(cells.size), np.empty(cells.size, np.int8), None
    from_text = cache(_from_text)
    for place, cell in enumerate(cells.flat):
        try:
            values[place], kinds[place], own = (from_text if isinstance(cell, str) else _time)(cell)
        except (TypeError, ValueError, OverflowError):
            where = f" in row {place // (cells.size // len(cells))}" if cells.ndim else ""
            raise ValueError(
                f"{name} must be numbers, or times such as 08:30 or 2030-05-17 08:30, "
                f"found {cell!r:.60}{where}"
            ) from None
        zone = zone or own
    return Times(values.reshape(cells.shape), kinds.reshape(cells.shape), zone, unit)


def as_windows(value: Any, name: str) -> Times:
    """Return `[n, 2]` from pairs of times, or from texts such as `08:00-12:00`. `None` is open."""
    cells = _cells(value)
    if cells.dtype.kind == "O" and cells.shape[1:] in ((), (1,)) and cells.ndim:
        pairs = [ends_of(cell) for cell in cells.flat]
        if None in pairs:
            row = pairs.index(None)
            raise ValueError(
                f"{name} must give one window a row, as two times or as 08:00-12:00, "
                f"found {cells.flat[row]!r:.60} in row {row}"
            )
        cells = _cells(pairs)
    if cells.shape[1:] != (2,):
        raise ValueError(f"{name} must have shape [n, 2], found {list(cells.shape)}")
    return as_times(cells, name)


def ends_of(window: Any) -> tuple[Any, Any] | None:
    """Return the two ends of one window, or `None` if it is not one."""
    if isinstance(window, pd.Interval):
        return window.left, window.right
    if isinstance(window, str):
        if (text := window.strip()).lower() in _NO_TIME:
            return None, None
        if pair := _PAIR.fullmatch(text):
            return pair[1], pair[2]
        ends = _BETWEEN.split(text) if _BETWEEN.search(text) else text.split("-")
    elif np.ndim(cells := _cells(window)) == 0:
        return (None, None) if pd.isna(window) is True else None
    else:
        ends = list(cells)
    return (ends[0], ends[1]) if len(ends) == 2 else None


def _cells(value: Any) -> np.ndarray:
    """Return an array of numbers or of NumPy's times if that loses nothing, or else of objects."""
    if isinstance(value, Tensor):
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    if np.ma.is_masked(value):
        return np.array(value.tolist(), object)
    try:
        cells = np.asarray(value)
    except ValueError:  # rows of unequal length
        return np.fromiter(value, object)
    return cells if cells.dtype.kind in "iufmM" else np.asarray(value, object)


def _time(cell: Any) -> tuple[float, int, datetime.tzinfo | None]:
    if cell is None or pd.isna(cell) is True:
        return math.nan, _NUMBER, None
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds(), _CLOCK, None
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return float(cell), _NUMBER, None
    if isinstance(cell, datetime.time):
        return (
            3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6,
            _CLOCK,
            None,
        )
    if not isinstance(cell, datetime.datetime | np.datetime64):
        raise TypeError
    moment = pd.Timestamp(cell)
    return moment.timestamp(), _ZONED if moment.tzinfo else _DATED, moment.tzinfo


def _from_text(cell: str) -> tuple[float, int, datetime.tzinfo | None]:
    text = " ".join(cell.lower().split())
    if text in _NO_TIME:
        return _time(None)
    with suppress(ValueError):
        return _time(float(text))
    if found := _OF_DAY.fullmatch(text):
        hours, minutes, seconds = (float(each or 0) for each in found.groups()[:3])
        if found[4] and hours > 12:
            raise ValueError
        hours = hours % 12 + 12 * (found[4] == "p") if found[4] else hours
        return 3600 * hours + 60 * minutes + seconds, _CLOCK, None
    if _WITH_DATE.fullmatch(text):
        return _time(pd.Timestamp(text.upper()))
    if not _WITH_UNIT.fullmatch(text.replace("second", "sec")) or "-" in text:
        raise ValueError
    return _time(pd.Timedelta(text.upper() if text[0] == "p" else text))


@dataclass(frozen=True)
class Clock:
    """The unit of an instance's times.

    If it `is_used`, times are minutes after midnight: after `midnight`, where they have dates.
    Otherwise they are plain numbers, in a unit that only the user knows.
    """

    is_used: bool = False
    midnight: pd.Timestamp | None = None

    @classmethod
    def of(cls, moments: Mapping[str, Times], lengths: Mapping[str, Times]) -> "Clock":
        """Return the clock of some named times. Beside clock times, plain `lengths` are minutes."""
        clocked = [name for name, times in {**moments, **lengths}.items() if times.has_clock]
        if not clocked:
            return cls()
        if plain := [name for name, times in moments.items() if times.has_numbers]:
            raise ValueError(
                f"there are clock times in {clocked[0]} and plain numbers in {plain[0]}, whose "
                "unit is unknown; write all as 08:30, or all as numbers in one unit"
            )
        if wrong := [name for name, times in lengths.items() if (times.kinds >= _DATED).any()]:
            raise ValueError(f"{wrong[0]} must be a length of time, found a date")
        dated = [times.values[times.kinds >= _DATED] for times in moments.values()]
        if not any(map(len, dated)):
            return cls(True)
        zone = next((times.zone for times in moments.values() if times.zone), None)
        if zone and any((times.kinds == _DATED).any() for times in moments.values()):
            raise ValueError("some times have a time zone and some have none; give all or none one")
        return cls(True, pd.Timestamp(np.concatenate(dated).min(), unit="s", tz=zone).normalize())

    def numbers(self, times: Times) -> np.ndarray:
        """Return `times` in this unit."""
        if not self.is_used:
            return times.values
        origin = 0 if self.midnight is None else self.midnight.timestamp()
        seconds = times.values - origin * (times.kinds >= _DATED)
        minutes = np.where(times.kinds == _NUMBER, times.values * times.unit, seconds / 60)
        return np.asarray(minutes, order="C")

    def moment(self, time: float) -> str:
        """Return a time as the user would write it. Seconds are shown only if there are any."""
        if not (self.is_used and math.isfinite(time)):
            return f"{time:.12g}"
        minutes, seconds = divmod(round(60 * time), 60)
        rest = f":{seconds:02}" * bool(seconds)
        if self.midnight is None:
            return f"{minutes // 60:02}:{minutes % 60:02}{rest}"
        return f"{self.midnight + pd.Timedelta(minutes=minutes):%Y-%m-%d %H:%M}{rest}"

    def length(self, time: float) -> str:
        """Return a length of time, with its unit if that is known."""
        return f"{time:.10g}" + " minutes" * self.is_used
