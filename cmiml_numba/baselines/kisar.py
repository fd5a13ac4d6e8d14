"""KISAR, a rival that describes a bag by its similarity to prototypes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.rivals import hinge_epoch
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.distances import squared_distances
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

_EPOCHS_A_ROUND, _KMEANS_PASSES, _BAGS_AT_ONCE = 10, 5, 256
_LEAST_SPREAD = 1e-6


def find_prototypes(instances: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
    """(K, n_features) k-means centres, or the distinct instances if there are no more than ``most``."""
    # Rounded, since k-means cannot separate instances that differ only in their last bits.
    rounded = np.round(instances / (np.abs(instances).max() or 1.0), 5)
    _, firsts = np.unique(rounded, axis=0, return_index=True)
    start = instances[rng.permutation(np.sort(firsts))[:most]]
    if len(firsts) <= most:
        return start
    # The order of k-means' sums, and so its result, depends on the number of threads.
    with threadpool_limits(1, user_api="openmp"):
        return KMeans(most, init=start, n_init=1, max_iter=_KMEANS_PASSES).fit(instances).cluster_centers_


def related_labels(labels: np.ndarray) -> np.ndarray:
    """(L, L) mask of the diagonal, and of the pairs that share more bags than the average pair."""
    together, same = labels.T.astype(np.float64) @ labels, np.eye(labels.shape[1], dtype=bool)
    return same | (together > together[~same].sum() / max((~same).sum(), 1))


def prototype_freedom(weights: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """(L, K) the s for which ½ Σ w² / s bounds the penalty from above, and meets it at ``weights`` (L, K)."""
    freedom, squares = np.empty_like(weights), weights**2
    for label, strengths in enumerate(relations):
        others = np.flatnonzero(strengths)
        # The floor lets a weight that has reached zero grow again.
        norms = np.sqrt(squares[label] + squares[others] + 1e-12)
        freedom[label] = 1 / (strengths[others] @ (norms.mean(axis=1, keepdims=True) / norms))
    return freedom


def solve(
    features: np.ndarray, labels: np.ndarray, cost: float, n_rounds: int, rng: np.random.RandomState
) -> np.ndarray:
    """(L, K + 1) weights, and then a bias, on ``features`` (n_bags, K)."""
    related = related_labels(labels)
    relations = related / related.sum(axis=1).mean()
    features, signs = frozen(np.c_[features, np.ones(len(features))]), frozen(2.0 * labels.T - 1)
    squares, duals = features**2, np.zeros(signs.shape)
    weights = np.zeros((len(signs), features.shape[1]))
    for _ in range(n_rounds):
        freedom = frozen(np.c_[prototype_freedom(weights[:, :-1], relations), np.ones(len(signs))])
        curvatures, weights = freedom @ squares.T, freedom * ((duals * signs) @ features)
        order = np.concatenate([rng.permutation(len(features)) for _ in range(_EPOCHS_A_ROUND)])
        for t in range(len(signs)):
            hinge_epoch(features, signs[t], freedom[t], curvatures[t], cost, order, duals[t], weights[t])
    return weights


@dataclass(frozen=True, eq=False)
class KISARPredictor:
    scaling: Scaling
    gamma: float
    centre: np.ndarray  # (n_features,)
    prototypes: np.ndarray  # (K, n_features) less the centre
    weights: np.ndarray  # (K, n_labels)
    biases: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) w_t·φ(X) + b_t."""
        scaled = self.scaling.apply(bags)
        with blas_threads(1):
            return (
                _similarities(scaled, self.centre, self.prototypes, self.gamma, n_jobs) @ self.weights
                + self.biases
            )


def _similarities(
    scaled: Bags, centre: np.ndarray, prototypes: np.ndarray, gamma: float, n_jobs: int | None
) -> np.ndarray:
    """(n_bags, K) φ."""
    nearest = np.empty((len(scaled), len(prototypes)))
    for start in range(0, len(scaled), _BAGS_AT_ONCE):
        block = scaled[start : start + _BAGS_AT_ONCE]
        distances = squared_distances(block.instances - centre, prototypes, n_jobs)
        nearest[start : start + len(block)] = np.minimum.reduceat(distances, block.offsets[:-1])
    return np.exp(-gamma * nearest)


class KISAR(BagClassifier):
    """A sparse linear model on a bag's similarity to prototypes, where related labels share prototypes.

    The K prototypes c_k are k-means centres of the instances, and φ_k(X) = max over x in X of
    exp(-γ |x - c_k|²). With y = ±1, and α marking the related pairs of labels, the objective is

        C Σ_i Σ_t max(0, 1 - y_it (w_t·φ(X_i) + b_t))
            + 1/(4K) Σ_t,u α_tu (Σ_k √(w_tk² + w_uk²))² + ½ |b|².

    It is convex. Each round bounds the penalty by a weighted sum of squares, which leaves one support
    vector machine for each label. A label is related to itself, and to those with which it shares more
    bags than the average pair does.

    Departures from the original:

    - γ follows the spread of all the instances, where the original takes the spread within a cluster.
    - k-means makes five passes, and its centres are not moved to their nearest instances.
    - φ is centred and brought to a mean squared norm of 1, and each label has a bias. The factor 1/(4K),
      and scaling α to a mean row sum of 1, only change the unit of C.
    - The number of rounds is fixed. Each makes ten epochs of dual coordinate ascent from the last round's
      solution, where the original solves each machine with LIBLINEAR.

    Parameters
    ----------
    cost : float
        C.
    n_prototypes : int
        K, at most.
    width : float
        γ times the mean squared distance between instances.
    n_rounds : int
        How often the penalty is bounded anew.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds k-means and the order of the bags.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.KISAR().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    MIMLfast : Learns the patterns behind each label, where this takes them from k-means.

    References
    ----------
    Li, Hu, Jiang and Zhou, "Towards Discovering What Patterns Trigger What Labels", AAAI 2012.
    """

    predictor_: KISARPredictor

    search_grid: ClassVar[dict[str, tuple]] = {"cost": (0.3, 1.0, 3.0, 10.0), "width": (1.0, 3.0, 9.0)}

    def __init__(
        self,
        cost: float = 3.0,
        *,
        n_prototypes: int = 500,
        width: float = 3.0,
        n_rounds: int = 10,
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.cost = cost
        self.n_prototypes = n_prototypes
        self.width = width
        self.n_rounds = n_rounds
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        cost = check_positive("cost", self.cost)
        n_prototypes = check_count("n_prototypes", self.n_prototypes)
        width = check_positive("width", self.width)
        n_rounds = check_count("n_rounds", self.n_rounds)
        rng = check_random_state(self.random_state)
        scaling = fit_scaling(self.scaling, training.bags, training.labels, self.n_jobs)
        scaled = scaling.apply(training.bags)
        gamma = default_gamma(scaled, width)
        centre = scaled.instances.mean(axis=0, dtype=np.float64)
        with blas_threads(1):
            prototypes = find_prototypes(scaled.instances - centre, n_prototypes, rng)
            features = _similarities(scaled, centre, prototypes, gamma, self.n_jobs)
            mean = features.mean(axis=0)
            spread = max(np.sqrt(features.var(axis=0).sum()), _LEAST_SPREAD)
            solved = solve((features - mean) / spread, training.labels, cost, n_rounds, rng)
        weights = solved[:, :-1].T / spread
        biases = solved[:, -1] - mean @ weights
        return {"predictor_": KISARPredictor(scaling, gamma, centre, prototypes, weights, biases)}
