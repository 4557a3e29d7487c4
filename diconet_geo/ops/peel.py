"""Colouring by taking out one independent set after another, each grown by a small network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels, side_by_side
from .edges import Edges
from .kernels import shared_sets as shared
from .kernels.shared_sets import Weights
from .noise import hashed
from .perceptron import activations, for_kernel
from .segments import Segments, positions_of

#: Above this many vertices the twin picks every candidate on the rim that beats its rivals,
_MOST_FOR_ONE_PICK = 700
#: and after this many steps also those off the rim, so that its steps stay few.
_PATIENCE = 128


def peel(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    tries: Tensor,
    measure: int,
    salt: Tensor,
    old: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return colours `[N]`, and the number `[B]` of scores computed.

    Each colour is the best by `measure` of the instance's `tries` `[B]`, which differ by noise.
    A set grows at its rim, the candidates beside an excluded vertex, for as long as it has one.
    With `old` colours `[N]`, each try starts from a random piece of one.
    """
    if not runs_kernels(edges.target):
        return _twin(edges, instances, weights, tries, measure, salt, old)
    from .kernels import peel as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, counts, salts = arrays(edges.by_source.ptr, edges.target, tries, salt)
    olds = np.zeros(0, np.int64) if old is None else arrays(old)[0]
    colors, computed = np.empty(instances.total, np.int64), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = counts[each], measure, salts[each], olds[first:end], colors[first:end]
            computed[each] = kernel.peel(first_edge, target, first, end, layers, *own)

    side_by_side(job, work * counts.max())
    return torch.from_numpy(colors), torch.from_numpy(computed)


