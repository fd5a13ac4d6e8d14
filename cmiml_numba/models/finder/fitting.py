"""A whole TagFinder fit: cross-validate the candidates, and refit each tag's best on all the bags.

A *candidate* is a focus with a ridge, and a *model* is a candidate for one tag. Of a model's held-out scores,
only each bag's soft maximum and mean (its *evidence*) and a histogram are kept. ``calibrate`` gives the loss
from those. Work that does not fit into memory at once is done in chunks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.blocks import Block, Blocks, Source, Terms
from cmiml_numba.data.scaling import SCALINGS
from cmiml_numba.data.validation import check_choice, is_auto
from cmiml_numba.linear.folds import even_parts
from cmiml_numba.models.finder.features import Centred
from cmiml_numba.models.finder.method import Column, LeftOut, Problem, Scorer, fit_columns
from cmiml_numba.models.finder.predictor import FinderPredictor, calibrate, summarised
from cmiml_numba.models.finder.settings import FinderSettings, Focus, within_budget
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads

Candidate = tuple[Focus, float]  # with a ridge
# Summing up a model's scores takes the memory of fitting so many columns.
_COLUMNS_A_MODEL = 3


class Finding(NamedTuple):
    """The predictor; and from ``logits`` on, each training bag's results from the models without its fold."""

    predictor: FinderPredictor
    chosen: list[Candidate]  # for each tag
    logits: np.ndarray  # (n_bags, n_labels) that a bag truly has a tag, whatever tags it was given
    suspicion: np.ndarray  # (n_bags, n_labels) the probability that a given tag is false
    fractions: np.ndarray  # (n_labels,) how much of its bag each tag covers; NaN for a tag on no bag
    correlations: np.ndarray  # (n_labels, n_labels) of two tags' scores, within the bags that have both
    probabilities: np.ndarray  # (n_instances, n_labels); no rows for bags on a cluster


def find_tags(
    source: Source,
    labels: np.ndarray,
    settings: FinderSettings,
    held: float = 0,
    groups: np.ndarray | None = None,
) -> Finding:
    """Fit on bags and their ``labels`` (n_bags, n_labels) of 1, 0 or NaN. No fold cuts one of the ``groups``.

    ``held`` bytes of the budget are in use.
    """
    n_bags, n_labels = labels.shape
    settings = within_budget(source, n_labels, settings, held)
    seed = check_random_state(settings.random_state).randint(2**31 - 1)
    blocks = Blocks(source)
    is_in_memory = isinstance(source, Bags)
    if not is_in_memory and blocks.offsets[-1] <= settings.most_corrected * settings.n_landmarks:
        # Leaving out an instance's own target needs the targets at hand.
        blocks = Blocks(blocks.bags_at(np.arange(n_bags)))

    with blas_threads(settings.n_jobs):
        scaling, ridges = search(blocks, labels, groups, settings, seed)
        candidates = list(product(settings.focuses, ridges))
        announce(
            f"TagFinder: {scaling} scaling; trying {len(candidates)} settings for each tag", settings.verbose
        )
        problem = Problem(blocks, labels, groups, scaling, replace(settings, ridges=ridges), seed)
        validation = cross_validate(problem, candidates)

        # Rounded, so that a tie goes to the first on every machine.
        winners = validation.losses.round(4).argmin(axis=0)
        chosen = [candidates[winner] for winner in winners]
        kept = winners * n_labels + np.arange(n_labels)
        models = validation.models.select(kept)
        evidence = validation.evidence[:, kept]
        calibration, _ = calibrate(evidence, validation.histograms[kept], labels[validation.is_scored])
        del validation

        columns = [Column(tag, focus, ridge, fold=None) for tag, (focus, ridge) in enumerate(chosen)]
        start = models.weights.mean(axis=0, dtype=np.float64)
        weights, biases = fit_in_chunks(problem, columns, settings.n_final_rounds, start)
        biases = biases - problem.features.centre @ weights
        predictor = FinderPredictor(problem.features.similarities, weights, biases, calibration)
        return _finding(problem, predictor, chosen, models, keeps_instances=is_in_memory)


def _finding(
    problem: Problem,
    predictor: FinderPredictor,
    chosen: list[Candidate],
    models: FoldModels,
    keeps_instances: bool,
) -> Finding:
    """One more pass, for each training bag's results from the models that did not see it."""
    blocks = problem.features.blocks
    calibration = predictor.calibration
    probabilities = np.empty((blocks.offsets[-1] * keeps_instances, len(chosen)))

    def task(block: Block, tags: np.ndarray, folds: np.ndarray) -> Terms:
        def bag_means(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, block.offsets[:-1]) / block.sizes[:, None]

        def by_instance(values: np.ndarray) -> np.ndarray:
            return np.repeat(values, block.sizes, axis=0)

        scores = models.scores(block, folds).astype(np.float64)
        logits = calibration.bag_logits(scores, block.offsets)
        within_bags = calibration.within_bags(scores, block.offsets)
        if keeps_instances:
            probabilities[block.rows] = within_bags * by_instance(calibration.presence(expit(logits), tags))
        # The bags' means only show that two tags go together, not that they lie together.
        in_tagged_bag = by_instance(tags == 1).astype(np.float64)
        centred = in_tagged_bag * (scores - by_instance(bag_means(scores)))
        return Terms([centred.T @ centred, (centred**2).T @ in_tagged_bag], [logits, bag_means(within_bags)])

    terms = blocks.collect(task, problem.labels.astype(np.float32), problem.folds)
    products, squares = terms.sums
    logits, covered = terms.rows
    is_given = problem.labels == 1
    trust = is_given * calibration.bags.posterior(expit(logits), True)
    with np.errstate(invalid="ignore"):
        fractions = (covered * trust).sum(axis=0) / trust.sum(axis=0)
    correlations = products / np.maximum(np.sqrt(squares * squares.T), 1e-12)
    return Finding(predictor, chosen, logits, is_given - trust, fractions, correlations, probabilities)


