"""The large-margin model (eq. 1 and 5 to 8), and the concave-convex procedure that trains it.

Its loss is against candidate sets (section IV; eq. 3, 4 and 10). A bag's candidate labellings are all the
combinations of its regions' candidate labels. They are never listed: a (n_regions, n_labels) mask stands for
them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmiml_numba.compiled.labelling import label_bags, subgradient_epoch
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.runtime.threads import blas_threads

# The pairwise term holds a matrix of this size squared for a bag.
LARGEST_PAIRWISE_BAG = 5000
LOSSES = ("zero-one", "soft")


def linear_features(instances: np.ndarray, centre: np.ndarray | None, sigma: float) -> np.ndarray:
    """(n_instances, n_features + 1) φ in units of σ, so that λ means the same for all data, and a 1."""
    return np.c_[(instances - centre) / sigma, np.ones(len(instances))]


@dataclass(frozen=True, eq=False)
class VSCPredictor:
    """Eq. 1."""

    scaling: Scaling
    landmarks: LandmarkFeatures | None  # φ; None for the linear model
    centre: np.ndarray | None  # (n_features,) of the linear model
    sigma: float
    pairwise: float  # α
    weights: np.ndarray  # (n_labels, n_features of φ) w

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) w[label] · φ(x), without the pairwise term."""
        return self._scores(self.scaling.apply(bags), n_jobs)

    def best_labels(self, bags: Bags, allowed: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(n_instances,) eq. 6, among the ``allowed`` (n_instances, n_labels)."""
        scaled = self.scaling.apply(bags)
        return best_labels(self._scores(scaled, n_jobs), allowed, scaled, self.sigma, self.pairwise)

    def _scores(self, scaled: Bags, n_jobs: int | None) -> np.ndarray:
        with blas_threads(n_jobs):
            if self.landmarks is None:
                return linear_features(scaled.instances, self.centre, self.sigma) @ self.weights.T
            return self.landmarks.transform(scaled.instances, self.weights.T, n_jobs)


def check_pairwise_size(bags: Bags, pairwise: float) -> None:
    if pairwise > 0 and bags.sizes.max() > LARGEST_PAIRWISE_BAG:
        raise ValueError(
            f"bag {bags.sizes.argmax()} has {bags.sizes.max()} instances, but the pairwise term allows "
            f"{LARGEST_PAIRWISE_BAG}: set pairwise=0"
        )


def best_labels(
    scores: np.ndarray, allowed: np.ndarray, bags: Bags, sigma: float, pairwise: float
) -> np.ndarray:
    """(K,) labels among the ``allowed`` (K, L) that maximise Σ scores + α Σ V [equal labels] in each bag."""
    check_pairwise_size(bags, pairwise)
    unary = np.ascontiguousarray(np.where(allowed, scores, -np.inf))
    return label_bags(unary, frozen(bags.offsets, np.int64), frozen(bags.instances), sigma, pairwise)


class MarginProblem(NamedTuple):
    """Eq. 7 for N bags, K regions and L labels."""

    bags: Bags  # scaled, for the pairwise term
    features: np.ndarray  # (K, n_features) φ
    candidates: np.ndarray  # (K, L) mask
    losses: np.ndarray  # (K, L) each label's least loss against the region's candidates
    sigma: float
    pairwise: float  # α
    ridge: float  # λ

    def epoch(self, weights: np.ndarray, anchors: np.ndarray, order: np.ndarray, steps: np.ndarray) -> float:
        regions = self.features, frozen(self.bags.offsets, np.int64), frozen(self.bags.instances)
        sets = self.candidates, self.losses, anchors
        return subgradient_epoch(
            *regions, self.sigma, self.pairwise, *sets, order, steps, self.ridge, weights
        )

    def best_candidates(self, weights: np.ndarray) -> np.ndarray:
        """(K, L) eq. 6's labels as one-hot rows."""
        labels = best_labels(self.features @ weights.T, self.candidates, self.bags, self.sigma, self.pairwise)
        return np.eye(len(weights))[labels]

    def objective(self, weights: np.ndarray, anchors: np.ndarray) -> float:
        """Eq. 7 when the anchors are the best candidates, and otherwise eq. 8's upper bound on it."""
        n_bags = len(self.bags)
        hinges = self.epoch(weights, anchors, np.arange(n_bags), np.zeros(n_bags))
        return self.ridge / 2 * float(np.vdot(weights, weights)) + hinges / n_bags


def concave_convex(
    problem: MarginProblem, anchors: np.ndarray, n_rounds: int, n_epochs: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """w (L, n_features), and eq. 7 after each round.

    A round holds the best candidates fixed, the first one at ``anchors`` (K, L), and runs Pegasos on the
    convex rest. Its result is the mean of w over the second half of its epochs.
    """
    n_bags = len(problem.bags)
    weights, history = np.zeros((anchors.shape[1], problem.features.shape[1])), []
    with blas_threads(1):
        for _ in range(n_rounds):
            total = np.zeros_like(weights)
            for epoch in range(n_epochs):
                # The step size is 1 / (λ t). Start at t = N + 1: the huge steps of a small t would erase
                # the weights from the last round.
                steps = 1 / (problem.ridge * np.arange((epoch + 1) * n_bags + 1, (epoch + 2) * n_bags + 1))
                problem.epoch(weights, anchors, rng.permutation(n_bags), steps)
                total += weights * (epoch >= n_epochs // 2)
            weights = total / (n_epochs - n_epochs // 2)
            anchors = problem.best_candidates(weights)
            history.append(problem.objective(weights, anchors))
    return weights, np.array(history)


def top_candidates(confidence: np.ndarray, allowed: np.ndarray, n_candidates: int) -> np.ndarray:
    """(K, L) mask of each region's T most confident labels among the allowed ones."""
    order = np.argsort(np.where(allowed, -confidence, np.inf), axis=1, kind="stable")
    chosen = np.zeros_like(allowed)
    np.put_along_axis(chosen, order[:, :n_candidates], True, axis=1)
    return chosen & allowed


def label_loss(name: str, cooccurrence: np.ndarray) -> np.ndarray:
    """Δ (L, L) between two labels. Eq. 10's e^-U is shifted and scaled to run from 0 to 1, like eq. 3's."""
    if name == "zero-one":
        return 1 - np.eye(len(cooccurrence))
    return (np.exp(-cooccurrence) - np.exp(-1)) / (1 - np.exp(-1))


def candidate_loss(candidates: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """(K, L) each label's least loss against the region's candidates. Eq. 4 is its sum over a labelling."""
    least = np.full(candidates.shape, np.inf)
    for label, rows in enumerate(candidates.T):
        least[rows] = np.minimum(least[rows], loss[label])
    return least
