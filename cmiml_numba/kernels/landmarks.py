"""Explicit features whose products approximate a kernel between instances."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from cmiml_numba.kernels.distances import squared_distances

_ROWS_AT_ONCE = 4096


class LandmarkFeatures(BaseEstimator):
    """Nyström features: φ(x) = κ(x, landmarks) W, with W Wᵀ the inverse of the landmarks' own kernel.

    The landmarks are a random sample of the training instances. With all of them, φ(x)·φ(x') is exactly
    κ(x, x') = exp(-γ |x - x'|²) on those instances. ``manhattan`` makes it exp(-γ |x - x'|₁).
    """

    def __init__(
        self, gamma: float, n_landmarks: int, random_state: Any = 0, manhattan: bool = False
    ) -> None:
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.manhattan = manhattan

    def fit(self, instances: np.ndarray, n_jobs: int | None = None) -> Self:
        chosen = check_random_state(self.random_state).permutation(len(instances))[: self.n_landmarks]
        self.centre_ = instances[chosen].mean(axis=0, dtype=np.float64)
        self.landmarks_ = instances[chosen] - self.centre_
        values, vectors = np.linalg.eigh(self.kernel(instances[chosen], n_jobs))
        kept = values > 1e-8 * values[-1]
        self.whitening_ = vectors[:, kept] / np.sqrt(values[kept])
        return self

    def fit_transform(self, instances: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return self.fit(instances, n_jobs).transform(instances, n_jobs=n_jobs)

    def kernel(self, instances: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """(n_instances, n_landmarks) κ."""
        sides = instances - self.centre_, self.landmarks_
        exponents = cdist(*sides, "cityblock") if self.manhattan else squared_distances(*sides, n_jobs)
        exponents *= -self.gamma
        return np.exp(exponents, out=exponents)

    def transform(
        self, instances: np.ndarray, weights: np.ndarray | None = None, n_jobs: int | None = None
    ) -> np.ndarray:
        """(n_instances, rank) φ; or φ times ``weights`` (rank, n), without ever holding φ."""
        mapping = self.whitening_ if weights is None else self.whitening_ @ weights
        out = np.empty((len(instances), mapping.shape[1]))
        for start in range(0, len(instances), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            np.matmul(self.kernel(instances[rows], n_jobs), mapping, out=out[rows])
        return out
