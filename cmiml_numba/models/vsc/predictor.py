"""What VSCAligner needs to label the regions of new bags."""

from dataclasses import dataclass

import numpy as np

from cmiml_numba.compiled.labelling import label_bags
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.runtime.threads import blas_threads

# The pairwise term holds a matrix of this size squared for a bag.
LARGEST_PAIRWISE_BAG = 5000


def linear_features(instances: np.ndarray, centre: np.ndarray | None, sigma: float) -> np.ndarray:
    """(n_instances, n_features + 1) φ in units of σ, so that λ means the same for all data, and a 1."""
    return np.c_[(instances - centre) / sigma, np.ones(len(instances))]


@dataclass(frozen=True, eq=False)
class VSCPredictor:
    """Eq. 1."""

    scaling: Scaling
    landmarks: LandmarkFeatures | None  # φ; None for the linear model
    centre: np.ndarray | None  # (n_features,) of the linear model
    sigma: float
    pairwise: float  # α
    weights: np.ndarray  # (n_labels, n_features of φ) w

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) w[label] · φ(x), without the pairwise term."""
        return self._scores(self.scaling.apply(bags), n_jobs)

    def best_labels(self, bags: Bags, allowed: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(n_instances,) eq. 6, among the ``allowed`` (n_instances, n_labels)."""
        scaled = self.scaling.apply(bags)
        return best_labels(self._scores(scaled, n_jobs), allowed, scaled, self.sigma, self.pairwise)

    def _scores(self, scaled: Bags, n_jobs: int | None) -> np.ndarray:
        with blas_threads(n_jobs):
            if self.landmarks is None:
                return linear_features(scaled.instances, self.centre, self.sigma) @ self.weights.T
            return self.landmarks.transform(scaled.instances, self.weights.T, n_jobs)


def check_pairwise_size(bags: Bags, pairwise: float) -> None:
    if pairwise > 0 and bags.sizes.max() > LARGEST_PAIRWISE_BAG:
        raise ValueError(
            f"bag {bags.sizes.argmax()} has {bags.sizes.max()} instances, but the pairwise term allows "
            f"{LARGEST_PAIRWISE_BAG}: set pairwise=0"
        )


def best_labels(
    scores: np.ndarray, allowed: np.ndarray, bags: Bags, sigma: float, pairwise: float
) -> np.ndarray:
    """(K,) labels among the ``allowed`` (K, L) that maximise Σ scores + α Σ V [equal labels] in each bag."""
    check_pairwise_size(bags, pairwise)
    unary = np.ascontiguousarray(np.where(allowed, scores, -np.inf))
    return label_bags(unary, frozen(bags.offsets, np.int64), frozen(bags.instances), sigma, pairwise)
