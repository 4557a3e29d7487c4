"""The models, instances and files that the tables ask for."""

import csv
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet, LimitError, Solution, Task, read
from diconet_geo.api.pretrained import get_task
from diconet_geo.base.seeding import Stream

CONTROLS = 10


@dataclass
class Lab:
    """`minutes` replaces every model's own budget; `most` caps the instances behind a figure."""

    out: Path
    pretrained: bool
    minutes: float | None
    most: int | None
    data: Path | None
    device: torch.device
    #: What made each model that was used, by its name.
    used: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Whether only those models are trained that are not shipped.
    prefers_shipped: bool = False

    def model(
        self,
        task: str | Task,
        recipe: str | None = None,
        seed: int = 0,
        minutes: float | None = None,
    ) -> DiCoNet | None:
        """Return a trained model; with `pretrained`, the shipped one or `None`."""
        model = DiCoNet(task, recipe, seed=seed)
        name = f"{model.task.name}.{model.recipe}" + (f".{seed}" if seed else "")
        weights = model.task.weights
        is_shipped = not seed and weights is not None and (weights / model.recipe).is_dir()
        if not (self.pretrained or (self.prefers_shipped and is_shipped)):
            return self.trained(name, model, minutes, seed=seed)
        if not is_shipped:
            return None
        model = DiCoNet.from_pretrained(model.task.name, recipe=model.recipe)
        self.used[name] = model.runs[-1]
        return model.to(self.device)

    def trained(self, name: str, model: DiCoNet, minutes: float | None, **fit: Any) -> DiCoNet:
        """Return `model` trained in its own folder, going on from whatever is there."""
        folder = self.out / "models" / name
        if not (folder / "config.json").exists():
            resume = (folder / "checkpoint.safetensors").exists()
            budget = None if resume else self.minutes or minutes
            model.to(self.device).fit(minutes=budget, out=folder, resume=resume, **fit)
        model = DiCoNet.from_pretrained(folder, model.task)
        self.used[name] = model.runs[-1]
        return model.to(self.device)

    def default(self, task: str) -> DiCoNet:
        model = self.model(task)
        assert model is not None
        return model

    def untrained(self, task: str | Task, recipe: str | None = None) -> Iterator[DiCoNet]:
        for seed in range(min(CONTROLS, self.most or CONTROLS)):
            yield DiCoNet(task, recipe, seed=seed).to(self.device)

    def draw(self, name: str, count: int, make: Callable[..., Any], *args: Any) -> list[Any]:
        """Return `count` times `make(*args, rng)`, from an evaluation seed fixed by `name`."""
        rng = Stream.EVALUATION.rng(zlib.crc32(name.encode()))
        return [make(*args, rng) for _ in range(min(count, self.most or count))]

    def files(self, task: str, folder: str, pattern: str = "*") -> list[tuple[str, Data, float]]:
        """Return the name, instance and reference value of each file that `known.csv` lists."""
        if self.data is None or not (known := self.data / folder / "known.csv").is_file():
            return []
        with known.open() as file:
            rows = [row for row in csv.DictReader(file) if "/" not in row["file"]]
        rows = [row for row in rows if Path(row["file"]).match(pattern)][: self.most]
        paths = [known.with_name(row["file"]) for row in rows]
        return [
            (path.name, read(get_task(task), path)[0], float(row["value"]))
            for path, row in zip(paths, rows)
        ]


def with_coordinates(folder: Path) -> list[Path]:
    """Return the TSPLIB files that list their cities, and not only a matrix."""
    paths = sorted(folder.glob("*.tsp"))
    return [path for path in paths if "NODE_COORD_SECTION" in path.read_text()]


def solved(model: DiCoNet, instances: Sequence[Any], **options: Any) -> list[Solution]:
    with warnings.catch_warnings():  # failed checks are what the tables count
        warnings.simplefilter("ignore")
        return model.solve_batch(instances, **options)


def costs(model: DiCoNet, instances: Sequence[Any], **options: Any) -> np.ndarray:
    return np.array([solution.cost for solution in solved(model, instances, **options)])


def valid(model: DiCoNet, instances: Sequence[Any]) -> list[bool]:
    """Return which answers pass their check; none does if the batch passes a limit."""
    try:
        return [solution.valid for solution in solved(model, instances)]
    except LimitError:
        return [False] * len(instances)


def classical(task: Task, method: Callable[[Data], Any], instances: Sequence[Data]) -> np.ndarray:
    """Return the costs of a baseline on instances in the form that hooks get."""
    return np.array([task.checked_cost(each, method(each)) for each in instances])
