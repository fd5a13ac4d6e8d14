"""A photo's grid of patch features, and their means over regions."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cmiml_numba.images.masks import Members


class Patches(NamedTuple):
    key: str  # a digest of the photo and the backbone
    class_token: np.ndarray  # (d,)
    grid: np.ndarray  # (rows, columns, d), spread evenly over the whole photo

    def whole_photo(self) -> np.ndarray:
        """(2 d,) the class token beside the mean patch feature."""
        return np.concatenate([self.class_token, self.grid.mean(axis=(0, 1), dtype=np.float64)])

    def means(self, members: Members, shape: tuple[int, ...]) -> np.ndarray:
        """(n_regions, d) the mean over each region's pixels of the bilinearly interpolated features.

        The pixels lie in a photo of ``shape`` (h, w). Only their weights are interpolated, not d planes.
        """
        n_rows, n_columns, width = self.grid.shape
        n_regions, n_patches = int(members.regions.max()) + 1, n_rows * n_columns
        starts = members.regions.astype(np.int64) * n_patches
        weights = np.zeros(n_regions * n_patches)
        for (row, down), (column, across) in product(
            _two_nearest(members.rows, shape[0], n_rows), _two_nearest(members.columns, shape[1], n_columns)
        ):
            weights += np.bincount(starts + row * n_columns + column, down * across, len(weights))
        sums = sparse.csr_array(weights.reshape(n_regions, -1)) @ self.grid.reshape(-1, width).astype(float)
        return sums / np.bincount(members.regions)[:, None]


def _two_nearest(pixels: np.ndarray, n_pixels: int, n_patches: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Along one axis, the patch before each pixel with its weight, and likewise the patch after."""
    places = ((np.arange(n_pixels) + 0.5) * n_patches / n_pixels - 0.5).clip(0, n_patches - 1)
    before, after = np.floor(places).astype(np.int64), np.ceil(places).astype(np.int64)
    share = (places - before)[pixels]
    return [(before[pixels], 1 - share), (after[pixels], share)]
