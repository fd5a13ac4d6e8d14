"""What TagAligner needs to label the instances of new bags, and its model of which given tags are false.

A tag is truly present with a probability, its support, and is then always given. A fraction ``careless`` of
the bags was tagged carelessly: there, each absent tag is given all the same with probability ``rate``. With
every bag careless, false tags are independent of each other.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit, logit, softmax

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.linear.logistic import Cells, calibrated_logits, minimise
from cmiml_numba.models.assignment import Assignment, Cohesion, assign_to_tags
from cmiml_numba.runtime.threads import blas_threads
from cmiml_numba.state.fields import StoredAs

# Use the maximum score and the log count only. The maximum probability is 0 on nearly all negative bags, so
# the fit would take false tags for the tag's base rate.
_USED_SOURCES = slice(2)
# A Gaussian prior on the log odds of ``careless`` and ``rate``: its mean, at 0.5 and 0.1, and its precision.
_PRIOR_MEAN, _PRIOR_PULL = logit([0.5, 0.1]), 1.0


@dataclass(frozen=True, eq=False)
class AlignerPredictor:
    scaling: Scaling
    landmarks: LandmarkFeatures
    weights: np.ndarray  # (rank, n_labels), with one more column for "none" where that is allowed
    sharpness: float  # turns scores into logits
    noise: Annotated[NoiseModel, StoredAs("judge")]
    assignment: Annotated[Assignment, StoredAs("sharing")]

    @property
    def n_labels(self) -> int:
        return len(self.noise.biases)

    @property
    def allows_none(self) -> bool:
        return self.weights.shape[1] > self.n_labels

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the regression's scores."""
        return self._scored(bags, n_jobs)[1][:, : self.n_labels]

    def evidence(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels, 3) see :func:`bag_evidence`."""
        return bag_evidence(*self._scored(bags, n_jobs), self.sharpness, self.n_labels)

    def instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """(n_instances, n_labels) given 0/1 ``tags``, and each tag's probability if it is known better."""
        scaled, scores = self._scored(bags, n_jobs)
        if support is None:
            support = expit(self.noise.logits(bag_evidence(scaled, scores, self.sharpness, self.n_labels)))
        return self.responsibilities(scaled, scores, tags, support)

    def responsibilities(
        self, scaled: Bags, scores: np.ndarray, tags: np.ndarray, support: np.ndarray
    ) -> np.ndarray:
        """(n_instances, n_labels) probabilities from the regression's ``scores``."""
        trust = self.noise.trust(support, tags, self.assignment)
        cohesion = Cohesion(scaled, self.landmarks.gamma, self.assignment)
        if scores.shape[1] > self.n_labels:
            # An instance that looks like a tag which its bag lacks counts towards "none".
            elsewhere = (np.maximum(scores[:, :-1], 0) * (trust == 0)[scaled.bag_index]).sum(axis=1)
            scores = np.c_[scores[:, :-1], scores[:, -1] + elsewhere]
        probabilities, tagged = np.zeros_like(scores), tags.sum(axis=1, keepdims=True) > 0
        for step in range(self.assignment.n_smoothing_rounds):
            logits = self.sharpness * (cohesion.added(scores, probabilities) if step else scores)
            probabilities = assign_to_tags(scaled, logits, trust, tagged, self.assignment)
        return probabilities[:, : self.n_labels]

    def _scored(self, bags: Bags, n_jobs: int | None) -> tuple[Bags, np.ndarray]:
        scaled = self.scaling.apply(bags)
        with blas_threads(n_jobs):
            return scaled, self.landmarks.transform(scaled.instances, self.weights, n_jobs)


def bag_evidence(bags: Bags, scores: np.ndarray, sharpness: float, n_labels: int) -> np.ndarray:
    """(n_bags, n_labels, 3) each tag's maximum score, log count and maximum probability in each bag.

    ``scores`` is (n_instances, n_labels), or has one more column for "none".
    """
    starts, chances = bags.offsets[:-1], softmax(sharpness * scores, axis=1)
    log_count = np.log(np.add.reduceat(chances, starts) + 1e-12)
    sources = np.maximum.reduceat(scores, starts), log_count, np.maximum.reduceat(chances, starts)
    return np.dstack(sources)[:, :n_labels].astype(np.float64, copy=False)


