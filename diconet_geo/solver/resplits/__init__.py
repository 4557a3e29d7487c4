"""The re-splits that serve more than one task, one a file."""

from ..cutter import Cutter
from .part_unions import PartUnions
from .regions import Regions
from .subsets import Subsets
from .unions import Relabelling, joined, relabelled, rows_by_label

__all__ = [
    "Cutter",
    "PartUnions",
    "Regions",
    "Relabelling",
    "Subsets",
    "joined",
    "relabelled",
    "rows_by_label",
]
