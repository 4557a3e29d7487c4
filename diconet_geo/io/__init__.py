"""Reading users' files, and writing answers back."""

from .graph_files import read_graph
from .numbers import parse as parse_number
from .records import ReadOptions, Record
from .rows import read_rows
from .source import read_text

__all__ = ["ReadOptions", "Record", "parse_number", "read_graph", "read_rows", "read_text"]
