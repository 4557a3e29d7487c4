from .task import CVRP

__all__ = ["CVRP"]
