"""From maps on a coarse grid of patches to maps on pixels that follow the photo's edges."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image
from skimage.color import rgb2lab

from cmiml_numba.compiled.pixels import neighbour_distances, weighted_neighbours


@dataclass(frozen=True)
class EdgeSnapping:
    """Each round replaces a pixel by a mean of its neighbours, weighted by their likeness in colour."""

    reaches: tuple[int, ...] = (1, 2, 4, 8)  # of the neighbours, in pixels
    n_rounds: int = 6
    # A neighbour weighs 1/e when its squared colour distance is this fraction of the mean one of the pixel's
    # neighbours, plus the next number, in squared CIELAB units. So texture does not count as an edge.
    relative_width: float = 0.3
    least_width: float = 4.0

    def shifts(self) -> np.ndarray:
        """(n_shifts, 2) down and across."""
        directions = [step for step in product((-1, 0, 1), repeat=2) if step != (0, 0)]
        return np.vstack([reach * np.array(directions, dtype=np.int64) for reach in self.reaches])

    def apply(self, maps: np.ndarray, photo: np.ndarray) -> np.ndarray:
        """(n_maps, h, w) float32 from ``maps`` (n_maps, rows, columns) over the ``photo`` (h, w, 3)."""
        shifts, margin = self.shifts(), max(self.reaches)

        def padded(planes: np.ndarray) -> np.ndarray:
            planes = np.ascontiguousarray(planes, dtype=np.float32)
            return np.pad(planes, ((0, 0), (margin, margin), (margin, margin)), mode="edge")

        weights = neighbour_distances(
            padded(rgb2lab(photo / np.float32(255)).transpose(2, 0, 1)), shifts, margin
        )
        widths = self.relative_width * weights.mean(axis=0) + self.least_width
        # Measured from the likest neighbour, so that a pixel unlike all of them still has weights.
        weights -= weights.min(axis=0)
        weights /= -widths
        np.exp(np.maximum(weights, -30, out=weights), out=weights)
        weights /= weights.sum(axis=0)
        size = photo.shape[1], photo.shape[0]
        images = (Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32)) for plane in maps)
        maps = np.array([image.resize(size, Image.Resampling.BILINEAR) for image in images])
        for _ in range(self.n_rounds):
            maps = weighted_neighbours(padded(maps), weights, shifts, margin)
        return maps
