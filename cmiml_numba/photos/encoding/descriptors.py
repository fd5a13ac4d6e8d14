"""Region descriptors that need no network: histograms of gradients and colours, and visual words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.color import rgb2hsv, rgb2lab
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from cmiml_numba.compiled.pixels import direction_cells, window_descriptors
from cmiml_numba.photos.pixels.masks import Members
from cmiml_numba.runtime.threads import blas_threads

# The thresholds between flat, faint, clear and strong gradients, in grey levels per pixel.
_STRENGTHS = (1.0, 3.0, 9.0)
SIFT_STEP, COLOUR_STEP = 3, 2
# A SIFT window with a smaller norm, in grey levels per pixel, is nearly flat and is not fully normalised.
FULL_CONTRAST = 8.0
_BLOCK = 2048


@dataclass(frozen=True)
class FixedBins:
    """The fraction of a region's pixels in each of ``size`` bins."""

    name: str
    size: int
    bins_of: Callable[[np.ndarray], np.ndarray]  # (h, w, 3) -> (h, w)

    def describe(self, photo: np.ndarray, members: Members) -> np.ndarray:
        return members.histograms(self.bins_of(photo), self.size)


def grey_levels(photo: np.ndarray) -> np.ndarray:
    """(h, w) float32 from 0 to 255."""
    return photo @ np.array([0.299, 0.587, 0.114], dtype=np.float32)


def gradient_bins(photo: np.ndarray) -> np.ndarray:
    """Four strengths by four unsigned directions, centred on the axes and the diagonals."""
    grey = grey_levels(photo)
    down, across = ndimage.sobel(grey, 0) / 8, ndimage.sobel(grey, 1) / 8
    direction = np.rint(np.arctan2(down, across) * (4 / np.pi)).astype(np.int64) % 4
    return np.digitize(np.hypot(down, across), _STRENGTHS) * 4 + direction


def colour_bins(photo: np.ndarray) -> np.ndarray:
    """Twelve hues, each pale or vivid, and eight greys for pixels whose hue means little."""
    hue, saturation, value = np.moveaxis(rgb2hsv(photo), -1, 0)
    coloured = np.rint(hue * 12).astype(np.int64) % 12 * 2 + (saturation > 0.4)
    grey = 24 + np.minimum(value * 8, 7).astype(np.int64)
    return np.where((saturation < 0.12) | (value < 0.15), grey, coloured)


GRADIENTS, COLOURS = FixedBins("gradient", 16, gradient_bins), FixedBins("colour", 32, colour_bins)


def dense_sift(photo: np.ndarray, step: int) -> np.ndarray:
    """(ceil(h / step), ceil(w / step), 128): 4 x 4 cells of ``step`` pixels around each square's centre."""
    grey = grey_levels(photo)
    down, across = (ndimage.correlate1d(grey, [-0.5, 0, 0.5], axis) for axis in (0, 1))
    cells = direction_cells(np.hypot(down, across), np.arctan2(down, across), step)
    return window_descriptors(cells, FULL_CONTRAST)


def lab_colours(photo: np.ndarray, step: int) -> np.ndarray:
    """(ceil(h / step), ceil(w / step), 3): each square's first pixel as CIELAB / 100, lightness halved."""
    # Lightness gets less weight than colour, since it depends more on the lighting than on the object.
    return rgb2lab(photo[::step, ::step] / np.float32(255)) * np.array([0.005, 0.01, 0.01], dtype=np.float32)


def nearest_words(descriptors: np.ndarray, codebook: np.ndarray) -> np.ndarray:
    """(...) the row of ``codebook`` (n_words, d) that is nearest to each of ``descriptors`` (..., d)."""
    rows, half_norms = descriptors.reshape(-1, codebook.shape[1]), (codebook**2).sum(axis=1) / 2
    words = np.empty(len(rows), dtype=np.int64)
    for start in range(0, len(rows), _BLOCK):
        closeness = rows[start : start + _BLOCK] @ codebook.T
        closeness -= half_norms
        words[start : start + _BLOCK] = closeness.argmax(axis=1)
    return words.reshape(descriptors.shape[:-1])


def learn_codebook(samples: np.ndarray, n_words: int, seed: int) -> np.ndarray:
    """(at most n_words, d) k-means centres of ``samples`` (n, d); fewer only if fewer samples differ."""
    # Rounding merges samples that float32 distances could not tell apart. Adding 0 merges -0 with 0.
    samples = np.rint(samples * 512) / 512 + 0
    distinct = np.array(list({row.tobytes(): row for row in samples}.values()))
    if len(distinct) <= n_words:
        return distinct
    start = np.random.default_rng(seed).choice(distinct, n_words, replace=False)
    # The order of k-means' sums, and so its result, depends on the number of threads.
    with blas_threads(1), threadpool_limits(1, user_api="openmp"):
        return KMeans(n_words, init=start, n_init=1, max_iter=15).fit(samples).cluster_centers_


@dataclass(frozen=True)
class Words:
    """The fraction of a region's pixels that lie in a square of each of ``size`` words."""

    name: str
    size: int
    local_descriptors: Callable[[np.ndarray, int], np.ndarray]
    step: int
    codebook: np.ndarray | None = None

    def sample(self, photo: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(at most count, d) of the photo's local descriptors."""
        grid = self.local_descriptors(photo, self.step)
        rows = grid.reshape(-1, grid.shape[2])
        return rng.choice(rows, min(count, len(rows)), replace=False)

    def describe(self, photo: np.ndarray, members: Members) -> np.ndarray:
        assert self.codebook is not None
        words = nearest_words(self.local_descriptors(photo, self.step), self.codebook)
        return members.histograms(words, self.size, self.step)


SIFT_WORDS = Words("sift_word", 300, dense_sift, SIFT_STEP)
COLOUR_WORDS = Words("colour_word", 100, lab_colours, COLOUR_STEP)

Descriptor = FixedBins | Words  # one block of a region's features
FEATURES: dict[str, tuple[Descriptor, ...]] = {
    "histograms": (GRADIENTS, COLOURS),
    "sift": (SIFT_WORDS,),
    "words": (SIFT_WORDS, COLOUR_WORDS),
    "dinov2": (),  # pooled from the backbone's patches instead
}
