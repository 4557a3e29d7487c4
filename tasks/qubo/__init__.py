"""Quadratic unconstrained binary optimisation: minimise x'Qx over zeros and ones."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Task
from diconet_geo.arrays import as_matrix
from diconet_geo.data.row_names import is_unnamed
from diconet_geo.data.tables import by_name, frame_square, plain, stacked
from diconet_geo.engines import defaults
from diconet_geo.engines.multilevel.recipes import FRUSTRATED
from diconet_geo.io import ReadOptions, Record
from diconet_geo.io.parsing import Square, find_layout, parse_table
from diconet_geo.io.source import Row, Source, format_of, numbered, parse_number
from diconet_geo.io.tables import Delimited, Table, filled, read_table

#: The names of the columns of a table of terms: two variables, and a coefficient.
_PAIRS = ("i j", "u v", "row col", "row column", "from to", "source target", "var1 var2", "x y")
_COEFFICIENTS = ("value", "coefficient", "coef", "coeff", "q", "qij", "bias", "weight")

# A QUBO in any of its usual forms, as a graph: a vertex for each variable, an edge per product.


def as_model(value: Any, limits: Limits) -> Data:
    """Return Q's diagonal in `x`, each product's coefficient in `edge_weight`, and any `offset`."""
    if isinstance(value, Data):
        if value.x is None or np.ndim(value.x) > 2 or 0 in np.shape(value.x)[1:]:
            raise ValueError("a QUBO as a Data must have Q's diagonal in the first column of x")
        return value
    if hasattr(value, "to_qubo"):  # a model of dimod's
        terms, offset = value.to_qubo()
        model = _from_terms(list(terms), list(terms.values()), limits, list(value.variables))
        model.offset = float(offset)
        if value.vartype.name == "SPIN":
            model.has_spins = True
        return model
    if isinstance(value, pd.DataFrame) and value.size:
        return _from_frame(value, limits)
    if isinstance(value, pd.Series) and value.index.nlevels == 2:
        return _from_frame(value.rename("value").rename_axis(["i", "j"]).reset_index(), limits)
    if isinstance(value, Mapping) and not sparse.issparse(value):
        for key in value:
            if not (isinstance(key, tuple) and len(key) == 2):
                raise TypeError(f"a QUBO's keys must be pairs of variables, found {key!r}")
        return _from_terms(list(value), list(value.values()), limits)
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


def _from_terms(
    pairs: Sequence[Any], values: Any, limits: Limits, names: Sequence[Hashable] | None = None
) -> Data:
    """Terms of one pair add up. Without `names`, variables that are numbers come in order."""
    if names is None:
        found = list(dict.fromkeys(name for pair in pairs for name in pair))
        is_numbered = all(str(name).isdecimal() or isinstance(name, int) for name in found)
        names = sorted(found, key=int) if is_numbered else found
    number = {name: row for row, name in enumerate(names)}
    ends = np.array([(number[u], number[v]) for u, v in pairs], np.int64).reshape(-1, 2)
    values = as_matrix(values, "Q", 1)[:, 0].astype(np.float64)
    model = from_matrix(sparse.coo_array((values, tuple(ends.T)), (len(names),) * 2), limits)
    model.nodes = list(names)
    return model


def _term_columns(header: Sequence[str]) -> list[int]:
    """Return the columns of two variables and a coefficient, if the header names them."""
    names = list(map(plain, header))
    pair = next((each.split() for each in _PAIRS if {*each.split()} <= {*names}), None)
    value = by_name(_COEFFICIENTS, header) if pair or len(names) == 3 else None
    if value is None:
        return []
    return [*(map(names.index, pair) if pair else sorted({0, 1, 2} - {value})), value]


def _from_frame(frame: pd.DataFrame, limits: Limits) -> Data:
    is_labelled = {*frame.index} == {*frame.columns}
    if not is_labelled and (columns := _term_columns(list(map(str, frame.columns)))):
        u, v, values = (frame.iloc[:, column].tolist() for column in columns)
        return _from_terms(list(zip(u, v)), values, limits)
    columns, names = frame_square(frame)
    model = from_matrix(stacked(frame, columns, "Q", missing=False), limits)
    if names is not None and not is_unnamed(pd.Index(names)):
        model.nodes = names
    return model


def _pins_of_spins(pinned: Any) -> Any:
    """Return pins with the spin -1 as its label, 0. In an array, -1 also stands for free."""
    if isinstance(pinned, Mapping):
        return {name: 0 if spin == -1 else spin for name, spin in pinned.items()}
    if not hasattr(pinned, "instance") and -1 in (values := np.asarray(pinned)) and 0 not in values:
        raise ValueError("in pinned, -1 may be a spin or mean free; pass a dict of the fixed spins")
    return pinned


# QUBO files: Biq Mac's triplets, qbsolv's `p qubo`, and tables of Q or of its terms.


#: A constant in a comment, as QOBLIB writes it.
_OFFSET = re.compile(
    r"^[#%c]+\s*(?:objective ?)?(?:offset|constant)[\s:=]+([-+.\d]\S*)", re.I | re.M
)
_VARTYPE = re.compile(r"^# *vartype *= *(\w+)", re.M)
_EXPECTED = (
    "a QUBO file is a table, or starts with 'VARIABLES ENTRIES' (Biq Mac) or 'p qubo 0 VARIABLES "
    "DIAGONAL COUPLERS' (qbsolv)"
)


def read_qubo(path: Path, options: ReadOptions) -> Record:
    if options.columns is not None or options.groups:
        raise ValueError("a QUBO is read whole: --columns and --groups do not apply to it")
    with Source.of(path, options) as source:
        if format_of(source).name not in ("qubo", "csv", "edgelist", "adjacency"):
            return _from_table(read_table(source), options)
        lines = [row for row in source.lines(comments="#%c") if row[1]]
        if re.fullmatch(rf"\d+[,;]{len(lines) - 1}[,;]?", "".join(lines[0][1]) if lines else ""):
            cells = [(line, re.findall("[^,;]+", "".join(words))) for line, words in lines]
            lines = cells if all(len(row) == 3 for _, row in cells[1:]) else lines  # from a sheet
        vartype, top = _VARTYPE.search(source.opening), [words for _, words in lines[:2]]
        is_counted = bool(top) and len(top[0]) == 2 and "".join(top[0]).isdecimal()
        if (
            not top
            or top[0][:2] == ["p", "qubo"]
            or (is_counted and len(top[-1]) != 2 * len(top[1:]))
        ):
            record = _from_triplets(lines, options)
        else:
            layout = replace(options, format="edgelist") if vartype else options
            record = _from_table(Delimited(source, options.delimiter), layout)
        if vartype and vartype[1].upper() == "SPIN":
            _substitute_spins(record.instance)
        for offset in _OFFSET.findall(source.text):
            if (constant := parse_number(offset, ".")) is None:
                raise ValueError(f"the offset must be a number, found {offset[:40]!r}")
            record.instance.offset = record.instance.get("offset", 0.0) + constant
    return record


def _substitute_spins(model: Data) -> None:
    """Turn fields and couplings of spins s into those of x, where s = 2 x - 1."""
    fields, couplings = model.x[:, 0], model.edge_weight
    model.offset, model.has_spins = float(couplings.sum() / 2 - fields.sum()), True
    model.x = 2 * fields.index_add(0, model.edge_index[0], -couplings)[:, None]
    model.edge_weight = 4 * couplings


def _from_table(table: Table, options: ReadOptions) -> Record:
    """Return a square table as Q, or a table of rows `i, j, q` as the sum of those terms."""
    layout = find_layout(table, options.header, lambda row, _: len(_term_columns(row)), "matrix")
    columns, body = _term_columns(layout.header or []), [row for _, row in layout.body]
    if {row[0] for row in body if row} == {
        *(layout.header or [""])[1:]
    }:  # Q, with variables i and j
        columns = []
    if not columns and max(map(filled, body), default=0) == 3 and options.format != "adjacency":
        are_variables = all(cell.strip().isdecimal() for row in body for cell in row[:2])
        if len(body) == 3 and are_variables and not (layout.header or options.format == "edgelist"):
            raise ValueError(
                "it may be a matrix or three rows of i, j, q; say which with --format adjacency "
                "or --format edgelist"
            )
        is_listed = len(body) > 3 or options.format == "edgelist"
        columns = [0, 1, 2] * (is_listed or (len(body) < 3 and not layout.header))
    if columns and body:
        layout = replace(layout, width=max(layout.width, max(columns) + 1))
        terms, _ = parse_table(table, layout, options, columns[2:], columns[:2])
        u, v = (
            [str(name).strip().removesuffix(".0") for name in terms[column]]
            for column in columns[:2]
        )
        if "" in v:
            raise ValueError(f"the term of {u[v.index('')]!r} lacks its second variable")
        model = _from_terms(list(zip(u, v)), terms[columns[2]], options.limits)
        notes = ["read as rows of i, j, q: each adds q xi xj", *table.report(columns[2:])]
        return Record(model, notes=notes, dialect=table.dialect)
    square = Square.of(table, options)
    q, header = square.coefficients(options), square.layout.header
    is_empty, below = np.isnan(q), np.tri(len(q), k=-1, dtype=bool)
    is_half = (is_empty == below).all() or (is_empty == below.T).all()
    if is_empty.any() and (q == 0).any() and not is_half:
        row, column = np.argwhere(is_empty)[0] + 1
        raise ValueError(f"entry {row}, {column} of Q is empty, though other zeros are written out")
    model = from_matrix(np.nan_to_num(q), options.limits)
    names = header and [header[column].strip() for column in square.columns]
    model.nodes = square.names or names or numbered(model.num_nodes)
    return Record(model, notes=["read as the matrix Q", *table.report([1])], dialect=table.dialect)


def _from_triplets(lines: list[Row], options: ReadOptions) -> Record:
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


_MOST_PRODUCTS_PER_VARIABLE, _CONFLICTING_SHARE = 60, 0.35


class QUBO(Task):
    """Zeros and ones that minimise x'Qx, for a matrix, a dict of terms or a dimod model."""

    name = "qubo"
    parts = 2
    graph = True
    own_columns = 1
    weights = Path(__file__).parent / "weights"
    #: Its graph's weights are the coefficients, which `edge_weight=` must not replace.
    takes_weights = False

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
        if "has_spins" in instance and "pinned" in instance:
            instance.pinned = _pins_of_spins(instance.pinned)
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
        return float(
            instance.x.numpy()[is_one, 0].sum() + products + float(instance.get("offset", 0))
        )


def __getattr__(name: str) -> Any:
    if name != "DiCoNetSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .sampler import DiCoNetSampler  # it needs the extra `dimod`

    return DiCoNetSampler
