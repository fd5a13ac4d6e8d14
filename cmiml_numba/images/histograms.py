"""Region descriptors that need no training: 16 gradient bins and 32 colour bins."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from skimage.color import rgb2hsv

GRADIENT_BINS, COLOUR_BINS = 16, 32
HISTOGRAM_NAMES = [f"gradient_{k}" for k in range(GRADIENT_BINS)] + [
    f"colour_{k}" for k in range(COLOUR_BINS)
]

# Grey-level change per pixel that parts flat, faint, clear and strong gradients.
_STRENGTHS = (1.0, 3.0, 9.0)


def region_histograms(photo: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """(n_regions, 48) for an RGB photo (h, w, 3) and its regions (h, w), numbered from 0; -1 is none."""
    return np.hstack(
        [
            pooled_counts(_gradient_bins(photo), regions, GRADIENT_BINS),
            pooled_counts(_colour_bins(photo), regions, COLOUR_BINS),
        ]
    )


def pooled_counts(bins: np.ndarray, regions: np.ndarray, n_bins: int) -> np.ndarray:
    """(n_regions, n_bins) the share of each region's pixels that fall in each bin."""
    inside = regions >= 0
    cells = regions[inside].astype(np.int64) * n_bins + bins[inside]
    counts = np.bincount(cells, minlength=(int(regions.max()) + 1) * n_bins).reshape(-1, n_bins)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _gradient_bins(photo: np.ndarray) -> np.ndarray:
    """Four strengths by four unsigned directions, centred on the axes and the diagonals."""
    grey = photo @ np.array([0.299, 0.587, 0.114], dtype=np.float32)
    down, across = ndimage.sobel(grey, 0) / 8, ndimage.sobel(grey, 1) / 8
    direction = np.rint(np.arctan2(down, across) * (4 / np.pi)).astype(np.int64) % 4
    return np.digitize(np.hypot(down, across), _STRENGTHS) * 4 + direction


def _colour_bins(photo: np.ndarray) -> np.ndarray:
    """Twelve hues, each pale or vivid, and eight greys for pixels whose hue means little."""
    hue, saturation, value = np.moveaxis(rgb2hsv(photo), -1, 0)
    coloured = np.rint(hue * 12).astype(np.int64) % 12 * 2 + (saturation > 0.4)
    grey = 24 + np.minimum(value * 8, 7).astype(np.int64)
    return np.where((saturation < 0.12) | (value < 0.15), grey, coloured)
