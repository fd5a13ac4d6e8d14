"""From regions' scores to their probabilities within each bag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from cmiml_numba.data.bags import Bags
from cmiml_numba.linear.left_out import rows_by_size


@dataclass(frozen=True)
class Assignment:
    """How a bag's instances are assigned to its tags. A model keeps these, since they shape its answers."""

    share: float  # the fraction of an even split that each trusted tag should get
    cohesion: float
    doubt_tags: bool
    # The prior odds of "none" against a tag. At 1 it would take every unclear instance, since all bags allow
    # it.
    none_odds: float = 0.2
    share_beside_none: float = 0.875  # multiplies ``share`` where "none" is allowed
    most_boost: float = 1e3  # the odds by which a tag may be favoured; past them it gets less than ``share``
    n_boosting_rounds: int = 15
    n_smoothing_rounds: int = 3  # of cohesion, for the final probabilities
    neighbour_narrowing: float = 2.0  # cohesion's γ over the regression's
    largest_smoothed_bag: int = 256  # cohesion is quadratic in a bag, so larger bags get none
    least_trust: float = 1e-9  # keeps logarithms finite


def fit_sharpness(scores: np.ndarray, targets: np.ndarray, bounds: tuple[float, float]) -> float:
    """The β under which softmax(β · scores) gives the ``targets`` (K, L) the greatest likelihood."""
    behind = (scores - scores.max(axis=1, keepdims=True)).astype(np.float64)
    expected = np.einsum("kl,kl->k", behind, targets).mean()

    def loss(sharpness: float) -> float:
        return np.log(np.exp(sharpness * behind).sum(axis=1)).mean() - sharpness * expected

    return float(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.05}).x)


class Cohesion:
    """How far each region's probabilities add to the scores of its bag's other regions.

    That is exp(-γ |x - x'|²), with each row divided by 1 plus its sum, times ``assignment.cohesion``.
    """

    def __init__(self, bags: Bags, gamma: float, assignment: Assignment, dtype: Any = np.float64) -> None:
        """``gamma`` is the regression's, which is narrowed here."""
        self.batches = []
        for rows in rows_by_size(bags.offsets):
            if 1 < rows.shape[1] <= assignment.largest_smoothed_bag:
                points = bags.instances[rows] - bags.instances[rows[:, :1]].astype(np.float64)
                norms = (points**2).sum(axis=2)
                squared = norms[:, :, None] + norms[:, None, :] - 2 * points @ points.transpose(0, 2, 1)
                # The bound keeps out subnormal numbers, which are slow.
                kernel = np.exp(-np.clip(assignment.neighbour_narrowing * gamma * squared, 0, 40))
                kernel *= 1 - np.eye(rows.shape[1])
                kernel *= assignment.cohesion / (1 + kernel.sum(axis=2, keepdims=True))
                self.batches.append((rows, kernel.astype(dtype, copy=False)))

    def added(self, scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """(K, L) the ``scores`` plus the pull of the neighbours' ``probabilities``."""
        pulled = scores.copy()
        for rows, kernel in self.batches:
            pulled[rows] += kernel @ probabilities[rows]
        return pulled


def least_regions(bags: Bags, trust: np.ndarray, share: float) -> np.ndarray:
    """(n_bags, L) how many regions each tag should get at least: ``share`` of an even split, or one."""
    even = (bags.sizes / np.maximum(trust.sum(axis=1), 1))[:, None]
    return trust * np.maximum(share * even, np.minimum(even, 1))


def assign(
    bags: Bags, logits: np.ndarray, trust: np.ndarray, least: np.ndarray, assignment: Assignment
) -> np.ndarray:
    """(K, L) probabilities ∝ trust · exp(logits) · boost, where ``trust`` (n_bags, L) is 0 for other tags.

    A tag's boost within a bag is the smallest that gives it ``least`` (n_bags, L) regions, as in Sinkhorn's
    iteration with a lower bound. Without it, a bag's commonest tag takes all of its regions.
    """
    # Only a bag's few possible tags are worked on.
    region, label = np.divmod(np.flatnonzero(np.repeat(trust != 0, bags.sizes, axis=0)), trust.shape[1])
    allowed = np.flatnonzero(trust)
    cell = np.searchsorted(allowed, bags.bag_index[region] * trust.shape[1] + label)
    starts = np.searchsorted(region, np.arange(len(logits)))
    weights = logits[region, label] + np.log(trust.ravel()[allowed])[cell]
    weights = np.exp(weights - np.maximum.reduceat(weights, starts)[region])
    boost, owed = np.ones(len(allowed)), least.ravel()[allowed]
    for _ in range(assignment.n_boosting_rounds):
        responsibilities = weights * boost[cell]
        responsibilities /= np.add.reduceat(responsibilities, starts)[region]
        boost = np.clip(
            boost * owed / (np.bincount(cell, responsibilities, len(allowed)) + 1e-30),
            1,
            assignment.most_boost,
        )
    probabilities = np.zeros_like(logits)
    probabilities[region, label] = responsibilities
    return probabilities


def assign_to_tags(
    bags: Bags, logits: np.ndarray, trust: np.ndarray, tagged: np.ndarray, assignment: Assignment
) -> np.ndarray:
    """:func:`assign`, with some regions owed to each trusted tag of the bags that are ``tagged`` (n_bags, 1).

    If ``logits`` has one column more than ``trust`` (n_bags, L), that last column is "none".
    """
    if logits.shape[1] == trust.shape[1]:
        return assign(bags, logits, trust, least_regions(bags, trust, assignment.share) * tagged, assignment)
    # Split the bag evenly among its tags and "none", but guarantee "none" no regions.
    share = assignment.share * assignment.share_beside_none
    least = least_regions(bags, np.c_[trust, np.ones(len(bags))], share)
    least[:, -1] = 0
    with_none = np.c_[trust, np.full(len(bags), assignment.none_odds)]
    return assign(bags, logits, with_none, least * tagged, assignment)
