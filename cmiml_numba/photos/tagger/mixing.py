"""From three kinds of evidence to the log odds of each tag, by one logistic regression for all the tags.

With a tag's commonness c = log(1 + its count) / log(1 + the largest), and each of the :func:`sources` s,

    logit = Σ s ((1 - c) u + c v) + β c + b.

The weights u, v, β ≥ 0 are shared, and each tag's b is pulled towards the others'. So a rare tag borrows
its calibration from the other rare ones, and leans on its name as far as they gain from theirs.
"""

import numpy as np

from cmiml_numba.linear.folds import even_parts
from cmiml_numba.linear.logistic import fit_calibration

_MOST_CELLS = 3_000_000


def sources(whole: np.ndarray, witness: np.ndarray, name: np.ndarray) -> np.ndarray:
    """(n_photos, n_labels, 3).

    A regression's score is near a probability, and its root is nearer log odds.
    """
    return np.stack(
        [np.sign(whole) * np.sqrt(np.abs(whole)), np.sign(witness) * np.sqrt(np.abs(witness)), name], axis=-1
    )


def mixed(evidence: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """(n_photos, n_labels) log odds, from :func:`sources` and each tag's ``weights`` (n_labels, 3)."""
    return np.einsum("pls,ls->pl", evidence, weights) + biases


def calibration_rows(shape: tuple[int, ...]) -> np.ndarray:
    """An even sample of a table's rows that is enough for :func:`fit_mix`."""
    return np.flatnonzero(even_parts(np.arange(shape[0]), shape[0] * shape[1] // _MOST_CELLS + 1) == 0)


def fit_mix(evidence: np.ndarray, marks: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's weights and bias, from held-out :func:`sources` and 0/1 or NaN ``marks``."""
    commonness = (np.log1p(counts) / np.log1p(max(counts.max(), 1)))[:, None]
    level = np.broadcast_to(commonness, (*marks.shape, 1))
    design = np.concatenate([evidence * (1 - commonness), evidence * commonness, level], axis=2)
    shared, biases = fit_calibration(design, marks)
    if_rare, if_common, by_commonness = np.split(shared, [3, 6])
    return (1 - commonness) * if_rare + commonness * if_common, biases + by_commonness * commonness[:, 0]
