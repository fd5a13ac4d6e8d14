"""Euclidean distances: between two sets of instances, and within bags."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import jit, share_kernel
from cmiml_numba.compiled.parallel import Share

TILE = 256
# Below this share of |x|² + |y|², the product form has lost four digits and differences take over.
CANCELLATION = 1e-4


@jit(fastmath={"reassoc", "contract"}, _nrt=False)
def squared_distance(left: np.ndarray, a: int, right: np.ndarray, b: int) -> float:
    total = 0.0
    for feature in range(left.shape[1]):
        difference = left[a, feature] - right[b, feature]
        total += difference * difference
    return total


@share_kernel()
def squared_distances(
    share: Share,
    left: np.ndarray,
    right: np.ndarray,
    left_norms: np.ndarray,
    right_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill this share's tiles of ``out`` (n_left, n_right), given the rows' squared norms."""
    tiles_across = (len(right) + TILE - 1) // TILE
    for tile in range(share.number, tiles_across * ((len(left) + TILE - 1) // TILE), share.total):
        top, start = tile // tiles_across * TILE, tile % tiles_across * TILE
        products = np.dot(left[top : top + TILE], right[start : start + TILE].T)
        for a in range(products.shape[0]):
            for b in range(products.shape[1]):
                norms = left_norms[top + a] + right_norms[start + b]
                value = norms - 2.0 * products[a, b]
                if value < CANCELLATION * norms:
                    value = squared_distance(left, top + a, right, start + b)
                out[top + a, start + b] = value


@share_kernel(_nrt=False)
def within_bags(
    share: Share,
    instances: np.ndarray,
    offsets: np.ndarray,
    epsilons: np.ndarray,
    degrees: np.ndarray,
    distance_sums: np.ndarray,
) -> None:
    """For this share's instances, sum the distances within the bag and count those below each ε.

    ``epsilons`` is (n_bags, n_graphs), ``degrees`` (n_instances, n_graphs), and ``distance_sums``
    (n_instances,). An instance is its own neighbour. Work is dealt by instance, so that one huge bag is
    shared too, and in runs, so that threads do not write to the same cache lines.
    """
    run, bag = 32, 0
    for start in range(share.number * run, len(instances), share.total * run):
        for a in range(start, min(start + run, len(instances))):
            while a >= offsets[bag + 1]:
                bag += 1
            total = 0.0
            for graph in range(epsilons.shape[1]):
                degrees[a, graph] = 1
            for b in range(offsets[bag], offsets[bag + 1]):
                if b != a:
                    distance = np.sqrt(squared_distance(instances, a, instances, b))
                    total += distance
                    for graph in range(epsilons.shape[1]):
                        degrees[a, graph] += distance < epsilons[bag, graph]
            distance_sums[a] = total
