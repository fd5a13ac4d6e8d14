"""What a bag's other tags say of each tag."""

from __future__ import annotations

import numpy as np

# On the scatter matrix of the tags: as if each had so many more bags, that say nothing of the others.
_RIDGE = 5.0


def copies_in_group(tags: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """(n_bags,) how many bags of its group, itself included, have just a bag's ``tags``."""
    if groups is None:
        return np.ones(len(tags))
    rows = np.c_[groups, np.packbits(tags, axis=1)]
    _, kinds, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return counts[kinds.ravel()]


class TagContext:
    """A ridge regression of each tag on all the others, from one matrix inverse."""

    def __init__(self, present: np.ndarray) -> None:
        """``present`` (n_bags, n_labels) is the probability that each bag has each tag."""
        self.n_bags, self.means = len(present), present.mean(axis=0, dtype=np.float64)
        scatter = present.T @ present - self.n_bags * np.outer(self.means, self.means)
        self.inverse = np.linalg.inv(scatter + _RIDGE * np.eye(len(scatter)))

    def evidence(self, present: np.ndarray, n_copies: np.ndarray | None = None) -> np.ndarray:
        """(n_rows, n_labels, 2) for some of those bags. Neither source depends on the cell itself.

        The first is the regression's score with the bag left out, and with it the other ``n_copies``
        (n_rows,) of its row in its group. The second is the probability that the bag has no other tag.
        """
        centred = present - self.means
        solved = centred @ self.inverse
        residuals = solved / self.inverse.diagonal()
        leverages = 1 / self.n_bags + (solved * centred).sum(axis=1, keepdims=True) - solved * residuals
        if n_copies is not None:
            leverages = leverages * n_copies[:, None]
        absent = np.log1p(-np.minimum(present, 0.999))
        scores = present - residuals / np.maximum(1 - leverages, 1e-6)
        return np.dstack(
            [scores - self.left_out_means(present), np.exp(absent.sum(axis=1, keepdims=True) - absent)]
        )

    def left_out_means(self, present: np.ndarray) -> np.ndarray:
        """Each tag's rate in the other bags. Left in the score, it would give the cell itself away."""
        return (self.n_bags * self.means - present) / max(self.n_bags - 1, 1)
