"""The `diconet` command."""

from .arguments import diconet, main

__all__ = ["diconet", "main"]
