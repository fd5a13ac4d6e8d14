"""RankLossSIM's subgradient steps, with the support instances held fixed."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import jit


@jit(fastmath={"reassoc", "contract"})
def rank_loss_steps(
    features: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    order: np.ndarray,
    steps: np.ndarray,
    ridge: float,
    weights: np.ndarray,
) -> None:
    """One subgradient step for each bag in ``order``. ``weights`` (L, n_features) changes in place.

    Column l of ``shares`` (n_instances, L) mixes a bag's instances into its support instance for label l.
    """
    n_labels, n_features = weights.shape
    support, scores, pulls = np.empty((n_labels, n_features)), np.empty(n_labels), np.empty(n_labels)
    for visit in range(len(order)):
        bag, n_pairs = order[visit], 0
        first, last = offsets[bag], offsets[bag + 1]
        np.dot(shares[first:last].T, features[first:last], support)
        for label in range(n_labels):
            score = 0.0
            for feature in range(n_features):
                score += weights[label, feature] * support[label, feature]
            scores[label], pulls[label] = score, 0.0
        for present in range(n_labels):
            if labels[bag, present]:
                for absent in range(n_labels):
                    if not labels[bag, absent]:
                        n_pairs += 1
                        if scores[present] - scores[absent] < 1:
                            pulls[present] += 1
                            pulls[absent] -= 1
        kept = 1 - steps[visit] * ridge
        for label in range(n_labels):
            pull = steps[visit] * pulls[label] / max(n_pairs, 1)
            for feature in range(n_features):
                weights[label, feature] = kept * weights[label, feature] + pull * support[label, feature]
