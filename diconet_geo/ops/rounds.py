"""The rounds of the recurrent GNN on two-way choices, for the twin."""

import math
import time
from dataclasses import dataclass

import torch
from torch import Tensor

from .ising import IsingProblem
from .kernels.shared import (
    LEAST_SLOPE,
    LONGEST_STEP,
    LOOSEST,
    MANY_ROUNDS,
    MOVABLE,
    NEWTON_STEPS,
    NOISE_INCREMENT,
    NOISE_MULTIPLIER,
    NOISE_UNIT,
    PROBES,
    PUSH_KEPT,
    SAID,
    SEEN,
    STATIC,
    STRONGEST_MEAN_FIELD,
    TINY,
    USUAL_ROUNDS,
    RoundWeights,
    Schedule,
)
from .multipliers import Multipliers
from .noise import hashed
from .segments import Segments


def positions(
    problem: IsingProblem,
    network: RoundWeights,
    schedule: Schedule,
    start: Tensor,
    keys: Tensor,
    state: Tensor | None,
) -> tuple[Tensor, int]:
    """Return the positions `[M]` from `start` on, before they are clipped, and the rounds made.

    `state` holds any pooled embeddings of the vertices, and `keys` `[M]` seed the rounds' noise.
    """
    edges, coupling, field, width = (
        problem.edges,
        problem.coupling,
        problem.field,
        len(network.static),
    )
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
        pulls = edges.sum(shown, coupling)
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
