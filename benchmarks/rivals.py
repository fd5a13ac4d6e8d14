"""The bag kernel as a good engineer would write it without Numba.

Both use the symmetry, and share one exponential among the graphs. They get their instance weights from us.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from cmiml_numba import Bags
from cmiml_numba.kernels.graphs import instance_weights


def blocked_rbf(bags: Bags, gamma: float, epsilons: tuple, dtype: type, block: int) -> np.ndarray:
    """``rbf_kernel`` on blocks of bags, pooled by sparse products."""
    instances, weights = bags.instances.astype(dtype), instance_weights(bags, epsilons).astype(dtype)

    def prepare(first: int) -> tuple[np.ndarray, list[Any]]:
        offsets = bags.offsets[first : first + block + 1]
        rows, columns = slice(offsets[0], offsets[-1]), np.arange(offsets[-1] - offsets[0])
        return instances[rows], [
            sparse.csr_array((graph[rows], columns, offsets - offsets[0])) for graph in weights
        ]

    def sums(left: Any, right: Any) -> np.ndarray:
        tile = rbf_kernel(left[0], right[0], gamma=gamma)
        return np.array(
            [(columns @ (rows @ tile).T).T for rows, columns in zip(left[1], right[1], strict=True)]
        )

    return _upper_blocks(prepare, sums, block, np.empty((len(epsilons), len(bags), len(bags)), dtype))


def tiled_torch(bags: Bags, gamma: float, epsilons: tuple, dtype: type, block: int) -> np.ndarray:
    """One product on augmented vectors, ``exp_`` in place, and batched pooling. For bags of one size."""
    import torch

    size, centred = int(bags.sizes[0]), bags.instances - bags.instances.mean(axis=0)
    norms, ones = -gamma * (centred**2).sum(axis=1), np.ones(len(centred))
    left = torch.from_numpy(np.c_[2 * gamma * centred, norms, ones].astype(dtype))
    right = torch.from_numpy(np.c_[centred, ones, norms].astype(dtype))
    weights = instance_weights(bags, epsilons).astype(dtype).reshape(len(epsilons), -1, size)
    pools = torch.from_numpy(weights.transpose(1, 0, 2).copy())

    def prepare(first: int) -> tuple[Any, Any, Any]:
        rows = slice(first * size, (first + block) * size)
        return left[rows], right[rows], pools[first : first + block]

    def sums(rows: Any, columns: Any) -> np.ndarray:
        tile = (rows[0] @ columns[1].T).exp_().view(len(rows[2]), size, -1)
        pooled = torch.bmm(rows[2], tile).view(len(rows[2]), len(epsilons), -1, size)
        return (pooled * columns[2].transpose(0, 1)).sum(dim=3).transpose(0, 1).numpy()

    return _upper_blocks(prepare, sums, block, np.empty((len(epsilons), len(bags), len(bags)), dtype))


def _upper_blocks(
    prepare: Callable[[int], Any], sums: Callable[..., np.ndarray], block: int, out: np.ndarray
) -> np.ndarray:
    parts = [(slice(first, first + block), prepare(first)) for first in range(0, out.shape[1], block)]
    for index, (top, left) in enumerate(parts):
        for side, right in parts[index:]:
            found = sums(left, right)
            out[:, top, side], out[:, side, top] = found, found.transpose(0, 2, 1)
    return out
