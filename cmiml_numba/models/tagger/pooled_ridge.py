"""Tagger's views of a whole bag: kernel ridge regression on one vector that sums it up.

That is either each feature's minimum, maximum and mean, or the bag's kernel mean embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags, pool
from cmiml_numba.data.blocks import Blocks, Source
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures, mean_embeddings, pooled_landmarks
from cmiml_numba.linear.left_out import RIDGES, Basis, gram_of, jittered, left_out_residuals
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads
from cmiml_numba.state.fields import MAY_BE_ABSENT, OF_TRAINING_ITEMS

# The kernel's width comes from the distances among about this many bags.
_WIDTH_SAMPLE = 300
_ROWS_AT_ONCE = 1024
# The ridge is chosen on at most so many blocks of them.
_CHOOSING_BLOCKS = 4
_POOL_A_LANDMARK = 10  # bags among which its neighbours are sought


@dataclass(frozen=True, eq=False)
class PooledPredictor:
    scaling: Scaling
    landmarks: LandmarkFeatures
    weights: np.ndarray  # (rank, n_labels)
    embedding: Annotated[LandmarkFeatures | None, MAY_BE_ABSENT] = None  # φ of the instances

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) the regression's estimate of the ±1 labels."""
        with blas_threads(n_jobs):
            pooled = _summed_up(self.scaling.apply(bags), self.embedding, n_jobs)
            # Where each training bag was one instance, only the mean was kept.
            return self.landmarks.transform(pooled[:, -len(self.landmarks.centre) :], self.weights, n_jobs)


def _summed_up(scaled: Bags, embedding: LandmarkFeatures | None, n_jobs: int | None) -> np.ndarray:
    return pool(scaled) if embedding is None else mean_embeddings(scaled, embedding, n_jobs)


class PooledFit(NamedTuple):
    predictor: PooledPredictor
    left_out: np.ndarray  # (n_bags, n_labels) each training bag's scores from the fit without it


def fit_pooled(
    source: Source,
    labels: np.ndarray,
    n_landmarks: int,
    scaling: Scaling,
    kept_bytes: float,
    random_state: Any,
    n_jobs: int | None,
    groups: np.ndarray | None = None,
    shareable: bool = False,
    embedding: LandmarkFeatures | None = None,
) -> PooledFit:
    """Fit on bags and their 0/1 ``labels`` (n_bags, n_labels), with the ridge of least left-out error.

    Up to ``kept_bytes`` of the kernel are kept between the passes over the bags. With the instances' features
    ``embedding``, the distance is Euclidean, between mean embeddings. Otherwise it is Manhattan, between
    pooled features.
    """
    is_pooled = embedding is None
    # The minimum and the maximum of one instance only repeat its mean.
    first_column = 2 * source.n_features if is_pooled and source.sizes.max() == 1 else 0
    with blas_threads(n_jobs):
        pooled = Blocks(source).stack(
            lambda block: _summed_up(scaling.apply(block.bags), embedding, n_jobs)[:, first_column:]
        )
    distances = pdist(pooled[:: len(pooled) // _WIDTH_SAMPLE + 1], "cityblock" if is_pooled else "euclidean")
    owners = np.arange(len(pooled)) if groups is None else groups
    shuffled = check_random_state(random_state).permutation(len(pooled))
    drawn = shuffled[:n_landmarks]
    points = pooled[drawn]
    if shareable:
        others = shuffled[: _POOL_A_LANDMARK * len(drawn)]
        points = pooled_landmarks(pooled[others], owners[others], np.arange(len(drawn)), n_landmarks)
    gamma = 1 / distances.mean() if distances.any() else 1.0
    landmarks = replace(LandmarkFeatures.plain(points, gamma, manhattan=is_pooled), laplace=not is_pooled)

    # Each block takes whole groups from all over, so that the first few blocks can stand for the rest.
    n_blocks = min(-(-len(pooled) // _ROWS_AT_ONCE), owners.max() + 1)
    blocks = [np.flatnonzero(owners % n_blocks == block) for block in range(n_blocks)]
    targets = 2.0 * labels - 1
    with blas_threads(n_jobs):
        kept = [
            landmarks.kernel(pooled[rows], n_jobs)
            for rows in blocks[: int(kept_bytes / (8 * _ROWS_AT_ONCE * len(points)))]
        ]

        def kernel(block: int) -> np.ndarray:
            return kept[block] if block < len(kept) else landmarks.kernel(pooled[blocks[block]], n_jobs)

        gram, products = np.zeros((len(points),) * 2, order="F"), np.zeros((len(points), labels.shape[1]))
        for block, rows in enumerate(blocks):
            own = kernel(block)
            gram += gram_of(own)
            products += own.T @ targets[rows]
        values, vectors = Basis.of(gram, jittered(landmarks.own_kernel(n_jobs)))
        sums = vectors.T @ products

        def residuals(block: int, ridges: Sequence[float]) -> np.ndarray:
            """(n_ridges, n_rows, n_labels) with each bag or group left out."""
            rows = blocks[block]
            features = kernel(block) @ vectors
            by_ridge = []
            for ridge in ridges:
                shrink = 1 / (values + ridge)
                fitted = features @ (shrink[:, None] * sums)
                own_groups = None if groups is None else groups[rows]
                by_ridge.append(
                    left_out_residuals(targets[rows] - fitted, features * shrink**0.5, own_groups)
                )
            return np.array(by_ridge)

        tried = [residuals(block, RIDGES) for block in range(min(n_blocks, _CHOOSING_BLOCKS))]
        best = np.argmin(sum((own**2).sum(axis=(1, 2)) for own in tried))
        left_out = targets.copy()
        for block, rows in enumerate(blocks):
            left_out[rows] -= (
                tried[block][best] if block < len(tried) else residuals(block, [RIDGES[best]])[0]
            )
    weights = vectors @ (sums / (values + RIDGES[best])[:, None])
    return PooledFit(PooledPredictor(scaling, landmarks, weights, embedding), left_out)


class PooledRidge(BagClassifier):
    """Kernel ridge regression of the ±1 labels on each feature's minimum, maximum and mean over the bag.

    The kernel is exp(-|x - x'|₁ / mean distance), which one outlying feature sways less than a Gaussian.
    ``left_out_scores_`` (n_bags, n_labels) holds each training bag's score from the fit without it.
    """

    predictor_: PooledPredictor
    left_out_scores_: Annotated[np.ndarray, OF_TRAINING_ITEMS]

    def __init__(
        self,
        n_landmarks: int = 1500,
        *,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        fit = fit_pooled(bags, labels, self.n_landmarks, scaling, 1e9, self.random_state, self.n_jobs)
        return _fields(fit)

    @classmethod
    def holding(cls, fit: PooledFit, training: Training, random_state: Any, n_jobs: int | None) -> Self:
        """The estimator for a fit that Tagger has made."""
        model = cls(scaling=fit.predictor.scaling.kind, random_state=random_state, n_jobs=n_jobs)
        return model._keep(training, _fields(fit))


def _fields(fit: PooledFit) -> dict[str, Any]:
    return {"predictor_": fit.predictor, "left_out_scores_": fit.left_out}
