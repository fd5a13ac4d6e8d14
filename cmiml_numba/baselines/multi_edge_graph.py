"""MultiEdgeGraph, a rival that smooths tags over pairs of similar regions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cmiml_numba.baselines.region_pool import RegionPool, balanced, normalised
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed, greatest_leads
from cmiml_numba.models.training import Training


def smooth_edge_tags(links: sparse.csr_array, allowed: np.ndarray, ridge: float, n_rounds: int) -> np.ndarray:
    """(n_regions, n_labels) m, by minimising over the edges' tags and the regions' in turn."""
    edges = links.tocoo()
    # Only the pairs of an edge and a tag that its ends share are unknowns.
    edge, label = np.nonzero(allowed[edges.row] & allowed[edges.col])
    ends = [end[edge].astype(np.int64) * allowed.shape[1] + label for end in (edges.row, edges.col)]
    n_shared, weights = np.bincount(edge)[edge], edges.data[edge]
    tags = np.zeros(allowed.shape)
    for _ in range(n_rounds):
        pulls = (tags.ravel()[ends[0]] + tags.ravel()[ends[1]]) / (2 + ridge)
        # They sum to at most 1, so the nearest distribution adds the same to each.
        edge_tags = pulls + (1 - np.bincount(edge, pulls)[edge]) / n_shared
        first, second = (np.bincount(end, weights * edge_tags, tags.size) for end in ends)
        tags = normalised((first + second).reshape(tags.shape), allowed)
    return tags


@dataclass(frozen=True, eq=False)
class EdgePredictor:
    pool: RegionPool
    tags: np.ndarray  # (n_regions, n_labels) each training region's distribution over the tags

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the weighted mean of the tags at the far ends of an instance's edges."""
        return normalised(self.pool.links(*self.pool.nearest(bags, n_jobs)) @ self.tags)


class MultiEdgeGraph(InstanceClassifier):
    """Bags are vertices, each pair of like regions is an edge between two, and tags are smoothed over edges.

    An edge e between regions u and v has a Gaussian weight w_e, and a distribution f_e over the tags that
    the two bags share. With m_u a region's distribution, the objective is convex:

        Σ_e w_e (|f_e - m_u|² + |f_e - m_v|² + λ |f_e|²).

    At its minimum m_u is the weighted mean of u's edges, so edges that meet at a region are drawn together.

    **This is a reconstruction.** The paper's abstract gives the graph, an objective of consistency between
    edges, and a constraint that ties each pair of vertices' tags to its edges'. The equations were not at
    hand, and both the objective and the constraint above are ours.

    Departures from the original:

    - Edges join each region to its nearest in other bags, where the original has a threshold on similarity.
    - There is one segmentation, not several.
    - Nothing forces each shared tag onto an edge. ``balance`` favours a bag's little-used tags instead.
    - It is solved by alternating minimisation, not by cutting planes.

    It takes at most 50,000 instances, and 50 million of instances × ``n_neighbors`` × labels.

    Parameters
    ----------
    n_neighbors : int
        The edges that each region starts.
    ridge : float
        λ.
    balance : float
        A tag's votes are divided by their total in the bag to this power, so that common tags do not take
        all.
    n_rounds : int
        Alternations.
    width : float
        The Gaussian kernel's γ times the mean squared distance between instances.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    n_jobs : int, optional
        Threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> cm.baselines.MultiEdgeGraph().fit_predict(bags, tags)[:6].tolist()
    [0, 0, 1, 1, 0, 1]

    See Also
    --------
    BiLayer : Links regions by sparse codes, in place of a kernel.

    References
    ----------
    Liu, Yan, Rui and Zhang, "Unified Tag Analysis with Multi-Edge Graph", ACM Multimedia 2010.
    """

    predictor_: EdgePredictor

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        ridge: float = 0.03,
        balance: float = 1.0,
        n_rounds: int = 30,
        width: float = 6.0,
        scaling: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.ridge = ridge
        self.balance = balance
        self.n_rounds = n_rounds
        self.width = width
        self.scaling = scaling
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        ridge = check_positive("ridge", self.ridge, or_zero=True)
        balance = check_positive("balance", self.balance, or_zero=True)
        n_rounds = check_count("n_rounds", self.n_rounds)
        pool = RegionPool.of(training, self.n_neighbors, self.width, self.scaling, self.n_jobs)
        allowed = allowed_labels(training.bags, training.labels)
        smoothed = smooth_edge_tags(pool.links(*pool.nearest(None, self.n_jobs)), allowed, ridge, n_rounds)
        tags = balanced(smoothed, training.bags, training.labels, balance)
        return {"predictor_": EdgePredictor(pool, tags), "instance_labels_": best_allowed(tags, allowed)}

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)
