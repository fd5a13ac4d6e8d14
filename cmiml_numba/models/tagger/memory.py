"""What Tagger's regression on pooled features holds in memory, and so how many landmarks it can afford."""

from __future__ import annotations

from cmiml_numba.data.blocks import ROWS_AT_ONCE, Source
from cmiml_numba.models.aligner.memory import held_bytes
from cmiml_numba.runtime.memory import affordable_landmarks
from cmiml_numba.runtime.messages import item_noun

EMBEDDING_LANDMARKS = 400  # instances, and so the length of a bag's mean embedding
_FLOAT = 8  # bytes
_SQUARE_MATRICES = 14  # the Gram matrix, the penalty, the basis, and the eigensolver's work space
_KERNEL_ROWS = 5000  # a block of the kernel, with its copies in the left-out residuals
_LANDMARK_POOL = 10  # bags among which each landmark's neighbours are sought
_MOST_KEPT_BYTES = 5e8


def within_budget(source: Source, n_labels: int, wanted: int, budget: float) -> tuple[int, float]:
    """The number of landmark bags, and the bytes of their kernel that may be kept between passes."""
    n_bags = len(source.sizes)
    held = held_bytes(source, n_labels, budget)

    def need(n_landmarks: int) -> float:
        # One view is held at a time: the minimum, maximum and mean, or the embedding.
        a_pooled_bag = _FLOAT * 3 * source.n_features
        a_summary = max(a_pooled_bag, _FLOAT * min(n_landmarks, EMBEDDING_LANDMARKS))
        # Each is held twice while its parts are joined.
        summaries = 2 * (a_summary * n_bags + a_pooled_bag * (source.sizes.max() + ROWS_AT_ONCE))
        matrices = _FLOAT * _SQUARE_MATRICES * n_landmarks**2
        kernel_block = _FLOAT * _KERNEL_ROWS * n_landmarks
        landmark_pool = a_summary * _LANDMARK_POOL * n_landmarks
        return held + summaries + matrices + kernel_block + landmark_pool

    n_landmarks = affordable_landmarks(wanted, budget, need, n_bags, f"{item_noun()}s")
    spare = max(budget - need(min(n_landmarks, n_bags)), 0)
    return n_landmarks, min(spare, _MOST_KEPT_BYTES)
