"""JSGSC, a rival that passes tags along joint sparse codes of a bag's regions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from cmiml_numba.baselines.region_pool import Block, GroupNorms, RegionPool, balanced, normalised
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.models.base import InstanceClassifier, allowed_labels, best_allowed, either, greatest_leads
from cmiml_numba.models.training import Training

# The spatial kernel's γ, for positions in fractions of a photo's sides.
_SPATIAL_GAMMA = 10.0


@dataclass(frozen=True, eq=False)
class JointCoder:
    pool: RegionPool
    positions: np.ndarray | None  # (n_regions, n_axes)
    joint_sparsity: float
    bag_sparsity: float
    n_updates: int

    def codes(self, bags: Bags | None, n_jobs: int | None) -> sparse.csr_array:
        return self.pool.codes(bags, self._solve, n_jobs)

    def _solve(self, block: Block) -> np.ndarray:
        sources, kernels = self.pool.bag_index[block.neighbours], None
        if self.positions is not None:
            axes = self.positions.T[:, block.neighbours]
            distances = sum((axis[:, :, None] - axis[:, None, :]) ** 2 for axis in axes)
            kernels = np.exp(-_SPATIAL_GAMMA * distances) * (sources[:, :, None] == sources[:, None, :])
        penalties = [
            GroupNorms.of(self.bag_sparsity, np.arange(len(sources)), sources, kernels),
            GroupNorms.of(self.joint_sparsity, block.bag_index, block.neighbours),
        ]
        return block.sparse_codes(0.0, penalties, self.n_updates)


def pass_tags(
    codes: sparse.csr_array, bags: Bags, labels: np.ndarray, balance: float, n_rounds: int
) -> np.ndarray:
    """(n_regions, n_labels) each region's distribution over its bag's tags, which starts even."""
    links, tags = codes + codes.T, normalised(allowed_labels(bags, labels))
    for _ in range(n_rounds):
        tags = balanced(links @ tags, bags, labels, balance)
    return tags


@dataclass(frozen=True, eq=False)
class JSGSCPredictor:
    coder: JointCoder
    tags: np.ndarray  # (n_regions, n_labels) each training region's distribution over the tags

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the tags of the regions that rebuild each instance, with its bag."""
        return normalised(self.coder.codes(bags, n_jobs) @ self.tags)


def _checked_positions(positions: Any, n_instances: int) -> np.ndarray:
    found = np.array(positions, dtype=np.float64)
    if found.ndim != 2 or len(found) != n_instances or not found.shape[1]:
        raise ValueError(
            f"positions must have a row for each of {n_instances} instances, not shape {found.shape}"
        )
    if not ((found >= 0) & (found <= 1)).all():
        raise ValueError("positions must lie between 0 and 1: divide them by the photo's height and width")
    return found


class JSGSC(InstanceClassifier):
    """Joint spatial group sparse coding: a bag's regions are rebuilt together from regions of few other bags.

    With φ the features of a Gaussian kernel, the codes A ≥ 0 of a bag's regions x_r minimise

        Σ_r ½ |φ(x_r) - Σ_j A_rj φ(x_j)|² + μ Σ_r Σ_g √(A_rg' K_g A_rg) + λ Σ_j |A_·j|₂.

    A_rg holds the coefficients of bag g's regions, and K_g is exp(-10 d²) of the distances between their
    positions, or the identity without positions. Tags then pass along the coefficients. Unlike other
    models' ``instance_scores``, an instance's depend on the rest of its bag.

    **This is a reconstruction.** The paper's abstract and introduction give the groups, their spatial
    kernels, the joint coding and the passing of tags. The equations were not at hand.

    Departures from the original:

    - The alignment paper says that it uses much ground-truth spatial information. Ours sees only the bags'
      tags: each region starts with an even distribution over them, and they pass both ways for some rounds.
    - The kernel on features, A ≥ 0, the spatial kernel's form and ``balance`` are ours.
    - A region is coded over its nearest regions only.

    It takes at most 50,000 instances, and 50 million of instances × ``n_neighbors`` × labels.

    Parameters
    ----------
    n_neighbors : int
        The regions over which each is coded.
    joint_sparsity : float
        λ.
    bag_sparsity : float
        μ.
    balance : float
        A tag's votes are divided by their total in the bag to this power, so that common tags do not take
        all.
    n_rounds : int
        How often the tags are passed.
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
    >>> cm.baselines.JSGSC().fit_predict(bags, tags)[:6].tolist()
    [0, 0, 1, 1, 0, 1]

    See Also
    --------
    BiLayer : Codes each region on its own.

    References
    ----------
    Yang and others, "Tag Localization with Spatial Correlations and Joint Group Sparsity", CVPR 2011.
    """

    predictor_: JSGSCPredictor

    def __init__(
        self,
        n_neighbors: int = 30,
        *,
        joint_sparsity: float = 0.05,
        bag_sparsity: float = 0.05,
        balance: float = 0.7,
        n_rounds: int = 30,
        n_updates: int = 100,
        width: float = 3.0,
        scaling: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.joint_sparsity = joint_sparsity
        self.bag_sparsity = bag_sparsity
        self.balance = balance
        self.n_rounds = n_rounds
        self.n_updates = n_updates
        self.width = width
        self.scaling = scaling
        self.n_jobs = n_jobs

    def fit(
        self, bags: Any, Y: Any = None, *, y: Any = None, groups: Any = None, positions: Any = None
    ) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            The training bags.
        Y : (n_bags, n_labels) array, sparse matrix or DataFrame
            Their tags.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Not used, as this model has no folds.
        positions : (n_instances, 2) array, optional
            Each region's centre, in fractions of its photo's height and width. New bags need none.

        Returns
        -------
        self
        """
        return self._fit(Training.checked(bags, either(Y, y), groups), positions=positions)

    def _learn(self, training: Training, positions: Any = None) -> dict[str, Any]:
        joint_sparsity = check_positive("joint_sparsity", self.joint_sparsity, or_zero=True)
        bag_sparsity = check_positive("bag_sparsity", self.bag_sparsity, or_zero=True)
        balance = check_positive("balance", self.balance, or_zero=True)
        n_rounds, n_updates = check_count("n_rounds", self.n_rounds), check_count("n_updates", self.n_updates)
        if positions is not None:
            positions = _checked_positions(positions, int(training.bags.offsets[-1]))
        pool = RegionPool.of(training, self.n_neighbors, self.width, self.scaling, self.n_jobs)
        coder = JointCoder(pool, positions, joint_sparsity, bag_sparsity, n_updates)
        allowed = allowed_labels(training.bags, training.labels)
        tags = pass_tags(coder.codes(None, self.n_jobs), training.bags, training.labels, balance, n_rounds)
        return {"predictor_": JSGSCPredictor(coder, tags), "instance_labels_": best_allowed(tags, allowed)}

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)
