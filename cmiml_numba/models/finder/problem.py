"""What all of TagFinder's regressions on one training set share: the features, the tags and the folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.models.finder.features import Features, draw_similarities
from cmiml_numba.models.finder.settings import FinderSettings

# No instance is taken to explain more of its own score than this.
_MOST_LEVERAGE = 0.9
# Gives a block's new targets (n_rows, n_columns), from the block, its features and its bags' weights.
Rule = Callable[[Block, np.ndarray, np.ndarray], np.ndarray]


class Problem:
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
