"""A photo's patches as a few regions of like ones, which is all that the index keeps of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

N_REGIONS = 80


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
        """(n_regions,) each one's share of the photo."""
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


def unit(vectors: np.ndarray) -> np.ndarray:
    """In float32, with length 1 along the last axis."""
    vectors = vectors.astype(np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    vectors /= np.maximum(lengths, 1e-12)[..., None]
    return vectors
