"""Each region's confidence in each tag, by non-negative matrix factorisation (eq. 2, 9 and 11)."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from cmiml_numba.data.bags import Bags
from cmiml_numba.kernels.distances import nearest_neighbours
from cmiml_numba.models.assignment import Assignment, assign, least_regions

# A losing tag's confidence falls geometrically. Left to underflow, the update's ratio would become infinite.
_LEAST_CONFIDENCE = 1e-30
_MEDIAN_SAMPLE = 1000


def factorise_confidence(
    similarity: sparse.csr_array,
    cooccurrence: np.ndarray,
    allowed: np.ndarray,
    max_iter: int = 200,
    tol: float = 1e-5,
) -> tuple[np.ndarray, np.ndarray]:
    """R (K, L) ≥ 0 that lowers |V - R U Rᵀ|², and that objective at the start and after each update.

    V (K, K) and U (L, L) must be symmetric. R starts uniform over ``allowed`` (K, L) and is zero elsewhere.
    The update R ← R ∘ (V R U / (R U Rᵀ R U))^¼ keeps zeros, and no K × K product is formed.
    """
    confidence = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
    norm = float(np.vdot(similarity.data, similarity.data))
    history: list[float] = []
    while True:
        related = confidence @ cooccurrence
        pull, overlap = similarity @ related, confidence.T @ related
        history.append(norm - 2 * np.vdot(confidence, pull) + np.vdot(overlap, overlap.T))
        settled = len(history) > 1 and history[-2] - history[-1] <= tol * history[-1]
        if settled or len(history) > max_iter:
            return confidence, np.array(history)
        push = related @ overlap
        confidence *= np.sqrt(np.sqrt(np.divide(pull, push, out=np.zeros_like(pull), where=push > 0)))
        np.maximum(confidence, _LEAST_CONFIDENCE, out=confidence, where=allowed)


def with_least_regions(confidence: np.ndarray, bags: Bags, labels: np.ndarray, share: float) -> np.ndarray:
    """R (K, L) with rows that sum to 1, scaled within each bag until each tag has ``share`` of an even split.

    The factorisation alone lets a bag's commonest tag take the regions of its rare ones.
    """
    least = least_regions(bags, labels, share)
    logits = np.log(np.maximum(confidence, _LEAST_CONFIDENCE))
    return assign(bags, logits, labels, least, Assignment(share, cohesion=0, doubt_tags=False))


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
