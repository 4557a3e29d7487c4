from .task import Communities

__all__ = ["Communities"]
