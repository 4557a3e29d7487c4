"""The one reader of answers and labels: the files of `--start`, `--previous` and `--pinned`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.tables import WHOLE, plain
from . import output
from .output import ARRIVAL, OWN_PREFIX, PART, PLACE, ROUTE, SOURCE_COLUMNS, STOP, VEHICLE, as_text
from .parsing import find_layout
from .source import ReadOptions, Record, Source, parse_number
from .tables import cell_at, filled, load_json, read_table

#: The file and the number of an instance.
Key = tuple[str, int]
#: Where the files of TSPLIB and CVRPLIB list a route: any number that it has, and its stops.
_ROUTES = {
    ".tour": r"(?s)^\s*TOUR_SECTION\b():?(.*?)(?:-1|EOF|\Z)",
    ".sol": r"^\s*route\b[^\d:\n]*(\d{0,9}).*?:(.*)$",
}
#: The names of the two columns of pins or previous labels, the likeliest first.
_NODES = ("node", "vertex", "nodeid", "vertexid", "id", "row", "index", "name", "cell", "variable")
_LABELS = ("label", "part", "partition", "block", "side", "cluster", "district", "pin", "pinned")


@dataclass(frozen=True)
class Saved:
    """An answer in the file `path`: `routes` that list rows, or else a value for each row.

    Attributes:
        nodes, lines: the vertex that each row names, and the line on which it does.
        columns: the cells that a table has beside the answer, by `output.distinct` names.
        numbering: the suffix of the format whose `output.numbering` of the rows it follows.
        drivers: what says which vehicle drives each route, under the key that `start=` has for it.
    """

    path: Path
    by_row: Sequence[int | None] = ()
    routes: Sequence[Sequence[int | None]] | None = None
    nodes: Sequence[str] | None = None
    lines: Sequence[int] = ()
    columns: Mapping[tuple[str, int], Sequence[str]] | None = None
    numbering: str | None = None
    drivers: Mapping[str, Sequence[int | None]] | None = None

    def labels(self, record: Record, must_know: bool) -> dict[Any, int]:
        """Return the labels as `pinned=` or, unless names `must_know`, `previous=` takes them."""
        names, row_of = record.instance.get("nodes"), _row_of_name(record)
        if self.nodes is None:
            rows = self._rows(record, "; a row with no label needs a line with -1")
            nodes = [row if names is None else names[row] for row in rows.values()]
        else:
            nodes = [names[row_of[x]] if names and x in row_of else x for x in self.nodes]
            unknown = [i for i, x in enumerate(self.nodes) if x not in row_of and self._has(i)]
            if must_know and unknown:
                line = f", line {self.lines[unknown[0]]}," if self.lines else ""
                raise ValueError(
                    f"{self.path}{line} pins {self.nodes[unknown[0]]!r}, which is no vertex here; "
                    f"{len(unknown)} of its names {'are' if unknown[1:] else 'is'} unknown. Write "
                    f"them as the input does: {', '.join(map(repr, list(row_of)[:5]))}"
                )
        if record.kept is not None:
            element = {str(row): i for i, row in enumerate(record.kept)}
            nodes = [element.get(str(row), f"the skipped row {row}") for row in nodes]
        return {nodes[i]: label or 0 for i, label in enumerate(self.by_row) if self._has(i)}

    def _has(self, row: int) -> bool:
        return self.by_row[row] not in (None, -1)

    def start(self, record: Record, column: str) -> Any:
        """Return the answer, of the kind `column`, as `start=` takes it."""
        rows = self._rows(record)
        element = {row: i for i, row in enumerate(record.kept or range(record.row_count))}
        values = {rows[i]: value for i, value in enumerate(self.by_row) if self._has(i)}
        if column == "label":
            if missing := [row for row in element if row not in values]:
                raise ValueError(f"it gives no label for row {missing[0]}")
            return [values[row] for row in element]
        if self.routes is not None:
            if wrong := [number for route in self.routes for number in route if number not in rows]:
                raise ValueError(f"it lists {wrong[0]}, which the instance does not have")
            routes = [[rows[number] for number in route] for route in self.routes]
        elif column == "position":
            routes = [sorted(values, key=lambda row: (values[row], row))]
        elif set(values.values()) <= {0, 1}:
            routes = [[row for row, is_chosen in values.items() if is_chosen]]
        else:
            raise ValueError("a selection must be 0 or 1 in every row")
        if skipped := [row for route in routes for row in route if row not in element]:
            raise ValueError(f"it lists row {skipped[0]}, which was skipped")
        routes = [[element[row] for row in route] for route in routes]
        if self.drivers and column == STOP:
            return {"routes": routes, **self.drivers}
        return routes if column in (STOP, PLACE) else routes[0]

    def _rows(self, record: Record, advice: str = "") -> dict[Any, int]:
        """Return the instance's data row for each row, or number, of the saved answer."""
        rows: Sequence[int] = range(record.row_count)
        if self.nodes is not None and "nodes" in record.instance:
            row_of = _row_of_name(record)
            if strangers := [name for name in self.nodes if name not in row_of]:
                raise ValueError(f"it names {strangers[0]!r}, which the graph does not have")
            if absent := {*rows} - {*(rows := [row_of[name] for name in self.nodes])}:
                raise ValueError(f"it does not name {record.instance.nodes[min(absent)]!r}")
        if (self.by_row or self.routes is None) and len(self.by_row) != record.row_count:
            count = len(self.by_row)
            raise ValueError(f"{self.path} has {count} labels, not {record.row_count}{advice}")
        if self.columns and record.rows is not None and "nodes" not in record.instance:
            rows = _matched(self.columns, record)
        return output.numbering(record, self.numbering) if self.numbering else dict(enumerate(rows))


