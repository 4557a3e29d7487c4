"""Choosing a table's columns: as the user asks, by their names, or as the only numeric ones."""

import re
from collections.abc import Sequence

Header = Sequence[str] | None

_ID_WORDS = {"id", "idx", "index", "no", "nr", "row", "unnamed", "key", "fid", "objectid", "code"}


def words(name: str) -> list[str]:
    """Return a header cell's words in lower case, without a unit in brackets."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\S)\s*[(\[].*[)\]]", "", name))
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    return "".join(words(name))


def requested(columns: str | Sequence[str | int] | None) -> list[str | int]:
    if isinstance(columns, str):
        return [part.strip() for part in columns.split(",")]
    return list(columns or [])


def describe(column: int, header: Header) -> str:
    named = header is not None and header[column].strip()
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
            named = [
                i for i, name in enumerate(header or []) if form(name) == form(str(item)) != ""
            ]
            if named:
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
    for whole in (True, False):
        for spelling in spellings:
            named = [
                i
                for i, name in enumerate(header or [])
                if (plain(name) == spelling if whole else spelling in words(name))
            ]
            if len(named) > 1:
                raise ValueError(
                    f"the columns {listed(named, header)} could each be {spellings[0]}; "
                    "choose with --columns"
                )
            if named:
                return named[0]
    return None


def is_id_name(name: str) -> bool:
    found = words(name)
    return not found or found[0] in _ID_WORDS or found[-1] in _ID_WORDS


def choose(
    header: Header,
    numeric: list[int],
    counting: list[int],
    names: Sequence[Sequence[str]],
    width: int | None,
) -> tuple[list[int], list[str]]:
    """Return `width` columns (any number for `None`), and notes on the choice.

    `counting` lists the `numeric` columns that just count the rows.
    """
    named = [by_name(spellings, header) for spellings in names]
    known = [column for column in named if column is not None]
    if known and len(set(known)) == len(named):
        return known, []
    ids = [column for column in numeric if header and is_id_name(header[column])]
    if width is not None and len(set(numeric) - set(ids) - set(counting)) == width:
        ids = sorted({*ids, *counting})
    usable = [column for column in numeric if column not in ids]
    if not usable or width not in (None, len(usable)):
        raise ValueError(
            f"cannot tell which {width or 'numeric'} of the columns to use: the numeric ones are "
            f"{listed(usable, header)}{f', and ids are {listed(ids, header)}' if ids else ''}; "
            "choose with --columns (and --decimal , if commas are decimal marks)"
        )
    if len(known) == 1 and known[0] in usable:
        usable.remove(known[0])
        usable.insert(named.index(known[0]), known[0])
    notes = ["used every numeric column"] if width is None else []
    if ids:
        notes.append(f"left out as ids: {listed(ids, header)}")
    if doubtful := [column for column in usable if column in counting and len(usable) > 1]:
        notes.append(f"column {listed(doubtful, header)} counts the rows like an id, but is used")
    return usable, notes
