"""The constraints of a partition: what a caller asks of its parts, and whether that holds."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data

from ..limits import Infeasible
from ..ops.shared import FREE
from .groups import nets_of
from .row_names import in_row_order, is_unnamed, key_for, names_of, rows_named

#: An instance holds those that were given in its dict `part_options`.
PART_OPTIONS = ("sizes", "min_weight", "max_weight", "connected", "previous", "move_cost")
#: A sum of weights may miss a bound by this share, which is rounding.
ROUNDING = 1e-12
MOST_LOADS = 16
#: The costs of moves are a table of vertices by parts.
_MOST_MOVE_COSTS = 200_000_000


def implied_parts(options: Mapping[str, Any]) -> int | None:
    """Return the number of parts that the options list, if any do."""
    for name in ("sizes", "min_weight", "max_weight"):
        shape = np.shape(options.get(name, 0))
        if shape and not (len(shape) == 2 and shape[0] == 1):  # one row of loads suits any number
            return len(options[name])
    if (used := _previous_parts(options)) is None:
        return None
    if len(used) <= used.max(initial=-1) > 1:
        raise ValueError(
            f"previous has {len(used)} parts, with labels up to {used.max():g}; number them from 0 "
            "without gaps, or pass k if the others are empty parts"
        )
    return max(len(used), 2)


def refuse_labels_from_one(options: Mapping[str, Any], parts: Any) -> None:
    """With labels 1 to k, every vertex of part k would have to move, and part 0 be filled."""
    used = _previous_parts(options)
    if used is not None and len(used) == parts and (used == np.arange(len(used)) + 1).all():
        raise ValueError(
            f"previous numbers its {parts} parts from 1, and labels go from 0 to {parts - 1}; "
            "subtract 1 from each"
        )


def _previous_parts(options: Mapping[str, Any]) -> np.ndarray | None:
    if (previous := options.get("previous")) is None:
        return None
    labels = _as_labels(previous)
    values = np.asarray(list(labels.values()) if isinstance(labels, Mapping) else labels)
    return np.unique(values[values >= 0]) if values.dtype.kind in "iuf" else None


def weights_of(instance: Data) -> np.ndarray:
    """Return `[n]`, or `[n, c]` for several loads."""
    n = instance.num_nodes
    if "node_weight" not in instance:
        return np.ones(n)
    weight = np.asarray(instance.node_weight, np.float64)
    weight = weight if weight.ndim == 2 and weight.shape[1] > 1 else weight.reshape(-1)
    if len(weight) != n or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError(
            f"node_weight must hold {n} finite numbers, 0 or more, "
            f"found {len(weight)} with a least of {weight.min(initial=math.inf):g}"
        )
    if weight.ndim == 2 and weight.shape[1] > MOST_LOADS:
        raise ValueError(f"at most {MOST_LOADS} loads can be balanced, found {weight.shape[1]}")
    return weight


def most_weight(loads: np.ndarray, parts: int, imbalance: Any, sizes: Any) -> np.ndarray:
    """Return `[1, c]` or `[parts, c]`: what `imbalance` lets a part hold of `loads` `[n, c]`."""
    is_number = isinstance(imbalance, Real) and not isinstance(imbalance, bool)
    if not (is_number and 0 <= float(imbalance) < math.inf):
        raise ValueError(f"imbalance must be a share such as 0.03, 0 or more, found {imbalance!r}")
    target = loads.sum(0, keepdims=True) / parts
    if sizes is not None:
        shares = _numbers("sizes", sizes)
        if shares.shape != (parts,) or not (np.isfinite(shares) & (shares > 0)).all():
            raise ValueError(
                f"sizes must be {parts} positive numbers, one for each part, found {sizes!r}"
            )
        target = (shares / shares.sum())[:, None] * loads.sum(0)
    factor, is_whole = 1 + float(imbalance), (loads == loads.round()).all(0)
    rounded = np.floor(factor * np.ceil(target * (1 - ROUNDING)) * (1 + ROUNDING))
    return np.where(is_whole, rounded, factor * target)


def bound(name: str, given: Any, parts: int, loads: int) -> np.ndarray:
    """Return an absolute bound as a matrix that broadcasts to `[parts, loads]`."""
    values = _numbers(name, given)
    if values.shape == (loads,) and 1 < loads != parts:
        values = values[None]
    if values.shape not in ((), (parts,), (1, loads), (parts, loads)) or not (values >= 0).all():
        by_load = f" or of the {loads} loads, or {parts} rows of {loads}" * (loads > 1)
        raise ValueError(
            f"{name} must be a number, 0 or more, or one for each of the {parts} parts{by_load}; "
            f"found {given!r}"
        )
    return values.reshape(len(values) if values.ndim else 1, -1)


def move_costs(instance: Data, parts: int) -> np.ndarray | None:
    """Return `[n, parts]`: what each label costs a vertex, for leaving its `previous` part."""
    if (moves := moves_of(instance)) is None:
        return None
    previous, cost = moves
    if len(previous) * parts > _MOST_MOVE_COSTS:
        raise ValueError(
            f"with previous, vertices times parts may be at most {_MOST_MOVE_COSTS:,}, "
            f"found {len(previous) * parts:,}"
        )
    return (previous[:, None] != np.arange(parts)) * cost[:, None]


def moves_of(instance: Data) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the previous labels `[n]`, and what leaving each costs `[n]`. Its part may be gone."""
    if "previous" not in (options := instance.get("part_options", {})):
        if "move_cost" in options:
            raise TypeError("move_cost needs previous, the labels that vertices move from")
        return None
    previous, n = labels_of(instance, "previous", options["previous"], None), instance.num_nodes
    cost = _numbers("move_cost", options.get("move_cost", 1.0))
    if cost.shape not in ((), (n,)) or not (np.isfinite(cost) & (cost >= 0)).all():
        raise ValueError(f"move_cost must be one finite number, 0 or more, or {n} of them")
    return previous, cost * (previous != FREE)


