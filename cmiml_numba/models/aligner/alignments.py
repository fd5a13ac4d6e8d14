"""Alignments of one training set among any choice of its tags, on a sample if the bags are too many."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cmiml_numba.data.blocks import Blocks, Source
from cmiml_numba.models.aligner.method import Alignment, align
from cmiml_numba.models.aligner.regression import Regression, prepare_regression
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.aligner.streaming import draw_sample, extended

_SMALL_SHARE = 0.02  # of the memory budget


class Alignments:
    """Remembers its last result, since a fit asks for the same one several times."""

    def __init__(
        self, source: Source, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None
    ) -> None:
        self.source = source
        self.labels = labels
        self.settings = settings
        self.groups = groups
        self.blocks = Blocks(source)
        self.sampled, largest_bag = draw_sample(self.blocks.sizes, settings)
        self.sample = self.blocks.bags_at(self.sampled, largest_bag)
        self.is_streamed = largest_bag is not None
        if not self.is_streamed:
            self.blocks = Blocks(self.sample)
        self._regression: Regression | None = None
        self._last_tags = np.zeros(labels.shape[1], dtype=bool)
        self._of_sample: Alignment | None = None
        self._of_all: dict[bytes, Alignment] = {}

    def regression(self) -> Regression:
        """On the sample."""
        if self._regression is None:
            groups = None if self.groups is None else self.groups[self.sampled]
            labels = self.labels[self.sampled]
            self._regression = prepare_regression(self.sample, labels, self.settings, groups)
        return self._regression

    def free_memory(self) -> None:
        """Drop the regression, unless it is too small to matter: it may be needed again."""
        if self._regression and self._regression.nbytes > _SMALL_SHARE * self.settings.memory_budget:
            self._regression = None

    def of_sample(self, is_shared: np.ndarray) -> Alignment:
        """Among the tags in the mask ``is_shared`` (n_labels,)."""
        labels = self.labels[self.sampled] * is_shared
        tags = labels.any(axis=0)
        if self._of_sample is None or not np.array_equal(tags, self._last_tags):
            self._of_sample = None
            self._of_all = {}
            self._of_sample = align(self.regression(), labels, self.settings) if tags.any() else self._idle()
            self._last_tags = tags
        return self._of_sample

    def of_all(self, is_shared: np.ndarray) -> Alignment:
        """The sample's alignment, extended to every bag."""
        of_sample = self.of_sample(is_shared)
        if not self.is_streamed:
            return of_sample
        key = is_shared.tobytes()
        if key not in self._of_all:
            self.free_memory()
            # The ridge grows with the instances of a tag in a bag, and the sample's bags were thinned.
            growth = self.blocks.sizes[self.sampled].sum() / len(self.sample.instances)
            start = of_sample._replace(ridge=self.settings.ridge or of_sample.ridge * growth)
            labels = self.labels * is_shared
            self._of_all[key] = extended(start, self.blocks, labels, self.settings, self.groups)
        return self._of_all[key]

    def _idle(self) -> Alignment:
        """With nothing to share out, the smallest aligner will do."""
        no_tags = np.zeros_like(self.labels[self.sampled])
        smallest = replace(self.settings, n_landmarks=1, n_rounds=1, n_none_rounds=0)
        return align(prepare_regression(self.sample, no_tags, smallest), no_tags, smallest)
