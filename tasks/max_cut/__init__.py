from .task import MaxCut

__all__ = ["MaxCut"]