def labels_of(instance: Data, name: str, given: Any, parts: int | None) -> np.ndarray:
    """Return `[n]` from a sequence or a mapping of labels, with `FREE` where one is lacking."""
    given, n = _as_labels(given), instance.num_nodes
    rows = None
    if isinstance(given, Mapping | pd.Series):
        given = _by_row(instance, name, given, must_know=parts is not None)
        rows = list(given)
    labels = np.asarray(given if rows is None else list(given.values()))
    is_whole = labels.dtype.kind in "iu" or (labels.dtype.kind == "f" and not (labels % 1).any())
    if labels.shape != (n if rows is None else len(rows),) or not is_whole:
        raise ValueError(
            f"{name} must map elements to whole numbers, or be {n} of them with -1 for free, "
            f"found {labels.dtype} of shape {list(labels.shape)}"
        )
    if len(wrong := labels[(labels < FREE) | (labels >= (parts or 2**31))]):
        expected = "-1 or more" if parts is None else f"from 0 to {parts - 1}"
        raise ValueError(f"a {name} label must be {expected}, found {wrong[0]}")
    spelt = np.full(n, FREE, np.int64)
    spelt[slice(None) if rows is None else rows] = labels
    return spelt


def _as_labels(given: Any) -> Any:
    """A solution gives its labels by node, if its graph has names."""
    if hasattr(given, "instance"):
        return given.to_dict() if "nodes" in given.instance else given.labels
    return given.iloc[:, 0] if isinstance(given, pd.DataFrame) and given.shape[1] == 1 else given


