"""Linear scores on photos' regions, and the ridge regression that fits them.

A region weighs its area, so every photo weighs the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.photos.encoding.patches import PatchGroups


class TargetSums(NamedTuple):
    """Over the regions, with their areas a, features x and targets t."""

    products: np.ndarray  # (d, n_targets) Σ a x t
    totals: np.ndarray  # (n_targets,) Σ a t

    def minus(self, other: TargetSums) -> TargetSums:
        return TargetSums(self.products - other.products, self.totals - other.totals)


class RegionRidge:
    """The regions' covariance, which every regression shares.

    A regression on some of the photos takes its means from those, and this covariance for their own.
    """

    def __init__(self, photos: Sequence[PatchGroups]) -> None:
        self.photos = photos
        self.photo_means = np.array([photo.areas @ photo.features for photo in photos], dtype=np.float64)
        second_moment = np.zeros((self.photo_means.shape[1],) * 2)
        for photo in photos:
            weighted = photo.features * np.sqrt(photo.areas)[:, None]
            second_moment += weighted.T @ weighted
        mean = self.photo_means.mean(axis=0)
        values, self.vectors = np.linalg.eigh(second_moment / len(photos) - np.outer(mean, mean))
        self.values = np.maximum(values, 0)

    def sums(
        self, targets: Sequence[np.ndarray], columns: Sequence[Any], n_columns: int, rows: Any = None
    ) -> TargetSums:
        """Over the photos at ``rows``. A photo's ``targets`` go to its ``columns``, and its others are 0."""
        products = np.zeros((n_columns, len(self.values)))
        totals = np.zeros(n_columns)
        for row in range(len(self.photos)) if rows is None else rows:
            weighted = self.photos[row].areas * targets[row].T
            products[columns[row]] += weighted @ self.photos[row].features
            totals[columns[row]] += weighted.sum(axis=1)
        return TargetSums(products.T, totals)

    def fit(self, sums: TargetSums, ridge: float, used: np.ndarray | None = None) -> Linear:
        """From sums over the ``used`` photos: a mask (n_photos, n_targets or 1), or all.

        ``ridge`` is a multiple of the features' mean variance.
        """
        used = np.ones((len(self.photos), 1)) if used is None else used.astype(np.float64)
        counts = np.maximum(used.sum(axis=0), 1)
        feature_means = self.photo_means.T @ used / counts
        target_means = sums.totals / counts
        covariances = self.vectors.T @ (sums.products / counts - feature_means * target_means)
        penalty = ridge * max(self.values.mean(), 1e-9)
        weights = self.vectors @ (covariances / (self.values + penalty)[:, None])
        biases = target_means - (feature_means * weights).sum(axis=0)
        return Linear(weights.astype(np.float32), biases.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Linear:
    """Some linear functions of a feature vector."""

    weights: np.ndarray  # (d, n_functions)
    biases: np.ndarray  # (n_functions,)

    def of(self, features: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        """(n_rows, n_chosen) for ``features`` (n_rows, d), in their precision."""
        weights = self.weights[:, chosen].astype(features.dtype, copy=False)
        return features @ weights + self.biases[chosen].astype(features.dtype, copy=False)


def over_peak(scores: np.ndarray) -> np.ndarray:
    """(n_regions, n) each column as a share of its maximum, and 0 where it is negative."""
    return np.maximum(scores, 0) / np.maximum(scores.max(axis=0), 1e-6)


def over_range(scores: np.ndarray) -> np.ndarray:
    """(n_regions, n) each column stretched from 0 to 1; all 1 if it is constant."""
    return 1 - (scores.max(axis=0) - scores) / np.maximum(np.ptp(scores, axis=0), 1e-6)
