"""What the rivals that pass tags between like regions share: the training regions, and the search in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.distances import squared_distances
from cmiml_numba.models.base import allowed_labels
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.training import Training

# The search compares every region with every other.
MOST_REGIONS = 50_000
# In one array: 400 MB as float64.
MOST_VALUES = 50_000_000
_BLOCK_VALUES, _SEARCH_VALUES = 1 << 17, 1 << 22
# A coefficient that reached zero could never grow again.
_FLOOR = 1e-12


class Block(NamedTuple):
    """The regions of some whole bags, and the training regions nearest to each."""

    bag_index: np.ndarray  # (n,)
    neighbours: np.ndarray  # (n, k)
    likeness: np.ndarray  # (n, k) the kernel between a region and its neighbours
    grams: np.ndarray  # (n, k, k) the kernel among its neighbours


@dataclass(frozen=True, eq=False)
class RegionPool:
    scaling: Scaling
    centre: np.ndarray  # (n_features,)
    regions: np.ndarray  # (n_regions, n_features) scaled, less the centre
    bag_index: np.ndarray  # (n_regions,)
    gamma: float
    n_neighbors: int

    @classmethod
    def of(
        cls, training: Training, n_neighbors: int, width: float, scaling: str, n_jobs: int | None
    ) -> RegionPool:
        """From unchecked parameters. Data past the limits are refused before any work."""
        bags, labels, width = training.bags, training.labels, check_positive("width", width)
        n_regions = int(bags.offsets[-1])
        n_neighbors = min(check_count("n_neighbors", n_neighbors), n_regions)
        if n_regions > MOST_REGIONS:
            raise ValueError(
                f"this method compares all pairs of instances, and takes at most {MOST_REGIONS:,}, "
                f"not {n_regions:,}: use fewer bags, or TagAligner"
            )
        _check_values("instances × n_neighbors × labels", n_regions * n_neighbors * labels.shape[1])
        fitted = fit_scaling(scaling, bags, labels, n_jobs)
        scaled = fitted.apply(bags)
        centre, gamma = scaled.instances.mean(axis=0, dtype=np.float64), default_gamma(scaled, width)
        return cls(fitted, centre, scaled.instances - centre, bags.bag_index, gamma, n_neighbors)

    def nearest(self, bags: Bags | None, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Each region's neighbours and its likeness to them, both (n, k).

        None asks for the training regions, whose likeness to their own bag counts as 0.
        """
        queries = self.regions if bags is None else self.scaling.apply(bags).instances - self.centre
        k, step = self.n_neighbors, _SEARCH_VALUES // len(self.regions)
        neighbours, likeness = np.empty((len(queries), k), dtype=np.int64), np.empty((len(queries), k))
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            distances = squared_distances(queries[rows], self.regions, n_jobs)
            if bags is None:
                distances[self.bag_index[rows, None] == self.bag_index] = np.inf
            neighbours[rows] = np.argpartition(distances, k - 1, axis=1)[:, :k]
            likeness[rows] = np.exp(-self.gamma * np.take_along_axis(distances, neighbours[rows], axis=1))
        return neighbours, likeness

    def blocks(self, bags: Bags | None, n_jobs: int | None) -> Iterator[Block]:
        """:meth:`nearest`, a few bags at a time, with the kernel among the neighbours."""
        bag_index, cells = self.bag_index if bags is None else bags.bag_index, self.n_neighbors**2
        _check_values("a bag's instances × n_neighbors²", int(np.bincount(bag_index).max()) * cells)
        neighbours, likeness = self.nearest(bags, n_jobs)
        block_of = np.searchsorted(bag_index, bag_index) * cells // _BLOCK_VALUES
        for rows in np.split(np.arange(len(bag_index)), np.flatnonzero(np.diff(block_of)) + 1):
            products = np.array(
                [atoms @ atoms.T for atoms in map(self.regions.__getitem__, neighbours[rows])]
            )
            norms = np.einsum("nkk->nk", products)
            distances = np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * products, 0)
            yield Block(bag_index[rows], neighbours[rows], likeness[rows], np.exp(-self.gamma * distances))

    def links(self, neighbours: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        """(n, n_regions) the weights (n, k) of each region's neighbours."""
        starts = np.arange(len(weights) + 1) * weights.shape[1]
        shape = len(weights), len(self.regions)
        return sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), shape=shape)


def shares(votes: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
    """(n, n_labels) each row's allowed votes, brought to a sum of 1. A row without any is spread evenly."""
    votes = (votes + 1e-300) * allowed
    return votes / votes.sum(axis=1, keepdims=True)


def balanced(votes: np.ndarray, bags: Bags, labels: np.ndarray, balance: float) -> np.ndarray:
    """:func:`shares` of a bag's tags, each divided by its total in the bag to the power ``balance``."""
    allowed = allowed_labels(bags, labels)
    found = shares(votes, allowed)
    totals = np.add.reduceat(found, bags.offsets[:-1])
    # Without the offset, a tag that no region resembles would be raised as high as the rest.
    divisors = np.where(labels > 0, (totals + 0.01) ** balance, 1.0)
    return shares(found / divisors[bags.bag_index], allowed)


def is_within_limits(n_regions: int, n_neighbors: int, n_labels: int) -> bool:
    """Whether :meth:`RegionPool.of` takes data of this size."""
    return n_regions <= MOST_REGIONS and n_regions * min(n_neighbors, n_regions) * n_labels <= MOST_VALUES


def _check_values(what: str, n_values: int) -> None:
    if n_values > MOST_VALUES:
        raise ValueError(f"{what} is {n_values:,}, and the limit is {MOST_VALUES:,}: lower n_neighbors")


@dataclass(frozen=True, eq=False)
class GroupNorms:
    """The penalty ``weight`` Σ_g √(a_g' K a_g)."""

    weight: float
    groups: np.ndarray  # (n, k) each coefficient's group, numbered from 0; a group may span rows
    kernels: np.ndarray | None = None  # (n, k, k) K within a row, zero between groups; None is the identity

    def slopes(self, codes: np.ndarray) -> np.ndarray:
        """(n, k) its gradient at positive codes."""
        mixed = codes if self.kernels is None else _products(self.kernels, codes)
        norms = np.sqrt(np.bincount(self.groups.ravel(), (codes * mixed).ravel()))
        return self.weight * mixed / norms[self.groups]


def group_numbers(owners: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(n, k) a number for each distinct pair of a row's owner (n,) and an entry of ``members`` (n, k)."""
    pairs = owners[:, None] * (members.max(initial=0) + 1) + members
    return np.unique(pairs, return_inverse=True)[1].reshape(members.shape)


def sparse_codes(
    grams: np.ndarray, likeness: np.ndarray, sparsity: float, penalties: Sequence[GroupNorms], n_rounds: int
) -> np.ndarray:
    """(n, k) codes a ≥ 0 for Σ_i (½ a_i' G_i a_i - b_i·a_i + ``sparsity`` |a_i|₁) + the penalties.

    G is ``grams`` (n, k, k) and b is ``likeness`` (n, k); neither has a negative entry. Each round is a
    multiplicative update, which minimises an upper bound and so cannot raise the objective.
    """
    codes = np.full(likeness.shape, 1 / max(likeness.shape[1], 1))
    for _ in range(n_rounds):
        slopes = _products(grams, codes) + sparsity + sum(penalty.slopes(codes) for penalty in penalties)
        codes = np.maximum(codes * likeness / slopes, _FLOOR)
    return codes


def _products(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]
