"""The recurrent GNN that revises two-way choices."""

import torch
from torch import Tensor, nn

from ...ops.kernels.shared import COUNTED, RATES, SAID, SEEN, STATIC, TRAITS, RoundWeights

#: The hand-set rule, a noisy form of simulated bifurcation: a particle with inertia, which its
#: neighbours pull and a fading spring draws to the middle. Each weight is given at the first round
#: and at the last.
_HAND_SET = {
    ("velocity", "velocity"): (0.9, 0.9),
    ("velocity", "pull"): (0.3, 0.3),
    ("velocity", "position"): (-0.5, 0.0),
    ("noise", "one"): (0.3, 0.0),
}
#: With groups, a particle moves by the net cost of its flip, as in clause weighting.
_HAND_SET_FOR_GROUPS = {("velocity", "velocity"): (0.6, 0.6), ("noise", "one"): (0.6, 0.0)}
_HAND_SET_COUNTED = {("velocity", "net"): (0.3, 0.3)}
_SOFT_RATES, _HARD_RATES = (0.15, 1.0, 0.05, 1.0), (0.1, 0.5, 0.02, 1.0)
#: The rates are learnt as logarithms, and move this many times as fast as other weights.
_RATE_GAIN = 4
_INITIAL_SHARE = 0.1


class Reviser(nn.Module):
    """Each vertex has a position in [-1, 1], and moves by what it sees of its neighbours' mean.

    The first layer's last rows bypass the hidden units, and start as the hand-set rule.
    One that `counts` also hears from groups. `ops.revise` runs it.
    """

    def __init__(self, width: int, counts: bool = False) -> None:
        super().__init__()
        self.width, self.counts = width, counts
        self.early = nn.Linear(len(SEEN), width + len(SAID), bias=False)
        self.drift = nn.Parameter(torch.zeros_like(self.early.weight))
        self.standing = nn.Linear(len(STATIC) + TRAITS, width, bias=False)
        self.readout = nn.Linear(width, len(SAID), bias=False)
        if counts:
            self.counted = nn.Linear(len(COUNTED), width + len(SAID), bias=False)
            self.counted_drift = nn.Parameter(torch.zeros_like(self.counted.weight))
            self.rate_changes = nn.Parameter(torch.zeros(2, len(RATES)))
        self.hand_set(_INITIAL_SHARE)

    def weights(self) -> RoundWeights:
        early: Tensor = self.early.weight
        drift: Tensor = self.drift
        rates = early.new_zeros(0, len(RATES))
        if self.counts:
            early = torch.cat([early, self.counted.weight])
            drift = torch.cat([drift, self.counted_drift])
            usual = early.new_tensor([_SOFT_RATES, _HARD_RATES])
            rates = usual * (_RATE_GAIN * self.rate_changes).exp()
        return RoundWeights(early, drift, self.standing.weight, self.readout.weight, rates)

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        self.readout.weight.mul_(share)
        rule = _HAND_SET_FOR_GROUPS if self.counts else _HAND_SET
        layers = [(SEEN, self.early.weight, self.drift, rule)]
        if self.counts:
            layers.append((COUNTED, self.counted.weight, self.counted_drift, _HAND_SET_COUNTED))
            self.rate_changes.zero_()
        for inputs, early, drift, weights in layers:
            early[self.width :] = drift[self.width :] = 0
            for (said, seen), (first, last) in weights.items():
                at = self.width + SAID.index(said), inputs.index(seen)
                early[at], drift[at] = first, last - first