def _row_of_name(record: Record) -> dict[str, int]:
    """A name is also known with the apostrophe that `--output` may have put before it."""
    names = list(map(str, record.instance.get("nodes", range(record.row_count))))
    row_of = {as_text(name).strip(): row for row, name in enumerate(names)}
    return row_of | {name: row for row, name in enumerate(names)}


def read_labels(path: Path) -> Saved:
    """Return the one labelling in a file, which may leave rows out."""
    answers = list(_read(path, "label", is_partial=True).values())
    if len(answers) != 1:
        raise ValueError(f"{path} holds {len(answers)} answers, and one is needed")
    return answers[0]


class Starts:
    """The answers in `path`, of the kind `column`, for the instances `wanted`."""

    def __init__(self, path: Path, column: str, wanted: Sequence[tuple[Path, int, Record]]) -> None:
        output.check_fits(path, column, len(wanted))
        self.path, self.column, self._saved = path, column, _read(path, column)
        if len(wanted) == len(self._saved) == 1:
            self._saved = {(str(wanted[0][0]), wanted[0][1]): self._saved.popitem()[1]}
        if not any(self._find(file, number) for file, number, _ in wanted):
            raise ValueError(f"{path} holds no answer for {wanted[0][0]} or any other input")

    def answer(self, file: Path, number: int, record: Record) -> Any:
        """Return an instance's start as `solve` takes it, if the file holds one."""
        if (saved := self._find(file, number)) is None:
            return None
        try:
            return saved.start(record, self.column)
        except ValueError as error:
            raise ValueError(f"{self.path} does not fit it: {error}") from None

    def _find(self, file: Path, number: int) -> Saved | None:
        """A file is known by its path, or else by its name: the folder may have moved."""
        for name in (str(file), as_text(file)):
            if (name, number) in self._saved:
                return self._saved[name, number]
        keys = [key for key in self._saved if (Path(key[0]).name, key[1]) == (file.name, number)]
        return self._saved[keys[0]] if len(keys) == 1 else None


def _read(path: Path, column: str, is_partial: bool = False) -> dict[Key, Saved]:
    """Return the answers in any format that `--output` writes."""
    suffix, source = output.output_suffix(path), Source(path, ReadOptions())
    try:
        if suffix in (".json", ".jsonl"):
            return _from_json(Saved(path), load_json(source), column)
        if suffix in (".part", ".iperm"):
            return {("", 0): Saved(path, list(map(_whole, source.text.split())), numbering=suffix)}
        if suffix in _ROUTES:
            lines = re.findall(_ROUTES[suffix], source.text, re.M | re.I)
            if not (lines or (suffix == ".sol" and re.match(r"\s*Cost\b", source.text))):
                raise ValueError("it has no TOUR_SECTION, nor a line 'Route #1:'")
            routes = [list(map(_whole, line.split())) for _, line in lines]
            numbers = [int(number or place) for place, (number, _) in enumerate(lines, 1)]
            return {
                ("", 0): Saved(path, (), routes, numbering=suffix, drivers={"numbers": numbers})
            }
        return _from_table(source, column, is_partial)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _from_json(empty: Saved, objects: Any, column: str) -> dict[Key, Saved]:
    found, name = {}, {"label": "labels", STOP: "routes", PLACE: "parts"}.get(column, "indices")
    for each in objects if isinstance(objects, list) else [objects]:
        if not (isinstance(each, dict) and isinstance(each.get(name), list)):
            raise ValueError(f"expected objects with a list of {name}, as --output writes them")
        lists = each[name] if name in ("routes", "parts") else [each[name]]
        values = [list(map(_whole, own if isinstance(own, list) else [own])) for own in lists]
        saved = (
            replace(empty, by_row=values[0]) if name == "labels" else replace(empty, routes=values)
        )
        if column == STOP and isinstance(vehicles := each.get("vehicles"), list):
            saved = replace(saved, drivers={"vehicles": list(map(_whole, vehicles))})
        key = (str(each.get("file")), _whole(each.get("instance")) or 0)
        found[key] = replace(saved, nodes=each.get("nodes"))
    return found


