"""MIML-kNN, a rival that counts the labels of neighbouring bags."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count
from cmiml_numba.kernels.distances import hausdorff_distances
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

# At most one training bag in this many is a neighbour, so that the counts stay local in a small set.
BAGS_PER_NEIGHBOUR = 8


@dataclass(frozen=True, eq=False)
class MIMLkNNPredictor:
    scaling: Scaling
    distance: str
    bags: Bags  # the scaled training bags
    labels: np.ndarray  # (n_training_bags, n_labels)
    n_neighbors: int
    citing_radii: np.ndarray  # (n_training_bags,) each cites the bags within this distance
    weights: np.ndarray  # (n_labels, n_labels) W

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) Wᵀδ."""
        distances = hausdorff_distances(self.scaling.apply(bags), self.bags, self.distance, n_jobs)
        with blas_threads(1):
            return label_counts(distances, self.labels, self.n_neighbors, self.citing_radii) @ self.weights


def label_counts(
    distances: np.ndarray, labels: np.ndarray, n_neighbors: int, citing_radii: np.ndarray
) -> np.ndarray:
    """(n_bags, n_labels) δ from (n_bags, n_training_bags) distances and the training bags' labels."""
    neighbours = distances <= _kth_smallest(distances, n_neighbors)[:, None]
    return np.add(neighbours, distances <= citing_radii, dtype=np.float64) @ labels


class MIMLkNN(BagClassifier):
    """A linear map from the label counts of a bag's neighbours and citers to its own labels.

    A bag's neighbours are its r nearest training bags, and its citers are the training bags that would have
    it among their c nearest. δ counts each label over both, so a bag that is both counts twice. W minimises
    Σᵢ ‖Wᵀδᵢ − yᵢ‖² with y = ±1, where no training bag counts itself.

    Departures from the original: features are scaled; bags that tie for the last place all count; r and c
    are at most an eighth of the training bags; and the maximal distance is on offer.

    Parameters
    ----------
    n_neighbors, n_citers : int
        r and c.
    distance : {"average", "maximal"}
        The Hausdorff distance. The original's is the average.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.MIMLkNN().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    MIMLSVM : Uses the same distances between bags as features.

    References
    ----------
    Zhang, "A k-Nearest Neighbor Based Multi-Instance Multi-Label Learning Algorithm", ICTAI 2010.
    """

    predictor_: MIMLkNNPredictor

    search_grid: ClassVar[dict[str, tuple]] = {"n_neighbors": (2, 5, 10, 20), "n_citers": (2, 5, 10, 20, 40)}

    def __init__(
        self,
        n_neighbors: int = 10,
        n_citers: int = 5,
        *,
        distance: str = "average",
        scaling: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_citers = n_citers
        self.distance = distance
        self.scaling = scaling
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        most = max(len(bags) // BAGS_PER_NEIGHBOUR, 1)
        n_neighbors = min(check_count("n_neighbors", self.n_neighbors), most)
        n_citers = min(check_count("n_citers", self.n_citers), most)
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        # Indexing copies, so that the caller's array is not kept.
        kept = scaling.apply(bags)[np.arange(len(bags))]
        distances = hausdorff_distances(kept, None, self.distance, self.n_jobs)
        np.fill_diagonal(distances, np.inf)
        radii = _kth_smallest(distances, n_citers)
        with blas_threads(1):
            counts = label_counts(distances, labels, n_neighbors, radii)
            weights = np.linalg.lstsq(counts, 2.0 * labels - 1, rcond=None)[0]
        predictor = MIMLkNNPredictor(scaling, self.distance, kept, labels, n_neighbors, radii, weights)
        return {"predictor_": predictor}


def _kth_smallest(distances: np.ndarray, k: int) -> np.ndarray:
    # A view would keep the whole matrix alive.
    return np.partition(distances, k - 1, axis=1)[:, k - 1].copy()
