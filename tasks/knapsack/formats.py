"""The knapsack benchmark formats: Pisinger's plain and multi-instance files, and `.kp`."""

import re
from pathlib import Path

import torch
from torch_geometric.data import Data

from diconet_geo.arrays import as_matrix
from diconet_geo.io import ReadOptions, Record, parse_number, read_text

Line = tuple[int, list[str]]


def read_benchmark(path: Path, options: ReadOptions) -> list[Record]:
    """Return the instances in a benchmark file, or none if the file is an ordinary table."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".xlsx", ".xlsm") or options.columns or options.header is not None:
        return []
    text = read_text(path)
    lines = [
        (number, line.split())
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    if re.search(r"^n \d+\s*\nc \S+\s*$", text, re.M):
        starts = [i for i, (_, fields) in enumerate(lines) if fields[0] == "n"]
        return [_block(lines[a:b], options) for a, b in zip(starts, [*starts[1:], len(lines)])]

    count = 2 if [len(fields) for _, fields in lines[:3]] in ([1, 1, 2], [1, 1]) else 1
    sizes, items = [field for _, fields in lines[:count] for field in fields], lines[count:]
    if len(sizes) != 2 or not sizes[0].isdecimal() or parse_number(sizes[1], ".") is None:
        return []
    n = int(sizes[0])
    if items and len(items) == n + 1 and len(items[-1][1]) == n and {*items[-1][1]} <= {"0", "1"}:
        items = items[:-1]  # the published solution
    if "capacity" in options.arguments and count == 1 and suffix not in ("", ".kp"):
        if len(items) != n:
            return []
        raise ValueError(
            f"line {lines[0][0]}: '{' '.join(sizes)}' may be the count and the capacity, or an "
            "item; leave out --capacity for the former, or pass --no-header for the latter"
        )
    return [_instance(lines[0][0], n, (lines[count - 1][0], sizes[1]), items, options)]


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
            f"line {line} states {n} items, but {len(items)} follow; if this is a plain table, "
            "pass --no-header and --capacity"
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
