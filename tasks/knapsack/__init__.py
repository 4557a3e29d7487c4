from .task import Knapsack

__all__ = ["Knapsack"]
