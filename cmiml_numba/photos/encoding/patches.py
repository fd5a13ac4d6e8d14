"""A photo's grid of patch features, their means over regions, and their grouping into a few like ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.pixels.masks import Members

N_REGIONS = 80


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
        sizes = np.bincount(members.regions)
        pixels = np.ravel_multi_index((members.rows, members.columns), shape)
        averaging = sparse.csr_array(
            (1 / sizes[members.regions], (members.regions, pixels)), shape=(len(sizes), shape[0] * shape[1])
        )
        bilinear = sparse.kron(_interpolation(shape[0], n_rows), _interpolation(shape[1], n_columns), "csr")
        return averaging @ bilinear @ self.grid.reshape(-1, width).astype(float)


def _interpolation(n_pixels: int, n_patches: int) -> sparse.csr_array:
    """(n_pixels, n_patches) along one axis, each pixel's weights on the two nearest centres of patches."""
    places = ((np.arange(n_pixels) + 0.5) * n_patches / n_pixels - 0.5).clip(0, n_patches - 1)
    return sparse.csr_array(np.maximum(1 - np.abs(places[:, None] - np.arange(n_patches)), 0))


@dataclass(frozen=True, eq=False)
class PatchGroups:
    features: np.ndarray  # (n_regions, d) float32, of length 1
    grid: np.ndarray  # (rows, columns) each patch's region

    @classmethod
    def of_each_patch(cls, patches: np.ndarray) -> PatchGroups:
        """Every one of the ``patches`` (rows, columns, d) as a region of its own."""
        features = unit(patches.reshape(-1, patches.shape[2]))
        return cls(features, np.arange(len(features)).reshape(patches.shape[:2]))

    def merged(self, n_regions: int = N_REGIONS) -> PatchGroups:
        """By Ward's method, which joins the patches of a sky long before it gives up a small object's."""
        if len(self.features) <= n_regions:
            return self
        distances = np.sqrt(np.maximum(2 - 2 * self.features @ self.features.T, 0))
        tree = linkage(squareform(distances, checks=False), "ward")
        regions = fcluster(tree, n_regions, "maxclust") - 1
        members = (regions == np.arange(regions.max() + 1)[:, None]).astype(np.float32)
        return PatchGroups(unit(members @ self.features), regions[self.grid])

    @cached_property
    def areas(self) -> np.ndarray:
        """(n_regions,) each one's fraction of the photo."""
        return (np.bincount(self.grid.ravel()) / self.grid.size).astype(np.float32)

    def smoothing(self, temperature: float) -> np.ndarray:
        """(n_regions, n_regions) rows that average over like regions: softmax of cosine /
        temperature, by area.
        """
        weights = np.exp((self.features @ self.features.T - 1) / np.float32(temperature)) * self.areas
        return weights / weights.sum(axis=1, keepdims=True)

    def to_bytes(self) -> bytes:
        """A byte a feature. Each region is stretched to the full range, as its length is known to be 1."""
        peaks = np.maximum(np.abs(self.features).max(axis=1, keepdims=True), 1e-12)
        codes = np.rint(127 * self.features / peaks).astype(np.int8)
        shapes = np.array([*self.grid.shape, *codes.shape], "<u2")
        return shapes.tobytes() + self.grid.astype(np.uint8).tobytes() + codes.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> PatchGroups:
        rows, columns, n_regions, width = np.frombuffer(content, "<u2", 4).tolist()
        grid = np.frombuffer(content, np.uint8, rows * columns, offset=8)
        codes = np.frombuffer(content, np.int8, offset=8 + grid.size)
        return cls(unit(codes.reshape(n_regions, width)), grid.reshape(rows, columns))
