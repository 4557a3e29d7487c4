"""From a file or a folder to a task's instances."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from .api.pretrained import get_task
from .data.graphs import as_graph, is_graph
from .data.groups import is_hypergraph
from .data.schema import WeightNames, argument_names, split_keywords, weight_options
from .io.labels import Saved
from .io.source import STANDARD_INPUT, ReadOptions, Record
from .limits import LimitError, Limits
from .task import Task

logger = logging.getLogger("diconet_geo")

#: What a folder of instances may also hold: notes, pictures, and a table of reference values.
_OTHER_SUFFIXES = {".md", ".rst", ".pdf", ".png", ".jpg", ".py", ".ini", ".crs", ".tour", ".sol"}
_OTHER_NAMES = ("readme", "license", "licence", "known.csv", "thumbs.db", ".", "~$")
_CONVERTED = ("edge_weight", "edge_attr", "node_weight", "loop_weight")


def read(
    task: str | Task | type[Task],
    path: str | os.PathLike[str],
    *,
    columns: str | Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_bad_rows: bool = False,
    limits: Limits | dict[str, int] | None = None,
    groups: bool | None = None,
    format: str | None = None,
    encoding: str | None = None,
    comments: bool | None = None,
    **arguments: Any,
) -> list[Data]:
    """Return the instances in a file, or in the files of a folder in order of name.

    `arguments`, such as `k`, are set on each. What the reader chose, such as the columns, is in
    each instance's `notes`, and is logged at level INFO. docs/files.md gives the formats.

    A table with bad rows, thousands separators or inner comments is read cell by cell, which is
    many times slower. Bad rows are not skipped if they are most of the file. A first row of years
    or of pandas' `0,1`, a comment that looks like a full row, and a knapsack's columns under
    unknown names each give a warning, or an error that names the option to pass.
    """
    task = get_task(task)
    weights = WeightNames.of(task, arguments)
    arguments = {name: x for name, x in arguments.items() if name not in weight_options(task)}
    if unknown := arguments.keys() - set(argument_names(task)):
        raise TypeError(f"unexpected argument {unknown.pop()!r} for {task.name}")
    layout = {"columns": columns, "header": header, "delimiter": delimiter, "decimal": decimal}
    file = {"groups": groups, "format": format, "encoding": encoding, "comments": comments}
    ours, own = split_keywords(task, layout | file)
    options = ReadOptions(
        skip_bad_rows=skip_bad_rows,
        limits=Limits.of(limits),
        arguments={name: x for name, x in (arguments | own).items() if x is not None},
        weights=weights,
        **{name: value for name, value in ours.items() if value is not None},
    )
    return [record.instance for _, _, record in records(task, [Path(path)], options)]


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Return the files that `paths` name; subfolders are not entered."""
    files = []
    for path in paths:
        if path != STANDARD_INPUT and not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path}")
        inside = [path]
        if path != STANDARD_INPUT and path.is_dir():
            inside = [
                file
                for file in sorted(path.iterdir())
                if file.is_file()
                and file.suffix.lower() not in _OTHER_SUFFIXES
                and not file.name.lower().startswith(_OTHER_NAMES)
            ]
        if not inside:
            raise ValueError(f"the folder {path} holds no data files")
        files += inside
    return files


def records(
    task: Task, paths: Sequence[Path], options: ReadOptions
) -> Iterator[tuple[Path, int, Record]]:
    """Yield each instance with its file and its number there."""
    for file in files_in(paths):
        for number, record in enumerate(file_records(task, file, options)):
            yield file, number, record


def file_records(task: Task, file: Path, options: ReadOptions) -> list[Record]:
    """Return the instances in one file. Errors, warnings and notes name the file."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = [_finished(task, each, options) for each in task.read(file, options)]
    except (ValueError, OverflowError) as error:  # the latter for a count past 64 bits
        kind = LimitError if isinstance(error, LimitError) else ValueError
        raise kind(f"{file}: {error}") from None
    for warning in caught:
        warnings.warn(f"{file}: {warning.message}", warning.category, stacklevel=4)
    for notes in filter(None, dict.fromkeys("; ".join([*r.notes, *r.asides]) for r in found)):
        logger.info("%s: %s", file, notes)
    return found


def _finished(task: Task, record: Record, options: ReadOptions) -> Record:
    instance = record.instance
    if task.graph and not is_hypergraph(instance) and (is_graph(instance) or not task.has_groups):
        instance = as_graph(instance, task.attributes, options.limits, loops=task.loops is True)
        for name, value in record.instance.items():
            if name not in instance and name not in _CONVERTED:
                instance[name] = value
    instance.notes = "; ".join(record.notes)
    for name, value in () if record.depots else options.arguments.items():
        if isinstance(value, Saved):
            value = value.labels(record, must_know=name == "pinned")
        if name in task.part_options:
            instance.part_options = instance.get("part_options", {}) | {name: value}
        else:
            instance[name] = value
    if record.kept is not None and isinstance(ends := options.arguments.get("ends"), tuple | list):
        instance.ends = tuple(
            row if row is None else record.element_of(row, "an end") for row in ends
        )
    return replace(record, instance=instance)
