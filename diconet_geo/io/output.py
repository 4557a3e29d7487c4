"""Answers as JSON, as the user's own rows with the answer, and as METIS, TSPLIB or CVRPLIB."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..data.tables import HEAD
from ..solver.engine import has_routes
from ..solver.solution import Solution
from .source import UNIT, Dialect, Record, is_number

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".part", ".tour", ".sol", ".iperm")
#: The columns that say whose answer a row is, in a table of several instances.
SOURCE_COLUMNS = ["file", "instance"]
#: The columns of an answer that is routes, and those that a fleet or times add.
ROUTE, STOP = "route", "stop"
VEHICLE, ARRIVAL = "vehicle", "arrival"
#: Those of parts under a `part_cost`. Both count from 0, and are empty for a row left out.
PART, PLACE = "part", "place"
#: Put before the name of the answer's column while the user's table has one of that name.
OWN_PREFIX = "diconet_"
#: What each format for a single answer holds, and the answers' columns that are of that kind.
_HOLDS: dict[str, tuple[str, ...]] = {
    ".part": ("labels", "label", "selected"),
    ".sol": ("routes from a depot", STOP),
}
_HOLDS |= dict.fromkeys([".tour", ".iperm"], ("an order", "position"))
_COMMA = re.compile(r"-?\d+,\d+")


@dataclass(frozen=True)
class Solved:
    """Instance `number` of `file`, and its solution. `ordered` is false for a mere selection."""

    file: Path
    number: int
    record: Record
    solution: Solution
    seconds: float
    ordered: bool

    def answer(self) -> list[Any]:
        """Return the answer in terms of the file's data rows; a skipped row has no label."""
        answer, kept = self.solution.answer.tolist(), self.record.kept
        if kept is None:
            return answer
        if self.solution.lists_rows:
            return [kept[index] for index in answer]
        labels = dict(zip(kept, answer))
        return [labels.get(row) for row in range(self.record.row_count)]

    def by_row(self) -> list[int | None]:
        """Return each data row's label, its position, or whether it is selected."""
        if not self.solution.lists_rows:
            return self.answer()
        place = {row: i for i, row in enumerate(self.answer())}
        rows = range(self.record.row_count)
        return [place.get(row) if self.ordered else int(row in place) for row in rows]

    def routes(self) -> list[list[int]]:
        """Return the routes, or else the parts, in terms of the file's data rows."""
        rows, solution = self.record.kept or range(self.record.row_count), self.solution
        lists = solution.routes if has_routes(solution.task) else solution.parts
        return [[rows[index] for index in route.tolist()] for route in lists]

    @property
    def column(self) -> str:
        kind = "indices" if self.solution.lists_rows else "labels"
        return answer_column(kind, self.ordered, self.solution.task)

    @property
    def has_schedule(self) -> bool:
        return self.column == STOP and self.solution.trips.has_schedule

    def cells(self) -> list[list[Any]]:
        """Return what a table gains in each data row. Routes and stops count from 1."""
        if self.column not in (STOP, PLACE):
            return [[each] for each in self.by_row()]
        found: list[list[Any]] = [[None, None]] * self.record.row_count
        first, routes = int(self.column == STOP), self.routes()
        for number, route in enumerate(routes, first):
            for stop, row in enumerate(route, first):
                found[row] = [number, stop]
        if self.has_schedule:
            solution, spelt = self.solution, self._spelling_of_times()
            for route, vehicle, times in zip(routes, solution.vehicles.tolist(), solution.arrivals):
                for row, time in zip(route, times.tolist()):
                    found[row] += [vehicle, spelt(time)]
        return found

    def _spelling_of_times(self) -> Callable[[float], str]:
        """Clock times are written to the minute, and numbers with the table's decimal mark."""
        if (clock := self.solution.trips.clock).is_used:
            return lambda time: clock.moment(round(time, 0))
        cells = (str(cell) for row in (self.record.rows or ())[:HEAD] for cell in row)
        has_commas = self.record.dialect.delimiter != "," and any(map(_COMMA.fullmatch, cells))
        return lambda time: clock.moment(time).replace(".", "," if has_commas else ".")

    def to_json(self) -> dict[str, Any]:
        solution = self.solution
        found = {
            "task": solution.task.name,
            "file": str(self.file),
            "instance": self.number,
            "n": solution.tree.size,
            "cost": solution.cost if math.isfinite(solution.cost) else None,
            "valid": solution.valid,
            "refined": solution.refined,
            "seconds": round(self.seconds, 6),
            "indices" if solution.lists_rows else "labels": self.answer(),
        }
        if self.column in (STOP, PLACE):
            found["routes" if self.column == STOP else "parts"] = self.routes()
        if self.column == STOP:
            rows = self.record.kept or range(self.record.row_count)
            found["vehicles"] = solution.vehicles.tolist()
            found["arrivals"] = [
                [time if math.isfinite(time) else None for time in route.tolist()]
                for route in solution.arrivals
            ]
            found["skipped"] = [rows[row] for row in solution.skipped.tolist()]
        if "nodes" in solution.instance:
            found["nodes"] = list(solution.instance.nodes)
        return found | ({"interrupted": True} if solution.interrupted else {})


