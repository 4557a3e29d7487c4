"""What an instance's attributes mean: by their shapes, and by a few calls of the cost."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch_geometric.data import Data

from ....arrays import as_matrix
from ....data.row_names import RowNames, in_row_order, is_unnamed
from ....data.tables import as_asked
from ....limits import whole_number

if TYPE_CHECKING:
    from .cost_kernels import PartCost

#: Up to this many elements, distances are kept in a matrix.
FEW = 1024
#: The most columns, kinds of leg, and numbers for an element in a part, that are read.
_COLUMNS, _LEGS, _OWN = 64, 4, 8
_UNREAD = {"num_nodes", "edge_index", "edge_attr", "edge_weight", "y", "batch", "ptr"}


def table_columns(sample: Any) -> dict[str, list[str]]:
    """Return the columns of a table that give each of a sample's attributes of the elements.

    There are none if the sample is only a matrix of numbers, which any table may give.
    """
    if isinstance(sample, pd.DataFrame):
        return {str(name): [str(name)] for name in sample.select_dtypes(["number", "bool"])}
    if not isinstance(sample, Data):
        return {}
    found, arrays = dict[str, list[str]](), arrays_of(as_attributes(sample, sample))
    for name in (name for name in sample.to_dict() if name not in _UNREAD):
        shape, n = list(getattr(arrays.get(name), "shape", ())), arrays["num_nodes"]
        if shape == [n] and _is_numeric(arrays[name]):
            found[name] = [name]
        elif len(shape) == 2 and shape[0] == n > shape[1] + 1:
            numbered = [f"{name}{column + 1}" for column in range(shape[1])]
            found[name] = list("xyz"[: shape[1]]) if name == "pos" and shape[1] <= 3 else numbered
    return {} if list(found) == ["x"] else found


def from_columns(values: np.ndarray, sample: Any) -> Data:
    """Return the attributes in a table's `values`, which has the sample's `table_columns`."""
    data, first = Data(num_nodes=len(values)), 0
    for name, columns in table_columns(sample).items():
        own, like = values[:, first : first + len(columns)], np.asarray(sample[name])
        is_whole = like.dtype.kind != "f" and (own % 1 == 0).all()
        own = own.astype(np.int64 if is_whole else np.float64).reshape(len(own), *like.shape[1:])
        data[name], first = torch.from_numpy(own), first + len(columns)
    return data


def as_attributes(value: Any, sample: Any) -> Data:
    """Return a `Data`, a table or a lone array as a `Data` of its own, with 64-bit numbers."""
    if isinstance(value, pd.DataFrame) and (wanted := table_columns(sample)):
        names = [name for each in wanted.values() for name in each]
        chosen = as_asked(names, list(map(str, value.columns)), value.shape[1])
        columns = [as_matrix(value.iloc[:, c], f"the column {n}") for c, n in zip(chosen, names)]
        data = from_columns(np.hstack(columns), sample)
        data.row_names = None if is_unnamed(value.index) else RowNames([value.index])
        return data
    if not isinstance(value, Data):
        names = [name for name, each in sample.items() if getattr(each, "ndim", 0)]
        if len(names) != 1:
            raise TypeError(
                f"expected a Data or a DataFrame with {', '.join(names)}, "
                f"found {type(value).__name__}"
            )
        value = Data(num_nodes=len(value), **{names[0]: np.asarray(value)})
    given = value.to_dict()
    series = [each.index for each in given.values() if isinstance(each, pd.Series)]
    given |= {n: in_row_order(x, n, series) for n, x in given.items() if isinstance(x, pd.Series)}
    data = Data.from_dict({name: _widened(each) for name, each in given.items()})
    if not {"num_nodes", "x", "pos"} & given.keys():
        lengths = [len(each) for each in data.to_dict().values() if getattr(each, "ndim", 0)]
        if not lengths:
            raise ValueError("a Data must have num_nodes, or an attribute for each element")
        data.num_nodes = Counter(lengths).most_common(1)[0][0]
    data.num_nodes = whole_number("num_nodes", int(data.num_nodes), 0)
    return data


def _widened(value: Any) -> Any:
    """Return numbers in an array as a tensor of its own, in 64 bits; and all else as it is."""
    array = value.to_dense().numpy(force=True) if isinstance(value, torch.Tensor) else value
    if isinstance(value, list | tuple | pd.DataFrame):
        try:
            array = np.asarray(value)
        except ValueError:  # rows of unequal length
            return value
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        return value
    kind = {"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(np.array(array, kind, order="C"))


def arrays_of(instance: Data) -> dict[str, Any]:
    """Return the attributes as `part_cost` gets them: NumPy arrays, numbers, and the rest as is."""
    found = {"num_nodes": int(instance.num_nodes)}
    for name, value in sorted(instance.items()):
        if isinstance(value, torch.Tensor):
            value = value.to_dense().numpy(force=True)
        if isinstance(value, np.ndarray | np.generic):
            value = np.ascontiguousarray(value) if value.ndim else value.item()
        if name.isidentifier() and not name.startswith("_"):
            found.setdefault(name, value)
    return found


class Axis(NamedTuple):
    """An axis that runs `over` the "elements", and then `extra` more; or over the "parts".

    It `is_sure` if its length changed with theirs from sample to sample.
    """

    over: str | None = None
    extra: int = 0
    is_sure: bool = False


class Layout:
    """The axes of each numeric attribute, as a task's samples show them.

    `samples` holds the attributes of each, and its number of parts.
    """

    def __init__(self, samples: list[tuple[Mapping[str, Any], int]], argument: Any) -> None:
        self.axes: dict[str, list[Axis]] = {}
        sizes = np.array([(each["num_nodes"], parts) for each, parts in samples]).T
        for name in samples[0][0].keys() - _UNREAD - {argument}:
            values: list[Any] = [each.get(name) for each, _ in samples]
            if all(map(_is_numeric, values)) and len({np.ndim(each) for each in values}) == 1:
                lengths = np.array([np.shape(each) for each in values]).T
                self.axes[name] = [_axis(name, each, *sizes) for each in lengths]
        first = samples[0][0]
        if {"x", "pos"} <= self.axes.keys() and np.array_equal(first["x"], first["pos"]):
            del self.axes["x"]

    def checked(self, arrays: dict[str, Any], parts: int) -> dict[str, Any]:
        """Return `arrays` if their lengths fit, with a number wherever the samples have one."""
        n = arrays["num_nodes"]
        for name in sorted(self.axes.keys() & arrays.keys()):
            value, axes = arrays[name], self.axes[name]
            if not axes and np.shape(value) == (1,):  # a Batch makes a vector of each number
                arrays[name] = value.item()
            sure = [(place, axis) for place, axis in enumerate(axes) if axis.is_sure]
            for place, axis in sure if _is_numeric(value) else ():
                found = np.shape(value)[place : place + 1]
                wanted = parts if axis.over == "parts" else n + axis.extra
                if found != (wanted,) and not (axis.over == "parts" and found > (wanted,)):
                    count = f"{n if axis.over == 'elements' else parts} {axis.over}"
                    raise ValueError(
                        f"{name} must have length {wanted} along axis {place}, for {count}, as in "
                        f"the task's samples; found shape {list(np.shape(value))}"
                    )
        return arrays

    @property
    def offsets(self) -> range:
        """Where element 0 may lie along an axis that has more entries, such as a depot."""
        return range(1 + max((a.extra for axes in self.axes.values() for a in axes), default=0))


def _is_numeric(value: Any) -> bool:
    return value.dtype.kind in "biuf" if isinstance(value, np.ndarray) else isinstance(value, Real)


def _axis(name: str, lengths: np.ndarray, elements: np.ndarray, parts: np.ndarray) -> Axis:
    for extra in (0, 1):
        if (lengths == elements + extra).all():
            return Axis("elements", extra, bool(np.ptp(elements)))
    if (lengths == parts).all() and parts.max() > 1 and name != "pos":
        return Axis("parts", 0, bool(np.ptp(parts)))
    return Axis()


class Attributes:
    """An instance's numbers, by what they describe. Element `n` is the boundary of every part.

    Attributes:
        x: `[n, F]`, of each element.
        matrices: `[n + 1, n + 1]` each: the legs between elements.
        points: `[n, d]`, and one more row if there is a depot; no rows without `pos`.
        own: `[n, k, C]`, of each element in each part.
        of_parts: `[k, P]`, or `[1, P]` if they have nothing of their own.
    """

    def __init__(self, layout: Layout, arrays: Mapping[str, Any], parts: int, offset: int) -> None:
        n = self.size = arrays["num_nodes"]
        self.matrices: list[np.ndarray] = []
        self.points, self.is_unlike = np.zeros((0, 0), np.float32), False
        x, own, of_parts, constants = [np.zeros((n, 0))], [], [np.zeros((1, 0))], []
        for name, axes in sorted(layout.axes.items()):
            value: Any = arrays.get(name)
            if not _is_numeric(value) or np.ndim(value) != len(axes):
                continue
            value, by_element, by_part = _sorted_out(_finite(value), axes, n, parts, offset)
            self.is_unlike |= bool(by_part)
            if by_element >= 2:
                self.matrices += map(_bordered, np.moveaxis(value.mean(2), 2, 0), [n] * _LEGS)
            elif by_element and by_part:
                own.append(value[:n])
            elif by_element:
                x.append(value[:n, 0])
                self.points = value[:, 0] if name == "pos" else self.points
            else:
                of_parts.append(value)
                constants += [value] * (not by_part and value.size > 1)
        depots = [each for each in constants if each.shape[1] == self.points.shape[1]]
        self.points = np.vstack([self.points, *depots])[: n + 1]
        if "edge_index" in arrays:
            x.append(np.bincount(arrays["edge_index"][0], minlength=n)[:, None])
            self.matrices += [_bordered(_hops(arrays["edge_index"], n), n)] if n <= FEW else []
        rows = parts if self.is_unlike else 1
        self.x = np.hstack(x)[:, :_COLUMNS].astype(np.float32)
        self.own = np.dstack([np.zeros((n, parts if own else 1, 0), np.float32), *own])[..., :_OWN]
        of_parts = [np.broadcast_to(each, (rows, each.shape[1])) for each in of_parts]
        self.of_parts = np.hstack(of_parts)[:, :_COLUMNS].astype(np.float32)
        self.matrices = self.matrices[:_LEGS]
        self.kinds = len(self.matrices) + bool(len(self.points))
        if len(self.points) and n <= FEW:
            self.matrices.append(_bordered(cdist(self.points, self.points), n))

    def legs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return `[..., R]`: each kind of leg from `a` to `b`. An unknown one is 0."""
        a, b = np.broadcast_arrays(a, b)
        found = [matrix[a, b] for matrix in self.matrices]
        if len(found) < self.kinds:
            way = self.points.take(a, 0, mode="clip") - self.points.take(b, 0, mode="clip")
            found.append(np.linalg.norm(way, axis=-1) * (np.maximum(a, b) < len(self.points)))
        return np.stack(found, -1) if found else np.zeros((*a.shape, 0), np.float32)


