"""QUBO files: Biq Mac's triplets, and qbsolv's `p qubo`."""

from pathlib import Path

import numpy as np
from scipy import sparse

from diconet_geo.io import ReadOptions, Record
from diconet_geo.io.records import Row, numbered
from diconet_geo.io.source import Source

from .models import from_matrix

_EXPECTED = (
    "a QUBO file starts with 'VARIABLES ENTRIES' (Biq Mac) or 'p qubo 0 VARIABLES DIAGONAL "
    "COUPLERS' (qbsolv)"
)


def read_qubo(path: Path, options: ReadOptions) -> Record:
    with Source.of(path, options) as source:
        lines = [row for row in source.lines(comments="#%c") if row[1]]
    header = lines[0][1] if lines else []
    is_qbsolv = header[:2] == ["p", "qubo"] and len(header) == 6
    counts = header[3:] if is_qbsolv else header
    if len(counts) != 2 + is_qbsolv or not all(each.isdecimal() for each in counts):
        raise ValueError(f"{_EXPECTED}, found {' '.join(header)[:40]!r}")
    n, entries, first = int(counts[0]), sum(map(int, counts[1:])), int(not is_qbsolv)
    options.limits.enforce("elements", n)
    if len(lines) - 1 != entries:
        raise ValueError(f"the header states {entries} entries, but {len(lines) - 1} follow")
    table = np.array([_entry(row, first, n) for row in lines[1:]], np.float64).reshape(-1, 3)
    i, j, value = table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]

    _, once = np.unique(np.minimum(i, j) * n + np.maximum(i, j), return_index=True)
    for again in np.setdiff1d(np.arange(entries), once)[:1]:
        raise ValueError(
            f"line {lines[again + 1][0]} lists the variables {i[again] + first} and "
            f"{j[again] + first} again; list each pair once, in one triangle of Q"
        )
    note = "read as qbsolv's format"
    if not is_qbsolv:
        value = value * (1 + (i != j))
        note = "read as one triangle of a symmetric Q: entries off the diagonal count twice"
    model = from_matrix(sparse.coo_array((value, (i, j)), (n, n)), options.limits)
    model.nodes = numbered(n, first)
    return Record(model, notes=[note])


def _entry(row: Row, first: int, n: int) -> tuple[int, int, float]:
    line, words = row
    try:
        one, other, coefficient = words
        i, j, value = int(one) - first, int(other) - first, float(coefficient)
    except ValueError:
        found = " ".join(words)[:40]
        raise ValueError(
            f"line {line}: expected two variables and a number, found {found!r}"
        ) from None
    if not (0 <= i < n and 0 <= j < n and np.isfinite(value)):
        raise ValueError(
            f"line {line}: variables must be from {first} to {n - 1 + first}, and the number finite"
        )
    return i, j, value
