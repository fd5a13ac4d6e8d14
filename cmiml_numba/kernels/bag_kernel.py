"""The graph kernel between bags (CMIML eq. 3)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.compiled import bag_sums as compiled
from cmiml_numba.compiled.lanes import LEAST_EXPONENT, require_compiler
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch, threads_for
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_bags, check_positive
from cmiml_numba.kernels.graphs import Epsilon, check_epsilons, instance_weights

# The exponent is computed as z·z' - |z|²/2 - |z'|²/2. Up to this |z|²/2, cancellation in that sum stays
# within the documented error of each type.
_SAFE_HALF = {np.dtype(np.float32): 8.0, np.dtype(np.float64): 4096.0}
# A bag with more than this fraction of the instances is cut into pieces, so that several threads work on it.
_LARGEST_FRACTION = 1 / 32
# A larger bag's kernel with itself takes too long for one thread, and for Ctrl-C to wait.
_LARGEST_WHOLE = 4096


def bag_kernels(
    bags: Any,
    other: Any = None,
    gamma: float = 1.0,
    epsilons: Any = (0, "mean"),
    dtype: Any = np.float64,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Kernels between bags, one for each ε-graph (CMIML eq. 3), on the instances as given.

    ``K[θ, i, j] = Σa Σb ω[θ, a] ω[θ, b] exp(-γ |x_a - x_b|²) / (Σa ω[θ, a] · Σb ω[θ, b])``, where a
    runs over bag i, b over bag j, and ω is 1 over an instance's degree in its bag's graph θ.

    Parameters
    ----------
    bags, other : Bags, a list of 2-D arrays or a 3-D array
        Without ``other``, the symmetric kernel of ``bags`` with themselves, at half the cost.
    gamma : float
        γ, the inverse squared width of the instance kernel.
    epsilons : sequence of float or "mean"
        An edge joins two instances of a bag that are strictly closer than ε. ``"mean"`` is each bag's
        mean distance. More graphs cost little: they share every exponential.
    dtype : float64 or float32
        Accurate to 1e-10 and 1e-5. Instance kernels below 1e-289 and 1e-30 count as 0.
    n_jobs : int, optional
        Threads; all by default. The result does not depend on it.

    Returns
    -------
    (n_graphs, n_bags, n_other) array
        One kernel matrix for each ε.
    """
    bags = check_bags(bags)
    columns = bags if other is None else check_bags(other, bags.n_features, bags.feature_names)
    settings = _Settings.checked(columns, gamma, epsilons, dtype, n_jobs)
    left = _operand(bags, _piece_offsets(bags), settings)
    right = left if other is None else _operand(columns, _piece_offsets(columns), settings)
    out = _sums(left, right, compiled.SYMMETRIC if other is None else compiled.FULL, settings)
    if out.shape[1:] == (len(bags), len(columns)):
        return out
    out = np.add.reduceat(out, np.searchsorted(left.offsets, bags.offsets[:-1]), axis=1)
    out = np.add.reduceat(out, np.searchsorted(right.offsets, columns.offsets[:-1]), axis=2)
    if other is None:
        # The two sums ran in different orders on either side of the diagonal.
        for bag in np.flatnonzero(np.diff(np.searchsorted(left.offsets, bags.offsets)) > 1):
            out[:, :, bag] = out[:, bag, :]
    return out


def self_kernels(
    bags: Bags, gamma: float, epsilons: Any, dtype: Any = np.float64, n_jobs: int | None = None
) -> np.ndarray:
    """(n_graphs, n_bags) the diagonal of :func:`bag_kernels`, in time linear in the number of bags."""
    settings = _Settings.checked(bags, gamma, epsilons, dtype, n_jobs)
    if bags.sizes.max() > _LARGEST_WHOLE:
        out, first = np.empty((len(settings.epsilons), len(bags)), dtype), 0
        options = gamma, settings.epsilons, dtype, n_jobs
        for bag in [*np.flatnonzero(bags.sizes > _LARGEST_WHOLE), len(bags)]:
            if first < bag:
                out[:, first:bag] = self_kernels(bags[first:bag], *options)
            if bag < len(bags):
                out[:, bag] = bag_kernels(bags[bag : bag + 1], None, *options)[:, 0, 0]
            first = bag + 1
        return out
    side = _operand(bags, bags.offsets.copy(), settings)
    return _sums(side, side, compiled.DIAGONAL, settings)[:, 0]


