"""The file of `--start`: answers in any format that `--output` writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import output
from .json_tables import load_json
from .numbers import WHOLE, parse
from .output import OWN_PREFIX, ROUTE, SOURCE_COLUMNS, STOP, as_text
from .records import ReadOptions, Record
from .source import Source, read_text
from .table import cell_at
from .table_files import named_rows

#: The file and the number of an instance.
Key = tuple[str, int]


@dataclass(frozen=True)
class _Saved:
    """An answer as a list of rows, or else as a value for each row; `nodes` names those rows.

    `columns` holds the cells that a table has beside the answer, by `output.distinct` names.
    `routes` stands for any other answer, as lists of rows.
    """

    indices: Sequence[int] | None = None
    by_row: Sequence[int | None] = ()
    nodes: Sequence[str] | None = None
    columns: Mapping[tuple[str, int], Sequence[str]] | None = None
    routes: Sequence[Sequence[int]] | None = None


class Starts:
    """The answers in `path`, of the kind `column`, for the instances `wanted`."""

    def __init__(self, path: Path, column: str, wanted: Sequence[tuple[Path, int, Record]]) -> None:
        self.path, self.column = path, column
        output.check_fits(path, column, len(wanted))
        try:
            self._saved = self._read(wanted[0][2])
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if len(wanted) == len(self._saved) == 1:
            self._saved = {(str(wanted[0][0]), wanted[0][1]): self._saved.popitem()[1]}
        if not any(self._find(file, number) for file, number, _ in wanted):
            raise ValueError(f"{path} holds no answer for {wanted[0][0]} or any other input")

    def answer(self, file: Path, number: int, record: Record) -> list[Any] | None:
        """Return an instance's start as `solve` takes it, if the file holds one."""
        if (saved := self._find(file, number)) is None:
            return None
        try:
            return self._placed(saved, record)
        except ValueError as error:
            raise ValueError(f"{self.path} does not fit it: {error}") from None

    def _find(self, file: Path, number: int) -> _Saved | None:
        """A file is known by its path, or else by its name: the folder may have moved."""
        for name in (str(file), as_text(file)):
            if (name, number) in self._saved:
                return self._saved[name, number]
        keys = [key for key in self._saved if (Path(key[0]).name, key[1]) == (file.name, number)]
        return self._saved[keys[0]] if len(keys) == 1 else None

    def _read(self, first: Record) -> dict[Key, _Saved]:
        suffix = output.output_suffix(self.path)
        if suffix in (".json", ".jsonl"):
            return _from_json(load_json(Source(self.path, ReadOptions())), self.column)
        if suffix == ".tour":
            return {("", 0): _from_tour(read_text(self.path), first)}
        if suffix == ".sol":
            return {("", 0): _from_sol(read_text(self.path), first)}
        if suffix == ".part":
            return {("", 0): _from_part(read_text(self.path), first)}
        if suffix not in output.SUFFIXES:
            raise ValueError(f"a start must end in one of {', '.join(output.SUFFIXES)}")
        return _from_table(self.path, self.column)

    def _placed(self, saved: _Saved, record: Record) -> list[Any]:
        rows = _rows_of(saved, record)
        element = {row: i for i, row in enumerate(record.kept or range(record.row_count))}
        if self.column == "label":
            labels = dict(zip(rows, saved.by_row))
            if missing := [row for row in element if labels[row] is None]:
                raise ValueError(f"it gives no label for row {missing[0]}")
            return [labels[row] or 0 for row in element]
        if saved.routes is not None:
            alone = (replace(saved, indices=route, routes=None) for route in saved.routes)
            return [self._listed(each, rows, element) for each in alone]
        return self._listed(saved, rows, element)

    def _listed(self, saved: _Saved, rows: Sequence[int], element: dict[int, int]) -> list[int]:
        if saved.indices is not None:
            if wrong := [index for index in saved.indices if not 0 <= index < len(rows)]:
                raise ValueError(f"it lists row {wrong[0]}, and there are {len(rows)} rows")
            listed = [rows[index] for index in saved.indices]
        elif self.column == "position":
            places = [(place, row) for row, place in zip(rows, saved.by_row) if place is not None]
            listed = [row for _, row in sorted(places)]
        elif set(saved.by_row) <= {0, 1, None}:
            listed = [row for row, chosen in zip(rows, saved.by_row) if chosen]
        else:
            raise ValueError("a selection must be 0 or 1 in every row")
        if skipped := [row for row in listed if row not in element]:
            raise ValueError(f"it lists row {skipped[0]}, which was skipped")
        return [element[row] for row in listed]


