"""What TagFinder needs to score new bags, and the calibration that turns its scores into probabilities."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.linear.bounded_logistic import BoundedLogistic, Priors, fit_bounded_logistic
from cmiml_numba.linear.logistic import given_one
from cmiml_numba.models.finder.features import Similarities
from cmiml_numba.runtime.threads import blas_threads

_ROWS_AT_ONCE = 1024
# Before any evidence, this fraction of the given tags is false, and of the true ones missing.
_NOISE, _NOISE_STRENGTH = 0.03, 15.0
_BAG_ROUNDS = 25
# The centres of the histograms' bins, for compressed scores.
_BINS = np.arange(-12, 30, 0.25)
# Thresholds whose log-likelihood gain is within about this fraction of the best one's count as equally good.
_GAIN_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class FinderPredictor:
    similarities: Similarities
    weights: np.ndarray  # (n_landmarks, n_labels)
    biases: np.ndarray  # (n_labels,)
    calibration: Calibration

    def columns(self, chosen: np.ndarray) -> FinderPredictor:
        """For the tags at these positions."""
        calibration = self.calibration.columns(chosen)
        return replace(
            self, weights=self.weights[:, chosen], biases=self.biases[chosen], calibration=calibration
        )

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) in deviations from the mean score of the training bags without the tag."""
        pieces = np.array_split(bags.instances, -(-len(bags.instances) // _ROWS_AT_ONCE))
        with blas_threads(n_jobs):
            return np.vstack([self.similarities.of(piece) @ self.weights for piece in pieces]) + self.biases

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) log odds."""
        return self.calibration.bag_logits(self.instance_scores(bags, n_jobs), bags.offsets)

    def instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """(n_instances, n_labels) given 0/1 ``tags``, and each tag's probability if it is known better."""
        scores = self.instance_scores(bags, n_jobs)
        known = expit(self.calibration.bag_logits(scores, bags.offsets)) if support is None else support
        presence = self.calibration.presence(known, tags)
        return presence[bags.bag_index] * self.calibration.within_bags(scores, bags.offsets)

    @staticmethod
    def likeliest(probabilities: np.ndarray, *_: object) -> np.ndarray:
        """(n_instances,) each instance's likeliest tag, or -1 if it more likely has none."""
        labels = np.empty(len(probabilities), dtype=np.int64)
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            rows = probabilities[start : start + _ROWS_AT_ONCE]
            has_one = rows.max(axis=1) >= np.prod(1 - rows, axis=1)
            labels[start : start + _ROWS_AT_ONCE] = np.where(has_one, rows.argmax(axis=1), -1)
        return labels


@dataclass(frozen=True, eq=False)
class Calibration:
    """Fitted on the bags' tags alone, for scores with mean 0 and variance 1 in the bags without the tag."""

    bags: BoundedLogistic  # on ``bag_evidence``; its floor and ceiling allow for false and missing tags
    thresholds: np.ndarray  # (n_labels,) the compressed score at which an instance has even odds
    slope: float = 1.5  # of its log odds. A steeper one is too sure of instances unlike those in training
    sharpness: float = 2.0  # of the soft maximum
    knee: float = 4.0  # see :func:`compressed`

    def bag_logits(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) the log odds that a bag truly has a tag."""
        return self.bags.logits(bag_evidence(compressed(scores, self.knee), offsets, self.sharpness))

    def instance_logits(self, scores: np.ndarray) -> np.ndarray:
        """(n_instances, n_labels) log odds that take no account of the rest of the bag."""
        return self.slope * (compressed(scores, self.knee) - self.thresholds)

    def within_bags(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(n_instances, n_labels) probabilities, given that at least one in the bag has the tag."""
        return given_one(self.instance_logits(scores), offsets)

    def columns(self, chosen: np.ndarray) -> Calibration:
        """For the tags at these positions."""
        bags = BoundedLogistic(*(values[chosen] for values in astuple(self.bags)))
        return replace(self, bags=bags, thresholds=self.thresholds[chosen])

    def presence(self, support: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) that a bag has a tag: if it has any ``tags``, then 0 for the absent ones."""
        is_given = (tags == 1).any(axis=1, keepdims=True) & ~np.isnan(tags)
        return np.where(is_given, (tags == 1) * self.bags.posterior(support, True), support)


def compressed(scores: np.ndarray, knee: float) -> np.ndarray:
    """The scores, growing only logarithmically past ``knee`` deviations.

    A clear tag's instances can lie a hundred deviations out. Even odds belong near the background's edge, not
    half way there.
    """
    return knee * np.arcsinh(scores / knee)


def bag_evidence(scores: np.ndarray, offsets: np.ndarray, sharpness: float) -> np.ndarray:
    """(n_bags, n_labels, 2) the soft maximum and the mean of each bag's scores."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    peak = np.maximum.reduceat(scores, starts)
    terms = np.exp(sharpness * (scores - np.repeat(peak, sizes, axis=0)))
    rest = np.log(np.add.reduceat(terms, starts)) / sharpness
    return np.dstack([peak + rest, np.add.reduceat(scores, starts) / sizes[:, None].astype(scores.dtype)])


def summarised(scores: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What :func:`calibrate` needs of some bags' ``scores``, given their ``labels`` (n_bags, n_labels).

    That is their evidence, and histograms (n_labels, n_bins, 2) of the scores out of and in tagged bags.
    """
    scores, n_labels = compressed(scores, Calibration.knee), scores.shape[1]
    above_least = scores.clip(_BINS[0], _BINS[-1]) - float(_BINS[0])
    bins = np.rint(above_least / float(_BINS[1] - _BINS[0])).astype(np.int64)
    # A third side takes the bags whose tag is unknown, and is dropped.
    sides = np.where(np.isnan(labels), 2, labels).astype(np.int8)
    cells = 3 * (bins + len(_BINS) * np.arange(n_labels)) + np.repeat(sides, np.diff(offsets), axis=0)
    counts = np.bincount(cells.ravel(), minlength=3 * len(_BINS) * n_labels).reshape(n_labels, -1, 3)[..., :2]
    return bag_evidence(scores, offsets, Calibration.sharpness), counts


def calibrate(evidence: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> tuple[Calibration, np.ndarray]:
    """The calibration of :func:`summarised` held-out scores, and (n_labels,) its loss, which compares them.

    The loss is the negative log-likelihood of each bag's tag given all its instances, plus that given one of
    them at random. The first part asks for one telling instance, and the second rewards finding them all.
    """
    evidence = evidence.astype(np.float64)
    positives, negatives = ((labels == value).astype(np.float64) for value in (1, 0))
    n_known = (positives + negatives).sum(axis=0)
    frequency = (positives.sum(axis=0) + 0.5) / (n_known + 1)
    priors = Priors(_NOISE * frequency, 1 - _NOISE, _NOISE_STRENGTH, _NOISE_STRENGTH, 0.5, 0.1, 0.5)
    of_bags = fit_bounded_logistic(evidence, positives, negatives, priors, _BAG_ROUNDS)

    thresholds, gains = np.transpose(list(map(fit_threshold, counts, of_bags.ceiling)))
    n_instances = np.maximum(counts.sum(axis=(1, 2)), 1)
    loss = of_bags.loss(evidence, positives, negatives) - gains * n_known / n_instances
    return Calibration(of_bags, thresholds), loss


def fit_threshold(counts: np.ndarray, ceiling: float) -> tuple[float, float]:
    """The score at which a tag begins, and the log-likelihood that the best such score gains.

    An instance with the tag lies in a tagged bag with probability ``ceiling``, and any other instance
    with the tag's base rate. So a tag begins at the scores that are seldom seen in untagged bags. Where a
    whole gap between the tag and its background fits, the threshold lies in its middle.
    """
    filled = np.flatnonzero(counts.any(axis=1))
    if not len(filled):
        return float(_BINS[-1]), 0.0
    centres, (outside, inside) = _BINS[filled[0] : filled[-1] + 1], counts[filled[0] : filled[-1] + 1].T
    base = (inside.sum() + 0.5) / (counts.sum() + 1)
    rate = base + max(ceiling - base, 0) * expit(Calibration.slope * (centres - centres[:, None]))
    gains = np.log(rate / base) @ inside + np.log((1 - rate) / (1 - base)) @ outside
    weights = np.exp((gains - gains.max()) / (_GAIN_TOLERANCE * abs(gains.max()) + 1e-3))
    return weights @ centres / weights.sum(), gains.max()