class _Sample(NamedTuple):
    blocks: Blocks
    labels: np.ndarray
    groups: np.ndarray | None


def search(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> tuple[str, tuple[float, ...]]:
    """The scaling, and the ridges that each tag may still choose from."""
    sample = _draw_sample(blocks, labels, groups, settings, seed)
    is_whole = sample.labels.shape == labels.shape and not settings.is_quick
    if settings.is_quick:
        n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
        settings = replace(settings, n_landmarks=n_landmarks, landmark_pool=settings.quick_pool)
    scaling = _best_scaling(sample, settings, seed)
    if is_whole or len(settings.ridges) == 1:
        return scaling, settings.ridges

    announce(f"TagFinder: choosing the ridge on {len(sample.labels)} bags", settings.verbose)
    candidates = list(product(settings.focuses, settings.ridges))
    losses = cross_validate(Problem(*sample, scaling, settings, seed), candidates).losses
    _, ridge = candidates[losses.sum(axis=1).argmin()]
    return scaling, (ridge,)


def _draw_sample(
    blocks: Blocks, labels: np.ndarray, groups: np.ndarray | None, settings: FinderSettings, seed: int
) -> _Sample:
    """As many tags, the most even first, and then as many bags as ``search_cells`` allows.

    Bags that are too large for that are thinned.
    """
    n_instances = int(blocks.offsets[-1])
    budget = settings.search_cells
    if settings.is_quick:
        budget = min(budget, settings.quick_instances)
        n_tags = max(settings.search_cells // (2 * budget), 1)
    else:
        n_tags = max(budget // n_instances, 1)
    tags = np.sort(np.argsort(-(labels == 1).var(axis=0), kind="stable")[:n_tags])
    n_bags = max(len(labels) * budget // n_instances, settings.fewest_search_bags)
    bags = np.sort(np.random.default_rng(seed).permutation(len(labels))[:n_bags])
    is_large = blocks.sizes[bags].sum() > 1.2 * budget
    largest = max(budget // len(bags), 1) if is_large else None
    return _Sample(
        Blocks(blocks.bags_at(bags, largest)),
        labels[np.ix_(bags, tags)],
        None if groups is None else groups[bags],
    )


def _best_scaling(sample: _Sample, settings: FinderSettings, seed: int) -> str:
    """The scaling under which a smaller model has the least held-out loss."""
    if not is_auto(check_choice("scaling", settings.scaling, ("auto", *SCALINGS))):
        return settings.scaling
    ridge = float(np.median(settings.ridges))
    n_landmarks = min(settings.scaling_landmarks, settings.n_landmarks)
    small = replace(settings, ridges=(ridge,), n_landmarks=n_landmarks, n_rounds=(settings.n_rounds + 1) // 2)
    candidates = [(focus, ridge) for focus in settings.focuses[: settings.scaling_focuses]]

    def loss(scaling: str) -> float:
        losses = cross_validate(Problem(*sample, scaling, small, seed), candidates).losses
        return round(losses.min(axis=0).sum() + settings.scaling_margin * (scaling != "none"), 4)

    # Scaling to unit norm changes nothing if the instances have it already, as embeddings often do.
    first = sample.blocks.instances_at(np.arange(min(settings.reference_size, sample.blocks.offsets[-1])))
    has_unit_norm = np.allclose(np.linalg.norm(first, axis=1), 1, atol=1e-3)
    # Whitening serves kernels between whole bags, and here each candidate costs a fit.
    left_out = {"whiten", "unit"} if has_unit_norm else {"whiten"}
    return min((name for name in SCALINGS if name not in left_out), key=loss)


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

    n_chunks = ceil(_COLUMNS_A_MODEL * n_models / problem.settings.columns_at_once)
    chunks = [
        _summary(problem, models.select(chunk), chunk % n_labels, is_scored)
        for chunk in np.array_split(np.arange(n_models), n_chunks)
    ]
    evidence = np.hstack([chunk.rows[0] for chunk in chunks])
    histograms = np.vstack([chunk.sums[0] for chunk in chunks])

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
    weights, biases = fit_in_chunks(problem, columns, problem.settings.n_rounds)
    by_fold = weights.reshape(len(weights), -1, n_folds).transpose(2, 0, 1)
    return FoldModels(
        problem.features.centred,
        np.ascontiguousarray(by_fold, problem.features.dtype),
        biases.reshape(-1, n_folds).T,
        problem.left_out(np.array([column.ridge for column in columns[::n_folds]])),
    )


def fit_in_chunks(
    problem: Problem, columns: Sequence[Column], n_rounds: int, start: np.ndarray | None = None
) -> Scorer:
    """:func:`fit_columns`, with as many columns at once as the memory budget allows."""
    weights = np.empty((len(problem.features.centre), len(columns)))
    biases = np.empty(len(columns))
    n_chunks = ceil(len(columns) / problem.settings.columns_at_once)
    for chunk in np.array_split(np.arange(len(columns)), n_chunks):
        in_chunk = [columns[index] for index in chunk]
        scorer = fit_columns(problem, in_chunk, n_rounds, None if start is None else start[:, chunk])
        weights[:, chunk] = scorer.weights
        biases[chunk] = scorer.biases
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
