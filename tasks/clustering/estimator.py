"""The clustering model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted, validate_data

from diconet_geo import DiCoNet

from .baselines import centers_of


class DiCoNetClustering(ClusterMixin, BaseEstimator):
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
        random_state: int | None = 0,
        model: str = "clustering",
    ) -> None:
        self.n_clusters = n_clusters
        self.samples = samples
        self.refine = refine
        self.random_state = random_state
        self.model = model

    def fit(self, X: Any, y: Any = None) -> Self:
        points = validate_data(self, X, dtype=np.float64)
        solution = DiCoNet.from_pretrained(self.model).solve(
            points,
            k=self.n_clusters,
            samples=self.samples,
            seed=self.random_state or 0,
            refine=self.refine,
        )
        self.labels_, self.inertia_ = solution.answer, solution.cost
        self.cluster_centers_ = centers_of(points, self.labels_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        points = validate_data(self, X, dtype=np.float64, reset=False)
        origin = self.cluster_centers_.mean(0)  # keeps distances accurate under a large offset
        return pairwise_distances_argmin(points - origin, self.cluster_centers_ - origin)
