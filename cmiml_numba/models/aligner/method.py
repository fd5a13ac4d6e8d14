"""TagAligner: each instance takes one of its bag's tags, and some of those tags may be false.

Instance i of bag b holds responsibilities r_i, a distribution over the bag's tags y_b that is even at first.
A round has three steps.

1. Score, by kernel ridge regression on the *other* bags, so that no bag can confirm itself:

       s_i = f(x_i),   f = argmin Σ_{j ∉ b} |r_j - f(x_j)|² + ridge · |f|²

2. Trust each given tag as far as the bag's best scores support it (predictor.py):

       τ_bl = y_bl · P(the tag is true | max_i s_il, log Σ_i softmax(β s_i)_l)

3. Share the bag out (assignment.py):

       r_il ∝ τ_bl · u_bl · exp(β (s_il + cohesion · Σ_j a_ij r_jl))

β is the sharpness under which the scores best predict the last responsibilities. a_ij is the Gaussian
likeness of two instances of one bag, with rows that sum to under 1, and ``cohesion`` its weight. u_bl ≥ 1 is
the Sinkhorn scaling that gives each trusted tag at least ``share`` of an even split of the bag. Step 2 also
weighs how careless the bag's other tags look. It is skipped in the first rounds, and in most for a large
table.

With ``allow_none``, more rounds follow in which "none" is one more tag, which every bag has. They keep τ and
β, and have no cohesion.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures, pooled_landmarks
from cmiml_numba.linear.left_out import LeftOutRidge, jittered
from cmiml_numba.models.aligner.predictor import AlignerPredictor, TagJudge, bag_evidence, won_shares
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.assignment import Cohesion, fit_sharpness, share_out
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

    @property
    def logits(self) -> np.ndarray:
        """(n_bags, n_labels) the log odds that a bag truly has a tag."""
        return self.predictor.judge.logits(self.evidence)


class Round(NamedTuple):
    """The state after a round. Once "none" is learned, it is the last column of the first two."""

    responsibilities: np.ndarray  # (n_instances, n_labels) r
    scores: np.ndarray  # (n_instances, n_labels) s
    trust: np.ndarray  # (n_bags, n_labels) τ
    ridge: float
    sharpness: float  # β


def align(regression: Regression, labels: np.ndarray, settings: AlignerSettings) -> Alignment:
    """Share out the bags among their 0/1 ``labels`` (n_bags, n_labels)."""
    scaling, bags, landmarks, left_out = regression
    last = alternate(left_out, bags, labels, landmarks.gamma, settings)
    if settings.allow_none:
        last = _learn_none(left_out, bags, labels, last, settings)
    scores = last.scores
    weights = left_out.weights(last.responsibilities, last.ridge)
    evidence = bag_evidence(bags, scores, last.sharpness, labels.shape[1])
    judge = TagJudge.of(evidence, labels)
    return Alignment(
        AlignerPredictor(scaling, landmarks, weights, last.sharpness, judge, settings.sharing),
        last.ridge,
        evidence,
        won_shares(bags, scores, labels.shape[1]),
        lambda block, _: scores[block.rows].astype(np.float64),
    )


def alternate(
    regression: LeftOutRidge, bags: Bags, labels: np.ndarray, gamma: float, settings: AlignerSettings
) -> Round:
    """The rounds. The instances of an untagged bag keep responsibilities of 0, as negative examples."""
    dtype = regression.features.dtype
    is_tagged = labels.sum(axis=1, keepdims=True) > 0
    in_tagged_bag = is_tagged[bags.bag_index, 0]
    cohesion = Cohesion(bags, gamma, settings.sharing, dtype)
    sample = settings.sharpness_rows(np.flatnonzero(in_tagged_bag), labels.shape[1])
    # The instances of one tag in one bag err together, so the ridge grows with their number.
    instances_a_tag = max(np.count_nonzero(in_tagged_bag) / max(labels.sum(), 1), 1.0)
    # An untagged bag is lent the first tag, only so that there is something to share out.
    lent = ~is_tagged * np.eye(1, labels.shape[1])

    trust = labels.astype(np.float64)
    responsibilities = (trust / np.maximum(trust.sum(axis=1, keepdims=True), 1)).astype(dtype)[bags.bag_index]
    ridge = settings.ridge or settings.first_ridge * instances_a_tag
    sharpness = 1.0
    for step in progress(range(settings.n_rounds), "TagAligner", settings.verbose):
        if settings.ridge is None and step in settings.ridge_rounds:
            ridge = regression.best_ridge(responsibilities) * instances_a_tag
        scores = regression.scores(responsibilities, ridge)
        if is_tagged.any():
            sharpness = fit_sharpness(scores[sample], responsibilities[sample], settings.sharpness_bounds)

        if step in settings.doubting_rounds(labels.size):
            evidence = bag_evidence(bags, scores, sharpness, labels.shape[1])
            judge = TagJudge.of(evidence, labels)
            trust = judge.trust(expit(judge.logits(evidence)), labels, settings.sharing) * is_tagged

        logits = cohesion.added(scores, responsibilities)
        logits *= sharpness
        responsibilities = share_out(bags, logits, trust + lent, is_tagged, settings.sharing)
        responsibilities[~in_tagged_bag] = 0
    return Round(responsibilities, scores, trust, ridge, sharpness)


def _learn_none(
    regression: LeftOutRidge, bags: Bags, labels: np.ndarray, last: Round, settings: AlignerSettings
) -> Round:
    """Steps 1 and 3 again, with "none" as a last column."""
    is_tagged = labels.sum(axis=1, keepdims=True) > 0
    responsibilities = _first_guess_at_none(regression, bags, last, settings)
    for _ in range(settings.n_none_rounds):
        logits = last.sharpness * regression.scores(responsibilities, last.ridge)
        responsibilities = share_out(bags, logits, last.trust, is_tagged, settings.sharing)
    scores = regression.scores(responsibilities, last.ridge)
    return last._replace(responsibilities=responsibilities, scores=scores)


def _first_guess_at_none(
    regression: LeftOutRidge, bags: Bags, last: Round, settings: AlignerSettings
) -> np.ndarray:
    """(n_instances, n_labels + 1) an instance keeps a tag only if its lift is near the best in its bag.

        lift_il = P(a bag has tag l | it holds an instance like x_i) - P(a bag has tag l)

    A cow is seen only in bags tagged "cow", so its lift is high. The grass around it is seen everywhere.
    """
    bag_tags = last.trust[bags.bag_index]
    ridge = max(settings.seed_ridge_factor * last.ridge, settings.seed_ridge_per_region * len(bag_tags))
    # So heavy a ridge shrinks every score. Dividing by the fit of a constant undoes that.
    fitted = regression.scores(np.c_[bag_tags, np.ones(len(bag_tags))], ridge)
    lift = fitted[:, :-1] / np.maximum(fitted[:, -1:], settings.least_coverage) - bag_tags.mean(axis=0)
    best = np.maximum.reduceat(lift, bags.offsets[:-1])[bags.bag_index]
    margin = (1 - settings.kept_lift) * np.maximum(best, settings.least_lift)
    kept = last.responsibilities * (lift >= best - margin)
    return np.c_[kept, 1 - kept.sum(axis=1)]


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
    scaled = scaling.apply(bags)
    points = _landmark_points(scaled, settings, groups)
    landmarks = LandmarkFeatures.plain(points, default_gamma(scaled, settings.width))
    dtype = np.float64 if len(bags.instances) * len(points) <= settings.most_float64_values else np.float32
    kernel = Blocks(scaled, _ROWS_AT_ONCE).by_instance(
        lambda block: landmarks.kernel(block.bags.instances, settings.n_jobs, dtype)
    )
    penalty = jittered(landmarks.own_kernel(settings.n_jobs))
    return Regression(scaling, scaled, landmarks, LeftOutRidge(kernel, penalty, bags.sizes, groups))


def _landmark_points(bags: Bags, settings: AlignerSettings, groups: np.ndarray | None) -> np.ndarray:
    shuffled = check_random_state(settings.random_state).permutation(len(bags.instances))
    drawn = shuffled[: settings.n_landmarks]
    if not settings.shareable:
        return bags.instances[drawn]
    pool = shuffled[: _POOL_A_LANDMARK * len(drawn)]
    owners = bags.bag_index[pool] if groups is None else groups[bags.bag_index[pool]]
    return pooled_landmarks(bags.instances[pool], owners, np.arange(len(drawn)), settings.n_landmarks)
