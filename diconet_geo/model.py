"""`DiCoNet`: the front door."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from .api import pretrained
from .api.call import Call
from .api.pretrained import get_task
from .base.seeding import Seeded
from .base.storage import FORMAT_VERSION, restore
from .core.networks import Builder
from .data.instances import as_instances
from .engines.defaults import warn_if_weaker
from .io import models
from .limits import MAX_SEED, Limits, whole_number
from .recipe import Recipe
from .solver.engine import Engine
from .solver.evaluation import Comparison, Report, generated
from .solver.solution import Solution
from .task import Task
from .training import Loss
from .training import loop as ranks
from .training.checkpoint import Checkpoint
from .training.fit import Learner, Request, claimed, fit


class DiCoNet(nn.Module):
    """A divide and conquer network for one task.

    Args:
        task: a registered name, `file.py:Class`, or a `Task`.
        recipe: one of the task's recipes; by default its first.
        split: builds the split network from its number of input channels. The network is called as
            `(x, cell, edge_index, edge_attr)` and returns one score per element.
        merge: likewise builds the network that scores the merge's candidates, from `(x, cell)`.
        seed: for the initial weights.
        **settings: fields of `Settings`, and options of the recipe's parts.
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
        name, chosen = pretrained.recipe_named(self.task, recipe)
        if split is not None and chosen.rule.owns_network:
            name = pretrained.recipe_for_split(self.task, name)
            name, chosen = pretrained.recipe_named(self.task, name)
        if recipe is None and split is None:
            warn_if_weaker(self.task, chosen)
        #: One record per finished `fit`: its command, seed, steps, learning rate and seconds.
        self.runs: list[dict[str, Any]] = []
        self._builders = {"split": split, "merge": merge}
        self._changes, self._seed = settings, whole_number("seed", seed, 0, MAX_SEED)
        self._follow(name, chosen)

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
            "format_version": FORMAT_VERSION,
            "task": self.task.name,
            "task_class": type(self.task).__name__,
            "recipe": self.recipe,
            **names,
            "settings": asdict(self.settings),
            "training": self.runs,
        }

    def __repr__(self) -> str:
        rule, merge = self._recipe.rule.__name__, self._recipe.merge.__name__
        weights = sum(parameter.numel() for parameter in self.parameters())
        training = "untrained"
        if self._warm_start:
            training = f"starts from the shipped weights for {Path(self._warm_start).name}"
        if self.runs:
            steps, seconds = (sum(run[name] for run in self.runs) for name in ("steps", "seconds"))
            training = f"trained for {steps:,} steps in {seconds / 60:.1f} minutes"
        return (
            f"DiCoNet for {self.task.name}, recipe {self.recipe!r}\n"
            f"  split by {rule}, merged by {merge}; {weights:,} weights on {self.device}\n"
            f"  {training}"
        )

    def solve(
        self,
        instance: Any,
        *,
        samples: int = 1,
        seed: int = 0,
        refine: bool = False,
        limits: Limits | dict[str, int] | None = None,
        passes: int | None = None,
        seconds: float | None = None,
        start: Any = None,
        progress: bool | None = None,
        **arguments: Any,
    ) -> Solution:
        """Return the network's answer for one instance.

        Args:
            samples: above 1, the best valid one of the greedy answer and sampled ones is kept.
            refine: add the task's classical finish.
            passes: how often to re-split the answer and solve the parts again; by default the
                recipe's number.
            seconds: go on with passes until this time is used. The first answer is always finished.
            start: a valid answer to go on from, in place of the network's first one.
            progress: show a bar during the passes.
            **arguments: the task's per-instance arguments, such as `k`.
        """
        timing = {"passes": passes, "seconds": seconds, "start": start, "progress": progress}
        call = Call(self.engine, self._recipe, (samples, seed, refine, limits), timing, arguments)
        return call.solve([instance], single=True)[0]

    def solve_batch(
        self,
        instances: Any,
        *,
        samples: int = 1,
        seed: int = 0,
        refine: bool = False,
        limits: Limits | dict[str, int] | None = None,
        passes: int | None = None,
        seconds: float | None = None,
        start: Any = None,
        progress: bool | None = None,
        **arguments: Any,
    ) -> list[Solution]:
        """Return the answers for a sequence of instances or a PyG `Batch`, solved together.

        `seconds` is for the whole batch, and `start` holds an answer or `None` for each instance.
        """
        timing = {"passes": passes, "seconds": seconds, "start": start, "progress": progress}
        call = Call(self.engine, self._recipe, (samples, seed, refine, limits), timing, arguments)
        return call.solve(instances)

    def hierarchy(self, instances: Any, **arguments: Any) -> Batch:
        """Return a `Batch` of the `Hierarchy` behind each instance's answer, on the device.

        It takes the arguments of `solve_batch`.
        """
        solutions = self.solve_batch(instances, **arguments)
        if not solutions:
            raise ValueError("a hierarchy needs at least one instance, found none")
        with torch.device("cpu"):
            return Batch.from_data_list([each.hierarchy for each in solutions]).to(self.device)

    def loss(self, instances: Any, *, details: bool = False, **arguments: Any) -> Any:
        """Return a scalar whose gradient improves the model on a batch of instances.

        With `details`, return it in a `Loss`, beside `cost`, `balance` and `depth`.
        """
        return self(instances, details=details, **arguments)

    def forward(self, instances: Any, *, details: bool = False, **arguments: Any) -> Tensor | Loss:
        """Return `loss`."""
        if "details" in self.task.arguments:  # a task's argument keeps its name
            arguments, details = arguments | {"details": details}, False
        batch = list(as_instances(self.task, instances, arguments, Limits()))
        objective = self._recipe.learning(self.engine)
        found = objective(batch)
        # Small trees leave weights unused, and DistributedDataParallel waits for them all.
        found = found._replace(loss=found.loss + objective.zero())
        return found if details else found.loss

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
            data: a sequence of instances, or a `DataLoader`; by default the task's sampler.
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
        request = Request(data, validation, asked, folder, progress, arguments)
        self.to(ranks.join(self.device))
        with claimed(folder, resume) as checkpoint:
            if checkpoint is not None:
                checkpoint = self._adopt(checkpoint)
            recipe = self._recipe
            if progress and recipe.note and ranks.rank() == 0:
                print(f"training {self.task.name} for {recipe.note}", file=sys.stderr)
            sample = recipe.sample or self.task.sample
            learner = Learner(
                self.engine,
                recipe.learning,
                sample,
                self.config,
                bool(self.runs or self._warm_start),
            )
            history, self.runs = fit(learner, request, checkpoint)
            if folder is not None and ranks.rank() == 0:
                self.save_pretrained(folder)
        ranks.wait_for_all()
        return history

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
        passes: int | None = None,
        seconds: float | None = None,
        start: Any = None,
        progress: bool | None = None,
        **arguments: Any,
    ) -> Report:
        """Return the model's figures beside `controls` untrained models and the task's baselines.

        The figures are for `data`, or else for `instances` generated ones of each of `sizes`.
        `seconds` is for each instance and model.
        """
        timing = {"passes": passes, "seconds": seconds, "start": start, "progress": progress}
        call = Call(self.engine, self._recipe, (samples, seed, refine, limits), timing, arguments)
        task, bounds = self.task, call.effort.limits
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
            batch, starts = call.checked(inputs)
            taught = self._recipe.learning.taught
            report += Comparison(self.engine, batch, taught, call.effort, starts).rows(untrained)
        return report

    def save_pretrained(self, path: str | os.PathLike[str]) -> None:
        """Write `config.json` and `model.safetensors` into the folder `path`."""
        models.save(Path(path), self.config, self.engine.state_dict())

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
        config, tensors = models.load(folder)
        own = pretrained.task_for(config, folder, {"task": task, "split": split, "merge": merge})
        saved_as, config = config["recipe"], pretrained.migrated(config, own)
        if recipe not in (None, saved_as, config["recipe"]):
            raise ValueError(f"{folder} holds the recipe {config['recipe']!r}, not {recipe!r}")
        model = cls(own, config["recipe"], split, merge, **config["settings"] | settings)
        restore(model.engine, tensors, folder)
        model.runs = config["training"]
        return model

    def _follow(self, name: str, recipe: Recipe) -> None:
        self.recipe, self._recipe = name, recipe
        self.settings = recipe.configured(**self._changes)
        self.engine = self._build(self._seed)
        source = recipe.starts_from
        is_warm = source is not None and pretrained.warm_start(source, self.engine)
        self._warm_start = source if is_warm else None
        self.eval()

    def _build(self, seed: int) -> Engine:
        split, merge = self._builders["split"], self._builders["merge"]
        with Seeded(seed), torch.device("cpu"):
            return Engine(self.task, self._recipe.parts, self.settings, split, merge).float()

    def _adopt(self, checkpoint: Checkpoint) -> Checkpoint:
        """Return the checkpoint in the current format, and follow its recipe and its settings.

        A recipe may have been renamed since, or have other defaults. Settings given by name hold.
        """
        config = pretrained.migrated(checkpoint.config, self.task)
        if (checkpoint.config["task"], checkpoint.config["recipe"]) == (
            self.task.name,
            self.recipe,
        ):
            (_, recipe), device = pretrained.recipe_named(self.task, config["recipe"]), self.device
            saved = recipe.configured(**config["settings"])
            config = config | {"settings": asdict(saved)}
            if (config["recipe"], saved) != (self.recipe, self.settings):
                self._changes = config["settings"] | self._changes
                self._follow(config["recipe"], recipe)
                self.to(device)
        return replace(checkpoint, config=config)
