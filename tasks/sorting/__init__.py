"""Sorting: quicksort from a reward, mergesort from pairs, or both halves at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Recipe, Settings, Solution, Task, nn
from diconet_geo.core.networks import Step, columns, end_gaps
from diconet_geo.engines.tree.splits import NoSplit, on_a_line
from diconet_geo.tasks import totals

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Sorting(Task):
    """A stable ascending argsort of `[n]` numbers."""

    name = "sorting"
    noun = "numbers"
    graph = False
    width = 1
    weights = Path(__file__).parent / "weights"
    column_names = (("value", "values", "number", "numbers", "x", "timestamp"),)

    def recipes(self) -> dict[str, Recipe]:
        split = Settings(width=8, layers=1, min_size=2, steps=300, lr=2e-2, work=0.1, balance=1.0)
        merge = split.updated(
            leaf_size=2,
            training_leaf_size=2,
            window=2,
            steps=150,
            lr=1e-2,
            rollouts=1,
            batch_size=32,
        )
        paper = Settings(merge_width=128, min_size=4, max_size=16, batch_size=128, rollouts=1)
        return {
            "quicksort": Recipe(nn.Binary, nn.Concatenate, split),
            "mergesort": Recipe(nn.Halves, nn.Order, merge),
            "joint": Recipe(
                nn.Binary, nn.Order, merge.updated(rollouts=4, batch_size=8, balance=5)
            ),
            "flat": Recipe(NoSplit, nn.Product, paper.updated(steps=1200), self.sample_test),
        }

    def sample_test(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random(size)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        kind = rng.random()
        if kind < 0.4:
            return rng.random(size)
        if kind < 0.55:
            return rng.normal(size=size)
        if kind < 0.85:
            return rng.choice([-1, 1]) * rng.lognormal(sigma=rng.uniform(0.5, 4), size=size)
        return rng.integers(rng.integers(2, 12), size=size)

    features = staticmethod(on_a_line)

    def pair_features(self, step: Step) -> Tensor:
        """Each candidate's value, against the other candidates'."""
        return columns(end_gaps(step.candidate[:, 0], step.segments))

    def target(self, instance: Data) -> np.ndarray:
        return np.argsort(instance.x.numpy()[:, 0], kind="stable")

    def cost(self, instance: Data, answer: Tensor) -> int:
        ranked = instance.x.numpy()[:, 0][np.asarray(answer)]
        return int((ranked[1:] < ranked[:-1]).sum())

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """How far the leaves are from their places, on average: `cost` hardly sees an early cut."""
        places = [
            self.target(each).argsort()[order.numpy()] for each, order in zip(instances, answers)
        ]
        return [np.abs(place - np.arange(len(place))).mean() for place in places]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        ranked, owner = batch.x[answers, 0], batch.batch[answers]
        return totals(batch, (ranked[1:] < ranked[:-1]) & (owner[1:] == owner[:-1]), answers[1:])

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        order = batch.x[:, 0].argsort(stable=True)
        place = order[batch.batch[order].argsort(stable=True)].argsort()[answers]
        distance = (place - torch.arange(len(place), device=place.device)).abs()
        return totals(batch, distance, answers) / batch.ptr.diff()

    def check(self, instance: Data, answer: Tensor) -> str | None:
        numbers, order = instance.x.numpy()[:, 0], np.asarray(answer)
        if len(order) != len(numbers) or ((order < 0) | (order >= len(numbers))).any():
            return f"the answer must list all {len(numbers)} rows"
        ranked = numbers[order]
        # Strictly rising (value, row) pairs cannot repeat a row.
        wrong = (ranked[1:] < ranked[:-1]) | ((ranked[1:] == ranked[:-1]) & (np.diff(order) <= 0))
        return f"{wrong.sum()} adjacent pairs are out of stable order" if wrong.any() else None

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"numpy.argsort": self.target}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        numbers = solution.instance.x.numpy()[:, 0]
        ax.plot(numbers, ".", color="0.75", markersize=3, label="input")
        ax.plot(numbers[solution.answer], ".", markersize=3, label="answer")
        ax.set(xlabel="position", ylabel="value")
        ax.legend(loc="upper left")
