"""The file of `--pinned`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .columns import plain
from .numbers import WHOLE
from .records import ReadOptions
from .table import HEAD, cell_at, filled
from .table_files import named_rows

#: The names of the two columns, the likeliest first.
_NODES = ("node", "vertex", "nodeid", "vertexid", "id", "row", "index", "name")
_LABELS = ("label", "part", "partition", "block", "side", "cluster", "district", "pin", "pinned")


class Pins(dict[str, int]):
    """The label of each vertex, and the `lines` of the file `path` that name them."""

    path: Path
    lines: dict[str, int]

    def require_among(self, nodes: Sequence[Any]) -> None:
        """Raise `ValueError` unless each pinned name is one of `nodes`."""
        known = set(map(str, nodes))
        if unknown := [name for name in self if name not in known]:
            some = ", ".join(repr(str(node)) for node in nodes[:5])
            raise ValueError(
                f"{self.path}, line {self.lines[unknown[0]]}, pins {unknown[0]!r}, which is no "
                f"vertex here; {len(unknown)} of its names {'are' if unknown[1:] else 'is'} "
                f"unknown. Write them as the input does: {some}"
            )


def read_pins(path: Path) -> Pins:
    """Return the label of each vertex in rows of `node,label`. A row with no label is free."""
    rows, labels, lines = named_rows(path, ReadOptions()), dict[str, int](), dict[str, int]()
    named = (i for i, (_, row) in enumerate(rows[:HEAD]) if all(_named(row)))
    top = next(named, 0)  # a title may stand above the header
    header, columns = _columns(rows[top][1] if rows else [])
    for line, row in rows[top + bool(header) :]:
        node, label = (cell_at(row, column).strip() for column in columns)
        whole = WHOLE.fullmatch(label)
        if filled(row) > (len(header) or 2) or len(row) < 2 or not node or (label and not whole):
            raise ValueError(f"line {line}: expected a node and a whole number, found {row}")
        if whole and labels.setdefault(node, int(whole[1])) != int(whole[1]):
            raise ValueError(f"line {line}: {node!r} is pinned to both {labels[node]} and {label}")
        lines.setdefault(node, line)
    pins = Pins({node: label for node, label in labels.items() if label != -1})
    pins.path, pins.lines = path, lines
    return pins


def _named(row: list[str]) -> list[list[int]]:
    """Return the cells that are named like the nodes' column, and those like the labels'."""
    names = list(map(plain, row))
    return [[names.index(x) for x in known if x in names] for known in (_NODES, _LABELS)]


def _columns(first: list[str]) -> tuple[list[str], tuple[int, int]]:
    """Return the header, if the `first` row is one, and the columns of the nodes and the labels."""
    names, (node, label) = first[: filled(first)], _named(first)
    if node and label:
        return names, (node[0], label[0])
    if not cell_at(first, 1).strip()[:1].isalpha():
        return [], (0, 1)
    if len(names) > 2:
        raise ValueError(f"cannot tell which of {first} to use; call two columns node and label")
    return names, (1, 0) if node[:1] == [1] or label[:1] == [0] else (0, 1)
