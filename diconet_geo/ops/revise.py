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
from .nets import PairNets
from .noise import hashed
from .rounding import rounded
from .rounds import positions
from .segments import Segments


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
    terms = graph.groups and graph.groups.arrays, graph.nets and graph.nets.arrays
    job = partial(kernel.revise, graph.arrays, *terms, *inputs, revised, scored, CLOCK)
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
    may_enumerate = (slack == 0) & (graph.groups is None and graph.nets is None)
    is_uneven = may_enumerate & graph.is_uneven
    is_frustrated = may_enumerate & ~graph.is_local & ~is_shaken
    stays_connected = not schedule.fresh and bool(graph.parts.is_connected.any())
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
        choice = torch.stack([pairs.first, pairs.second])
        if graph.nets is not None:
            problem = replace(problem, nets=PairNets.of(graph.nets, part, rows, segments, choice))
        if graph.groups is not None:
            choice = choice - graph.parts.segments.ptr[pairs.instance]
            counts = PairCounts.of(graph.groups, part - offset, rows, segments, choice)
            problem = replace(problem, counts=counts)

        keys = graph.keys(FIRST_SWEEP_STAGE + sweep, rows)
        start = FRESH_SPREAD * hashed(~keys) if schedule.fresh else problem.spin
        start = start * (1 - segments.spread(is_shaken[pairs.instance]) * hashed(~keys).abs())
        state = None if graph.state is None else graph.state.index_select(0, rows)
        timed = schedule._replace(deadline=time.monotonic() + share * left)
        y, rounds = positions(problem, network, timed, start, keys, state)
        scored.index_add_(0, pairs.instance, rounds * segments.sizes)

        spin = rounded(problem, y, is_uneven[pairs.instance], is_frustrated[pairs.instance])
        spin = spin if schedule.fresh else problem.accepted(spin)
        if stays_connected:
            after = graph.piece_counts(_moved(part, rows, segments, pairs, spin))
            is_more = after > graph.piece_counts(part)
            is_split = is_more[pairs.first] | is_more[pairs.second]
            is_split &= graph.parts.is_connected[pairs.instance]
            spin = problem.spin.where(segments.spread(is_split), spin)
        part = _moved(part, rows, segments, pairs, spin)
        if held is not None:
            moved = staying + problem.weight_in_first(spin) - held[pairs.first]
            held.index_add_(0, pairs.first, moved).index_add_(0, pairs.second, -moved)
    return part - offset, scored


def _moved(part: Tensor, rows: Tensor, by_pair: Segments, pairs: PartPairs, spin: Tensor) -> Tensor:
    chosen = by_pair.spread(pairs.first).where(spin > 0, by_pair.spread(pairs.second))
    return part.index_copy(0, rows, chosen)


def _bounds(graph: CostGraph, held: Tensor, pairs: PartPairs, slack: Tensor) -> Tensor:
    """Return `[2, C, L]`: the least and the most that the first parts may weigh.

    Two parts that cannot both meet their bounds share the excess evenly.
    """
    low, high, first, second = graph.parts.low, graph.parts.high, pairs.first, pairs.second
    both, grain = held[first] + held[second], graph.grain[pairs.instance, None]
    least = torch.maximum(low[first], both - high[second]) - slack[pairs.instance, None] * grain
    most = torch.minimum(high[first], both - low[second]) + slack[pairs.instance, None] * grain
    middle, width = (least + most) / 2, grain.minimum(least - most)
    shared = torch.stack([middle - width / 2, middle + width / 2])
    bounds = torch.stack([least, most]).where(least <= most, shared)
    unbounded = torch.stack([-high[first, :1], high[first, :1]])
    return bounds.where(high[first, :1].isfinite(), unbounded)