class _Settings(NamedTuple):
    centre: np.ndarray
    rate: float  # γ / ln 2
    epsilons: tuple[Epsilon, ...]
    dtype: np.dtype
    n_jobs: int | None

    @classmethod
    def checked(cls, bags: Bags, gamma: float, epsilons: Any, dtype: Any, n_jobs: int | None) -> _Settings:
        require_compiler()
        if np.dtype(dtype) not in _SAFE_HALF:
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        # A median, so that one outlier cannot drag the centre away from everything else.
        centre = np.median(bags.instances[:: len(bags.instances) // 128 + 1], axis=0).astype(np.float64)
        rate = check_positive("gamma", gamma, or_zero=True) * np.log2(np.e)
        return cls(centre, rate, check_epsilons(epsilons), np.dtype(dtype), n_jobs)


def _sums(left: compiled.Operand, right: compiled.Operand, pairs: int, settings: _Settings) -> np.ndarray:
    n_rows = 1 if pairs == compiled.DIAGONAL else len(left.offsets) - 1
    out = np.empty((len(settings.epsilons), n_rows, len(right.offsets) - 1), dtype=settings.dtype)
    near = _all_near(left, right)
    if near:
        left = left._replace(weights=left.weights * np.exp2(left.halves[: len(left.instances)]))
    # A pair that must be recomputed from differences costs several times as much.
    n_pairs = compiled.count_pairs(left, right, pairs)
    work = n_pairs * (left.instances.shape[1] + 20) * (1 if near else 4)
    n_threads = threads_for(work, settings.n_jobs)
    scratch = compiled.Scratch.of(left, right, n_threads)
    arguments = n_pairs, left, right, settings.rate, near, pairs, scratch, out
    launch(compiled.bag_kernel_sums, *arguments, work=work, n_jobs=n_threads)
    return out


def _all_near(left: compiled.Operand, right: compiled.Operand) -> bool:
    """Whether all instances are so near the centre that no κ needs to be recomputed or set to 0."""
    dtype = left.points.dtype
    # -log2 κ = |z - z'|² / 2 is at most four times the greater |z|² / 2.
    reach = min(_SAFE_HALF[dtype], -LEAST_EXPONENT[8 * dtype.itemsize] / 4)
    return bool(left.halves.min() > -reach and right.halves.min() > -reach)


def _operand(bags: Bags, offsets: np.ndarray, settings: _Settings) -> compiled.Operand:
    instances, dtype = frozen(bags.instances), settings.dtype
    weights = instance_weights(bags, settings.epsilons, settings.n_jobs)
    points = np.zeros((len(instances) + compiled.ROWS, bags.n_features), dtype=dtype)
    halves = np.zeros(len(points))
    compiled.place_points(instances, settings.centre, np.sqrt(2 * settings.rate), points, halves)
    # Far from the centre, cancellation spoils an exponent near 0, so those above ``trusted`` are recomputed
    # from differences. Lower ones have enough digits left, or give a kernel of 0 whatever the rounding.
    trusted = np.where(-halves <= _SAFE_HALF[dtype], np.inf, np.maximum(halves / 2, halves / 1e3 - 1e3))
    padded = np.zeros((len(weights) + -len(weights) % compiled.GRAPHS, len(instances)), dtype=dtype)
    padded[: len(weights)] = weights
    with np.errstate(over="ignore"):
        halves, trusted = halves.astype(dtype), trusted.astype(dtype)
    return compiled.Operand(instances, points.ravel(), halves, trusted, padded, offsets, _blocks(offsets))


def _piece_offsets(bags: Bags) -> np.ndarray:
    longest = compiled.TILE * max(int(len(bags.instances) * _LARGEST_FRACTION) // compiled.TILE, 1)
    cuts = [
        np.arange(bags.offsets[bag], bags.offsets[bag + 1], longest)
        for bag in np.flatnonzero(bags.sizes > longest)
    ]
    return np.unique(np.concatenate([bags.offsets, *cuts]))


def _blocks(offsets: np.ndarray) -> np.ndarray:
    """Group consecutive pieces while they fit in a tile."""
    reach = np.searchsorted(offsets, offsets + compiled.TILE, side="right") - 1
    blocks = [0]
    while blocks[-1] < len(offsets) - 1:
        blocks.append(max(reach[blocks[-1]], blocks[-1] + 1))
    return np.array(blocks, dtype=np.int64)
