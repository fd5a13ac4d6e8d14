"""The targets of many ridge regressions on the same features, which are streamed block by block."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.blocks import Block
from cmiml_numba.models.finder.features import Features

# Gives a block's new targets (n_rows, n_columns), from the block, its features and its bags' weights.
Rule = Callable[[Block, np.ndarray, np.ndarray], np.ndarray]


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