def _by_row(instance: Data, name: str, labels: Any, must_know: bool) -> dict[int, Any]:
    """A dict names vertices, or rows by number. A Series names them by its index, if it has one."""
    keys, n = names_of(instance) or [pd.RangeIndex(instance.num_nodes)], instance.num_nodes
    if isinstance(labels, pd.Series):
        if is_unnamed(labels.index) and len(labels) == n:
            labels = pd.Series(in_row_order(labels, name, keys))
            return labels.dropna().to_dict()
        if len(twice := labels.index[labels.index.duplicated()]):
            raise ValueError(f"{name} names {twice[0]!r} twice")
        nodes, labels = key_for(labels.index, keys), labels.dropna().to_dict()
    elif "nodes" in instance or any(isinstance(node, str) for node in labels):
        nodes = key_for(pd.Index(list(labels), tupleize_cols=False), keys)
    else:
        nodes = range(n)
    rows = rows_named(labels, nodes)
    if strangers := [node for node, row in zip(labels, rows) if row is None]:
        message = f"{name} names {strangers[0]!r}, which the instance does not have"
        if must_know or 2 * len(strangers) > len(rows):
            raise ValueError(message)
        warnings.warn(
            f"{message}; {len(strangers)} such vertices are taken to be gone", stacklevel=1
        )
    return {row: label for row, label in zip(rows, labels.values()) if row is not None}


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        if np.asarray(given).dtype.kind in "iuf":
            return np.asarray(given, np.float64)
    except ValueError:  # rows of unequal length
        pass
    raise TypeError(f"{name} must hold numbers, found {given!r}")


def pieces_of(instance: Data, labels: np.ndarray) -> np.ndarray:
    """Return `[n]`, numbered from 0. A net joins those of its pins that have the same label.

    SciPy finds them, so that the check is independent of the solver.
    """
    if "edge_index" not in instance:
        raise TypeError("connected=True needs a graph")
    u, v = instance.edge_index.numpy()
    if (nets := nets_of(instance)) is not None:
        order = np.lexsort((labels[nets.pin], nets.net))
        pin, follows = nets.pin[order], np.diff(nets.net[order]) == 0
        u, v = pin[:-1][follows], pin[1:][follows]
    is_inner, n = labels[u] == labels[v], len(labels)
    matrix = coo_array((np.ones(is_inner.sum(), bool), (u[is_inner], v[is_inner])), (n, n))
    return connected_components(matrix, directed=False)[1]


#: The imbalance that goes with `sizes`, for a task that has none of its own.
_USUAL_IMBALANCE = 0.03


