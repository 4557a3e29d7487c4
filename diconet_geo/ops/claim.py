"""Growing one heavy independent set: a small network raises and lowers each candidate's claim."""

import numpy as np
import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels, side_by_side
from .edges import Edges
from .kernels import shared_sets as shared
from .kernels.shared_sets import Weights
from .noise import hashed
from .perceptron import for_kernel, outputs
from .segments import Segments, positions_of


def claim(
    edges: Edges, instances: Segments, weights: Weights, weight: Tensor, rounds: int, salt: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a mask `[N]` of a maximal independent set, and the number `[B]` of scores computed.

    A candidate joins once it is sure of its claim and outbids its rivals, which are then excluded.
    After `rounds` it need not be sure. `weight` `[N]` is float32, from 1e-12 to 1.
    """
    if not runs_kernels(weight):
        return _twin(edges, instances, weights, weight, rounds, salt)
    from .kernels import claim as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, salts, heavy = arrays(edges.by_source.ptr, edges.target, salt, weight)
    taken, computed = np.zeros(instances.total, bool), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = rounds, salts[each], heavy[first:end], taken[first:end]
            computed[each] = kernel.claim(first_edge, target, first, end, layers, *own)

    side_by_side(job, work * rounds)
    return torch.from_numpy(taken), torch.from_numpy(computed)


def fixed_features(edges: Edges, weight: Tensor) -> Tensor:
    """Return `[N, 2]`: "few neighbours" and "share of the weight around"."""
    share = weight / (weight + edges.sum(weight.unsqueeze(1))[:, 0])
    return torch.stack([(edges.degree + 1).float().rsqrt(), share], 1)


def _twin(
    edges: Edges, instances: Segments, weights: Weights, weight: Tensor, rounds: int, salt: Tensor
) -> tuple[Tensor, Tensor]:
    key, fixed = instances.ranges(salt), fixed_features(edges, weight)
    rows = torch.arange(instances.total, device=salt.device)
    taken, computed = torch.zeros_like(rows, dtype=torch.bool), torch.zeros_like(rows)
    own = _claimed(fixed[:, 1] * (1 + shared.FIRST_NOISE * hashed(key)))
    bid, memory, time = own * weight, torch.zeros_like(own), 0
    while len(rows):
        rivals = edges.sum(bid.unsqueeze(1))[:, 0]
        best = edges.by_source.max(bid.index_select(0, edges.target)).clamp_(min=0)
        is_sure = (best == 0) | (own >= shared.SURE_CLAIM) | (time >= rounds)
        joins, time = is_sure & (bid > best), time + 1
        features = [
            2 * own - 1,
            2 * own / (own + shared.SMALL_CLAIM) - 1,
            4 * rivals / (rivals + weight) - 2,
            4 * best / (best + weight) - 1,
            memory,
            *fixed.T,
            torch.full_like(own, 2 * min(time / rounds, 1) - 1),
        ]
        said = outputs(weights, torch.stack(features, 1)).nan_to_num_(-1).clamp_(-1, 1)
        own, memory = (
            _claimed(own + own * (1 - own) * said[:, shared.GROWTH]),
            said[:, shared.MEMORY],
        )
        bid = own * weight
        if time > rounds:
            noise = min(shared.LATE_NOISE * (time - rounds), 0.5)
            bid = bid * (1 + noise * hashed(key[rows] + (time << 32)))
        taken[rows] = joins
        computed.index_add_(0, rows, (~joins).long())
        rest = positions_of(~joins & (edges.sum(joins.float().unsqueeze(1))[:, 0] == 0))
        if len(rest) < len(rows):
            columns = rows, own, memory, bid, weight, fixed
            rows, own, memory, bid, weight, fixed = (each[rest] for each in columns)
            edges = edges.among(rest)
    return taken, instances.sum(computed)


def _claimed(value: Tensor) -> Tensor:
    return value.clamp(shared.LEAST_CLAIM, 1 - shared.LEAST_CLAIM)
