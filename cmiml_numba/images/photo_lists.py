"""What users pass as a list of photos."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.labels import is_frame
from cmiml_numba.data.photos import Photos


def listed_photos(photos: Any) -> list[Any]:
    """The entries of any iterable of photos, or an error for what is often passed by mistake."""
    if isinstance(photos, Photos):
        photos = photos.paths
    if isinstance(photos, str | os.PathLike | Mapping | Bags) or not isinstance(photos, Iterable):
        raise ValueError(f"photos must be a list of paths or arrays, not {type(photos).__name__}")
    if is_frame(photos):
        raise ValueError("photos must be a list of paths or arrays: pass one column, not the table")
    if isinstance(photos, np.ndarray) and photos.ndim == 3 and photos.shape[2] in (3, 4):
        raise ValueError(f"photos must be a list, but shape {photos.shape} is one photo: pass [photo]")
    entries = list(photos)
    if not entries:
        raise ValueError("there are no photos")
    return entries
