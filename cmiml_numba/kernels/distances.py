"""Distances between instances."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled import distances as compiled
from cmiml_numba.compiled.launch import frozen, launch


def squared_distances(left: np.ndarray, right: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """(n_left, n_right) squared Euclidean distances between rows, to about 1e-11 relative.

    Centred data are faster: pairs that are close but far from the origin are computed one by one.
    """
    left, right = frozen(left), frozen(right)
    out = np.empty((len(left), len(right)))
    norms = [np.einsum("ij,ij->i", side, side) for side in (left, right)]
    launch(
        compiled.squared_distances,
        compiled.squared_distances_parallel,
        left,
        right,
        *norms,
        out,
        n_jobs=n_jobs,
    )
    return out
