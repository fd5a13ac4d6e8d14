"""Visual similarity between regions (eq. 2) and co-occurrence between tags (eq. 9)."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from cmiml_numba.data.bags import Bags
from cmiml_numba.kernels.distances import nearest_neighbours

_MEDIAN_SAMPLE = 1000


def median_distance(instances: np.ndarray) -> float:
    """σ of eq. 2, over the pairs of a fixed sample. Equal regions are left out, so that it is never 0."""
    distances = pdist(instances[np.random.default_rng(0).permutation(len(instances))[:_MEDIAN_SAMPLE]])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def visual_similarity(
    bags: Bags, sigma: float, n_neighbors: int, n_jobs: int | None = None
) -> sparse.csr_array:
    """V (K, K): exp(-|x - x'|² / σ²) where either region is among the other's nearest; 1 for itself.

    Neighbours come from other bags. Those of one photo are alike in light and grain, whatever they show.
    """
    neighbours, distances = nearest_neighbours(
        bags.instances, n_neighbors, n_jobs=n_jobs, owners=bags.bag_index
    )
    n_regions, k = neighbours.shape
    entries = np.exp(-distances.ravel() / sigma**2), neighbours.ravel(), np.arange(n_regions + 1) * k
    directed = sparse.csr_array(entries, shape=(n_regions, n_regions))
    return directed.maximum(directed.T) + sparse.eye_array(n_regions, format="csr")


def tag_cooccurrence(labels: np.ndarray) -> np.ndarray:
    """U (L, L): the bags with both tags over the bags with either. The diagonal is 1, even if unused."""
    both = labels.T.astype(np.float64) @ labels
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    cooccurrence = both / np.maximum(either, 1)
    np.fill_diagonal(cooccurrence, 1.0)
    return cooccurrence
