"""k-means clustering, learnt from its cost alone: split past k, then fuse."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.cluster import BisectingKMeans, KMeans
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import DiCoNet, Elements, Recipe, Settings, Task, nn
from diconet_geo.arrays import first_rows, shifted
from diconet_geo.core.networks import OneFeature, columns, squash
from diconet_geo.data.cells import COLUMNS
from diconet_geo.data.row_names import in_row_order
from diconet_geo.engines.tree.merges import LabelLeaves
from diconet_geo.engines.tree.splits import OneShot
from diconet_geo.limits import whole_number
from diconet_geo.nn import Segments
from diconet_geo.ops.neighbours import nearest_others
from diconet_geo.ops.segments import gathered_sum
from diconet_geo.solver.resplit import Resplit
from diconet_geo.solver.resplits import Relabelling, joined, relabelled, rows_by_label
from diconet_geo.tasks import totals

# Points along the directions of their cells.


POWER_STEPS = 4
#: Numbers multiplied at once where points are wide, so that the products stay in the cache.
_BLOCK = 1 << 17


def squared_lengths(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=1).square() if _is_wide(x) else _dot(x, x)


def projection(x: Tensor, segments: nn.Segments, votes: Tensor) -> Tensor:
    """Return `[M]`: each point along its cell's vote-weighted mean direction."""
    if _is_wide(x) and not votes.requires_grad:
        rows = torch.arange(len(x), device=x.device)
        direction = gathered_sum(x, rows, segments.ptr, votes) / segments.divisor
    else:
        direction = segments.mean(x * votes.unsqueeze(1))
    direction = direction * (direction.square().sum(1, keepdim=True) + 1e-12).rsqrt()
    return _along(x, segments, direction)


def principal(x: Tensor, segments: nn.Segments) -> Tensor:
    """Return `[M]`: each point along its cell's principal axis, by power iteration."""
    along = _along(x, segments, x[segments.argmax(squared_lengths(x), 1e-4)])
    for _ in range(POWER_STEPS):
        along = projection(x, segments, along)
    return along


def _along(x: Tensor, segments: nn.Segments, direction: Tensor) -> Tensor:
    if not _is_wide(x):
        return _dot(x, segments.spread(direction))
    rows = max(_BLOCK // x.shape[1], 1)
    blocks = zip(x.split(rows), segments.index.split(rows))
    return torch.cat([_dot(block, direction.index_select(0, cell)) for block, cell in blocks])


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b) @ a.new_ones(a.shape[1])


def _is_wide(x: Tensor) -> bool:
    return x.shape[1] > COLUMNS and x.device.type == "cpu"


# Classical clusterings, for comparison and for `refine`.


