"""Ridge regression whose score for a region never rests on that region's own bag."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from cmiml_numba.data.bags import offsets_of

RIDGES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_ROWS_AT_ONCE = 1024
# The ridge is chosen by the left-out error of about this many rows.
_CHOOSING_ROWS = 4096
# Added to the diagonal of the landmarks' kernel, so that directions which are rounding noise get no weight.
_JITTER = 1e-5
# Targets with fewer nonzero entries than this fraction are multiplied as a sparse matrix.
_SPARSE_FRACTION = 0.04


def rows_by_size(offsets: np.ndarray, stride: int = 1) -> list[np.ndarray]:
    """Every ``stride``-th bag's rows, in batches (n_batch, size) of equally large bags."""
    batches, starts, sizes = [], offsets[:-1][::stride], np.diff(offsets)[::stride]
    for size in np.unique(sizes):
        rows = starts[sizes == size, None] + np.arange(size)
        batches += np.array_split(rows, min(-(-rows.size // _ROWS_AT_ONCE), len(rows)))
    return batches


def rows_by_group(groups: np.ndarray, stride: int = 1) -> list[np.ndarray]:
    """As :func:`rows_by_size`, given each row's group."""
    order = np.argsort(groups, kind="stable")
    sizes = np.unique(groups, return_counts=True)[1]
    return [order[rows] for rows in rows_by_size(offsets_of(sizes), stride)]


def left_out_residuals(
    residuals: np.ndarray, hat_factor: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """(I - H_gg)⁻¹ times each group's ``residuals`` (n_rows, L), where H = G Gᵀ and G is ``hat_factor``."""
    if groups is None:
        return residuals / np.maximum(1 - np.einsum("ij,ij->i", hat_factor, hat_factor), 1e-9)[:, None]
    inflated = np.empty_like(residuals)
    for rows in rows_by_group(groups):
        block = hat_factor[rows]
        inflated[rows] = _inflated(residuals[rows], block, _inverse(block))
    return inflated


def gram_of(kernel: np.ndarray) -> np.ndarray:
    """KᵀK, summed in float64. Whitening would blow up the rounding errors of a sum in float32."""
    gram = np.zeros((kernel.shape[1],) * 2, order="F")
    for start in range(0, len(kernel), _ROWS_AT_ONCE):
        rows = kernel[start : start + _ROWS_AT_ONCE].astype(np.float64, copy=False)
        gram = linalg.blas.dsyrk(1.0, rows.T, 1.0, gram, lower=True, overwrite_c=True)
    return gram


def jittered(among_landmarks: np.ndarray) -> np.ndarray:
    """The matrix P of the penalty wᵀ P w, in place of the landmarks' own kernel."""
    among_landmarks.flat[:: len(among_landmarks) + 1] += _JITTER
    return among_landmarks


class Basis(NamedTuple):
    """Φ = K · ``vectors`` has ΦᵀΦ = diag(``values``) and a plain ridge, so a new λ costs no decomposition."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, gram: np.ndarray, penalty: np.ndarray) -> Basis:
        """From the lower triangles of KᵀK and of the penalty's matrix, which are overwritten."""
        values, vectors = linalg.eigh(gram, penalty.T, overwrite_a=True, overwrite_b=True, check_finite=False)
        return cls(np.maximum(values, 0), vectors)


class LeftOutRidge:
    """Scores for each bag's rows from the fit without that bag, in time linear in the number of rows.

    It minimises |K w - t|² + λ wᵀ P w. With the hat matrix H = Φ (ΦᵀΦ + λ)⁻¹ Φᵀ, bag b's left-out residuals
    are (I - H_bb)⁻¹ times its ordinary ones. K (n_rows, n_landmarks) is overwritten by Φ, and sets the
    precision.
    """

    def __init__(
        self, kernel: np.ndarray, penalty: np.ndarray, sizes: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        """With ``groups`` (n_bags,), a bag's whole group is left out."""
        self.values, self.basis = Basis.of(gram_of(kernel), penalty)
        basis = self.basis.astype(kernel.dtype, copy=False)
        for start in range(0, len(kernel), _ROWS_AT_ONCE):
            kernel[start : start + _ROWS_AT_ONCE] = kernel[start : start + _ROWS_AT_ONCE] @ basis
        self.features = kernel
        self.groups = np.repeat(np.arange(len(sizes)) if groups is None else groups, sizes)
        self.batches = rows_by_group(self.groups)
        self._ridge, self._inverses = np.nan, [np.empty(0)]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.features, self.basis, *self._inverses))

    def weights(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        """(n_landmarks, L) the fit on every bag, as weights on K."""
        return self.basis @ (self._sums(targets) / (self.values + ridge)[:, None])

    def best_ridge(self, targets: np.ndarray) -> float:
        """The λ with the least left-out error."""
        sums, errors = self._sums(targets), np.zeros(len(RIDGES))
        for rows in rows_by_group(self.groups, len(targets) // _CHOOSING_ROWS + 1):
            for index, ridge in enumerate(RIDGES):
                shrink = self._shrink(ridge)
                block = self.features[rows] * shrink
                fitted = block.reshape(rows.size, -1) @ (sums * shrink[:, None])
                residuals = targets[rows] - fitted.reshape(*rows.shape, -1)
                errors[index] += np.sum(_inflated(residuals, block, _inverse(block)) ** 2)
        return RIDGES[errors.argmin()]

    def scores(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        """(n_rows, L) left-out predictions of ``targets`` (n_rows, L)."""
        shrink = self._shrink(ridge)
        if ridge != self._ridge:
            self._inverses = []
            self._inverses = [_inverse(self.features[rows] * shrink) for rows in self.batches]
            self._ridge = ridge
        scores = self.features @ (self._sums(targets) * shrink[:, None] ** 2)
        for rows, inverse in zip(self.batches, self._inverses, strict=True):
            given, block = (
                targets[rows],
                self.features[rows] * shrink if rows.shape[1] > len(shrink) else None,
            )
            scores[rows] = given - _inflated(given - scores[rows], block, inverse)
        return scores

    def _shrink(self, ridge: float) -> np.ndarray:
        return (1 / np.sqrt(self.values + ridge)).astype(self.features.dtype)

    def _sums(self, targets: np.ndarray) -> np.ndarray:
        """Φᵀ ``targets``."""
        targets = targets.astype(self.features.dtype, copy=False)
        if (
            targets.shape[1] * _SPARSE_FRACTION > 1
            and np.count_nonzero(targets[::16]) < _SPARSE_FRACTION * targets[::16].size
        ):
            rows, columns = np.divmod(np.flatnonzero(targets != 0), targets.shape[1])
            held = sparse.csc_array((targets[rows, columns], (columns, rows)), shape=targets.shape[::-1])
            return (held @ self.features).T
        return (targets.T @ self.features).T


def _inverse(blocks: np.ndarray) -> np.ndarray:
    """(I - G Gᵀ)⁻¹ for each G; or the smaller (I - Gᵀ G)⁻¹, from which Woodbury's identity gives it."""
    turned = blocks.transpose(0, 2, 1)
    gram = blocks @ turned if blocks.shape[1] <= blocks.shape[2] else turned @ blocks
    return np.linalg.inv(np.eye(gram.shape[1]) - gram).astype(blocks.dtype, copy=False)


def _inflated(residuals: np.ndarray, blocks: np.ndarray | None, inverse: np.ndarray) -> np.ndarray:
    """Left-out residuals from ordinary ones. The ``blocks`` are needed only for Woodbury's identity."""
    if blocks is None or inverse.shape[1] == residuals.shape[1]:
        return inverse @ residuals
    return residuals + blocks @ (inverse @ (blocks.transpose(0, 2, 1) @ residuals))
