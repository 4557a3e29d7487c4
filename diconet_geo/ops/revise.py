"""Revising one level: pairs of parts decide afresh on the vertices near their border."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .cost_graph import CostGraph
from .dispatch import arrays, runs_kernels, side_by_side
from .ising import IsingProblem
from .kernels.shared import (
    FIRST_SWEEP_STAGE,
    FRESH_SPREAD,
    SMALL_GRAPH,
    RoundWeights,
    Schedule,
)
from .meetings import Meetings, PartPairs
from .memberships import PairCounts
from .noise import hashed
from .rounds import positions


def revise(
    graph: CostGraph,
    network: RoundWeights,
    schedule: Schedule,
    labels: Tensor,
    active: Tensor,
    slack: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the labels `[N]` after one cycle through the pairs of the `active` `[B]` instances.

    `slack` `[B]` is room beyond the bounds, in mean vertex weights. Also returns how many scores
    were computed for each instance.
    """
    if not runs_kernels(graph.cost):
        return _twin(graph, network, schedule, labels, active, slack)
    from .kernels import revise as kernel
    from .kernels.basics import CLOCK

    revised, scored = labels.numpy().copy(), np.zeros(graph.instances.count, np.int64)
    inputs = RoundWeights(*arrays(*network)), schedule, *arrays(active, slack)
    groups = None if graph.groups is None else graph.groups.arrays
    job = partial(kernel.revise, graph.arrays, groups, *inputs, revised, scored, CLOCK)
    side_by_side(job, graph.work * schedule.rounds)
    return torch.from_numpy(revised), torch.from_numpy(scored)


def _twin(
    graph: CostGraph,
    network: RoundWeights,
    schedule: Schedule,
    labels: Tensor,
    active: Tensor,
    slack: Tensor,
) -> tuple[Tensor, Tensor]:
    part, scored = graph.part_of(labels), torch.zeros_like(graph.salt)
    offset = part - labels
    is_whole = ~graph.is_local | (graph.instances.sizes <= SMALL_GRAPH) | schedule.fresh
    # Among many parts a pair has few vertices, and two that repel would flip in step for ever.
    is_shaken = ~graph.is_local & (graph.parts.segments.sizes > 2)
    held = graph.part_weights(labels) if bool(graph.parts.is_bounded.any()) else None
    meetings = Meetings(graph, part, active, is_whole)
    for sweep, (met, share) in enumerate(meetings.sweeps()):
        if (left := schedule.deadline - time.monotonic()) <= 0:
            break
        pairs, (rows, segments) = meetings.pairs(met), meetings.band(met, part, schedule.band)
        if not len(rows):
            continue
        problem = IsingProblem.of(graph, part, pairs, rows, segments)
        if held is not None:
            staying = held[pairs.first] - problem.weight_in_first(problem.spin)
            problem = replace(problem, bounds=_bounds(graph, held, pairs, slack) - staying)
        if graph.groups is not None:
            choice = (
                torch.stack([pairs.first, pairs.second]) - graph.parts.segments.ptr[pairs.instance]
            )
            counts = PairCounts.of(graph.groups, part - offset, rows, segments, choice)
            problem = replace(problem, counts=counts)

        keys = graph.keys(FIRST_SWEEP_STAGE + sweep, rows)
        start = FRESH_SPREAD * hashed(~keys) if schedule.fresh else problem.spin
        start = start * (1 - segments.spread(is_shaken[pairs.instance]) * hashed(~keys).abs())
        state = None if graph.state is None else graph.state.index_select(0, rows)
        timed = schedule._replace(deadline=time.monotonic() + share * left)
        y, rounds = positions(problem, network, timed, start, keys, state)
        scored.index_add_(0, pairs.instance, rounds * segments.sizes)

        spin = problem.rounded(y) if schedule.fresh else problem.accepted(problem.rounded(y))
        part[rows] = segments.spread(pairs.first).where(spin > 0, segments.spread(pairs.second))
        if held is not None:
            moved = staying + problem.weight_in_first(spin) - held[pairs.first]
            held.index_add_(0, pairs.first, moved).index_add_(0, pairs.second, -moved)
    return part - offset, scored


def _bounds(graph: CostGraph, held: Tensor, pairs: PartPairs, slack: Tensor) -> Tensor:
    """Return `[2, C]`: the least and the most that the first parts may weigh.

    Two parts that cannot both meet their bounds share the excess evenly.
    """
    low, high, first, second = graph.parts.low, graph.parts.high, pairs.first, pairs.second
    both, grain = held[first] + held[second], graph.grain[pairs.instance]
    least = torch.maximum(low[first], both - high[second]) - slack[pairs.instance] * grain
    most = torch.minimum(high[first], both - low[second]) + slack[pairs.instance] * grain
    middle, clash = (least + most) / 2, least > most
    bounds = torch.stack([least, most])
    bounds = bounds.where(~clash, torch.stack([middle - grain / 2, middle + grain / 2]))
    unbounded = torch.stack([-high[first], high[first]])
    return bounds.where(high[first].isfinite(), unbounded)
