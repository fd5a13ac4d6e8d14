"""From instances' scores to the weight that each gets as an example of its bag's tag."""

import numpy as np
from numba import njit, prange

from cmiml_numba.compiled.launch import cached, jit
from cmiml_numba.compiled.parallel import Queue, next_chunk

# Lower logits count as this. Smaller weights would be subnormal in float32, and slow in the next product.
_LEAST_LOGIT = -30.0


@cached
@njit(parallel=True, nogil=True)
def witness_weights(queue: Queue, logits: np.ndarray, offsets: np.ndarray, bag_weights: np.ndarray) -> None:
    """Overwrite the ``logits`` (n_instances, n_columns) with c_b · σ(logit_i) / Σ_{j in bag b} σ(logit_j).

    ``bag_weights`` (n_bags, n_columns) holds c.
    """
    for thread in prange(queue.first_thread, queue.end_thread):
        chunk = next_chunk(queue, thread)
        while chunk < queue.end:
            deal_weights(chunk, queue.n_chunks, logits, offsets, bag_weights)
            chunk = next_chunk(queue, thread)


@jit()
def deal_weights(
    chunk: int, n_chunks: int, logits: np.ndarray, offsets: np.ndarray, bag_weights: np.ndarray
) -> None:
    """One chunk's bags of :func:`witness_weights`."""
    n_columns = logits.shape[1]
    total = np.empty(n_columns, logits.dtype)
    least, one = logits.dtype.type(_LEAST_LOGIT), logits.dtype.type(1)
    for bag in range(chunk, len(offsets) - 1, n_chunks):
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
