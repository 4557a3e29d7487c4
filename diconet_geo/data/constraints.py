"""The hard constraints of a partition: bounds on the parts' weights, and pinned elements."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..limits import Infeasible
from ..ops.kernels.shared import FREE

#: A sum of weights may miss a bound by this share, which is rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Constraints:
    """Each of `parts` parts must hold `low` to `high` of the elements' `weight` `[n]`.

    Attributes:
        pinned: `[n]`, each element's fixed label or `FREE`; `None` if all are free.
    """

    parts: int
    weight: np.ndarray
    low: float
    high: float
    pinned: np.ndarray | None

    @classmethod
    def of(cls, instance: Data, parts: int, balanced: bool) -> "Constraints":
        """Return what the instance's `imbalance`, `node_weight` and `pinned` ask for.

        `balanced` counts elements, and gives way to an `imbalance`.
        """
        n, imbalance = instance.num_nodes, instance.get("imbalance")
        weight, low, high = np.ones(n), 0.0, math.inf
        if imbalance is not None:
            weight = _weights(instance)
            high = _most_weight(weight, parts, imbalance)
        elif balanced:
            low, high = n // parts, -(-n // parts)
        return cls(parts, weight, low, high, _pins(instance, parts))

    @property
    def is_asked_for(self) -> bool:
        """Whether there is more to meet than equal sizes."""
        return self.pinned is not None or (self.low == 0 and math.isfinite(self.high))

    def require_possible(self) -> None:
        """Raise `Infeasible` if it is plain that no labelling meets the constraints."""
        most = self.high * (1 + _ROUNDING)
        if self.weight.max(initial=0) > most:
            raise Infeasible(
                f"row {self.weight.argmax()} weighs {self.weight.max():g}, and a part may hold "
                f"only {self.high:g}; raise imbalance, or ask for fewer parts"
            )
        if self.pinned is None:
            return
        is_free = self.pinned == FREE
        held = np.bincount(self.pinned[~is_free], self.weight[~is_free], self.parts)
        if held.max() > most:
            raise Infeasible(
                f"the elements pinned to label {held.argmax()} weigh {held.max():g}, and a part "
                f"may hold only {self.high:g}; raise imbalance, or pin fewer"
            )
        if (self.low - held).clip(0).sum() > self.weight[is_free].sum():
            raise Infeasible(
                f"the pins leave too few elements to give each part {self.low:g}; "
                "pass an imbalance, or pin fewer"
            )

    def warn_if_loose(self, imbalance: float | None) -> None:
        """Warn of an `imbalance` that was probably meant as a percentage, or as a factor."""
        total = self.weight.sum()
        holds_all = math.ceil(total / self.parts) < total <= self.high
        if imbalance is not None and self.parts > 1 and (imbalance >= 1 or holds_all):
            warnings.warn(
                f"with imbalance={imbalance:g} one part may hold {min(self.high, total):g} of the "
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
        if math.isinf(self.high):
            return None
        used, part = (
            np.unique(labels, return_inverse=True) if self.parts > len(labels) else (None, labels)
        )
        held = np.bincount(part, self.weight, self.parts if used is None else 1)
        if held.max() <= self.high * (1 + _ROUNDING) and held.min() >= self.low:
            return None
        if self.low:
            return "the parts' sizes differ by more than one"
        return f"a part weighs {held.max():g}, and may hold only {self.high:g}"


def _weights(instance: Data) -> np.ndarray:
    if "node_weight" not in instance:
        return np.ones(instance.num_nodes)
    weight = np.asarray(instance.node_weight, np.float64).reshape(-1)
    if len(weight) != instance.num_nodes or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError(
            f"node_weight must hold {instance.num_nodes} finite numbers, 0 or more, "
            f"found {len(weight)} with a least of {weight.min(initial=math.inf):g}"
        )
    return weight


def _most_weight(weight: np.ndarray, parts: int, imbalance: Any) -> float:
    is_number = isinstance(imbalance, Real) and not isinstance(imbalance, bool)
    if not (is_number and 0 <= float(imbalance) < math.inf):
        raise ValueError(f"imbalance must be a share such as 0.03, 0 or more, found {imbalance!r}")
    most = (1 + float(imbalance)) * math.ceil(weight.sum() / parts * (1 - _ROUNDING))
    is_whole = np.array_equal(weight, weight.round())
    return float(math.floor(most * (1 + _ROUNDING))) if is_whole else most


def _pins(instance: Data, parts: int) -> np.ndarray | None:
    given, n = instance.get("pinned"), instance.num_nodes
    if given is None:
        return None
    if hasattr(given, "iloc"):  # a pandas Series, by node
        given = given.to_dict()
    rows = _rows_of(instance, given) if isinstance(given, Mapping) else None
    labels = np.asarray(given if rows is None else list(given.values()))
    is_whole = labels.dtype.kind in "iu" or (labels.dtype.kind == "f" and not (labels % 1).any())
    if labels.shape != (n if rows is None else len(rows),) or not is_whole:
        raise ValueError(
            f"pinned must map elements to whole numbers, or be {n} of them with -1 for free, "
            f"found {labels.dtype} of shape {list(labels.shape)}"
        )
    if len(wrong := labels[(labels < FREE) | (labels >= parts)]):
        raise ValueError(f"a pinned label must be from 0 to {parts - 1}, found {wrong[0]}")
    pinned = np.full(n, FREE, np.int64)
    pinned[slice(None) if rows is None else rows] = labels
    return pinned if (pinned != FREE).any() else None


def _rows_of(instance: Data, pins: Mapping[Any, Any]) -> list[int]:
    """A file names its nodes as text, so a name also matches by its spelling."""
    names = instance.get("nodes", range(instance.num_nodes))
    row_of: dict[Any, int] = {str(name): row for row, name in enumerate(names)}
    row_of |= {name: row for row, name in enumerate(names)}
    rows = [row_of.get(name, row_of.get(str(name))) for name in pins]
    if None in rows:
        stranger = list(pins)[rows.index(None)]
        raise ValueError(f"pinned names {stranger!r}, which the instance does not have")
    return [row for row in rows if row is not None]
