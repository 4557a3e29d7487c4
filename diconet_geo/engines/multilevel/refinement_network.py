"""The recurrent GNN that refines two-way choices. Its kernel is in the file beside this."""

import math
import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core.networks import HandSet, NeighborMean
from ...ops.segments import Segments, gathered_sum
from ...ops.shared import NOISE_INCREMENT, NOISE_MULTIPLIER, NOISE_UNIT, hashed
from .cost_graph import PairCounts
from .shared import (
    COUNTED,
    LEAST_SLOPE,
    LONGEST_STEP,
    LOOSEST,
    LOUDEST,
    MANY_ROUNDS,
    MOVABLE,
    NEWTON_STEPS,
    PROBES,
    PUSH_KEPT,
    RATES,
    SAID,
    SECOND_THOUGHT,
    SEEN,
    SHARPNESS,
    STATIC,
    STRONGEST_MEAN_FIELD,
    TINY,
    TRAITS,
    USUAL_ROUNDS,
    VIOLATED,
    RoundWeights,
    Schedule,
)
from .two_way import IsingProblem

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


class RefinementNetwork(HandSet):
    """Each vertex has a position in [-1, 1], and moves by what it sees of its neighbours' mean.

    The first layer's last rows bypass the hidden units, and start as the hand-set rule.
    One that `counts` also hears from groups.
    """

    def __init__(self, width: int, counts: bool = False) -> None:
        super().__init__()
        self.width, self.counts, self.pull = width, counts, NeighborMean()
        self.early = nn.Linear(len(SEEN), width + len(SAID), bias=False)
        self.drift = nn.Parameter(torch.zeros_like(self.early.weight))
        self.standing = nn.Linear(len(STATIC) + TRAITS, width, bias=False)
        self.readout = nn.Linear(width, len(SAID), bias=False)
        if counts:
            self.counted = nn.Linear(len(COUNTED), width + len(SAID), bias=False)
            self.counted_drift = nn.Parameter(torch.zeros_like(self.counted.weight))
            self.rate_changes = nn.Parameter(torch.zeros(2, len(RATES)))
        self.hand_set(_INITIAL_SHARE)

    def forward(
        self,
        problem: IsingProblem,
        schedule: Schedule,
        start: Tensor,
        keys: Tensor,
        state: Tensor | None,
    ) -> tuple[Tensor, int]:
        """Return the positions `[M]` from `start` on, not yet clipped, and the rounds made.

        `state` holds any pooled embeddings of the vertices, and `keys` `[M]` seed the noise.
        """
        network, width = self.weights(), self.width
        edges, coupling, field = problem.edges, problem.coupling, problem.field
        multipliers, at_stake = None, 0 * field
        if problem.counts is not None:
            multipliers = Multipliers(problem.counts, problem.spin, network.rates)
            at_stake = multipliers.mean_square()
        degree = problem.total_of(coupling.abs()) + field.abs() + at_stake.sqrt()
        if (nets := problem.nets) is not None:
            stake = nets.worth.amax(1)
            of_nets, at_stake = nets.totals(torch.stack([stake, stake.square()], 1), len(field)).T
            degree = degree + of_nets
        # A mean weighted by the couplings, scaled so that random neighbours pull with strength 1.
        scale = (problem.total_of(coupling.square()) + field.square() + at_stake + TINY).rsqrt()
        damping = _MeanFieldDamping.of(problem, scale)
        field = field if damping is None else field - damping.field
        outside = torch.stack([field * scale, field * scale, 0 * field])
        static = network.static[:, : len(STATIC)] @ _static(problem, scale, degree, schedule)
        velocity = memory = push = 0 * start
        if state is not None:
            static = static.addmm(network.static[:, len(STATIC) :], state[:, PROBES:].T)
            # A probe is alike across a well-connected region, which can then move as one.
            memory = state[:, 0].tanh()
        static = torch.constant_pad_nd(static, (0, 0, 0, len(SAID)))
        loads = () if problem.bounds is None else zip(problem.weight.T, problem.bounds.unbind(2))
        balances = [_Balance(problem.segments, weight, bounds, degree) for weight, bounds in loads]

        x, one, generator = start, torch.ones_like(start), (hashed(keys) / NOISE_UNIT).int()
        turn, rounds, progress, began = 0, schedule.rounds, 0.0, time.monotonic()
        while turn < rounds:
            progress += (1 - progress) / (rounds - turn)
            sign = one.copysign(x)
            shown = torch.stack([x, sign, memory], 1)
            pulls = self.pull.total(shown, edges, coupling)
            if nets is not None:
                pulls[:, :2] = nets.pulls(shown[:, :2])
            if damping is not None:
                pulls = damping.softened(pulls, shown)
            pulls = torch.addcmul(outside, pulls.T, scale)
            seen = torch.stack([x, velocity, memory, *pulls, push, sign]) * sign
            weights = network.early.add(network.drift, alpha=progress)
            layer = static.addmm(weights[: len(static)], seen)
            if multipliers is not None:
                counted = multipliers.seen(sign, scale, seen[SEEN.index("pull of signs")], progress)
                layer = layer.addmm(weights[len(static) :], counted)
            move, memory, shake = layer[width:].addmm(network.readout, layer[:width].relu())
            generator = generator.mul(NOISE_MULTIPLIER).add_(NOISE_INCREMENT)
            y = x.addcmul(move, sign).addcmul(shake, generator.float(), value=NOISE_UNIT)
            for number, balance in enumerate(balances):
                own = balance.push(y)
                y, push = y + own, push + own if number else own
            moved = y.clamp(-1, 1)
            x, velocity, memory, turn = moved, moved - x, memory.clamp(-1, 1) * sign, turn + 1
            if schedule.deadline < math.inf and turn < rounds:
                now = time.monotonic()
                affordable = (schedule.deadline - now) * turn / (now - began + TINY)
                rounds = turn + int(min(max(affordable, 1), schedule.rounds - turn))
        return y, turn

    def weights(self) -> RoundWeights:
        """Return the weights as the kernel takes them."""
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


