"""Tables by their names: which columns a task takes. Files and DataFrames pass through here."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from ..arrays import as_matrix
from .row_names import (
    RowNames,
    is_unnamed,
)
from .schema import Schema, argument_names, globe_order

Header = Sequence[str] | None

#: The `metric` under which the input is a matrix of costs, whose entries count as edges.
PRECOMPUTED = "precomputed"
MATRIX = "a matrix of distances, and coordinates are needed"
#: Rows from which a table's header and the kinds of its columns are judged.
HEAD = 200
WHOLE = re.compile(r"\s*(-?\d{1,20})(\.0*)?\s*")
#: The names of a column of loads, the likeliest first.
LOADS = ("demand", "demands", "load", "quantity", "qty", "weight", "parcels", "volume", "pallets")
WINDOWS = "time windows"
VEHICLES = "vehicles among the stops (--fleet takes a table of them)"
#: The role of a column that is not read, as the caller gives its argument or it says nothing.
REPLACED = ""
#: Columns that state a condition: a pattern of the words of their names, joined by blanks.
CONDITIONS = {
    WINDOWS: (
        r"(time)?(window|slot)s?(start|end)?|tw(start|end|early|late|open|close|\d)?|earliest|latest"
        r"|deadline|appointment|(ready|due|opens?|opening|closes?|closing) ?(time|date|hours?)?"
        r"|(start|end|begin|finish|from|to|min|max|arrival|delivery|visit) ?(time|hour)s?"
        r"|(time|hour|available|arrival|delivery|service) ?(from|to|start|end|begin|min|max)"
        r"|(business|working|delivery) hours|(deliver|delivery|arrive) by|(after|before|until)$"
        r"|^(start|end) (at|h|s|secs?|seconds|mins?|minutes?)$"
        r"|^(start|end|early|late|hours|availability)$"
    ),
    "demands": r"demands?",
    "pickups": (
        r"^(pick ?ups?|backhauls?)$"
        rf"|(pick ?up|backhaul|return) (id|node|index|sibling|time|kg|{'|'.join(LOADS)})"
    ),
    "breaks": r"breaks?|lunch",
    "release times": r"^release$|release (time|date|at)s?",
    "second trips": r"reloads?",
    VEHICLES: r"capacity|^vehicles$|(vehicle|truck|van) (type|class|size)|skills?",
    "an order of visits": r"precedence|predecessors?|successors?",
    "copies of an item": r"quantity|qty|copies|^(count|stock)$",
    "a second limit": r"weight\d?|volume|mass|capacity",
    "required items": r"required|mandatory",
}
#: A time of day, or a span of them, makes a column a time window whatever its name.
_CLOCK = re.compile(
    r"[\s-]*\d\d?(:\d\d(:\d\d)?\s*([ap]m|uhr)?|\s*[ap]m)\s*((-|\u2013|to|bis)\s*(\d.*)?)?", re.I
)
#: Words of a table that has a row for each pair of places.
_LEGS = {"origin", "destination", "from", "to", "source", "target", "distance", "duration"}
_HEIGHTS = ("z", "zcoord", "posz", "pointz")
#: What a matrix of distances has on its diagonal.
_NO_DISTANCE = re.compile(r"\s*(0*[.,]?0*(e[-+]0+)?|[-x]|inf|nan?|9{4,})\s*", re.I)
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.I)
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
#: Words that make a column an id, at either end of its name.
_ID_WORDS = {"id", "idx", "fid", "objectid", "unnamed"}
#: Words that also name measures, as in `Body Mass Index`: the values must bear them out.
_ID_HINTS = {"index", "no", "nr", "row", "key", "code"}
_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average"}


@dataclass(frozen=True)
class TableForm:
    """What a task asks of a table beyond its `column_names`. It is the task's `table_form`.

    Attributes:
        has_places: whether the rows are places with two coordinates, or with a `z` three.
        spellings: more names by which a header is known.
        find_arguments: gives the columns of per-row arguments by role, from the heading, the
            caller's arguments, the columns to choose among, and whether those were asked for.
        take_arguments: gives an instance the arguments in such columns.
        refuses: the `CONDITIONS` that the task cannot honour.
        check_roles: judges the names of the chosen columns.
    """

    has_places: bool = False
    spellings: Sequence[str] = ()
    find_arguments: Callable[..., dict[str, list[int]]] | None = None
    take_arguments: Callable[[Data, Mapping[str, pd.DataFrame]], None] | None = None
    refuses: Sequence[str] = ()
    check_roles: Callable[..., None] | None = None


@dataclass(frozen=True)
class Heading:
    """The top of a table: its `header`, and the first `cells` of each column as text.

    `numeric` lists the columns of mostly numbers, and `worded` those of dates or amounts.
    """

    header: Header
    cells: Sequence[Sequence[str]]
    numeric: Sequence[int]
    worded: Sequence[int] = ()


@dataclass(frozen=True)
class ChosenColumns:
    """The columns of the elements' `values`, and those of per-row arguments, by role."""

    values: list[int]
    arguments: dict[str, list[int]]
    notes: list[str] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)

    @property
    def beside(self) -> list[int]:
        return sorted(c for role, own in self.arguments.items() for c in own if role != REPLACED)

    @property
    def columns(self) -> list[int]:
        return [*self.values, *self.beside]


