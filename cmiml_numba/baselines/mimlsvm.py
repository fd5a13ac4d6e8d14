"""MIMLSVM, a rival that describes a bag by its distances to medoids."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_positive
from cmiml_numba.kernels.distances import hausdorff_distances, squared_distances
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

FEWEST_MEDOIDS = 20


@dataclass(frozen=True, eq=False)
class MIMLSVMPredictor:
    scaling: Scaling
    distance: str
    medoids: Bags
    centre: np.ndarray  # (k,) of the training bags' z
    gamma: float
    support_vectors: np.ndarray  # (n_support, k) less the centre
    coefficients: np.ndarray  # (n_support, n_labels)
    biases: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) each SVM's score."""
        distances = hausdorff_distances(self.scaling.apply(bags), self.medoids, self.distance, n_jobs)
        squares = squared_distances(distances - self.centre, self.support_vectors, n_jobs)
        with blas_threads(1):
            return np.exp(-self.gamma * squares) @ self.coefficients + self.biases


class MIMLSVM(BagClassifier):
    """A bag becomes z, its Hausdorff distances to k medoid bags, and each label gets a Gaussian SVM on z.

    The medoids locally minimise each training bag's distance to its nearest medoid, in sum. A label's SVM
    minimises ½‖w‖² + C Σᵢ max(0, 1 − yᵢ (w·φ(zᵢ) + b)), where φ(z)·φ(z') = exp(−γ‖z − z'‖²).

    Departures from the original:

    - The default distance is the average Hausdorff distance. The original's is the maximal, which one odd
      instance decides, and which is much less accurate where a bag holds several objects.
    - Features are scaled, γ is relative to the spread of z, and a small training set still gets 20 medoids.
    - A bag with no positive score gets no label, where the original gives it its best one. This changes no
      ranking.

    Parameters
    ----------
    medoid_share : float
        k over the number of training bags.
    cost : float
        C.
    width : float
        γ times the mean squared distance between the training bags' z.
    distance : {"average", "maximal"}
        ``"maximal"`` is the original's.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    random_state : int, RandomState or None
        Seeds the first medoids.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.MIMLSVM().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    MIMLkNN : Uses the same distances between bags to find neighbours.

    References
    ----------
    Zhou and Zhang, "Multi-Instance Multi-Label Learning with Application to Scene Classification", NIPS 2006.
    """

    predictor_: MIMLSVMPredictor

    search_grid: ClassVar[dict[str, tuple]] = {
        "distance": ("average", "maximal"),
        "width": (0.1, 0.3, 1.0, 3.0),
        "cost": (1.0, 3.0, 10.0, 100.0),
        "medoid_share": (0.2, 0.4),
    }

    def __init__(
        self,
        medoid_share: float = 0.2,
        *,
        cost: float = 10.0,
        width: float = 1.0,
        distance: str = "average",
        scaling: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.medoid_share = medoid_share
        self.cost = cost
        self.width = width
        self.distance = distance
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        if check_positive("medoid_share", self.medoid_share) > 1:
            raise ValueError(f"medoid_share must be at most 1, not {self.medoid_share!r}")
        cost = check_positive("cost", self.cost)
        width = check_positive("width", self.width)
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        scaled = scaling.apply(bags)
        distances = hausdorff_distances(scaled, None, self.distance, self.n_jobs)
        n_medoids = max(int(float(self.medoid_share) * len(bags)), FEWEST_MEDOIDS)
        start = check_random_state(self.random_state).permutation(len(bags))[:n_medoids]
        medoids = k_medoids(distances, start)
        centre = distances[:, medoids].mean(axis=0)
        vectors = distances[:, medoids] - centre
        squares = squared_distances(vectors, vectors, self.n_jobs)
        gamma = width / float(squares.mean()) if squares.mean() > 1e-300 else 1.0
        coefficients, biases = _fit_svms(np.exp(-gamma * squares), labels, cost)
        is_support = coefficients.any(axis=1)
        svms = gamma, vectors[is_support], coefficients[is_support], biases
        return {"predictor_": MIMLSVMPredictor(scaling, self.distance, scaled[medoids], centre, *svms)}


def k_medoids(distances: np.ndarray, start: np.ndarray, max_iter: int = 100) -> np.ndarray:
    """(k,) indices from (n, n) distances: assign to the nearest medoid, move each to its cluster's centre."""
    medoids = start.copy()
    for _ in range(max_iter):
        previous, clusters = medoids.copy(), distances[:, medoids].argmin(axis=1)
        # Duplicate bags would otherwise leave a cluster empty.
        clusters[medoids] = np.arange(len(medoids))
        for cluster in range(len(medoids)):
            members = np.flatnonzero(clusters == cluster)
            medoids[cluster] = members[distances[np.ix_(members, members)].sum(axis=1).argmin()]
        if np.array_equal(medoids, previous):
            break
    return medoids


def _fit_svms(kernel: np.ndarray, labels: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """(n_bags, n_labels) signed dual coefficients and (n_labels,) biases; ±1 for a constant label."""
    coefficients, biases = np.zeros(labels.shape), 2.0 * labels[0] - 1
    for label in np.flatnonzero(np.ptp(labels, axis=0)):
        # Without a seed, SVC would draw from NumPy's global generator.
        svm = SVC(C=cost, kernel="precomputed", random_state=0).fit(kernel, labels[:, label])
        coefficients[svm.support_, label], biases[label] = svm.dual_coef_[0], svm.intercept_[0]
    return coefficients, biases
