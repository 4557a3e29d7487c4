"""Finding a task by its name, a saved model, and the task that it was made for."""

import hashlib
import importlib.util
import os
import sys
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any

from torch import nn

from ..base.storage import FORMAT_VERSION
from ..io import models
from ..recipe import Recipe
from ..task import Task

# Finding a task by its registered name, or as `file.py:Class`.


GROUP = "diconet_geo.tasks"


@cache
def _registered() -> EntryPoints:
    """Finding these reads a file of every installed package, which takes longer than a solve."""
    return entry_points(group=GROUP)


def task_names() -> list[str]:
    return sorted(_registered().names)


def get_task(task: str | Task | type[Task]) -> Task:
    """Return the task that a name, `file.py:Class`, a class or an instance stands for."""
    found: Any = task
    if isinstance(task, str):
        if task in task_names():
            found = _registered()[task].load()
        elif ".py:" in task:
            found = _from_file(*task.rsplit(":", 1))
        else:
            raise ValueError(
                f"unknown task {task!r}; use one of {', '.join(task_names())}, or file.py:ClassName"
            )
    if isinstance(found, type) and issubclass(found, Task):
        found = found()
    if not isinstance(found, Task):
        raise TypeError(f"task must be a task's name or a diconet_geo.Task, found {found!r}")
    return found


def _from_file(file: str, name: str) -> Any:
    path = Path(file).resolve()
    module_name = f"_diconet_task_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"there is no task file {file}")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script, the files beside it can be imported
    try:
        spec.loader.exec_module(module)
    except (SyntaxError, ImportError) as error:
        raise ValueError(f"cannot import {file}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    if not hasattr(module, name):
        raise ValueError(f"{file} defines no class {name}")
    return getattr(module, name)


# Finding a saved model, and the task that it was made for.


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


#: Recipes that were renamed: the last format with the old name, the class of task, the old name,
#: and today's. The first row that matches holds.
_RENAMED = (
    (1, "Coloring", "default", "dense"),
    (1, "ConvexHull", "default", "walk"),
    (1, "ConvexHull", "paper", "paper_small"),
    (1, "Task", "default", "bisection"),
    (2, "Coloring", "default", "gnn"),
    (2, "IndependentSet", "default", "gnn"),
    (2, "TSP", "default", "planar"),
    (4, "CVRP", "default", "links"),
)


def migrated(config: dict[str, Any], task: Task) -> dict[str, Any]:
    """Return a config of any released format as one of the current format."""
    name = config["recipe"]
    for last_format, kind, then, now in _RENAMED:
        if config["format_version"] <= last_format and name == then:
            stock, own = _inherited(task, kind), task.recipes().get(then)
            # A subclass that gave the name to parts of its own has the recipe that it always had.
            if now in stock and (own is None or own.parts == stock[then].parts):
                name = now
                break
    return {"guide": None} | config | {"recipe": name, "format_version": FORMAT_VERSION}


def recipe_named(task: Task, name: str | None) -> tuple[str, Recipe]:
    """Return a recipe with its name: by default the task's first.

    A subclass need not list the recipes that its old saved models use.
    """
    recipes = task.recipes()
    name = next(iter(recipes)) if name is None else name
    if name in recipes:
        return name, recipes[name]
    for _, kind, _, now in _RENAMED:
        if name == now and now in (stock := _inherited(task, kind)):
            return name, stock[name]
    raise ValueError(f"unknown recipe {name!r}; {task.name} has {', '.join(recipes)}")


def _inherited(task: Task, kind: str) -> dict[str, Recipe]:
    """Return the recipes that `task` would have from our class named `kind`, if it is one."""
    for base in type(task).__mro__:
        is_ours = base.__name__ == kind and base.__module__.startswith("diconet_geo.")
        if is_ours and issubclass(base, Task) and (base is not Task or task.parts is not None):
            return base.recipes(task)
    return {}


def warm_start(task: str | Path, engine: nn.Module) -> bool:
    """Give `engine` the shipped weights of `task`, unless its settings gave it another shape."""
    _, shipped = models.load(locate(task, None))
    shapes = [
        {name: x.shape for name, x in each.items()} for each in (shipped, engine.state_dict())
    ]
    if shapes[0] == shapes[1]:
        engine.load_state_dict(shipped)
    return shapes[0] == shapes[1]
