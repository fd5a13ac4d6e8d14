"""Cutting a photo (h, w, 3) into a map (h, w) of regions numbered from 0.

Superpixels come from SLIC: k-means on the pixels' places and colours. They are joined into regions by
normalised cuts (Shi and Malik, 2000), or by the likeness of a network's patch features.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, squareform
from skimage.color import rgb2lab
from skimage.util import regular_grid
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from cmiml_numba.compiled.pixels import add_pixels, assign_pixels, number_pieces
from cmiml_numba.photos.encoding.descriptors import GRADIENTS
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.photos.pixels.masks import members_of, renumbered

SUPERPIXELS = 300
# The graph of superpixels is dense, so its memory grows as the square of this.
MOST_NCUT_REGIONS = 500

N_ROUNDS = 5  # of SLIC
# The sizes of a superpixel, against their mean.
SMALLEST, LARGEST = 0.25, 3

# Normalised cuts: the weights of lightness and of texture, against CIELAB's a and b.
LIGHTNESS, TEXTURE = 0.5, 20.0
# The affinity is exp(-difference / scale). The scale is this fraction of the mean difference of neighbours.
SHARPNESS = 0.2
# The spatial range of the affinity between any two superpixels, as a fraction of the photo's size.
# That size is √(h w), or a quarter of the longer side if this is more.
REACH = 0.5

PATCH_SUPERPIXELS, COMPACTNESS = 1000, 20  # of regions that follow patch features
# The weight of one CIELAB unit, against patch features of length 1.
COLOUR = 0.012
# The distances between superpixels are dense, so their memory grows as the square of this.
MOST_REGIONS = 500


def grid_regions(photo: np.ndarray, n_regions: int) -> np.ndarray:
    """``n_regions`` boxes of about equal area, in round(√n_regions) rows. A tiny photo may get fewer."""
    height, width = photo.shape[:2]
    n_rows = round(n_regions**0.5)
    starts = np.arange(n_rows + 1) * n_regions // n_rows
    row = np.searchsorted(starts, (np.arange(height) + 0.5) * n_regions / height, side="right") - 1
    return renumbered(starts[row, None] + np.diff(starts)[row, None] * np.arange(width) // width)


def slic_regions(photo: np.ndarray, n_regions: int) -> np.ndarray:
    """About ``n_regions`` compact, connected regions."""
    return superpixels_of(rgb2lab(photo / np.float32(255)), n_regions, compactness=20)


def ncut_regions(photo: np.ndarray, n_regions: int) -> np.ndarray:
    """``n_regions`` groups of superpixels, by normalised cuts. A tiny photo may get fewer."""
    if n_regions > MOST_NCUT_REGIONS:
        raise ValueError(
            f'n_regions is {n_regions}, but "ncut" makes at most {MOST_NCUT_REGIONS}: use "slic"'
        )
    lab = rgb2lab(photo / np.float32(255))
    superpixels = superpixels_of(lab, max(SUPERPIXELS, 4 * n_regions), compactness=12)
    return cut_superpixels(photo, lab, superpixels, n_regions)[superpixels]


SEGMENTATIONS = {"ncut": ncut_regions, "slic": slic_regions, "grid": grid_regions}


def superpixels_of(lab: np.ndarray, count: int, compactness: float) -> np.ndarray:
    """(h, w) about ``count`` connected regions of a float32 CIELAB photo (h, w, 3), numbered from 0.

    One step of the starting grid weighs as much as ``compactness`` CIELAB units.
    """
    shape, spread = lab.shape[:2], np.ptp(lab)
    planes = np.ascontiguousarray(lab.transpose(2, 0, 1)) - lab.min()
    planes /= spread or 1
    planes *= 1 / (compactness / max(float(spread), 1.0))
    starts = _grid(shape, count)
    rows, columns = np.meshgrid(
        *(np.arange(size)[axis] for size, axis in zip(shape, starts, strict=True)), indexing="ij"
    )
    centres = np.zeros((rows.size, 5), np.float32)
    centres[:, 0], centres[:, 1] = rows.ravel(), columns.ravel()
    weight = np.float32(1 / max(axis.step or 1 for axis in starts) ** 2)
    reach = np.array([2 * (axis.step or 1) for axis in _grid(shape, len(centres))], np.float32)
    nearest = np.zeros(shape, np.int32)
    for _ in range(N_ROUNDS):
        assign_pixels(planes, centres, reach, weight, nearest, np.full(shape, np.inf, np.float32))
        sums = np.zeros((len(centres), 6), np.float32)
        add_pixels(planes, nearest, sums)
        with np.errstate(invalid="ignore"):  # A centre without pixels drops out.
            centres = sums[:, :5] / sums[:, 5:]
    size = nearest.size / len(centres)
    pieces, most = np.full(shape, -1, np.int32), int(LARGEST * size)
    number_pieces(nearest, int(SMALLEST * size), most, pieces, np.empty((most, 2), np.int64))
    return pieces


def _grid(shape: tuple[int, ...], count: int) -> tuple[slice, ...]:
    return tuple(regular_grid((1, *shape), count)[1:])


def cut_superpixels(
    photo: np.ndarray, lab: np.ndarray, superpixels: np.ndarray, n_regions: int
) -> np.ndarray:
    """(n_superpixels,) the region of each superpixel. A region need not be connected."""
    count = int(superpixels.max()) + 1
    if count <= n_regions:
        return np.arange(count, dtype=np.int32)
    return normalised_cut(affinities(photo, lab, superpixels), n_regions)


def normalised_cut(W: np.ndarray, n_groups: int) -> np.ndarray:
    """(n,) groups of the nodes of the graph ``W`` (n, n).

    The leading eigenvectors of D^-½ W D^-½ solve the relaxed problem. Ward's method groups their
    normalised rows, which unlike k-means needs no random start.
    """
    scale = W.sum(axis=1) ** -0.5
    # The solvers for a subset of eigenvectors can fail on the repeated eigenvalues of a drawing.
    vectors = eigh(W * scale * scale[:, None], driver="evd")[1][:, -n_groups:]
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return renumbered(fcluster(ward(vectors), n_groups, "maxclust"))


def affinities(photo: np.ndarray, lab: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
    """(n, n) likeness in colour and texture, times closeness.

    Half of all closeness lies in shared borders. The other half fades with distance, and joins the parts
    of a background that an object divides.
    """
    members = members_of(superpixels, superpixels.shape)
    areas = np.bincount(members.regions)

    def means(*planes: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(members.regions, plane.ravel()) / areas for plane in planes], axis=1)

    colours = means(lab[..., 0] * LIGHTNESS, lab[..., 1], lab[..., 2])
    looks = np.hstack([colours, TEXTURE * np.sqrt(GRADIENTS.describe(photo, members))])
    places = means(members.rows, members.columns) / max(superpixels.size**0.5, max(superpixels.shape) / 4)
    nearness = np.exp(-cdist(places, places, "sqeuclidean") / REACH**2) * np.outer(areas, areas)
    np.fill_diagonal(nearness, 0)
    borders, differences = shared_borders(superpixels), cdist(looks, looks)
    borders = borders / borders.sum()
    # The lower bounds avoid a division by zero on a flat photo, and keep the graph connected.
    width = max(SHARPNESS * (differences * borders).sum(), 0.1)
    return np.exp(-differences / width) * (borders + nearness / nearness.sum()) + 1e-14


def shared_borders(superpixels: np.ndarray) -> np.ndarray:
    """(n, n) the length in pixels of the border between each two superpixels."""
    count = int(superpixels.max()) + 1
    first = np.concatenate([superpixels[:-1].ravel(), superpixels[:, :-1].ravel()]).astype(np.int64)
    second = np.concatenate([superpixels[1:].ravel(), superpixels[:, 1:].ravel()])
    lengths = np.bincount((first * count + second)[first != second], minlength=count**2).reshape(count, count)
    return lengths + lengths.T


def patch_regions(photo: np.ndarray, patches: Patches, n_regions: int) -> np.ndarray:
    """(h, w) ``n_regions`` groups of superpixels, which need not be connected. A tiny photo may get fewer."""
    if n_regions > MOST_REGIONS:
        raise ValueError(f'n_regions is {n_regions}, but "patches" makes at most {MOST_REGIONS}: use "slic"')
    lab = rgb2lab(photo / np.float32(255))
    superpixels = superpixels_of(lab, max(PATCH_SUPERPIXELS, 4 * n_regions), COMPACTNESS)
    if superpixels.max() < n_regions:
        return superpixels
    members = members_of(superpixels, superpixels.shape)
    sums = np.stack([np.bincount(members.regions, plane) for plane in lab.reshape(-1, 3).T], axis=1)
    colours = sums / np.bincount(members.regions)[:, None]
    looks = np.hstack([normalize(patches.means(members, superpixels.shape)), COLOUR * colours])
    # One matrix product gives the distances several times faster than ward's own loop.
    tree = ward(squareform(euclidean_distances(looks), checks=False))
    return renumbered(fcluster(tree, n_regions, "maxclust"))[superpixels]
