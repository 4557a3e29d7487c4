"""Objectives, the training loop and its checkpoints."""

from .evolution import Evolution, ExpectedCost
from .objective import Loss, Objective
from .rollouts import Pairs, Reward

__all__ = ["Evolution", "ExpectedCost", "Loss", "Objective", "Pairs", "Reward"]
