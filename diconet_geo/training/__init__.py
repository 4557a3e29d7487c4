"""Objectives, the training loop and its checkpoints."""

from .evolution import Evolution
from .objective import Loss, Objective
from .rollouts import Pairs, Reward

__all__ = ["Evolution", "Loss", "Objective", "Pairs", "Reward"]
