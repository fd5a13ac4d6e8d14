"""Whether the photos that look most like one have a tag. In a collection of themes, that tells much."""

from __future__ import annotations

import numpy as np
from scipy.special import logit, softmax

# Of the cosine between two photos' standardised features.
_TEMPERATURE = 0.1
# The weight of the tag's overall rate, which keeps the log odds finite.
_SMOOTHING = 0.01
_CELLS_AT_ONCE = 1 << 22
_MOST_NEIGHBOURS = 20_000


def neighbour_logits(features: np.ndarray, labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """(n_photos, n_labels) logit of Σⱼ softmax(cos(i, j) / T) yⱼ, over the photos j outside i's group."""
    groups = np.arange(len(labels)) if groups is None else groups
    points = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    others = slice(None, None, len(labels) // _MOST_NEIGHBOURS + 1)
    votes = labels[others].astype(np.float32)
    shares = []
    for rows in np.array_split(np.arange(len(labels)), len(labels) * len(votes) // _CELLS_AT_ONCE + 1):
        cosines = np.where(groups[rows, None] == groups[others], -10, points[rows] @ points[others].T)
        shares.append(softmax(cosines / _TEMPERATURE, axis=1) @ votes)
    smoothed = (1 - _SMOOTHING) * np.vstack(shares).astype(np.float64) + _SMOOTHING * labels.mean(axis=0)
    return logit(smoothed.clip(1e-9, 1 - 1e-9))
