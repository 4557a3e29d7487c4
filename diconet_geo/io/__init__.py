"""Reading users' files, and writing answers back."""

from .graph_files import read_graph
from .parsing import read_rows
from .source import ReadOptions, Record, parse_number

__all__ = ["ReadOptions", "Record", "parse_number", "read_graph", "read_rows"]