class Multipliers:
    """A group's multiplier rises while it is violated, and otherwise decays to its rest."""

    def __init__(self, counts: PairCounts, spin: Tensor, rates: Tensor) -> None:
        self.counts, self.spin, self.count = counts, spin, counts.count.float()
        self.rise, self.fade, self.decay, self.rest = rates[counts.is_hard.long()].T
        self.multiplier, self.size = torch.ones_like(self.count), counts.shift.abs().float()
        self.slot = counts.group + len(self.count) * (counts.shift < 0)
        self.least, self.most = counts.least.float()[:, None], counts.most.float()[:, None]
        self.steps = self.count.new_tensor([0, 1, -1, 2, -2])

    def mean_square(self) -> Tensor:
        """Return `[M]`: the mean square of what is at stake in each of a vertex's groups."""
        counts = self.counts
        stakes = (self.size * counts.price[counts.group]).square()
        total, number = counts.by_row.sum(torch.stack([stakes, (self.size > 0).float()], 1)).T
        return total / number.clamp(min=1)

    def seen(self, sign: Tensor, scale: Tensor, held: Tensor, progress: float) -> Tensor:
        """Return `[len(COUNTED), M]`. `held` is what a flip costs apart from the groups."""
        self.count, self.spin = self.counts.moved(self.count, self.spin, sign), sign
        near = self.count[:, None] + self.steps
        missed = (near - near.clamp(self.least, self.most)).abs()
        rise = self.rise * (1 - self.fade * progress).clamp(min=0) * (missed[:, 0] > VIOLATED)
        self.multiplier = self.multiplier.lerp(self.rest, self.decay.clamp(max=1)) + rise
        steps = torch.cat([missed[:, 1:3] - missed[:, :1], missed[:, 3:] - missed[:, 1:3]], 1)
        told = steps * (self.multiplier * self.counts.price)[:, None]
        told = torch.cat([told, told.view(-1, 2, 2).flip(2).view(-1, 4)])
        heard = gathered_sum(told, self.slot, self.counts.by_row.ptr, self.size).T * scale
        # The first of each two columns is a step towards the first part.
        heard = heard.where(sign < 0, heard.view(2, 2, -1).flip(1).reshape(4, -1))
        net = held + heard[0]
        others = (heard[1:] * SECOND_THOUGHT).clamp(-1, 1)
        nets = net.clamp(-1, 1), (net * SHARPNESS).clamp(-1, 1), net.clamp(-LOUDEST, LOUDEST)
        flip, one = heard[0].clamp(-LOUDEST, LOUDEST), torch.ones_like(net)
        return torch.stack([flip, *others, *nets, one])


