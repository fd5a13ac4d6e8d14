"""TagFinder's first weights: a regression of the bags' tags on all their instances, or a few exemplars."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmiml_numba.data.blocks import Block
from cmiml_numba.models.finder.settings import FinderSettings, Focus
from cmiml_numba.models.finder.targets import Targets

# A landmark's weight falls no further than with so many deviations below the best.
_LARGEST_GAP = 15


def first_weights(
    targets: Targets, signs: np.ndarray, focuses: Sequence[Focus], settings: FinderSettings
) -> np.ndarray:
    """(n_landmarks, n_columns). ``signs`` (n_bags, n_columns) is 1 for the tagged bags, and sums to 0.

    An exemplar is a landmark to which the tagged bags have a closer instance than the others.
    """
    signs = signs.astype(targets.features.dtype)
    from_exemplars = np.array([focus.starts_at_exemplars for focus in focuses])

    def even_shares(block: Block, features: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, ...]:
        # A mean over each bag, so that a large bag does not outweigh the others.
        shares = signs * ~from_exemplars / block.sizes[:, None].astype(features.dtype)
        shares = np.repeat(shares, block.sizes, axis=0)
        if not from_exemplars.any():
            return (shares,)
        nearest = _bag_maxima(features, block.offsets).astype(np.float64)
        return shares, nearest.sum(axis=0), (nearest**2).sum(axis=0), nearest.T @ signs[:, from_exemplars]

    of_nearest = targets.update(even_shares, signs)
    weights = targets.regression()
    if from_exemplars.any():
        total, squares, lead = of_nearest
        variance = squares / len(signs) - np.square(total / len(signs))
        deviation = np.sqrt(np.maximum(variance, 1e-12))[:, None]
        z = lead / deviation / np.maximum(np.linalg.norm(signs[:, from_exemplars], axis=0), 1)
        behind = np.maximum(z - z.max(axis=0), -_LARGEST_GAP)
        weights[:, from_exemplars] = np.exp(settings.exemplar_sharpness * behind) / deviation
    return weights


def _bag_maxima(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    # For wide rows this is several times faster than ``np.maximum.reduceat``.
    return np.array([bag.max(axis=0) for bag in np.split(values, offsets[1:-1])])