@dataclass(frozen=True)
class Constraints:
    """Each of `parts` parts must hold `low` to `high` of the elements' `weight`.

    Attributes:
        weight: `[n]`, or `[n, c]` for several loads.
        low, high: numbers, or matrices that broadcast to `[parts, c]`.
        pinned: `[n]`, each element's fixed label or `FREE`; `None` if all are free.
        pieces: where parts must be connected: gives, for labels, each element's piece.
        is_filled: whether every part needs an element.
        is_even: whether the bounds only say that the parts' sizes are within one of each other.
    """

    parts: int
    weight: np.ndarray
    low: Any
    high: Any
    pinned: np.ndarray | None
    pieces: Callable[[np.ndarray], np.ndarray] | None = None
    is_filled: bool = False
    is_even: bool = False

    @classmethod
    def of(cls, instance: Data, parts: int, balanced: bool, fills: bool = False) -> "Constraints":
        """Return what the instance's `imbalance`, `pinned` and `part_options` ask for.

        Bounds all hold together, but `balanced` counts elements, and gives way to others. Those of
        `part_options` leave no part empty, and with `fills` neither does an `imbalance`.
        """
        n, options, imbalance = (
            instance.num_nodes,
            instance.get("part_options", {}),
            instance.get("imbalance"),
        )
        absolute = {name: options[name] for name in ("min_weight", "max_weight") if name in options}
        if "sizes" in options and imbalance is None:
            imbalance = _USUAL_IMBALANCE
        is_weighed = bool(absolute) or imbalance is not None
        weight, is_even = weights_of(instance) if is_weighed else np.ones(n), False
        loads = weight if weight.ndim == 2 else weight[:, None]
        low: Any = 0.0
        high: Any = math.inf
        if absolute:
            given = {
                name: bound(name, own, parts, loads.shape[1]) for name, own in absolute.items()
            }
            low, high = given.get("min_weight", low), given.get("max_weight", high)
        if imbalance is not None:
            high = np.minimum(high, most_weight(loads, parts, imbalance, options.get("sizes")))
        elif is_even := balanced and not absolute:
            low, high = n // parts, -(-n // parts)
        low, high = (own.item() if np.shape(own) == (1, 1) else own for own in (low, high))
        is_connected = _flag("connected", options.get("connected", False))
        is_filled = parts <= n and (fills or is_connected or bool(absolute) or "sizes" in options)
        pieces = partial(pieces_of, instance) if is_connected else None
        return cls(parts, weight, low, high, _pins(instance, parts), pieces, is_filled, is_even)

    @property
    def loads(self) -> np.ndarray:
        """`[n, c]`."""
        return self.weight if self.weight.ndim == 2 else self.weight[:, None]

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """`low` and `high`, each `[parts, c]`."""
        shape = self.parts, self.loads.shape[1]
        return np.broadcast_to(self.low, shape), np.broadcast_to(self.high, shape)

    @property
    def is_bounded(self) -> bool:
        return bool(np.any(self.low) or np.isfinite(self.high).any())

    @property
    def is_asked_for(self) -> bool:
        """Whether there is more to meet than equal sizes."""
        return self.pinned is not None or (self.is_bounded and not self.is_even)

    def held(self, labels: np.ndarray, parts: int) -> np.ndarray:
        """Return `[parts, c]`: the loads of the parts. `FREE` elements count for none."""
        return np.stack([np.bincount(labels + 1, own, parts + 1)[1:] for own in self.loads.T], 1)

    def require_possible(self) -> None:
        """Raise `Infeasible` if it is plain that no labelling meets the constraints."""
        if self.is_bounded:
            self._require_room()
        if self.pinned is not None:
            self._require_room_for_pins(self.pinned)
        if self.pieces is not None:
            self._require_few_components(self.pieces(np.zeros(len(self.weight), np.int64)))

    def _require_room(self) -> None:
        low, high = (
            own[: 1 if np.ndim(self.low) + np.ndim(self.high) == 0 else None] for own in self.bounds
        )
        for load, weight in enumerate(self.loads.T):
            of, roomiest = self._name_of(load), high[:, load].max()
            least, most = (own[:, load].mean() * self.parts for own in (low, high))
            if (clashes := low[:, load] > high[:, load]).any():
                part = clashes.argmax()
                raise Infeasible(
                    f"min_weight is above max_weight for part {part}{of}, or above what imbalance "
                    f"lets it hold: {low[part, load]:g} against {high[part, load]:g}"
                )
            if weight.max(initial=0) > roomiest * (1 + ROUNDING):
                raise Infeasible(
                    f"row {weight.argmax()} weighs {weight.max():g}{of}, and a part may hold "
                    f"only {roomiest:g}; raise imbalance or max_weight, or ask for fewer parts"
                )
            if not least * (1 - ROUNDING) <= weight.sum() <= most * (1 + ROUNDING):
                raise Infeasible(
                    f"the total weight is {weight.sum():.10g}{of}, and the bounds of the "
                    f"{self.parts} parts add up to between {least:.10g} and {most:.10g}"
                )

    def _require_room_for_pins(self, pinned: np.ndarray) -> None:
        used = int(pinned.max()) + 1
        (low, high), held, is_free = self.bounds, self.held(pinned, used), pinned == FREE
        for part, load in np.argwhere(held > high[:used] * (1 + ROUNDING))[:1]:
            raise Infeasible(
                f"the elements pinned to label {part} weigh {held[part, load]:g}"
                f"{self._name_of(load)}, and it may hold only {high[part, load]:g}; "
                "raise imbalance, or pin fewer"
            )
        if np.any(self.low):
            missing = (low - self.held(pinned, self.parts)).clip(0).sum(0)
            free = self.loads[is_free].sum(0)
            for load in np.flatnonzero(missing * (1 - ROUNDING) > free)[:1]:
                raise Infeasible(
                    f"the pins leave too few elements to give each part {low[:, load].max():g}"
                    f"{self._name_of(load)}: {missing[load]:g} lacking, and {free[load]:g} free; "
                    "pass an imbalance or a lower min_weight, or pin fewer"
                )
        if self.is_filled and len(np.unique(pinned[~is_free])) + is_free.sum() < self.parts:
            raise Infeasible("the pins leave too few elements to give each part one; pin fewer")

    def _require_few_components(self, component: np.ndarray) -> None:
        if (count := int(component.max(initial=-1)) + 1) > self.parts:
            raise Infeasible(
                f"the graph has {count} components, so {self.parts} parts cannot be connected; "
                "join the components, or ask for more parts"
            )
        if count < 2 or np.ndim(self.low) or np.ndim(self.high):
            return
        weight = np.bincount(component, self.loads[:, 0])
        needed = np.ceil(weight / self.high * (1 - ROUNDING)).clip(1) if self.high else 0 * weight
        if needed.sum() > self.parts or (needed * self.low > weight * (1 + ROUNDING)).any():
            raise Infeasible(
                f"the graph's {count} components weigh from {weight.min():g} to {weight.max():g}, "
                f"and cannot be cut into {self.parts} connected parts within the bounds"
            )

    def warn_if_loose(self, imbalance: float | None) -> None:
        """Warn of an `imbalance` that was probably meant as a percentage, or as a factor."""
        total, most = self.loads[:, 0].sum(), np.ravel(self.high)[0]
        holds_all = math.ceil(total / self.parts) < total <= most and np.ndim(self.high) == 0
        if imbalance is not None and self.parts > 1 and (imbalance >= 1 or holds_all):
            warnings.warn(
                f"with imbalance={imbalance:g} one part may hold {min(most, total):g} of the "
                f"total weight {total:g}; imbalance is a share, so 3% is 0.03",
                stacklevel=2,
            )

    def violation(self, labels: np.ndarray) -> str | None:
        """Return the constraint that well-formed `labels` break, if any."""
        if self.pinned is not None:
            moved = np.flatnonzero((self.pinned != FREE) & (self.pinned != labels))
            if len(moved):
                row = moved[0]
                return f"row {row} is pinned to label {self.pinned[row]}, and has {labels[row]}"
        if self.is_bounded and (problem := self._missed_bound(labels)):
            return problem
        if self.is_filled and not (sizes := np.bincount(labels, minlength=self.parts)).all():
            return f"part {sizes.argmin()} is empty"
        if self.pieces is not None:
            first = np.unique(self.pieces(labels), return_index=True)[1]
            label, count = np.unique(labels[first], return_counts=True)
            if count.max() > 1:
                return f"part {label[count.argmax()]} is in {count.max()} pieces"
        return None

    def _missed_bound(self, labels: np.ndarray) -> str | None:
        (low, high), parts = self.bounds, self.parts
        if parts > len(labels) and not np.any(self.low):  # most of them are empty
            used, labels = np.unique(labels, return_inverse=True)
            low, high, parts = low[used], high[used], len(used)
        held = self.held(labels, parts)
        over, under = held - high * (1 + ROUNDING), low * (1 - ROUNDING) - held
        if max(over.max(), under.max()) <= 0:
            return None
        if self.is_even:
            return "the parts' sizes differ by more than one"
        is_heavy = over.max() > 0
        at = np.unravel_index((over if is_heavy else under).argmax(), held.shape)
        limit = f"may hold only {high[at]:g}" if is_heavy else f"must hold {low[at]:g}"
        return f"a part weighs {held[at]:g}{self._name_of(int(at[1]))}, and {limit}"

    def _name_of(self, load: int) -> str:
        return f" in load {load}" * (self.weight.ndim == 2)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, found {value!r}")
    return bool(value)


def _pins(instance: Data, parts: int) -> np.ndarray | None:
    if (given := instance.get("pinned")) is None:
        return None
    if isinstance(given, Mapping) and FREE in given.values():
        raise ValueError(
            f"a pinned label must be from 0 to {parts - 1}, found -1; leave a free vertex out"
        )
    pinned = labels_of(instance, "pinned", given, parts)
    return pinned if (pinned != FREE).any() else None
