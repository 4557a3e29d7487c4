"""Where a graph is dense, from a few rounds of sums over neighbours."""

import torch
from torch import Tensor

from diconet_geo import nn

#: The rounds after which `clique_masses` is read: a wide dense region, and nearly one clique.
MASS_ROUNDS = (3, 9)
_CORE_ROUNDS = 3
TINY = 1e-12


def clique_masses(edges: nn.Edges, segments: nn.Segments) -> Tensor:
    """Return `[M, 2]`: a unit of mass in each cell, as it drifts to vertices with mass around."""
    mass, found = edges.degree.float().unsqueeze(1), []
    for done in range(1, MASS_ROUNDS[-1] + 1):
        # Counting half of a vertex's own mass keeps it from swinging between two sides.
        mass = mass * (edges.sum(mass) + mass / 2)
        mass = mass / segments.spread(segments.sum(mass) + TINY)
        mass = mass * (mass > TINY)  # subnormal numbers are slow
        if done in MASS_ROUNDS:
            found.append(mass)
    return torch.cat(found, 1)


def core_numbers(edges: nn.Edges) -> Tensor:
    """Return `[M, 1]`: a smooth degree, in which a neighbour counts less if its own is lower."""
    core = edges.degree.float()
    for _ in range(_CORE_ROUNDS):
        support = torch.minimum(core.index_select(0, edges.target), edges.by_source.spread(core))
        core = edges.by_source.sum(support).sqrt()
    return core.unsqueeze(1)
