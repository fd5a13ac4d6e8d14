"""Gaussian similarities to landmarks, block by block, and the basis in which ridge regression is diagonal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import gaussian, pooled_landmarks
from cmiml_numba.models.defaults import default_gamma
from cmiml_numba.models.finder.settings import FinderSettings


@dataclass(frozen=True, eq=False)
class Similarities:
    """x ↦ exp(-γ |x - landmark|²), after a scaling."""

    scaling: Scaling
    centre: np.ndarray  # (n_features,)
    factor: float  # √γ
    landmarks: np.ndarray  # (n_landmarks, n_features) scaled, centred and multiplied by the factor

    def of(self, instances: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """(n_instances, n_landmarks) for unscaled instances."""
        scaled = self.scaling.apply(_one_bag(instances)).instances
        # The instances' own precision is all that there is, and float32 halves the traffic.
        centre = self.centre.astype(np.result_type(scaled.dtype, dtype))
        points = scaled - centre
        points *= self.factor
        return gaussian(points, self.landmarks, dtype)


def _one_bag(instances: np.ndarray) -> Bags:
    return Bags.from_instances(instances, [0, len(instances)])


def draw_similarities(
    blocks: Blocks,
    scaling: str,
    settings: FinderSettings,
    rng: np.random.Generator,
    groups: np.ndarray | None = None,
) -> Similarities:
    rows = _drawn_rows(blocks, settings.landmark_pool, rng)
    pool = _one_bag(blocks.instances_at(rows))
    fitted = Scaling.of(scaling, pool)
    pool = fitted.apply(pool)
    centre = pool.instances.mean(axis=0, dtype=np.float64)
    factor = float(np.sqrt(default_gamma(pool, settings.width)))
    points = (pool.instances - centre) * factor
    chosen = _spread_out(points, settings, rng)
    if not settings.shareable:
        return Similarities(fitted, centre, factor, points[chosen])
    bags = np.searchsorted(blocks.offsets, rows, side="right") - 1
    owners = bags if groups is None else groups[bags]
    return Similarities(
        fitted, centre, factor, pooled_landmarks(points, owners, chosen, settings.n_landmarks)
    )


def _spread_out(points: np.ndarray, settings: FinderSettings, rng: np.random.Generator) -> np.ndarray:
    """The landmarks' rows. Each batch favours points unlike those so far, so that rare kinds get some."""
    if len(points) <= settings.n_landmarks:
        return np.arange(len(points))
    likeness, chosen = np.zeros(len(points)), []
    narrow = np.clip(points, -1e6, 1e6).astype(_precision(points.size, settings))
    squares = np.einsum("ij,ij->i", narrow, narrow)
    for batch in np.array_split(
        np.arange(settings.n_landmarks), min(settings.n_landmark_batches, settings.n_landmarks)
    ):
        # The smallest of these keys are a sample without replacement, with odds of 1 - likeness.
        keys = rng.exponential(size=len(points)) / np.maximum(1 - likeness, 1e-9)
        chosen.append(np.argsort(keys)[: len(batch)])
        exponents = narrow @ (2 * narrow[chosen[-1]].T) - squares[chosen[-1]]
        likeness = np.maximum(likeness, np.exp(np.minimum(exponents.max(axis=1) - squares, 0)))
    return np.concatenate(chosen)


def _precision(n_values: int, settings: FinderSettings) -> np.dtype:
    return np.dtype(np.float64 if n_values <= settings.most_float64_values else np.float32)


def _drawn_rows(blocks: Blocks, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(blocks.offsets[-1], min(count, blocks.offsets[-1]), replace=False))


class Centred:
    """A block's similarities, less a centre. Those of the first blocks are kept, but not in a pickle."""

    def __init__(self, similarities: Similarities, centre: np.ndarray, n_kept_rows: float) -> None:
        self.similarities, self.centre, self.n_kept_rows = similarities, centre, n_kept_rows
        self._kept: dict[int, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Centred, (self.similarities, self.centre, 0)

    def of(self, block: Block) -> np.ndarray:
        """(n_rows, n_landmarks)."""
        features = self._kept.get(block.run.start)
        if features is None:
            features = self.similarities.of(block.bags.instances, self.centre.dtype)
            features -= self.centre
            if block.rows.stop <= self.n_kept_rows:
                self._kept[block.run.start] = features
        return features


class Features:
    """The training instances' centred similarities K.

    Φ = K · ``basis`` are Nyström features with total variance 1 and ΦᵀΦ = diag(``values``).
    """

    def __init__(
        self, blocks: Blocks, similarities: Similarities, settings: FinderSettings, rng: np.random.Generator
    ) -> None:
        self.blocks = blocks
        self.similarities = similarities
        n_instances, n_landmarks = int(blocks.offsets[-1]), len(similarities.landmarks)
        self.dtype = _precision(n_instances * n_landmarks, settings)
        self.reference_rows = _drawn_rows(blocks, settings.reference_size, rng)
        self.reference_bags = np.searchsorted(blocks.offsets, self.reference_rows, side="right") - 1
        self.reference = similarities.of(blocks.instances_at(self.reference_rows), self.dtype)
        # Any centre near the mean keeps float32 accurate. The true mean is taken out of the sums.
        self.centre = self.reference.mean(axis=0)
        self.reference -= self.centre
        self.centred = centred = Centred(
            similarities, self.centre, settings.kept_bytes / (n_landmarks * self.dtype.itemsize)
        )

        def moments(block: Block) -> tuple[np.ndarray, np.ndarray]:
            features = centred.of(block)
            return (features.T @ features).astype(np.float64), features.sum(axis=0, dtype=np.float64)

        gram, total = blocks.total(moments)
        self.mean = total / n_instances
        gram -= np.outer(total, self.mean)

        values, vectors = np.linalg.eigh(gaussian(similarities.landmarks, similarities.landmarks, np.float64))
        resolved = values > settings.least_eigenvalue * values[-1]
        whitening = vectors[:, resolved] / np.sqrt(values[resolved])
        values, vectors = np.linalg.eigh(whitening.T @ gram @ whitening)
        values = np.maximum(values, 0)
        # Identical instances have no variance, and must not have their rounding errors scaled up.
        variance = max(values.sum() / n_instances, 1e-6)
        self.values = values / variance
        self.basis = whitening @ vectors / np.sqrt(variance)

    def solve(self, sums: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """(n_landmarks, n_columns) weights on K of ridge regressions, from their centred Kᵀ targets."""
        return self.basis @ (self.basis.T @ sums / (self.values[:, None] + ridges))

    def leverages(self, ridges: np.ndarray) -> np.ndarray:
        """(n_instances, n_ridges) how much an instance's own target adds to its score."""
        basis = self.basis.astype(self.dtype)
        shrink = (1 / (self.values[:, None] + ridges)).astype(self.dtype)
        return self.blocks.by_instance(lambda block: (self.centred.of(block) @ basis) ** 2 @ shrink)
