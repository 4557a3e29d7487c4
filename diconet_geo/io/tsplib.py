"""TSPLIB files with coordinates."""

import re
import warnings

import torch
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..data.schema import Schema, argument_names
from .numbers import parse
from .records import ReadOptions, Record

SIGNATURE = re.compile(r"^\s*(NODE_COORD|EDGE_WEIGHT|EDGE_DATA|TOUR)_SECTION\b", re.M)
_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)\b[ \t]*:?(.*)$", re.M)


def parse_tsplib(task: Schema, text: str, options: ReadOptions) -> Record:
    """Return the coordinates as written; a task with a `metric` gets the file's own rule."""
    marks = list(_KEYWORD.finditer(text))
    fields = {mark[1]: mark[2].strip() for mark in marks}
    if "NODE_COORD_SECTION" not in fields:
        holds = "a matrix of distances" if "EDGE_WEIGHT_SECTION" in fields else "no points"
        raise ValueError(f"this TSPLIB file holds {holds}, and no NODE_COORD_SECTION")
    place = [mark[1] for mark in marks].index("NODE_COORD_SECTION")
    start, end = marks[place].end(), marks[place + 1].start() if marks[place + 1 :] else None
    lines = enumerate(text[start:end].split("\n"), text.count("\n", 0, start) + 1)
    rows = {number: line.split() for number, line in lines if line.strip()}
    options.limits.enforce("elements", len(rows))
    if fields.get("DIMENSION", str(len(rows))) != str(len(rows)):
        raise ValueError(f"DIMENSION is {fields['DIMENSION']}, but {len(rows)} points follow")
    width, values = task.width or len(next(iter(rows.values()), "ixy")) - 1, []
    for number, row in rows.items():
        values.append([parse(cell, ".") for cell in row[1:]])
        if len(row) != width + 1 or None in values[-1] or not row[0].isdecimal():
            raise ValueError(f"line {number}: expected an id and {width} coordinates, found {row}")
    instance = Data(x=torch.from_numpy(as_matrix(values, "coordinates", width)))
    notes = ["TSPLIB coordinates"]
    takes_rule = "metric" in argument_names(task) and "metric" not in options.arguments
    if takes_rule and (rule := fields.get("EDGE_WEIGHT_TYPE")):
        instance.metric = rule
        notes.append(f"metric {rule}")
    if others := [name for name in fields if name.endswith("_SECTION") and "COORD" not in name]:
        warnings.warn(f"left out: {', '.join(others)}", stacklevel=2)
    ids = [int(row[0]) for row in rows.values()]
    header = ["id", *"xyz"[:width]]
    return Record(instance, header, list(rows.values()), notes=notes, ids=ids)
