"""One iteration of the two-metric projection method for the lasso (CMIML eq. 17, 20 and 21)."""

import numpy as np

from cmiml_numba.compiled.launch import jit

# Keeps the Newton system definite when concepts coincide.
DAMPING = 1e-10


@jit(fastmath={"reassoc", "contract"})
def _solve_free(
    hessian: np.ndarray, free: np.ndarray, n_free: int, vector: np.ndarray, factor: np.ndarray
) -> None:
    """Overwrite ``vector`` with H⁻¹ vector, for the block of H on the free variables, by Cholesky."""
    for i in range(n_free):
        for j in range(i + 1):
            total = hessian[free[i], free[j]]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = total / factor[j, j]
            else:
                factor[i, i] = np.sqrt(max(total, 0.0) + DAMPING * hessian[free[i], free[i]])
        for k in range(i):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] /= factor[i, i]
    for i in range(n_free - 1, -1, -1):
        vector[i] /= factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * vector[i]


@jit(fastmath={"reassoc", "contract"})
def two_metric_iteration(
    hessian: np.ndarray, linear: np.ndarray, sparsity: float, tolerance: float, weights: np.ndarray
) -> int:
    """Improve each row s of ``weights`` (E, c) on ½ sᵀ H s - bᵀ s + μ |s|₁, b being a row of ``linear``.

    Variables that are zero, and that the gradient holds there, stay out of a Newton step on the rest.
    The step is projected onto the current orthant and halved until the objective falls enough. Returns
    how many rows moved; a row within ``tolerance`` of optimality does not.
    """
    c = len(hessian)
    free, factor = np.empty(c, np.int64), np.empty((c, c))
    slope, sign, direction, move = np.empty(c), np.empty(c), np.empty(c), np.empty(c)
    n_moved = 0
    for label in range(len(weights)):
        # A literal 0 would compile _solve_free twice.
        n_free, violation = np.int64(0), 0.0
        for k in range(c):
            gradient = -linear[label, k]
            for j in range(c):
                gradient += hessian[k, j] * weights[label, j]
            if weights[label, k] != 0 or abs(gradient) > sparsity:
                side = weights[label, k] if weights[label, k] != 0 else -gradient
                free[n_free], sign[n_free] = k, 1.0 if side > 0 else -1.0
                slope[n_free] = gradient + sparsity * sign[n_free]
                violation = max(violation, abs(slope[n_free]))
                n_free += 1
        if violation <= tolerance:
            continue

        # Drop each zero variable that the Newton step would give the wrong sign, and solve again without it.
        n_before = n_free + 1
        while n_free < n_before:
            for i in range(n_free):
                direction[i] = -slope[i]
            _solve_free(hessian, free, n_free, direction, factor)
            n_before, n_free = n_free, np.int64(0)
            for i in range(n_before):
                if weights[label, free[i]] != 0 or direction[i] * sign[i] > 0:
                    free[n_free], sign[n_free], slope[n_free] = free[i], sign[i], slope[i]
                    n_free += 1

        # Up to the first sign change, the objective is the quadratic that the Newton step minimises.
        safe_step = 1.0
        for i in range(n_free):
            if direction[i] * sign[i] < 0:
                safe_step = min(safe_step, -weights[label, free[i]] / direction[i] * (1 + 1e-14))
        step = 1.0
        while True:
            first_order, second_order = 0.0, 0.0
            for i in range(n_free):
                value = weights[label, free[i]]
                move[i] = step * direction[i] if (value + step * direction[i]) * sign[i] > 0 else -value
                first_order += slope[i] * move[i]
                second_order += 0.5 * hessian[free[i], free[i]] * move[i] ** 2
                for j in range(i):
                    second_order += hessian[free[i], free[j]] * move[i] * move[j]
            if first_order < 0 and first_order + second_order <= 1e-4 * first_order:
                for i in range(n_free):
                    weights[label, free[i]] += move[i]
                n_moved += 1
                break
            if step <= safe_step:
                break
            step = max(step / 2, safe_step) if step > 1e-3 else safe_step
    return n_moved