def _finite(value: Any) -> np.ndarray:
    """Infinities become twice the greatest number, and NaN becomes 0."""
    value = np.asarray(value, np.float64)
    far = 2 * min(np.abs(value).max(initial=1, where=np.isfinite(value)), 1e30)
    return np.nan_to_num(value, posinf=far, neginf=-far).clip(-far, far).astype(np.float32)


def _sorted_out(
    value: np.ndarray, axes: list[Axis], n: int, parts: int, offset: int
) -> tuple[np.ndarray, int, int]:
    """Return `value` as `[elements, ..., parts or 1, rest]`, and how many axes run over each.

    An entry that belongs to no element, such as a depot's, comes last.
    """
    by_element, by_part = list[int](), list[int]()
    for place, (axis, length) in enumerate(zip(axes, value.shape)):
        if axis.over == "elements" and length == n + axis.extra and len(by_element) < 2:
            by_element.append(place)
            value = np.roll(value, -offset, place) if axis.extra else value
        elif axis.over == "parts" and not by_part and (length == parts or axis.is_sure):
            by_part.append(place)
            value = value.take(range(parts), place)
    known = by_element + by_part
    value = np.moveaxis(value, known, range(len(known)))
    rest = int(np.prod(value.shape[len(known) :]))
    shape = *value.shape[: len(by_element)], parts if by_part else 1, rest
    return value.reshape(shape), len(by_element), len(by_part)


