"""What all of TagFinder's regressions on one training set share: the features, the tags and the folds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmiml_numba.data.blocks import Blocks
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.models.finder.features import Features, draw_similarities
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.finder.targets import LeftOut

# No instance is taken to explain more of its own score than this.
_MOST_LEVERAGE = 0.9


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
