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
    recipes, name = recipes_of(task), config["recipe"]
    if config["format_version"] == 1:
        name = _since_format_1(recipes, name)
    if config["format_version"] <= 2:
        name = _since_format_2(recipes, name)
    return config | {"recipe": name, "format_version": FORMAT_VERSION}


def recipes_of(task: Task) -> dict[str, Recipe]:
    """Return the task's recipes, and any that they supersede: a subclass may not list those."""
    recipes = task.recipes()
    older = dict(each.supersedes for each in recipes.values() if each.supersedes)
    return recipes | {name: each for name, each in older.items() if name not in recipes}


def heir(recipes: dict[str, Recipe], name: str) -> str:
    """Return today's name of the latest other recipe that was called `name`; else `name`."""
    now = _since_format_2(recipes, name)
    return _since_format_1(recipes, name) if now == name else now


def _since_format_1(recipes: dict[str, Recipe], name: str) -> str:
    return next((now for now, recipe in recipes.items() if recipe.formerly == name), name)


def _since_format_2(recipes: dict[str, Recipe], name: str) -> str:
    """A recipe into which a user put a rule that takes `split=` has the shape it always had."""
    recipe = recipes.get(name)
    is_new = recipe is not None and recipe.rule.owns_network
    return recipe.supersedes[0] if recipe and is_new and recipe.supersedes else name


def lend_weights(task: str | Path, engine: nn.Module) -> bool:
    """Give `engine` the shipped weights of `task`, unless its settings gave it another shape."""
    _, shipped = models.load(locate(task, None))
    shapes = [
        {name: x.shape for name, x in each.items()} for each in (shipped, engine.state_dict())
    ]
    if shapes[0] == shapes[1]:
        engine.load_state_dict(shipped)
    return shapes[0] == shapes[1]