def table_of(record: Record) -> tuple[list[tuple[str, int]], Sequence[Sequence[Any]]]:
    """Return the input's columns, as `distinct` gives them, and its rows; none is wider."""
    instance, header, rows = record.instance, record.header, record.rows
    if "nodes" in instance:
        header, rows = ["node"], [[name] for name in instance.nodes]
    rows = instance.x.tolist() if rows is None else rows
    width = max(map(len, rows), default=0)
    header = list(header or (f"column{i + 1}" for i in range(width)))
    return distinct(header + [""] * (width - len(header))), rows


def answer_column(kind: str, ordered: bool, task: Any = None) -> str:
    """Return the name of the last column for answers of `kind` labels or indices."""
    if has_routes(task):
        return STOP
    if kind == "labels" and getattr(task, "arrangement", None):
        return PLACE
    return "label" if kind == "labels" else "position" if ordered else "selected"


def output_suffix(path: Path) -> str:
    """Return the suffix that decides what is written; METIS's `name.part.8` is a `.part`."""
    return ".part" if re.search(r"\.part\.\d+$", path.name.lower()) else path.suffix.lower()


def check_fits(path: Path, column: str, count: int) -> None:
    """Raise an error unless the format of `path` holds `count` answers of the kind `column`."""
    if (suffix := output_suffix(path)) not in _HOLDS:
        return
    if column not in (columns := _HOLDS[suffix])[1:]:
        raise ValueError(f"{path}: a {suffix} file holds {columns[0]}; use .csv or .json")
    if count > 1:
        raise ValueError(f"{path}: a {suffix} file holds one answer, not {count}; use .jsonl")


def render(path: Path, results: Sequence[Solved], several: bool) -> bytes:
    """Return the content of `path`; `several` is whether the input held several instances."""
    suffix = output_suffix(path)
    if suffix in (".csv", ".tsv"):
        return _to_csv(results, suffix, several)
    if suffix in _HOLDS:
        return {".tour": _to_tour, ".sol": _to_sol}.get(suffix, _to_part)(results[0]).encode()
    objects = [json.dumps(each.to_json()) for each in results]
    if suffix == ".json" and several:
        return ("[\n" + ",\n".join(objects) + "\n]\n").encode()
    return "".join(f"{each}\n" for each in objects).encode()


def as_text(cell: Any) -> str:
    """Return a cell that no spreadsheet will run as a formula; amounts and dashes stay."""
    text = "" if cell is None else str(cell)
    if not (text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))):
        return text
    is_harmless = not text.strip("-+ ") or is_number(UNIT.sub("", text))
    return text if is_harmless else f"'{text}"


