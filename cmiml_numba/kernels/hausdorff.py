"""Distances between bags."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmiml_numba.compiled import hausdorff as compiled
from cmiml_numba.compiled.launch import frozen
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.data.validation import check_bags, check_choice

DISTANCES = ("maximal", "average")
# The kernel takes consecutive whole bags together, in runs of about this many instances.
_RUN = 256


def hausdorff_distances(
    bags: Any, other: Any = None, distance: str = "maximal", n_jobs: int | None = None
) -> np.ndarray:
    """(n_bags, n_other) Hausdorff distances; without ``other``, among ``bags``.

    Each instance of either bag has a Euclidean distance to the nearest instance of the other.
    ``"maximal"`` is the greatest of these |A| + |B| distances, and ``"average"`` is their mean.
    """
    check_choice("distance", distance, DISTANCES)
    left = check_bags(bags)
    right = left if other is None else check_bags(other, left.n_features)
    _, run_starts = np.unique(right.offsets[:-1] // _RUN, return_index=True)
    out = np.empty((len(left), len(right)))
    launch(
        compiled.hausdorff_distances,
        frozen(left.instances),
        frozen(left.offsets, np.int64),
        frozen(right.instances),
        frozen(right.offsets, np.int64),
        frozen(np.append(run_starts, len(right)), np.int64),
        distance == "average",
        other is None,
        out,
        work=4 * len(left.instances) * len(right.instances) * (left.n_features + 10),
        n_jobs=n_jobs,
    )
    return out
