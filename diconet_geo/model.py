"""`DiCoNet`: the front door."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, Data

from .api import pretrained
from .api.call import Call
from .api.forward import Forward, Output, warn_of_lost_gradients, with_gradients
from .api.guides import Guides
from .api.pretrained import get_task
from .base.seeding import Seeded
from .base.storage import FORMAT_VERSION, restore
from .core.networks import Builder, HandSet
from .data.instances import as_instances, as_sequence
from .data.schema import split_keywords
from .engines.defaults import warn_if_weaker
from .engines.guide.training import Guiding
from .io import models
from .limits import MAX_SEED, Limits, whole_number
from .recipe import Recipe
from .settings import Settings
from .solver.engine import Engine, Job
from .solver.evaluation import Evaluation, Report, generated
from .solver.solution import Solution
from .task import Task
from .training import Objective
from .training import loop as ranks
from .training.checkpoint import Checkpoint
from .training.fit import Learner, Request, claimed, fit


class DiCoNet(nn.Module):
    """A divide and conquer network for one task.

    Args:
        task: a registered name, `file.py:Class`, or a `Task`.
        recipe: one of the task's recipes; by default its first.
        split: builds a network from its number of input channels. It is called as
            `(x, cell, edge_index, edge_attr)`, and returns a row or a score for each element. On a
            graph task's default recipe it is the guide; elsewhere it makes the splits.
        merge: likewise builds the network that scores the merge's candidates, from `(x, cell)`.
        seed: for the initial weights.
        guide: by default, a graph task gains a guide when its samples or the data of `fit` have
            features. `False` prevents that, and a dict such as `{"features": 8}` builds one now.
        **settings: fields of `Settings`, and options of the recipe's parts.
    """

    def __init__(
        self,
        task: str | Task | type[Task],
        recipe: str | None = None,
        split: Builder | None = None,
        merge: Builder | None = None,
        seed: int = 0,
        *,
        guide: Mapping[str, Any] | bool | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.task = get_task(task)
        name, chosen = pretrained.recipe_named(self.task, recipe)
        if recipe is None and split is None:
            warn_if_weaker(self.task, chosen)
        #: One record per finished `fit`: its command, seed, steps, learning rate and seconds.
        self.runs: list[dict[str, Any]] = []
        self._builders = {"split": split, "merge": merge}
        self._changes, self._seed = settings, whole_number("seed", seed, 0, MAX_SEED)
        self._guides = Guides(self.task, guide, split, self._seed, set(settings))
        self._follow(name, chosen)
        self._guides.by_samples(self.engine)

    @property
    def settings(self) -> Settings:
        return self.engine.settings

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
            "guide": self.engine.guide and asdict(self.engine.guide.settings),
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
        guided = ""
        if (guide := self.engine.guide) is not None:
            columns = guide.settings.features, guide.settings.edge_features
            guided = "  guided by {} columns of x and {} of edge_attr\n".format(*columns)
        return (
            f"DiCoNet for {self.task.name}, recipe {self.recipe!r}\n"
            f"  split by {rule}, merged by {merge}; {weights:,} weights on {self.device}\n"
            f"{guided}  {training}"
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
            refine: add the task's classical finish, after the last pass.
            passes: how often to re-split the answer and solve the parts again; by default the
                recipe's number, which is 0 for a model saved in format 1.
            seconds: go on with passes until this time is used. There is always a first answer.
            start: a valid answer to go on from, in place of the network's first one.
            progress: show a bar during the passes.
            **arguments: the task's per-instance arguments, such as `k`. One that is named like an
                option above keeps that name.

        With `passes`, `seconds` or `progress`, Ctrl-C returns the best answer so far. The running
        pass gets 0.3 s to end, and is then dropped as soon as its kernel returns. During `refine`,
        Ctrl-C returns the unrefined answer.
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
        A greedy first answer does not depend on the rest of the batch, but passes may.
        """
        timing = {"passes": passes, "seconds": seconds, "start": start, "progress": progress}
        call = Call(self.engine, self._recipe, (samples, seed, refine, limits), timing, arguments)
        return call.solve(instances)

    def hierarchy(self, instances: Any, **arguments: Any) -> Batch:
        """Return a `Batch` of the `Hierarchy` behind each instance's answer, on the device.

        It takes the arguments of `solve_batch`. In `train()` mode, its `x` carries gradients.
        """
        solutions = self.solve_batch(instances, **arguments)
        if not solutions:
            raise ValueError("a hierarchy needs at least one instance, found none")
        with torch.device("cpu"):
            found = Batch.from_data_list([each.hierarchy for each in solutions]).to(self.device)
        if self.training and torch.is_grad_enabled() and len(found.order):
            jobs = [
                Job(each.instance, self.engine.task.elements(each.instance)) for each in solutions
            ]
            found.x = found.pooled(self.engine.embed([job for job in jobs if len(job.seen)]))
        return found

    def loss(self, instances: Any, *, details: bool | None = None, **arguments: Any) -> Any:
        """Return a scalar whose gradient improves the model on a batch of instances.

        With `details`, return it in a `Loss`, beside `cost`, `balance` and `depth`.
        """
        ours, own = split_keywords(self.task, {"details": details})
        arguments, details = arguments | own, bool(ours.get("details"))
        instances = instances if isinstance(instances, Data) else as_sequence(instances)
        if (given := with_gradients(instances)) is not None:
            self._guides.by_batch(self.engine, instances, arguments)
        objective = self._learning(self.engine)
        if isinstance(objective, Guiding):
            objective.given = given
        elif given is not None:
            warn_of_lost_gradients()
        found = objective(self._checked(instances, arguments))
        # Small trees leave weights unused, and DistributedDataParallel waits for them all.
        found = found._replace(loss=found.loss + objective.zero())
        return found if details else found.loss

    def forward(self, batch: Any, *, answers: Any = None, **arguments: Any) -> Output:
        """Return the network's own answers to a PyG `Batch` or a list, before any search.

        They are drawn in `train()` mode and greedy in `eval()` mode. With `answers`, those are
        scored instead. Gradients reach the weights, `batch.x` and `batch.edge_attr`.
        """
        ours, own = split_keywords(self.task, {"answers": answers})
        arguments, answers = arguments | own, ours.get("answers")
        if not isinstance(batch, Batch):
            batch = [batch] if isinstance(batch, Data) else as_sequence(batch)
        self._guides.by_batch(self.engine, batch, arguments)
        if self.engine.guide is None and self.engine.rule.takes_guide:
            raise ValueError("forward needs this recipe's guide, found guide=False")
        checked, loss = (
            partial(self._checked, batch, arguments),
            partial(self.loss, batch, **arguments),
        )
        return Forward(self.engine, batch, arguments, checked, loss)(answers)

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

        On a graph task, data with `x` or `edge_attr` trains a guide, from `y` or from the cost.

        Training, validation and evaluation draw from separate random streams, and leave torch's
        global one alone. Infeasible samples are drawn again. Steps that are not finite are
        skipped, and 20 in a row end the run. The cost before and after is measured on
        `validation`, or else on 32 unseen samples or the first 32 instances of `data`.

        Args:
            data: a sequence of instances, or a `DataLoader`; by default the task's sampler.
            validation: instances on which the best weights are chosen, the starting ones included.
            steps, minutes: when to stop; by default after the recipe's `steps`.
            lr: by default the recipe's, and 0.3 of it for a model that is already trained.
            seed: 0 by default.
            out: a folder for checkpoints, metrics and the finished model.
            resume: go on with the interrupted run in `out`. On a CPU with as many threads, a run
                of `steps` then ends as if it had never stopped.
            command: recorded in the config as what made the weights.
        """
        asked = {"steps": steps, "minutes": minutes, "lr": lr, "seed": seed, "command": command}
        folder = None if out is None else Path(out)
        if data is not None and not isinstance(data, DataLoader):
            data = as_sequence(data, "the training data")
        request = Request(data, validation, asked, folder, progress, arguments)
        self.to(ranks.join(self.device))
        with claimed(folder, resume) as checkpoint, self._guides.undone_on_bad_input(self.engine):
            if checkpoint is None:
                self._guides.by_data(self.engine, data, arguments)
            else:
                checkpoint = self._adopt(checkpoint)
            note = self._recipe.note
            if progress and note and ranks.rank() == 0:
                whose = "" if self.engine.guide is None else "the guide of "
                print(f"training {whose}{self.task.name} for {note}", file=sys.stderr)
            history, self.runs = fit(self._learner(), request, checkpoint)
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
        """Return the model's figures beside untrained models, any hand-set rule, and baselines.

        The figures are for `data`, or else for `instances` generated ones of each of `sizes`.
        `seconds` is for each instance and model. An untrained model that needs ten times the
        pointer scores counts as invalid.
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
        # A fresh guide gives no advice, so these have none.
        untrained = [self._build(self.settings, each).to(self.device).eval() for each in seeds]
        hand_set = None if (control := self.hand_set()) is None else control.engine
        report = Report()
        for inputs in sets:
            batch, starts = call.checked(inputs)
            evaluation = Evaluation(self.engine, batch, self._learning.taught, call.effort, starts)
            report += evaluation.rows(untrained, hand_set)
        return report

    def hand_set(self) -> "DiCoNet | None":
        """Return the same search with a fixed rule in place of each network, if there is one."""
        changes = self._recipe.hand_set
        if changes is None and not any(isinstance(each, HandSet) for each in self.modules()):
            return None
        given = asdict(self.settings) | dict(changes or {})
        control = DiCoNet(self.task, self.recipe, guide=False, **given).to(self.device)
        for network in control.modules():
            if isinstance(network, HandSet):
                network.hand_set()
        return control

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
        *,
        guide: Mapping[str, Any] | bool | None = None,
        **settings: Any,
    ) -> Self:
        """Return a task's shipped model, given its bare name, or the model saved in a folder.

        A user's own `task`, `split` and `merge` must be passed again: no code is loaded from a
        folder. `recipe` chooses among shipped models; `settings` replace saved ones. Where the
        saved model has no guide, `split` or `guide` adds a fresh one.
        """
        folder = pretrained.locate(path, recipe)
        config, tensors = models.load(folder)
        own = pretrained.task_for(config, folder, {"task": task, "split": split, "merge": merge})
        saved_as, config = config["recipe"], pretrained.migrated(config, own)
        if recipe not in (None, saved_as, config["recipe"]):
            raise ValueError(f"{folder} holds the recipe {config['recipe']!r}, not {recipe!r}")
        saved_guide = config["guide"]
        if saved_guide is not None and (guide is not None or bool(split) != bool(config["split"])):
            raise ValueError(f"{folder} has a guide of its own, so split= and guide= do not apply")
        takes_guide = pretrained.recipe_named(own, config["recipe"])[1].rule.takes_guide
        parts = config["recipe"], None if takes_guide else split, merge
        model = cls(own, *parts, guide=False, **config["settings"] | settings)
        model._builders["split"], model.runs = split, config["training"]
        model._guides = Guides(own, guide, split, model._seed, set(settings))
        if saved_guide is not None:
            model._guides.restore(model.engine, saved_guide)
        restore(model.engine, tensors, folder)
        if saved_guide is None and (split is not None or guide is not None):
            model._guides.by_samples(model.engine)
        return model

    @property
    def _learning(self) -> type[Objective]:
        return self._recipe.learning if self.engine.guide is None else Guiding

    def _checked(self, inputs: Any, arguments: Mapping[str, Any]) -> list[Data]:
        return list(as_instances(self.engine.task, inputs, arguments, Limits()))

    def _learner(self) -> Learner:
        guide, is_trained = self.engine.guide, bool(self.runs or self._warm_start)
        if guide is None:
            sample, goes_on = self._recipe.sample or self.task.sample, bool(self.runs)
        else:  # only the task's own samples have its features
            sample, goes_on = self.task.sample, not guide.is_fresh
        return Learner(self.engine, self._learning, sample, self.config, is_trained, goes_on)

    def _follow(self, name: str, recipe: Recipe) -> None:
        self.recipe, self._recipe = name, recipe
        self.engine = self._build(recipe.configured(**self._changes), self._seed)
        source = recipe.starts_from
        is_warm = source is not None and pretrained.warm_start(source, self.engine)
        self._warm_start = source if is_warm else None
        self.eval()

    def _build(self, settings: Settings, seed: int) -> Engine:
        split, merge = self._builders["split"], self._builders["merge"]
        split = None if self._recipe.rule.takes_guide else split
        with Seeded(seed), torch.device("cpu"):
            return Engine(self.task, self._recipe.parts, settings, split, merge).float()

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
            if (config["recipe"], saved) != (self.recipe, self.settings) or self.engine.guide:
                asked = {n: value for n, value in self._changes.items() if n in self._guides.asked}
                self._changes = config["settings"] | asked
                self._follow(config["recipe"], recipe)
                self.to(device)
            if config["guide"] is not None:
                self._guides.restore(self.engine, config["guide"])
        return replace(checkpoint, config=config)
