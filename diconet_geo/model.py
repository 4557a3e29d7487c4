"""`DiCoNet`: the front door."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from . import pretrained, storage
from .engine import Engine
from .evaluation import Comparison, Report, generated
from .instances import as_instances
from .limits import Limits, whole_number
from .nn.merge import Builder
from .registry import get_task
from .seeding import seeded
from .solution import Solution
from .solving import solve_all
from .task import Task
from .training.fit import fit
from .training.objectives import objective

_MAX_SEED = 2**63 - 1


class DiCoNet(nn.Module):
    """A divide and conquer network for one task.

    Args:
        task: a registered name, `file.py:Class`, or a `Task`.
        recipe: one of the task's recipes; by default its first.
        split: builds the split network from its number of input channels. The network is called as
            `(x, cell, edge_index, edge_attr)` and returns one score per element.
        merge: likewise builds the network that scores the merge's candidates, from `(x, cell)`.
        seed: for the initial weights.
        **settings: fields of `Settings`, in place of the recipe's.
    """

    def __init__(
        self,
        task: str | Task | type[Task],
        recipe: str | None = None,
        split: Builder | None = None,
        merge: Builder | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.task = get_task(task)
        recipes = self.task.recipes()
        self.recipe = next(iter(recipes)) if recipe is None else recipe
        if self.recipe not in recipes:
            known = ", ".join(recipes)
            raise ValueError(f"unknown recipe {recipe!r}; {self.task.name} has {known}")
        self.settings = recipes[self.recipe].settings.updated(**settings)
        #: One record per finished `fit`: its command, seed, steps, learning rate and seconds.
        self.runs: list[dict[str, Any]] = []
        self._builders = {"split": split, "merge": merge}
        self.engine = self._build(whole_number("seed", seed, 0, _MAX_SEED))
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.engine.device

    @property
    def config(self) -> dict[str, Any]:
        """What `config.json` holds."""
        names = {
            part: builder and getattr(builder, "__name__", type(builder).__name__)
            for part, builder in self._builders.items()
        }
        return {
            "format_version": storage.FORMAT_VERSION,
            "task": self.task.name,
            "task_class": type(self.task).__name__,
            "recipe": self.recipe,
            **names,
            "settings": asdict(self.settings),
            "training": self.runs,
        }

    def solve(
        self,
        instance: Any,
        *,
        samples: int = 1,
        seed: int = 0,
        refine: bool = False,
        limits: Limits | dict[str, int] | None = None,
        **arguments: Any,
    ) -> Solution:
        """Return the network's answer for one instance.

        Args:
            samples: above 1, the best valid one of the greedy answer and sampled ones is kept.
            refine: add the task's classical finish.
            **arguments: the task's per-instance arguments, such as `k`.
        """
        return self._solve([instance], samples, seed, refine, limits, arguments)[0]

    def solve_batch(
        self,
        instances: Any,
        *,
        samples: int = 1,
        seed: int = 0,
        refine: bool = False,
        limits: Limits | dict[str, int] | None = None,
        **arguments: Any,
    ) -> list[Solution]:
        """Return the answers for a sequence of instances or a PyG `Batch`, solved together."""
        return self._solve(instances, samples, seed, refine, limits, arguments)

    def loss(self, instances: Any, **arguments: Any) -> Tensor:
        """Return a scalar whose gradient improves the model on a batch of instances."""
        return self(instances, **arguments)

    def forward(self, instances: Any, **arguments: Any) -> Tensor:
        """Return `loss`."""
        batch = list(as_instances(self.task, instances, arguments, Limits()))
        return objective(self.engine, batch).loss

    def fit(
        self,
        data: Any = None,
        *,
        validation: Any = None,
        steps: int | None = None,
        minutes: float | None = None,
        lr: float | None = None,
        seed: int | None = None,
        out: str | os.PathLike[str] | None = None,
        resume: bool = False,
        progress: bool = True,
        command: str | None = None,
        **arguments: Any,
    ) -> list[dict[str, float]]:
        """Train from the current weights, and return one row of figures per step.

        Args:
            data: a sequence of instances; by default the task's sampler.
            validation: instances on which the best weights are chosen, the starting ones included.
            steps, minutes: when to stop; by default after the recipe's `steps`.
            lr: by default the recipe's, and 0.3 of it for a model that is already trained.
            seed: 0 by default.
            out: a folder for checkpoints, metrics and the finished model.
            resume: go on with the interrupted run in `out`.
            command: recorded in the config as what made the weights.
        """
        asked = {"steps": steps, "minutes": minutes, "lr": lr, "seed": seed, "command": command}
        folder = None if out is None else Path(out)
        return fit(self, data, validation, asked, folder, resume, progress, arguments)

    def evaluate(
        self,
        data: Any = None,
        *,
        sizes: Sequence[int] | None = None,
        instances: int = 20,
        samples: int = 1,
        seed: int = 0,
        refine: bool = False,
        controls: int = 10,
        limits: Limits | dict[str, int] | None = None,
        **arguments: Any,
    ) -> Report:
        """Return the model's figures beside `controls` untrained models and the task's baselines.

        The figures are for `data`, or else for `instances` generated ones of each of `sizes`.
        """
        task, bounds = self.task, Limits.of(limits)
        _check_options(samples, seed)
        if data is not None and sizes is not None:
            raise ValueError("give either a dataset or sizes, found both")
        sets = [data]
        if data is None:
            sizes = [self.settings.max_size, 4 * self.settings.max_size] if sizes is None else sizes
            sets = generated(task, sizes, whole_number("instances", instances, 1), seed, bounds)
        seeds = range(whole_number("controls", controls, 0))
        untrained = [self._build(each).to(self.device).eval() for each in seeds]
        report = Report()
        for inputs in sets:
            batch = list(as_instances(task, inputs, arguments, bounds))
            report += Comparison(self.engine, batch, samples, seed, bounds).rows(untrained, refine)
        return report

    def save_pretrained(self, path: str | os.PathLike[str]) -> None:
        """Write `config.json` and `model.safetensors` into the folder `path`."""
        storage.save(Path(path), self.config, self.engine.state_dict())

    @classmethod
    def from_pretrained(
        cls,
        path: str | os.PathLike[str],
        task: str | Task | type[Task] | None = None,
        split: Builder | None = None,
        merge: Builder | None = None,
        recipe: str | None = None,
        **settings: Any,
    ) -> Self:
        """Return a task's shipped model, given its bare name, or the model saved in a folder.

        A user's own `task`, `split` and `merge` must be passed again: no code is loaded from a
        folder. `recipe` chooses among shipped models; `settings` replace saved ones.
        """
        folder = pretrained.locate(path, recipe)
        config, tensors = storage.load(folder)
        own = pretrained.task_for(config, folder, {"task": task, "split": split, "merge": merge})
        if recipe not in (None, config["recipe"]):
            raise ValueError(f"{folder} holds the recipe {config['recipe']!r}, not {recipe!r}")
        model = cls(own, config["recipe"], split, merge, **config["settings"] | settings)
        storage.restore(model.engine, tensors, folder)
        model.runs = config["training"]
        return model

    def _build(self, seed: int) -> Engine:
        recipe, cpu = self.task.recipes()[self.recipe], torch.device("cpu")
        with seeded(seed, cpu), cpu:
            return Engine(self.task, recipe, self.settings, **self._builders).float()

    def _solve(
        self,
        inputs: Any,
        samples: int,
        seed: int,
        refine: bool,
        limits: Limits | dict[str, int] | None,
        arguments: dict[str, Any],
    ) -> list[Solution]:
        _check_options(samples, seed)
        bounds = Limits.of(limits)
        instances = list(as_instances(self.task, inputs, arguments, bounds))
        solutions = solve_all(self.engine, instances, int(samples), int(seed), refine, bounds)
        if problems := [solution.problem for solution in solutions if not solution.valid]:
            warnings.warn(
                f"{len(problems)} of {len(solutions)} answers failed the check of "
                f"{self.task.name}: {problems[0]}; refine=True adds a classical finish",
                stacklevel=3,
            )
        return solutions


def _check_options(samples: int, seed: int) -> None:
    whole_number("samples", samples, 1, 10**6)
    whole_number("seed", seed, 0, _MAX_SEED)
