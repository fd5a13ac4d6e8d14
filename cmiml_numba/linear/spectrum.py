"""Ridge regression at any penalty, from a kernel's eigendecomposition or from sums over the bags."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_INFLATION = 1.05


class Spectrum(NamedTuple):
    """K = U diag(w) Uᵀ, with the targets Y seen from U. A ``shift`` ρ is the penalty in (K² + ρ)⁻¹ K Y.

    For a kernel against landmarks, w and U are its singular values and its right singular vectors.
    """

    values: np.ndarray  # (N,) w
    vectors: np.ndarray  # (N, N) U
    targets: np.ndarray  # (N, E) Uᵀ Y
    target_norm: float  # |Y|²
    n_bags: int

    @classmethod
    def of(cls, kernel: np.ndarray, targets: np.ndarray) -> Spectrum:
        values, vectors = np.linalg.eigh(kernel.astype(np.float64, copy=False))
        return cls(
            np.maximum(values, 0), vectors, vectors.T @ targets, float(np.vdot(targets, targets)), len(kernel)
        )

    def shift_of(self, ridge: float) -> float:
        """ρ = λ E N."""
        return ridge * self.targets.shape[1] * self.n_bags

    def coefficients(self, shift: float) -> np.ndarray:
        """(N, E) Uᵀ A for the A that minimises |K A - Y|² + ρ |A|² (CMIML eq. 13)."""
        return (self.values / (self.values**2 + shift))[:, None] * self.targets

    def best_shift(self) -> float:
        """The ρ of eq. 13 with the least generalised cross-validation error."""
        shifts = max(self.values.mean(), 1e-12) ** 2 * np.logspace(2, -2, 33)
        kept = shifts[:, None] / (self.values**2 + shifts[:, None])
        # Fitted degrees of freedom count a little extra, or one pair of equal bags would make an exact
        # fit look perfect.
        spare = np.maximum(self.n_bags - _INFLATION * (1 - kept).sum(axis=1), 1e-9)
        energies = (self.targets**2).sum(axis=1)
        out_of_reach = max(self.target_norm - energies.sum(), 0.0)
        errors = (kept**2 @ energies + out_of_reach) / spare**2
        return float(shifts[errors.argmin()])

    def left_out_scores(self, ridge: float) -> np.ndarray:
        """(N, E) what kernel ridge regression, (K + ridge)⁻¹ Y, predicts for each bag if left out."""
        inverse = 1 / (self.values + ridge)
        residuals = self.vectors @ (inverse[:, None] * self.targets) / (self.vectors**2 @ inverse)[:, None]
        return self.vectors @ self.targets - residuals


@dataclass(frozen=True)
class KernelSums:
    """For g graphs and M landmarks. Sums of different bags add, which is what lets a fit stream."""

    gram: np.ndarray  # (g, M, g, M) Kθᵀ Kθ'
    correlations: np.ndarray  # (g, M, E) Kθᵀ Y
    n_bags: int

    @classmethod
    def of(cls, kernels: np.ndarray, labels: np.ndarray) -> KernelSums:
        """From kernels (g, n_bags, M) and 0/1 labels (n_bags, E)."""
        n_graphs, n_bags, n_landmarks = kernels.shape
        rows = kernels.transpose(1, 0, 2).reshape(n_bags, n_graphs * n_landmarks)
        gram = (rows.T @ rows).reshape(n_graphs, n_landmarks, n_graphs, n_landmarks)
        return cls(gram, (rows.T @ (2.0 * labels - 1)).reshape(n_graphs, n_landmarks, -1), n_bags)

    def __add__(self, other: KernelSums) -> KernelSums:
        return KernelSums(
            self.gram + other.gram, self.correlations + other.correlations, self.n_bags + other.n_bags
        )

    def adding(self, other: KernelSums) -> KernelSums:
        """As ``+``, but into this one's matrix, which is large."""
        gram = np.add(self.gram, other.gram, out=self.gram)
        return KernelSums(gram, self.correlations + other.correlations, self.n_bags + other.n_bags)

    def __sub__(self, other: KernelSums) -> KernelSums:
        return KernelSums(
            self.gram - other.gram, self.correlations - other.correlations, self.n_bags - other.n_bags
        )

    def spectrum(self) -> Spectrum:
        """The singular values and right singular vectors of the mean kernel."""
        squares, vectors = np.linalg.eigh(self.gram.mean(axis=(0, 2)))
        # Below this, an eigenvalue of KᵀK is rounding noise.
        values = np.sqrt(np.where(squares > 1e-14 * squares[-1], squares, 0))[:, None]
        correlations = vectors.T @ self.correlations.mean(axis=0)
        targets = np.divide(correlations, values, out=np.zeros_like(correlations), where=values > 0)
        return Spectrum(values[:, 0], vectors, targets, float(self.n_bags * targets.shape[1]), self.n_bags)
