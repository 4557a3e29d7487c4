"""Finding a saved model, and the task that it was made for."""

import os
from pathlib import Path
from typing import Any

from torch import nn

from ..base.config import FORMAT_VERSION
from ..io import models
from ..recipe import Recipe
from ..task import Task
from .registry import get_task, task_names


def locate(path: str | os.PathLike[str], recipe: str | None) -> Path:
    """Return the folder of a model: a task's bare name stands for its shipped weights."""
    if not (isinstance(path, str) and path in task_names()):
        if not Path(path).is_dir():
            raise ValueError(
                f"{os.fspath(path)!r} is neither a folder nor one of {', '.join(task_names())}"
            )
        return Path(path)
    task = get_task(path)
    shipped = [name for name in task.recipes() if task.weights and (task.weights / name).is_dir()]
    recipe = recipe or next(iter(task.recipes()))
    if task.weights is None or recipe not in shipped:
        raise ValueError(
            f"{path} ships no weights for the recipe {recipe!r} (only: {', '.join(shipped)}); "
            f"make some with: diconet train {path} --recipe {recipe} --out DIR"
        )
    return task.weights / recipe


def task_for(config: dict[str, Any], folder: Path, given: dict[str, Any]) -> Task:
    """Return the config's task, once `given` holds each of the user's own classes that it names.

    Only a registered name is ever looked up, so a config cannot make a file run.
    """
    task = given["task"]
    if task is None and config["task"] in task_names():
        task = get_task(config["task"])
        task = task if type(task).__name__ == config.get("task_class") else None
    missing = [f"task={config.get('task_class')}"] if task is None else []
    missing += [f"{n}={config[n]}" for n in ("split", "merge") if config.get(n) and not given[n]]
    if missing:
        raise ValueError(f"{folder} was made with your own classes: pass {', '.join(missing)}")
    task = get_task(task)
    if task.name != config["task"]:
        raise ValueError(f"{folder} holds a model for {config['task']}, not for {task.name}")
    return task


def migrated(config: dict[str, Any], task: Task) -> dict[str, Any]:
    """Return a config of any released format as one of the current format."""
    if config["format_version"] == 1:
        config = config | {"recipe": heir(task.recipes(), config["recipe"])}
    return config | {"format_version": FORMAT_VERSION}


def heir(recipes: dict[str, Recipe], name: str) -> str:
    """Return today's name of the recipe that was called `name` in format 1."""
    return next((now for now, recipe in recipes.items() if recipe.formerly == name), name)


def lend_weights(task: str, engine: nn.Module) -> bool:
    """Give `engine` the shipped weights of `task`, unless its settings gave it another shape."""
    _, shipped = models.load(locate(task, None))
    shapes = [
        {name: x.shape for name, x in each.items()} for each in (shipped, engine.state_dict())
    ]
    if shapes[0] == shapes[1]:
        engine.load_state_dict(shipped)
    return shapes[0] == shapes[1]
