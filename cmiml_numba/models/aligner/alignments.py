"""Alignments of one training set among any choice of its tags, on a sample if the bags are too many."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, Source, Terms
from cmiml_numba.linear.folds import even_parts
from cmiml_numba.linear.left_out import gram_of, jittered
from cmiml_numba.models.aligner.method import Alignment, Regression, align, prepare_regression
from cmiml_numba.models.aligner.predictor import AlignerPredictor, NoiseModel, bag_evidence, won_fractions
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.runtime.threads import blas_threads

_SMALL_FRACTION = 0.02  # of the memory budget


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
        if self._regression and self._regression.nbytes > _SMALL_FRACTION * self.settings.memory_budget:
            self._regression = None

    def of_sample(self, is_joint: np.ndarray) -> Alignment:
        """Among the tags in the mask ``is_joint`` (n_labels,)."""
        labels = self.labels[self.sampled] * is_joint
        tags = labels.any(axis=0)
        if self._of_sample is None or not np.array_equal(tags, self._last_tags):
            self._of_sample = None
            self._of_all = {}
            self._of_sample = align(self.regression(), labels, self.settings) if tags.any() else self._idle()
            self._last_tags = tags
        return self._of_sample

    def of_all(self, is_joint: np.ndarray) -> Alignment:
        """The sample's alignment, extended to every bag."""
        of_sample = self.of_sample(is_joint)
        if not self.is_streamed:
            return of_sample
        key = is_joint.tobytes()
        if key not in self._of_all:
            self.free_memory()
            # The ridge grows with the instances of a tag in a bag, and the sample's bags were thinned.
            growth = self.blocks.sizes[self.sampled].sum() / len(self.sample.instances)
            start = of_sample._replace(ridge=self.settings.ridge or of_sample.ridge * growth)
            labels = self.labels * is_joint
            self._of_all[key] = extended(start, self.blocks, labels, self.settings, self.groups)
        return self._of_all[key]

    def _idle(self) -> Alignment:
        """With no tag to assign, the smallest aligner will do."""
        no_tags = np.zeros_like(self.labels[self.sampled])
        smallest = replace(self.settings, n_landmarks=1, n_rounds=1, n_none_rounds=0)
        return align(prepare_regression(self.sample, no_tags, smallest), no_tags, smallest)


def draw_sample(sizes: np.ndarray, settings: AlignerSettings) -> tuple[np.ndarray, int | None]:
    """The bags that the rounds work on, and the size to which they are thinned: all and None, if they fit."""
    if sizes.sum() <= settings.most_rows:
        return np.arange(len(sizes)), None
    largest = max(settings.thinned_size, settings.most_rows // min(len(sizes), settings.sampled_bags))
    shuffled = check_random_state(settings.random_state).permutation(len(sizes))
    count = np.searchsorted(np.cumsum(np.minimum(sizes[shuffled], largest)), settings.most_rows, side="right")
    return np.sort(shuffled[: max(count, 2)]), largest


def extended(
    first: Alignment, blocks: Blocks, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None
) -> Alignment:
    """Assign every bag's instances by the sample's model, and fit the regression on them all."""
    model, n_folds, n_jobs, n_labels = first.predictor, settings.n_folds, settings.n_jobs, labels.shape[1]
    folds = even_parts(np.arange(len(labels)) if groups is None else groups, n_folds).astype(np.int8)
    sums = [blocks.total(_fold_sums(model, n_jobs), labels > 0, folds == fold) for fold in range(n_folds)]
    gram, products = (sum(terms[1:], terms[0]) for terms in zip(*sums, strict=True))
    gram += first.ridge * jittered(model.landmarks.own_kernel(n_jobs))
    without_fold = (_solved(gram - part, products - its_products) for part, its_products in sums)
    by_fold = [solution.astype(np.float32) for solution in without_fold]
    weights = _solved(gram, products)
    del sums, gram

    def scores(block: Block, scaled: Bags) -> np.ndarray:
        fold_of_row = np.repeat(folds[block.run], block.sizes)
        found = np.empty((len(scaled.instances), weights.shape[1]))
        with blas_threads(n_jobs):
            for fold, fold_weights in enumerate(by_fold):
                rows = fold_of_row == fold
                found[rows] = (
                    model.landmarks.kernel(scaled.instances[rows], n_jobs, np.float32) @ fold_weights
                )
        return found

    def summary(block: Block) -> Terms:
        found = scores(block, model.scaling.apply(block.bags))
        evidence = bag_evidence(block.bags, found, model.sharpness, n_labels)
        return Terms(rows=[evidence, won_fractions(block.bags, found, n_labels)])

    evidence, won = blocks.collect(summary).rows
    predictor = replace(model, weights=weights, noise=NoiseModel.of(evidence, labels))
    return Alignment(predictor, first.ridge, evidence, won, scores)


def _fold_sums(model: AlignerPredictor, n_jobs: int | None) -> Any:
    """The task that gives KᵀK and Kᵀ targets over a block's bags of one fold."""

    def task(block: Block, tags: np.ndarray, in_fold: np.ndarray) -> tuple[Any, Any]:
        if not in_fold.any():
            return 0, 0
        scaled, tags = model.scaling.apply(block.bags[in_fold]), tags[in_fold]
        with blas_threads(n_jobs):
            kernel = model.landmarks.kernel(scaled.instances, n_jobs, np.float32)
            scores = (kernel @ model.weights.astype(np.float32)).astype(np.float64)
            support = expit(model.noise.logits(bag_evidence(scaled, scores, model.sharpness, model.n_labels)))
            targets = model.responsibilities(scaled, scores, tags, support)
            targets *= tags.any(axis=1)[scaled.bag_index, None]
            if model.allows_none:
                targets = np.c_[targets, 1 - targets.sum(axis=1)]
            return gram_of(kernel), kernel.T.astype(np.float64) @ targets

    return task


def _solved(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """From the lower triangle of ``gram``."""
    return linalg.cho_solve(linalg.cho_factor(gram, lower=True, check_finite=False), products)
