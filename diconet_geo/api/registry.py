"""Finding a task by its registered name, or as `file.py:Class`."""

import hashlib
import importlib.util
import sys
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any

from ..task import Task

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
