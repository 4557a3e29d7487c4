"""The places of a tour in a file: points in any table, or a matrix of costs."""

import copy
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data

from diconet_geo import Task
from diconet_geo.data.instances import PRECOMPUTED
from diconet_geo.io import ReadOptions, Record, read_rows
from diconet_geo.io.columns import refuse_conditions
from diconet_geo.io.formats import format_of
from diconet_geo.io.matrices import read_matrix
from diconet_geo.io.source import Source
from diconet_geo.io.tsplib import POINTS, WEIGHTS, Sections

#: Columns of routing problems with time windows, and with loads.
WINDOWS = {"readytime", "duedate", "duetime", "earliest", "latest", "timewindow", "deadline"}
WINDOWS |= {"twstart", "twend", "windowstart", "windowend", "twearly", "twlate", "timewindows"}
WINDOWS |= {"timewindowstart", "timewindowend", "opens", "closes", "opentime", "closetime"}
_LOADS = {"demand", "demands"}


def read_places(task: Task, path: Path, options: ReadOptions) -> Record:
    with Source.of(path, options) as source:
        sections = Sections(source) if format_of(source).name == "tsplib" else None
        if sections and is_explicit(sections, options):
            refuse(task, sections.conditions(("TSP", "STSP", "ATSP")), [WEIGHTS])
            return explicit(sections)
        if options.arguments.get("metric") == PRECOMPUTED:
            return read_matrix(source)[0]
    record = read_rows(
        reading(task, width=None if sections or options.columns else 2), path, options
    )
    if options.columns is None:
        refuse_conditions(record, WINDOWS | _LOADS)
    return record


def reading(task: Task, **changes: Any) -> Task:
    """Return the task as the reader of tables is to see it."""
    seen = copy.copy(task)
    vars(seen).update(changes)
    return seen


def is_explicit(sections: Sections, options: ReadOptions) -> bool:
    """Return whether a TSPLIB file's matrix is meant, and not any points that it also has."""
    metric = options.arguments.get("metric")
    if WEIGHTS not in sections.fields:
        if metric == PRECOMPUTED:
            raise ValueError(f"it has no {WEIGHTS}, which --metric precomputed would read")
        return False
    wants_points = metric not in (None, PRECOMPUTED) or options.columns is not None
    if wants_points and POINTS not in sections.fields:
        raise ValueError("it holds a matrix and no points, so --metric and --columns do not apply")
    return not wants_points


def explicit(sections: Sections) -> Record:
    sections.warn_of_unknown()
    matrix = torch.from_numpy(sections.matrix())
    rows = [[number] for number in range(1, len(matrix) + 1)]
    return Record(Data(x=matrix, metric=PRECOMPUTED), ["id"], rows, notes=["its own matrix"])


def refuse(task: Task, conditions: Collection[str], supported: Collection[str]) -> None:
    if others := [name for name in conditions if name not in supported]:
        raise ValueError(f"{task.name} does not support {', '.join(others)}")
