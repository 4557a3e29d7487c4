"""Numbers that belong to the rule, merge or objective that reads them."""

from typing import Any, Generic, TypeVar

from ..settings import Settings, checked

Value = TypeVar("Value", int, float, bool)


class Option(Generic[Value]):
    """A class attribute that reads its value from the part's `settings`.

    Users set it by name, as in `DiCoNet(task, margin=0.2)`, and it is saved with the model. One
    with no `default` is a field of `Settings`, which gives the default and the range.
    """

    def __init__(self, default: Value | None = None, low: int = 0, high: int | None = None) -> None:
        self.default: Value | None = default
        self.low, self.high = low, high

    def __set_name__(self, owner: type, name: str) -> None:
        if hasattr(Settings, name) != (self.default is None):
            raise TypeError(f"the option {name} must have a default, and a name not in Settings")
        self.name = name

    def __get__(self, part: Any, owner: type) -> Value:
        if part is None:
            return self  # type: ignore[return-value]
        if self.default is None:
            return getattr(part.settings, self.name)
        return part.settings.options.get(self.name, self.default)

    def checked(self, value: Any) -> Value:
        return checked(self.name, value, type(self.default), self.low, self.high)


def options_of(*parts: type) -> dict[str, Option]:
    """Return the options that `parts` declare and `Settings` has no field for."""
    members = {name: getattr(part, name, None) for part in parts for name in dir(part)}
    return {n: m for n, m in members.items() if isinstance(m, Option) and m.default is not None}
