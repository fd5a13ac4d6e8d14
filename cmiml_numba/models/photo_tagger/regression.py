"""Ridge regression on a collection's patches, from sums over its photos. Every photo weighs the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmiml_numba.linear.left_out import left_out_residuals
from cmiml_numba.models.photo_tagger.patches import Linear


class TargetSums:
    """For some regressions, the sums over photos of the patches' mean x·t and mean t."""

    def __init__(self, n_features: int, n_targets: int) -> None:
        self.products = np.zeros((n_features, n_targets))
        self.totals = np.zeros(n_targets)

    def add(self, columns: Any, terms: tuple[np.ndarray, np.ndarray]) -> None:
        """Add one photo's :func:`photo_terms`. Its targets in the other columns are 0."""
        self.products[:, columns] += terms[0]
        self.totals[columns] += terms[1]


def photo_terms(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(d, n_targets) mean x·t and (n_targets,) mean t over one photo's patches."""
    return features.T @ targets.astype(features.dtype) / len(features), targets.mean(axis=0)


class PatchRidge:
    """The patches' covariance over the whole collection, which every regression shares.

    A regression on part of the photos takes its means from that part, and this covariance for its own.
    """

    def __init__(self, second_moment: np.ndarray, photo_means: np.ndarray) -> None:
        self.photo_means = photo_means
        mean = photo_means.mean(axis=0)
        values, self.vectors = np.linalg.eigh(second_moment - np.outer(mean, mean))
        self.values = np.maximum(values, 0)

    def fit(
        self, products: np.ndarray, totals: np.ndarray, ridge: float, used: np.ndarray | None = None
    ) -> Linear:
        """From :class:`TargetSums` over the ``used`` photos: a mask (n_photos, n_targets or 1), or all."""
        used = np.ones((len(self.photo_means), 1)) if used is None else used.astype(np.float64)
        counts = np.maximum(used.sum(axis=0), 1)
        feature_means, target_means = self.photo_means.T @ used / counts, totals / counts
        covariances = self.vectors.T @ (products / counts - feature_means * target_means)
        weights = self.vectors @ (
            covariances / (self.values + ridge * max(self.values.mean(), 1e-9))[:, None]
        )
        return Linear(weights, target_means - (feature_means * weights).sum(axis=0))


def fit_whole_photos(
    features: np.ndarray, labels: np.ndarray, ridges: tuple[float, ...], groups: np.ndarray | None = None
) -> tuple[Linear, np.ndarray]:
    """The ridge regression of ``labels`` with the least left-out error, and its left-out scores."""
    centre, base = features.mean(axis=0), labels.mean(axis=0)
    left, singular, right = np.linalg.svd(features - centre, full_matrices=False)
    projected, unit = left.T @ (labels - base), max((singular**2).sum() / features.shape[1], 1e-9)

    def left_out(ridge: float) -> np.ndarray:
        shrink = singular**2 / (singular**2 + ridge * unit)
        residuals = labels - base - left @ (shrink[:, None] * projected)
        # The first column is the intercept's. A little less, so that even all the photos can be left out.
        hat_factor = np.c_[np.full(len(labels), (len(labels) + 1e-6) ** -0.5), left * shrink**0.5]
        return labels - left_out_residuals(residuals, hat_factor, groups)

    best = min(ridges, key=lambda ridge: np.mean((left_out(ridge) - labels) ** 2))
    weights = right.T @ ((singular / (singular**2 + best * unit))[:, None] * projected)
    return Linear(weights, base - centre @ weights), left_out(best)
