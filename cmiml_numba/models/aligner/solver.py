"""Alignment by leave-own-bag-out scoring."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.kernels.pooled_points import pooled_points
from cmiml_numba.linear.left_out import LeftOutRidge, jittered
from cmiml_numba.models.aligner.assignment import Cohesion, fit_sharpness, share_out
from cmiml_numba.models.aligner.background import seed_background
from cmiml_numba.models.aligner.judge import TagJudge, bag_evidence, won_shares
from cmiml_numba.models.aligner.predictor import AlignerPredictor
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.runtime.progress import progress

_ROWS_AT_ONCE = 1024
_POOL_A_LANDMARK = 10  # instances among which its neighbours are sought


class Alignment(NamedTuple):
    """The predictor, and what was found on the training bags from scores that left each bag out."""

    predictor: AlignerPredictor
    ridge: float
    evidence: np.ndarray  # (n_bags, n_labels, 3)
    won: np.ndarray  # (n_bags, n_labels) see :func:`won_shares`
    scores: Callable[[Block, Bags], np.ndarray]  # (n_rows, n_labels) of a block, from it and its scaled bags


class Round(NamedTuple):
    """The state after a round. Once "none" is learned, ``targets`` and ``scores`` end in its column."""

    targets: np.ndarray  # (n_instances, n_labels) each instance's distribution over its bag's tags
    scores: np.ndarray  # (n_instances, n_labels) the left-out scores that led to them
    trust: np.ndarray  # (n_bags, n_labels)
    ridge: float
    sharpness: float


class Regression(NamedTuple):
    """The training instances, ready for any number of alignments."""

    scaling: Scaling
    scaled: Bags
    landmarks: LandmarkFeatures
    left_out: LeftOutRidge

    @property
    def nbytes(self) -> int:
        return self.scaled.instances.nbytes + self.left_out.nbytes


def prepare_regression(
    bags: Bags, labels: np.ndarray, settings: AlignerSettings, groups: np.ndarray | None = None
) -> Regression:
    """Scale the bags, draw the landmarks, and decompose their kernel."""
    scaling = fit_scaling(settings.scaling, bags, labels, settings.n_jobs, groups)
    scaled, n_instances = scaling.apply(bags), len(bags.instances)
    shuffled = check_random_state(settings.random_state).permutation(n_instances)
    drawn = shuffled[: settings.n_landmarks]
    points = scaled.instances[drawn]
    if settings.shareable:
        pool = shuffled[: _POOL_A_LANDMARK * len(drawn)]
        owners = bags.bag_index[pool] if groups is None else groups[bags.bag_index[pool]]
        points = pooled_points(scaled.instances[pool], owners, np.arange(len(drawn)))
    landmarks = LandmarkFeatures.plain(points, default_gamma(scaled, settings.width))
    dtype = np.float64 if n_instances * len(drawn) <= settings.most_float64_values else np.float32
    kernel = Blocks(scaled, _ROWS_AT_ONCE).by_instance(
        lambda block: landmarks.kernel(block.bags.instances, settings.n_jobs, dtype)
    )
    penalty = jittered(landmarks.own_kernel(settings.n_jobs))
    return Regression(scaling, scaled, landmarks, LeftOutRidge(kernel, penalty, bags.sizes, groups))


def align(prepared: Regression, labels: np.ndarray, settings: AlignerSettings) -> Alignment:
    """Share out the bags among their 0/1 ``labels`` (n_bags, n_labels)."""
    scaling, scaled, landmarks, regression = prepared
    state = alternate(regression, scaled, labels, landmarks.gamma, settings)
    if settings.allow_none:
        state = learn_none(regression, scaled, labels, state, settings)
    scores, weights = state.scores, regression.weights(state.targets, state.ridge)
    evidence = bag_evidence(scaled, scores, state.sharpness, labels.shape[1])
    predictor = AlignerPredictor(
        scaling, landmarks, weights, state.sharpness, TagJudge.of(evidence, labels), settings.sharing
    )
    won = won_shares(scaled, scores, labels.shape[1])
    return Alignment(
        predictor, state.ridge, evidence, won, lambda block, _: scores[block.rows].astype(np.float64)
    )


def alternate(
    regression: LeftOutRidge, bags: Bags, labels: np.ndarray, gamma: float, settings: AlignerSettings
) -> Round:
    """The rounds: score each instance from the other bags, judge the tags, and share each bag out anew."""
    tagged = labels.sum(axis=1, keepdims=True) > 0
    in_tagged_bag = tagged[bags.bag_index, 0]
    dtype, gap = regression.features.dtype, 1 if labels.size <= settings.small_table else settings.judging_gap
    cohesion, watched = Cohesion(bags, gamma, settings.sharing, dtype), np.flatnonzero(in_tagged_bag)
    watched = watched[
        :: len(watched) // min(settings.sharpness_sample, settings.sharpness_cells // labels.shape[1] + 1) + 1
    ]
    first_judging = min(settings.n_trusting_rounds, settings.n_rounds - 1)
    trust = labels.astype(np.float64)
    # The instances of an untagged bag keep targets of zero, so they serve as negative examples.
    targets = (trust / np.maximum(trust.sum(axis=1, keepdims=True), 1)).astype(dtype)[bags.bag_index]
    # The instances of one tag in one bag are not independent examples, so the ridge grows with their number.
    per_tag = max(np.count_nonzero(in_tagged_bag) / max(labels.sum(), 1), 1.0)
    ridge, sharpness = settings.ridge or settings.first_ridge * per_tag, 1.0
    for step in progress(range(settings.n_rounds), "TagAligner", settings.verbose):
        if settings.ridge is None and step in settings.ridge_rounds:
            ridge = regression.best_ridge(targets) * per_tag
        scores = regression.scores(targets, ridge)
        if tagged.any():
            sharpness = fit_sharpness(scores[watched], targets[watched], settings.sharpness_bounds)
        if step >= first_judging and (step - first_judging) % gap == 0:
            evidence = bag_evidence(bags, scores, sharpness, labels.shape[1])
            judge = TagJudge.of(evidence, labels)
            trust = judge.trust(expit(judge.logits(evidence)), labels, settings.sharing) * tagged
        logits = cohesion.added(scores, targets)
        logits *= sharpness
        # An untagged bag is given its first tag only so that there is something to share out.
        targets = share_out(
            bags, logits, trust + ~tagged * np.eye(1, labels.shape[1]), tagged, settings.sharing
        )
        targets[~in_tagged_bag] = 0
    return Round(targets, scores, trust, ridge, sharpness)


def learn_none(
    regression: LeftOutRidge, bags: Bags, labels: np.ndarray, state: Round, settings: AlignerSettings
) -> Round:
    """Further rounds, with "none" as one more class that every bag allows."""
    tagged = labels.sum(axis=1, keepdims=True) > 0
    targets = seed_background(regression, bags, state.targets, state.trust, state.ridge, settings)
    for _ in range(settings.n_none_rounds):
        logits = state.sharpness * regression.scores(targets, state.ridge)
        targets = share_out(bags, logits, state.trust, tagged, settings.sharing)
    return state._replace(targets=targets, scores=regression.scores(targets, state.ridge))
