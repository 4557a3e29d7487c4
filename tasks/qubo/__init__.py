from typing import Any

from .task import QUBO

__all__ = ["QUBO"]


def __getattr__(name: str) -> Any:
    if name != "DiCoNetSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .sampler import DiCoNetSampler  # it needs the extra `dimod`

    return DiCoNetSampler
