"""What a model is made of (`Recipe`) and its numbers (`Settings`)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from .limits import whole_number

if TYPE_CHECKING:
    from .nn import Merge, SplitRule


def _whole(default: int, low: int, high: int) -> int:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """The numbers of a model, saved with its weights. docs/training.md explains each."""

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

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if setting.type is int:
                value = whole_number(name, value, *setting.metadata["range"])
            elif setting.type is bool:
                if not isinstance(value, bool):
                    raise TypeError(f"{name} must be true or false, found {value!r}")
            elif isinstance(value, Real) and 0 <= float(value) < math.inf:
                value = float(value)
            else:
                raise ValueError(f"{name} must be a finite number, 0 or more, found {value!r}")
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


@dataclass(frozen=True)
class Recipe:
    """A split rule, a merge, their default settings, and a sampler to replace the task's."""

    rule: "type[SplitRule]"
    merge: "type[Merge]"
    settings: Settings = field(default_factory=Settings)
    sample: Callable[[int, Any], Any] | None = None
