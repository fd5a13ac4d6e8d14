"""ε-graphs within bags, and the instance weights that they give (CMIML section III and eq. 3)."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cmiml_numba.compiled import distances as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_bags

Epsilon = float | str


def graph_degrees(bags: Any, epsilon: Epsilon, *, n_jobs: int | None = None) -> np.ndarray:
    """Each instance's degree in its bag's ε-graph: ``1 + #{b ≠ a in the bag : |x_a - x_b| < ε}``.

    Parameters
    ----------
    bags : Bags, a list of 2-D arrays or a 3-D array
        The instances, which are used as given.
    epsilon : float or "mean"
        An edge joins two instances of a bag that are strictly closer than ε. ``"mean"`` is each bag's
        mean distance.
    n_jobs : int, optional
        Threads; all by default. The result does not depend on it.

    Returns
    -------
    (n_instances,) array
        The degrees, bag after bag. An instance counts as its own neighbour.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> cm.graph_degrees([[[0.0], [0.5], [3.0]], [[0.2]]], 1.0).tolist()
    [2, 2, 1, 1]
    """
    if np.ndim(epsilon):
        raise ValueError(f'epsilon must be one number or "mean", not {epsilon!r}')
    return degrees_by_graph(check_bags(bags), check_epsilons([np.asarray(epsilon).item()]), n_jobs)[0]


def check_epsilons(epsilons: Any, words: Sequence[str] = ("mean",)) -> tuple[Epsilon, ...]:
    """One ε or several, as a tuple of non-negative numbers and allowed words."""
    several = isinstance(epsilons, Iterable) and not isinstance(epsilons, str)
    values = tuple(epsilons) if several else (epsilons,)
    if not values:
        raise ValueError("epsilons must name at least one graph")
    for value in values:
        if not (value in words if isinstance(value, str) else isinstance(value, Real) and float(value) >= 0):
            allowed = " or ".join(map(repr, words))
            raise ValueError(f"each of epsilons must be a non-negative number or {allowed}, not {value!r}")
    return tuple(value if isinstance(value, str) else float(value) for value in values)


def _scan(bags: Bags, thresholds: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    degrees = np.empty((len(bags.instances), thresholds.shape[1]), dtype=np.int64)
    sums = np.empty(len(bags.instances))
    arguments = frozen(bags.instances), frozen(bags.offsets, np.int64), thresholds, degrees, sums
    # A pair costs more here than in a matrix product, and takes a square root.
    work = np.square(bags.sizes, dtype=np.float64).sum() * (4 * bags.n_features + 100)
    launch(compiled.graph_degrees, *arguments, work=work, n_jobs=n_jobs)
    return degrees, sums


def mean_distances(bags: Bags, n_jobs: int | None = None) -> np.ndarray:
    """(n_bags,) the mean distance over each bag's distinct pairs; 0 for a one-instance bag."""
    _, sums = _scan(bags, np.empty((len(bags), 0)), n_jobs)
    return np.add.reduceat(sums, bags.offsets[:-1]) / np.maximum(bags.sizes * (bags.sizes - 1), 1)


def degrees_by_graph(bags: Bags, epsilons: Sequence[Epsilon], n_jobs: int | None = None) -> np.ndarray:
    """(n_graphs, n_instances) how many instances of its bag are closer than ε, itself always included."""
    means = mean_distances(bags, n_jobs) if "mean" in epsilons else None
    thresholds = np.empty((len(bags), len(epsilons)))
    for graph, epsilon in enumerate(epsilons):
        thresholds[:, graph] = means if epsilon == "mean" else epsilon
    return _scan(bags, thresholds, n_jobs)[0].T


def instance_weights(bags: Bags, epsilons: Sequence[Epsilon], n_jobs: int | None = None) -> np.ndarray:
    """(n_graphs, n_instances) eq. 3's ω = 1 / degree, divided by its sum over the bag."""
    weights = 1.0 / degrees_by_graph(bags, epsilons, n_jobs)
    return weights / np.repeat(np.add.reduceat(weights, bags.offsets[:-1], axis=1), bags.sizes, axis=1)
