"""METIS graphs: `n m [format [constraints]]`, and then line i lists the neighbours of vertex i."""

import re
from itertools import chain, dropwhile

import numpy as np

from .records import Record, graph_record, numbered
from .source import Source

HEADER = re.compile(r"(\d+) (\d+)(?: 0*([01]{1,3})(?: (\d+))?)?")


def read_metis(source: Source) -> Record:
    """Return the graph, with its weights; vertices are 1..n, and an empty line has no edges."""
    lines = dropwhile(lambda line: not line[1], source.lines(comments="%#"))
    if not (header := HEADER.fullmatch(" ".join(next(lines, (0, []))[1]))):
        raise ValueError("a METIS file must start with 'VERTICES EDGES' and perhaps a format")
    n, m, body = int(header[1]), int(header[2]), list(lines)
    has_sizes, has_weights, has_edge_weights = (digit == "1" for digit in f"{header[3] or 0:0>3}")
    if (loads := int(header[4] or 1)) > 1 and not has_weights:
        raise ValueError(f"the METIS header states {loads} weights a vertex, and its format none")
    loads = max(loads, 1) * has_weights
    source.limits.enforce("elements", n)
    source.limits.enforce("edges", m)
    while body and not body[-1][1]:
        body.pop()
    leading, step = has_sizes + loads, 1 + has_edge_weights
    if len(body) > n or (leading and len(body) < n):
        raise ValueError(f"the METIS header states {n} vertices, but {len(body)} lines follow")

    rows = [_numbers(line, words, leading, step) for line, words in body]
    listed = np.fromiter(chain.from_iterable(row[leading:] for row in rows), np.float64)
    u = np.repeat(np.arange(len(rows)), [(len(row) - leading) // step for row in rows])
    v = listed[::step] - 1
    if (wrong := (v < 0) | (v >= n) | (v != np.floor(v))).any():
        line, found = body[u[wrong.argmax()]][0], v[wrong.argmax()] + 1
        raise ValueError(f"line {line}: METIS vertices must be from 1 to {n}, found {found:.15g}")
    _check_both_directions(u, v.astype(np.int64), n, m)
    edge_weight = listed[1::step] if has_edge_weights else None
    node_weight = [row[has_sizes:leading] for row in rows] if loads else None
    notes = ["the vertices' communication sizes are left out"] * has_sizes
    return graph_record([u, v], numbered(n), edge_weight, node_weight, notes=notes)


def _numbers(line: int, words: list[str], leading: int, step: int) -> list[float]:
    if len(words) < leading or (len(words) - leading) % step:
        raise ValueError(f"line {line}: a weight that the METIS header announces is missing")
    return numbers_in(line, words)


def numbers_in(line: int, words: list[str]) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError:
        raise ValueError(f"line {line}: expected numbers, found {' '.join(words)[:40]!r}") from None


def _check_both_directions(u: np.ndarray, v: np.ndarray, n: int, m: int) -> None:
    """The one sign of a lost or added line is that edges no longer appear at both their ends."""
    forward, backward = np.sort(u * n + v), np.sort(v * n + u)
    if (forward != backward).any() and len(lone := np.setdiff1d(forward, backward)):
        a, b = lone[0] // n + 1, lone[0] % n + 1
        raise ValueError(
            f"vertex {a} lists {b}, but {b} does not list {a}; is the METIS file truncated, or "
            "has it lost or gained an empty line, which is a vertex?"
        )
    if (found := (u != v).sum() // 2) != m and len(u) != 2 * m:
        raise ValueError(f"the METIS header states {m} edges, but the file lists {found}")
