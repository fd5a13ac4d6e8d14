"""A second stage for any locator, which learns from answers about instances and from the passages' words.

For each tag it is a logistic regression on the instances, with log odds z_i = w · x_i:

    w = argmin Σ_i c_i · logloss(z_i, t_i) + ridge · Σ_j w_j² / 2 s_j

x_i has Nyström features of the instance, and for a passage also its words (words.py) and its place in the
document. The target t_i is the first stage's held-out probability, or else an answer, which has a larger c_i.

With words, t_i is relative to the document's best passage, and the fit is repeated: the held-out σ(z_i) are
the next targets, and an n-gram's s_j is its last |w_j|, so that a few telling ones come to count.

A bag's log odds are a logistic regression on the first stage's and on log Σ_i exp z_i, both held out.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.tag_table import show_answers
from cmiml_numba.kernels.landmarks import LandmarkFeatures, pooled_landmarks
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration, given_one
from cmiml_numba.models.defaults import default_gamma
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.training import Training
from cmiml_numba.models.words import WordMatrix, Words
from cmiml_numba.runtime.threads import blas_threads


class Recipe(NamedTuple):
    n_landmarks: int
    variance: float  # of the Nyström features; that of the words is 1
    n_fits: int
    n_steps: int  # of each fit
    kept: float  # the first stage's part in an instance's probability, before any answer


WITH_WORDS, WITHOUT_WORDS = Recipe(300, 0.15, 3, 15, 0.2), Recipe(1000, 3.0, 1, 40, 0.6)
_RIDGE, _N_FOLDS, _TAGS_AT_ONCE = 0.4, 3, 16
# A tag's answers weigh as much as this part of the instances, but each one within these bounds.
_ANSWERS_PART, _ANSWER_WEIGHTS = 0.2, (2, 15)
_HALVING_ANSWERS = 200  # So many answers about a tag halve the first stage's part.
_GIVEN_LOG_ODDS = 5.0  # what it says for a tag that it was given
_MOST_ROWS = 30_000  # Without words, a fit takes a sample of about so many instances.
_WIDTH, _POOL_A_LANDMARK = 1.5, 5
_PLACES = np.linspace(0, 1, 5)  # from a document's start to its end


@dataclass(frozen=True, eq=False)
class Refinement:
    tags: np.ndarray  # (n_tags,) the positions of those that it has learned; the others stay as they are
    scaling: Scaling
    landmarks: LandmarkFeatures
    words: Words | None
    weights: np.ndarray  # (n_landmarks + n_places + 1, n_tags)
    word_weights: np.ndarray  # (n_buckets, n_tags)
    mix: np.ndarray  # (2,) the two stages' weights in a bag's log odds
    biases: np.ndarray  # (n_tags,)
    kept: np.ndarray  # (n_tags,) see ``Recipe``

    def suits(self, bags: Bags) -> bool:
        if self.words is not None and bags.passages is None:
            warnings.warn("these bags come without their text, so its words cannot count", stacklevel=1)
        return self.words is None or bags.passages is not None

    def instance_logits(self, bags: Bags) -> np.ndarray:
        """(n_instances, n_tags) z."""
        logits = _dense_logits(self.scaling, self.landmarks, bags, self.words, self.weights)
        if self.words is not None:
            words, grams = self.words.matrix(bags.passages or [])
            logits += words @ (grams @ self.word_weights)
        return logits

    def bag_logits(self, first: np.ndarray, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) from the ``first`` stage's, and the instances' ``logits``."""
        mixed = first.copy()
        mixed[:, self.tags] = calibrated_logits(
            _sources(first[:, self.tags], logits, offsets), self.mix, self.biases
        )
        return mixed

    def revise(
        self, first: np.ndarray, logits: np.ndarray, bags: Bags, odds: np.ndarray, tags: np.ndarray
    ) -> None:
        """Change the ``first`` stage's (n_instances, n_labels) probabilities. ``odds`` are the bags'."""
        is_given = (tags == 1).any(axis=1, keepdims=True) & ~np.isnan(tags)
        presence = np.where(is_given, (tags == 1) * expit(odds + _GIVEN_LOG_ODDS), expit(odds))
        own = presence[:, self.tags][bags.bag_index] * given_one(logits, bags.offsets)
        first[:, self.tags] = self.kept * first[:, self.tags] + (1 - self.kept) * own


