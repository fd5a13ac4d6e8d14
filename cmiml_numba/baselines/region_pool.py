"""What the rivals that pass tags between like regions share: the training regions, and the search in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_count, check_positive
from cmiml_numba.kernels.distances import squared_distances
from cmiml_numba.models.base import allowed_labels
from cmiml_numba.models.defaults import default_gamma, fit_scaling
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import blas_threads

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
    similarity: np.ndarray  # (n, k) the kernel between a region and its neighbours
    grams: np.ndarray  # (n, k, k) the kernel among its neighbours

    def sparse_codes(self, sparsity: float, penalties: Sequence[GroupNorms], n_updates: int) -> np.ndarray:
        """(n, k) codes a ≥ 0 for Σ_i (½ a_i' G_i a_i - b_i·a_i + ``sparsity`` |a_i|₁) + the penalties.

        G is ``grams`` and b is ``similarity``; neither has a negative entry. Each update is multiplicative:
        it minimises an upper bound, and so cannot raise the objective.
        """
        codes = np.full(self.similarity.shape, 1 / max(self.similarity.shape[1], 1))
        for _ in range(n_updates):
            slopes = _products(self.grams, codes) + sparsity + sum(norms.slopes(codes) for norms in penalties)
            codes = np.maximum(codes * self.similarity / slopes, _FLOOR)
        return codes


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
        """Each region's neighbours and its similarity to them, both (n, k).

        None asks for the training regions, whose similarity to their own bag counts as 0.
        """
        queries = self.regions if bags is None else self.scaling.apply(bags).instances - self.centre
        k, step = self.n_neighbors, _SEARCH_VALUES // len(self.regions)
        neighbours, similarity = np.empty((len(queries), k), dtype=np.int64), np.empty((len(queries), k))
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            distances = squared_distances(queries[rows], self.regions, n_jobs)
            if bags is None:
                distances[self.bag_index[rows, None] == self.bag_index] = np.inf
            neighbours[rows] = np.argpartition(distances, k - 1, axis=1)[:, :k]
            similarity[rows] = np.exp(-self.gamma * np.take_along_axis(distances, neighbours[rows], axis=1))
        return neighbours, similarity

    def codes(
        self, bags: Bags | None, solve: Callable[[Block], np.ndarray], n_jobs: int | None
    ) -> sparse.csr_array:
        """(n_instances, n_regions) coefficients, which ``solve`` finds for a few bags at a time.

        None asks for those of the training regions, over the other bags.
        """
        bag_index = self.bag_index if bags is None else bags.bag_index
        cells = self.n_neighbors**2
        _check_values("a bag's instances × n_neighbors²", int(np.bincount(bag_index).max()) * cells)
        block_of = np.searchsorted(bag_index, bag_index) * cells // _BLOCK_VALUES
        codes = []
        with blas_threads(1):
            neighbours, similarity = self.nearest(bags, n_jobs)
            for rows in np.split(np.arange(len(bag_index)), np.flatnonzero(np.diff(block_of)) + 1):
                dictionaries = (self.regions[nearest] for nearest in neighbours[rows])
                products = np.array([atoms @ atoms.T for atoms in dictionaries])
                norms = np.einsum("nkk->nk", products)
                distances = np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * products, 0)
                grams = np.exp(-self.gamma * distances)
                codes.append(solve(Block(bag_index[rows], neighbours[rows], similarity[rows], grams)))
        return self.links(neighbours, np.vstack(codes))

    def links(self, neighbours: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        """(n, n_regions) the weights (n, k) of each region's neighbours."""
        starts = np.arange(len(weights) + 1) * weights.shape[1]
        shape = len(weights), len(self.regions)
        return sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), shape=shape)


def normalised(votes: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
    """(n, n_labels) each row's allowed votes, brought to a sum of 1. A row without any is spread evenly."""
    votes = (votes + 1e-300) * allowed
    return votes / votes.sum(axis=1, keepdims=True)


def balanced(votes: np.ndarray, bags: Bags, labels: np.ndarray, balance: float) -> np.ndarray:
    """The :func:`normalised` votes for a bag's tags, each over (its total in the bag) ** ``balance``."""
    allowed = allowed_labels(bags, labels)
    found = normalised(votes, allowed)
    totals = np.add.reduceat(found, bags.offsets[:-1])
    # Without the offset, a tag that no region resembles would be raised as high as the rest.
    divisors = np.where(labels > 0, (totals + 0.01) ** balance, 1.0)
    return normalised(found / divisors[bags.bag_index], allowed)


def is_within_limits(n_regions: int, n_neighbors: int, n_labels: int) -> bool:
    """Whether :meth:`RegionPool.of` takes data of this size."""
    return n_regions <= MOST_REGIONS and n_regions * min(n_neighbors, n_regions) * n_labels <= MOST_VALUES


def _check_values(what: str, n_values: int) -> None:
    if n_values > MOST_VALUES:
        raise ValueError(
            f"this method would hold {n_values:,} values ({what}), and the limit is {MOST_VALUES:,}: "
            "lower n_neighbors"
        )


@dataclass(frozen=True, eq=False)
class GroupNorms:
    """The penalty ``weight`` Σ_g √(a_g' K a_g)."""

    weight: float
    groups: np.ndarray  # (n, k) each coefficient's group, numbered from 0; a group may span rows
    kernels: np.ndarray | None = None  # (n, k, k) K within a row, zero between groups; None is the identity

    @classmethod
    def of(cls, weight: float, owners: np.ndarray, members: np.ndarray, kernels: Any = None) -> GroupNorms:
        """With a group for each distinct pair of a row's owner (n,) and an entry of ``members`` (n, k)."""
        pairs = owners[:, None] * (members.max(initial=0) + 1) + members
        return cls(weight, np.unique(pairs, return_inverse=True)[1].reshape(members.shape), kernels)

    def slopes(self, codes: np.ndarray) -> np.ndarray:
        """(n, k) its gradient at positive codes."""
        mixed = codes if self.kernels is None else _products(self.kernels, codes)
        norms = np.sqrt(np.bincount(self.groups.ravel(), (codes * mixed).ravel()))
        return self.weight * mixed / norms[self.groups]


def _products(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]
