"""Tagger: a logistic regression that stacks three views of a bag, and then what the other tags say.

For bag b and tag l, the evidence e_bl comes from regressions that left the bag out.

    instances   the bag's best instances for the tag, as TagAligner or TagFinder locates it
    pooled      a kernel ridge regression on each feature's minimum, maximum and mean over the bag
    embedding   the same, with a Laplace kernel on the distance between the bags' kernel mean embeddings
    finder      on request, TagFinder's log odds for every tag

    p_bl = σ(w · e_bl + bias_l)                    the first guess
    c_b  = kernel ridge regression of y_b on p_b   the label context, again held out
    P(bag b has tag l) = σ(w' · [e_bl, c_bl] + bias'_l)

The tags that are located jointly have one w and w' between them, and the other tags another.
``Tagger._learn_once`` takes these steps in turn.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration
from cmiml_numba.models.aligner.settings import AlignerSettings, held_bytes
from cmiml_numba.models.defaults import WIDTH
from cmiml_numba.runtime.memory import affordable_landmarks
from cmiml_numba.runtime.messages import item_noun
from cmiml_numba.runtime.threads import blas_threads
from cmiml_numba.state.fields import StoredAs

_LANDMARK_BAGS = 1500
_EMBEDDING_LANDMARKS = 400  # instances, and so the length of a bag's mean embedding
_FLOAT = 8  # bytes
_SQUARE_MATRICES = 14  # the Gram matrix, the penalty, the basis, and the eigensolver's work space
_KERNEL_ROWS = 5000  # a block of the kernel, with its copies in the left-out residuals
_LANDMARK_POOL = 10  # bags among which each landmark's neighbours are sought
_MOST_KEPT_BYTES = 5e8


@dataclass(frozen=True, eq=False)
class Mix:
    """A logistic regression on each tag's scores from several sources.

    The tags that are located jointly have one set of weights, and the other tags another.
    """

    weights: np.ndarray  # (n_sources,)
    alone_weights: Annotated[
        np.ndarray | None, StoredAs("own_weights")
    ]  # likewise; None if every tag is joint
    biases: np.ndarray  # (n_labels,)

    @classmethod
    def of(cls, evidence: np.ndarray, labels: np.ndarray, is_joint: np.ndarray) -> Mix:
        """Fit on held-out ``evidence`` (n_bags, n_labels, n_sources) and the 0/1 ``labels``."""
        weights, alone_weights, biases = np.zeros(evidence.shape[2]), None, np.empty(labels.shape[1])
        if is_joint.any():
            weights, biases[is_joint] = fit_calibration(evidence[:, is_joint], labels[:, is_joint])
        if not is_joint.all():
            alone_weights, biases[~is_joint] = fit_calibration(evidence[:, ~is_joint], labels[:, ~is_joint])
        return cls(weights, alone_weights, biases)

    def logits(self, evidence: np.ndarray, is_joint: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) from ``evidence`` (n_bags, n_labels, n_sources)."""
        logits = calibrated_logits(evidence, self.weights, self.biases)
        if self.alone_weights is None:
            return logits
        return np.where(is_joint, logits, calibrated_logits(evidence, self.alone_weights, self.biases))

    def as_bags(self, evidence: np.ndarray, is_joint: np.ndarray) -> Bags:
        """Each bag as one instance, whose features are its tags' probabilities: the label context's input."""
        return Bags.from_instances(expit(self.logits(evidence, is_joint)), np.arange(len(evidence) + 1))


def instance_evidence(evidence: np.ndarray, logits: np.ndarray, is_joint: np.ndarray) -> np.ndarray:
    """(n_bags, n_labels, 3) the aligner's ``evidence`` for the joint tags, and the others' ``logits``."""
    return np.where(is_joint[:, None], evidence, logits[..., None] * [1, 0, 0])


@dataclass(frozen=True, eq=False)
class Mixing:
    """How the parts' scores become one."""

    parts: list[str]
    first: Mix | None  # of the parts alone, where there is a label context
    final: Mix  # of the parts and then the context
    largest_bag: int | None  # the graphs of an older release's model see a bag thinned to this many instances


def embedding_features(
    landmarks: LandmarkFeatures, n_landmarks: int, settings: AlignerSettings
) -> LandmarkFeatures:
    """φ on some of the aligner's ``landmarks``, so that the model keeps no further instances."""
    n_landmarks = min(n_landmarks, _EMBEDDING_LANDMARKS)
    gamma = landmarks.gamma * WIDTH / settings.width
    points = landmarks.landmarks + landmarks.centre
    with blas_threads(settings.n_jobs):
        return LandmarkFeatures.of(points, gamma, n_landmarks, n_jobs=settings.n_jobs)


def within_budget(source: Source, n_labels: int, budget: float) -> tuple[int, float]:
    """The number of landmark bags, and the bytes of their kernel that may be kept between passes."""
    n_bags = len(source.sizes)
    held = held_bytes(source, n_labels, budget)

    def need(n_landmarks: int) -> float:
        # One view is held at a time: the minimum, maximum and mean, or the embedding.
        a_pooled_bag = _FLOAT * 3 * source.n_features
        a_summary = max(a_pooled_bag, _FLOAT * min(n_landmarks, _EMBEDDING_LANDMARKS))
        # Each is held twice while its parts are joined.
        summaries = 2 * (a_summary * n_bags + a_pooled_bag * (source.sizes.max() + ROWS_AT_ONCE))
        matrices = _FLOAT * _SQUARE_MATRICES * n_landmarks**2
        kernel_block = _FLOAT * _KERNEL_ROWS * n_landmarks
        landmark_pool = a_summary * _LANDMARK_POOL * n_landmarks
        return held + summaries + matrices + kernel_block + landmark_pool

    n_landmarks = affordable_landmarks(_LANDMARK_BAGS, budget, need, n_bags, f"{item_noun()}s")
    spare = max(budget - need(min(n_landmarks, n_bags)), 0)
    return n_landmarks, min(spare, _MOST_KEPT_BYTES)
