"""Many small logistic regressions at once, each between a floor and a ceiling.

A case is truly positive with probability σ(w·x + b). It is then *marked* positive with probability
``ceiling``, and otherwise with probability ``floor``. Only the marks are seen.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

# A Newton step moves no coefficient by more than this many of its feature's deviations.
_LARGEST_STEP = 2.0
_BIAS_PULL = 0.01


class Priors(NamedTuple):
    """What is believed before the data. Arrays have one entry for each regression."""

    floor: np.ndarray | float
    ceiling: np.ndarray | float
    floor_strength: float  # each counts as so many cases
    ceiling_strength: float
    weight: float  # every weight is pulled towards this,
    weight_pull: float  # by this ridge penalty,
    shared_pull: float  # and by this one towards its mean over the regressions


@dataclass(frozen=True, eq=False)
class BoundedLogistic:
    weights: np.ndarray  # (n_regressions, n_features), never negative
    biases: np.ndarray  # (n_regressions,)
    floor: np.ndarray  # (n_regressions,)
    ceiling: np.ndarray  # (n_regressions,)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(n_cases, n_regressions) the log odds of being truly positive, from features as in the fit."""
        return np.einsum("nrf,rf->nr", features, self.weights) + self.biases

    def marked(self, truly: np.ndarray) -> np.ndarray:
        """The probability of a positive mark, from that of being truly positive."""
        return self.floor + (self.ceiling - self.floor) * truly

    def posterior(self, truly: np.ndarray, marks: np.ndarray | bool) -> np.ndarray:
        """The probability of being truly positive, once the marks are seen."""
        marked = self.marked(truly)
        return truly * np.where(marks, self.ceiling / marked, (1 - self.ceiling) / (1 - marked))

    def loss(self, features: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        """(n_regressions,) the negative log-likelihood of so many marks of each kind at each case."""
        marked = self.marked(expit(self.logits(features)))
        return -(positives * np.log(marked) + negatives * np.log1p(-marked)).sum(axis=0)


def fit_bounded_logistic(
    features: np.ndarray, positives: np.ndarray, negatives: np.ndarray, priors: Priors, n_rounds: int
) -> BoundedLogistic:
    """Fit by expectation-maximisation, with one Newton step a round.

    ``features`` is (n_cases, n_regressions, n_features). ``positives`` and ``negatives`` (n_cases,
    n_regressions) count the marks of each kind, so a case may stand for a histogram's bin.
    """
    counts = positives + negatives
    totals = np.maximum(counts.sum(axis=0), 1e-9)[:, None]
    centre = np.einsum("nr,nrf->rf", counts, features) / totals
    spread = np.sqrt(np.einsum("nr,nrf->rf", counts, (features - centre) ** 2) / totals)
    # One matrix for each regression, with a last column for the bias.
    design = np.dstack([features - centre, np.ones(counts.shape)]).transpose(1, 0, 2).copy()
    n_regressions, _, width = design.shape
    is_weight, units = np.arange(width) < width - 1, np.c_[spread, np.ones(n_regressions)]
    pulls = np.where(is_weight, priors.weight_pull + priors.shared_pull * (n_regressions > 1), _BIAS_PULL)
    coefficients = np.tile(priors.weight * is_weight, (n_regressions, 1)).astype(np.float64)
    coefficients[:, -1] = logit((positives.sum(axis=0) + 0.5) / (totals[:, 0] + 1))
    floor, ceiling = (np.full(n_regressions, 1.0) * prior for prior in (priors.floor, priors.ceiling))
    for _ in range(n_rounds):
        model = BoundedLogistic(coefficients[:, :-1], coefficients[:, -1], floor, ceiling)
        truly = expit((design @ coefficients[..., None])[..., 0].T)
        found, missed = positives * model.posterior(truly, True), negatives * model.posterior(truly, False)
        n_true, n_found = (found + missed).sum(axis=0), found.sum(axis=0)
        ceiling = _rate(n_found, n_true, priors.ceiling, priors.ceiling_strength)
        floor = _rate(
            positives.sum(axis=0) - n_found, totals[:, 0] - n_true, priors.floor, priors.floor_strength
        )
        floor = np.minimum(floor, ceiling)

        drift = priors.weight_pull * (coefficients - priors.weight)
        drift += priors.shared_pull * (coefficients - coefficients.mean(axis=0))
        gradient = np.einsum("nr,rnf->rf", counts * truly - found - missed, design)
        gradient += np.where(is_weight, drift, _BIAS_PULL * coefficients)
        hessian = design.transpose(0, 2, 1) @ (design * (counts * truly * (1 - truly)).T[..., None])
        # A weight at zero that would turn negative sits this step out.
        free = ~(is_weight & (coefficients <= 0) & (gradient > 0))
        hessian = hessian * free[:, :, None] * free[:, None, :] + np.diag(pulls)
        step = np.linalg.solve(hessian, (gradient * free)[..., None])[..., 0]
        step /= np.maximum(np.abs(step * units).max(axis=1, keepdims=True) / _LARGEST_STEP, 1)
        coefficients = coefficients - step
        coefficients[:, :-1] = np.maximum(coefficients[:, :-1], 0)
    weights = coefficients[:, :-1]
    return BoundedLogistic(weights, coefficients[:, -1] - (weights * centre).sum(axis=1), floor, ceiling)


def _rate(hits: np.ndarray, trials: np.ndarray, prior: np.ndarray | float, strength: float) -> np.ndarray:
    return np.clip((hits + strength * prior) / (trials + strength), 1e-9, 1 - 1e-9)
