"""Each region's confidence in each tag, by non-negative matrix factorisation (eq. 11)."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from cmiml_numba.data.bags import Bags
from cmiml_numba.models.assignment import Sharing, assign, least_regions

# A losing tag's confidence falls geometrically. Left to underflow, the update's ratio would become infinite.
_LEAST_CONFIDENCE = 1e-30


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


def with_least_shares(confidence: np.ndarray, bags: Bags, labels: np.ndarray, share: float) -> np.ndarray:
    """R (K, L) with rows that sum to 1, scaled within each bag until each tag has ``share`` of an even split.

    The factorisation alone lets a bag's commonest tag take the regions of its rare ones.
    """
    least = least_regions(bags, labels, share)
    logits = np.log(np.maximum(confidence, _LEAST_CONFIDENCE))
    return assign(bags, logits, labels, least, Sharing(share, cohesion=0, doubt_tags=False))