def _rows_of(saved: _Saved, record: Record) -> Sequence[int]:
    """Return the instance's data row for each row of the saved answer."""
    rows: Sequence[int] = range(record.row_count)
    if saved.nodes is not None and "nodes" in record.instance:
        names = list(map(str, record.instance.nodes))
        row_of = {as_text(name).strip(): row for row, name in enumerate(names)}
        row_of |= {name: row for row, name in enumerate(names)}
        if strangers := [name for name in saved.nodes if name not in row_of]:
            raise ValueError(f"it names {strangers[0]!r}, which the graph does not have")
        rows = [row_of[name] for name in saved.nodes]
        if absent := set(range(len(names))) - set(rows):
            raise ValueError(f"it does not name {names[min(absent)]!r}")
    if saved.indices is None and len(saved.by_row) != record.row_count:
        raise ValueError(f"it has {len(saved.by_row)} rows, not {record.row_count}")
    if saved.columns and record.rows is not None and "nodes" not in record.instance:
        return _matched(saved.columns, record)
    return rows


def _matched(saved: Mapping[tuple[str, int], Sequence[str]], record: Record) -> Sequence[int]:
    """Return the input's row for each saved one, by their cells: the table may have been sorted."""
    header, rows = output.table_of(record)
    names = output.distinct([as_text(name).strip().lower() for name, _ in header])
    pairs = [
        (list(map(_plain, saved[name])), [_plain(cell_at(row, column)) for row in rows])
        for column, name in enumerate(names)
        if name in saved
    ]
    if all(old == new for old, new in pairs):
        return range(len(rows))
    # A column that was edited since, such as moved coordinates, says nothing.
    unedited = [(old, new) for old, new in pairs if sorted(old) == sorted(new)]
    old_rows, new_rows = ([*zip(*(pair[side] for pair in unedited))] for side in (0, 1))
    is_telling = len(unedited) == len(pairs) or len(set(new_rows)) == len(rows)
    if not is_telling or sorted(old_rows) != sorted(new_rows):
        raise ValueError(
            "its rows are not those of the input; to match them by their places instead, keep "
            "only the answer's column"
        )
    places: dict[tuple[str, ...], list[int]] = {}
    for place, row in reversed(list(enumerate(new_rows))):
        places.setdefault(row, []).append(place)
    return [places[row].pop() for row in old_rows]


def _plain(cell: Any) -> str:
    """Return a cell in a form that saving it from a spreadsheet does not change."""
    text = as_text(cell).lstrip("'").strip()
    number = parse(text.replace(",", "."), ".")
    return text if number is None else f"{number + 0.0:.12g}"


def _whole(cell: Any) -> int | None:
    if cell is None or not str(cell).strip():
        return None
    if not (whole := WHOLE.fullmatch(str(cell))):
        raise ValueError(f"expected a whole number, found {str(cell)[:40]!r}")
    return int(whole[1])


def _from_json(objects: Any, column: str) -> dict[Key, _Saved]:
    found, name = {}, "labels" if column == "label" else "indices"
    for each in objects if isinstance(objects, list) else [objects]:
        if not (isinstance(each, dict) and isinstance(each.get(name), list)):
            raise ValueError(f"expected objects with a list of {name}, as --output writes them")
        values = list(map(_whole, each[name]))
        indices = None if name == "labels" else [value for value in values if value is not None]
        key = (str(each.get("file")), _whole(each.get("instance")) or 0)
        found[key] = _Saved(indices, values, each.get("nodes"))
    return found


