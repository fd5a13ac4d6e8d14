"""Hausdorff distances between bags."""

from __future__ import annotations

import numpy as np
from numba import njit, prange

from cmiml_numba.compiled.launch import cached, jit
from cmiml_numba.compiled.parallel import Queue, next_chunk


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
