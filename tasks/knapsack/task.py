"""The 0-1 knapsack, learnt from the packed value alone."""

import math
from collections.abc import Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Solution, Task, nn

from ..totals import totals
from . import baselines
from .features import item_features
from .loads import exact_sum, fits, integer_loads
from .resplit import NearBreak

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from diconet_geo.io import ReadOptions, Record


class Knapsack(Task):
    """The most valuable subset of `[n, 2]` rows of (value, weight) within `capacity`."""

    name = "knapsack"
    noun = "items"
    graph = False
    width = 2
    maximize = True
    arguments = ("capacity",)
    weights = Path(__file__).parent / "weights"
    column_names = (
        ("value", "values", "profit", "profits", "price", "benefit", "utility", "val", "v", "p"),
        ("weight", "weights", "size", "mass", "volume", "wt", "w"),
    )

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(width=32, max_size=100, batch_size=32, steps=4000, temperature=5.0)
        return {
            "default": Recipe(nn.Budget, nn.Collect, settings, resplit=NearBreak),
            "flat": Recipe(nn.Fill, nn.Collect, settings, resplit=NearBreak),
        }

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        items = torch.from_numpy(rng.random((size, 2)))
        return Data(x=items, capacity=rng.uniform(0.2 * size, 0.3 * size))

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        kind = rng.random()
        if kind < 0.35:
            return self.sample_test(size, rng)
        weight, noise = rng.integers(1, 1001, (2, size))
        if kind < 0.45:
            value = noise
        elif kind < 0.55:  # weakly correlated
            value = np.maximum(weight + noise // 5 - 100, 1)
        elif kind < 0.72:  # strongly correlated, either way round
            value, weight = (weight + 100, weight) if kind < 0.69 else (weight, weight + 100)
        else:  # nearly equal ratios, like the last levels of a large instance
            weight = rng.random(size) ** rng.choice([0.5, 1])
            value = weight * (1 + 10 ** rng.uniform(-4, -0.5) * rng.random(size))
        capacity = max(weight.sum() * 10 ** rng.uniform(-1.7, -0.2), weight.min())
        return Data(x=torch.from_numpy(np.stack([value, weight], 1)), capacity=capacity.item())

    def validate(self, instance: Data) -> None:
        capacity, weights = instance.capacity, instance.x.numpy()[:, 1]
        if isinstance(capacity, bool) or not isinstance(capacity, Real):
            raise TypeError(f"capacity must be a number, found {capacity!r}")
        if not 0 <= instance.capacity < math.inf:
            raise ValueError(f"capacity must be finite and not negative, found {capacity}")
        if (weights < 0).any():
            row = weights.argmin()
            raise ValueError(f"weights must not be negative, found {weights[row]} in row {row}")

    def elements(self, instance: Data) -> Elements:
        items = instance.x.numpy()
        rows, loads, budget = integer_loads(items, instance.capacity)
        return Elements(items[rows, :1].astype(np.float64), rows, budget=budget, load=loads)

    def features(self, cells: nn.Cells) -> Tensor:
        return item_features(cells)

    def cost(self, instance: Data, answer: Tensor) -> float:
        return exact_sum(instance.x.numpy()[np.asarray(answer), 0])

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The packed value, as a share of all the items' value."""
        values = [instance.x.numpy()[:, 0].clip(min=0) for instance in instances]
        return [each[rows.numpy()].sum() / each.sum() for each, rows in zip(values, answers)]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        return totals(batch, batch.x[answers, 0], answers)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        return self.batch_cost(batch, answers) / totals(batch, batch.x[:, 0].double().clamp(min=0))

    def check(self, instance: Data, answer: Tensor) -> str | None:
        items, rows = instance.x.numpy(), np.asarray(answer)
        if len(rows) and (rows[0] < 0 or rows[-1] >= len(items) or (np.diff(rows) <= 0).any()):
            return "the indices must be ascending rows of the input"
        return None if fits(items[rows, 1], instance.capacity) else "the items exceed the capacity"

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return baselines.exact_core(instance)

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"greedy": partial(baselines.greedy, tries=tries), "HiGHS": baselines.optimum}

    def read(self, path: Path, options: "ReadOptions") -> "list[Record]":
        from .formats import read_items

        return read_items(self, path, options)

    def plot(self, solution: Solution, ax: "Axes") -> None:
        value, weight = solution.instance.x.numpy().T
        ax.scatter(weight, value, s=10, color="0.75", label="left out")
        ax.scatter(weight[solution.answer], value[solution.answer], s=10, label="packed")
        ax.set(xlabel="weight", ylabel="value")
        ax.legend(loc="lower right")
