"""What Tagger's regression on pooled features holds in memory, and so how many landmarks it can afford."""

from __future__ import annotations

from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.models.aligner.memory import held_bytes
from cmiml_numba.runtime.memory import affordable_landmarks
from cmiml_numba.runtime.messages import item_noun

_FLOAT = 8  # bytes
_SQUARE_MATRICES = 14  # the Gram matrix, the penalty, the basis, and the eigensolver's work space
_KERNEL_ROWS = 5000  # a block of the kernel, with its copies in the left-out residuals
_LANDMARK_POOL = 10  # bags among which each landmark's neighbours are sought
_MOST_KEPT_BYTES = 5e8


def within_budget(source: Source, n_labels: int, wanted: int, budget: float) -> tuple[int, float]:
    """The number of landmark bags, and the bytes of their kernel that may be kept between passes."""
    n_bags = len(source.sizes)
    a_pooled_bag = _FLOAT * 3 * source.n_features  # the minimum, maximum and mean
    # Each is held twice while its parts are joined.
    pooled_features = 2 * a_pooled_bag * (n_bags + source.sizes.max() + ROWS_AT_ONCE)
    held = held_bytes(source, n_labels, budget) + pooled_features

    def need(n_landmarks: int) -> float:
        matrices = _FLOAT * _SQUARE_MATRICES * n_landmarks**2
        kernel_block = _FLOAT * _KERNEL_ROWS * n_landmarks
        landmark_pool = a_pooled_bag * _LANDMARK_POOL * n_landmarks
        return held + matrices + kernel_block + landmark_pool

    n_landmarks = affordable_landmarks(wanted, budget, need, n_bags, f"{item_noun()}s")
    spare = max(budget - need(min(n_landmarks, n_bags)), 0)
    return n_landmarks, min(spare, _MOST_KEPT_BYTES)
