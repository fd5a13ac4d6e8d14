"""MIMLfast, a rival that ranks labels by stochastic gradient descent."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.rivals import sampled_ranking_epoch
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed
from cmiml_numba.models.defaults import fit_scaling, unit_variance_factor
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

_STEP_DECAY = 1e-5
# The least number of updates in an epoch. A small set is passed over several times.
_LEAST_VISITS = 500


@dataclass(frozen=True, eq=False)
class MIMLfastPredictor:
    scaling: Scaling
    centre: np.ndarray  # (n_features,)
    factor: float
    weights: np.ndarray  # (n_labels + 1, K, n_features + 1) the products w_lk W₀, with the dummy label last

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the score of each label's best sub-concept."""
        return self._scores_with_dummy(bags)[:, :-1]

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) f_l less the dummy label's score."""
        scores = np.maximum.reduceat(self._scores_with_dummy(bags), bags.offsets[:-1])
        return scores[:, :-1] - scores[:, -1:]

    def _scores_with_dummy(self, bags: Bags) -> np.ndarray:
        features = _features(self.scaling.apply(bags), self.centre, self.factor)
        scores = np.full((len(features), len(self.weights)), -np.inf)
        with blas_threads(1):
            for subconcept in self.weights.transpose(1, 2, 0):
                np.maximum(scores, features @ subconcept, out=scores)
        return scores


def _features(scaled: Bags, centre: np.ndarray, factor: float) -> np.ndarray:
    return np.c_[(scaled.instances - centre) * factor, np.ones(len(scaled.instances))]


class MIMLfast(InstanceClassifier):
    """Linear sub-concepts of each label in a shared space, trained on a sampled ranking loss.

    A bag X scores f_l(X) = max over x in X and k ≤ K of w_lk·W₀x. A dummy label belongs below a bag's
    labels and above the others. For each true or dummy label l, with R the number of labels that belong
    below it but score above f_l - 1, stochastic gradient descent lowers

        (1 + 1/2 + ... + 1/R) × the mean over those labels j of (1 + f_j(X) - f_l(X)),

    with every w_lk and column of W₀ of norm at most C. R is estimated from the draws needed to find one j.

    Departures from the original:

    - Instances are centred, brought to a mean squared norm of 1, and given a constant feature.
    - An epoch visits every pair of a bag and one of its labels, in random order, and repeats them up to
      500 visits. The number of epochs is fixed, where the original stops on a validation sample.
    - The model is the mean of those that end the later half of the epochs.
    - A label is present if it scores above the dummy, with no allowance for the margin.

    Parameters
    ----------
    n_subconcepts : int
        K.
    n_components : int
        m, the size of the shared space.
    max_norm : float
        C.
    step_size : float
        γ₀. Step t has the size γ₀ / (1 + 10⁻⁵ γ₀ t).
    n_epochs : int
        Passes over the pairs of a bag and one of its labels.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds the start and the sampling.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.MIMLfast().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    RankLossSIM : Also ranks labels by scores of instances, with one direction for each label.

    References
    ----------
    Huang, Gao and Zhou, "Fast Multi-Instance Multi-Label Learning", AAAI 2014.
    """

    predictor_: MIMLfastPredictor

    search_grid: ClassVar[dict[str, tuple]] = {
        "max_norm": (1.0, 3.0, 10.0),
        "step_size": (0.003, 0.01, 0.03, 0.1),
        "n_subconcepts": (1, 5, 15),
    }

    def __init__(
        self,
        n_subconcepts: int = 5,
        *,
        n_components: int = 100,
        max_norm: float = 3.0,
        step_size: float = 0.03,
        n_epochs: int = 30,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_subconcepts = n_subconcepts
        self.n_components = n_components
        self.max_norm = max_norm
        self.step_size = step_size
        self.n_epochs = n_epochs
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        check_count("n_subconcepts", self.n_subconcepts)
        check_count("n_components", self.n_components)
        check_positive("max_norm", self.max_norm)
        check_positive("step_size", self.step_size)
        check_count("n_epochs", self.n_epochs)
        bags, labels = training.bags, training.labels
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        scaled = scaling.apply(bags)
        centre = scaled.instances.mean(axis=0, dtype=np.float64)
        factor = unit_variance_factor(scaled)
        with blas_threads(1):
            weights = self._descend(_features(scaled, centre, factor), bags.offsets, labels)
        predictor = MIMLfastPredictor(scaling, centre, factor, weights)
        found = best_allowed(predictor.instance_scores(bags, self.n_jobs), allowed_labels(bags, labels))
        return {"predictor_": predictor, "instance_labels_": found}

    def _descend(self, features: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n_labels + 1, K, n_features + 1) the products w_lk W₀, with the dummy label last."""
        rng = check_random_state(self.random_state)
        max_norm, step_size = float(self.max_norm), float(self.step_size)
        data = frozen(features), frozen(offsets, np.int64), frozen(labels, np.int64)
        pairs = np.argwhere(np.c_[labels, np.ones(len(labels))])
        pairs = np.tile(pairs, (-(-_LEAST_VISITS // len(pairs)), 1))
        deviation = min(1 / np.sqrt(features.shape[1]), max_norm / np.sqrt(self.n_components))
        shared = rng.normal(0, deviation, (features.shape[1], self.n_components))
        heads = rng.normal(0, deviation, (labels.shape[1] + 1, self.n_subconcepts, self.n_components))
        total = np.zeros((*heads.shape[:2], len(shared)))
        first_averaged = self.n_epochs // 2
        for epoch in range(self.n_epochs):
            visits = frozen(rng.permutation(pairs), np.int64)
            seeds = rng.randint(1, 2**31 - 1, len(pairs), dtype=np.int64)
            clock = epoch * len(pairs) + np.arange(len(pairs))
            steps = step_size / (1 + _STEP_DECAY * step_size * clock)
            sampled_ranking_epoch(*data, visits, seeds, steps, max_norm, shared, heads)
            if epoch >= first_averaged:
                total += heads @ shared.T
        return total / (self.n_epochs - first_averaged)
