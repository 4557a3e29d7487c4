"""The DIMACS graph formats, text and binary."""

import re

import numpy as np

from ..limits import Limits
from .numbers import parse
from .records import Record, graph_record, numbered, warn
from .source import Source
from .table import report_bad_rows

_PROBLEM = re.compile(r"^[ \t]*p[ \t]+(?:edges?|col|clq)[ \t]+(\d+)[ \t]+(\d+)(?!\S)", re.M | re.I)
#: Lines that record how a geometric graph was generated.
_PARAMETERS = ("d", "v", "x")
_CLIQUES = "the edges are as listed, so a clique is an independent set of the complement"


def read_dimacs(source: Source) -> Record:
    """Return the graph of `p edge n m`, `e u v [weight]` and `n v weight`; vertices are 1..n."""
    n, claimed = _sizes(source.text, source.limits)
    edges, node_weights, faults, is_begun = [], {}, {}, False
    for line, text in enumerate(source.text.lower().split("\n"), 1):
        match text.split():
            case ["e", u, v, *w] if (u + v).isdecimal() and (weight := _weight(w)) is not None:
                if 1 <= int(u) <= n and 1 <= int(v) <= n:
                    edges.append((int(u) - 1, int(v) - 1, weight))
                else:
                    faults[line] = f": vertices must be from 1 to {n}, found {u} and {v}"
            case ["n", v, w] if v.isdecimal() and 1 <= int(v) <= n and parse(w, ".") is not None:
                node_weights[int(v)] = parse(w, ".")
            case ["p", *_] if not is_begun:
                is_begun = True
            case [kind, *_] if kind[0] not in "c#%" and kind not in _PARAMETERS:
                expected = "n VERTEX WEIGHT" if kind == "n" else "e u v"
                faults[line] = f": expected '{expected}', found {text.strip()[:40]!r}"
    report_bad_rows(faults, len(faults) + len(edges) + len(node_weights), source.options)
    # Some writers count each edge twice and list it once.
    if len(edges) + len(faults) < claimed != 2 * len(edges):
        warn(f"the header states {claimed} edges, but {len(edges)} follow; is the file truncated?")
    *ends, weights = np.reshape(edges, (-1, 3)).T
    edge_weight = weights if (weights != 1).any() else None
    node_weight = [node_weights.get(v, 1) for v in range(1, n + 1)] if node_weights else None
    notes = [_CLIQUES] * (source.suffix == ".clq")
    return graph_record(ends, numbered(n), edge_weight, node_weight, notes=notes)


def _weight(words: list[str]) -> float | None:
    """Return the weight that follows an edge's ends, or `None` if it is not one number."""
    return None if words[1:] else parse(words[0], ".") if words else 1


def read_binary_dimacs(source: Source) -> Record:
    """Return the graph of a length line, a text preamble and a lower-triangular bit matrix."""
    length, _, rest = source.content.partition(b"\n")
    if not length.strip().isdigit():
        raise ValueError("it is not binary DIMACS: the first line must be the preamble's length")
    n = _sizes(rest[: int(length)].decode("latin-1"), source.limits)[0]
    bits, row_bytes = np.frombuffer(rest[int(length) :], np.uint8), np.arange(n) // 8 + 1
    if len(bits) < row_bytes.sum():
        raise ValueError(f"it is truncated: {n} vertices need {row_bytes.sum()} bytes of edges")
    ends = [np.zeros((2, 0), np.int64)]
    for u, end in enumerate(row_bytes.cumsum()):
        v = np.flatnonzero(np.unpackbits(bits[end - row_bytes[u] : end])[: u + 1])
        ends.append(np.stack([np.full_like(v, u), v]))
    return graph_record(np.hstack(ends), numbered(n))


def _sizes(text: str, limits: Limits) -> tuple[int, int]:
    if not (found := _PROBLEM.search(text)):
        raise ValueError("a DIMACS file needs a line 'p edge VERTICES EDGES', with two counts")
    limits.enforce("elements", int(found[1]))
    limits.enforce("edges", int(found[2]) // 2)
    return int(found[1]), int(found[2])
