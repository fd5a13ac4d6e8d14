"""The alignment paper's two stages: candidate sets by factorisation, then the large-margin model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.base import allowed_labels
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.vsc.cccp import (
    MarginProblem,
    candidate_loss,
    concave_convex,
    label_loss,
    top_candidates,
)
from cmiml_numba.models.vsc.confidence import (
    factorise_confidence,
    median_distance,
    tag_cooccurrence,
    visual_similarity,
    with_least_shares,
)
from cmiml_numba.models.vsc.predictor import VSCPredictor, check_pairwise_size, linear_features
from cmiml_numba.runtime.threads import blas_threads


@dataclass(frozen=True)
class VSCSettings:
    """:class:`VSCAligner`'s checked parameters, where None stands for "auto", and its constants."""

    n_candidates: int
    pairwise: float
    loss: str
    cooccurrence_weight: float
    share: float
    n_neighbors: int | None
    n_landmarks: int
    ridge: float | None
    n_rounds: int
    n_epochs: int
    scaling: str
    random_state: Any
    n_jobs: int | None
    width: float = 2.0  # the kernel's γ times the mean squared distance
    # The automatic number of neighbours is the number of regions per tag divided by this.
    regions_per_neighbour: int = 2
    neighbour_bounds: tuple[int, int] = (5, 100)  # the least and the most that it may be


class VSCFit(NamedTuple):
    predictor: VSCPredictor
    confidence: np.ndarray  # (n_instances, n_labels) R
    confidence_history: np.ndarray  # eq. 11
    candidates: np.ndarray  # (n_instances, n_labels) mask
    cooccurrence: np.ndarray  # (n_labels, n_labels) U
    objective_history: np.ndarray  # eq. 7


def fit_vsc(bags: Bags, labels: np.ndarray, candidates: np.ndarray | None, settings: VSCSettings) -> VSCFit:
    """Fit on the tagged bags. ``candidates`` (n_instances, n_labels) replaces the factorisation's sets."""
    check_pairwise_size(bags, settings.pairwise)
    scaling = fit_scaling(settings.scaling, bags, labels, settings.n_jobs)
    rng = check_random_state(settings.random_state)
    tagged = np.flatnonzero(labels.any(axis=1) | (not labels.any()))
    training, rows = scaling.apply(bags)[tagged], bags.rows_of(tagged)
    sigma, cooccurrence = median_distance(training.instances), tag_cooccurrence(labels)
    confidence, confidence_history = np.zeros((len(bags.instances), labels.shape[1])), np.empty(0)
    with blas_threads(settings.n_jobs):
        if candidates is None:
            candidates = allowed_labels(bags, labels)
            allowed = candidates[rows]
            confidence[rows], confidence_history = _confidence(
                training, allowed, sigma, cooccurrence, settings
            )
            candidates[rows] = top_candidates(confidence[rows], allowed, settings.n_candidates)
        landmarks, centre = None, None
        if settings.n_landmarks:
            gamma, seed = default_gamma(training, settings.width), int(rng.randint(2**31 - 1))
            landmarks = LandmarkFeatures.of(
                training.instances, gamma, settings.n_landmarks, seed, n_jobs=settings.n_jobs
            )
            features = landmarks.transform(training.instances, n_jobs=settings.n_jobs)
        else:
            centre = training.instances.mean(axis=0, dtype=np.float64)
            features = linear_features(training.instances, centre, sigma)
    losses = candidate_loss(candidates[rows], label_loss(settings.loss, cooccurrence))
    ridge = settings.ridge or 1 / len(training)
    problem = MarginProblem(training, features, candidates[rows], losses, sigma, settings.pairwise, ridge)
    # The tiny constant spreads a region evenly over its candidates where it has no confidence.
    anchors = (confidence[rows] + 1e-300) * problem.candidates
    anchors /= anchors.sum(axis=1, keepdims=True)
    weights, history = concave_convex(problem, anchors, settings.n_rounds, settings.n_epochs, rng)
    predictor = VSCPredictor(scaling, landmarks, centre, sigma, settings.pairwise, weights)
    return VSCFit(predictor, confidence, confidence_history, candidates, cooccurrence, history)


def _confidence(
    bags: Bags, allowed: np.ndarray, sigma: float, cooccurrence: np.ndarray, settings: VSCSettings
) -> tuple[np.ndarray, np.ndarray]:
    """R (K, L), which is zero outside ``allowed`` (K, L), and eq. 11's objective at each update."""
    similarity = visual_similarity(bags, sigma, _neighbour_count(allowed, settings), settings.n_jobs)
    weight = settings.cooccurrence_weight
    related = weight * cooccurrence + (1 - weight) * np.eye(len(cooccurrence))
    confidence, history = factorise_confidence(similarity, related, allowed)
    if settings.share:
        tags = allowed[bags.offsets[:-1]].astype(np.float64)
        confidence = with_least_shares(confidence, bags, tags, settings.share)
    return confidence, history


def _neighbour_count(allowed: np.ndarray, settings: VSCSettings) -> int:
    per_tag = len(allowed) // np.count_nonzero(allowed.any(axis=0))
    return settings.n_neighbors or int(
        np.clip(per_tag // settings.regions_per_neighbour, *settings.neighbour_bounds)
    )