def _static(problem: IsingProblem, scale: Tensor, degree: Tensor, schedule: Schedule) -> Tensor:
    """Return `[len(STATIC), M]`."""
    segments = problem.segments
    sizes = torch.stack([problem.weight[:, 0].float(), degree], 1)
    sizes = sizes / segments.spread(segments.mean(sizes) + TINY)
    weight, relative_degree = ((sizes - 1) / (sizes + 1)).T
    length = min(schedule.rounds, MANY_ROUNDS)
    features = {
        "evenness": 2 / (scale * degree).clamp(min=1) - 1,
        "weight": 2 * weight,
        "degree": 2 * relative_degree,
        "is fresh": torch.full_like(degree, float(schedule.fresh)),
        "length": torch.full_like(degree, (length - USUAL_ROUNDS) / (length + USUAL_ROUNDS)),
        "smallness": segments.spread((4 * segments.sizes.float().rsqrt()).clamp(max=1)),
    }
    return torch.stack([features[name] for name in STATIC])


@dataclass(frozen=True)
class _MeanFieldDamping:
    """In a dense repelling graph all vertices flee their mean at once, and swing for ever.

    So the pull of that mean is capped. `share` `[M, 1]` weighs it, and `relief` takes it off.
    So much of the `field` `[M]` as balanced that pull goes with it.
    """

    segments: Segments
    share: Tensor
    relief: Tensor
    field: Tensor

    @classmethod
    def of(cls, problem: IsingProblem, scale: Tensor) -> "_MeanFieldDamping | None":
        segments, degree = problem.segments, problem.total_of(problem.coupling.abs())
        total = segments.sum(degree) + TINY
        share = degree / segments.spread(total)
        repulsion = -segments.sum(problem.total_of(problem.coupling)) / total
        strength = repulsion * segments.sum(share * degree * scale)
        excess = 1 - STRONGEST_MEAN_FIELD / strength.clamp(min=STRONGEST_MEAN_FIELD)
        if not bool((excess > 0).any()):
            return None
        relief = degree * segments.spread(excess * repulsion)
        level = (segments.sum(problem.field) / (repulsion * total).clamp(min=TINY)).clamp(-1, 1)
        return cls(segments, share[:, None], relief[:, None], relief * segments.spread(level))

    def softened(self, pulls: Tensor, shown: Tensor) -> Tensor:
        mean = self.segments.sum(self.share * shown)
        return pulls.addcmul(self.relief, self.segments.spread(mean))


class _Balance:
    """Projects positions onto the bounds, by pushing all of a pair's vertices one way."""

    def __init__(self, segments: Segments, weight: Tensor, bounds: Tensor, degree: Tensor) -> None:
        self.segments, total = segments, segments.sum(weight) + TINY
        self.share = (weight / segments.spread(total)).float()
        self.low, self.high = (2 * bounds / total - 1).clamp(-1, 1).float()
        # A heavy vertex that is loosely held restores most balance for least cost.
        degree = degree / segments.spread(segments.mean(degree) + TINY)
        self.reach = self.share * segments.spread(segments.sizes) / degree.clamp(min=LOOSEST)
        self.leverage = self.share * self.reach
        self.price = torch.zeros_like(self.low)

    def push(self, y: Tensor) -> Tensor:
        """Return what to add to `y` `[M]`."""
        segments, price = self.segments, self.price * PUSH_KEPT
        slope = self._total(self.leverage * (y.abs() < MOVABLE)) + LEAST_SLOPE
        for _ in range(NEWTON_STEPS):
            pushed = y.addcmul(segments.spread(price), self.reach)
            mean = self._total(self.share * pushed.clamp(-1, 1))
            step = (mean - mean.clamp(self.low, self.high)) / slope
            price = price - step.clamp(-LONGEST_STEP, LONGEST_STEP)
        self.price = price
        return segments.spread(price) * self.reach

    def _total(self, x: Tensor) -> Tensor:
        return self.segments.sum(x.unsqueeze(1)).view(-1)