def form_of(task: Schema) -> TableForm:
    return getattr(task, "table_form", TableForm())


def words(name: str) -> list[str]:
    """Return a header cell's words in lower case, without a unit in brackets."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\S)\s*[(\[].*[)\]]", "", name))
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    return "".join(words(name))


def is_summary(row: Sequence[object]) -> bool:
    """Return whether a row starts as one of totals does."""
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


def choose_columns(
    task: Schema,
    heading: Heading,
    arguments: Mapping[str, Any],
    asked: str | Sequence[str | int] | None = None,
    coordinates: Sequence[int] = (),
) -> ChosenColumns:
    """Return the columns that are `asked` for, or the format's `coordinates`, or those so named."""
    form, header, count = form_of(task), heading.header, len(heading.cells)
    _refuse_distances(task, heading, asked is not None)
    guesses: list[str] | None = None
    if asked is not None:
        chosen = as_asked(asked, header, count)
        beside = argument_columns(task, heading, arguments, chosen, is_asked=True)
        values = [column for column in chosen if column not in flattened(beside)]
    else:
        among = [column for column in range(count) if column not in coordinates]
        beside = argument_columns(task, heading, arguments, among)
        values = list(coordinates) * (task.width != 1) or by_names(task.column_names, header)
        if not values:
            values, guesses = _guess(task, heading, flattened(beside))
        elif not coordinates:
            values += _heights(task, header or [], values, arguments.get("metric"))
        refuse_conditions(task, heading, ChosenColumns(values, beside))
        if header and form.check_roles:
            form.check_roles(*(header[column] for column in values))
    if form.find_arguments and len(values) < len(task.column_names):
        raise ValueError("--columns must list the coordinates and then the demand")
    if task.width not in (None, len(values)):
        raise ValueError(f"{task.name} takes {task.width} columns, found {len(values)}")
    chosen = ChosenColumns(values, beside).columns
    others = [c for c in sorted({*range(count)} - {*chosen}) if any(heading.cells[c])]
    notes = [f"columns {listed(chosen, header)}", *(guesses or [])]
    left_out = [f"left out: {listed(others, header)}"] if others else []
    shown = (notes, left_out) if guesses is None else (notes + left_out, [])
    return ChosenColumns(values, beside, *shown)


def argument_columns(
    task: Schema,
    heading: Heading,
    arguments: Mapping[str, Any],
    among: Sequence[int],
    is_asked: bool = False,
) -> dict[str, list[int]]:
    """Return those `among` the columns that give per-row arguments, by role."""
    find = form_of(task).find_arguments
    return find(heading, arguments, among, is_asked) if find else {}


def flattened(columns: Mapping[str, list[int]]) -> list[int]:
    return [column for own in columns.values() for column in own]


def beside_matrix(
    task: Schema, heading: Heading, arguments: Mapping[str, Any], labels: Iterable[Any]
) -> dict[str, list[int]]:
    """Return `argument_columns` of a matrix. A column that is named as a row is a place."""
    places = {_spelling(label).casefold() for label in labels}
    names = [_spelling(name).casefold() for name in heading.header or ()]
    among = [column for column, name in enumerate(names) if name not in places]
    return argument_columns(task, heading, arguments, among) if among else {}


def refuse_conditions(task: Schema, heading: Heading, choice: ChosenColumns) -> None:
    """Raise an error if a column that is not chosen states a condition that the task refuses."""
    header, used = heading.header, choice.columns
    unused = sorted({*range(len(heading.cells))} - {*used, *flattened(choice.arguments)})
    for kind in form_of(task).refuses:
        if found := [column for column in unused if states(kind, heading, column)]:
            names = ",".join(header[c] if header else str(c + 1) for c in used[:HEAD])
            raise ValueError(
                f"{task.name} does not support {kind}: column {listed(found, header)} would change "
                f'the problem; to solve without it, pass --columns "{names}"'
            )


