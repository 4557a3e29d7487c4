"""Labelling an instance that has groups. It is revised as it is, with no coarser levels."""

import math
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from ...core.run import share_of
from ...io import models
from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import FREE, RoundWeights
from .descent import Descent
from .levels import reseeded
from .repair import repaired
from .reviser import Reviser

#: The shipped model for groups.
SHIPPED = Path(__file__).parent / "weights" / "groups"
#: The rounds of the projection, in solving and in training.
_REPAIRS, _TRAINING_REPAIRS = 300, 12
#: Against a deadline, this share of the time is left to the projection.
_REPAIR_SHARE = 0.1
#: Among more than two parts, a pair has at least this many rounds.
_FEWEST_ROUNDS = 24


def counted(
    graph: CostGraph, descent: Descent, rounds: int, cycles: int, deadline: float
) -> Tensor:
    """Return labels `[N]`. Two parts get one run of `rounds`; more share them out over `cycles`."""
    count, never = graph.parts.segments.sizes, torch.zeros_like(graph.is_local)
    parts = graph.instances.spread(count)
    labels = ((graph.noise(0) + 1) / 2 * parts).long().clamp(max=parts - 1)
    if graph.pinned is not None:
        labels = labels.where(graph.pinned == FREE, graph.pinned)
    deadline = share_of(deadline, 1 - _REPAIR_SHARE)
    until = share_of(deadline, 0.5) if bool((count > 2).any()) else deadline
    labels = descent.revise(graph, labels, count == 2, never, until, rounds, fresh=True)
    rounds = max(math.ceil(rounds / max(cycles, 1) ** 2), _FEWEST_ROUNDS)
    for cycle in range(cycles):
        until = share_of(deadline, 1 / (cycles - cycle))
        labels = descent.revise(reseeded(graph, cycle), labels, count > 2, never, until, rounds)
    return repaired(graph, labels, _TRAINING_REPAIRS if descent.run.training else _REPAIRS)


@cache
def shipped_network(device: torch.device) -> RoundWeights:
    """Return the shipped weights, for groups that were found in a model's edge costs."""
    config, tensors = models.load(SHIPPED)
    with torch.inference_mode(False), torch.device("cpu"), torch.random.fork_rng([]):
        network = Reviser(config["settings"]["width"], counts=True).float().requires_grad_(False)
        network.load_state_dict({name: tensors[f"split.{name}"] for name in network.state_dict()})
        return network.to(device).weights()
