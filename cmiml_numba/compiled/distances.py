"""Euclidean distances: between instances, as the degrees of ε-graphs, and as Hausdorff's between bags."""

import numpy as np
from numba import njit, prange

from cmiml_numba.compiled.launch import cached, jit
from cmiml_numba.compiled.parallel import Queue, next_chunk

TILE = 256
# Below this fraction of |x|² + |y|², the product form has lost four digits and differences take over.
CANCELLATION = 1e-4
# Instances that are dealt to a chunk together, so that threads do not write to the same cache lines.
_RUN = 32


@cached
@njit(parallel=True, nogil=True)
def pairwise_distances(
    queue: Queue,
    left: np.ndarray,
    right: np.ndarray,
    left_norms: np.ndarray,
    right_norms: np.ndarray,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """out[a, b] = |x_a - z_b|² = |x_a|² + |z_b|² - 2 x_a · z_b, given the rows' squared norms.

    ``left`` is (n_left, d), ``right`` (n_right, d) and ``out`` (n_left, n_right). If ``symmetric``, the two
    are the same, and each pair is computed once.
    """
    for thread in prange(queue.first_thread, queue.end_thread):
        chunk = next_chunk(queue, thread)
        while chunk < queue.end:
            distance_tiles(chunk, queue.n_chunks, left, right, left_norms, right_norms, symmetric, out)
            chunk = next_chunk(queue, thread)


@cached
@njit(parallel=True, nogil=True)
def graph_degrees(
    queue: Queue,
    instances: np.ndarray,
    offsets: np.ndarray,
    epsilons: np.ndarray,
    degrees: np.ndarray,
    distance_sums: np.ndarray,
) -> None:
    """degrees[a, g] = 1 + #{b ≠ a in the bag of a : |x_a - x_b| < ε_g}.

    ``epsilons`` is (n_bags, n_graphs) and ``degrees`` (n_instances, n_graphs). The same pass fills
    ``distance_sums`` (n_instances,) with Σ_b |x_a - x_b|.
    """
    for thread in prange(queue.first_thread, queue.end_thread):
        chunk = next_chunk(queue, thread)
        while chunk < queue.end:
            count_neighbours(chunk, queue.n_chunks, instances, offsets, epsilons, degrees, distance_sums)
            chunk = next_chunk(queue, thread)


@jit(fastmath={"reassoc", "contract"}, _nrt=False)
def squared_distance(left: np.ndarray, a: int, right: np.ndarray, b: int) -> float:
    total = 0.0
    for feature in range(left.shape[1]):
        difference = left[a, feature] - right[b, feature]
        total += difference * difference
    return total


@jit()
def distance_tiles(
    chunk: int,
    n_chunks: int,
    left: np.ndarray,
    right: np.ndarray,
    left_norms: np.ndarray,
    right_norms: np.ndarray,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """One chunk's tiles of :func:`pairwise_distances`, each from one matrix product."""
    tiles_down = (len(left) + TILE - 1) // TILE
    tiles_across = (len(right) + TILE - 1) // TILE
    for tile in range(chunk, tiles_down * tiles_across, n_chunks):
        top = tile // tiles_across * TILE
        start = tile % tiles_across * TILE
        if symmetric and start < top:
            continue
        products = np.dot(left[top : top + TILE], right[start : start + TILE].T)
        for a in range(products.shape[0]):
            for b in range(products.shape[1]):
                norms = left_norms[top + a] + right_norms[start + b]
                value = norms - 2.0 * products[a, b]
                # This also holds for NaN, which norms that overflow give.
                if not value > CANCELLATION * norms:
                    value = squared_distance(left, top + a, right, start + b)
                out[top + a, start + b] = value
        for column in range(start, start + products.shape[1] if symmetric else start):
            for row in range(top, min(top + TILE, column)):
                out[column, row] = out[row, column]


@jit(_nrt=False)
def count_neighbours(
    chunk: int,
    n_chunks: int,
    instances: np.ndarray,
    offsets: np.ndarray,
    epsilons: np.ndarray,
    degrees: np.ndarray,
    distance_sums: np.ndarray,
) -> None:
    """One chunk of :func:`graph_degrees`. It is of instances, so that threads also divide one huge bag."""
    bag = 0
    for start in range(chunk * _RUN, len(instances), n_chunks * _RUN):
        for a in range(start, min(start + _RUN, len(instances))):
            while a >= offsets[bag + 1]:
                bag += 1
            total = 0.0
            for graph in range(epsilons.shape[1]):
                degrees[a, graph] = 1
            for b in range(offsets[bag], offsets[bag + 1]):
                if b != a:
                    # From differences, since the rounding of the product form could flip a threshold.
                    distance = np.sqrt(squared_distance(instances, a, instances, b))
                    total += distance
                    for graph in range(epsilons.shape[1]):
                        degrees[a, graph] += distance < epsilons[bag, graph]
            distance_sums[a] = total


@jit()
def _squared_distances_to(instance: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Vectorised across columns, so each sum keeps its order and equal distances tie exactly."""
    out[:] = 0.0
    for feature in range(len(instance)):
        value, row = instance[feature], columns[feature]
        for b in range(len(out)):
            difference = value - row[b]
            out[b] += difference * difference


@jit()
def _bag_to_run(
    bag: np.ndarray, columns: np.ndarray, bounds: np.ndarray, average: bool, out: np.ndarray
) -> None:
    """Fill ``out`` (n_bags,) for the bags whose instances are ``columns[:, bounds[j]:bounds[j + 1]]``."""
    squares, to_bag = np.empty(columns.shape[1]), np.full(columns.shape[1], np.inf)
    out[:] = 0.0
    for a in range(len(bag)):
        _squared_distances_to(bag[a], columns, squares)
        for b in range(len(squares)):
            to_bag[b] = min(to_bag[b], squares[b])
        for j in range(len(out)):
            nearest = np.inf
            for square in squares[bounds[j] : bounds[j + 1]]:
                nearest = min(nearest, square)
            out[j] = out[j] + np.sqrt(nearest) if average else max(out[j], nearest)
    for j in range(len(out)):
        back = 0.0
        for square in to_bag[bounds[j] : bounds[j + 1]]:
            back = back + np.sqrt(square) if average else max(back, square)
        n_instances = len(bag) + bounds[j + 1] - bounds[j]
        out[j] = (out[j] + back) / n_instances if average else np.sqrt(max(out[j], back))


@cached
@njit(parallel=True, nogil=True)
def hausdorff_distances(
    queue: Queue,
    left: np.ndarray,
    left_offsets: np.ndarray,
    right: np.ndarray,
    right_offsets: np.ndarray,
    runs: np.ndarray,
    average: bool,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """out[A, B] = the greatest, or the mean, of each instance's distance to the other bag's nearest.

    ``runs`` (n_runs + 1,) cuts the right bags into runs that stay in the processor's cache.
    """
    for thread in prange(queue.first_thread, queue.end_thread):
        chunk = next_chunk(queue, thread)
        while chunk < queue.end:
            for run in range(chunk, len(runs) - 1, queue.n_chunks):
                fill_columns(
                    runs[run],
                    runs[run + 1],
                    left,
                    left_offsets,
                    right,
                    right_offsets,
                    average,
                    symmetric,
                    out,
                )
            chunk = next_chunk(queue, thread)


@jit()
def fill_columns(
    first: int,
    last: int,
    left: np.ndarray,
    left_offsets: np.ndarray,
    right: np.ndarray,
    right_offsets: np.ndarray,
    average: bool,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """The columns of ``out`` from ``first`` up to ``last``, and their mirror image if it is symmetric."""
    columns = right[right_offsets[first] : right_offsets[last]].T.copy()
    bounds = right_offsets[first : last + 1] - right_offsets[first]
    for i in range(last if symmetric else len(out)):
        bag = left[left_offsets[i] : left_offsets[i + 1]]
        _bag_to_run(bag, columns, bounds, average, out[i, first:last])
        if symmetric and i < first:
            for j in range(first, last):
                out[j, i] = out[i, j]
