"""Fitting TagFinder's candidate settings on folds of the bags, and scoring each on the bags left out.

A *candidate* is a focus with a ridge, and a *model* is a candidate for one tag. Of a model's held-out scores,
only each bag's soft maximum and mean (its *evidence*) and a histogram are kept. ``calibrate`` gives the loss
from those. Work that does not fit into memory at once is done in *turns*.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import offsets_of
from cmiml_numba.data.blocks import Block, Terms
from cmiml_numba.linear.folds import even_parts
from cmiml_numba.models.finder.calibration import calibrate, summarised
from cmiml_numba.models.finder.features import Centred
from cmiml_numba.models.finder.method import Column, Scorer, fit_columns
from cmiml_numba.models.finder.problem import LeftOut, Problem
from cmiml_numba.models.finder.settings import Focus

Candidate = tuple[Focus, float]  # with a ridge
# Summing up a model's scores takes the memory of fitting so many columns.
_COLUMNS_A_MODEL = 3


class FoldModels(NamedTuple):
    """For each of some models, its fit without each fold."""

    centred: Centred
    weights: np.ndarray  # (n_folds, n_landmarks, n_models)
    biases: np.ndarray  # (n_folds, n_models)
    left_out: LeftOut

    def select(self, models: Any) -> FoldModels:
        weights = np.ascontiguousarray(self.weights[..., models])
        left_out = self.left_out._replace(columns=self.left_out.columns[models])
        return FoldModels(self.centred, weights, self.biases[:, models], left_out)

    def scores(self, block: Block, folds: np.ndarray) -> np.ndarray:
        """(n_rows, n_models) each bag's scores from the models that did not see its fold."""
        features = self.centred.of(block)
        fold_of_row = np.repeat(folds, block.sizes)
        scores = np.empty((len(features), self.biases.shape[1]), features.dtype)
        for fold in np.unique(folds):
            rows = np.flatnonzero(fold_of_row == fold)
            corrected = self.left_out.corrected(features[rows] @ self.weights[fold], block.rows.start + rows)
            scores[rows] = corrected + self.biases[fold]
        return scores


class Validation(NamedTuple):
    """Some candidates on the same folds. The models are in the order (candidate, tag)."""

    losses: np.ndarray  # (n_candidates, n_labels) held out
    models: FoldModels
    is_scored: np.ndarray  # (n_bags,) mask of the bags that the next two are of; see ``summarised``
    evidence: np.ndarray  # (n_scored, n_models, 2)
    histograms: np.ndarray  # (n_models, n_bins, 2)


def cross_validate(problem: Problem, candidates: Sequence[Candidate]) -> Validation:
    """Fit every candidate for every tag and fold."""
    n_bags, n_labels = problem.labels.shape
    models = fit_fold_models(problem, candidates)
    n_models = len(candidates) * n_labels
    is_scored = even_parts(np.arange(n_bags), n_bags // problem.settings.most_scored_bags + 1) == 0

    n_turns = ceil(_COLUMNS_A_MODEL * n_models / problem.settings.columns_at_once)
    turns = [
        _summary(problem, models.select(turn), turn % n_labels, is_scored)
        for turn in np.array_split(np.arange(n_models), n_turns)
    ]
    evidence = np.hstack([turn.rows[0] for turn in turns])
    histograms = np.vstack([turn.sums[0] for turn in turns])

    losses = []
    for first in range(0, n_models, n_labels):
        of_candidate = slice(first, first + n_labels)
        _, loss = calibrate(evidence[:, of_candidate], histograms[of_candidate], problem.labels[is_scored])
        losses.append(loss)
    return Validation(np.array(losses), models, is_scored, evidence, histograms)


def fit_fold_models(problem: Problem, candidates: Sequence[Candidate]) -> FoldModels:
    """In the order (candidate, tag)."""
    n_folds = problem.folds.max() + 1
    columns = [
        Column(tag, focus, ridge, fold)
        for (focus, ridge), tag, fold in product(candidates, range(problem.labels.shape[1]), range(n_folds))
    ]
    weights, biases = fit_in_turns(problem, columns, problem.settings.n_rounds)
    by_fold = weights.reshape(len(weights), -1, n_folds).transpose(2, 0, 1)
    return FoldModels(
        problem.features.centred,
        np.ascontiguousarray(by_fold, problem.features.dtype),
        biases.reshape(-1, n_folds).T,
        problem.left_out(np.array([column.ridge for column in columns[::n_folds]])),
    )


def fit_in_turns(
    problem: Problem, columns: Sequence[Column], n_rounds: int, start: np.ndarray | None = None
) -> Scorer:
    """:func:`fit_columns`, with as many columns at once as the memory budget allows."""
    weights = np.empty((len(problem.features.centre), len(columns)))
    biases = np.empty(len(columns))
    n_turns = ceil(len(columns) / problem.settings.columns_at_once)
    for turn in np.array_split(np.arange(len(columns)), n_turns):
        in_turn = [columns[index] for index in turn]
        scorer = fit_columns(problem, in_turn, n_rounds, None if start is None else start[:, turn])
        weights[:, turn] = scorer.weights
        biases[turn] = scorer.biases
    return Scorer(weights, biases)


def _summary(problem: Problem, models: FoldModels, tags: np.ndarray, is_scored: np.ndarray) -> Terms:
    """The bags' evidence as rows, and the histograms as sums, of ``models`` of these ``tags``."""

    def task(block: Block, labels: np.ndarray, folds: np.ndarray, is_scored: np.ndarray) -> Terms:
        scores = models.scores(block, folds)[np.repeat(is_scored, block.sizes)]
        if not is_scored.any():
            return Terms([0], [np.empty((0, len(tags), 2), scores.dtype)])
        offsets = offsets_of(block.sizes[is_scored])
        evidence, histograms = summarised(scores, offsets, labels[is_scored][:, tags])
        return Terms([histograms], [evidence])

    return problem.features.blocks.collect(task, problem.labels.astype(np.float32), problem.folds, is_scored)
