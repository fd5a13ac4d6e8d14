"""Evidence that a photo has a tag, from the patches where the tag's map is highest.

A map only compares patches within photos that have the tag. So each tag also gets a ridge regression on its
*witness*, the mean of those patches, which learns what the map mistakes for it in the other photos.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from cmiml_numba.models.photo_tagger.patches import Linear, PhotoPatches
from cmiml_numba.models.photo_tagger.settings import Reading


def witnesses(
    patches: PhotoPatches, maps: Linear, tags: Any, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """(n_tags, d) each tag's witness, and (n_tags, 3) a summary of its map.

    That is the mean of its few best scores, the mean of them all, and the square root of the share of the
    patches at which it is the highest map.
    """
    of_all = maps.of(patches.features)
    scores, won = of_all[:, tags], np.bincount(of_all.argmax(axis=1), minlength=of_all.shape[1])[tags]
    best = np.sort(scores, axis=0)[-reading.n_best_patches :].mean(axis=0)
    weights = softmax(scores / reading.witness_temperature, axis=0)
    return weights.T @ patches.features, np.c_[best, scores.mean(axis=0), np.sqrt(won / len(scores))]


def witness_scores(regressions: Linear, found: np.ndarray) -> np.ndarray:
    """(n_tags,) each tag's regression on its own witness in ``found`` (n_tags, d)."""
    return np.einsum("dt,td->t", regressions.weights, found) + regressions.biases


class WitnessRidge(NamedTuple):
    """One regression a tag, with what its left-out scores need."""

    regressions: Linear
    means: np.ndarray  # (n_tags, d)
    inverses: np.ndarray  # (n_tags, d, d) of the penalised scatter matrices
    n_photos: int

    def left_out(self, found: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n_tags,) a training photo's scores had it been left out, from its witnesses and 0/1 ``labels``."""
        centred = (found - self.means).astype(self.inverses.dtype)
        leverages = 1 / self.n_photos + (centred[:, None] @ self.inverses @ centred[..., None]).ravel()
        return labels - (labels - witness_scores(self.regressions, found)) / np.maximum(1 - leverages, 1e-6)

    def group_left_out(self, found: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n_photos, n_tags) as :meth:`left_out`, for the photos of one group and without them all."""
        centred = (found - self.means).astype(self.inverses.dtype).transpose(1, 0, 2)
        hat = 1 / self.n_photos + centred @ self.inverses @ centred.transpose(0, 2, 1)
        residuals = labels - [witness_scores(self.regressions, own) for own in found]
        inflated = np.linalg.solve((1 + 1e-6) * np.eye(len(found)) - hat, residuals.T[..., None])
        return labels - inflated[..., 0].T


class WitnessSums:
    """For each tag, the sums over photos of its witness z, of z·y and of z zᵀ."""

    def __init__(self, n_tags: int, n_features: int) -> None:
        self.n_photos = 0
        self.n_tagged = np.zeros(n_tags)
        self.totals, self.tagged = np.zeros((2, n_tags, n_features))
        self.squares = np.zeros((n_tags, n_features, n_features))

    def add(self, found: np.ndarray, labels: np.ndarray) -> None:
        """Add some photos' witnesses (n_photos, n_tags, d) and 0/1 ``labels`` (n_photos, n_tags)."""
        self.n_photos += len(labels)
        self.n_tagged += labels.sum(axis=0)
        for tag, rows in enumerate(found.transpose(1, 0, 2)):
            rows = rows.astype(np.float64)
            self.totals[tag] += rows.sum(axis=0)
            self.tagged[tag] += labels[:, tag] @ rows
            self.squares[tag] += rows.T @ rows

    def solve(self, ridge: float) -> WitnessRidge:
        """``ridge`` is a multiple of the mean of a scatter matrix's diagonal."""
        means, rates = self.totals / self.n_photos, self.n_tagged / self.n_photos
        weights, inverses = np.empty_like(means), np.empty(self.squares.shape, np.float32)
        for tag, mean in enumerate(means):
            scatter = self.squares[tag] - self.n_photos * np.outer(mean, mean)
            inverse = np.linalg.inv(
                scatter + ridge * max(scatter.diagonal().mean(), 1e-6) * np.eye(len(mean))
            )
            weights[tag], inverses[tag] = inverse @ (self.tagged[tag] - self.n_tagged[tag] * mean), inverse
        regressions = Linear(weights.T, rates - (weights * means).sum(axis=1))
        return WitnessRidge(regressions, means, inverses, self.n_photos)
