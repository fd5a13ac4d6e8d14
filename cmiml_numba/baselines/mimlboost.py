"""MIMLBoost, a rival that boosts a classifier of instances."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import brentq
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.distances import squared_distances
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

# Caps a round's step, whose optimum is infinite once every pair of a bag and a label is classified correctly.
LARGEST_STEP = 10.0


@dataclass(frozen=True, eq=False)
class MIMLBoostPredictor:
    scaling: Scaling
    landmarks: np.ndarray  # (n_landmarks, n_features)
    gamma: float
    coefficients: np.ndarray  # (n_rounds, n_landmarks + 1, n_labels)
    steps: np.ndarray  # (n_rounds,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) F."""
        features = similarities(self.scaling.apply(bags), self.landmarks, self.gamma, n_jobs)
        scores = np.zeros((len(bags), self.coefficients.shape[2]))
        with blas_threads(1):
            for coefficients, step in zip(self.coefficients, self.steps, strict=True):
                scores += step * _mean_votes(features @ coefficients, bags)
        return scores


def similarities(scaled: Bags, landmarks: np.ndarray, gamma: float, n_jobs: int | None) -> np.ndarray:
    """(n_instances, n_landmarks + 1) Gaussian similarities to the landmarks, and a constant."""
    squares = squared_distances(scaled.instances, landmarks, n_jobs)
    return np.column_stack([np.exp(-gamma * squares), np.ones(len(squares))])


class MIMLBoost(BagClassifier):
    """Boosting over (bag, label) pairs, each a bag whose instances all take the pair's sign y = ±1.

    It minimises Σ exp(−y F) over the pairs, where F = Σₜ cₜ meanⱼ hₜ(xⱼ, label) and hₜ = ±1. A round splits
    each pair's weight exp(−y F) among its instances, fits hₜ to them, and finds one step cₜ for all labels.
    It ends early when no step helps, or when most instances of every pair are right.

    Departures from the original:

    - The authors' hₜ is a Gaussian SVM on resampled instances, with the label's number as a feature. Here it
      is the sign of a ridge regression of weight × y on Gaussian similarities to random landmark instances,
      with coefficients for each label. One matrix inverse serves every round and label.
    - The round that gets every pair right is kept, and a step is at most 10.
    - Scores average over a bag's instances, as in training, where the original sums. This changes neither
      their signs nor their order within a bag.
    - Features are scaled.

    Parameters
    ----------
    n_rounds, n_landmarks : int
        The most of each.
    width : float
        The Gaussian's γ times the mean squared distance between instances.
    ridge : float
        The penalty on the squares of a regression's coefficients.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds the landmarks.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.MIMLBoost().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    MIMLSVM : The other method of the same paper, which describes each bag as a whole.

    References
    ----------
    Zhou and Zhang, "Multi-Instance Multi-Label Learning with Application to Scene Classification", NIPS 2006.

    Xu and Frank, "Logistic Regression and Boosting for Labeled Bags of Instances", PAKDD 2004.
    """

    predictor_: MIMLBoostPredictor

    search_grid: ClassVar[dict[str, tuple]] = {
        "width": (1.0, 3.0, 6.0),
        "ridge": (0.3, 3.0, 30.0, 300.0),
        "n_rounds": (25, 50, 100, 200),
    }

    def __init__(
        self,
        n_rounds: int = 50,
        *,
        n_landmarks: int = 300,
        width: float = 3.0,
        ridge: float = 30.0,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.n_landmarks = n_landmarks
        self.width = width
        self.ridge = ridge
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        n_rounds = check_count("n_rounds", self.n_rounds)
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        width = check_positive("width", self.width)
        ridge = check_positive("ridge", self.ridge)
        scaling = fit_scaling(self.scaling, training.bags, training.labels, self.n_jobs)
        scaled = scaling.apply(training.bags)
        order = check_random_state(self.random_state).permutation(len(scaled.instances))
        landmarks = scaled.instances[order[:n_landmarks]]
        gamma = default_gamma(scaled, width)
        # One thread, since a last bit can flip a vote and so every later round.
        with blas_threads(1):
            features = similarities(scaled, landmarks, gamma, self.n_jobs)
            coefficients, steps = boost(features, scaled, training.labels, n_rounds, ridge)
        return {"predictor_": MIMLBoostPredictor(scaling, landmarks, gamma, coefficients, steps)}


def boost(
    features: np.ndarray, bags: Bags, labels: np.ndarray, n_rounds: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each round's regression, (n_done, n_columns, n_labels), and step, from (n_instances, n_columns)."""
    inverse = np.linalg.inv(features.T @ features + ridge * np.eye(features.shape[1]))
    signs, weights = 2.0 * labels - 1, np.full(labels.shape, 1 / labels.size)
    regressions, steps = [], []
    for _ in range(n_rounds):
        targets = (weights * signs / bags.sizes[:, None])[bags.bag_index]
        coefficients = inverse @ (targets.T @ features).T
        margins = signs * _mean_votes(features @ coefficients, bags)
        step = _best_step(weights, margins)
        if step == 0:
            break
        regressions.append(coefficients)
        steps.append(step)
        if (margins > 0).all():
            break
        weights *= np.exp(-step * margins)
        weights /= weights.sum()
    return np.reshape(regressions, (len(steps), features.shape[1], labels.shape[1])), np.array(steps)


def _mean_votes(outputs: np.ndarray, bags: Bags) -> np.ndarray:
    return np.add.reduceat(np.where(outputs > 0, 1.0, -1.0), bags.offsets[:-1]) / bags.sizes[:, None]


def _best_step(weights: np.ndarray, margins: np.ndarray) -> float:
    """The c from 0 to ``LARGEST_STEP`` that minimises Σ weights exp(−c margins), which is convex."""

    def descent(step: float) -> float:
        return float(np.sum(weights * margins * np.exp(-step * margins)))

    if descent(0) <= 1e-12:
        return 0.0
    return LARGEST_STEP if descent(LARGEST_STEP) >= 0 else brentq(descent, 0, LARGEST_STEP)
