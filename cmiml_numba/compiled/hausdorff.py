"""Hausdorff distances between bags."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import jit, share_kernel
from cmiml_numba.compiled.parallel import Share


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


@share_kernel()
def hausdorff(
    share: Share,
    left: np.ndarray,
    left_offsets: np.ndarray,
    right: np.ndarray,
    right_offsets: np.ndarray,
    runs: np.ndarray,
    average: bool,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """Fill this share's columns of ``out`` (n_left_bags, n_right_bags), and mirror them if symmetric.

    ``runs`` (n_runs + 1,) cuts the right bags into runs that stay in the processor's cache.
    """
    for run in range(share.number, len(runs) - 1, share.total):
        first, last = runs[run], runs[run + 1]
        columns = right[right_offsets[first] : right_offsets[last]].T.copy()
        bounds = right_offsets[first : last + 1] - right_offsets[first]
        for i in range(last if symmetric else len(out)):
            bag = left[left_offsets[i] : left_offsets[i + 1]]
            _bag_to_run(bag, columns, bounds, average, out[i, first:last])
            if symmetric and i < first:
                for j in range(first, last):
                    out[j, i] = out[i, j]