def won_fractions(bags: Bags, scores: np.ndarray, n_labels: int) -> np.ndarray:
    """(n_bags, n_labels) the fraction of each bag's instances at which a tag has the highest score."""
    cells = bags.bag_index * scores.shape[1] + scores.argmax(axis=1)
    counts = np.bincount(cells, minlength=len(bags) * scores.shape[1]).reshape(len(bags), -1)
    return counts[:, :n_labels] / bags.sizes[:, None]


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A logistic regression on :func:`bag_evidence`, and the rates at which tags are false."""

    weights: np.ndarray  # (2,)
    biases: np.ndarray  # (n_labels,)
    careless: float  # the fraction of bags that were tagged carelessly
    false_rate: float  # the chance that an absent tag is given to such a bag

    @classmethod
    def of(cls, evidence: np.ndarray, labels: np.ndarray) -> NoiseModel:
        """Fit on left-out evidence and the given 0/1 ``labels`` (n_bags, n_labels)."""
        return cls(*fit_noisy_calibration(evidence[..., _USED_SOURCES], labels))

    def logits(self, evidence: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) the log odds that a bag truly has a tag."""
        return calibrated_logits(evidence[..., _USED_SOURCES], self.weights, self.biases)

    def suspicion(self, support: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) the probability that a tag is given but false, from each tag's probability."""
        return false_tag_probabilities(support, labels, self.careless, self.false_rate)

    def trust(self, support: np.ndarray, labels: np.ndarray, assignment: Assignment) -> np.ndarray:
        """(n_bags, n_labels) each tag's weight in the assignment of a bag's instances.

        A given tag weighs 1 less its suspicion, and an absent one 0. In a bag with no tags, each weighs the
        square root of its probability.
        """
        false = self.suspicion(support, labels) * assignment.doubt_tags
        return np.where(
            labels.any(axis=1, keepdims=True),
            labels * np.maximum(1 - false, assignment.least_trust),
            np.sqrt(np.maximum(support, assignment.least_trust)),
        )


def false_tag_probabilities(
    support: np.ndarray, labels: np.ndarray, careless: float, rate: float
) -> np.ndarray:
    """(n_bags, L) the probability that a tag was given but is false."""
    false, given = np.zeros(labels.shape), np.flatnonzero(labels)
    logits = logit(np.clip(support.flat[given], 1e-15, 1 - 1e-15))
    false.flat[given] = _posterior(logits, given, labels.shape, logit([careless, rate]))[2]
    return false


def fit_noisy_calibration(
    evidence: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The support's weights and biases, ``careless`` and ``rate``, by the likelihood of the given tags.

    They are fitted jointly. A support that is fitted first absorbs false tags, so the noise is understated.
    """
    cells = Cells.of(evidence, labels)
    given, n_absent = np.flatnonzero(cells.targets), (1 - cells.table).sum(axis=1)

    def loss(logits: np.ndarray, noise: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gain, is_careless, false = _posterior(logits[given], cells.positions[given], cells.table.shape, noise)
        drift, (careless, rate) = noise - _PRIOR_MEAN, expit(noise)
        value, residuals = cells.log_loss(logits)
        residuals[given] += false
        by_rate = rate * is_careless @ n_absent - (1 - rate) * false.sum()
        by_noise = np.array([(careless - is_careless).sum(), by_rate]) + _PRIOR_PULL * drift
        return value - gain + _PRIOR_PULL * drift @ drift / 2, residuals, by_noise

    weights, biases, noise = minimise(loss, cells, _PRIOR_MEAN)
    return weights, biases, float(expit(noise[0])), float(expit(noise[1]))


def _posterior(
    logits: np.ndarray, given: np.ndarray, shape: tuple[int, ...], noise: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood gained over having no noise; each bag's carelessness; each given tag's falseness.

    ``logits`` are the given tags', and ``given`` holds their rising flat positions in a table of ``shape``.
    """
    log_rate, log_rest = -np.logaddexp(0, -noise[1]), -np.logaddexp(0, noise[1])
    (n_bags, n_labels), against = shape, log_rate - logits
    bag = given // n_labels
    odds = noise[0] + n_labels * log_rest + np.bincount(bag, np.logaddexp(0, against) - log_rest, n_bags)
    gain = (np.logaddexp(0, odds) - np.logaddexp(0, noise[0])).sum()
    return gain, expit(odds), expit(odds)[bag] * expit(against)
