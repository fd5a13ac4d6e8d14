"""TagFinder: for each tag, a kernel ridge regression that chooses its own examples among the instances.

Instance i has kernel features φ_i (features.py) and, for one tag, the score w · φ_i. A round has three steps.

1. Standardise.  z_i = (w · φ_i - μ) / s,  by the mean and deviation of the bags without the tag.

2. Divide each bag's weight c_b among its instances, by responsibilities that sum to 1 in the bag:

       r_i ∝ σ(slope · (z_i - level))        t_i ← damping · t_i + c_b · r_i

   c_b is 1 for a bag with the tag, so its best instances are the tag's examples. It is -contrast · n₊ / n₋
   for a bag without, whose best instances are the hard negatives; and 0 if the tag is unknown or held out.
   n₊ and n₋ count those two kinds of bag. Damping keeps a fraction of the last round's targets t.

3. Regress.  w = argmin Σ_i (t_i - w · φ_i)² + ridge · |w|²

At first r is even and the contrast is 1. The slope, the level and the contrast make a ``Focus``
(settings.py). In small data, an instance's own target is taken out of its score. φ is linear in the
similarities K to some landmarks, so the weights are kept for K. Every tag, setting and fold is one column of
the same matrix products.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.compiled import witnesses as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.models.finder.features import Features, draw_similarities
from cmiml_numba.models.finder.settings import FinderSettings, Focus

# A score whose deviation is below this is rounding noise.
_LEAST_DEVIATION = 1e-12
_EXP_WORK = 100  # multiply-adds that one exponential is worth
# No instance is taken to explain more of its own score than this.
_MOST_LEVERAGE = 0.9
# Gives a block's new targets (n_rows, n_columns), from the block, its features and its bags' weights.
Rule = Callable[[Block, np.ndarray, np.ndarray], np.ndarray]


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
        targets.update(_even_responsibilities, (positive - balance * negative).astype(features.dtype))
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


def _even_responsibilities(block: Block, features: np.ndarray, bag_weights: np.ndarray) -> np.ndarray:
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


class Problem:
    """The features, the tags and the folds, which serve all the regressions on one training set."""

    def __init__(
        self,
        blocks: Blocks,
        labels: np.ndarray,
        groups: np.ndarray | None,
        scaling: str,
        settings: FinderSettings,
        seed: int,
    ) -> None:
        """``labels`` (n_bags, n_labels) are 1, 0 or NaN. No fold cuts one of the ``groups``."""
        rng = np.random.default_rng(seed)
        self.labels = labels
        self.settings = settings
        n_folds = settings.n_folds_for_few if len(labels) < settings.many_bags else settings.n_folds_for_many
        self.folds = _stratified_folds(labels, groups, n_folds, rng)
        self.features = Features(
            blocks, draw_similarities(blocks, scaling, settings, rng, groups), settings, rng
        )
        self._leverages = None
        if blocks.offsets[-1] <= settings.most_corrected * len(self.features.centre):
            self._leverages = np.minimum(self.features.leverages(np.array(settings.ridges)), _MOST_LEVERAGE)

    def sides(self, tags: Sequence[int], held_out: Sequence[int | None]) -> tuple[np.ndarray, np.ndarray]:
        """(n_bags, n_columns) masks of the bags with and without each tag, outside its held-out fold."""
        is_learned = self.folds[:, None] != [-1 if fold is None else fold for fold in held_out]
        return is_learned & (self.labels == 1)[:, tags], is_learned & (self.labels == 0)[:, tags]

    def left_out(self, ridges: np.ndarray) -> LeftOut:
        """For columns with these ``ridges``, each of which is one of the settings'."""
        return LeftOut(self._leverages, (ridges[:, None] == self.settings.ridges).argmax(axis=1))


def _stratified_folds(
    labels: np.ndarray, groups: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """(n_bags,) dealt out in the order of their rarest tags, so that each fold gets its part of every tag."""
    rank = (labels == 1).sum(axis=0).argsort(kind="stable").argsort()
    rarest = np.where(labels == 1, rank, labels.shape[1]).min(axis=1)
    return dealt_folds(np.lexsort((rng.random(len(labels)), rarest)), groups, n_folds)


class LeftOut(NamedTuple):
    """Takes each instance's own target out of its scores: (score - leverage · target) / (1 - leverage).

    The leverage is how much a target adds to its own score. Only small data have ``leverages``.
    """

    leverages: np.ndarray | None  # (n_instances, n_ridges)
    columns: np.ndarray  # for each score, its ridge's column of those
    targets: np.ndarray | None = None  # (n_instances, n_scores); None if they are 0

    def corrected(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        """Change ``scores`` (n_rows, n_scores) in place."""
        if self.leverages is not None:
            leverages = self.leverages[rows][:, self.columns]
            if self.targets is not None:
                scores -= leverages * self.targets[rows]
            scores /= 1 - leverages
        return scores


class Targets:
    """t (n_instances, n_columns), held as Kᵀt for the features K. Only ``left_out`` keeps t itself."""

    def __init__(self, features: Features, ridges: np.ndarray, left_out: LeftOut) -> None:
        self.features = features
        self.ridges = ridges
        if left_out.leverages is not None:
            kept = np.zeros((len(left_out.leverages), len(ridges)), features.dtype)
            left_out = left_out._replace(targets=kept)
        self.left_out = left_out
        self._sums = np.zeros((len(features.centre), len(ridges)))

    def update(self, rule: Rule, bag_weights: np.ndarray, damping: float = 0.0) -> None:
        """t ← ``damping`` · t + the rule's targets, in one pass."""
        # The pass may be sent to a cluster, so it names only what it needs.
        centred = self.features.centred
        kept = self.left_out.targets

        def task(block: Block, bag_weights: np.ndarray) -> tuple[np.ndarray, ...]:
            features = centred.of(block)
            targets = rule(block, features, bag_weights)
            if kept is not None:
                kept[block.rows] *= damping
                kept[block.rows] += targets
            return (targets.T @ features).T.astype(np.float64), targets.sum(axis=0, dtype=np.float64)

        products, totals = self.features.blocks.total(task, bag_weights)
        # K is centred only roughly, so its true mean is taken out here.
        self._sums = damping * self._sums + products - np.outer(self.features.mean, totals)

    def regression(self) -> np.ndarray:
        """(n_landmarks, n_columns) the weights that fit them best."""
        return self.features.solve(self._sums, self.ridges)
