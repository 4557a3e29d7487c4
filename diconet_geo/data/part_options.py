"""What a caller asks of a partition's parts, checked: sizes, bounds, pins and previous labels."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..ops.kernels.shared import FREE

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
        if np.ndim(options.get(name, 0)):
            return len(options[name])
    if (previous := options.get("previous")) is None:
        return None
    labels = _as_labels(previous)
    values = np.asarray(list(labels.values()) if isinstance(labels, Mapping) else labels)
    is_numeric = values.dtype.kind in "iuf" and np.isfinite(values).all()
    return max(int(values.max(initial=0)) + 1, 2) if is_numeric else None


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
    if values.shape not in ((), (parts,), (parts, loads)) or not (values >= 0).all():
        by_load = f", or {parts} rows of {loads}" * (loads > 1)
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
    if isinstance(given, Mapping):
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
    """A pandas Series gives labels by node, and so does the solution of a graph with names."""
    if hasattr(given, "instance") and "nodes" not in given.instance:
        return given.labels
    return given.to_dict() if hasattr(given, "to_dict") else given


def _by_row(
    instance: Data, name: str, labels: Mapping[Any, Any], must_know: bool
) -> dict[int, Any]:
    """A file names its nodes as text, so a node also matches by its spelling."""
    nodes = instance.get("nodes", range(instance.num_nodes))
    row_of: dict[Any, int] = {str(node): row for row, node in enumerate(nodes)}
    row_of |= {node: row for row, node in enumerate(nodes)}
    rows = [row_of.get(node, row_of.get(str(node))) for node in labels]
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
