"""Evidence that a photo has a tag, from the regions where the tag's map is highest.

A map f only compares the regions of photos that have the tag. So each photo gets a *witness* for the tag,

    z = Σ softmax(f(x[r]) / T) x[r],

over its regions r with features x, at a temperature T. A ridge regression of the tag on z learns
what the map mistakes for it in the other photos.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.tagger.regression import Linear
from cmiml_numba.runtime.threads import map_on_threads

_RIDGE = 3.0  # a multiple of the witnesses' mean scatter
_TAGS_AT_ONCE = 32


def attention(photo: PatchGroups, maps: Linear, tags: Any, temperature: float) -> np.ndarray:
    """(n_regions, n_tags) the softmax above."""
    scores = maps.of(photo.features, tags)
    weights = np.exp((scores - scores.max(axis=0)) / np.float32(temperature))
    return weights / weights.sum(axis=0)


def witness_scores(photo: PatchGroups, maps: Linear, regressions: Linear, temperature: float) -> np.ndarray:
    """(n_labels,) each tag's regression on its witness."""
    return (attention(photo, maps, slice(-1), temperature) * regressions.of(photo.features)).sum(axis=0)


def fit_witnesses(
    photos: Sequence[PatchGroups],
    tags: np.ndarray,
    folds: np.ndarray,
    maps_without_fold: Sequence[Linear],
    temperature: float,
    n_jobs: int | None,
) -> list[Linear]:
    """The regressions without each fold, and last the one on all the photos.

    A photo's witness comes from maps that have not seen it, as a new photo's will.
    """
    n_folds = len(maps_without_fold)

    def solve(start: int) -> list[np.ndarray]:
        chosen = slice(start, min(start + _TAGS_AT_ONCE, tags.shape[1]))
        witnesses = np.ones((chosen.stop - start, len(photos), photos[0].features.shape[1] + 1), np.float32)
        for row, photo in enumerate(photos):
            weights = attention(photo, maps_without_fold[folds[row]], chosen, temperature)
            witnesses[:, row, :-1] = weights.T @ photo.features
        pairs = zip(witnesses, tags[:, chosen].T, strict=True)
        return [_ridges(design, tagged, folds, n_folds) for design, tagged in pairs]

    by_turn = map_on_threads(solve, range(0, tags.shape[1], _TAGS_AT_ONCE), n_jobs)
    solutions = np.stack([solution for turn in by_turn for solution in turn], axis=-1)
    return [Linear(solution[:-1], solution[-1]) for solution in solutions]


def _ridges(design: np.ndarray, tagged: np.ndarray, folds: np.ndarray, n_folds: int) -> np.ndarray:
    """(n_folds + 1, d + 1) one tag's weights and bias. The last column of ``design`` is 1."""
    # Centred, so that float32 is enough.
    mean = np.append(design[:, :-1].mean(axis=0), np.float32(0))
    design = design - mean
    targets = tagged.astype(np.float32)
    gram = design.T @ design
    scatter = max(gram.diagonal()[:-1].mean(), 1e-6)
    gram[np.diag_indices_from(gram)] += np.append(np.full(len(gram) - 1, _RIDGE * scatter), 1e-2)
    products = targets @ design
    solutions = np.empty((n_folds + 1, len(gram)), np.float32)
    for fold in range(n_folds + 1):  # The last has no photo.
        held_out = design[folds == fold]
        factor = linalg.cho_factor(gram - held_out.T @ held_out, overwrite_a=True, check_finite=False)
        solutions[fold] = linalg.cho_solve(factor, products - targets[folds == fold] @ held_out)
    solutions[:, -1] -= solutions @ mean
    return solutions
