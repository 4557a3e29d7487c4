"""Divide and Conquer Networks on PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batch import Elements
    from .io.reading import read
    from .limits import LimitError, Limits
    from .model import DiCoNet
    from .settings import Recipe, Settings
    from .solution import Solution
    from .task import Task
    from .tree import PartitionTree

__all__ = [
    "DiCoNet",
    "Elements",
    "LimitError",
    "Limits",
    "PartitionTree",
    "Recipe",
    "Settings",
    "Solution",
    "Task",
    "read",
]

# Exports load on first use, so that `diconet --help` does not wait for torch.
_HOME = {
    "DiCoNet": "model",
    "Elements": "batch",
    "LimitError": "limits",
    "Limits": "limits",
    "PartitionTree": "tree",
    "Recipe": "settings",
    "Settings": "settings",
    "Solution": "solution",
    "Task": "task",
    "read": "io.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
