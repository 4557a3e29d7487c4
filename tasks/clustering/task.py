"""k-means clustering, learnt from its cost alone: split past k, then fuse."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Task, nn
from diconet_geo.arrays import first_rows
from diconet_geo.limits import whole_number

from ..totals import totals
from . import axes, baselines, generators
from .resplit import ClusterUnions


class Clustering(Task):
    """`k` clusters of `[n, d]` points, with a small sum of squared distances to their means."""

    name = "clustering"
    noun = "points"
    graph = False
    width = None
    parts = "k"
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            layers=1, merge_width=32, rounds=3, min_size=40, max_size=240, batch_size=12, steps=600
        )
        return {
            "default": Recipe(nn.Overshoot, nn.Fuse, settings, resplit=ClusterUnions),
            "flat": Recipe(
                _OneShot,
                nn.LabelLeaves,
                settings.updated(width=32, layers=3, rounds=0),
                resplit=ClusterUnions,
            ),
        }

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        k = int(np.clip(size / rng.uniform(15, 30), min(2, size), 16))
        return Data(x=torch.from_numpy(generators.any_shape(size, k, rng)), k=k)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        k = int(np.clip(size // 20, 1, 64))
        return Data(x=torch.from_numpy(generators.gaussian_grid(size, 2, k, rng)), k=k)

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; clustering needs at least one point")
        whole_number("k", instance.k, 1, len(instance.x))
        if (weights := baselines.weights_of(instance)) is not None:
            positive = np.isfinite(weights) & (weights > 0)
            if weights.shape != (len(instance.x),) or not positive.all():
                raise ValueError(f"node_weight must be {len(instance.x)} numbers above 0")

    def elements(self, instance: Data) -> Elements:
        points = instance.x.numpy()
        rows = first_rows(points)
        distinct = np.zeros(len(points), np.int64)
        distinct[slice(None) if rows is None else rows] = 1
        if rows is not None and len(rows) < instance.k:
            warnings.warn(
                f"k is {instance.k}, but there are only {len(rows)} distinct points, "
                "so there are as many clusters",
                stacklevel=2,
            )
        weights = baselines.weights_of(instance)
        mass = None if weights is None else weights / weights.mean()
        return Elements(baselines.rescaled(points)[0], budget=instance.k, load=distinct, mass=mass)

    def features(self, cells: nn.Cells) -> Tensor:
        """Each point's distance from its cell's mean, and the cell's size."""
        x, segments = cells.isotropic, cells.segments
        size = segments.spread(segments.sizes.float().rsqrt())
        return nn.columns([nn.squash(axes.squared_lengths(x).sqrt()), size])

    def feedback(self, cells: nn.Cells, side: Tensor | None) -> Tensor:
        """Each point along the direction that the sides vote for; at first, the principal axis."""
        x, segments = cells.isotropic, cells.segments
        if side is None:
            side = (2 * axes.principal(x, segments)).tanh()
        along = axes.projection(x, segments, side)
        right = (1 + side) / 2
        share = segments.mean(right).clamp(0.002, 0.998)
        moment = segments.mean(right * along)
        middle = (moment / share - moment / (1 - share)) / 2  # between the two sides' means
        per_cell = torch.stack([2 * share - 1, moment], 1)
        own = nn.squash(2 * torch.stack([along, along - segments.spread(middle)], 1))
        return torch.cat([own, segments.spread(per_cell)], 1)

    def cost(self, instance: Data, answer: Tensor) -> float:
        (points, exponent), labels = baselines.rescaled(instance.x.numpy()), np.asarray(answer)
        scatter = baselines.scatter_of(points, labels, baselines.weights_of(instance))
        with np.errstate(over="ignore"):
            return float(np.ldexp(scatter, 2 * exponent))

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        first = batch.ptr[batch.batch]
        x, cluster = (batch.x - batch.x[first]).double(), first + answers
        weight = batch.node_weight.double() if "node_weight" in batch else torch.ones_like(x[:, 0])
        mass = torch.zeros_like(weight).index_add_(0, cluster, weight)
        sums = torch.zeros_like(x).index_add_(0, cluster, x * weight.unsqueeze(1))
        centers = sums[cluster] / mass[cluster].unsqueeze(1)
        return totals(batch, (x - centers).square().sum(1) * weight)

    def check(self, instance: Data, answer: Tensor) -> str | None:
        if problem := super().check(instance, answer):
            return problem
        sizes = np.bincount(np.asarray(answer))
        if len(sizes) == instance.k and sizes.all():
            return None
        rows = first_rows(instance.x.numpy())
        if rows is not None and len(sizes) == len(rows) and sizes.all():
            return None
        return f"there must be {instance.k} non-empty clusters, found {np.count_nonzero(sizes)}"

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        valid = self.check(instance, answer) is None
        return (
            baselines.lloyd(instance, np.asarray(answer)) if valid else baselines.kmeans(instance)
        )

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            f"KMeans(n_init={max(tries, 10)})": partial(baselines.kmeans, tries=max(tries, 10)),
            "bisecting k-means": baselines.bisecting,
            "recursive Lloyd": baselines.recursive_lloyd,
        }


class _OneShot(nn.OneShot):
    """With no recursion to find directions, the control sees three principal coordinates."""

    def inputs(self, cells: nn.Cells, run: Any) -> Tensor:
        x, segments, found = cells.isotropic, cells.segments, []
        for _ in range(3):
            found.append(along := axes.principal(x, segments))
            axis = segments.sum(x * along[:, None]) / (segments.sum(along**2)[:, None] + 1e-12)
            x = x - along[:, None] * segments.spread(axis)
        return torch.cat([super().inputs(cells, run), nn.squash(2 * nn.columns(found))], 1)
