"""From the scores of a bag's instances to how far each of its tags can be believed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cmiml_numba.data.bags import Bags
from cmiml_numba.linear.logistic import calibrated_logits
from cmiml_numba.linear.tag_noise import false_tag_probabilities, fit_noisy_calibration
from cmiml_numba.models.assignment import Sharing

# Use the maximum score and the log count only. The maximum probability is 0 on nearly all negative bags, so
# the fit would take false tags for the tag's base rate.
_JUDGED_SOURCES = slice(2)


def bag_evidence(bags: Bags, scores: np.ndarray, sharpness: float, n_labels: int) -> np.ndarray:
    """(n_bags, n_labels, 3) each tag's maximum score, log count and maximum probability in each bag.

    ``scores`` is (n_instances, n_labels), or has one more column for "none".
    """
    starts, chances = bags.offsets[:-1], softmax(sharpness * scores, axis=1)
    log_count = np.log(np.add.reduceat(chances, starts) + 1e-12)
    sources = np.maximum.reduceat(scores, starts), log_count, np.maximum.reduceat(chances, starts)
    return np.dstack(sources)[:, :n_labels].astype(np.float64, copy=False)


def won_shares(bags: Bags, scores: np.ndarray, n_labels: int) -> np.ndarray:
    """(n_bags, n_labels) the share of each bag's instances at which a tag has the highest score."""
    cells = bags.bag_index * scores.shape[1] + scores.argmax(axis=1)
    counts = np.bincount(cells, minlength=len(bags) * scores.shape[1]).reshape(len(bags), -1)
    return counts[:, :n_labels] / bags.sizes[:, None]


@dataclass(frozen=True, eq=False)
class TagJudge:
    """A logistic regression on :func:`bag_evidence`, and the rates at which tags are false."""

    weights: np.ndarray  # (2,)
    biases: np.ndarray  # (n_labels,)
    careless: float  # the share of bags that were tagged carelessly
    false_rate: float  # the chance that an absent tag is given to such a bag

    @classmethod
    def of(cls, evidence: np.ndarray, labels: np.ndarray) -> TagJudge:
        """Fit on left-out evidence and the given 0/1 ``labels`` (n_bags, n_labels)."""
        return cls(*fit_noisy_calibration(evidence[..., _JUDGED_SOURCES], labels))

    def logits(self, evidence: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) the log odds that a bag truly has a tag."""
        return calibrated_logits(evidence[..., _JUDGED_SOURCES], self.weights, self.biases)

    def suspicion(self, support: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) the probability that a tag is given but false, from each tag's probability."""
        return false_tag_probabilities(support, labels, self.careless, self.false_rate)

    def trust(self, support: np.ndarray, labels: np.ndarray, sharing: Sharing) -> np.ndarray:
        """(n_bags, n_labels) each tag's weight in sharing out a bag.

        A given tag weighs 1 less its suspicion, and an absent one 0. In a bag with no tags, each weighs the
        square root of its probability.
        """
        false = self.suspicion(support, labels) * sharing.doubt_tags
        return np.where(
            labels.any(axis=1, keepdims=True),
            labels * np.maximum(1 - false, sharing.least_trust),
            np.sqrt(np.maximum(support, sharing.least_trust)),
        )
