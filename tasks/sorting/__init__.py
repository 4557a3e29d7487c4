from .task import Sorting

__all__ = ["Sorting"]