def _bordered(matrix: np.ndarray, n: int) -> np.ndarray:
    bordered = np.zeros((n + 1, n + 1), np.float32)
    bordered[: len(matrix), : matrix.shape[1]] = matrix
    bordered[np.diag_indices(n + 1)] = 0
    return bordered


def _hops(edge_index: np.ndarray, n: int) -> np.ndarray:
    graph = csr_array((np.ones(edge_index.shape[1]), tuple(edge_index)), (n, n))
    return _finite(shortest_path(graph, unweighted=True))


# The hand-set rule's knowledge. It only ranks slots, so a wrong guess costs time and no more.


#: The related elements that are listed for each, and the columns that may say which those are.
_NEAR, _NEAR_COLUMNS = 24, 6
#: The lists on which legs are tried, and how far beyond chance they must agree with the cost.
_SWAPS, _SIGNIFICANT = 96, 3.0
#: The parts that are filled until they are forbidden, and how well a load must predict that.
_FILLS, _PREDICTS = 32, 0.85
#: The most parts that are compared, and the most costs of single elements that are listed.
_COMPARED, _MOST_ALONE = 16, 2_000_000
#: Costs that differ by this share count as equal.
_ROUNDING = 1e-6


@dataclass
class Survey:
    """What calls of the `cost` show of an instance, whose `views` differ in their offset.

    Attributes:
        is_whole: whether the cost takes only lists of all the elements.
        skip: `[n]`, the cost of leaving each element out.
        attributes: the view that suits the cost best.
        is_alike: whether all parts seem to have the same cost.
        leg, slope: the kind of leg that the cost follows, if any, and what a unit of it costs.
        load: what seems to fill a part until it is forbidden, if anything.
    """

    cost: "PartCost"
    views: list[Attributes]
    parts: int
    is_ordered: bool
    is_whole: bool
    is_max: bool
    skip: np.ndarray

    def __post_init__(self) -> None:
        self.size, self._rng = len(self.skip), np.random.default_rng(0)
        self.length = -(-self.size // self.parts)
        lengths = [self.size] if self.is_whole else [0, 1, 2, self.length // 2, self.length]
        lists = [
            self._rng.permutation(self.size)[: min(each, FEW) if not self.is_whole else each]
            for each in lengths
        ]
        self.cost.verify(lists, self._rng.integers(self.parts, size=len(lists)).tolist())
        self.is_alike = not self.views[0].is_unlike and all(map(self._is_alike_for, lists))
        self.attributes, self.slope = self.views[0], 1.0
        self.leg: int | None = None
        if self.is_ordered:
            self._choose_leg()
        else:
            self._refuse_order()
        self.load = self._load()

    @cached_property
    def empty(self) -> np.ndarray:
        """`[k]`, the cost of each part with no element."""
        return self.cost.of_joined(
            np.zeros(0, np.int64), np.zeros(self.parts + 1, np.int64), range(self.parts)
        )

    @cached_property
    def alone(self) -> np.ndarray:
        """`[n, k]`, what each element adds to an empty part; `[n, 1]` where that is not listed."""
        n, parts = (
            self.size,
            1 if self.is_alike or self.size * self.parts > _MOST_ALONE else self.parts,
        )
        if self.is_whole or np.isinf(self.empty).any():
            return np.zeros((n, 1))
        rows = np.arange(n).repeat(parts)
        costs = self.cost.of_joined(rows, np.arange(len(rows) + 1), np.tile(np.arange(parts), n))
        return _finite(costs.reshape(n, parts) - self.empty[:parts]).astype(np.float64)

    @cached_property
    def near(self) -> np.ndarray:
        """int32 `[n, K]`: the elements that are related to each, by legs, points or attributes."""
        n, seen = self.size, self.attributes
        count = min(_NEAR, n - 1)
        if not count:
            return np.zeros((n, 1), np.int32)
        if self.leg is not None and self.leg < len(seen.matrices):
            legs = np.sign(self.slope) * seen.matrices[self.leg][:n, :n]
            legs[np.diag_indices(n)] = np.inf
            found = np.argpartition(legs, count - 1)[:, :count]
            found = np.take_along_axis(found, np.take_along_axis(legs, found, 1).argsort(), 1)
        else:
            found = self._tree.query(self._tree.data, count + 1)[1][:, 1:]
        return found.astype(np.int32)

    @cached_property
    def sweep(self) -> np.ndarray:
        """`[n]`, an order of the elements. Among many, neighbours follow each other."""
        return self._rng.permutation(self.size) if self.size <= FEW else self._tree.indices

    @cached_property
    def _tree(self) -> KDTree:
        points = self.attributes.points[: self.size].astype(np.float64)
        if not len(points):
            x = self.attributes.x[:, : _NEAR_COLUMNS if self.size > FEW else None]
            points = np.column_stack([x / (x.std(0) + (x.std(0) == 0)), np.zeros(self.size)])
        jitter = 1e-9 * (np.ptp(points) or 1) * self._rng.random(points.shape)  # no two may tie
        return KDTree(points + jitter)

    def _is_alike_for(self, rows: np.ndarray) -> bool:
        parts = np.linspace(0, self.parts - 1, min(self.parts, _COMPARED)).astype(np.int64)
        costs = self.cost.of([rows] * len(parts), parts)
        return bool((costs == costs[0]).all())

    def _allowed_lists(self, count: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return random lists and their parts. They are of the usual length, or short enough."""
        parts, length = self._rng.integers(self.parts, size=count), max(self.length, 3)
        length = min(self.size, length if self.is_whole else min(length, FEW))
        while True:
            lists = [self._rng.choice(self.size, length, replace=False) for _ in parts]
            if (
                self.is_whole
                or length <= 3
                or np.isfinite(self.cost.of(lists[:8], parts[:8])).mean() > 0.4
            ):
                return lists, parts
            length = max(2 * length // 3, 3)

    def _refuse_order(self) -> None:
        lists, parts = self._allowed_lists(8)
        costs = self.cost.of(lists, parts)
        scale = np.abs(costs).max(initial=0, where=np.isfinite(costs))
        for others in [each[::-1] for each in lists], [self._rng.permutation(e) for e in lists]:
            if not np.allclose(costs, self.cost.of(others, parts), 0, _ROUNDING * scale):
                raise TypeError(
                    f"{self.cost.name} depends on the order of its rows; set ordered = True"
                )

    def _choose_leg(self) -> None:
        """Take the kind of leg, and the view, whose changes most often agree with the cost's."""
        seen = self.attributes
        self.leg = seen.kinds - 1 if seen.kinds else None
        is_plain = seen.kinds == 1 and len(seen.points) and len(self.views) == 1
        if self.leg is None or self.size < 3 or is_plain:
            return
        best = _SIGNIFICANT
        for before, after, parts in self._small_changes():
            with np.errstate(invalid="ignore"):
                growth = self.cost.of(after, parts) - self.cost.of(before, parts)
            growth[~np.isfinite(growth)] = 0
            for view in self.views:
                old, new = (view.legs(e[:, :-1], e[:, 1:]).sum(1) for e in (before, after))
                for leg, longer in enumerate((new - old).T):
                    agreed = np.sign(longer * growth)
                    if (evidence := abs(agreed.sum()) / max(agreed @ agreed, 1) ** 0.5) > best:
                        self.slope = float(
                            np.sign(agreed.sum())
                            * abs(growth).sum()
                            / abs(longer[growth != 0]).sum()
                        )
                        best, self.attributes, self.leg = evidence, view, leg
            if best > _SIGNIFICANT:
                return

    def _small_changes(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield lists, the same lists with a change, and their parts.

        First two neighbours swap. Then, as few lists may be allowed, pairs get another second.
        """
        lists, parts = self._allowed_lists(_SWAPS)
        before, every = np.array(lists), np.arange(_SWAPS)
        after, at = before.copy(), self._rng.integers(before.shape[1] - 1, size=_SWAPS)
        after[every, at], after[every, at + 1] = before[every, at + 1], before[every, at]
        yield before, after, parts
        if not self.is_whole:
            parts = parts.repeat(4)
            triples = np.array([self._rng.choice(self.size, 3, replace=False) for _ in parts])
            yield triples[:, :2], triples[:, ::2], parts

    def _load(self) -> np.ndarray | None:
        """Return `[n, 1]` or `[n, k]`: the attribute whose sum decides if a part is forbidden."""
        if self.is_whole:
            return None
        parts = self._rng.integers(self.parts, size=1 if self.is_alike else 4).repeat(_FILLS)[
            :: 1 if self.is_alike else 2
        ]
        longest = min(self.size, 8 * self.length + 8, 4 * FEW)
        lists = np.array([self._rng.choice(self.size, longest, replace=False) for _ in parts])
        is_full = np.isinf(self.cost.of(lists, parts))
        if is_full.mean() < 0.5 or np.isinf(self.empty).any():
            return None
        lists, parts = lists[is_full], parts[is_full]
        fits, fails = np.zeros_like(parts), np.full_like(parts, longest)
        while (fails - fits > 1).any():
            middle = (fits + fails) // 2
            is_full = np.isinf(self.cost.of([e[:m] for e, m in zip(lists, middle)], parts))
            fits, fails = np.where(is_full, fits, middle), np.where(is_full, middle, fails)
        best, found, same = _PREDICTS, None, parts[:, None] == parts
        for view in [self.attributes] if self.leg is not None else self.views:
            columns = [*view.x.T[..., None], *np.moveaxis(view.own, 2, 0), np.ones((self.size, 1))]
            for column in (each for each in columns if each.min() >= 0):
                sums = column[lists, parts[:, None] % column.shape[1]].astype(np.float64).cumsum(1)
                sums, every = np.pad(sums, ((0, 0), (1, 0))), np.arange(len(parts))
                predicts = (sums[every, fits][:, None] < sums[every, fails])[same].mean()
                if predicts > best:
                    best, found, self.attributes = predicts, column.astype(np.float64), view
        return found
