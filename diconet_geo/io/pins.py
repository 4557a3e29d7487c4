"""The file of `--pinned`."""

from pathlib import Path

from .numbers import WHOLE
from .records import ReadOptions
from .table import filled
from .table_files import named_rows


def read_pins(path: Path) -> dict[str, int]:
    """Return the label of each vertex in rows of `node,label`. A row with no label is free."""
    rows, pins = named_rows(path, ReadOptions()), dict[str, int]()
    for line, row in rows:
        node, label = (cell.strip() for cell in [*row, ""][:2])
        whole = WHOLE.fullmatch(label)
        if line == rows[0][0] and label[:1].isalpha():
            continue
        if filled(row) > 2 or len(row) < 2 or not node or (label and not whole):
            raise ValueError(f"line {line}: expected a node and a whole number, found {row}")
        if whole and pins.setdefault(node, int(whole[1])) != int(whole[1]):
            raise ValueError(f"line {line}: {node!r} is pinned to both {pins[node]} and {label}")
    return {node: label for node, label in pins.items() if label != -1}
