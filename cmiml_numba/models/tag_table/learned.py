"""What one fit on a table of tags hands back, and how much its held-out scores say of each tag."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import poisson

from cmiml_numba.models.training import Training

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
_CELLS_AT_ONCE = 1 << 20


class Learned(NamedTuple):
    """One fit. The arrays have a row for each item that it was given."""

    model: Any  # a fitted estimator
    held_out: np.ndarray  # (n_items, n_labels) log odds
    evidence: np.ndarray | None  # (n_items, n_labels, n_sources) for the audit; None if the model has its own
    located: np.ndarray  # as ``held_out``, but from the instances alone
    masks_unknown: bool = False  # whether it ignores an unknown cell, and so needs no guess for it
    # A second stage, fitted on held-out scores, can make noise look learned. These are from before it.
    first_stage: np.ndarray | None = None
    # The log odds of more items, as ``Training.bags`` holds them; None if the model itself takes those.
    logits_of: Callable[[Any], np.ndarray] | None = None


class Fit(NamedTuple):
    learned: Learned
    rows: np.ndarray  # of the table
    training: Training  # of those rows

    def signal(self, scores: np.ndarray) -> Signal:
        return Signal.of(scores, self.training.labels, self.training.known_cells, self.training.group_codes)

    def learned_signal(self) -> Signal:
        first_stage = self.learned.first_stage
        return self.signal(self.learned.held_out if first_stage is None else first_stage)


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
        for column, labelled, used in zip(held_out.T, labels.T, known.T, strict=True):
            scores = column[used]
            tagged = labelled[used] > 0
            known_groups = groups[used]
            with_tag = scores[tagged]
            without = np.sort(scores[~tagged])
            n_pairs = len(with_tag) * len(without)
            # A tie counts half.
            n_below = np.searchsorted(without, with_tag)
            wins = (n_below + np.searchsorted(without, with_tag, "right")).sum() / 2
            n_as_high = len(scores) - n_below - np.searchsorted(np.sort(with_tag), with_tag)
            on_top = known_groups[tagged][n_as_high <= len(with_tag)]
            counts = [
                np.count_nonzero(np.bincount(members))
                for members in (known_groups[tagged], known_groups[~tagged], on_top)
            ]
            rows.append((wins / n_pairs if n_pairs else 0.5, *counts))
        return cls(*np.array(rows, dtype=float).T)

    @property
    def z(self) -> np.ndarray:
        """The rank-sum test's statistic, in which a group counts once."""
        return (self.auc - 0.5) * np.sqrt(
            12 * self.n_with * self.n_without / (self.n_with + self.n_without + 1)
        )

    @property
    def is_learned(self) -> np.ndarray:
        return (self.z > _TELLING_Z) | self._is_on_top

    @property
    def _is_on_top(self) -> np.ndarray:
        """Unlike the area, this test is not swayed by false tags."""
        by_chance = self.n_with**2 / np.maximum(self.n_with + self.n_without, 1)
        return poisson.sf(self.n_on_top - 1, by_chance) < _TELLING_P

    @property
    def is_unseen(self) -> np.ndarray:
        """Whether there were examples enough to learn the tag from, and it was not learned."""
        has_examples = np.minimum(self.n_with, self.n_without) >= _FEWEST_GROUPS
        return has_examples & ~self.is_learned & (self.auc < _POOR_AUC)

    def temper(self, suspicion: np.ndarray) -> None:
        """Lower ``suspicion`` (n_items, n_labels) where a disagreement with the scores is weak evidence."""
        strength = np.clip((self.auc - _TRUSTED_AUC[0]) / (_TRUSTED_AUC[1] - _TRUSTED_AUC[0]), 0.02, 1)
        trust = strength * expit(3 * (self.z - _TELLING_Z))
        # A rare tag is trusted as the whole table is. Its cells keep their order, but stay below ½ unless it
        # has shown itself that it was learned.
        of_table = min(np.average(trust, weights=self.n_with + 1e-9) / 0.8, 1)
        shown = np.maximum(trust, self._is_on_top) * (self.n_with >= _FEWEST_GROUPS)
        for block in np.array_split(suspicion, suspicion.size // _CELLS_AT_ONCE + 1):
            if_rare = np.minimum(of_table * block, 0.45 + 0.55 * shown + 0.04 * block)
            block[:] = np.where(self.n_with < _MANY_GROUPS, if_rare, trust * block)
