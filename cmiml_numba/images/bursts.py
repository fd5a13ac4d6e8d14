"""Finding the frames of a burst, and copies of one photo, from tiny thumbnails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from cmiml_numba.data.near_duplicates import alike_groups
from cmiml_numba.images.reading import read_photo, split_pair
from cmiml_numba.runtime.threads import map_on_threads

_SIDE = 16
# The share of each side that is cut off, since scans have the same frame whatever they show.
_MARGIN = 0.06
# Many photos share their broad layout, such as sky above land. This blur, in pixels, is taken out.
_LAYOUT_BLUR = 2.0
_SAME_PICTURE = 0.75


def photo_bursts(photos: Sequence[Any], is_used: np.ndarray, n_jobs: int | None) -> np.ndarray | None:
    """(n_photos,) a number that near-identical photos share, or None. Only the used photos are opened."""
    vectors = np.zeros((len(photos), 3 * _SIDE**2), np.float32)
    used = np.flatnonzero(is_used).tolist()
    details = map_on_threads(_details, [photos[position] for position in used], n_jobs)
    for position, vector in zip(used, details, strict=True):
        vectors[position] = vector
    return alike_groups(vectors, _SAME_PICTURE)


def _details(photo: Any) -> np.ndarray:
    """A unit vector, or zeros for a photo that has no details."""
    try:
        image = Image.fromarray(read_photo(split_pair(photo)[0], 8 * _SIDE))
    except (OSError, ValueError):
        return np.zeros(3 * _SIDE**2)  # The fit names it, with its position.
    box = np.array([_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN]) * np.tile(image.size, 2)
    pixels = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, tuple(box)), np.float32)
    details = pixels - ndimage.gaussian_filter(pixels, (_LAYOUT_BLUR, _LAYOUT_BLUR, 0))
    # A horizon is shared by many photos too.
    details -= details.mean(axis=1, keepdims=True)
    norm = np.linalg.norm(details)
    return details.ravel() / norm if norm > _SIDE else np.zeros(details.size)
