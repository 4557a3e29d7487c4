"""The engine, and the path from checked instances to `Solution`s and their figures."""

from .attempts import Job
from .resplit import Resplit

__all__ = ["Job", "Resplit"]
