"""The outlines of a slide's tagged patches as GeoJSON, in the form that QuPath imports as annotations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from cmiml_numba.pages.rings import parts_of

_COLOURS = (200, 0, 0), (0, 110, 200), (0, 150, 60), (230, 140, 0), (140, 60, 180), (0, 160, 160)
# A smaller step counts patches and not pixels.
_SMALLEST_PATCH = 16
_REGULAR_SHARE = 0.9


def grid_step(coordinates: np.ndarray) -> float | None:
    """The patches' side in pixels, if they lie side by side on a grid."""
    points = np.unique(coordinates, axis=0).astype(float)
    if len(points) < 4:
        return None
    steps = KDTree(points).query(points[:: len(points) // 1000 + 1], [2], p=np.inf)[0]
    step = float(np.median(steps))
    return step if step >= _SMALLEST_PATCH and np.mean(steps == step) >= _REGULAR_SHARE else None


def feature_collection(
    coordinates: np.ndarray, side: float, probabilities: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """One polygon for each connected area of patches that likely have a tag.

    ``coordinates`` (n_patches, 2) are the top left corners, and ``probabilities`` is (n_patches, n_labels).
    """
    features = []
    for tag, name in enumerate(names):
        kind = {"name": name, "color": _COLOURS[tag % len(_COLOURS)]}
        features += [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": rings},
                "properties": {"objectType": "annotation", "classification": kind},
            }
            for rings in polygons(coordinates[probabilities[:, tag] > 0.5], side)
        ]
    return {"type": "FeatureCollection", "features": features}


def polygons(corners: np.ndarray, side: float) -> Iterator[list[list[list[float]]]]:
    """The union of squares: for each of its parts the outer ring, and then those of the holes."""
    if not len(corners):
        return
    # Only the lines on which some square begins or ends matter, so they make the grid.
    xs, ys = (np.unique([starts, starts + side]) for starts in corners.T)
    filled = np.zeros((len(ys), len(xs)), dtype=bool)
    lefts, rights = np.searchsorted(xs, [corners[:, 0], corners[:, 0] + side])
    tops, bottoms = np.searchsorted(ys, [corners[:, 1], corners[:, 1] + side])
    for top, bottom, left, right in zip(tops, bottoms, lefts, rights, strict=True):
        filled[top:bottom, left:right] = True
    for rings in parts_of(filled):
        yield [[[xs[x].item(), ys[y].item()] for x, y in ring] for ring in rings]
