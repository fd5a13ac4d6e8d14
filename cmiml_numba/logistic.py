"""Logistic regression on soft targets, for calibrating scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def calibrated_logits(evidence: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """(n_bags, L) from ``evidence`` (n_bags, L, n_sources)."""
    return evidence @ weights + biases


def fit_calibration(
    evidence: np.ndarray, targets: np.ndarray, bias_penalty: float, prior: Any = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (n_sources,) ≥ 0 shared by the labels, and a bias (L,) for each, for targets in [0, 1].

    ``bias_penalty`` pulls the biases towards their mean, so that a rare label borrows the others'. A weak
    pull of the weights towards ``prior`` keeps them finite on separable data, and useful on almost none.
    """
    n_sources, n_labels = evidence.shape[2], targets.shape[1]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shared, own = point[:n_sources], point[n_sources], point[n_sources + 1 :]
        logits = calibrated_logits(evidence, weights, shared + own)
        residuals, drift = expit(logits) - targets, weights - prior
        value = (np.logaddexp(0, logits) - targets * logits).sum()
        value += (0.02 * (drift @ drift + shared**2) + bias_penalty * own @ own) / 2
        by_label = residuals.sum(axis=0)
        by_source = np.tensordot(residuals, evidence, 2) + 0.02 * drift
        return value, np.r_[by_source, by_label.sum() + 0.02 * shared, by_label + bias_penalty * own]

    bounds = [(0, None)] * n_sources + [(None, None)] * (1 + n_labels)
    point = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"ftol": 1e-11}).x
    return point[:n_sources], point[n_sources] + point[n_sources + 1 :]
