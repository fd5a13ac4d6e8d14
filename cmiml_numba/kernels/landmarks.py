"""Explicit features whose products approximate a kernel between instances, or between bags."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.kernels.distances import squared_distances
from cmiml_numba.runtime.threads import map_on_threads, thread_count
from cmiml_numba.state.fields import MAY_BE_ABSENT

_ROWS_AT_ONCE = 1024
# Directions of the landmarks' kernel below this fraction of its largest eigenvalue are rounding noise.
_LEAST_EIGENVALUE = 1e-8
_ITEMS_POOLED = 3
_SEARCHED_AT_ONCE = 256
# Means span less than their points do. Up to this many landmarks, a second mean for each makes up for that.
_MOST_DOUBLED = 1000


# Pickles of release 0.1.0 name this class, so it must stay reachable here.
@dataclass(frozen=True, eq=False)
class LandmarkFeatures:
    """Nyström features: φ(x) = κ(x, landmarks) W, with W Wᵀ the inverse of the landmarks' own kernel.

    The landmarks are a random sample of the training instances. With all of them, φ(x)·φ(x') is exactly
    κ(x, x') = exp(-γ |x - x'|²) on those instances. ``manhattan`` makes it exp(-γ |x - x'|₁), and
    ``laplace`` exp(-γ |x - x'|).
    """

    gamma: float
    manhattan: bool
    centre: np.ndarray  # (n_features,)
    landmarks: np.ndarray  # (n_landmarks, n_features) less the centre
    whitening: np.ndarray | None  # (n_landmarks, rank) W; None where the weights take κ itself
    laplace: Annotated[bool, MAY_BE_ABSENT] = False

    @classmethod
    def of(
        cls,
        instances: np.ndarray,
        gamma: float,
        n_landmarks: int,
        random_state: Any = 0,
        *,
        manhattan: bool = False,
        n_jobs: int | None = None,
    ) -> LandmarkFeatures:
        """Draw up to ``n_landmarks`` of the training ``instances`` (n_instances, n_features)."""
        chosen = instances[check_random_state(random_state).permutation(len(instances))[:n_landmarks]]
        unwhitened = cls.plain(chosen, gamma, manhattan)
        values, vectors = np.linalg.eigh(unwhitened.kernel(chosen, n_jobs))
        kept = values > _LEAST_EIGENVALUE * values[-1]
        return replace(unwhitened, whitening=vectors[:, kept] / np.sqrt(values[kept]))

    @classmethod
    def plain(cls, landmarks: np.ndarray, gamma: float, manhattan: bool = False) -> LandmarkFeatures:
        """φ = κ, for these landmarks (n_landmarks, n_features)."""
        centre = landmarks.mean(axis=0, dtype=np.float64)
        return cls(gamma, manhattan, centre, landmarks - centre, None)

    def own_kernel(self, n_jobs: int | None = None) -> np.ndarray:
        """(n_landmarks, n_landmarks) κ."""
        return self.kernel(self.landmarks + self.centre, n_jobs)

    def kernel(self, instances: np.ndarray, n_jobs: int | None = None, dtype: Any = np.float64) -> np.ndarray:
        """(n_instances, n_landmarks) κ. In float32 it is several times faster, and right to about 1e-6."""
        points = instances - self.centre
        if self.manhattan:
            exponents = _manhattan_distances(points, self.landmarks, n_jobs)
        elif self.laplace:
            exponents = np.sqrt(squared_distances(points, self.landmarks, n_jobs))
        elif dtype == np.float32:
            return gaussian(points * self.gamma**0.5, self.landmarks * self.gamma**0.5, dtype)
        else:
            exponents = squared_distances(points, self.landmarks, n_jobs)
        exponents *= -self.gamma
        return np.exp(exponents, out=exponents).astype(dtype, copy=False)

    def transform(
        self, instances: np.ndarray, weights: np.ndarray | None = None, n_jobs: int | None = None
    ) -> np.ndarray:
        """(n_instances, rank) φ; or φ times ``weights`` (rank, n), without ever holding φ."""
        mapping = self.whitening if weights is None else weights
        if self.whitening is not None and weights is not None:
            mapping = self.whitening @ weights
        assert mapping is not None
        out = np.empty((len(instances), mapping.shape[1]))
        for start in range(0, len(instances), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            np.matmul(self.kernel(instances[rows], n_jobs), mapping, out=out[rows])
        return out


def gaussian(points: np.ndarray, landmarks: np.ndarray, dtype: Any) -> np.ndarray:
    """(n_points, n_landmarks) exp(-|point - landmark|²), from one matrix product."""
    # Points this far out are unlike everything, and their squares would overflow in float32.
    left = np.ones((len(points), points.shape[1] + 2), dtype)
    near = np.clip(points, -1e6, 1e6, out=left[:, :-2])
    left[:, -2] = -np.einsum("ij,ij->i", near, near)
    right = np.c_[2 * landmarks, np.ones(len(landmarks)), -(landmarks**2).sum(axis=1)].astype(dtype)
    exponents = left @ right.T
    # The lower bound keeps out subnormal numbers, which are slow.
    return np.exp(np.clip(exponents, -30, 0, out=exponents), out=exponents)


def _manhattan_distances(points: np.ndarray, landmarks: np.ndarray, n_jobs: int | None) -> np.ndarray:
    out, n_threads = np.empty((len(points), len(landmarks))), thread_count(n_jobs)
    chunks = zip(np.array_split(points, n_threads), np.array_split(out, n_threads), strict=True)
    list(map_on_threads(lambda chunk: cdist(chunk[0], landmarks, "cityblock", out=chunk[1]), chunks, n_jobs))
    return out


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


def pooled_landmarks(points: np.ndarray, owners: np.ndarray, chosen: np.ndarray, most: int) -> np.ndarray:
    """(n_landmarks, d) one or two means for each ``chosen`` row of ``points``, and at ``most`` so many.

    They are no one item's data, so that a model can be shared.
    """
    doubled = chosen[: max(min(most, _MOST_DOUBLED) - len(chosen), 0)]
    return np.vstack(
        [pooled_points(points, owners, chosen), pooled_points(points, owners, doubled, skipped=2)]
    )


def pooled_points(points: np.ndarray, owners: np.ndarray, chosen: np.ndarray, skipped: int = 0) -> np.ndarray:
    """(n_chosen, d) the mean of each ``chosen`` row of ``points`` and its nearest points of two other owners.

    ``owners`` (n_points,) says which item or group each point belongs to. The nearest ``skipped`` owners are
    passed over, as far as there are others.
    """
    centred = points - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    n_owners = len(np.unique(owners))
    n_others = min(_ITEMS_POOLED, n_owners) - 1
    skipped = min(skipped, n_owners - 1 - n_others)
    sums = points[chosen].astype(np.float64)
    for start in range(0, len(chosen), _SEARCHED_AT_ONCE):
        rows = chosen[start : start + _SEARCHED_AT_ONCE]
        distances = norms - 2 * centred[rows] @ centred.T
        nearest = rows
        for rank in range(skipped + n_others):
            distances[owners[nearest, None] == owners] = np.inf
            nearest = distances.argmin(axis=1)
            if rank >= skipped:
                sums[start : start + _SEARCHED_AT_ONCE] += points[nearest]
    return sums / (n_others + 1)
