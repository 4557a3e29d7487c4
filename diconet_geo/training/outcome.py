"""What a finished run gained, in the task's own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from ..solver.engine import Engine
from ..solver.solving import solve_all


class Figures(NamedTuple):
    """The share of valid answers, and their mean cost."""

    valid: float
    cost: float

    @classmethod
    def of(cls, engine: Engine, instances: Sequence[Data]) -> "Figures":
        found = solve_all(engine, instances)
        valid, cost = zip(*((each.valid, float(each.cost)) for each in found))
        return cls(float(np.mean(valid)), float(np.mean(cost)))

    def __str__(self) -> str:
        return f"{self.cost:.6g}" + f" ({self.valid:.0%} valid)" * (self.valid < 1)


@dataclass(frozen=True)
class Outcome:
    """The figures of the first weights, if they are known, and of the last, on `where`."""

    where: str
    before: Figures | None
    after: Figures
    sense: int

    @classmethod
    def of(
        cls, engine: Engine, first: dict[str, Tensor], instances: Sequence[Data], where: str
    ) -> "Outcome":
        after, before = Figures.of(engine, instances), None
        if first:
            last = {name: x.clone() for name, x in engine.state_dict().items()}
            try:
                engine.load_state_dict(first)
                before = Figures.of(engine, instances)
            finally:
                engine.load_state_dict(last)
        return cls(where, before, after, engine.task.sense)

    @property
    def is_worse(self) -> bool:
        if self.before is None:
            return False
        before, after = (
            (-each.valid, self.sense * each.cost) for each in (self.before, self.after)
        )
        return after > before

    def __str__(self) -> str:
        change = (
            f"{self.after}" if self.before is None else f"{self.before} before, {self.after} after"
        )
        return f"mean cost on {self.where}: {change}"
