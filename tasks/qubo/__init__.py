"""Quadratic unconstrained binary optimisation: minimise x'Qx over zeros and ones."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Task
from diconet_geo.arrays import as_matrix
from diconet_geo.engines import defaults
from diconet_geo.engines.multilevel.recipes import FRUSTRATED
from diconet_geo.io import ReadOptions, Record
from diconet_geo.io.records import Row, numbered
from diconet_geo.io.source import Source

# A QUBO in any of its usual forms, as a graph: a vertex for each variable, an edge per product.


def as_model(value: Any, limits: Limits) -> Data:
    """Return Q's diagonal in `x`, each product's coefficient in `edge_weight`, and any `offset`."""
    if isinstance(value, Data):
        if value.x is None or np.ndim(value.x) > 2 or np.prod(np.shape(value.x)[1:]) != 1:
            raise ValueError("a QUBO as a Data must have Q's diagonal in x, as one column")
        return value
    if hasattr(value, "to_qubo"):  # a model of dimod's
        terms, offset = value.to_qubo()
        model = _from_terms(terms, list(value.variables), limits)
        model.offset = float(offset)
        return model
    if isinstance(value, Mapping):
        for key in value:
            if not (isinstance(key, tuple) and len(key) == 2):
                raise TypeError(f"a QUBO's keys must be pairs of variables, found {key!r}")
        names = list(dict.fromkeys(name for pair in value for name in pair))
        is_numbered = all(isinstance(name, int | np.integer) for name in names)
        return _from_terms(value, sorted(names) if is_numbered else names, limits)
    return from_matrix(value if sparse.issparse(value) else as_matrix(value, "Q"), limits)


def from_matrix(q: Any, limits: Limits) -> Data:
    if len(q.shape) != 2 or q.shape[0] != q.shape[1]:
        raise ValueError(f"Q must be square, found shape {list(q.shape)}")
    limits.enforce("elements", q.shape[0])
    q = sparse.csr_array(q)
    q = sparse.csr_array(
        (as_matrix(q.data, "Q")[:, 0].astype(np.float64), q.indices, q.indptr), q.shape
    )
    upper = sparse.triu(q + q.T, 1, "csr")
    products = (upper + upper.T).sorted_indices().tocoo()
    return Data(
        x=torch.from_numpy(q.diagonal()[:, None].copy()),
        edge_index=torch.from_numpy(np.stack([products.row, products.col]).astype(np.int64)),
        edge_weight=torch.from_numpy(products.data),
        num_nodes=q.shape[0],
    )


def _from_terms(terms: Mapping[Any, Any], names: Sequence[Hashable], limits: Limits) -> Data:
    number = {name: row for row, name in enumerate(names)}
    ends = np.array([(number[u], number[v]) for u, v in terms], np.int64).reshape(-1, 2)
    values = as_matrix(list(terms.values()), "Q", 1)[:, 0].astype(np.float64)
    model = from_matrix(sparse.coo_array((values, tuple(ends.T)), (len(names),) * 2), limits)
    model.nodes = list(names)
    return model


# QUBO files: Biq Mac's triplets, and qbsolv's `p qubo`.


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


# Quadratic unconstrained binary optimisation: minimise x'Qx over zeros and ones.


_MOST_PRODUCTS_PER_VARIABLE, _CONFLICTING_SHARE = 60, 0.35


class QUBO(Task):
    """Zeros and ones that minimise x'Qx, for a matrix, a dict of terms or a dimod model."""

    name = "qubo"
    parts = 2
    graph = True
    weights = Path(__file__).parent / "weights"

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"pinned": None}

    def recipes(self) -> dict[str, Recipe]:
        training = {"min_size": 50, "max_size": 250, "steps": 250, "lr": 8e-4}
        options = FRUSTRATED.settings.options | {"training_rounds": 900}
        settings = FRUSTRATED.settings.updated(options=options, **training)
        return {"default": replace(FRUSTRATED, settings=settings, starts_from="max_cut")}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        is_conflicting = rng.random() < _CONFLICTING_SHARE  # every product costs: few ones are best
        density = rng.uniform(0.03, 1) * min(_MOST_PRODUCTS_PER_VARIABLE / size, 1)
        ends = rng.integers(size, size=(2, int(density * size * size)))
        ends = ends[:, ends[0] != ends[1]]
        products = rng.uniform(-1 + is_conflicting, 1, ends.shape[1])
        diagonal = rng.uniform(-1, 1 - is_conflicting, size) * rng.uniform(0.2, 2)
        q = sparse.coo_array((products, tuple(ends)), (size, size)) + sparse.diags(diagonal)
        return from_matrix(q, Limits())

    def instance_from(self, value: Any, limits: Limits) -> Data:
        return as_model(value, limits)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_qubo(path, options)]

    def validate(self, instance: Data) -> None:
        self.constraints(instance).require_possible()

    def elements(self, instance: Data) -> Elements:
        return defaults.partitioned(self, instance)

    def edge_costs(self, instance: Data) -> Tensor:
        """For zeros and ones, a product u v is (u + v) / 2, less a half where they differ."""
        return -instance.edge_weight / 2

    def node_costs(self, instance: Data) -> Tensor:
        of_one = (
            instance.x[:, 0].double().index_add(0, instance.edge_index[0], instance.edge_weight / 2)
        )
        return torch.stack([torch.zeros_like(of_one), of_one], 1)

    def cost(self, instance: Data, answer: Tensor) -> float:
        is_one, (u, v) = answer.numpy() == 1, instance.edge_index.numpy()
        products = instance.edge_weight.numpy()[is_one[u] & is_one[v]].sum() / 2
        return float(instance.x.numpy()[is_one].sum() + products + float(instance.get("offset", 0)))


def __getattr__(name: str) -> Any:
    if name != "DiCoNetSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .sampler import DiCoNetSampler  # it needs the extra `dimod`

    return DiCoNetSampler
