from .task import Coloring

__all__ = ["Coloring"]
