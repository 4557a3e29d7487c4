"""From positions to spins that meet the bounds, for the twin."""

import torch
from torch import Tensor

from .ising import IsingProblem, leaning
from .kernels.shared import ROUNDING, UNSURE
from .segments import positions_of


def rounded(problem: IsingProblem, y: Tensor, is_uneven: Tensor, is_frustrated: Tensor) -> Tensor:
    """Return the spins for positions `y` `[M]`: their signs, as far as the bounds allow.

    Where a pair `is_uneven` `[C]` in its weights, the vertices nearest to the middle rarely add
    up to what is missing. So if its signs miss the bounds, all choices for those are tried.
    So they are where it `is_frustrated` `[C]`, as the last rounds' noise leaves a few astray.
    """
    spin = 2 * (y > 0).float() - 1
    if problem.bounds is None:
        return _enumerated(problem, y, spin, positions_of(is_frustrated))
    held = problem.weight_in_first(spin)
    is_open = is_frustrated | (is_uneven & (held != held.clamp(*problem.bounds)).any(1))
    for weight, bounds in zip(problem.weight.T, problem.bounds.unbind(2)):
        spin = 2 * leaning(y.abs() * spin, weight, problem.segments, bounds).float() - 1
    return _enumerated(problem, y, spin, positions_of(is_open))


def _enumerated(problem: IsingProblem, y: Tensor, spin: Tensor, pairs: Tensor) -> Tensor:
    """Flip the subset of the least sure spins that is nearest to the bounds, and then cheapest."""
    if not len(pairs):
        return spin
    segments, edges, bit = problem.segments, problem.edges, torch.arange(UNSURE, device=y.device)
    is_real = bit < segments.sizes[pairs, None]
    rows = segments.descending(-y.abs())[segments.ptr[pairs, None] + bit * is_real]
    subsets = (torch.arange(1 << UNSURE, device=y.device)[:, None] >> bit & 1).double()
    own = spin[rows].double() * is_real

    slot = torch.full_like(segments.index, -1)
    slot[rows[is_real]] = positions_of(is_real.view(-1))
    first, second = edges.by_source.spread(slot), slot[edges.target]
    inner, between = positions_of((first >= 0) & (second >= 0)), own.new_zeros(own.numel(), UNSURE)
    between[first[inner], second[inner] % UNSURE] = problem.coupling[inner].double()
    between = between.view(-1, UNSURE, UNSURE) * own[:, :, None] * own[:, None, :]
    held = edges.sum(spin.unsqueeze(1), problem.coupling).view(-1) + problem.field
    cost = (own * held[rows]) @ subsets.T - ((subsets @ between) * subsets).sum(2)

    if problem.bounds is not None:
        moved = subsets @ (own[:, :, None] * problem.weight[rows])
        weights = problem.weight_in_first(spin)[pairs, None] - moved
        excess = (weights - weights.clamp(*problem.bounds[:, pairs, None])).abs().sum(2)
        least = excess.amin(1) + ROUNDING * segments.sum(problem.weight[:, 0])[pairs]
        cost = cost.where(excess <= least[:, None], torch.inf)
    flipped = rows[is_real & (subsets[cost.argmin(1)] > 0)]
    return spin.index_copy(0, flipped, -spin[flipped])