def refined(learned: Learned, training: Training, reads_words: bool = False) -> Learned:
    """A locator's fit with the second stage, if that has anything to learn from."""
    bags, model = training.bags, learned.model
    words = Words.of(bags.passages) if reads_words else None
    if not (words or training.evidence):
        return learned
    first = model._locator().instance_probabilities_
    answers = np.full(first.shape, np.nan, np.float32)
    for own, of_bag in zip(np.split(answers, bags.offsets[1:-1]), training.evidence, strict=False):
        show_answers(own, of_bag, training.label_names)
    n_answers = np.count_nonzero(~np.isnan(answers), axis=0)
    tags = np.flatnonzero((n_answers > 0) | bool(words))
    if not len(tags):
        return learned

    recipe = WITH_WORDS if words else WITHOUT_WORDS
    rng = np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))
    with blas_threads(model.n_jobs):
        problem = _Problem(training, model, words, recipe, _chances(first, answers, bool(words)), rng)
        turns = np.array_split(tags, -(-len(tags) // _TAGS_AT_ONCE))
        fits = [problem.fit(first[:, own], answers[:, own], training.marks[:, own]) for own in turns]
    weights, word_weights, logits = (np.hstack(parts) for parts in zip(*fits, strict=True))
    sources = _sources(learned.held_out[:, tags], logits, bags.offsets)
    mix, biases = fit_calibration(sources, training.marks[:, tags])
    kept = recipe.kept / (1 + n_answers[tags] / _HALVING_ANSWERS)
    model.refinement_ = stage = Refinement(
        tags, problem.scaling, problem.landmarks, words, weights, word_weights, mix, biases, kept
    )
    held_out = stage.bag_logits(learned.held_out, logits, bags.offsets)
    stage.revise(first, logits, bags, held_out, training.marks)
    first_stage = (
        None if learned.first_stage is None else stage.bag_logits(learned.first_stage, logits, bags.offsets)
    )
    evidence = None if learned.evidence is None else np.dstack([held_out, learned.located])
    return learned._replace(held_out=held_out, evidence=evidence, first_stage=first_stage)


def _chances(first: np.ndarray, answers: np.ndarray, takes_all: bool) -> np.ndarray:
    """(n_instances,) of being in the sample, a third of which is answered, a third likely and a third any."""
    if takes_all or len(first) <= _MOST_ROWS:
        return np.ones(len(first))
    kinds = (~np.isnan(answers)).any(axis=1), first.max(axis=1), np.ones(len(first))
    return np.minimum(sum(own / max(own.sum(), 1) for own in kinds) * _MOST_ROWS / 3, 1)


class _Problem:
    """The features and folds that all the tags share."""

    def __init__(
        self,
        training: Training,
        model: Any,
        words: Words | None,
        recipe: Recipe,
        chances: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.bags = bags = training.bags
        self.recipe = recipe
        self.rows = np.flatnonzero(rng.random(len(chances)) < chances)
        self.counts = (1 / chances[self.rows] / np.mean(1 / chances[self.rows]))[:, None]
        self.folds = dealt_folds(rng.permutation(len(bags)), training.groups, _N_FOLDS)
        self.owners = bags.bag_index[self.rows]
        self.scaling, landmarks = _draw_landmarks(
            training, model, rng.permutation(self.rows), recipe.n_landmarks
        )
        self.landmarks = replace(landmarks, whitening=None)

        def nystrom(block: Block) -> np.ndarray:
            rows = self.rows[slice(*np.searchsorted(self.rows, [block.rows.start, block.rows.stop]))]
            instances = self.scaling.apply(block.bags).instances[rows - block.rows.start]
            return landmarks.transform(instances, n_jobs=model.n_jobs).astype(np.float32)

        features = Blocks(bags).stack(nystrom)
        self.centre = features.mean(axis=0)
        features -= self.centre
        self.factor = (recipe.variance / max(features.var(axis=0).sum(), 1e-6)) ** 0.5
        self.whitening: Any = landmarks.whitening
        self.dense = np.hstack([self.factor * features, _places(bags, words)[self.rows]], dtype=np.float32)
        nothing = sparse.csr_array((len(self.rows), 0), dtype=np.float32)
        self.text = words.matrix(bags.passages) if words else WordMatrix(nothing, nothing[:0])

    def fit(self, first: np.ndarray, answers: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, ...]:
        """Some tags' ``weights`` and ``word_weights``, and every instance's held-out z."""
        n_tags = marks.shape[1]
        answers, is_answered = answers[self.rows], ~np.isnan(answers[self.rows])
        each = np.clip(
            _ANSWERS_PART * len(answers) / np.maximum(is_answered.sum(axis=0), 1), *_ANSWER_WEIGHTS
        )
        counts = np.where(is_answered, each, self.counts * ~np.isnan(marks)[self.owners])
        # A tag has a column without each fold, and a last one with them all.
        counts = np.hstack([counts * (self.folds[self.owners, None] != fold) for fold in range(_N_FOLDS + 1)])
        guesses, scales = np.tile(first[self.rows], _N_FOLDS + 1), np.float32(1)
        answers, is_given = (np.tile(own, _N_FOLDS + 1) for own in (answers, (marks == 1)[self.owners]))
        for _ in range(self.recipe.n_fits):
            if self.recipe is WITH_WORDS:
                guesses /= np.maximum.reduceat(guesses + 1e-12, self.bags.offsets[:-1])[self.owners]
            targets = np.where(np.isnan(answers), guesses * is_given, answers)
            weights, word_weights, scores = fit_logistic(
                self.dense, self.text, scales, targets, counts, self.recipe.n_steps
            )
            logits = _of_folds(scores, self.folds[self.owners])
            # A fold's column takes its own scores, since the others' would tell it the fold's tags.
            guesses = expit(np.hstack([scores[:, :-n_tags], logits]))
            scales = abs(word_weights) * len(word_weights) / (3 * abs(word_weights).sum(axis=0) + 1e-12)

        # From weights on the Nyström features to weights on the kernel.
        on_features, others = np.vsplit(weights, [len(self.centre)])
        others[-1] -= self.factor * self.centre @ on_features
        weights = np.vstack([self.factor * self.whitening @ on_features, others])

        def held_out(block: Block, folds: np.ndarray) -> np.ndarray:
            scores = _dense_logits(self.scaling, self.landmarks, block.bags, None, weights)
            return _of_folds(scores, np.repeat(folds, block.sizes))

        if len(self.rows) < len(first):
            logits = Blocks(self.bags).by_instance(held_out, self.folds)
        return weights[:, -n_tags:], word_weights[:, -n_tags:], logits.astype(np.float64)


def fit_logistic(
    dense: np.ndarray, text: WordMatrix, scales: Any, targets: np.ndarray, counts: np.ndarray, n_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of ``dense``, whose last feature is 1, and of the ``text``; and z. All have a column a fit.

    It takes conjugate gradient steps on α (n_rows, n_fits), where w = s Xᵀα, so that each costs one product
    with X and one with Xᵀ.
    """
    targets, counts = targets.astype(np.float32), counts.astype(np.float32)

    def word_weights(alphas: np.ndarray) -> np.ndarray:
        return scales * (text.grams.T @ (text.words.T @ alphas))

    base_rates = logit(((counts * targets).sum(axis=0) + 0.5) / (counts.sum(axis=0) + 1))
    logits = np.zeros_like(targets) + base_rates
    alphas, direction, change, last_descent = (np.zeros_like(targets) for _ in range(4))
    last_norm = np.float32(1)
    for _ in range(n_steps):
        probabilities = expit(logits)
        descent = counts * (targets - probabilities) - _RIDGE * alphas
        of_logits = dense @ (dense.T @ descent) + text.words @ (text.grams @ word_weights(descent))
        # Polak and Ribière's rule.
        momentum = np.maximum(((descent - last_descent) * of_logits).sum(axis=0) / last_norm, 0)
        last_descent, last_norm = descent, abs((descent * of_logits).sum(axis=0)) + 1e-12
        direction = descent + momentum * direction
        change = of_logits + momentum * change
        # Newton's step along the direction, but short of where the curvature would be quite another.
        curvatures = counts * (probabilities * (1 - probabilities) + 0.002) * change + _RIDGE * direction
        step = (descent * change).sum(axis=0) / (abs((curvatures * change).sum(axis=0)) + 1e-12)
        step /= np.maximum(abs(step * change).max(axis=0) / 3, 1)
        alphas += step * direction
        logits += step * change
    weights = dense.T @ alphas
    weights[-1] += base_rates
    return weights, word_weights(alphas), logits


def _draw_landmarks(
    training: Training, model: Any, rows: np.ndarray, count: int
) -> tuple[Scaling, LandmarkFeatures]:
    """From the first of these shuffled ``rows``, scaled as in the first stage."""
    rows, order = np.unique(rows[: _POOL_A_LANDMARK * count], return_index=True)
    pool = Bags([Blocks(training.bags).instances_at(rows)])
    scaling = Scaling.of(model._locator()._scaling(), pool)
    pool, chosen = scaling.apply(pool), order.argsort()[:count]
    owners = training.group_codes[training.bags.bag_index[rows]]
    points = (
        pooled_landmarks(pool.instances, owners, chosen, count) if model.shareable else pool.instances[chosen]
    )
    return scaling, LandmarkFeatures.of(points, default_gamma(pool, _WIDTH), count, n_jobs=model.n_jobs)


def _places(bags: Bags, words: Words | None) -> np.ndarray:
    """For each instance a 1; before that, how near a passage is to each of some places in its document."""
    places = (np.arange(bags.offsets[-1]) + 0.5 - bags.offsets[bags.bag_index]) / bags.sizes[bags.bag_index]
    nearness = np.exp(-(((places[:, None] - _PLACES) / _PLACES[1]) ** 2)) if words else places[:, None][:, :0]
    return np.c_[(nearness - nearness.sum(axis=1, keepdims=True) / len(_PLACES)) / 2, np.ones(len(places))]


def _dense_logits(
    scaling: Scaling, landmarks: LandmarkFeatures, bags: Bags, words: Words | None, weights: np.ndarray
) -> np.ndarray:
    on_kernel, on_places = np.vsplit(weights, [len(landmarks.landmarks)])
    return landmarks.transform(scaling.apply(bags).instances, on_kernel) + _places(bags, words) @ on_places


def _of_folds(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(n_rows, n_tags) each row's scores from the columns that did not see its fold."""
    return scores.reshape(len(scores), _N_FOLDS + 1, -1)[np.arange(len(scores)), folds]


def _sources(first: np.ndarray, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.dstack([first, np.logaddexp.reduceat(logits, offsets[:-1])])
