"""Evidence from the whole photo: kernel ridge regression of the tags on the two networks' summaries of it.

Each summary is centred and scaled to length 1, and together they make a point x of length 1. With c = x·x',

    k(x, x') = exp(2 (c - 1)) = e⁻² (1 + 2 c) + r(c).

The first term is an intercept and a linear model. The rest, r, is spanned by its values at some centres
(Nyström's method), each of which is the mean of three photos. So the fit is linear in the number of photos,
and keeps no one photo's point.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from cmiml_numba.kernels.distances import unit
from cmiml_numba.kernels.landmarks import pooled_points
from cmiml_numba.linear.left_out import left_out_residuals, rows_by_group
from cmiml_numba.photos.tagger.regression import Linear

_RIDGE = 0.3
_MOST_CENTRES, _POOLED_PHOTOS = 4000, 8000
_FEWEST_GROUPS = 3  # with fewer, a centre would be nearly one photo's point
_JITTER = 1e-4
_ROWS_AT_ONCE, _SOLVED_AT_ONCE = 2048, 256
_FEWEST, _A_TAG, _MOST = 1500, 4, 3000


@dataclass(frozen=True, eq=False)
class PhotoSpace:
    """From the index's vectors to points, and to the features in which the kernel is linear."""

    mean_summary: np.ndarray
    mean_joint: np.ndarray  # empty without a joint model
    centres: np.ndarray  # (n_centres, D) float16

    @classmethod
    def of(cls, summaries: np.ndarray, joint: np.ndarray) -> PhotoSpace:
        """Centred on these photos, and with no centres yet."""
        means = [block.mean(axis=0, dtype=np.float64).astype(np.float32) for block in (summaries, joint)]
        return cls(means[0], means[1], np.zeros((0, summaries.shape[1] + joint.shape[1]), np.float16))

    def points(self, summaries: np.ndarray, joint: np.ndarray) -> np.ndarray:
        """(n_photos, D) of length 1, in which the two networks weigh the same."""
        token, mean_patch = np.hsplit(summaries - self.mean_summary, 2)
        return unit(np.hstack([unit(token), unit(mean_patch), 2**0.5 * unit(joint - self.mean_joint)]))

    def features(self, summaries: np.ndarray, joint: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """(n_photos, D + n_centres)."""
        points: np.ndarray = self.points(summaries, joint).astype(dtype, copy=False)
        return np.hstack([points, _remainder(points @ self._wide_centres.T.astype(dtype, copy=False))])

    @cached_property
    def _wide_centres(self) -> np.ndarray:
        return self.centres.astype(np.float32)

    def penalty(self) -> np.ndarray:
        """The matrix P for which wᵀ P w is the squared norm, under k, of the function w · features."""
        centres = self.centres.astype(np.float64)
        nonlinear = _remainder(centres @ centres.T) + _JITTER * np.eye(len(centres))
        return linalg.block_diag(np.exp(2) / 2 * np.eye(centres.shape[1]), nonlinear)


def fit_whole_photos(
    summaries: np.ndarray,
    joint: np.ndarray,
    targets: sparse.csr_array,
    groups: np.ndarray,
    rng: np.random.RandomState,
) -> tuple[PhotoSpace, Linear, np.ndarray]:
    """The space; each tag's function on its features; and the scores with each photo's group left out.

    Those are (n_photos, n_labels), as the ``targets`` are.
    """
    n_photos, n_labels = targets.shape
    space = PhotoSpace.of(summaries, joint)
    space = replace(space, centres=_centres(space, summaries, joint, (targets > 0).toarray(), groups, rng))

    def design(rows: np.ndarray | slice) -> np.ndarray:
        features = space.features(summaries[rows], joint[rows])
        return np.hstack([features, np.ones((len(features), 1), np.float32)])

    # The intercept's slight penalty lets even all the photos be left out.
    gram = linalg.block_diag(_RIDGE * space.penalty(), 1e-3)
    products = np.zeros((len(gram), n_labels))
    for start in range(0, n_photos, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        block = design(rows)
        gram += block.T @ block
        products += (targets[rows].T @ block).T
    # SciPy's would hold up every other thread meanwhile, and so the window.
    factor = np.linalg.cholesky(gram.T)
    weights = linalg.cho_solve((factor.T, False), products, check_finite=False).astype(np.float32, order="C")

    factor = factor.astype(np.float32, order="F")
    del gram
    left_out = np.empty(targets.shape, np.float32)
    for batch in rows_by_group(groups):
        members = batch.ravel()
        block = design(members)
        parts = np.array_split(block, len(block) // _SOLVED_AT_ONCE + 1)
        hat_factor = np.vstack(
            [linalg.solve_triangular(factor, part.T, lower=True, check_finite=False).T for part in parts]
        )
        wanted = targets[members].toarray()
        left_out[members] = wanted - left_out_residuals(wanted - block @ weights, hat_factor, groups[members])
    return space, Linear(weights[:-1], weights[-1]), left_out


def _remainder(cosines: np.ndarray) -> np.ndarray:
    """r(c), which is a kernel too: its Taylor series has no negative term."""
    return (np.expm1(2 * cosines) - 2 * cosines) * float(np.exp(-2))


def _centres(
    space: PhotoSpace,
    summaries: np.ndarray,
    joint: np.ndarray,
    tags: np.ndarray,
    groups: np.ndarray,
    rng: np.random.RandomState,
) -> np.ndarray:
    """(n_centres, D) each the mean of a photo and its two nearest of other groups.

    Rare tags' photos come first.
    """
    chosen = sample_by_tag(tags, _MOST_CENTRES, rng)
    pool = np.union1d(chosen, rng.permutation(len(tags))[:_POOLED_PHOTOS])
    if len(np.unique(groups[pool])) < _FEWEST_GROUPS:
        return space.centres
    means = pooled_points(
        space.points(summaries[pool], joint[pool]), groups[pool], np.searchsorted(pool, chosen)
    )
    return np.unique(unit(means).astype(np.float16), axis=0)


def map_sample(tags: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """The photos that the maps are learned from. More would add time, and little else."""
    return sample_by_tag(tags, int(np.clip(_A_TAG * tags.shape[1], _FEWEST, _MOST)), rng)


def sample_by_tag(tags: np.ndarray, size: int, rng: np.random.RandomState) -> np.ndarray:
    """The rising rows of a sample of the mask ``tags`` (n_photos, n_labels), in which every tag has its turn.

    The tags take a photo each, then a second, and so on. Photos with no tag take their turns as one more tag.
    """
    order = rng.permutation(len(tags))
    turns = np.full(len(tags), len(tags))
    for column in (*tags.T, tags.sum(axis=1) == 0):
        rows = order[column[order]]
        turns[rows] = np.minimum(turns[rows], np.arange(len(rows)))
    return np.sort(order[np.argsort(turns[order], kind="stable")[:size]])
