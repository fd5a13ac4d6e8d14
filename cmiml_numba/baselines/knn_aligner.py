"""The alignment paper's nearest-neighbour rival."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count
from cmiml_numba.kernels.distances import nearest_neighbours
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed, greatest_leads
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training


@dataclass(frozen=True, eq=False)
class NeighbourVotes:
    scaling: Scaling
    instances: np.ndarray  # (n_training_instances, n_features) scaled
    tags: np.ndarray  # (n_training_instances, n_labels) mask of their bags' tags
    n_neighbors: int

    def votes(self, queries: np.ndarray | None, n_jobs: int | None) -> np.ndarray:
        """(n_queries, n_labels) votes, less a fraction that breaks ties. None asks for the training set's."""
        neighbours, _ = nearest_neighbours(self.instances, self.n_neighbors, queries, n_jobs)
        votes = np.tile(-0.5 * self.tags.mean(axis=0), (len(neighbours), 1))
        for column in neighbours.T:
            votes += self.tags[column]
        return votes

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) :meth:`votes` for new bags."""
        return self.votes(self.scaling.apply(bags).instances, n_jobs)


class KNNAligner(InstanceClassifier):
    """Each of a region's nearest regions votes for its own bag's tags; the region takes the best of its own.

    The paper names this rival without defining it. A tie goes to the rarer tag, for which the same votes
    say more.

    Parameters
    ----------
    n_neighbors : int
        The regions that vote.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.KNNAligner(20).fit(bags, tags)
    >>> model.predict_instances([[[5.1], [0.1]]]).tolist()
    [1, 0]

    See Also
    --------
    cmiml_numba.TagAligner : Learns a model of each tag, in place of counting votes.

    References
    ----------
    Liu, Liu, Li and Lu, "Noisy Tag Alignment with Image Regions", which compares with such a rival.
    """

    predictor_: NeighbourVotes

    def __init__(self, n_neighbors: int = 50, *, scaling: str = "auto", n_jobs: int | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.scaling = scaling
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        n_neighbors = check_count("n_neighbors", self.n_neighbors)
        scaling = fit_scaling(self.scaling, bags, labels, self.n_jobs)
        instances = scaling.apply(bags).instances.copy()
        predictor = NeighbourVotes(scaling, instances, labels[bags.bag_index] > 0, n_neighbors)
        found = best_allowed(predictor.votes(None, self.n_jobs), allowed_labels(bags, labels))
        return {"predictor_": predictor, "instance_labels_": found}

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)
