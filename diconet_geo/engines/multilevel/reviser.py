"""The recurrent GNN that revises two-way choices."""

import torch
from torch import nn

from ...ops.kernels.shared import SAID, SEEN, STATIC, TRAITS, RoundWeights

#: The hand-set rule, a noisy form of simulated bifurcation: a particle with inertia, which its
#: neighbours pull and a fading spring draws to the middle. Each weight is given at the first round
#: and at the last.
_HAND_SET = {
    ("velocity", "velocity"): (0.9, 0.9),
    ("velocity", "pull"): (0.3, 0.3),
    ("velocity", "position"): (-0.5, 0.0),
    ("noise", "one"): (0.3, 0.0),
}
_INITIAL_SHARE = 0.1


class Reviser(nn.Module):
    """Each vertex has a position in [-1, 1], and moves by what it sees of its neighbours' mean.

    The first layer's last rows bypass the hidden units, and start as the hand-set rule.
    `ops.revise` runs it.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.early = nn.Linear(len(SEEN), width + len(SAID), bias=False)
        self.drift = nn.Parameter(torch.zeros_like(self.early.weight))
        self.standing = nn.Linear(len(STATIC) + TRAITS, width, bias=False)
        self.readout = nn.Linear(width, len(SAID), bias=False)
        self.hand_set(_INITIAL_SHARE)

    def weights(self) -> RoundWeights:
        return RoundWeights(
            self.early.weight, self.drift, self.standing.weight, self.readout.weight
        )

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        self.readout.weight.mul_(share)
        self.early.weight[self.width :] = self.drift[self.width :] = 0
        for (said, seen), (first, last) in _HAND_SET.items():
            at = self.width + SAID.index(said), SEEN.index(seen)
            self.early.weight[at], self.drift[at] = first, last - first