def rescaled(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Return `points / 2^e` and `e`, such that squares neither overflow nor vanish."""
    exponent = math.frexp(max(points.max().item(), -points.min().item()))[1]
    return (np.ldexp(points, -exponent), exponent) if abs(exponent) > 100 else (points, 0)


def _points(instance: Data) -> np.ndarray:
    return shifted(rescaled(instance.x.numpy())[0])


def weights_of(instance: Data) -> np.ndarray | None:
    """Return the points' weights `[n]`, if the instance has any."""
    return np.asarray(instance.node_weight, np.float64) if "node_weight" in instance else None


def centers_of(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each label's mean `[labels.max() + 1, d]`."""
    weighed = points if weights is None else points * weights[:, None]
    sums = np.stack([np.bincount(labels, column) for column in weighed.T], 1)
    totals = np.bincount(labels, weights)
    return sums / (totals + (totals == 0))[:, None]


def scatter_of(points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the weighted sum of squared distances to the labels' means."""
    total = 0.0
    for first in range(0, points.shape[1], COLUMNS):
        block = shifted(points[:, first : first + COLUMNS])
        squares = np.square(block - centers_of(block, labels, weights)[labels])
        total += squares.sum() if weights is None else squares.sum(1) @ weights
    return total


def _labels(estimator: Any, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.unique(estimator.fit(points, sample_weight=weights).labels_, return_inverse=True)[1]


def kmeans(instance: Data, tries: int = 10) -> np.ndarray:
    return _labels(
        KMeans(instance.k, n_init=tries, random_state=0), _points(instance), weights_of(instance)
    )


def bisecting(instance: Data) -> np.ndarray:
    return _labels(
        BisectingKMeans(instance.k, random_state=0), _points(instance), weights_of(instance)
    )


def recursive_lloyd(instance: Data) -> np.ndarray:
    """The paper's baseline: 2-means on every cell, level by level, until there are `k` cells."""
    points = _points(instance)
    labels, queue = np.zeros(len(points), np.int64), [np.arange(len(points))]
    while queue and labels.max() + 1 < instance.k:
        rows = queue.pop(0)
        if np.ptp(points[rows], axis=0).any():
            side = _labels(KMeans(2, n_init=1, random_state=0), points[rows]) == 1
            labels[rows[side]] = labels.max() + 1
            queue += [rows[~side], rows[side]]
    return labels


def lloyd(instance: Data, labels: np.ndarray) -> np.ndarray:
    """Lloyd's steps from the centres of `labels`, until they settle."""
    points = _points(instance)
    centers = centers_of(points, labels, weights_of(instance))
    return _labels(
        KMeans(len(centers), init=centers, n_init=1, tol=1e-6), points, weights_of(instance)
    )


# Random point sets of several shapes, to train on.


def gaussian_grid(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's distribution: `k` centres in the unit cube, each with variance 0.001."""
    return rng.random((k, d))[np.arange(n) % k] + rng.normal(scale=0.001**0.5, size=(n, d))


def blobs(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """About `k` blobs of uneven size and spread, which may overlap."""
    count = max(2, round(k * rng.uniform(0.7, 1.5)))
    blob = rng.choice(count, n, p=rng.dirichlet(np.full(count, rng.choice([1.0, 10.0]))))
    spread = rng.uniform(0.05, 0.35) * count ** (-1 / d) * rng.lognormal(sigma=0.3, size=(count, d))
    return rng.random((count, d))[blob] + spread[blob] * rng.normal(size=(n, d))


def cloud(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """No clusters at all: a few long axes and uneven tails, as in natural signals."""
    axes = np.arange(1, d + 1) ** -rng.uniform(0.5, 1.6)
    points = rng.normal(size=(n, d)) * rng.lognormal(sigma=rng.uniform(0, 0.7), size=(n, 1))
    points[:, 0] = rng.uniform(1, 12) * rng.beta(rng.uniform(0.7, 4), rng.uniform(0.7, 4), n)
    return points * axes


def any_shape(n: int, k: int, rng: np.random.Generator) -> np.ndarray:
    shape = (gaussian_grid, blobs, cloud, cloud)[rng.integers(4)]
    return shape(n, rng.choice([2, 6, 12, 20] if shape is cloud else [2, 2, 2, 3, 10]), k, rng)


# Passes over a clustering: unions of its clusters are clustered again.


#: Each pass groups all clusters once into unions of each of these sizes,
_UNION_SIZES = (2, 3, 5)
#: and adds this many unions of a close pair and a wide cluster.
_FAR_UNIONS = 4
#: Distances are multiplied by random factors, whose logarithms have this spread.
_BLUR = 0.5
#: One pass in this many is sampled: with few clusters, the same unions come up again.
_SAMPLED_PERIOD = 4
#: A cluster is joined with some of this many nearest ones.
_NEIGHBORS = 6
_TINY = 1e-300


class ClusterUnions(Resplit):
    """Clusters unions again, and keeps those that save most scatter and share no cluster.

    Unions of neighbours move the borders. A close pair with a wide cluster from elsewhere lets a
    centre move from where it is spare to where one is missing.
    """

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        tries = [(job, part) for job, own in enumerate(answers) for part in self._parts(job, own)]
        sampled = (number + 1) % _SAMPLED_PERIOD == 0
        found = self.solve([part for _, part in tries], [job for job, _ in tries], sampled)
        offers: list[list[Relabelling]] = [[] for _ in answers]
        for (job, part), new in zip(tries, found):
            old = answers[job][part.input_rows]
            saving = _scatters(part, old).sum() - _scatters(part, new).sum()
            if saving > 0 and new.max() + 1 == part.budget:
                offers[job].append(Relabelling(saving, part.input_rows, new))
        return [relabelled(labels, own) for labels, own in zip(answers, offers)]

    def _parts(self, job: int, labels: np.ndarray) -> list[Elements]:
        """Return the unions that have enough distinct points to be clustered."""
        cutter, members, parts = self.cutters[job], rows_by_label(labels), []
        for union in sorted({tuple(sorted(set(each))) for each in self._unions(job, labels)}):
            positions = np.sort(np.concatenate([members[label] for label in union]))
            part = cutter.part(positions, len(union))
            if part.load is not None and part.load.sum() >= len(union) > 1:
                parts.append(part)
        return parts

    def _unions(self, job: int, labels: np.ndarray) -> list[list[int]]:
        seen, rng, count = self.jobs[job].seen, self.rngs[job], labels.max() + 1
        if count < 2:
            return []

        def blurred(keys: np.ndarray) -> np.ndarray:
            """Return the flat positions of `keys`, in roughly ascending order."""
            return (keys * rng.lognormal(sigma=_BLUR, size=keys.shape)).ravel().argsort()

        links, distance = _near_clusters(centers_of(shifted(seen.values), labels, seen.mass))
        closeness = distance / (distance[:, :1] + distance / _NEIGHBORS + _TINY)
        unions = [
            u for size in _UNION_SIZES for u in joined(count, links[blurred(closeness)], size)
        ]

        sizes = np.bincount(labels, seen.mass)
        growth = distance**2 / (1 / sizes[:, None] + 1 / sizes[links[:, 1]].reshape(count, -1))
        spare, wide = links[blurred(growth)[:_FAR_UNIONS]], blurred(-_scatters(seen, labels))
        return unions + [[*pair, label] for pair, label in zip(spare.tolist(), wide.tolist())]


def _near_clusters(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the links `[k * near, 2]` to each cluster's nearest, and their lengths `[k, near]`."""
    points = torch.from_numpy(centers / (np.abs(centers).max() or 1))
    whole, first = Segments(torch.tensor([len(points)], device="cpu")), points.new_zeros(1).long()
    own, other, distance = nearest_others(points, whole, first, _NEIGHBORS)
    return torch.stack([own, other], 1).numpy(), distance.view(len(points), -1).numpy()


def _scatters(points: Elements, labels: np.ndarray) -> np.ndarray:
    """Return each cluster's sum of squared distances to its mean."""
    x = shifted(points.values)
    squares = np.square(x - centers_of(x, labels, points.mass)[labels]).sum(1)
    return np.bincount(labels, squares if points.mass is None else squares * points.mass)


# k-means clustering, learnt from its cost alone: split past k, then fuse.


class WardFeature(OneFeature):
    """The merge's best single feature: the least growth in cost."""

    gain = -1e3


class _NearerMean(OneFeature):
    """The side with the nearer mean, so that the split's rounds are those of 2-means."""

    column = 3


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
            "default": Recipe(
                nn.Overshoot,
                nn.Fuse,
                settings,
                resplit=ClusterUnions,
                hand_set={"split": _NearerMean, "merge": WardFeature},
            ),
            "flat": Recipe(
                _OneShot,
                LabelLeaves,
                settings.updated(width=32, layers=3, rounds=0),
                resplit=ClusterUnions,
            ),
        }

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        k = int(np.clip(size / rng.uniform(15, 30), min(2, size), 16))
        return Data(x=torch.from_numpy(any_shape(size, k, rng)), k=k)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        k = int(np.clip(size // 20, 1, 64))
        return Data(x=torch.from_numpy(gaussian_grid(size, 2, k, rng)), k=k)

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; clustering needs at least one point")
        whole_number("k", instance.k, 1, len(instance.x))
        if (weights := weights_of(instance)) is not None:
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
        weights = weights_of(instance)
        mass = None if weights is None else weights / weights.mean()
        return Elements(rescaled(points)[0], budget=instance.k, load=distinct, mass=mass)

    def features(self, cells: nn.Cells) -> Tensor:
        """Each point's distance from its cell's mean, and the cell's size."""
        x, segments = cells.isotropic, cells.segments
        size = segments.spread(segments.sizes.float().rsqrt())
        return columns([squash(squared_lengths(x).sqrt()), size])

    def feedback(self, cells: nn.Cells, side: Tensor | None) -> Tensor:
        """Each point along the direction that the sides vote for; at first, the principal axis."""
        x, segments = cells.isotropic, cells.segments
        if side is None:
            side = (2 * principal(x, segments)).tanh()
        along = projection(x, segments, side)
        right = (1 + side) / 2
        share = segments.mean(right).clamp(0.002, 0.998)
        moment = segments.mean(right * along)
        middle = (moment / share - moment / (1 - share)) / 2  # between the two sides' means
        per_cell = torch.stack([2 * share - 1, moment], 1)
        own = squash(2 * torch.stack([along, along - segments.spread(middle)], 1))
        return torch.cat([own, segments.spread(per_cell)], 1)

    def cost(self, instance: Data, answer: Tensor) -> float:
        (points, exponent), labels = rescaled(instance.x.numpy()), np.asarray(answer)
        scatter = scatter_of(points, labels, weights_of(instance))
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
        return lloyd(instance, np.asarray(answer)) if valid else kmeans(instance)

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            f"KMeans(n_init={max(tries, 10)})": partial(kmeans, tries=max(tries, 10)),
            "bisecting k-means": bisecting,
            "recursive Lloyd": recursive_lloyd,
        }


class _OneShot(OneShot):
    """With no recursion to find directions, the control sees three principal coordinates."""

    def inputs(self, cells: nn.Cells, run: Any) -> Tensor:
        x, segments, found = cells.isotropic, cells.segments, []
        for _ in range(3):
            found.append(along := principal(x, segments))
            axis = segments.sum(x * along[:, None]) / (segments.sum(along**2)[:, None] + 1e-12)
            x = x - along[:, None] * segments.spread(axis)
        return torch.cat([super().inputs(cells, run), squash(2 * columns(found))], 1)


# The clustering model as a scikit-learn estimator.


class DiCoNetClustering(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """k-means by a trained DiCoNet. `fit` solves one instance; it does not train the network.

    `model` is a saved folder or a shipped model's name; the other arguments are those of `solve`.
    `predict` gives the nearest centre, which `labels_` is only sure to be with `refine=True`.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        samples: int = 1,
        refine: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        model: str = "clustering",
        passes: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.samples = samples
        self.refine = refine
        self.random_state = random_state
        self.model = model
        self.passes = passes

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. A point of zero weight takes no part, and gets its nearest centre."""
        points = validate_data(self, X, dtype=np.float64)
        weights = _weights(sample_weight, X, len(points))
        counted = weights > 0
        if isinstance(self.n_clusters, Integral) and counted.sum() < self.n_clusters:
            raise ValueError(
                f"n_samples={counted.sum()} with a weight above zero should be at least "
                f"n_clusters={self.n_clusters}"
            )
        instance = Data(x=torch.from_numpy(points[counted]), k=self.n_clusters)
        if (weights[counted] != 1).any():
            instance.node_weight = torch.from_numpy(weights[counted])
        solution = DiCoNet.from_pretrained(self.model).solve(
            instance,
            samples=self.samples,
            seed=self._seed(),
            refine=self.refine,
            passes=self.passes,
        )
        self.inertia_ = solution.cost
        self.cluster_centers_ = centers_of(points[counted], solution.answer, weights[counted])
        self.labels_ = np.empty(len(points), np.int64) if counted.all() else self._nearest(points)
        self.labels_[counted] = solution.answer
        self._n_features_out = len(self.cluster_centers_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._nearest(self._checked(X))

    def transform(self, X: Any) -> np.ndarray:
        """Return each point's distance to each centre."""
        return euclidean_distances(*self._centered(self._checked(X)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of squared distances to the nearest centres."""
        points = self._checked(X)
        squares = np.square(points - self.cluster_centers_[self._nearest(points)]).sum(1)
        return -float(squares @ _weights(sample_weight, X, len(points)))

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _centered(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        origin = self.cluster_centers_.mean(0)  # keeps distances accurate under a large offset
        return points - origin, self.cluster_centers_ - origin

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin(*self._centered(points)).astype(np.int64)


def _weights(sample_weight: Any, X: Any, count: int) -> np.ndarray:
    if hasattr(X, "iloc") and hasattr(sample_weight, "iloc"):
        sample_weight = in_row_order(sample_weight, "sample_weight", [X.index])
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(count, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (count,) or (weights < 0).any():
        raise ValueError(f"sample_weight must be {count} numbers of 0 or more")
    if not weights.any():
        raise ValueError("sample_weight must not be all zero")
    return weights
