"""Which of the given tags are false.

A tag is truly present with a probability, its support, and is then always given. A share ``careless`` of the
bags was tagged carelessly: there, each absent tag is given all the same with probability ``rate``. With every
bag careless, false tags are independent of each other.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.logistic import minimise

# Before any evidence, on the log-odds scale: one bag in two, and there one absent tag in ten.
_PRIOR_MEAN, _PRIOR_PULL = logit([0.5, 0.1]), 1.0


def false_tag_probabilities(
    support: np.ndarray, labels: np.ndarray, careless: float, rate: float
) -> np.ndarray:
    """(n_bags, L) the probability that a tag was given but is false."""
    return _posterior(logit(np.clip(support, 1e-15, 1 - 1e-15)), labels, logit([careless, rate]))[2]


def fit_noisy_calibration(
    evidence: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The support's weights and biases, ``careless`` and ``rate``, by the likelihood of the given tags.

    They are fitted together: a support that is fitted first explains a few false tags away as bad luck.
    """

    def loss(logits: np.ndarray, noise: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gain, is_careless, false = _posterior(logits, labels, noise)
        drift, (careless, rate) = noise - _PRIOR_MEAN, expit(noise)
        value = (np.logaddexp(0, logits) - labels * logits).sum() - gain + _PRIOR_PULL * drift @ drift / 2
        by_rate = rate * (is_careless * (1 - labels)).sum() - (1 - rate) * false.sum()
        by_noise = np.array([(careless - is_careless).sum(), by_rate]) + _PRIOR_PULL * drift
        return value, expit(logits) - (labels - false), by_noise

    weights, biases, noise = minimise(loss, evidence, _PRIOR_MEAN)
    return weights, biases, float(expit(noise[0])), float(expit(noise[1]))


def _posterior(
    logits: np.ndarray, labels: np.ndarray, noise: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood gained over having no noise; each bag's carelessness; each tag's falseness."""
    log_rate, log_rest = -np.logaddexp(0, -noise[1]), -np.logaddexp(0, noise[1])
    odds = (
        np.where(labels > 0, np.logaddexp(0, log_rate - logits), log_rest).sum(axis=1, keepdims=True)
        + noise[0]
    )
    gain = (np.logaddexp(0, odds) - np.logaddexp(0, noise[0])).sum()
    return gain, expit(odds), labels * expit(odds) * expit(log_rate - logits)
