"""A model's numbers."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from .limits import whole_number


def checked(name: str, value: Any, kind: Any, low: int = 0, high: int | None = None) -> Any:
    """Return a setting's `value` as `kind`: a bool, an int in its range, or a float from 0."""
    if kind is int:
        return whole_number(name, value, low, high)
    if kind is bool:
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be true or false, found {value!r}")
        return value
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number, 0 or more, found {value!r}")
    return float(value)


def _whole(default: int, low: int, high: int) -> int:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """The numbers of a model, saved with its weights. docs/training.md explains each.

    `options` holds values for the `Option`s that a recipe's parts declare. The fields from
    `leaf_size` to `pooled`, with `warmup` and `quantize`, are such options under their own names.
    """

    width: int = _whole(16, 1, 1024)
    layers: int = _whole(2, 1, 32)
    merge_width: int = _whole(16, 1, 2048)

    leaf_size: int = _whole(1, 1, 10**9)
    training_leaf_size: int = _whole(1, 1, 10**9)
    rounds: int = _whole(0, 0, 256)
    window: int = _whole(0, 0, 4096)
    overshoot: int = _whole(8, 1, 1024)
    pooled: bool = True
    temperature: float = 1.0

    steps: int = _whole(1000, 1, 10**9)
    batch_size: int = _whole(16, 1, 65536)
    rollouts: int = _whole(8, 1, 1024)
    min_size: int = _whole(10, 1, 10**7)
    max_size: int = _whole(50, 1, 10**7)
    lr: float = 5e-3
    split_lr_factor: float = 1.0
    rmsprop: bool = False
    standardize: bool = True
    balance: float = 0.0
    work: float = 0.0
    entropy: float = 0.0
    warmup: float = 0.0
    quantize: float = 0.3

    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if name != "options":
                value = checked(name, value, setting.type, *setting.metadata.get("range", ()))
            elif not isinstance(value, dict):
                raise TypeError(f"options must be a dict, found {value!r}")
            object.__setattr__(self, name, value)
        if self.min_size > self.max_size:
            raise ValueError(f"min_size ({self.min_size}) is above max_size ({self.max_size})")

    def updated(self, **changes: Any) -> "Settings":
        """Return a copy with `changes`."""
        known = [setting.name for setting in fields(self)]
        for name in changes:
            if name not in known:
                raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(known)}")
        return replace(self, **changes)
