"""The clustering model as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from torch_geometric.data import Data

from diconet_geo import DiCoNet

from .baselines import centers_of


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
        weights = _weights(sample_weight, len(points))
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
        return -float(squares @ _weights(sample_weight, len(points)))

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


def _weights(sample_weight: Any, count: int) -> np.ndarray:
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
