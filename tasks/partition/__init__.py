from .task import Partition

__all__ = ["Partition"]
