"""The steps of CMIML's Algorithm 1, as functions on small matrices."""

import numpy as np

from cmiml_numba.compiled.lasso import two_metric_iteration
from cmiml_numba.models.cmiml.objective import Penalties


def initial_factors(coefficients: np.ndarray, n_concepts: int) -> tuple[np.ndarray, np.ndarray]:
    """Lines 3 and 4: P is the top left singular vectors of A₀ (N, E), and P S is the nearest to A₀."""
    left, singular, right = np.linalg.svd(coefficients, full_matrices=False)
    # A vector beyond the rank of A₀ is arbitrary, and would differ between machines.
    live = singular[:n_concepts] > 1e-12 * singular[0]
    return left[:, :n_concepts] * live, (singular[:n_concepts] * live)[:, None] * right[:n_concepts]


def balance(
    concepts: np.ndarray, label_weights: np.ndarray, penalties: Penalties
) -> tuple[np.ndarray, np.ndarray]:
    """Scale each column of P by t and its row of S by 1/t, which keeps the fit, to the least penalty.

    t = (μ |s|₁ / (2 E λ |p|²))^⅓. Without this step, a poor start switches concepts off for good.
    """
    sizes, norms = np.abs(label_weights).sum(axis=1), np.einsum("ik,ik->k", concepts, concepts)
    live = (sizes > 0) & (norms > 0)
    scale = np.ones(len(sizes))
    ratio = penalties.sparsity / (2 * label_weights.shape[1] * penalties.ridge)
    scale[live] = np.cbrt(ratio * sizes[live]) / np.cbrt(norms[live])
    return concepts * (scale * live), label_weights * (live / scale)[:, None]


def label_weight_step(
    hessian: np.ndarray, linear: np.ndarray, sparsity: float, start: np.ndarray, max_iter: int = 1000
) -> np.ndarray:
    """Eq. 17 for every label, by two-metric projection: S (c, E) minimising ½ sᵀ H s - bᵀ s + μ |s|₁.

    With Z = Kᵀ P, the Hessian (eq. 21) is H = 2 Zᵀ Z / N, and ``linear`` (c, E) is 2 Zᵀ Y / N.
    No iteration raises the objective, so stopping early is safe.
    """
    weights = np.ascontiguousarray(start.T * (np.diag(hessian) > 0))
    hessian, linear = np.ascontiguousarray(hessian), np.ascontiguousarray(linear.T)
    tolerance = 1e-9 * np.abs(linear).max()
    for _ in range(max_iter):
        if not two_metric_iteration(hessian, linear, sparsity, tolerance, weights):
            break
    return weights.T


def sylvester_solve(
    squares: np.ndarray, gram: np.ndarray, shift: float, right_side: np.ndarray
) -> np.ndarray:
    """P (N, c) with diag(squares) P gram + shift P = right_side: eq. 22 in the eigenbasis of K Kᵀ.

    There ``gram`` is S Sᵀ and ``shift`` is λ E N. The eigenbasis of S Sᵀ uncouples every entry.
    """
    values, vectors = np.linalg.eigh(gram)
    return (right_side @ vectors / (np.outer(squares, np.maximum(values, 0)) + shift)) @ vectors.T


def graph_weight_step(quadratic: np.ndarray, linear: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Eq. 24 by Wolfe's reduced gradient: δ on the simplex minimising δᵀ Q δ - 2 bᵀ δ.

    The largest weight is the basic variable and takes up what the others give. The others move against
    their reduced gradients, scaled by the reduced Hessian because the kernels are nearly collinear.
    """
    weights = start.copy()
    for _ in range(50 * len(weights)):
        gradient = quadratic @ weights - linear
        basic = weights.argmax()
        reduced = gradient - gradient[basic]
        free = (weights > 0) | (reduced < 0)
        free[basic] = False
        while free.any():
            moves = np.eye(len(weights))[:, free]
            moves[basic] = -1.0
            direction = -moves @ np.linalg.lstsq(moves.T @ quadratic @ moves, reduced[free], rcond=1e-13)[0]
            blocked = (weights == 0) & (direction < 0)
            if not blocked.any():
                break
            free &= ~blocked
        if not free.any() or -(reduced @ direction) <= 1e-15 * np.abs(quadratic).max():
            break
        room = np.divide(weights, -direction, out=np.full(len(weights), np.inf), where=direction < 0)
        step = min(1.0, room.min())
        weights = np.where(room <= step, 0.0, weights + step * direction)
    return weights / weights.sum()
