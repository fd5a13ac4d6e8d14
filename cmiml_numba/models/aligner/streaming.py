"""Aligning more bags than the rounds can hold: they work on a sample, and two passes extend that to all."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, Terms
from cmiml_numba.linear.folds import even_parts
from cmiml_numba.linear.left_out import gram_of, jittered
from cmiml_numba.models.aligner.judge import TagJudge, bag_evidence, won_shares
from cmiml_numba.models.aligner.method import Alignment
from cmiml_numba.models.aligner.predictor import AlignerPredictor
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.runtime.threads import blas_threads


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
    """Share out every bag by the sample's model, and fit the regression on them all."""
    model, n_folds, n_jobs, n_labels = first.predictor, settings.n_folds, settings.n_jobs, labels.shape[1]
    folds = even_parts(np.arange(len(labels)) if groups is None else groups, n_folds).astype(np.int8)
    sums = [blocks.total(_fold_sums(model, n_jobs), labels > 0, folds == fold) for fold in range(n_folds)]
    gram, products = (sum(terms[1:], terms[0]) for terms in zip(*sums, strict=True))
    gram += first.ridge * jittered(model.landmarks.own_kernel(n_jobs))
    by_fold = [
        _solved(gram - own_gram, products - own_products).astype(np.float32)
        for own_gram, own_products in sums
    ]
    weights = _solved(gram, products)
    del sums, gram

    def scores(block: Block, scaled: Bags) -> np.ndarray:
        fold_of_row, found = (
            np.repeat(folds[block.run], block.sizes),
            np.empty((len(scaled.instances), weights.shape[1])),
        )
        with blas_threads(n_jobs):
            for fold, own in enumerate(by_fold):
                rows = fold_of_row == fold
                found[rows] = model.landmarks.kernel(scaled.instances[rows], n_jobs, np.float32) @ own
        return found

    def summary(block: Block) -> Terms:
        found = scores(block, model.scaling.apply(block.bags))
        return Terms(
            rows=[
                bag_evidence(block.bags, found, model.sharpness, n_labels),
                won_shares(block.bags, found, n_labels),
            ]
        )

    evidence, won = blocks.collect(summary).rows
    return Alignment(
        replace(model, weights=weights, judge=TagJudge.of(evidence, labels)),
        first.ridge,
        evidence,
        won,
        scores,
    )


def _fold_sums(model: AlignerPredictor, n_jobs: int | None) -> Any:
    """The task that gives KᵀK and Kᵀ targets over a block's bags of one fold."""

    def task(block: Block, tags: np.ndarray, own: np.ndarray) -> tuple[Any, Any]:
        if not own.any():
            return 0, 0
        scaled, tags = model.scaling.apply(block.bags[own]), tags[own]
        with blas_threads(n_jobs):
            kernel = model.landmarks.kernel(scaled.instances, n_jobs, np.float32)
            scores = (kernel @ model.weights.astype(np.float32)).astype(np.float64)
            support = expit(model.judge.logits(bag_evidence(scaled, scores, model.sharpness, model.n_labels)))
            targets = (
                model.shared_out(scaled, scores, tags, support) * tags.any(axis=1)[scaled.bag_index, None]
            )
            if model.allows_none:
                targets = np.c_[targets, 1 - targets.sum(axis=1)]
            return gram_of(kernel), kernel.T.astype(np.float64) @ targets

    return task


def _solved(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """From the lower triangle of ``gram``."""
    return linalg.cho_solve(linalg.cho_factor(gram, lower=True, check_finite=False), products)
