"""Knapsack files: Pisinger's plain and multi-instance files, `.kp`, and tables of items."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from torch_geometric.data import Data

from diconet_geo.arrays import as_matrix
from diconet_geo.data.schema import Schema
from diconet_geo.io import ReadOptions, Record, parse_number, read_rows
from diconet_geo.io.columns import refuse_conditions, words
from diconet_geo.io.formats import format_of
from diconet_geo.io.source import Source

Line = tuple[int, list[str]]

_BLOCKS = re.compile(r"^n \d+\s*\nc \S+\s*$", re.M)
_SIZES = re.compile(r"\s*+(?:#.*\s*)*+[\d.]+\s+[\d.]")
#: Words of headers that say which column is which, but too loosely to choose it.
_GAINS = {"return", "returns", "gain", "revenue", "income", "reward", "score", "npv", "worth"}
_OUTLAYS = {"cost", "costs", "budget", "spend", "investment", "time", "hours", "days", "effort"}
#: Columns of a knapsack with several copies of an item, or with a second limit.
_CONDITIONS = {"quantity", "qty", "copies", "count", "stock", "volume", "mass", "weight2"}


def read_items(task: Schema, path: Path, options: ReadOptions) -> list[Record]:
    """Return the instances in a benchmark file, or the one in a table."""
    source = Source.of(path, options)
    is_table = options.columns or options.header is not None or options.format
    if not is_table and format_of(source).name == "csv":
        is_single = _SIZES.match(source.opening)
        source.has_lines = not _BLOCKS.search(source.opening)
        if (is_single or not source.has_lines) and (found := _read_benchmark(source, options)):
            return [replace(record, notes=source.notes) for record in found]
    record = read_rows(task, path, options)
    if record.columns and options.columns is None:
        _check_roles(task, *record.columns)
        refuse_conditions(record, _CONDITIONS)
    return [record]


def _check_roles(task: Schema, value: str, weight: str) -> None:
    """Columns that are not found by name are taken in order, which may maximise a cost."""
    is_value, is_weight = (
        {*words(name), "".join(words(name))} & set(spellings)
        for name, spellings in zip((value, weight), task.column_names)
    )
    if is_weight:
        return
    if _GAINS & {*words(weight)} or (_OUTLAYS & {*words(value)} and not is_value):
        raise ValueError(
            f"{value!r} would be maximised and {weight!r} limited, which seems reversed; "
            f'name the value and then the weight, as in --columns "{weight},{value}"'
        )
    if not (is_value or _GAINS & {*words(value)} or _OUTLAYS & {*words(weight)}):
        message = f"{value!r} is taken for the value and {weight!r} for the weight"
        warnings.warn(f"{message}; --columns names them in that order", stacklevel=2)


def _read_benchmark(source: Source, options: ReadOptions) -> list[Record]:
    """Return the instances in a benchmark file, or none if the file is an ordinary table."""
    lines = [
        (number, line.split())
        for number, line in enumerate(source.text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    if _BLOCKS.search(source.opening):
        starts = [i for i, (_, fields) in enumerate(lines) if fields[0] == "n"]
        return [_block(lines[a:b], options) for a, b in zip(starts, [*starts[1:], len(lines)])]

    count = 2 if [len(fields) for _, fields in lines[:3]] in ([1, 1, 2], [1, 1]) else 1
    sizes, items = [field for _, fields in lines[:count] for field in fields], lines[count:]
    if len(sizes) != 2 or None in (parse_number(size, ".") for size in sizes):
        return []
    if items and sizes[0] == str(len(items) - 1) == str(len(items[-1][1])):
        items = items[:-1] if {*items[-1][1]} <= {"0", "1"} else items  # the published solution
    shown = f"line {lines[0][0]}: '{' '.join(sizes)}'"
    is_swapped = sizes[0] != str(len(items)) == sizes[1]
    if "capacity" in options.arguments and count == 1 and source.suffix not in ("", ".kp"):
        doubt = f"{shown} may be the count and the capacity, or an item"
        remedy = "leave out --capacity for the former, or pass --no-header for the latter"
        if sizes[0] == str(len(items)):
            raise ValueError(f"{doubt}; {remedy}")
        if is_swapped:
            warnings.warn(f"{doubt}, as which it is read; {remedy}", stacklevel=2)
        return []
    if is_swapped:
        sizes.reverse()
        message = f"{shown} is read as the capacity and then the count, over rows of value, weight"
        warnings.warn(message, stacklevel=2)
    if not sizes[0].isdecimal():
        return []
    return [_instance(lines[0][0], int(sizes[0]), (lines[count - 1][0], sizes[1]), items, options)]


def _block(lines: list[Line], options: ReadOptions) -> Record:
    """Read `n`, `c`, `z` and `time` lines, then rows `index,profit,weight,x` up to the dashes."""
    (first, size), rest, items = lines[0], lines[2:], []
    if len(lines) < 2 or lines[1][1][0] != "c" or not size[-1].isdecimal():
        raise ValueError(f"line {first}: expected 'n COUNT' and then 'c CAPACITY'")
    for number, fields in rest:
        if fields[0].startswith("---"):
            break
        if fields[0] not in ("z", "time"):
            items.append((number, "".join(fields).split(",")[1:3]))
    return _instance(first, int(size[-1]), (lines[1][0], lines[1][1][-1]), items, options)


def _instance(
    line: int, n: int, capacity: tuple[int, str], items: list[Line], options: ReadOptions
) -> Record:
    options.limits.enforce("elements", n)
    if len(items) != n:
        raise ValueError(
            f"line {line} states {n} items, but {len(items)} follow; is the file truncated? "
            "If that line is itself an item, pass --no-header and --capacity"
        )
    rows = []
    for number, fields in [(capacity[0], [capacity[1], "0"]), *items]:
        rows.append([None if "," in field else parse_number(field, ".") for field in fields])
        if len(fields) != 2 or None in rows[-1]:
            raise ValueError(
                f"line {number}: expected two numbers, found {' '.join(fields)[:40]!r}"
            )
    x = torch.from_numpy(as_matrix(rows[1:], "items", 2))
    return Record(Data(x=x, capacity=rows[0][0]), ["value", "weight"], [f for _, f in items])