def _from_table(source: Source, column: str, is_partial: bool) -> dict[Key, Saved]:
    """A table that `is_partial` may call its columns otherwise, or have no header."""
    if not is_partial:
        before = re.search(rf'([,;|\t])"?({OWN_PREFIX})*{column}\b', source.text, re.I)
        source.options = ReadOptions(delimiter=before[1] if before else None, comments=False)

    def named(row: Sequence[str], spellings: Sequence[str]) -> list[int]:
        names = [plain(cell.lower().replace(OWN_PREFIX, "")) for cell in row]
        return [c for x in spellings for c in reversed(range(len(row))) if names[c] == x][:1]

    def score(row: list[str], at: int) -> int:
        is_pin = is_partial and filled(row) == 2 and WHOLE.fullmatch(row[1])
        return 0 if is_pin else len(named(row, spellings)) * (1 + len(named(row, _NODES)))

    table, spellings = read_table(source), _LABELS if is_partial else [column]
    layout = find_layout(table, None, score)
    rows = list(table.rows(layout.body[0][0])) if layout.body else []
    header = layout.header or []
    width = filled(header) or min(max((filled(row) for _, row in rows), default=2), 2)
    own, node = named(header, spellings), named(header, _NODES if is_partial else ["node"])
    beside = {STOP: [ROUTE], PLACE: [PART]}.get(column, [])
    route = named(header, beside)
    if is_partial and width <= 2:  # what one column is not, the other is
        own = own or [0 if node == [1] else width - 1]
        node = [1 - own[0]] * (width == 2)
    if not own or (beside and not route):
        raise ValueError(
            f"it has no column {beside[0] if own else column!r}, as --output writes it"
        )

    groups: dict[Key, list[tuple[int, list[str]]]] = {} if rows else {("", 0): []}
    has_sources, labels = header[:2] == SOURCE_COLUMNS, dict[tuple[Key, str], str]()
    for line, row in rows:
        cells = [cell_at(row, c).strip() for c in range(max(width, len(header)))]
        key = (cells[0], _whole(cells[1]) or 0) if has_sources else ("", 0)
        label, name = cells[own[0]], cells[node[0]] if node and is_partial else f"line {line}"
        if filled(row) > len(cells) or not name or (label and not WHOLE.fullmatch(label)):
            raise ValueError(f"line {line}: expected a node and a whole number, found {row[:8]}")
        if label and _whole(first := labels.setdefault((key, name), label)) != _whole(label):
            raise ValueError(f"line {line}: {name!r} is pinned to both {first} and {label}")
        groups.setdefault(key, []).append((line, cells))
    names = output.distinct([name.strip().lower() for name in header])
    titles = [name for name, _ in names]
    wanted = [titles[own[0]].replace(STOP, x) for x in (VEHICLE, ARRIVAL)] if column == STOP else []
    vehicle = [titles.index(wanted[0])] if wanted and {*wanted} <= {*titles} else []
    others = [c for c in range(len(header)) if c not in own + route]

    def saved(lines: list[int], rows: list[list[str]]) -> Saved:
        routes = _routes(rows, route[0], own[0], column == PLACE) if route else None
        cells = [WHOLE.fullmatch(rows[each[0]][c]) for c in vehicle for each in routes or ()]
        return Saved(
            source.path,
            [_whole(row[own[0]]) for row in rows],
            routes,
            [row[node[0]] for row in rows] if node else None,
            lines,
            {names[c]: [row[c] for row in rows] for c in others},
            ".part" if width == 1 and not header else None,
            {"vehicles": [cell and int(cell[1]) for cell in cells]} if cells else None,
        )

    return {key: saved([x for x, _ in each], [x for _, x in each]) for key, each in groups.items()}


def _routes(rows: list[list[str]], route: int, stop: int, is_numbered: bool) -> list[list[int]]:
    """Return the rows of each route in order, given the columns of the route and of the stop.

    If it `is_numbered`, a route keeps its place in the list, though some before it are empty.
    """
    found: dict[str, list[tuple[int, int]]] = {}
    for number, row in enumerate(rows):
        if (place := _whole(row[stop])) is not None:
            found.setdefault(_plain(row[route]), []).append((place, number))
    if is_numbered:
        if wrong := [name for name in found if not name.isdigit() or len(name) > 6]:
            raise ValueError(f"a part must be a number from 0, found {wrong[0]!r}")
        found = {str(n): found.get(str(n), []) for n in range(max(map(int, found), default=0) + 1)}
    return [[number for _, number in sorted(stops)] for stops in found.values()]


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
    number = parse_number(text.replace(",", "."), ".")
    return text if number is None else f"{number + 0.0:.12g}"


def _whole(cell: Any) -> int | None:
    if cell is None or not str(cell).strip():
        return None
    if not (whole := WHOLE.fullmatch(str(cell))):
        raise ValueError(f"expected a whole number, found {str(cell)[:40]!r}")
    return int(whole[1])