def _from_table(path: Path, column: str) -> dict[Key, _Saved]:
    before = re.search(rf'([,;|\t])"?({OWN_PREFIX})*{column}\b', read_text(path), re.I)
    options = ReadOptions(delimiter=before[1] if before else None, comments=False)
    rows = [row for _, row in named_rows(path, options)]
    top = next((i for i, row in enumerate(rows) if _answers_in(row, column)), 0)
    header, *rows = rows[top:] or [[""]]
    own = _answers_in(header, column)
    if not own:
        raise ValueError(f"it has no column {column!r}, as --output writes it")
    if not (routes := _answers_in(header, ROUTE) * (column == STOP)) and column == STOP:
        raise ValueError(f"it has no column {ROUTE!r}, as --output writes it")
    source = len(SOURCE_COLUMNS) * (header[: len(SOURCE_COLUMNS)] == SOURCE_COLUMNS)
    names = output.distinct([name.strip().lower() for name in header])
    others = [column for column in range(len(header)) if column not in (own[-1], *routes[-1:])]
    groups: dict[Key, list[list[str]]] = {}
    for row in rows:
        key = (row[0], _whole(row[1]) or 0) if source else ("", 0)
        groups.setdefault(key, []).append(row + [""] * (len(header) - len(row)))
    return {
        key: _Saved(
            by_row=[_whole(row[own[-1]]) for row in group],
            nodes=[row[source].strip() for row in group] if names[source][0] == "node" else None,
            columns={names[c]: [row[c] for row in group] for c in others},
            routes=_routes(group, routes[-1], own[-1]) if routes else None,
        )
        for key, group in groups.items()
    }


def _routes(rows: list[list[str]], route: int, stop: int) -> list[list[int]]:
    """Return the rows of each route in order, given the columns of the route and of the stop."""
    found: dict[str, list[tuple[int, int]]] = {}
    for number, row in enumerate(rows):
        if (place := _whole(row[stop])) is not None:
            found.setdefault(_plain(row[route]), []).append((place, number))
    return [[number for _, number in sorted(stops)] for stops in found.values()]


def _from_sol(text: str, record: Record) -> _Saved:
    row_of: dict[int | None, int] = dict(enumerate(output.customer_rows(record), 1))
    lines = re.findall(r"^\s*route\b[^:\n]*:(.*)$", text, re.M | re.I)
    routes = [line.split() for line in lines]
    if strangers := [each for route in routes for each in route if _whole(each) not in row_of]:
        raise ValueError(f"it lists customer {strangers[0][:40]}, which the instance does not have")
    return _Saved([], routes=[[row_of[_whole(each)] for each in route] for route in routes])


def _answers_in(row: list[str], column: str) -> list[int]:
    """Return the cells of a header that name the answer's `column`."""
    return [i for i, x in enumerate(row) if x.strip().lower().replace(OWN_PREFIX, "") == column]


def labels_in_json(path: Path) -> Any:
    """Return the labels of the one answer in a file, by vertex if it names them."""
    answers = _from_json(load_json(Source(path, ReadOptions())), "label")
    if len(answers) != 1:
        raise ValueError(f"it holds {len(answers)} answers, and one is needed")
    (saved,) = answers.values()
    labels = [-1 if label is None else label for label in saved.by_row]
    return labels if saved.nodes is None else dict(zip(saved.nodes, labels))


def labels_in_lines(text: str, record: Record) -> Sequence[int | None]:
    """Return the label of each row, given the text of a `.part` file."""
    return _from_part(text, record).by_row


def _from_part(text: str, record: Record) -> _Saved:
    labels, order = list(map(_whole, text.split())), output.part_order(record)
    if len(labels) != len(order):
        raise ValueError(f"it has {len(labels)} labels, not {len(order)}")
    label_of = {row: None if label == -1 else label for row, label in zip(order, labels)}
    return _Saved(by_row=[label_of[row] for row in range(len(order))])


def _from_tour(text: str, record: Record) -> _Saved:
    if not (section := re.search(r"^\s*TOUR_SECTION\b:?(.*?)(?:-1|EOF|\Z)", text, re.M | re.S)):
        raise ValueError("a TSPLIB tour needs a TOUR_SECTION")
    row_of: dict[int | None, int] = {each: row for row, each in enumerate(output.tour_ids(record))}
    ids = list(map(_whole, section[1].split()))
    if strangers := [each for each in ids if each not in row_of]:
        raise ValueError(f"it lists node {strangers[0]}, which the instance does not have")
    return _Saved([row_of[each] for each in ids])
