"""Time three bag kernels against scikit-learn's, in one run, and check that they agree."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import data_loaders
from cmiml_numba import Bags, bag_kernels
from cmiml_numba.defaults import default_epsilon, default_gamma
from cmiml_numba.kernels.graphs import instance_weights
from cmiml_numba.preprocessing import InstanceScaler


def blocked_rbf(bags: Bags, gamma: float, epsilons: tuple, dtype: type, block: int) -> np.ndarray:
    """``rbf_kernel`` on the upper blocks only, with one exponential for all graphs and sparse pooling."""
    instances, weights = bags.instances.astype(dtype), instance_weights(bags, epsilons).astype(dtype)
    parts = []
    for first in range(0, len(bags), block):
        offsets = bags.offsets[first : first + block + 1]
        rows, columns = slice(offsets[0], offsets[-1]), np.arange(offsets[-1] - offsets[0])
        pools = [sparse.csr_array((graph[rows], columns, offsets - offsets[0])) for graph in weights]
        parts.append((slice(first, first + block), instances[rows], pools))
    out = np.empty((len(epsilons), len(bags), len(bags)), dtype=dtype)
    for index, (top, left, left_pools) in enumerate(parts):
        for side, right, right_pools in parts[index:]:
            tile = rbf_kernel(left, right, gamma=gamma)
            for graph, (left_pool, right_pool) in enumerate(zip(left_pools, right_pools, strict=True)):
                sums = right_pool @ (left_pool @ tile).T
                out[graph, side, top], out[graph, top, side] = sums, sums.T
    return out


def best_time(work: Callable[[], np.ndarray], repeats: int) -> tuple[float, np.ndarray]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="a named data set; by default, random bags of Scene's shape")
    name = parser.parse_args().dataset
    bags = data_loaders.load(name).bags if name else Bags(np.random.default_rng(0).normal(size=(2000, 9, 15)))
    bags = InstanceScaler().fit_transform(bags)
    gamma, epsilons = default_gamma(bags), (0, "mean", default_epsilon(bags))
    rows = []
    for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 1e-4)):
        ours, kernels = best_time(partial(bag_kernels, bags, None, gamma, epsilons, dtype), 5)
        rivals = [
            best_time(partial(blocked_rbf, bags, gamma, epsilons, dtype, size), 2) for size in (64, 128, 256)
        ]
        rival, expected = min(rivals, key=lambda timed: timed[0])
        np.testing.assert_allclose(kernels, expected, rtol=tolerance, atol=1e-12)
        rows.append({"type": dtype.__name__, "ours_s": ours, "sklearn_s": rival, "ratio": rival / ours})
    print(bags, pd.DataFrame(rows).round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
