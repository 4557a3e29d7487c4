"""Growing full independent sets further: a small network lets a vertex in, and others give way."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels, side_by_side
from .edges import Edges
from .kernels import shared_sets as shared
from .kernels.shared_sets import OUT, Weights
from .noise import hashed
from .perceptron import for_kernel, outputs
from .segments import Segments


class Walk(NamedTuple):
    """Where the moves of `B` instances have led.

    Attributes:
        last, best: `[N]`, the labels in the end, and the latest with least weight out.
        cost: `[B]`, the mean over the steps of the least weight out, and a little of the present.
        computed: `[B]`, the number of scores.
    """

    last: Tensor
    best: Tensor
    cost: Tensor
    computed: Tensor


def exchange(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    labels: Tensor,
    sets: Tensor,
    steps: int,
    salt: Tensor,
    weight: Tensor | None = None,
) -> Walk:
    """Make up to `steps` moves in each instance, until no vertex is `OUT`.

    `labels` `[N]` gives `sets` `[B]` independent sets; an instance with none stands still. A move
    puts a vertex that is out into a set, and evicts its neighbours there. The network makes every
    move, among those that lose little `weight` `[N]`, which is about 1 for a usual vertex.
    """
    weight = torch.ones_like(labels, dtype=torch.float32) if weight is None else weight
    if not runs_kernels(labels):
        return _twin(edges, instances, weights, labels, sets, steps, salt, weight)
    from .kernels import exchange as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, counts, salts = arrays(edges.by_source.ptr, edges.target, sets, salt)
    columns = arrays(weight, labels.clone(), labels.clone())
    cost, computed = np.zeros(instances.count), np.zeros(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in start + np.flatnonzero(counts[start:stop]):
            first, end = starts[each : each + 2]
            own = counts[each], steps, salts[each], *(column[first:end] for column in columns)
            found = kernel.exchange(first_edge, target, first, end, layers, *own)
            cost[each], computed[each] = found

    side_by_side(job, work + shared.MOST_MOVES * steps * np.arange(len(work)))
    return Walk(*map(torch.from_numpy, (*columns[1:], cost, computed)))


def _twin(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    labels: Tensor,
    sets: Tensor,
    steps: int,
    salt: Tensor,
    weight: Tensor,
) -> Walk:
    """It sees every move on offer, where the kernel stops at `MOST_MOVES`."""
    spread, owner, degree = instances.spread, instances.index, edges.degree.float() + 1
    each_set = torch.arange(max(int(sets.max()), 1), device=labels.device)
    name = instances.ranges(torch.zeros_like(salt)) * spread(sets)
    burden = 2 * degree / spread(instances.mean(degree))
    left_at = weight.new_full((len(labels), len(each_set)), -shared.NEVER)
    best, computed = labels, torch.zeros_like(salt)
    missing = least = instances.sum(weight.double() * (labels == OUT))
    cost = torch.zeros_like(least)
    for time in range(steps):
        is_in, is_out = labels.unsqueeze(1) == each_set, labels == OUT
        loss = edges.sum(is_in * weight.unsqueeze(1)) - weight.unsqueeze(1)
        pressure = edges.sum(is_in * burden.unsqueeze(1))
        loss.masked_fill_(~is_out.unsqueeze(1) | (each_set >= spread(sets).unsqueeze(1)), torch.inf)
        slack = (instances.min(loss.amin(1)) - shared.MOST_LOSS).floor().clamp(min=-1)
        vertex, own = (loss < spread(shared.MOST_LOSS + slack + 1).unsqueeze(1)).nonzero().T
        if not len(vertex):
            break
        at, age, pressed = owner[vertex], time - left_at[vertex, own], pressure[vertex, own]
        usual = (instances.sum(burden * burden) / instances.sum(burden))[at]
        behind = (missing - least).float()
        features = [
            2 * loss[vertex, own].clamp(min=-shared.LARGEST_GAIN) - 1,
            2 * (shared.JUST + 1) / (shared.JUST + age),
            2 * shared.LATELY / (shared.LATELY + age),
            burden[vertex] / (burden[vertex] + usual),
            pressed / (pressed + usual),
            shared.NOISE * hashed(salt[at] + (time << 32) + name[vertex] + own),
            (behind / (behind + shared.BEHIND))[at],
            (2 * shared.FEW / (shared.FEW + instances.sum(is_out).float()))[at],
        ]
        moving, counts = at.unique_consecutive(return_counts=True)
        move = Segments(counts, len(at)).argmax(outputs(weights, torch.stack(features, 1))[:, 0])
        enters = torch.zeros_like(loss).index_put_((vertex[move], own[move]), loss.new_ones(()))
        is_evicted = is_in & (edges.sum(enters) > 0)
        labels = labels.masked_fill(is_evicted.any(1), OUT).index_put((vertex[move],), own[move])
        left_at, burden = left_at.masked_fill(is_evicted, time), burden + is_evicted.any(1)
        missing = instances.sum(weight.double() * (labels == OUT))
        best, least = labels.where(spread(missing <= least), best), least.minimum(missing)
        cost.index_add_(0, moving, (least + shared.NOW * missing)[moving])
        computed.index_add_(0, moving, counts)
    return Walk(labels, best, cost / max(steps, 1), computed)
