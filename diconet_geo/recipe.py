"""`Recipe`: what a model is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .core.parts import Merge, Rule, options_of
from .settings import Settings
from .solver.resplit import Resplit
from .training import Objective, Pairs, Reward


@dataclass(frozen=True)
class Recipe:
    """A split rule, a merge, their default settings, and how they learn.

    Attributes:
        sample: replaces the task's sampler in training.
        objective: by default `Pairs` for a merge that can be taught, and `Reward` for another.
        resplit: how a pass cuts up an answer; `None` if passes have nothing to improve.
        passes: how many follow the first answer, unless the caller says.
        starts_from: the task, or the folder, whose weights a new model gets if they fit it.
        note: what `fit` says of the way it trains.
        hand_set: arguments of `DiCoNet` that put a fixed rule in place of the networks, where
            those cannot become one themselves.
    """

    rule: type[Rule]
    merge: type[Merge]
    settings: Settings = field(default_factory=Settings)
    sample: Callable[[int, Any], Any] | None = None
    objective: type[Objective] | None = None
    resplit: type[Resplit] | None = None
    passes: int = 0
    starts_from: str | Path | None = None
    note: str | None = None
    hand_set: Mapping[str, Any] | None = None

    @property
    def parts(self) -> tuple[type[Rule], type[Merge]]:
        return self.rule, self.merge

    @property
    def learning(self) -> type[Objective]:
        """`objective`, or its default."""
        return self.objective or (Pairs if self.merge.taught else Reward)

    def configured(self, **changes: Any) -> Settings:
        """Return the settings with `changes`, and with a value for every option of the parts."""
        declared = options_of(self.rule, self.merge, self.learning, self.resplit or object)
        changed_options = {name: changes.pop(name) for name in declared if name in changes}
        try:
            settings = self.settings.updated(**changes)
        except TypeError as error:
            if declared and "unknown setting" in str(error):
                raise TypeError(f"{error}; this recipe also has {', '.join(declared)}") from None
            raise
        defaults = {name: option.default for name, option in declared.items()}
        given = defaults | self.settings.options | settings.options | changed_options
        if unknown := given.keys() - declared.keys():
            known = ", ".join(declared) or "none"
            raise TypeError(f"unknown option {unknown.pop()!r}; this recipe has {known}")
        checked = {name: option.checked(given[name]) for name, option in declared.items()}
        return settings.updated(options=checked)
