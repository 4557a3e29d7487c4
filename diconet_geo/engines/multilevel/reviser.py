"""The recurrent GNN that revises two-way choices."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from ...ops.noise import hashed
from ...ops.segments import Segments
from .choices import Choices
from .link_network import PROBES, TRAITS

#: What a vertex sees in each round, times its own sign, which makes the two parts symmetric.
_SEEN = ("position", "velocity", "memory", "pull", "pull of signs", "pull of memory", "push", "one")
_SAID = ("velocity", "memory", "noise")
#: What stays fixed through the rounds, besides the traits of the vertex's subtree.
_STANDING = ("evenness", "weight", "degree", "is fresh", "length", "smallness")
#: The hand-set rule: a particle with inertia, which its neighbours pull and a fading spring
#: draws to the middle. Each weight is given at the first round and at the last.
_HAND_SET = {
    ("velocity", "velocity"): (0.9, 0.9),
    ("velocity", "pull"): (0.3, 0.3),
    ("velocity", "position"): (-0.5, 0.0),
    ("noise", "one"): (0.3, 0.0),
}
_INITIAL_SHARE = 0.1
_STRONGEST_CROWD = 4.0
_TINY = 1e-12
_NOISE_TABLE = 2**16
#: Rounds count as few or many against the first; the network cannot tell more than the second.
_USUAL_ROUNDS, _MANY_ROUNDS = 12, 24
#: Newton's steps on the push that restores balance; the share of it kept for the next round;
#: the longest step; and how far out a position still counts as movable.
_NEWTON_STEPS, _PUSH_KEPT, _LONGEST_STEP, _MOVABLE = 2, 0.5, 0.5, 1.3


@dataclass(frozen=True)
class Spell:
    """A number of `rounds`; `fresh` ones start from noise."""

    rounds: int
    fresh: bool = False


class Reviser(nn.Module):
    """Each vertex has a position in [-1, 1], and moves by what it sees of its neighbours' mean.

    The first layer's weights go linearly from the first round's to the last's. Its last rows
    bypass the hidden units, and start as the hand-set rule.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.early = nn.Linear(len(_SEEN), width + len(_SAID), bias=False)
        self.drift = nn.Parameter(torch.zeros_like(self.early.weight))
        self.standing = nn.Linear(len(_STANDING) + TRAITS, width, bias=False)
        self.readout = nn.Linear(width, len(_SAID), bias=False)
        self.hand_set(_INITIAL_SHARE)

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        self.readout.weight.mul_(share)
        self.early.weight[self.width :] = self.drift[self.width :] = 0
        for (said, seen), (first, last) in _HAND_SET.items():
            at = self.width + _SAID.index(said), _SEEN.index(seen)
            self.early.weight[at], self.drift[at] = first, last - first

    def forward(
        self, choices: Choices, start: Tensor, state: Tensor, keys: Tensor, spell: Spell
    ) -> Tensor:
        """Return the positions `[M]` after a `spell` from `start`, before they are clipped.

        `state` holds the vertices' pooled embeddings, and `keys` `[M]` seed the rounds' noise.
        """
        rounds = spell.rounds
        probe, traits = state[:, 0], state[:, PROBES:]
        edges, coupling, field = choices.edges, choices.coupling, choices.field
        # A mean weighted by the couplings, scaled so that random neighbours pull with strength 1.
        scale = (choices.total_of(coupling.square()) + field.square() + _TINY).rsqrt()
        outside = torch.stack([field * scale, field * scale, 0 * field])
        standing = self.standing.weight @ _standing(choices, scale, traits, spell)
        standing = torch.constant_pad_nd(standing, (0, 0, 0, len(_SAID)))
        times = torch.arange(1, rounds + 1, device=start.device).view(-1, 1, 1) / rounds
        balance = _Balance(choices) if choices.bounds is not None else None
        crowd = _Crowd.of(choices, scale)
        table = _noise_table(start.device, rounds)
        offset = ((hashed(keys) + 1) * (_NOISE_TABLE // 2)).long()

        x, one = start, torch.ones_like(start)
        # A probe is alike across a well-connected region, which can then move as one.
        velocity, memory, push = 0 * start, probe.tanh(), 0 * start
        for turn, weight in enumerate(self.early.weight + times.float() * self.drift):
            sign = one.copysign(x)
            shown = torch.stack([x, sign, memory], 1)
            pulls = edges.sum(shown, coupling)
            if crowd is not None:
                pulls = crowd.softened(pulls, shown)
            pulls = torch.addcmul(outside, pulls.T, scale)
            seen = torch.stack([x, velocity, memory, *pulls, push, sign]) * sign
            layer = standing.addmm(weight, seen)
            said = layer[self.width :].addmm(self.readout.weight, layer[: self.width].relu())
            step, memory, noise = said
            y = x.addcmul(step, sign).addcmul(noise, table[turn:].index_select(0, offset))
            if balance is not None:
                push = balance.push(y)
                y = y + push
            moved = y.clamp(-1, 1)
            x, velocity, memory = moved, moved - x, memory.clamp(-1, 1) * sign
        return y


@dataclass(frozen=True)
class _Crowd:
    """In a dense repelling graph all vertices flee their mean at once, and swing for ever.

    So the pull of that mean is capped. `share` `[M, 1]` weighs it, and `relief` takes it off.
    """

    segments: Segments
    share: Tensor
    relief: Tensor

    @classmethod
    def of(cls, choices: Choices, scale: Tensor) -> "_Crowd | None":
        segments, degree = choices.segments, choices.total_of(choices.coupling.abs())
        share = degree / segments.spread(segments.sum(degree) + _TINY)
        repulsion = -segments.sum(choices.total_of(choices.coupling)) / (
            segments.sum(degree) + _TINY
        )
        strength = repulsion * segments.sum(share * degree * scale)
        excess = 1 - _STRONGEST_CROWD / strength.clamp(min=_STRONGEST_CROWD)
        if not bool((excess > 0).any()):
            return None
        return cls(
            segments, share[:, None], (degree * segments.spread(excess * repulsion))[:, None]
        )

    def softened(self, pulls: Tensor, shown: Tensor) -> Tensor:
        mean = self.segments.sum(self.share * shown)
        return pulls.addcmul(self.relief, self.segments.spread(mean))


class _Balance:
    """Projects positions onto the bounds, by pushing all of a pair's vertices one way."""

    def __init__(self, choices: Choices) -> None:
        assert choices.bounds is not None
        self.segments = segments = choices.segments
        total = segments.sum(choices.weight) + _TINY
        self.share = (choices.weight / segments.spread(total)).float()
        self.low, self.high = (2 * choices.bounds / total - 1).clamp(-1, 1).float()
        # A heavy vertex that is loosely held restores most balance for least cost.
        degree = choices.degree / segments.spread(segments.mean(choices.degree) + _TINY)
        self.reach = self.share * segments.spread(segments.sizes) / degree.clamp(min=0.2)
        self.leverage = self.share * self.reach
        self.price = torch.zeros_like(self.low)

    def push(self, y: Tensor) -> Tensor:
        """Return what to add to `y` `[M]`."""
        segments, price = self.segments, self.price * _PUSH_KEPT
        slope = self._total(self.leverage * (y.abs() < _MOVABLE)) + 1e-3
        for _ in range(_NEWTON_STEPS):
            pushed = y.addcmul(segments.spread(price), self.reach)
            mean = self._total(self.share * pushed.clamp(-1, 1))
            step = (mean - mean.clamp(self.low, self.high)) / slope
            price = price - step.clamp(-_LONGEST_STEP, _LONGEST_STEP)
        self.price = price
        return segments.spread(price) * self.reach

    def _total(self, x: Tensor) -> Tensor:
        return self.segments.sum(x.unsqueeze(1)).view(-1)


def _standing(choices: Choices, scale: Tensor, traits: Tensor, spell: Spell) -> Tensor:
    """Return `[len(_STANDING) + TRAITS, M]`."""
    segments, degree = choices.segments, choices.degree + _TINY
    sizes = torch.stack([choices.weight.float(), degree], 1)
    sizes = sizes / segments.spread(segments.mean(sizes) + _TINY)
    weight, relative_degree = ((sizes - 1) / (sizes + 1)).T
    length = min(spell.rounds, _MANY_ROUNDS)
    features = {
        "evenness": 2 / (scale * degree).clamp(min=1) - 1,
        "weight": 2 * weight,
        "degree": 2 * relative_degree,
        "is fresh": torch.full_like(degree, float(spell.fresh)),
        "length": torch.full_like(degree, (length - _USUAL_ROUNDS) / (length + _USUAL_ROUNDS)),
        "smallness": segments.spread((4 * segments.sizes.float().rsqrt()).clamp(max=1)),
    }
    return torch.cat([torch.stack([features[name] for name in _STANDING]), traits.T])


@cache
def _noise_table(device: torch.device, rounds: int) -> Tensor:
    """Each vertex reads its noise from a place of its own: hashing in every round is slower."""
    with torch.inference_mode(False):
        return hashed(torch.arange(_NOISE_TABLE + rounds, device=device) + _NOISE_TABLE**2)