def masses(edges: Edges, graphs: Segments) -> Tensor:
    """Return `[M, 3]`, each over its graph's greatest: mass that drifts to where mass is around.

    The columns are a wide dense region, nearly one clique, and the mass around each vertex.
    """
    mass, found = edges.degree.float().unsqueeze(1) + 1, []
    for _ in range(shared.MASS_ROUNDS):
        # Counting half of a vertex's own mass keeps it from swinging between two sides.
        near = edges.sum(mass) + mass / 2
        near = near / graphs.spread(graphs.max(near))
        mass = mass * near * near
        mass = (mass / graphs.spread(graphs.max(mass))).clamp_(min=shared.LEAST_MASS)
        found.append(mass)
    return torch.cat([found[shared.MASS_ROUNDS // 2 - 1], mass, near], 1)


def fixed_features(edges: Edges, graphs: Segments, mass: Tensor) -> Tensor:
    """Return `[M, F]`: `PEEL_FIXED`, given the `masses`."""
    degree = edges.degree.float().unsqueeze(1)
    mean = graphs.spread(graphs.mean(degree))
    spread = graphs.spread(2 * (graphs.mean((degree - mean).abs()) + shared.SMOOTHING))
    features = [
        degree / graphs.spread(graphs.max(degree) + 1),
        degree / (degree + mean + 1),
        (degree - mean) / ((degree - mean).abs() + spread),
        mass,
        mean / graphs.spread(graphs.divisor),
        (mean + 1).rsqrt(),
    ]
    return torch.cat(features, 1)


@dataclass(frozen=True)
class _Tries:
    """`T` tries at the next colour of `C` graphs, which have `M` vertices left.

    Attributes:
        key: `[C, T]`, the key of each try's noise.
        noise: `[M, T]`.
        own: `[M, H]`, the part of the first layer that is fixed.
        opening: `[M, 1]`, the score off the rim.
    """

    edges: Edges
    graphs: Segments
    weights: Weights
    key: Tensor
    noise: Tensor
    own: Tensor
    opening: Tensor

    def firsts(self, scores: Tensor) -> Tensor:
        """Return a mask `[M, T]` of each graph's first vertex of highest score."""
        graphs, rows = self.graphs, torch.arange(len(scores), device=scores.device).unsqueeze(1)
        place = rows.double().where(scores == graphs.spread(graphs.max(scores)), torch.inf)
        return rows == graphs.spread(graphs.min(place))

    def pieces(self, old: Tensor, name: Tensor) -> Tensor:
        """Return a mask `[M, T]`: a random vertex, and some others of its `old` colour."""
        graphs = self.graphs
        place = ((hashed(self.key - 1).double() + 1) / 2 * graphs.divisor).long()
        seed = graphs.ptr[:-1, None] + place
        bound = graphs.spread(shared.MOST_KEPT * (hashed(self.key - 2) + 1) - 1)
        is_kept = hashed(graphs.spread(~self.key) - name) < bound
        return (is_kept & (old.unsqueeze(1) == graphs.spread(old[seed]))).scatter_(0, seed, True)

    def grown(self, taken: Tensor, is_tried: Tensor) -> tuple[Tensor, Tensor]:
        """Return maximal sets `[M, T]` that hold `taken`, and each vertex's count of scores."""
        edges, graphs, degree = self.edges, self.graphs, self.edges.degree.float().unsqueeze(1)
        is_large = graphs.spread(graphs.sizes > _MOST_FOR_ONE_PICK).unsqueeze(1)
        mean = graphs.spread(graphs.mean(degree))
        free, picks, computed, step = is_tried, taken, torch.zeros_like(edges.degree), 0
        scores, known = torch.zeros_like(self.noise), torch.full_like(self.noise, -1)
        while True:
            free = free & ~picks & (edges.sum(picks.float()) == 0)
            rivals = edges.sum(free.float())
            taken, free = taken | picks | (free & (rivals == 0)), free & (rivals > 0)
            if not bool(free.any()):
                return taken, computed
            is_changed = free & (rivals != known)
            rows, columns = is_changed.nonzero().T
            own = self._scores(rows, rivals[rows, columns].unsqueeze(1), degree[rows], mean[rows])
            scores[rows, columns] = own + self.noise[rows, columns]
            scores, known = scores.masked_fill(~free, -torch.inf), rivals
            computed, picks, step = computed + is_changed.sum(1), self.firsts(scores), step + 1
            if graphs.total > _MOST_FOR_ONE_PICK:
                best_rival = edges.by_source.max(scores.index_select(0, edges.target))
                is_due = (rivals < degree) | (step > _PATIENCE)
                picks |= is_large & is_due & (scores > best_rival)
            picks &= free

    def _scores(self, rows: Tensor, rivals: Tensor, degree: Tensor, mean: Tensor) -> Tensor:
        counts = torch.cat([rivals, degree - rivals], 1)
        x = torch.stack([counts / (counts + 1 + mean), (counts + 1).rsqrt()], 2).flatten(1)
        hidden = self.own[rows].addmm_(x, self.weights.first[len(shared.PEEL_FIXED) : -1]).relu_()
        on_rim = (hidden @ self.weights.heads[shared.ON_RIM]).clamp_(min=-shared.LARGEST_SCORE)
        return on_rim.where(counts[:, 1] > 0, self.opening[rows, 0] - shared.OFF_RIM)


def _twin(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    tries: Tensor,
    measure: int,
    salt: Tensor,
    old: Tensor | None,
) -> tuple[Tensor, Tensor]:
    rows = torch.arange(instances.total, device=salt.device)
    names = instances.ranges(torch.zeros_like(salt)).unsqueeze(1)
    attempt = torch.arange(int(tries.max()), device=salt.device)
    colors, computed, color = torch.empty_like(rows), torch.zeros_like(salt), 0
    mass, size_then = masses(edges, instances), instances.sizes
    while len(rows):
        owner = instances.index[rows]
        sizes = Segments.of(owner, instances.count).sizes
        live = positions_of(sizes)
        graphs, count = Segments(sizes[live], len(rows)), tries[live].unsqueeze(1)
        is_stale = size_then - sizes > size_then // shared.STALE
        mass = masses(edges, graphs).where(is_stale[owner].unsqueeze(1), mass)
        size_then = sizes.where(is_stale, size_then)

        own = activations(weights, fixed_features(edges, graphs, mass))
        opening = own.relu() @ weights.heads[shared.OPENING, :, None]
        opening = opening.clamp_(max=shared.LARGEST_SCORE)
        worth = (edges.degree.float(), mass[:, 0], mass[:, 1])[measure]
        key = salt[live].unsqueeze(1) + ((color * count + attempt) << 32)
        noise = graphs.spread((attempt / count + shared.LEAST_NOISE).float())
        noise = noise * hashed(graphs.spread(key) + names[rows])
        sets = _Tries(edges, graphs, weights, key, noise, own, opening)
        seeds = sets.firsts(opening + noise) if old is None else sets.pieces(old[rows], names[rows])
        taken, scored = sets.grown(seeds, graphs.spread(attempt < count))

        totals = graphs.sum(taken * worth.unsqueeze(1)).masked_fill(attempt >= count, -1)
        taken = taken.gather(1, graphs.spread(totals.argmax(1, keepdim=True))).view(-1)
        colors[rows], color = color, color + 1
        computed.index_add_(0, owner, scored + 1)
        rest = positions_of(~taken)
        rows, edges, mass = rows[rest], edges.among(rest), mass[rest]
    return colors, computed
