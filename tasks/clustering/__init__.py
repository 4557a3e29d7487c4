from .task import Clustering

__all__ = ["Clustering"]
