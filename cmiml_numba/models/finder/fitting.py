"""A whole TagFinder fit: cross-validate the candidates, and refit each tag's best on all the bags."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, Source, Terms
from cmiml_numba.models.finder.calibration import calibrate
from cmiml_numba.models.finder.cross_validation import Candidate, FoldModels, cross_validate, fit_in_turns
from cmiml_numba.models.finder.memory import within_budget
from cmiml_numba.models.finder.method import Column
from cmiml_numba.models.finder.predictor import FinderPredictor
from cmiml_numba.models.finder.problem import Problem
from cmiml_numba.models.finder.search import search
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.runtime.progress import announce
from cmiml_numba.runtime.threads import blas_threads


class Finding(NamedTuple):
    """The predictor; and from ``logits`` on, each training bag's results from the models without its fold."""

    predictor: FinderPredictor
    chosen: list[Candidate]  # for each tag
    logits: np.ndarray  # (n_bags, n_labels) that a bag truly has a tag, whatever tags it was given
    suspicion: np.ndarray  # (n_bags, n_labels) the probability that a given tag is false
    shares: np.ndarray  # (n_labels,) how much of its bag each tag covers; NaN for a tag on no bag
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
        weights, biases = fit_in_turns(problem, columns, settings.n_final_rounds, start)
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
        shares = (covered * trust).sum(axis=0) / trust.sum(axis=0)
    correlations = products / np.maximum(np.sqrt(squares * squares.T), 1e-12)
    return Finding(predictor, chosen, logits, is_given - trust, shares, correlations, probabilities)
