"""Dual coordinate ascent for a linear support vector machine with a weighted penalty."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import jit


@jit(fastmath={"reassoc", "contract"})
def hinge_epoch(
    features: np.ndarray,
    signs: np.ndarray,
    freedom: np.ndarray,
    curvatures: np.ndarray,
    cost: float,
    order: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Visit the rows in ``order``, for ½ Σₖ wₖ² / freedomₖ + cost Σᵢ max(0, 1 - signᵢ w·xᵢ).

    ``curvatures`` is Σₖ freedomₖ xᵢₖ² for each row. ``duals`` (n_rows,) and ``weights`` (n_features,)
    change in place, and keep w = freedom ∘ Σᵢ dualᵢ signᵢ xᵢ.
    """
    for row in order:
        score = 0.0
        for feature in range(len(weights)):
            score += weights[feature] * features[row, feature]
        dual = min(max(duals[row] + (1 - signs[row] * score) / curvatures[row], 0.0), cost)
        change = (dual - duals[row]) * signs[row]
        if change != 0:
            duals[row] = dual
            for feature in range(len(weights)):
                weights[feature] += change * freedom[feature] * features[row, feature]
