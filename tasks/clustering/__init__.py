from .estimator import DiCoNetClustering
from .task import Clustering

__all__ = ["Clustering", "DiCoNetClustering"]
