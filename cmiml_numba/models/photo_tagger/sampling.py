"""Samples of the photos in which rare tags are not lost."""

from __future__ import annotations

import numpy as np

_FEWEST, _A_TAG, _MOST = 1500, 4, 3000


def map_sample(tags: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """The photos that the maps are learned from. More would add time, and little else."""
    return sample_by_tag(tags, int(np.clip(_A_TAG * tags.shape[1], _FEWEST, _MOST)), rng)


def sample_by_tag(tags: np.ndarray, size: int, rng: np.random.RandomState) -> np.ndarray:
    """The rising rows of a sample of the mask ``tags`` (n_photos, n_labels), in which every tag has its turn.

    The tags take a photo each, then a second, and so on. Photos with no tag take their turns as one more tag.
    """
    order = rng.permutation(len(tags))
    turns = np.full(len(tags), len(tags))
    for column in (*tags.T, tags.sum(axis=1) == 0):
        rows = order[column[order]]
        turns[rows] = np.minimum(turns[rows], np.arange(len(rows)))
    return np.sort(order[np.argsort(turns[order], kind="stable")[:size]])