def states(kind: str, heading: Heading, column: int) -> bool:
    """Return whether a column states that one of the `CONDITIONS`."""
    name = " ".join(words(heading.header[column])) if heading.header else ""
    cells = (
        [x for x in heading.cells[column] if any(map(str.isdigit, x))] if kind == WINDOWS else []
    )
    is_clock = 2 * sum(map(bool, map(_CLOCK.fullmatch, cells))) > len(cells)
    return is_clock or bool(re.search(rf"\b(?:{CONDITIONS[kind]})\b", name))


def _refuse_distances(task: Schema, heading: Heading, is_asked: bool) -> None:
    """A square table with nothing on its diagonal is no list of points."""
    header, side = heading.header or [], [cell.strip() for cell in heading.cells[0]]
    is_labelled = side == [name.strip() for name in header[1 : len(side) + 1]]
    columns = range(1, len(heading.cells)) if is_labelled else heading.numeric
    is_square = len(side) > 2 and (len(columns) == len(side) or len(columns) >= HEAD)
    diagonal = (heading.cells[column][row] for row, column in enumerate(columns[: len(side)]))
    are_numbered_points = side == ["0", "1", "2"] and not is_labelled
    if are_numbered_points or not (is_square and all(map(_NO_DISTANCE.fullmatch, diagonal))):
        return
    is_chosen = is_asked or by_names(task.column_names, header)
    if "metric" in task.optional_arguments and (is_labelled or not is_chosen):
        advice = '--metric precomputed, or metric="precomputed", reads it as one'
        raise ValueError(f"it is a matrix of distances; {advice}")
    if task.width == 2 and (is_labelled or not is_chosen):
        raise ValueError(f"it is {MATRIX}")
    if task.width is None and not is_chosen:
        message = "it looks like a matrix of distances, but each row is taken for a point"
        warnings.warn(message, stacklevel=1)


def _heights(task: Schema, header: Sequence[str], chosen: list[int], metric: Any) -> list[int]:
    """Return any `z` beside `x` and `y`. Beside degrees it is an altitude, and adds no length."""
    found = [column for column, name in enumerate(header) if plain(name) in _HEIGHTS][:1]
    if not found or len(chosen) != 2 or globe_order(header[column] for column in chosen):
        return []
    if form_of(task).has_places:
        return found if str(metric or "euclidean").endswith(("euclidean", "3D")) else []
    raise ValueError(
        f"{task.name} takes two coordinates, and column {listed(found, header)} is a third; "
        f"--columns {','.join(header[column] for column in chosen)} leaves it out"
    )


def _guess(task: Schema, heading: Heading, taken: Collection[int]) -> tuple[list[int], list[str]]:
    """Return the numeric columns if they are as many as the task takes, with notes."""
    header, has_places = heading.header, form_of(task).has_places
    legs = [c for c, name in enumerate(header or []) if c not in taken and _LEGS & {*words(name)}]
    if has_places and legs[1:]:
        raise ValueError(
            f"the columns {listed(legs, header)} describe legs, and no places; pivot the table "
            "into a square matrix for --metric precomputed, or name coordinates with --columns"
        )
    width = 2 if has_places else task.width
    numeric = {column: heading.cells[column] for column in heading.numeric if column not in taken}
    counting = [c for c, cells in numeric.items() if len(cells) > 2 and _steps(cells) == {1}]
    ids = [column for column in numeric if header and _is_id(header[column], numeric[column])]
    if width is not None and len(set(numeric) - set(ids) - set(counting)) == width:
        ids = sorted({*ids, *counting})
    usable = [column for column in numeric if column not in ids] or [*heading.worded] * (width == 1)
    if not (usable or ids or heading.worded):
        raise ValueError(f"no column holds numbers{' or ISO dates' * (width == 1)}")
    if not usable or width not in (None, len(usable)):
        are_halves = width and not header and usable == list(range(2 * width))
        raise ValueError(
            f"cannot tell which {width or 'numeric'} of the columns to use: the numeric ones are "
            f"{listed(usable, header)}{f', and ids are {listed(ids, header)}' if ids else ''}; "
            f"choose with --columns{' (or --decimal , for decimal commas)' if are_halves else ''}"
        )
    named = {by_name(spellings, header): place for place, spellings in enumerate(task.column_names)}
    if len(known := [column for column in usable if column in named]) == 1:
        usable.remove(known[0])
        usable.insert(named[known[0]], known[0])
    if width is None and heading.worded:
        message = f"column {listed(heading.worded, header)} holds dates or amounts, and is left out"
        warnings.warn(f"{message}; --columns takes it in", stacklevel=1)
    notes = ["used every numeric column"] if width is None else []
    if ids:
        notes.append(f"left out as ids: {listed(ids, header)}")
    if doubtful := [column for column in usable if column in counting and len(usable) > 1]:
        notes.append(f"column {listed(doubtful, header)} counts the rows like an id, but is used")
    return usable, notes


