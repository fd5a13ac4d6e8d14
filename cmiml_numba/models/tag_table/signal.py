"""How much the features say of each tag, judged by held-out scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

# A ranking is better than chance from this many standard errors.
_TELLING_Z = 2.5
# With fewer groups on either side, a poor ranking shows nothing.
_FEWEST_GROUPS = 5
_POOR_AUC = 0.75
# The audit trusts a tag's scores not at all up to the first area, and fully from the second.
_TRUSTED_AUC = 0.55, 0.8


class Signal(NamedTuple):
    """Each array is (n_labels,), and counts the known cells only."""

    auc: np.ndarray  # the area under the ROC curve; ½ if one side has no item
    n_with: np.ndarray  # groups that have the tag
    n_without: np.ndarray

    @classmethod
    def of(cls, held_out: np.ndarray, labels: np.ndarray, known: np.ndarray, groups: np.ndarray) -> Signal:
        """From three arrays (n_items, n_labels), and each item's group."""
        rows = []
        for scores, tagged, used in zip(held_out.T, labels.T > 0, known.T, strict=True):
            tagged = tagged[used]
            n_tagged = int(tagged.sum())
            n_pairs = n_tagged * (len(tagged) - n_tagged)
            wins = rankdata(scores[used])[tagged].sum() - n_tagged * (n_tagged + 1) / 2
            sides = (len(np.unique(groups[used][side])) for side in (tagged, ~tagged))
            rows.append((wins / n_pairs if n_pairs else 0.5, *sides))
        return cls(*np.array(rows, dtype=float).T)

    @property
    def z(self) -> np.ndarray:
        """The rank-sum test's statistic, in which a group counts once."""
        return (self.auc - 0.5) * np.sqrt(
            12 * self.n_with * self.n_without / (self.n_with + self.n_without + 1)
        )

    @property
    def is_learned(self) -> np.ndarray:
        return self.z > _TELLING_Z

    @property
    def is_unseen(self) -> np.ndarray:
        """Whether there were examples enough to learn the tag from, and it was not learned."""
        has_examples = np.minimum(self.n_with, self.n_without) >= _FEWEST_GROUPS
        return has_examples & ~self.is_learned & (self.auc < _POOR_AUC)

    @property
    def reliability(self) -> np.ndarray:
        """From 0 to 1: how far a disagreement with the scores is evidence that a cell is wrong."""
        strength = np.clip((self.auc - _TRUSTED_AUC[0]) / (_TRUSTED_AUC[1] - _TRUSTED_AUC[0]), 0.02, 1)
        return strength * expit(3 * (self.z - _TELLING_Z))
