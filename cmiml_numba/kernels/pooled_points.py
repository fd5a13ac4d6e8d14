"""Landmarks that are no one item's data, so that a model can be shared."""

import numpy as np

_ITEMS_POOLED = 3
_ROWS_AT_ONCE = 256
# Means span less than their points do. Up to this many landmarks, a second mean for each makes up for that.
_MOST_DOUBLED = 1000


def pooled_landmarks(points: np.ndarray, owners: np.ndarray, chosen: np.ndarray, most: int) -> np.ndarray:
    """(n_landmarks, d) one or two means for each ``chosen`` row of ``points``, and at ``most`` so many."""
    doubled = chosen[: max(min(most, _MOST_DOUBLED) - len(chosen), 0)]
    return np.vstack(
        [pooled_points(points, owners, chosen), pooled_points(points, owners, doubled, skipped=2)]
    )


def pooled_points(points: np.ndarray, owners: np.ndarray, chosen: np.ndarray, skipped: int = 0) -> np.ndarray:
    """(n_chosen, d) the mean of each ``chosen`` row of ``points`` and its nearest points of two other owners.

    ``owners`` (n_points,) says which item or group each point belongs to. The nearest ``skipped`` owners are
    passed over, as far as there are others.
    """
    centred = points - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    n_owners = len(np.unique(owners))
    n_others = min(_ITEMS_POOLED, n_owners) - 1
    skipped = min(skipped, n_owners - 1 - n_others)
    sums = points[chosen].astype(np.float64)
    for start in range(0, len(chosen), _ROWS_AT_ONCE):
        rows = chosen[start : start + _ROWS_AT_ONCE]
        distances = norms - 2 * centred[rows] @ centred.T
        nearest = rows
        for rank in range(skipped + n_others):
            distances[owners[nearest, None] == owners] = np.inf
            nearest = distances.argmin(axis=1)
            if rank >= skipped:
                sums[start : start + _ROWS_AT_ONCE] += points[nearest]
    return sums / (n_others + 1)
