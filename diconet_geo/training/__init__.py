"""Objectives, the training loop and its checkpoints."""

from .objectives import Evolution, Loss, Objective, Pairs, Reward

__all__ = ["Evolution", "Loss", "Objective", "Pairs", "Reward"]