def square_columns(
    header: Header, sides: Iterable[Sequence[Any]], numeric: Sequence[int], rows: int
) -> tuple[list[int], list[Any] | None]:
    """Return a matrix's columns in the order of its rows, and any names that both have.

    Each of `sides` may name the rows. Of the `numeric` columns, one of totals is no part of it.
    """
    numeric = [c for c in numeric if not (header and is_summary(header[c : c + 1]))]
    if len(numeric) != rows:
        raise ValueError(f"a matrix is square, found {rows} rows of {len(numeric)} numbers")
    stranger = None
    for side, fold in product(sides, (str, str.casefold)) if header else ():
        top = [fold(_spelling(header[column])) for column in numeric] if header else []
        names = [fold(_spelling(name)) for name in side]
        if names == top:
            return numeric, list(side)
        if len(column_of := dict(zip(top, numeric))) == rows and column_of.keys() == {*names}:
            return [column_of[name] for name in names], list(side)
        if column_of.keys() & {*names}:
            stranger = next((x for x, name in zip(side, names) if name not in column_of), side[0])
    if stranger is not None:
        raise ValueError(f"the row {str(stranger)[:40]!r} has no single column of that name")
    return numeric, None


def _spelling(name: Any) -> str:
    """Return a name as it is after a trip through a text file or a column of floats."""
    return unicodedata.normalize("NFC", str(name)).strip().removesuffix(".0")


def table_instance(
    task: Schema,
    table: pd.DataFrame,
    header: Header,
    choice: ChosenColumns,
    is_matrix: bool = False,
) -> Data:
    """Return the chosen columns of `table` as `x` and as arguments, with the names of its rows."""
    noun = "the matrix" if is_matrix else task.noun
    values = stacked(table, choice.values, noun, is_matrix)
    if is_matrix and header:
        _refuse_shuffled(values)
    if not is_matrix and task.width not in (None, values.shape[1]):
        raise ValueError(f"{noun} must have shape [n, {task.width}], found {list(values.shape)}")
    instance = Data(x=torch.from_numpy(filled_matrix(values) if is_matrix else values))
    if header and not is_matrix and "metric" in argument_names(task):
        instance.globe = globe_order(header[column] for column in choice.values)
    take = form_of(task).take_arguments
    if take or task.part_options or not is_unnamed(table.index):
        unused = sorted({*range(table.shape[1])} - {*choice.columns})
        keys = [pd.Index(table.iloc[:, c], name=header[c] if header else "") for c in unused]
        keys += (
            [pd.Index([header[c].strip() for c in choice.values])] if header and is_matrix else []
        )
        instance.row_names = RowNames([table.index, *keys])
    if take:
        names = [name.strip() for name in header] if header else [""] * table.shape[1]
        named = table.set_axis(names[: table.shape[1]], axis=1)
        take(instance, {role: named.iloc[:, own] for role, own in choice.arguments.items() if role})
    return instance


def _refuse_shuffled(costs: np.ndarray) -> None:
    """One zero in each row and column, but not on the diagonal, shows that the axes disagree."""
    is_zero = costs == 0
    is_permutation = (is_zero.sum(0) == 1).all() and (is_zero.sum(1) == 1).all()
    if len(costs) > 2 and is_permutation and not is_zero.diagonal().all():
        raise ValueError(
            "the zeros of the matrix are off its diagonal, so its rows and columns seem to be in "
            "different orders; give both the same names"
        )


def stacked(table: pd.DataFrame, columns: Sequence[int], name: str, missing: bool) -> np.ndarray:
    """Return `[n, len(columns)]`, in which integers stay exact."""
    found = (_parsed(table.iloc[:, column]) for column in columns)
    return np.hstack([as_matrix(column, name, missing=missing) for column in found])


