"""BiLayer, a rival that passes tags along sparse codes of regions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cmiml_numba.baselines.region_pool import Block, GroupNorms, RegionPool, balanced, normalised
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed, greatest_leads
from cmiml_numba.models.training import Training


@dataclass(frozen=True, eq=False)
class BiLayerCoder:
    pool: RegionPool
    sparsity: float
    bag_sparsity: float
    n_updates: int

    def codes(self, bags: Bags | None, n_jobs: int | None) -> sparse.csr_array:
        return self.pool.codes(bags, self._solve, n_jobs)

    def _solve(self, block: Block) -> np.ndarray:
        sources = self.pool.bag_index[block.neighbours]
        penalties = [GroupNorms.of(self.bag_sparsity, np.arange(len(sources)), sources)]
        return block.sparse_codes(self.sparsity, penalties, self.n_updates)


def pass_shared_tags(codes: sparse.csr_array, allowed: np.ndarray) -> np.ndarray:
    """(n_regions, n_labels) votes: a coefficient, split among the tags its ends share, goes to both."""
    links, votes = codes.tocoo(), np.zeros(allowed.shape)
    shared = allowed[links.row] & allowed[links.col]
    weights = links.data / np.maximum(shared.sum(axis=1), 1)
    for label, is_shared in enumerate(shared.T):
        for ends in (links.row, links.col):
            votes[:, label] += np.bincount(ends[is_shared], weights[is_shared], len(votes))
    return votes


@dataclass(frozen=True, eq=False)
class BiLayerPredictor:
    coder: BiLayerCoder
    tags: np.ndarray  # (n_regions, n_labels) each training region's distribution over the tags

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the tags of the regions that rebuild each instance."""
        return normalised(self.coder.codes(bags, n_jobs) @ self.tags)


class BiLayer(InstanceClassifier):
    """Each region is rebuilt from few regions of few other bags, and shared tags pass along the code.

    With φ the features of a Gaussian kernel, and a_g the coefficients of bag g's regions, the code of x is

        argmin over a ≥ 0 of ½ |φ(x) - Σ_j a_j φ(x_j)|² + λ |a|₁ + μ Σ_g |a_g|₂.

    Each coefficient votes, at both its ends, for the tags that the two bags share.

    **This is a reconstruction.** The paper's abstract gives the two layers of sparsity, and a later account
    of the method gives the passing of shared tags both ways. The equations were not at hand.

    Departures from the original:

    - It minimises ℓ₁ norms on the features themselves. The kernel, the squared error, a ≥ 0 and the ℓ₂ norm
      of a bag's coefficients are ours.
    - A region is coded over its nearest regions only. Regions are not merged into larger candidates.
    - A vote is split among the shared tags, and ``balance`` is ours.

    It takes at most 50,000 instances, and 50 million of instances × ``n_neighbors`` × labels.

    Parameters
    ----------
    n_neighbors : int
        The regions over which each is coded.
    sparsity : float
        λ.
    bag_sparsity : float
        μ.
    balance : float
        A tag's votes are divided by their total in the bag to this power, so that common tags do not take
        all.
    n_updates : int
        Multiplicative updates of the codes.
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
    >>> cm.baselines.BiLayer().fit_predict(bags, tags)[:6].tolist()
    [0, 0, 1, 1, 0, 1]

    See Also
    --------
    JSGSC : Codes a bag's regions jointly.

    References
    ----------
    Liu and others, "Label to Region by Bi-Layer Sparsity Priors", ACM Multimedia 2009.
    """

    predictor_: BiLayerPredictor

    def __init__(
        self,
        n_neighbors: int = 30,
        *,
        sparsity: float = 0.01,
        bag_sparsity: float = 0.15,
        balance: float = 0.5,
        n_updates: int = 100,
        width: float = 2.0,
        scaling: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.sparsity = sparsity
        self.bag_sparsity = bag_sparsity
        self.balance = balance
        self.n_updates = n_updates
        self.width = width
        self.scaling = scaling
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        sparsity = check_positive("sparsity", self.sparsity, or_zero=True)
        bag_sparsity = check_positive("bag_sparsity", self.bag_sparsity, or_zero=True)
        balance = check_positive("balance", self.balance, or_zero=True)
        n_updates = check_count("n_updates", self.n_updates)
        pool = RegionPool.of(training, self.n_neighbors, self.width, self.scaling, self.n_jobs)
        coder = BiLayerCoder(pool, sparsity, bag_sparsity, n_updates)
        allowed = allowed_labels(training.bags, training.labels)
        votes = pass_shared_tags(coder.codes(None, self.n_jobs), allowed)
        tags = balanced(votes, training.bags, training.labels, balance)
        return {"predictor_": BiLayerPredictor(coder, tags), "instance_labels_": best_allowed(tags, allowed)}

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)
