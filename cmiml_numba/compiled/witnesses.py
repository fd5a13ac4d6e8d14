"""From instances' scores to the weight that each gets as an example of its bag's tag."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import share_kernel
from cmiml_numba.compiled.parallel import Share

# Lower logits count as this. Smaller weights would be subnormal in float32, and slow in the next product.
_LEAST_LOGIT = -30.0


@share_kernel()
def witness_weights(share: Share, logits: np.ndarray, offsets: np.ndarray, bag_weights: np.ndarray) -> None:
    """Overwrite the ``logits`` (n_instances, n_columns) of this share's bags with their instances' weights.

    A bag's entry in ``bag_weights`` (n_bags, n_columns) is dealt among its instances in proportion to
    σ(logit).
    """
    n_columns = logits.shape[1]
    total = np.empty(n_columns, logits.dtype)
    least, one = logits.dtype.type(_LEAST_LOGIT), logits.dtype.type(1)
    for bag in range(share.number, len(offsets) - 1, share.total):
        for column in range(n_columns):
            total[column] = 0
        for row in range(offsets[bag], offsets[bag + 1]):
            for column in range(n_columns):
                logits[row, column] = one / (one + np.exp(-max(logits[row, column], least)))
                total[column] += logits[row, column]
        for column in range(n_columns):
            total[column] = bag_weights[bag, column] / total[column]
        for row in range(offsets[bag], offsets[bag + 1]):
            for column in range(n_columns):
                logits[row, column] *= total[column]
