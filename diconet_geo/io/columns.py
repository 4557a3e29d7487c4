"""Choosing a table's columns: as the user asks, by their names, or as the only numeric ones."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, product

from .numbers import WHOLE
from .records import Record

Header = Sequence[str] | None

#: Words that make a column an id, at either end of its name.
_ID_WORDS = {"id", "idx", "fid", "objectid", "unnamed"}
#: Words that also name measures, as in `Body Mass Index`: the values must bear them out.
_ID_HINTS = {"index", "no", "nr", "row", "key", "code"}
_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average"}


def words(name: str) -> list[str]:
    """Return a header cell's words in lower case, without a unit in brackets."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\S)\s*[(\[].*[)\]]", "", name))
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    return "".join(words(name))


def is_summary(row: Sequence[object]) -> bool:
    return any(plain(str(cell)) in _TOTALS for cell in row[:2])


def requested(columns: str | Sequence[str | int] | None) -> list[str | int]:
    if isinstance(columns, str):
        return [part.strip() for part in columns.split(",")]
    return list(columns or [])


def describe(column: int, header: Header) -> str:
    named = header and header[column].strip()
    return f"{column + 1} ({named})" if named else str(column + 1)


def listed(columns: Sequence[int], header: Header) -> str:
    if len(columns) > 8 and list(columns) == list(range(columns[0], columns[-1] + 1)):
        return f"{describe(columns[0], header)} to {describe(columns[-1], header)}"
    return ", ".join(describe(column, header) for column in columns) or "none"


def as_asked(columns: str | Sequence[str | int], header: Header, width: int) -> list[int]:
    """Return the 0-based columns for names, 1-based numbers and ranges."""
    found: list[int] = []
    for item in requested(columns):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", str(item))
        if span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= width:
            found += range(int(span[1]) - 1, int(span[2] or span[1]))
            continue
        for form in (str.strip, str.casefold, plain):
            wanted = form(str(item))
            if named := [i for i, name in enumerate(header or []) if form(name) == wanted != ""]:
                break
        if len(named) != 1:
            raise ValueError(
                f"there is {'more than one' if named else 'no'} column {item!r}; "
                f"the columns are {listed(range(width), header)}"
            )
        found += named
    if len(set(found)) < len(found) or not found:
        raise ValueError(f"columns must name different columns, found {columns!r}")
    return found


def by_name(spellings: Sequence[str], header: Header) -> int | None:
    """Return the column with the first of `spellings` as its name, or else as one of its words."""
    whole_names = [[plain(name)] for name in header or []]
    for forms, spelling in product([whole_names, list(map(words, header or []))], spellings):
        if len(named := [i for i, form in enumerate(forms) if spelling in form]) > 1:
            doubt = f"the columns {listed(named, header)} could each be {spellings[0]}"
            raise ValueError(f"{doubt}; choose with --columns")
        if named:
            return named[0]
    return None


def by_names(names: Sequence[Sequence[str]], header: Header) -> list[int]:
    """Return the columns that have the `names`, if they all are there."""
    named = [column for each in names if (column := by_name(each, header)) is not None]
    return named if len(set(named)) == len(names) else []


def _steps(cells: Sequence[str]) -> set[int] | None:
    """Return the differences between the rows of a column of whole numbers."""
    found = [WHOLE.fullmatch(cell) for cell in cells if cell.strip()]
    whole = [int(each[1]) for each in found if each]
    return {b - a for a, b in pairwise(whole)} if len(whole) == len(found) else None


def _is_id(name: str, cells: Sequence[str]) -> bool:
    found, steps = words(name), _steps(cells)
    if not found or {found[0], found[-1]} & _ID_WORDS:
        return True
    if steps is None or "of" in found or re.search(r"\S\s*[(\[]", name):  # a count, or a unit
        return False
    if found[-1] in _ID_HINTS and (len(found) == 1 or found[-1] != "index"):
        return True
    return bool({found[0], found[-1]} & _ID_HINTS) and min(steps, default=1) > 0


def guess(
    header: Header,
    numeric: Mapping[int, Sequence[str]],
    worded: Sequence[int],
    names: Sequence[Sequence[str]],
    width: int | None,
) -> tuple[list[int], list[int], list[str]]:
    """Return `width` columns (any number for `None`), the ids, and notes on the choice.

    `numeric` holds the first cells of each column of numbers; `worded` lists dates and amounts.
    """
    counting = [c for c, cells in numeric.items() if len(cells) > 2 and _steps(cells) == {1}]
    ids = [column for column in numeric if header and _is_id(header[column], numeric[column])]
    if width is not None and len(set(numeric) - set(ids) - set(counting)) == width:
        ids = sorted({*ids, *counting})
    usable = [column for column in numeric if column not in ids] or [*worded] * (width == 1)
    if not (usable or ids or worded):
        raise ValueError(f"no column holds numbers{' or ISO dates' * (width == 1)}")
    if not usable or width not in (None, len(usable)):
        are_halves = width and not header and usable == list(range(2 * width))
        raise ValueError(
            f"cannot tell which {width or 'numeric'} of the columns to use: the numeric ones are "
            f"{listed(usable, header)}{f', and ids are {listed(ids, header)}' if ids else ''}; "
            f"choose with --columns{' (or --decimal , for decimal commas)' if are_halves else ''}"
        )
    named = {by_name(spellings, header): place for place, spellings in enumerate(names)}
    if len(known := [column for column in usable if column in named]) == 1:
        usable.remove(known[0])
        usable.insert(named[known[0]], known[0])
    notes = ["used every numeric column"] if width is None else []
    if ids:
        notes.append(f"left out as ids: {listed(ids, header)}")
    if doubtful := [column for column in usable if column in counting and len(usable) > 1]:
        notes.append(f"column {listed(doubtful, header)} counts the rows like an id, but is used")
    return usable, ids, notes


def refuse_conditions(record: Record, conditions: Collection[str]) -> None:
    """Raise an error if an unused column is named as one of the task's unsupported `conditions`."""
    header = record.header or []
    unused = [column for column, name in enumerate(header) if name not in record.columns]
    if found := [column for column in unused if plain(header[column]) in conditions]:
        raise ValueError(
            f"column {listed(found, header)} would change the problem, and is not supported; "
            f'to solve without it, pass --columns "{",".join(record.columns)}"'
        )
