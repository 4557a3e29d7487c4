"""The command `diconet paths`. Importing this does not load torch."""

import csv
import io
import warnings
from pathlib import Path
from typing import Any

import click

from . import FILE, doing, option

#: The names of the column that says at which node a stop is, the likeliest first.
_NODE = ("node", "vertex", "junction", "stop", "id", "name")


@click.command()
@click.argument("roads", type=FILE)
@option("--stops", type=FILE, required=True, help="A table with the column node, or a list.")
@option("--output", type=FILE, required=True, help="The table of distances to write, as CSV.")
@option("--two-way", is_flag=True, help="Every road can be used in both directions.")
@option("--columns", metavar="A,B,C", help="The roads' columns: from, to and length.")
@option("--edge-weight", metavar="NAME", help="The column of lengths; false to count roads.")
@option("--limit", "limits", metavar="NAME=N", multiple=True, help="edges or work, for the index.")
def paths(roads: Path, stops: Path, output: Path, two_way: bool, **given: Any) -> None:
    """Write the shortest distances between stops. Each row of ROADS is a one-way road."""
    doing("loading")
    from ..base import storage
    from ..data import schema, tables
    from ..io import edge_lists, source
    from ..io.output import as_text, distinct
    from ..io.tables import cell_at, read_table
    from ..paths import ShortestPaths
    from .commands import Limits, assignments

    storage.check_writable(output)
    limits = Limits(**assignments(given["limits"], list(vars(Limits())), "limit"))
    has_lengths = given["edge_weight"] != "false"
    weights = schema.WeightNames(None, has_lengths and given["edge_weight"])
    options = source.ReadOptions(given["columns"], limits=limits, weights=weights)
    try:
        with source.Source.of(path := roads, options) as file:
            graph = edge_lists.parse_edge_list(read_table(file, "edges"), file, True).instance
        if has_lengths and "edge_weight" not in graph:
            raise ValueError("name the column of lengths with --edge-weight, or pass false")
        with source.Source.of(path := stops, source.ReadOptions(limits=limits)) as file:
            table = read_table(file)
            rows = [row for _, row in table.rows()]
        header = table.header if isinstance(table.header, list) else rows.pop(0) if rows else []
        node = tables.by_name(_NODE, header)
        if node is None and len(header) != 1:
            raise ValueError(f"it needs a column named node, found {header}")
        rows = [header, *rows] if node is None and not table.header else rows
        names = [cell_at(row, node or 0).strip() for row in rows]
        copied = _conditions(header, rows, node) if node is not None else []
        if unknown := set(names).difference(graph.nodes):
            raise ValueError(f"no road starts or ends at the stop {min(unknown)!r}")
        limits.enforce("edges", len(names) ** 2)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

    index = ShortestPaths(graph, has_lengths, two_way=two_way, limits=limits, progress=True)
    found = index.table(names)
    if found.max(initial=0) == float("inf"):
        start, end = divmod(found.argmax(), len(names))
        warnings.warn(f"there is no way from {names[start]!r} to {names[end]!r}", stacklevel=1)
    labels = [as_text(name + f" ({count})" * (count > 1)) for name, count in distinct(names)]
    lines = [["node", *labels], *([label, *own] for label, own in zip(labels, found))]
    for line, row in zip(lines, [header, *rows]):
        line += [as_text(cell_at(row, column)) for column in copied]
    csv.writer(text := io.StringIO()).writerows(lines)
    storage.write_atomically(output, text.getvalue())


def _conditions(header: list[str], rows: list[list[str]], node: int) -> list[int]:
    """Return the columns that `cvrp` takes or refuses, which go beside the matrix."""
    from ..api.pretrained import get_task
    from ..data import tables
    from ..io.tables import cell_at

    task, others = get_task("cvrp"), [column for column in range(len(header)) if column != node]
    cells = [[cell_at(row, column) for row in rows[: tables.HEAD]] for column in range(len(header))]
    heading, kinds = tables.Heading(header, cells, ()), tables.form_of(task).refuses
    try:
        taken = tables.flattened(tables.argument_columns(task, heading, {}, others))
    except ValueError:  # it will say so again, of the matrix
        return others
    return [c for c in others if c in taken or any(tables.states(x, heading, c) for x in kinds)]