def _to_csv(results: Sequence[Solved], suffix: str, several: bool) -> bytes:
    """Return one table, in the inputs' dialect if they share one, with all their columns."""
    dialects = {each.record.dialect for each in results}
    dialect = dialects.pop() if len(dialects) == 1 else Dialect()
    if suffix == ".tsv" or (dialect.delimiter == "\t" and results[0].file.suffix.lower() != suffix):
        mark = dialect.preamble.partition("sep=")[0]
        dialect = replace(dialect, delimiter="\t" if suffix == ".tsv" else ",", preamble=mark)
    tables = [table_of(replace(each.record, instance=each.solution.instance)) for each in results]
    columns = list(dict.fromkeys(key for keys, _ in tables for key in keys))
    names = [name for name, _ in columns]
    last = results[0].column
    own = {STOP: [ROUTE, STOP], PLACE: [PART, PLACE]}.get(last, [last])
    own += [VEHICLE, ARRIVAL] * any(each.has_schedule for each in results)
    while {*own} & {*names}:
        own = [OWN_PREFIX + name for name in own]

    lines: list[list[Any]] = [[*SOURCE_COLUMNS * several, *names, *own]]
    for result, (keys, rows) in zip(results, tables):
        source = [result.file, result.number] * several
        for row, answer in zip(rows, result.cells()):
            answer = answer + [None] * (len(own) - len(answer))
            lines.append([*source, *map(dict(zip(keys, row)).get, columns), *answer])
    # `csv` quotes only the line breaks that it ends rows with, so the ends are changed afterwards.
    joined = csv.writer(SimpleNamespace(write=str), delimiter=dialect.delimiter).writerow
    text = "".join(joined(map(as_text, line))[:-2] + dialect.newline for line in lines)
    return (dialect.preamble + text).encode(dialect.encoding, "backslashreplace")


def distinct(header: Sequence[str]) -> list[tuple[str, int]]:
    """Return each name with the count of its uses so far."""
    uses, keys = Counter[str](), []
    for name in header:
        uses[name] += 1
        keys.append((name, uses[name]))
    return keys


def numbering(record: Record, suffix: str) -> dict[Any, int]:
    """Return the data row for each number that a format knows a row by.

    That is a `.tour` file's id, a `.sol` file's customer, or else the line, counted from 0.
    Customers are counted from 0 too, after all the depots.
    """
    rows = range(record.row_count)
    if suffix == ".tour":
        return dict(zip(record.ids or range(1, len(rows) + 1), rows))
    if suffix == ".sol":
        depots = {(record.kept or rows)[depot] for depot in record.depots or [0]}
        return dict(enumerate((row for row in rows if row not in depots), len(depots)))
    names = [str(name) for name in getattr(record.instance, "nodes", ())]
    are_numbers = names and all(map(str.isdecimal, names))
    return dict(enumerate(sorted(rows, key=lambda row: int(names[row])) if are_numbers else rows))


def _to_part(result: Solved) -> str:
    labels, rows = result.by_row(), numbering(result.record, ".part").values()
    return "".join(f"{-1 if labels[row] is None else labels[row]}\n" for row in rows)


def _to_tour(result: Solved) -> str:
    ids, order = list(numbering(result.record, ".tour")), result.answer()
    name = re.sub(r"[^\w.-]", "_", result.file.stem)
    lines = [f"NAME : {name}.tour", f"COMMENT : Length = {result.solution.cost:.15g}"]
    lines += ["TYPE : TOUR", f"DIMENSION : {len(order)}", "TOUR_SECTION"]
    return "\n".join([*lines, *(str(ids[row]) for row in order), "-1", "EOF", ""])


def _to_sol(result: Solved) -> str:
    number = {row: str(each) for each, row in numbering(result.record, ".sol").items()}
    routes = (" ".join(number[row] for row in route) for route in result.routes())
    # Other readers take a line's place for its vehicle, so a file's idle vehicles get lines too.
    idle = dict.fromkeys(result.solution.instance.get("vehicle_numbers", ()), "")
    by_vehicle = idle | dict(zip(result.solution.trips.vehicle_numbers(), routes))
    lines = [f"Route #{each}: {route}".rstrip() for each, route in sorted(by_vehicle.items())]
    return "\n".join([*lines, f"Cost {result.solution.cost:.15g}", ""])
