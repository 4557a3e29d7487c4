"""Divide and Conquer Networks on PyTorch Geometric."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.cells import Elements
    from .data.fleets import Vehicle
    from .data.groups import Groups
    from .data.hierarchy import Hierarchy, PartitionTree
    from .limits import LimitError, Limits
    from .model import DiCoNet
    from .reading import read
    from .recipe import Recipe
    from .settings import Settings
    from .solver.solution import Solution
    from .task import Task

__all__ = [
    "DiCoNet",
    "Elements",
    "Groups",
    "Hierarchy",
    "LimitError",
    "Limits",
    "PartitionTree",
    "Recipe",
    "Settings",
    "Solution",
    "Task",
    "Vehicle",
    "read",
]

# In a clone, `tasks` and `reproduce` lie beside this folder; installing puts them inside it.
if not (Path(__file__).parent / "tasks").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Exports load on first use, so that `diconet --help` does not wait for torch.
_HOME = {
    "DiCoNet": "model",
    "Elements": "data.cells",
    "Groups": "data.groups",
    "Hierarchy": "data.hierarchy",
    "LimitError": "limits",
    "Limits": "limits",
    "PartitionTree": "data.hierarchy",
    "Recipe": "recipe",
    "Settings": "settings",
    "Solution": "solver.solution",
    "Task": "task",
    "Vehicle": "data.fleets",
    "read": "reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
