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
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures, pooled_landmarks
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration, given_one
from cmiml_numba.models.answers import answer_table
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
    first_stage_weight: float  # in an instance's probability, before any answer


WITH_WORDS = Recipe(n_landmarks=300, variance=0.15, n_fits=3, n_steps=15, first_stage_weight=0.2)
WITHOUT_WORDS = Recipe(n_landmarks=1000, variance=3.0, n_fits=1, n_steps=40, first_stage_weight=0.6)
_RIDGE = 0.4
_N_FOLDS = 3
_TAGS_AT_ONCE = 16
_MOST_ROWS = 30_000  # Without words, a fit takes a sample of about so many instances.
_WIDTH = 1.5  # the kernel's γ times the mean squared distance
_POOL_A_LANDMARK = 5  # instances among which its neighbours are sought
_PLACES = np.linspace(0, 1, 5)  # from a document's start to its end
_WORD_SHRINKAGE = 3  # After the first fit, the mean s_j is 1 over this.
# A tag's answers together weigh as much as this fraction of the instances, but each within these bounds.
_ANSWERS_FRACTION, _ANSWER_WEIGHT_BOUNDS = 0.2, (2, 15)
_HALVING_ANSWERS = 200  # So many answers about a tag halve the first stage's weight.
_GIVEN_LOG_ODDS = 5.0  # are added to a bag's, for a tag that it was given
# These keep the solver's steps short where the loss is nearly flat.
_LEAST_CURVATURE, _LARGEST_LOGIT_STEP = 0.002, 3
_TINY = 1e-12  # keeps a divisor from 0


@dataclass(frozen=True, eq=False)
class Refinement:
    """The fitted second stage."""

    tags: np.ndarray  # (n_tags,) the positions of those that it has learned; the others stay as they are
    scaling: Scaling
    landmarks: LandmarkFeatures
    words: Words | None
    weights: np.ndarray  # (n_landmarks + n_places + 1, n_tags) on the kernel, the places and a constant
    word_weights: np.ndarray  # (n_buckets, n_tags)
    mix: np.ndarray  # (2,) the two stages' weights in a bag's log odds
    biases: np.ndarray  # (n_tags,)
    first_stage_weights: np.ndarray  # (n_tags,) in an instance's probability

    def suits(self, bags: Bags) -> bool:
        """Whether the bags have all that it needs. It warns if they do not."""
        lacks_text = self.words is not None and bags.passages is None
        if lacks_text:
            message = "the model learned from words, but these bags come without their text: it will do worse"
            warnings.warn(message, stacklevel=1)
        return not lacks_text

    def instance_logits(self, bags: Bags) -> np.ndarray:
        """(n_instances, n_tags) z."""
        logits = _dense_logits(self.scaling, self.landmarks, bags, self.words, self.weights)
        if self.words is not None:
            logits += self.words.matrix(bags.passages or []).times(self.word_weights)
        return logits

    def bag_logits(self, first_stage: np.ndarray, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) from the ``first_stage``'s, and the instances' ``logits``."""
        sources = _both_stages(first_stage[:, self.tags], logits, offsets)
        mixed = first_stage.copy()
        mixed[:, self.tags] = calibrated_logits(sources, self.mix, self.biases)
        return mixed

    def revise(
        self,
        probabilities: np.ndarray,
        logits: np.ndarray,
        bags: Bags,
        bag_logits: np.ndarray,
        tags: np.ndarray,
    ) -> None:
        """Mix this stage's into the first stage's ``probabilities`` (n_instances, n_labels), in place.

        A bag that has any ``tags`` (n_bags, n_labels) lacks its other known ones.
        """
        is_given = (tags == 1).any(axis=1, keepdims=True) & ~np.isnan(tags)
        presence = np.where(is_given, (tags == 1) * expit(bag_logits + _GIVEN_LOG_ODDS), expit(bag_logits))
        second_stage = presence[:, self.tags][bags.bag_index] * given_one(logits, bags.offsets)
        weights = self.first_stage_weights
        probabilities[:, self.tags] = weights * probabilities[:, self.tags] + (1 - weights) * second_stage


def refined(learned: Learned, training: Training, reads_words: bool = False) -> Learned:
    """A locator's fit with the second stage, if that has anything to learn from."""
    bags, model = training.bags, learned.model
    words = Words.of(bags.passages, training.groups) if reads_words else None
    if not (words or training.evidence):
        return learned
    probabilities = model._locator().instance_probabilities_
    answers = answer_table(training)
    n_answers = np.count_nonzero(~np.isnan(answers), axis=0)
    tags = np.arange(len(n_answers)) if words else np.flatnonzero(n_answers)
    if not len(tags):
        return learned

    chances = np.ones(len(answers)) if words else _sampling_chances(probabilities, answers)
    with blas_threads(model.n_jobs):
        problem = _Problem(training, model, words, chances)
        fits = [
            problem.fit(probabilities[:, chunk], answers[:, chunk], training.marks[:, chunk])
            for chunk in np.array_split(tags, ceil(len(tags) / _TAGS_AT_ONCE))
        ]
    weights, word_weights, logits = (np.hstack(parts) for parts in zip(*fits, strict=True))
    sources = _both_stages(learned.held_out[:, tags], logits, bags.offsets)
    mix, biases = fit_calibration(sources, training.marks[:, tags])
    first_stage_weights = problem.recipe.first_stage_weight / (1 + n_answers[tags] / _HALVING_ANSWERS)
    stage = Refinement(
        tags,
        problem.scaling,
        problem.landmarks,
        words,
        weights,
        word_weights,
        mix,
        biases,
        first_stage_weights,
    )
    model.refinement_ = stage

    # The results on the training bags follow, from held-out scores alone.
    learned = learned._replace(held_out=stage.bag_logits(learned.held_out, logits, bags.offsets))
    stage.revise(probabilities, logits, bags, learned.held_out, training.marks)
    if learned.first_stage is not None:
        learned = learned._replace(first_stage=stage.bag_logits(learned.first_stage, logits, bags.offsets))
    if learned.evidence is not None:
        learned = learned._replace(evidence=np.dstack([learned.held_out, learned.located]))
    return learned


