"""Distances between instances, and between bags."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from cmiml_numba.compiled import distances as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.validation import check_bags, check_choice

# Distances held at once by the neighbour search.
_SEARCH_BLOCK = 1 << 24
DISTANCES = ("maximal", "average")
# The kernel takes consecutive whole bags together, in runs of about this many instances.
_RUN = 256


def pairwise_distances(X: Any, Z: Any = None, *, n_jobs: int | None = None) -> np.ndarray:
    """Euclidean distances between rows: ``D[a, b] = |x_a - z_b|``.

    Parameters
    ----------
    X : (n, n_features) array or DataFrame
        The points.
    Z : (m, n_features) array or DataFrame, optional
        Other points. Without them, the symmetric distances among ``X``, at about half the cost.
    n_jobs : int, optional
        Threads; all by default. The result does not depend on it.

    Returns
    -------
    (n, m) array
        Right to about 1e-11 of each distance, however close the points are.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> cm.pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    left = check_array(X, dtype=np.float64, input_name="X")
    right = left if Z is None else check_array(Z, dtype=np.float64, input_name="Z")
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"X has {left.shape[1]} features, but Z has {right.shape[1]}")
    squares = squared_distances(left, right, n_jobs)
    return np.sqrt(squares, out=squares)


def squared_distances(left: np.ndarray, right: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """(n_left, n_right) squared Euclidean distances between rows, to about 1e-11 relative.

    Centred data are faster: pairs that are close but far from the origin are computed one by one.
    """
    symmetric = left is right
    left, right = frozen(left), frozen(right)
    out = np.empty((len(left), len(right)))
    norms = [np.einsum("ij,ij->i", side, side) for side in (left, right)]
    work = out.size * (left.shape[1] + 30)
    launch(compiled.pairwise_distances, left, right, *norms, symmetric, out, work=work, n_jobs=n_jobs)
    return out


def nearest_neighbours(
    points: np.ndarray,
    k: int,
    queries: np.ndarray | None = None,
    n_jobs: int | None = None,
    owners: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest points and their squared distances, both (n_queries, k), in no order.

    Without ``queries``, each point's nearest other points, or those of other ``owners`` (n_points,), which
    are numbered from 0. k is reduced to the number that every query has.
    """
    centre = points.mean(axis=0)
    points = points - centre
    rows = points if queries is None else queries - centre
    owners = np.arange(len(points)) if owners is None else owners
    n_excluded = np.bincount(owners).max() if queries is None else 0
    k = min(k, len(points) - n_excluded)
    indices, distances = np.empty((len(rows), k), dtype=np.int64), np.empty((len(rows), k))
    step = max(_SEARCH_BLOCK // len(points), 1)
    for start in range(0, len(rows) if k else 0, step):
        block = squared_distances(rows[start : start + step], points, n_jobs)
        if queries is None:
            block[owners[start : start + step, None] == owners] = np.inf
        indices[start : start + step] = np.argpartition(block, k - 1, axis=1)[:, :k]
        distances[start : start + step] = np.take_along_axis(block, indices[start : start + step], axis=1)
    return indices, distances


def unit(vectors: np.ndarray) -> np.ndarray:
    """In float32, with length 1 along the last axis."""
    vectors = vectors.astype(np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    vectors /= np.maximum(lengths, 1e-12)[..., None]
    return vectors


def hausdorff_distances(
    bags: Any, other: Any = None, distance: str = "maximal", n_jobs: int | None = None
) -> np.ndarray:
    """(n_bags, n_other) Hausdorff distances; without ``other``, among ``bags``.

    Each instance of either bag has a Euclidean distance to the nearest instance of the other.
    ``"maximal"`` is the greatest of these |A| + |B| distances, and ``"average"`` is their mean.
    """
    check_choice("distance", distance, DISTANCES)
    left = check_bags(bags)
    right = left if other is None else check_bags(other, left.n_features)
    _, run_starts = np.unique(right.offsets[:-1] // _RUN, return_index=True)
    out = np.empty((len(left), len(right)))
    launch(
        compiled.hausdorff_distances,
        frozen(left.instances),
        frozen(left.offsets, np.int64),
        frozen(right.instances),
        frozen(right.offsets, np.int64),
        frozen(np.append(run_starts, len(right)), np.int64),
        distance == "average",
        other is None,
        out,
        work=4 * len(left.instances) * len(right.instances) * (left.n_features + 10),
        n_jobs=n_jobs,
    )
    return out
