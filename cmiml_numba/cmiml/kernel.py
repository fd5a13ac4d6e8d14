"""CMIML's kernels against its training bags."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from cmiml_numba.bags import Bags
from cmiml_numba.kernels.bag_kernel import bag_kernels, self_kernels
from cmiml_numba.kernels.graphs import Epsilon


class GraphKernels(BaseEstimator):
    """Eq. 3 for each ε, between scaled bags. ``normalize`` divides by √(K(i, i) K(j, j))."""

    def __init__(self, gamma: float, epsilons: tuple[Epsilon, ...], normalize: bool) -> None:
        self.gamma = gamma
        self.epsilons = epsilons
        self.normalize = normalize

    def fit_transform(self, bags: Bags, n_jobs: int | None = None) -> np.ndarray:
        """(n_graphs, n_bags, n_bags). Keeps the bags."""
        kernels = bag_kernels(bags, None, self.gamma, self.epsilons, n_jobs=n_jobs)
        self.bags_ = bags
        self.norms_ = np.sqrt(np.einsum("gii->gi", kernels))
        if self.normalize:
            kernels /= self.norms_[:, :, None]
            kernels /= self.norms_[:, None, :]
        return kernels

    def transform(self, bags: Bags, n_jobs: int | None = None) -> np.ndarray:
        """(n_graphs, n_bags, n_kept_bags)."""
        settings: dict[str, Any] = {"gamma": self.gamma, "epsilons": self.epsilons, "n_jobs": n_jobs}
        kernels = bag_kernels(bags, self.bags_, **settings)
        if self.normalize:
            kernels /= np.sqrt(self_kernels(bags, **settings))[:, :, None]
            kernels /= self.norms_[:, None, :]
        return kernels
