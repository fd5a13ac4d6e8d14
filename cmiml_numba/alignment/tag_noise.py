"""Which of the given tags are false."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit


def false_tag_probabilities(
    support: np.ndarray, labels: np.ndarray, careless: float, rate: float
) -> np.ndarray:
    """(n_bags, L) the probability that a tag was given but is false.

    A tag is truly present with probability ``support``, and is then always given. A share ``careless`` of
    the bags was tagged carelessly: there, each absent tag is given all the same with probability ``rate``.
    With every bag careless, false tags are independent of each other.
    """
    return _posterior(support, labels, careless, rate)[1]


def fit_noise(support: np.ndarray, labels: np.ndarray, n_steps: int = 10) -> tuple[float, float]:
    """``careless`` and ``rate``, by expectation-maximisation from one bag in two and one tag in ten."""
    careless, rate = 0.5, 0.1
    for _ in range(n_steps):
        is_careless, false = _posterior(support, labels, careless, rate)
        careless = (is_careless.sum() + 0.1) / (len(labels) + 1)
        rate = (false.sum() + 0.01) / ((is_careless * (1 - labels)).sum() + false.sum() + 1)
    return float(careless), float(rate)


def _posterior(
    support: np.ndarray, labels: np.ndarray, careless: float, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    support = np.clip(support, 1e-9, 1)
    by_mistake = (1 - support) * rate
    evidence = np.where(labels > 0, np.log1p(by_mistake / support), np.log1p(-rate))
    is_careless = expit(evidence.sum(axis=1, keepdims=True) + logit(careless))
    return is_careless, labels * is_careless * by_mistake / (support + by_mistake)
