"""Finding the frames of a burst, and copies of one photo, from tiny thumbnails."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from cmiml_numba.data.near_duplicates import alike_groups

_SIDE = 16
N_DETAILS = 3 * _SIDE**2
# The share of each side that is cut off, since scans have the same frame whatever they show.
_MARGIN = 0.06
# Many photos share their broad layout, such as sky above land. This blur, in pixels, is taken out.
_LAYOUT_BLUR = 2.0
_SAME_PICTURE = 0.75


def burst_details(pixels: np.ndarray) -> np.ndarray:
    """(N_DETAILS,) int8, whose direction sets a photo (h, w, 3) apart; zeros for one that has no details."""
    image = Image.fromarray(pixels)
    box = np.array([_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN]) * np.tile(image.size, 2)
    tiny = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, tuple(box)), np.float32)
    details = tiny - ndimage.gaussian_filter(tiny, (_LAYOUT_BLUR, _LAYOUT_BLUR, 0))
    # A horizon is shared by many photos too.
    details -= details.mean(axis=1, keepdims=True)
    if np.linalg.norm(details) <= _SIDE:
        return np.zeros(N_DETAILS, np.int8)
    return np.rint(127 * details.ravel() / np.abs(details).max()).astype(np.int8)


def bursts_of(details: Sequence[np.ndarray] | np.ndarray) -> np.ndarray | None:
    """(n_photos,) a number that near-identical photos share, or None, from each one's details."""
    vectors = np.array(details, np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    return alike_groups(vectors, _SAME_PICTURE)