def _parsed(column: pd.Series) -> Any:
    """Return a column with any numbers that it holds as text parsed."""
    if column.dtype.kind != "O" or pd.api.types.infer_dtype(column) in _NUMBER_KINDS:
        return column
    try:
        return pd.to_numeric(column.astype(object))
    except (ValueError, TypeError) as error:
        raise ValueError(f"column {column.name} must hold numbers: {error}") from None


def filled_matrix(costs: np.ndarray) -> np.ndarray:
    """Return `costs` with no NaN: the diagonal is ignored, and one triangle stands for both."""
    if costs.dtype.kind != "f" or costs.shape != costs.T.shape or not np.isnan(costs).any():
        return costs
    np.fill_diagonal(costs, 0)
    is_empty, below = np.isnan(costs), np.tri(len(costs), k=-1, dtype=bool)
    if (is_empty == below).all() or (is_empty == below.T).all():
        return np.where(is_empty, costs.T, costs)
    return as_matrix(costs, "the matrix", finite=False)


def frame_heading(frame: pd.DataFrame) -> Heading:
    top = frame.iloc[: max(HEAD**2 // frame.shape[1], 3)].iloc[:HEAD].astype(object)
    cells = [list(map(str, column)) for column in top.where(top.notna(), "").to_numpy().T]
    kinds = [pd.api.types.infer_dtype(column) for _, column in frame.items()]
    numeric = [
        column
        for column, (kind, own) in enumerate(zip(kinds, cells))
        if kind in _NUMBER_KINDS or 2 * sum(map(bool, map(_NUMBER.fullmatch, own))) >= len(own)
    ]
    dated = [column for column, kind in enumerate(kinds) if kind in ("datetime64", "timedelta64")]
    return Heading(list(map(str, frame.columns)), cells, numeric, dated)


def frame_square(frame: pd.DataFrame, taken: Collection[int] = ()) -> tuple[list[int], Any]:
    """Return `square_columns` of a DataFrame, whose index or a column may name the rows."""
    heading = frame_heading(frame)
    numeric = [column for column in heading.numeric if column not in taken]
    if len(numeric) == len(frame) + 1 and is_unnamed(frame.index):  # the first holds the names
        numeric = numeric[1:]
    others = sorted({*range(frame.shape[1])} - {*numeric, *taken})
    sides = [frame.iloc[:, column].tolist() for column in others]
    # Numbers from 0 are names only where the other axis has the same ones.
    is_shared = {*map(str, frame.index)} <= {*map(str, frame.columns)}
    if is_shared or not (is_unnamed(frame.index) or is_unnamed(frame.columns)):
        sides.insert(len(sides) * is_unnamed(frame.index), frame.index.tolist())
    return square_columns(heading.header, sides, numeric, len(frame))


def frame_instance(
    task: Schema, frame: pd.DataFrame, arguments: Mapping[str, Any], is_matrix: bool
) -> Data:
    """Return the instance that the same table gives in a file."""
    heading = frame_heading(frame)
    header, width = heading.header, frame.shape[1]
    is_own_layout = width == task.width and (width == 1 or not task.column_names)
    try:
        if is_matrix:
            texts = (frame.iloc[:, c] for c in range(width) if c not in heading.numeric)
            beside = beside_matrix(task, heading, arguments, chain(frame.index, *texts))
            choice = ChosenColumns(frame_square(frame, flattened(beside))[0], beside)
            refuse_conditions(task, heading, choice)
        elif is_own_layout or not any(isinstance(name, str) for name in frame.columns):
            choice = ChosenColumns(list(range(width)), {})
        else:
            choice = choose_columns(task, heading, arguments)
    except ValueError as error:
        advice = " (of a DataFrame, select the columns, or pass .to_numpy())"
        raise ValueError(f"{error}{advice * ('--columns' in str(error))}") from None
    instance = table_instance(task, frame, header, choice, is_matrix)
    if is_summary([frame.index[-1], frame.iloc[-1, 0]]) and is_total(instance.x.numpy()):
        raise ValueError("the last row is a summary of the others; pass frame.iloc[:-1]")
    return instance


def is_total(values: np.ndarray) -> bool:
    """Return whether the last row of `[n, d]` adds up the others, wherever it is not NaN."""
    is_given = ~np.isnan(values[-1])
    sums = np.nan_to_num(values[:-1]).astype(np.float64).sum(0)
    return bool(is_given.any() and np.allclose(values[-1, is_given], sums[is_given], rtol=1e-3))
