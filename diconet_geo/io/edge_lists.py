"""Graphs as tables of edges. Vertex names are text."""

import re
import warnings
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from . import columns as naming
from . import numbers
from .grid import BLANKS, Grid
from .groups import shared_groups
from .layout import filled
from .records import ReadOptions, Record
from .rows import report_bad_rows

_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("head", "tail"))
_GROUPS = (("group", "member"), ("student", "exam"), ("student", "course"))
_STEMS = ("node", "vertex", "id")
_SUFFIXES = (("1", "2"), ("a", "b"), ("u", "v"), ("i", "j"))
#: networkx's `write_edgelist` ends each line with the edge's attributes.
_ATTRIBUTES = re.compile(r"[ \t]\{(?:.*'weight': ([^,}]+))?.*\}[ \t]*$", re.M)


def without_attributes(text: str) -> str:
    """Return `text` with each networkx attribute dictionary cut down to its weight."""
    return _ATTRIBUTES.sub(lambda found: f" {found[1] or 1}", text)


def parse_edge_list(grid: Grid, path: Path, options: ReadOptions) -> Record:
    """Return the graph of rows `u, v[, weight]`. A row with one name is a vertex on its own."""
    rows = [[cell.strip() for cell in row[: filled(row)]] for row in grid.rows]
    start, header, names = _find_start(rows, grid, path, options)
    width = len(header) if header else max(map(len, rows[start:]), default=2)
    if options.columns is not None:
        chosen = naming.as_asked(options.columns, header, width)
        if len(chosen) not in (2, 3):
            raise ValueError(
                f"an edge list takes 2 columns, or 3 with a weight, found {len(chosen)}"
            )
    else:
        chosen = _default_columns(header, rows[start:], width)

    cells = [[row[c] if c < len(row) else "" for c in chosen] for row in rows[start:]]
    lines, faults, ends, weights = grid.lines[start:], {}, [], []
    marks = ((line, row[2]) for line, row in zip(lines, cells) if len(row) == 3)
    decimal = options.decimal or numbers.decimal_mark(marks, grid.delimiter)
    number, alone = {name: i for i, name in enumerate(names)}, 0
    for line, row, (u, v, *extra) in zip(lines, rows[start:], cells):
        weight = numbers.parse(extra[0], decimal) if extra and extra[0] else 1
        if len(row) > width or (not header and options.columns is None and len(row) > len(chosen)):
            faults[line] = f": expected two names and perhaps a weight, found {len(row)} cells"
        elif not u:
            faults[line] = f", column {naming.describe(chosen[0], header)}: the cell is empty"
        elif weight is None:
            faults[line] = f", column {chosen[2] + 1}: expected a weight, found {extra[0][:40]!r}"
        elif v:
            ends.append((number.setdefault(u, len(number)), number.setdefault(v, len(number))))
            weights.append(weight)
        else:
            number.setdefault(u, len(number))
            alone += 1
    report_bad_rows(faults, options)
    if options.groups:
        group, member = np.array(ends, np.int64).reshape(-1, 2).T
        members, member = np.unique(member, return_inverse=True)
        names = list(number)
        return shared_groups(group, member, [names[i] for i in members], options.limits)
    if not number:
        warnings.warn("it lists no edges, so the graph is empty", stacklevel=2)
    edge_index = torch.from_numpy(np.array(ends, np.int64).reshape(-1, 2).T.copy())
    graph = Data(edge_index=edge_index, num_nodes=len(number), nodes=list(number))
    if len(chosen) == 3:
        graph.edge_weight = torch.from_numpy(np.array(weights, np.float64))
    notes = [f"columns {naming.listed(chosen, header)}", *grid.notes]
    notes += [f"edges start at line {lines[0]}"] if start and lines else []
    notes += [f"rows with one name, kept as vertices: {alone}"] if alone else []
    return Record(graph, notes=notes)


def _end_columns(row: list[str]) -> list[int] | None:
    """Return the columns of the two ends, if `row` has the usual names for them."""
    names = [naming.plain(cell) for cell in row]
    pairs = [*_ENDS, *_GROUPS, *((s + a, s + b) for s in _STEMS for a, b in _SUFFIXES)]
    pairs.append(("u", "v"))
    return next(([names.index(a), names.index(b)] for a, b in pairs if {a, b} <= {*names}), None)


def _default_columns(header: list[str] | None, rows: list[list[str]], width: int) -> list[int]:
    if header is None:
        third = [row[2] for row in rows if len(row) > 2]
        return [0, 1, 2] if third and 2 * len(third) >= len(rows) else [0, 1]
    weight = naming.by_name(("weight",), header)
    others = [c for c in range(width) if c != weight and (width == 2 or header[c])]
    ends = _end_columns(header) or others
    if len(ends) != 2:
        raise ValueError(
            f"cannot tell which two of the columns {naming.listed(range(width), header)} name the "
            "ends of an edge; choose with --columns"
        )
    return ends if weight is None else [*ends, weight]


def _find_start(
    rows: list[list[str]], grid: Grid, path: Path, options: ReadOptions
) -> tuple[int, list[str] | None, list[str]]:
    """Return the first row of edges, the header, and the vertices that a size line declares."""
    if not rows or options.header is False:
        return 0, None, []
    if declared := _declared_vertices(rows, grid, path, options):
        return 1, None, declared
    asked = {naming.plain(str(name)) for name in naming.requested(options.columns)}
    asked = {name for name in asked if not name.isdigit()}
    first = next((i for i, row in enumerate(rows) if len(row) > 1), 0)
    for i, row in enumerate(rows[: first + 3]):  # a title may have several cells too
        named = asked and asked <= set(map(naming.plain, row))
        # `node1,node2` further down is more likely an edge than a header under a title.
        usual = _end_columns(row) and (i == first or not any(map(str.isdigit, "".join(row))))
        if named or (usual and not any({*row} & {*each} for each in rows[i + 1 :])):
            return i + 1, row, []
    row, below = rows[first], {cell for each in rows[first + 1 :] for cell in each}
    numbered = below and all(map(numbers.is_number, below)) and not any(map(numbers.is_number, row))
    if options.header or numbered or "weight" in map(naming.plain, row[2:]):
        return first + 1, row, []
    spreadsheet = grid.delimiter != BLANKS and len(rows) > 2
    if spreadsheet and not below & {*row} and not any(map(numbers.is_number, row)):
        raise ValueError(
            f"line {grid.lines[first]}: {', '.join(row)} may be a header or an edge; "
            "say which with --header or --no-header"
        )
    return 0, None, []


def _declared_vertices(
    rows: list[list[str]], grid: Grid, path: Path, options: ReadOptions
) -> list[str]:
    """Return the vertices, if the first row is `n m` and `m` edges between `n` numbers follow."""
    if grid.delimiter not in (BLANKS, "\t") or rows[0][1:] != [str(len(rows) - 1)]:
        return []
    names = [rows[0][0], *(cell for row in rows[1:] for cell in row[:2])]
    if not all(name.isdecimal() and name == str(int(name)) for name in names):
        return []
    n, *used = map(int, names)
    low = 0 if 0 in used else 1
    if not used or max(used) >= n + low:
        return []
    options.limits.enforce("elements", n)
    gset = all(len(row) == 3 for row in rows[1:])
    if not (options.header or gset) and path.suffix.lower() != ".col":
        raise ValueError(
            f"line {grid.lines[0]}: '{' '.join(rows[0])}' may be the numbers of vertices and "
            "edges, or an edge; say which with --header or --no-header"
        )
    return [str(v) for v in range(low, n + low)]
