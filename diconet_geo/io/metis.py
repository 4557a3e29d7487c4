"""METIS graphs: `n m [format [constraints]]`, and then line i lists the neighbours of vertex i."""

import re
from itertools import chain

import numpy as np

from ..limits import Limits
from .graphs import graph_of, numbered
from .records import Record

_HEADER = re.compile(r"\s*(\d+)\s+(\d+)(?:\s+0*([01]{1,3})(?:\s+(\d+))?)?\s*")
#: Lines from which METIS is told from an edge list.
_SAMPLED = 2000


def _filled_lines(text: str) -> list[str]:
    """Return the lines with data, at the start of `text`."""
    lines = text.split("\n", _SAMPLED)[:_SAMPLED]
    return [line for line in lines if line.strip() and line.lstrip()[0] not in "%#"]


def may_be_metis(text: str) -> bool:
    """Return whether a `.graph` file is METIS; edge lists have that suffix too."""
    lines = _filled_lines(text)
    if not lines or not (header := _HEADER.fullmatch(lines[0])):
        return False
    # If every vertex has two neighbours, there are as many edges as vertices.
    return header[1] == header[2] or len(lines) == 1 or any(len(x.split()) != 2 for x in lines)


def resembles_metis(text: str) -> bool:
    """Return whether a file of any name is worth trying as METIS, whose own checks then decide."""
    lines = _filled_lines(text)
    header = _HEADER.fullmatch(lines[0]) if lines else None
    if header is None or int(header[1]) < len(lines) - 1:
        return False
    return len({len(line.split()) for line in lines}) > 1 and int(header[2]) > 0


def parse_metis(text: str, limits: Limits) -> Record:
    """Return the graph, with its weights; vertices are 1..n, and an empty line has no edges."""
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if not line.lstrip().startswith(("%", "#"))
    ]
    top = next((i for i, (_, line) in enumerate(lines) if line.strip()), 0)
    if not lines or not (header := _HEADER.fullmatch(lines[top][1])):
        raise ValueError("a METIS file must start with 'VERTICES EDGES' and perhaps a format")
    n, m = int(header[1]), int(header[2])
    has_sizes, has_weights, has_edge_weights = (digit == "1" for digit in f"{header[3] or 0:0>3}")
    if int(header[4] or 1) > 1:
        raise ValueError(
            f"it has {header[4]} balance constraints, and multi-constraint METIS graphs are not "
            "read; keep one weight per vertex"
        )
    limits.enforce("elements", n)
    limits.enforce("edges", m)
    body = lines[top + 1 :]
    while body and not body[-1][1].strip():
        body.pop()
    leading, step = has_sizes + has_weights, 1 + has_edge_weights
    if len(body) > n or (leading and len(body) < n):
        raise ValueError(f"the METIS header states {n} vertices, but {len(body)} lines follow")

    rows = [_numbers(number, line, leading, step) for number, line in body]
    listed = np.fromiter(chain.from_iterable(row[leading:] for row in rows), np.float64)
    source = np.repeat(np.arange(len(rows)), [(len(row) - leading) // step for row in rows])
    target = listed[::step] - 1
    if (wrong := (target < 0) | (target >= n) | (target != np.floor(target))).any():
        raise ValueError(
            f"line {body[source[wrong.argmax()]][0]}: METIS vertices must be from 1 to {n}, "
            f"found {target[wrong.argmax()] + 1:.15g}"
        )
    ends = np.stack([source, target.astype(np.int64)])
    _check_both_directions(ends, n, m)
    graph = graph_of(
        ends,
        numbered(n),
        listed[1::step] if has_edge_weights else None,
        np.array([row[leading - 1] for row in rows]) if has_weights else None,
    )
    return Record(graph, notes=["the vertices' communication sizes are left out"] * has_sizes)


def _numbers(number: int, line: str, leading: int, step: int) -> list[float]:
    try:
        row = list(map(float, line.split()))
    except ValueError:
        raise ValueError(f"line {number}: expected numbers, found {line.strip()[:40]!r}") from None
    if len(row) < leading or (len(row) - leading) % step:
        raise ValueError(f"line {number}: a weight that the METIS header announces is missing")
    return row


def _check_both_directions(ends: np.ndarray, n: int, m: int) -> None:
    """The one sign of a lost or added line is that edges no longer appear at both their ends."""
    u, v = ends
    forward, backward = u * n + v, v * n + u
    symmetric = np.array_equal(np.sort(forward), np.sort(backward))
    if not symmetric and (lone := ~np.isin(forward, backward)).any():
        a, b = ends[:, lone.argmax()] + 1
        raise ValueError(
            f"vertex {a} lists {b}, but {b} does not list {a}; is the METIS file truncated, or "
            "has it lost or gained an empty line, which is a vertex?"
        )
    if (found := (u != v).sum() // 2) != m and len(u) != 2 * m:
        raise ValueError(f"the METIS header states {m} edges, but the file lists {found}")
