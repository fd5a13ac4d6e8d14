"""RankLossSIM, a rival that ranks labels by their support instances."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.rivals import rank_loss_steps
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_choice, check_count, check_positive
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed
from cmiml_numba.models.defaults import default_gamma, fit_scaling, unit_variance_factor
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

_WIDTH = 1.0  # the kernel's γ times the mean squared distance
_EPOCHS_A_ROUND, _LARGEST_STEP = 4, 2.0
# The least number of updates in an epoch. A small set is passed over several times.
_LEAST_VISITS = 300


def support_weights(scores: np.ndarray, bags: Bags, aggregation: str) -> np.ndarray:
    """(n_instances, n_labels) each instance's part in its bag's support instance, from its ``scores``."""
    starts = bags.offsets[:-1]
    behind = scores - np.maximum.reduceat(scores, starts)[bags.bag_index]
    mixing = np.exp(behind) if aggregation == "softmax" else (behind == 0).astype(np.float64)
    return mixing / np.add.reduceat(mixing, starts)[bags.bag_index]


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """The one cut through ``scores`` (n_bags, n_labels) that gets the fewest ``labels`` wrong."""
    values, position = np.unique(scores.ravel(), return_inverse=True)
    added_errors = np.cumsum(np.bincount(position, weights=2.0 * labels.ravel() - 1))
    cuts = np.r_[values[0] - 1, (values[:-1] + values[1:]) / 2, values[-1] + 1]
    return float(cuts[np.argmin(np.r_[0, added_errors])])


def aggregated(scores: np.ndarray, bags: Bags, aggregation: str) -> np.ndarray:
    """(n_bags, n_labels) F from the instances' ``scores`` (n_instances, n_labels)."""
    return np.add.reduceat(scores * support_weights(scores, bags, aggregation), bags.offsets[:-1])


@dataclass(frozen=True, eq=False)
class RankLossPredictor:
    scaling: Scaling
    landmarks: LandmarkFeatures | None
    weights: np.ndarray  # (n_features or rank, n_labels)
    biases: np.ndarray  # (n_labels,)
    aggregation: str
    threshold: float

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) w_l·x."""
        instances = self.scaling.apply(bags).instances
        with blas_threads(1):
            if self.landmarks is None:
                return instances @ self.weights + self.biases
            return self.landmarks.transform(instances, self.weights, n_jobs) + self.biases


def alternate(
    features: np.ndarray,
    bags: Bags,
    labels: np.ndarray,
    ridge: float,
    aggregation: str,
    n_rounds: int,
    seed: Any,
) -> np.ndarray:
    """(n_labels, n_features) W."""
    rng = check_random_state(seed)
    data = frozen(features), frozen(bags.offsets, np.int64), frozen(labels, np.int64)
    visits = np.tile(np.arange(len(bags), dtype=np.int64), -(-_LEAST_VISITS // len(bags)))
    weights = np.zeros((labels.shape[1], features.shape[1]))
    for _ in range(n_rounds):
        # At W = 0 all instances tie, so both aggregations start from the mean.
        mixing = frozen(support_weights(features @ weights.T, bags, aggregation))
        total = np.zeros_like(weights)
        for epoch in range(_EPOCHS_A_ROUND):
            clock = epoch * len(visits) + np.arange(1, len(visits) + 1)
            steps = 1 / (ridge * clock + 1 / _LARGEST_STEP)
            rank_loss_steps(*data, mixing, rng.permutation(visits), steps, ridge, weights)
            if epoch > 0:
                total += weights
        weights = total / (_EPOCHS_A_ROUND - 1)
    return weights


class RankLossSIM(InstanceClassifier):
    """A linear score for each label on instances, trained to rank each bag's labels above the others.

    A bag scores F_l = w_l·x̂_l. Its support instance x̂_l is its best instance for label l (``"max"``), or
    the mean of its instances weighted by exp(w_l·x) (``"softmax"``). The objective is

        λ/2 |W|² + the mean over bags of the mean over present j and absent k of max(0, 1 - F_j + F_k).

    Each round holds the support instances fixed and descends the convex problem that remains. The first
    takes each bag's mean instance.

    Departures from the original:

    - It only ranks. Here one threshold for all labels minimises the Hamming loss on the training bags.
    - A round is four epochs of Pegasos steps on single bags, not on all at once. It starts from the last
      round's weights, caps the step in place of projecting, and averages its last three epochs.
    - Instances get a constant feature, after centring and bringing to a mean squared norm of 1.
    - Nyström features stand in for the random Fourier features of the authors' 2013 journal version.
    - A lone label is ranked against its own absence.

    Parameters
    ----------
    ridge : float
        λ.
    aggregation : {"softmax", "max"}
        How a bag's support instance is formed.
    n_rounds : int
        How often the support instances are found anew.
    n_landmarks : int
        Of the Gaussian kernel's features; 0 gives the linear model of 2012.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds the landmarks and the order of the bags.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.RankLossSIM().fit(bags, tags)
    >>> model.predict_instances([[[5.1], [0.1]]]).tolist()
    [1, 0]

    See Also
    --------
    MIMLfast : Samples the pairs of labels, and has several directions for each label.

    References
    ----------
    Briggs, Fern and Raich, "Rank-Loss Support Instance Machines for MIML Instance Annotation", KDD 2012.
    """

    predictor_: RankLossPredictor

    search_grid: ClassVar[dict[str, tuple]] = {
        "n_landmarks": (0, 200),
        "ridge": (1e-5, 1e-4, 1e-3, 1e-2),
        "aggregation": ("softmax", "max"),
    }

    def __init__(
        self,
        ridge: float = 1e-4,
        *,
        aggregation: str = "softmax",
        n_rounds: int = 10,
        n_landmarks: int = 0,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.ridge = ridge
        self.aggregation = aggregation
        self.n_rounds = n_rounds
        self.n_landmarks = n_landmarks
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        ridge = check_positive("ridge", self.ridge)
        aggregation = check_choice("aggregation", self.aggregation, ("softmax", "max"))
        n_rounds = check_count("n_rounds", self.n_rounds)
        n_landmarks = check_count("n_landmarks", self.n_landmarks, least=0)
        bags, labels, seed = training.bags, training.labels, self.random_state
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        scaled = scaling.apply(bags)
        with blas_threads(1):
            landmarks, mapped = None, scaled.instances
            if n_landmarks:
                gamma = default_gamma(scaled, _WIDTH)
                landmarks = LandmarkFeatures.of(mapped, gamma, n_landmarks, seed, n_jobs=self.n_jobs)
                mapped = landmarks.transform(mapped, n_jobs=self.n_jobs)
            centre = mapped.mean(axis=0, dtype=np.float64)
            factor = unit_variance_factor(Bags.from_instances(mapped, bags.offsets))
            features = np.c_[(mapped - centre) * factor, np.ones(len(mapped))]
            ranked = labels if labels.shape[1] > 1 else np.c_[labels, 1 - labels]
            solved = alternate(features, bags, ranked, ridge, aggregation, n_rounds, seed)[: labels.shape[1]]
            scores = features @ solved.T
        weights = factor * solved[:, :-1].T
        biases = solved[:, -1] - centre @ weights
        threshold = best_threshold(aggregated(scores, bags, aggregation), labels)
        predictor = RankLossPredictor(scaling, landmarks, weights, biases, aggregation, threshold)
        return {
            "predictor_": predictor,
            "instance_labels_": best_allowed(scores, allowed_labels(bags, labels)),
        }

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        scores = aggregated(self.instance_scores(bags), bags, self.predictor_.aggregation)
        return scores - self.predictor_.threshold
