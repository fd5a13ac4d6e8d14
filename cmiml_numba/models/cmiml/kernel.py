"""CMIML's kernels against the bags that it keeps, and the scores of new bags that follow from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.bag_kernel import bag_kernels, self_kernels
from cmiml_numba.kernels.graphs import Epsilon
from cmiml_numba.linear.spectrum import KernelSums
from cmiml_numba.runtime.threads import blas_threads

# Kernel entries, and instance features, held at once when streaming.
_BLOCK = 1 << 23


# Pickles of release 0.1.0 name this class, so it must keep its name.
@dataclass(frozen=True, eq=False)
class GraphKernels:
    """Eq. 3 for each ε, against the kept bags. ``normalize`` divides by √(K(i, i) K(j, j))."""

    scaling: Scaling
    gamma: float
    epsilons: tuple[Epsilon, ...]
    normalize: bool
    bags: Bags  # a scaled copy of the kept bags
    norms: np.ndarray  # (n_graphs, n_kept) their √K(j, j), or 1

    @classmethod
    def of(
        cls,
        bags: Bags,
        scaling: Scaling,
        gamma: float,
        epsilons: tuple[Epsilon, ...],
        normalize: bool,
        n_jobs: int | None,
    ) -> GraphKernels:
        """Keep these unscaled bags."""
        # Indexing copies, so that the caller's array is not kept.
        kept = scaling.apply(bags)[np.arange(len(bags))]
        return cls(
            scaling, gamma, epsilons, normalize, kept, _norms(kept, gamma, epsilons, normalize, n_jobs)
        )

    def square(self, n_jobs: int | None = None) -> np.ndarray:
        """(n_graphs, n_kept, n_kept)."""
        return self._normalized(
            bag_kernels(self.bags, None, self.gamma, self.epsilons, n_jobs=n_jobs), self.norms
        )

    def times(
        self, bags: Bags, graph_weights: np.ndarray, matrix: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """(n_bags, n) the kernels mixed by δ, times ``matrix`` (n_kept, n), block by block."""
        out = np.empty((len(bags), matrix.shape[1]))
        with blas_threads(n_jobs):
            for rows, kernels in self._blocks(bags, np.arange(len(bags)), n_jobs):
                out[rows] = np.tensordot(graph_weights, kernels, 1) @ matrix
        return out

    def sums(
        self, bags: Bags, labels: np.ndarray, chosen: Any = slice(None), n_jobs: int | None = None
    ) -> KernelSums:
        """The sums over the chosen bags, in memory that does not depend on how many those are."""
        with blas_threads(n_jobs):
            blocks = self._blocks(bags, np.arange(len(bags))[chosen], n_jobs)
            total = KernelSums.of(np.empty((len(self.epsilons), 0, len(self.bags))), labels[:0])
            for rows, kernels in blocks:
                total = total.adding(KernelSums.of(kernels, labels[rows]))
            return total

    def _blocks(
        self, bags: Bags, chosen: np.ndarray, n_jobs: int | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        n_kept, n_graphs = len(self.bags), len(self.epsilons)
        # A few landmarks mean a small memory budget, and need no large block to be efficient.
        block = min(_BLOCK, max((n_graphs * n_kept) ** 2 // 3, _BLOCK >> 5))
        costs = np.cumsum(np.maximum(bags.sizes[chosen] * bags.n_features, n_kept * n_graphs))
        for rows in np.split(chosen, np.flatnonzero(np.diff(costs // block)) + 1):
            scaled = self.scaling.apply(bags[rows])
            kernels = bag_kernels(scaled, self.bags, self.gamma, self.epsilons, n_jobs=n_jobs)
            norms = _norms(scaled, self.gamma, self.epsilons, self.normalize, n_jobs)
            yield rows, self._normalized(kernels, norms)

    def _normalized(self, kernels: np.ndarray, row_norms: np.ndarray) -> np.ndarray:
        if self.normalize:
            kernels *= 1 / row_norms[:, :, None]
            kernels *= 1 / self.norms[:, None, :]
        return kernels


def _norms(
    scaled: Bags, gamma: float, epsilons: tuple[Epsilon, ...], normalize: bool, n_jobs: int | None
) -> np.ndarray:
    if not normalize:
        return np.ones((len(epsilons), len(scaled)))
    return np.sqrt(self_kernels(scaled, gamma, epsilons, n_jobs=n_jobs))


@dataclass(frozen=True, eq=False)
class CMIMLPredictor:
    """Eq. 26."""

    kernels: GraphKernels
    graph_weights: np.ndarray  # (n_graphs,) δ
    concepts: np.ndarray  # (n_kept, n_concepts) P
    label_weights: np.ndarray  # (n_concepts, n_labels) S

    def concept_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_concepts) Kᵀ P."""
        return self.kernels.times(bags, self.graph_weights, self.concepts, n_jobs)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) Kᵀ P S."""
        return self.concept_scores(bags, n_jobs) @ self.label_weights