def _sampling_chances(probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """(n_instances,) of being in the sample. A third of it is answered, a third likely, and a third any."""
    evenly = np.ones(len(answers))
    if len(answers) <= _MOST_ROWS:
        return evenly
    is_answered = (~np.isnan(answers)).any(axis=1)
    preferences = [is_answered, probabilities.max(axis=1), evenly]
    total = sum(preference / max(preference.sum(), 1) for preference in preferences)
    return np.minimum(total * _MOST_ROWS / len(preferences), 1)


class _Problem:
    """The sample of instances, its features and the folds, which serve all the tags.

    A tag is fitted once without each fold, and once on all the bags. Those fits are the *columns* of one
    array, in the order (fit, tag).
    """

    def __init__(self, training: Training, model: Any, words: Words | None, chances: np.ndarray) -> None:
        rng = np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))
        self.bags = bags = training.bags
        self.recipe = WITH_WORDS if words else WITHOUT_WORDS
        self.rows = np.flatnonzero(rng.random(len(chances)) < chances)
        self.bag_of_row = bags.bag_index[self.rows]
        # A row that was unlikely to be drawn stands for many.
        stands_for = 1 / chances[self.rows]
        self.row_weights = (stands_for / stands_for.mean())[:, None]
        self.folds = dealt_folds(rng.permutation(len(bags)), training.groups, _N_FOLDS)
        shuffled = rng.permutation(self.rows)
        self.scaling, nystrom = _draw_landmarks(training, model, shuffled, self.recipe.n_landmarks)
        # The model's weights will be on the kernel itself, so it need not keep the whitening.
        self.landmarks = replace(nystrom, whitening=None)
        self.whitening: Any = nystrom.whitening

        def sampled_features(block: Block) -> np.ndarray:
            start, stop = np.searchsorted(self.rows, [block.rows.start, block.rows.stop])
            instances = self.scaling.apply(block.bags).instances[self.rows[start:stop] - block.rows.start]
            return nystrom.transform(instances, n_jobs=model.n_jobs).astype(np.float32)

        features = Blocks(bags).stack(sampled_features)
        self.centre = features.mean(axis=0)
        features -= self.centre
        self.factor = (self.recipe.variance / max(features.var(axis=0).sum(), 1e-6)) ** 0.5
        places = _place_features(bags, words)[self.rows]
        self.dense = np.hstack([self.factor * features, places], dtype=np.float32)
        no_words = sparse.csr_array((len(self.rows), 0), dtype=np.float32)
        self.text = words.matrix(bags.passages) if words else WordMatrix(no_words, no_words[:0])

    def fit(
        self, probabilities: np.ndarray, answers: np.ndarray, marks: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Some tags' ``weights`` and ``word_weights``, and (n_instances, n_tags) their held-out z.

        The first stage's ``probabilities`` and the ``answers`` have a row for each instance, and the bags'
        tags ``marks`` one for each bag. NaN is no answer, or an unknown tag.
        """
        n_tags = marks.shape[1]
        last_fit = np.s_[:, -n_tags:]
        counts = self._counts(answers[self.rows], marks[self.bag_of_row])
        guesses = np.tile(probabilities[self.rows], _N_FOLDS + 1)
        answers = np.tile(answers[self.rows], _N_FOLDS + 1)
        in_tagged_bag = np.tile(marks[self.bag_of_row] == 1, _N_FOLDS + 1)
        scales = np.float32(1)
        for _ in range(self.recipe.n_fits):
            if self.recipe is WITH_WORDS:
                guesses /= np.maximum.reduceat(guesses + _TINY, self.bags.offsets[:-1])[self.bag_of_row]
            targets = np.where(np.isnan(answers), guesses * in_tagged_bag, answers)
            weights, word_weights, logits = fit_logistic(
                self.dense, self.text, scales, targets, counts, self.recipe.n_steps
            )
            held_out = _held_out(logits, self.folds[self.bag_of_row])
            # A fit without a fold follows its own scores, since the others' would tell it that fold's tags.
            guesses = expit(logits)
            guesses[last_fit] = expit(held_out)
            sizes = abs(word_weights)
            scales = sizes * len(sizes) / (_WORD_SHRINKAGE * sizes.sum(axis=0) + _TINY)
        weights = self._on_the_kernel(weights)

        def held_out_of(block: Block, folds: np.ndarray) -> np.ndarray:
            logits = _dense_logits(self.scaling, self.landmarks, block.bags, None, weights)
            return _held_out(logits, np.repeat(folds, block.sizes))

        if len(self.rows) < len(probabilities):
            held_out = Blocks(self.bags).by_instance(held_out_of, self.folds)
        return weights[last_fit], word_weights[last_fit], held_out.astype(np.float64)

    def _counts(self, answers: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """c (n_rows, n_columns), from the rows' ``answers`` and their bags' ``marks`` (n_rows, n_tags)."""
        is_answered = ~np.isnan(answers)
        answer_weights = _ANSWERS_FRACTION * len(answers) / np.maximum(is_answered.sum(axis=0), 1)
        answer_weights = answer_weights.clip(*_ANSWER_WEIGHT_BOUNDS)
        counts = np.where(is_answered, answer_weights, self.row_weights * ~np.isnan(marks))
        fold_of_row = self.folds[self.bag_of_row, None]
        return np.hstack([counts * (fold_of_row != fold) for fold in range(_N_FOLDS)] + [counts])

    def _on_the_kernel(self, weights: np.ndarray) -> np.ndarray:
        """Weights that give the same z from the kernel as these do from the centred Nyström features."""
        on_features, on_places = np.vsplit(weights, [len(self.centre)])
        on_places[-1] -= self.factor * self.centre @ on_features
        return np.vstack([self.factor * self.whitening @ on_features, on_places])


def fit_logistic(
    dense: np.ndarray, text: WordMatrix, scales: Any, targets: np.ndarray, counts: np.ndarray, n_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of ``dense``, whose last feature is 1, and of the ``text``; and z. All have a column a fit.

    It takes conjugate gradient steps on α (n_rows, n_fits), where w = s Xᵀα and so z = X s Xᵀα. Each step
    costs one product with X and one with Xᵀ.
    """
    targets, counts = targets.astype(np.float32), counts.astype(np.float32)

    def word_weights(alphas: np.ndarray) -> np.ndarray:
        return scales * (text.grams.T @ (text.words.T @ alphas))

    def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left * right).sum(axis=0)

    base_logits = logit((inner(counts, targets) + 0.5) / (counts.sum(axis=0) + 1))
    logits = np.zeros_like(targets) + base_logits
    # The descent and the direction are changes of α. Their images are the changes of z that follow.
    alphas, direction, direction_image, last_descent = (np.zeros_like(targets) for _ in range(4))
    last_norm: Any = np.float32(1)
    for _ in range(n_steps):
        probabilities = expit(logits)
        descent = counts * (targets - probabilities) - _RIDGE * alphas
        descent_image = dense @ (dense.T @ descent) + text.times(word_weights(descent))

        # Polak and Ribière's rule.
        momentum = np.maximum(inner(descent - last_descent, descent_image) / last_norm, 0)
        direction = descent + momentum * direction
        direction_image = descent_image + momentum * direction_image
        last_descent = descent
        last_norm = abs(inner(descent, descent_image)) + _TINY

        # Newton's step along the direction, but short of where the curvature would be quite another.
        curvatures = counts * (probabilities * (1 - probabilities) + _LEAST_CURVATURE)
        second_derivative = inner(curvatures * direction_image + _RIDGE * direction, direction_image)
        step = inner(descent, direction_image) / (abs(second_derivative) + _TINY)
        step /= np.maximum(abs(step * direction_image).max(axis=0) / _LARGEST_LOGIT_STEP, 1)
        alphas += step * direction
        logits += step * direction_image
    weights = dense.T @ alphas
    weights[-1] += base_logits
    return weights, word_weights(alphas), logits


