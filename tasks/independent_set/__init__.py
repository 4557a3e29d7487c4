from .task import IndependentSet

__all__ = ["IndependentSet"]
