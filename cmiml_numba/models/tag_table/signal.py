"""How much the features say of each tag, judged by held-out scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import poisson, rankdata

# A ranking is better than chance from this many standard errors.
_TELLING_Z = 2.5
# With fewer groups on either side, a poor ranking shows nothing.
_FEWEST_GROUPS = 5
_POOR_AUC = 0.75
# The audit trusts a tag's scores not at all up to the first area, and fully from the second.
_TRUSTED_AUC = 0.55, 0.8
# With fewer groups, a poor area may only mean that several of the tag's cells are wrong.
_MANY_GROUPS = 20
# A tag is learned too if chance would so seldom put as many of its groups at the top.
_TELLING_P = 0.002


class Signal(NamedTuple):
    """Each array is (n_labels,), and counts the known cells only."""

    auc: np.ndarray  # the area under the ROC curve; ½ if one side has no item
    n_with: np.ndarray  # groups that have the tag
    n_without: np.ndarray
    n_on_top: np.ndarray  # groups with the tag, among as many of the best-scored items as have it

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
            top = np.flatnonzero(rankdata(-scores[used], "max") <= n_tagged)
            n_on_top = len(np.unique(groups[used][top[tagged[top]]]))
            rows.append((wins / n_pairs if n_pairs else 0.5, *sides, n_on_top))
        return cls(*np.array(rows, dtype=float).T)

    @property
    def z(self) -> np.ndarray:
        """The rank-sum test's statistic, in which a group counts once."""
        return (self.auc - 0.5) * np.sqrt(
            12 * self.n_with * self.n_without / (self.n_with + self.n_without + 1)
        )

    @property
    def is_learned(self) -> np.ndarray:
        by_chance = self.n_with**2 / np.maximum(self.n_with + self.n_without, 1)
        return (self.z > _TELLING_Z) | (poisson.sf(self.n_on_top - 1, by_chance) < _TELLING_P)

    @property
    def is_unseen(self) -> np.ndarray:
        """Whether there were examples enough to learn the tag from, and it was not learned."""
        has_examples = np.minimum(self.n_with, self.n_without) >= _FEWEST_GROUPS
        return has_examples & ~self.is_learned & (self.auc < _POOR_AUC)

    def tempered(self, suspicion: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) lower where a disagreement with the scores is weak evidence that a
        cell is wrong.
        """
        strength = np.clip((self.auc - _TRUSTED_AUC[0]) / (_TRUSTED_AUC[1] - _TRUSTED_AUC[0]), 0.02, 1)
        trust = strength * expit(3 * (self.z - _TELLING_Z))
        # A rare tag is trusted as the whole table is. Its cells keep their order, but stay below ½ unless it
        # has shown itself that it was learned.
        of_table = min(np.average(trust, weights=self.n_with + 1e-9) / 0.8, 1)
        shown = trust * (self.n_with >= _FEWEST_GROUPS)
        if_rare = np.minimum(of_table * suspicion, 0.45 + 0.55 * shown + 0.04 * suspicion)
        return np.where(self.n_with < _MANY_GROUPS, if_rare, trust * suspicion)
