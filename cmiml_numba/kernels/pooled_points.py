"""Landmarks that are no one item's data, so that a model can be shared."""

from __future__ import annotations

import numpy as np

_ITEMS_POOLED = 3
_ROWS_AT_ONCE = 256


def pooled_points(points: np.ndarray, owners: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(n_chosen, d) the mean of each ``chosen`` row of ``points`` and its nearest points of two other owners.

    ``owners`` (n_points,) says which item or group each point belongs to.
    """
    centred = points - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    n_others = min(_ITEMS_POOLED, len(np.unique(owners))) - 1
    sums = points[chosen].astype(np.float64)
    for start in range(0, len(chosen), _ROWS_AT_ONCE):
        rows = chosen[start : start + _ROWS_AT_ONCE]
        distances = norms - 2 * centred[rows] @ centred.T
        nearest = rows
        for _ in range(n_others):
            distances[owners[nearest, None] == owners] = np.inf
            nearest = distances.argmin(axis=1)
            sums[start : start + _ROWS_AT_ONCE] += points[nearest]
    return sums / (n_others + 1)