def _draw_landmarks(
    training: Training, model: Any, shuffled: np.ndarray, count: int
) -> tuple[Scaling, LandmarkFeatures]:
    """From the first of these ``shuffled`` instances, scaled as in the first stage."""
    rows, ranks = np.unique(shuffled[: _POOL_A_LANDMARK * count], return_index=True)
    pool = Bags([Blocks(training.bags).instances_at(rows)])
    scaling = Scaling.of(model._locator()._scaling(), pool)
    pool = scaling.apply(pool)
    chosen = ranks.argsort()[:count]
    points = pool.instances[chosen]
    if model.shareable:
        groups = training.group_codes[training.bags.bag_index[rows]]
        points = pooled_landmarks(pool.instances, groups, chosen, count)
    return scaling, LandmarkFeatures.of(points, default_gamma(pool, _WIDTH), count, n_jobs=model.n_jobs)


def _place_features(bags: Bags, words: Words | None) -> np.ndarray:
    """(n_instances, n_places + 1) how near a passage is to each of ``_PLACES``, and a 1; or just the 1."""
    ones = np.ones((bags.offsets[-1], 1))
    if words is None:
        return ones
    positions = np.arange(len(ones)) - bags.offsets[bags.bag_index]
    places = (positions + 0.5) / bags.sizes[bags.bag_index]
    spacing = _PLACES[1]
    nearness = np.exp(-(((places[:, None] - _PLACES) / spacing) ** 2))
    return np.c_[(nearness - nearness.mean(axis=1, keepdims=True)) / 2, ones]


def _dense_logits(
    scaling: Scaling, landmarks: LandmarkFeatures, bags: Bags, words: Words | None, weights: np.ndarray
) -> np.ndarray:
    """z without the words' term."""
    on_kernel, on_places = np.vsplit(weights, [len(landmarks.landmarks)])
    from_kernel = landmarks.transform(scaling.apply(bags).instances, on_kernel)
    return from_kernel + _place_features(bags, words) @ on_places


def _held_out(logits: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(n_rows, n_tags) each row's ``logits`` (n_rows, n_columns) from the fit that did not see its fold."""
    return logits.reshape(len(logits), _N_FOLDS + 1, -1)[np.arange(len(logits)), folds]


def _both_stages(first_stage: np.ndarray, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(n_bags, n_tags, 2) the ``first_stage``'s log odds, and log Σ exp z over each bag."""
    return np.dstack([first_stage, np.logaddexp.reduceat(logits, offsets[:-1])])
