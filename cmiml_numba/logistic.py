"""Logistic regression on soft targets, for calibrating scores."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cmiml_numba.compiled.launch import blas_threads

_BIAS_PULL, _WEIGHT_PULL = 2.0, 0.02


def calibrated_logits(evidence: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """(n_bags, L) from ``evidence`` (n_bags, L, n_sources)."""
    return evidence @ weights + biases


def fit_calibration(evidence: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (n_sources,) ≥ 0 shared by the labels, and a bias (L,) for each, for targets in [0, 1].

    The biases are pulled towards their mean, so that a rare label borrows the others'. A weak
    pull of the weights towards 1 keeps them finite on separable data, and useful on almost none.
    """
    n_sources, n_labels = evidence.shape[2], targets.shape[1]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shared, own = point[:n_sources], point[n_sources], point[n_sources + 1 :]
        logits = calibrated_logits(evidence, weights, shared + own)
        residuals, drift = expit(logits) - targets, weights - 1
        value = (np.logaddexp(0, logits) - targets * logits).sum()
        value += (_WEIGHT_PULL * (drift @ drift + shared**2) + _BIAS_PULL * own @ own) / 2
        by_label = residuals.sum(axis=0)
        by_source = np.tensordot(residuals, evidence, 2) + _WEIGHT_PULL * drift
        return value, np.r_[by_source, by_label.sum() + _WEIGHT_PULL * shared, by_label + _BIAS_PULL * own]

    bounds = [(0, None)] * n_sources + [(None, None)] * (1 + n_labels)
    # SciPy's and NumPy's BLAS threads would spin against each other over these tiny products.
    with blas_threads(1):
        point = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"ftol": 1e-11}).x
    return point[:n_sources], point[n_sources] + point[n_sources + 1 :]
