from .task import TSP

__all__ = ["TSP"]
