"""Logistic regression that turns scores into the probabilities of tags."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cmiml_numba.compiled.launch import blas_threads

_BIAS_PULL, _WEIGHT_PULL = 2.0, 0.02

# From the logits and its own parameters: a negative log-likelihood, and its gradients in both.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def calibrated_logits(evidence: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """(n_bags, L) from ``evidence`` (n_bags, L, n_sources)."""
    return evidence @ weights + biases


def fit_calibration(evidence: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases for targets (n_bags, L) in [0, 1] that are taken at their word."""

    def loss(logits: np.ndarray, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return (np.logaddexp(0, logits) - targets * logits).sum(), expit(logits) - targets, parameters

    return minimise(loss, evidence)[:2]


def minimise(
    loss: Loss, evidence: np.ndarray, start: Sequence[float] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (n_sources,) ≥ 0 shared by the labels, a bias (L,) for each, and the loss's own parameters.

    The biases are pulled towards their mean, so that a rare label borrows the others'. A weak pull of the
    weights towards 1 keeps them finite on separable data, and useful on almost none.
    """
    _, n_labels, n_sources = evidence.shape
    cuts = np.cumsum([n_sources, 1, n_labels])

    def penalised(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shared, own, parameters = np.split(point, cuts)
        value, residuals, by_parameter = loss(calibrated_logits(evidence, weights, shared + own), parameters)
        drift, by_label = weights - 1, residuals.sum(axis=0)
        value += (_WEIGHT_PULL * (drift @ drift + shared @ shared) + _BIAS_PULL * own @ own) / 2
        by_source = np.tensordot(residuals, evidence, 2) + _WEIGHT_PULL * drift
        by_shared = by_label.sum() + _WEIGHT_PULL * shared
        return value, np.r_[by_source, by_shared, by_label + _BIAS_PULL * own, by_parameter]

    bounds = [(0, None)] * n_sources + [(None, None)] * (1 + n_labels + len(start))
    # SciPy's and NumPy's BLAS threads would spin against each other over these tiny products.
    with blas_threads(1):
        found = minimize(
            penalised, np.r_[np.zeros(cuts[-1]), start], jac=True, bounds=bounds, options={"ftol": 1e-11}
        )
    weights, shared, own, parameters = np.split(found.x, cuts)
    return weights, shared + own, parameters
