from .task import ConvexHull

__all__ = ["ConvexHull"]
