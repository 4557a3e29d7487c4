"""The hard constraints of a partition: bounds on the parts' weights, pins and connectedness."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..limits import Infeasible
from ..ops.kernels.shared import FREE
from .connectivity import pieces_of
from .part_options import ROUNDING, bound, labels_of, most_weight, weights_of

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

        `balanced` counts elements, and gives way to other bounds. Those of `part_options`
        leave no part empty, and with `fills` neither does an `imbalance`.
        """
        n, options, imbalance = (
            instance.num_nodes,
            instance.get("part_options", {}),
            instance.get("imbalance"),
        )
        absolute = {name: options[name] for name in ("min_weight", "max_weight") if name in options}
        if absolute and "sizes" in options:
            raise TypeError(f"give either sizes or {' and '.join(absolute)}, found both")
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
        elif imbalance is not None:
            high = most_weight(loads, parts, imbalance, options.get("sizes"))
        elif is_even := balanced:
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
                raise Infeasible(f"min_weight is above max_weight for part {clashes.argmax()}{of}")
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
            if (missing * (1 - ROUNDING) > self.loads[is_free].sum(0)).any():
                raise Infeasible(
                    f"the pins leave too few elements to give each part {low.max():g}; "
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
    pinned = labels_of(instance, "pinned", given, parts)
    return pinned if (pinned != FREE).any() else None
