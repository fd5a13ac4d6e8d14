"""A bag as one vector, whose products with others approximate the normalised bag kernel."""

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.kernels.landmarks import LandmarkFeatures

_ROWS_AT_ONCE = 1024


def mean_embeddings(bags: Bags, features: LandmarkFeatures, n_jobs: int | None = None) -> np.ndarray:
    """(n_bags, rank) ψ(B) = Σ_{x ∈ B} φ(x), scaled to norm 1.

    So ψ(A) · ψ(B) ≈ K(A, B) / √(K(A, A) K(B, B)), where K sums the kernel over the pairs of instances. The
    time is linear in the instances. A bag that is far from every landmark gets zeros.
    """
    assert features.whitening is not None
    sums = np.zeros((len(bags), len(features.landmarks)))
    owners = bags.bag_index
    for start in range(0, len(owners), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        present, firsts = np.unique(owners[rows], return_index=True)
        sums[present] += np.add.reduceat(features.kernel(bags.instances[rows], n_jobs), firsts)
    embeddings = sums @ features.whitening
    norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
    return embeddings / np.maximum(norms, 1e-12)
