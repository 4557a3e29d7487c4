"""Objectives, the training loop and its checkpoints."""

from .objective import Loss, Objective
from .rollouts import Pairs, Reward

__all__ = ["Loss", "Objective", "Pairs", "Reward"]
