"""hMETIS hypergraphs: `nets vertices [format]`, a line for each net, and any vertex weights."""

import re
from itertools import chain

import numpy as np
import torch
from torch_geometric.data.hypergraph_data import HyperGraphData

from .metis import numbers_in
from .records import Record, numbered
from .source import Source

_HEADER = re.compile(r"(\d{1,18}) (\d{1,18})(?: 0*(0|1|10|11))?")


def read_hmetis(source: Source) -> Record:
    """Return the hypergraph, with its weights. Vertices are 1..n."""
    (_, words), *body = [row for row in source.lines(comments="%#") if row[1]] or [(0, [])]
    if not (header := _HEADER.fullmatch(" ".join(words))):
        raise ValueError(
            "an hMETIS file must start with 'HYPEREDGES VERTICES' and perhaps a format of 1, 10 "
            f"or 11, found {' '.join(words)[:40]!r}"
        )
    m, n = int(header[1]), int(header[2])
    has_weights, leading = divmod(int(header[3] or 0), 10)
    source.limits.enforce("elements", n)
    source.limits.enforce("edges", m)
    if len(body) != m + n * has_weights:
        weights = f" and {n} vertex weights" * has_weights
        raise ValueError(f"the header states {m} hyperedges{weights}, but {len(body)} lines follow")

    rows = [numbers_in(*row) for row in body]
    net = np.arange(m).repeat([len(row) - leading for row in rows[:m]])
    source.limits.enforce("edges", len(net))
    pin = np.fromiter(chain.from_iterable(row[leading:] for row in rows[:m]), np.float64)
    for at in np.flatnonzero((pin < 1) | (pin > n) | (pin != np.floor(pin)))[:1]:
        line = body[net[at]][0]
        raise ValueError(f"line {line}: vertices must be from 1 to {n}, found {pin[at]:.15g}")
    if bare := [line for line, words in body[:m] if len(words) <= leading]:
        raise ValueError(f"line {bare[0]}: expected a hyperedge's weight, and then its vertices")
    if wide := [line for line, words in body[m:] if len(words) != 1]:
        raise ValueError(f"line {wide[0]}: expected one vertex weight")

    index = torch.from_numpy(np.stack([pin.astype(np.int64) - 1, net]))
    hypergraph = HyperGraphData(edge_index=index, num_nodes=n, nodes=numbered(n))
    for name, own in ("edge_weight", rows[: m * leading]), ("node_weight", rows[m:]):
        if own:
            hypergraph[name] = torch.from_numpy(np.array([row[0] for row in own]))
    return Record(hypergraph)
