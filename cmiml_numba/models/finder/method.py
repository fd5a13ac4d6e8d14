"""TagFinder: for each tag, a kernel ridge regression that chooses its own examples among the instances.

Instance i has kernel features φ_i (features.py) and, for one tag, the score w · φ_i. A round has three steps.

1. Standardise.  z_i = (w · φ_i - μ) / s,  by the mean and deviation of the bags without the tag.

2. Share each bag's weight c_b among its instances, by responsibilities that sum to 1 in the bag:

       r_i ∝ σ(slope · (z_i - level))        t_i ← damping · t_i + c_b · r_i

   c_b is 1 for a bag with the tag, so its best instances are the tag's examples. It is -contrast · n₊ / n₋
   for a bag without, whose best instances are the hard negatives; and 0 if the tag is unknown or held out.
   n₊ and n₋ count those two kinds of bag. Damping keeps a share of the last round's targets t.

3. Regress.  w = argmin Σ_i (t_i - w · φ_i)² + ridge · |w|²

At first r is even and the contrast is 1. The slope, the level and the contrast make a ``Focus``
(settings.py). In small data, an instance's own target is taken out of its score. φ is linear in the
similarities K to some landmarks, so the weights are kept for K. Every tag, setting and fold is one column of
the same matrix products.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cmiml_numba.compiled import witnesses as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.blocks import Block
from cmiml_numba.models.finder.problem import LeftOut, Problem, Targets
from cmiml_numba.models.finder.settings import Focus

# A score whose deviation is below this is rounding noise.
_LEAST_DEVIATION = 1e-12
_EXP_WORK = 100  # multiply-adds that one exponential is worth


class Column(NamedTuple):
    """One regression."""

    tag: int
    focus: Focus  # the slope, the level and the contrast
    ridge: float
    fold: int | None  # the bags that it must not learn from


class Scorer(NamedTuple):
    """z = K · weights + biases, for the centred similarities K to the landmarks."""

    weights: np.ndarray  # (n_landmarks, n_columns)
    biases: np.ndarray  # (n_columns,)


def fit_columns(
    problem: Problem, columns: Sequence[Column], n_rounds: int, start: np.ndarray | None = None
) -> Scorer:
    """``start`` (n_landmarks, n_columns) replaces the usual first weights."""
    features = problem.features
    slopes = np.array([column.focus.slope for column in columns])
    levels = np.array([column.focus.level for column in columns])
    contrasts = np.array([column.focus.contrast for column in columns])
    ridges = np.array([column.ridge for column in columns])

    positive, negative = problem.sides(
        [column.tag for column in columns], [column.fold for column in columns]
    )
    balance = positive.sum(axis=0) / np.maximum(negative.sum(axis=0), 1)  # n₊ / n₋
    bag_weights = (positive - contrasts * balance * negative).astype(features.dtype)  # c
    background = negative[features.reference_bags]
    # A tag on every bag has only its own bags to be measured against.
    background |= background.sum(axis=0) < 2

    targets = Targets(features, ridges, problem.left_out(ridges))
    weights = start
    if weights is None:
        targets.update(_even_shares, (positive - balance * negative).astype(features.dtype))
        weights = targets.regression()
    for step in range(n_rounds):
        mean, deviation = _moments(targets, weights, background)
        rule = partial(
            _weighted_responsibilities,
            weights=weights.astype(features.dtype),
            thresholds=(mean + levels * deviation).astype(features.dtype),
            slopes=(slopes / deviation).astype(features.dtype),
            left_out=targets.left_out,
            n_jobs=problem.settings.n_jobs,
        )
        targets.update(rule, bag_weights, problem.settings.damping if step else 0.0)
        weights = targets.regression()
    mean, deviation = _moments(targets, weights, background)
    return Scorer(weights / deviation, -mean / deviation)


def _moments(targets: Targets, weights: np.ndarray, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """μ and s (n_columns,), on a sample of instances of which the mask ``background`` lack the tag."""
    features = targets.features
    scores = features.reference @ weights.astype(features.dtype)
    scores = targets.left_out.corrected(scores, features.reference_rows)
    mean = scores.mean(axis=0, where=background, dtype=np.float64)
    deviation = scores.std(axis=0, where=background, dtype=np.float64)
    return mean, np.where(deviation > _LEAST_DEVIATION, deviation, 1.0)


def _even_shares(block: Block, features: np.ndarray, bag_weights: np.ndarray) -> np.ndarray:
    return np.repeat(bag_weights / block.sizes[:, None].astype(features.dtype), block.sizes, axis=0)


def _weighted_responsibilities(
    block: Block,
    features: np.ndarray,
    bag_weights: np.ndarray,
    *,
    weights: np.ndarray,
    thresholds: np.ndarray,
    slopes: np.ndarray,
    left_out: LeftOut,
    n_jobs: int | None,
) -> np.ndarray:
    """c_b · r_i (n_rows, n_columns) for one block. The thresholds and slopes are for the raw scores."""
    logits = left_out.corrected(features @ weights, block.rows)
    logits -= thresholds
    logits *= slopes
    offsets = frozen(block.offsets, np.int64)
    bag_weights = frozen(bag_weights, features.dtype)
    # This overwrites the logits.
    launch(
        compiled.witness_weights, logits, offsets, bag_weights, work=_EXP_WORK * logits.size, n_jobs=n_jobs
    )
    return logits
