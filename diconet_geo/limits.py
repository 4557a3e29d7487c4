"""Bounds on the size of an input and on the work spent on it."""

from dataclasses import dataclass, fields
from numbers import Integral

MAX_SEED = 2**63 - 1


class LimitError(ValueError):
    """An instance passed one of the `Limits`."""


class Infeasible(ValueError):
    """No answer can meet an instance's constraints."""


def whole_number(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int, or raise an error that names the argument and its range."""
    expected = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    message = f"{name} must be a whole number {expected}, found {value!r}"
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if int(value) < low or (high is not None and int(value) > high):
        raise ValueError(message)
    return int(value)


@dataclass(frozen=True)
class Limits:
    """What one instance may have or use: elements, edges, pointer scores and tree levels.

    `bytes` is for what a compressed file expands to, or a pipe delivers.
    """

    elements: int = 20_000_000
    edges: int = 100_000_000
    work: int = 500_000_000
    depth: int = 20_000
    bytes: int = 2_000_000_000

    def __post_init__(self) -> None:
        for field in fields(self):
            whole_number(f"the limit on {field.name}", getattr(self, field.name), 1)

    @classmethod
    def of(cls, limits: "Limits | dict[str, int] | None") -> "Limits":
        """Return the limits that a `limits=` argument stands for."""
        if limits is None or isinstance(limits, dict):
            return cls(**(limits or {}))
        if not isinstance(limits, cls):
            raise TypeError(f"limits must be a Limits or a dict, found {type(limits).__name__}")
        return limits

    def enforce(self, name: str, found: int) -> None:
        """Raise `LimitError` if `found` is over the limit called `name`."""
        if found > getattr(self, name):
            raise LimitError(
                f"the limit on {name} is {getattr(self, name):,}, and this instance needs at least "
                f"{found:,}; raise it with limits=Limits({name}=N), or --limit {name}=N"
            )
