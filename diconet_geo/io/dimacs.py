"""The DIMACS graph formats, text and binary."""

import re
import warnings

import numpy as np
from torch_geometric.data import Data

from ..limits import Limits
from .graphs import graph_of, numbered
from .numbers import parse
from .records import ReadOptions
from .table import report_bad_rows

PROBLEM_LINE = re.compile(r"^[ \t]*p[ \t]+(?:edges?|col|clq)\b[ \t]*(\S*)[ \t]*(\S*)", re.M | re.I)
#: Lines that record how a geometric graph was generated.
_PARAMETERS = ("d", "v", "x")


def parse_dimacs(text: str, options: ReadOptions) -> Data:
    """Return the graph of `p edge n m`, `e u v [weight]` and `n v weight`; vertices are 1..n."""
    n, claimed = _sizes(text, options.limits)
    ends, weights, faults, headers = [], [], {}, 0
    node_weights: dict[int, float] = {}
    for number, line in enumerate(text.split("\n"), 1):
        kind, *fields = line.lower().split() or ["c"]
        headers += kind == "p"
        if kind in _PARAMETERS or kind[0] in "c#%" or (kind == "p" and headers == 1):
            continue
        if kind == "n":
            weight = parse(fields[1], ".") if len(fields) == 2 else None
            if weight is None or not (fields[0].isdecimal() and 1 <= int(fields[0]) <= n):
                faults[number] = f": expected 'n VERTEX WEIGHT', found {line.strip()[:40]!r}"
            else:
                node_weights[int(fields[0])] = weight
            continue
        try:
            u, v, weight = int(fields[0]), int(fields[1]), float([*fields, "1"][2])
        except (ValueError, IndexError):
            kind = ""
        if kind != "e" or len(fields) > 3:
            faults[number] = f": expected 'e u v', found {line.strip()[:40]!r}"
        elif not (1 <= u <= n and 1 <= v <= n):
            faults[number] = f": vertices must be from 1 to {n}, found {u} and {v}"
        else:
            ends.append((u - 1, v - 1))
            weights.append(weight)
    report_bad_rows(faults, len(faults) + len(ends) + len(node_weights), options)
    # Some writers count each edge twice and list it once.
    if len(ends) + len(faults) < claimed != 2 * len(ends):
        warnings.warn(
            f"the header states {claimed} edges, but the file lists {len(ends)}; is it truncated?",
            stacklevel=2,
        )
    return graph_of(
        np.array(ends, np.int64).reshape(-1, 2).T,
        numbered(n),
        np.array(weights) if any(weight != 1 for weight in weights) else None,
        np.array([node_weights.get(v, 1) for v in range(1, n + 1)]) if node_weights else None,
    )


def parse_binary_dimacs(raw: bytes, limits: Limits) -> Data:
    """Return the graph of a length line, a text preamble and a lower-triangular bit matrix."""
    length, _, rest = raw.partition(b"\n")
    if not length.strip().isdigit():
        raise ValueError("it is not binary DIMACS: the first line must be the preamble's length")
    n = _sizes(rest[: int(length)].decode("latin-1"), limits)[0]
    bits, row_bytes = np.frombuffer(rest[int(length) :], np.uint8), np.arange(n) // 8 + 1
    if len(bits) < row_bytes.sum():
        raise ValueError(f"it is truncated: {n} vertices need {row_bytes.sum()} bytes of edges")
    ends = [np.zeros((2, 0), np.int64)]
    for u, end in enumerate(row_bytes.cumsum()):
        v = np.flatnonzero(np.unpackbits(bits[end - row_bytes[u] : end])[: u + 1])
        ends.append(np.stack([np.full_like(v, u), v]))
    return graph_of(np.hstack(ends), numbered(n))


def _sizes(text: str, limits: Limits) -> tuple[int, int]:
    found = PROBLEM_LINE.search(text)
    if not found or not (found[1].isdecimal() and found[2].isdecimal()):
        line = f"found {found[0].strip()!r}" if found else "found none"
        raise ValueError(f"a DIMACS file needs a line 'p edge VERTICES EDGES', {line}")
    limits.enforce("elements", int(found[1]))
    limits.enforce("edges", int(found[2]) // 2)
    return int(found[1]), int(found[2])
