"""The file of `--previous`: labels by vertex, as `--output` or METIS wrote them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import output
from .pins import read_pins
from .records import Record
from .source import read_text
from .starts import labels_in_json, labels_in_lines


@dataclass(frozen=True)
class PartLines:
    """The text of a `.part` file, whose order of vertices depends on the graph."""

    path: Path
    text: str

    def by_row(self, record: Record) -> list[int]:
        try:
            return [-1 if label is None else label for label in labels_in_lines(self.text, record)]
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}; a new vertex needs a line with -1") from None


def read_previous(path: Path) -> Any:
    """Return what `previous=` takes, or else `PartLines`."""
    if (suffix := output.output_suffix(path)) == ".part":
        return PartLines(path, read_text(path))
    if not (labels := labels_in_json(path) if suffix in (".json", ".jsonl") else read_pins(path)):
        raise ValueError("it gives no vertex a label")
    return dict(labels) if isinstance(labels, dict) else labels
