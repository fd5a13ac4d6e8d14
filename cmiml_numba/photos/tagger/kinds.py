"""Whether a tag is a thing, such as a boat, or a backdrop, such as water; and whether it is a small thing.

    thingness = its first map's correlation with saliency + its distance from the border + its name's hint

A small thing is seldom a photo's subject, so that says little of it. It shows itself in another way: a map
that is fitted on each photo's single best region stays high on only a few hundredths of the photo.

Tags that name one thing between them, and so must not compete for a photo's regions.

Left to compete, "bengal" would be what "tiger" leaves over, which is the forest. So in a photo that has both,
one tag *follows* the other, and takes the same regions:

- A keyword's parent in the tree follows the keywords below it.
- A tag refines another, and follows it, if it nearly always comes with it, and their names are alike and
  of one kind.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.tagger.regression import Linear, RegionRidge, over_peak
from cmiml_numba.photos.tagger.settings import MapSettings

THING, BACKDROP, UNLOCATED = "thing", "backdrop", "unlocated"
THING_NAMES = "an object", "an animal", "a vehicle"
BACKDROP_NAMES = "a background", "scenery", "a landscape"
# A name is compared with another by what sets each apart from this one.
ANY_NAME = "something"
# Beyond these hints, a name is plainly a thing's or a backdrop's.
SURELY_THING, SURELY_BACKDROP = 0.08, -0.04
_SAME_KIND = 0.08  # the most by which the hints of two names for one thing differ
_NEARLY_ALWAYS, _FEWEST_PHOTOS, _LEAST_COSINE = 0.9, 3, 0.5


class TaggedPhoto(NamedTuple):
    regions: PatchGroups
    tags: np.ndarray  # their indices
    smoothing: np.ndarray  # see ``PatchGroups.smoothing``

    def smoothed(self, functions: Linear, chosen: object = slice(None)) -> np.ndarray:
        """(n_regions, n_chosen) each region's mean score over the regions that are like it."""
        return self.smoothing @ functions.of(self.regions.features, chosen)

    def heights(self, maps: Linear) -> np.ndarray:
        """(n_regions, n_tags) its own tags' smoothed maps, as shares of their peaks."""
        return over_peak(self.smoothed(maps, self.tags))


def fit_saliency(ridge: RegionRidge, tokens: np.ndarray, settings: MapSettings) -> Linear:
    """How well a region agrees with what sets its photo's class token apart. This needs no tags."""
    targets = []
    for photo, token in zip(ridge.photos, tokens - tokens.mean(axis=0), strict=True):
        agreement = photo.features @ token
        agreement -= photo.areas @ agreement
        targets.append(agreement[:, None] / (np.sqrt(photo.areas @ agreement**2) + 1e-6))
    return ridge.fit(ridge.sums(targets, [[0]] * len(targets), 1), settings.first_ridge)


def name_hints(names: np.ndarray, things: np.ndarray, backdrops: np.ndarray) -> np.ndarray:
    """(n_labels,) from -¼ to ¼: where each name's vector lies between the means of the two lists above."""
    thing = things.mean(axis=0)
    backdrop = backdrops.mean(axis=0)
    direction = (thing - backdrop) / max(np.sum((thing - backdrop) ** 2), 1e-9)
    return np.clip((names - (thing + backdrop) / 2) @ direction, -0.5, 0.5) / 2


def mean_thingness(
    photos: Sequence[TaggedPhoto], maps: Linear, saliency: Sequence[np.ndarray], core_level: float
) -> np.ndarray:
    """(n_labels,) the first two terms above, as a mean over each tag's photos; NaN if it has none."""
    totals = np.zeros(len(maps.biases))
    counts = np.zeros(len(maps.biases))
    for photo, salient in zip(photos, saliency, strict=True):
        grid = photo.regions.grid
        totals[photo.tags] += _thingness(photo.heights(maps)[grid], salient[grid, 0], core_level)
        counts[photo.tags] += 1
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _thingness(maps: np.ndarray, saliency: np.ndarray, core_level: float) -> np.ndarray:
    """(n_tags,) for one photo's ``maps`` (rows, columns, n_tags) and ``saliency`` (rows, columns)."""
    centred = (maps - maps.mean(axis=(0, 1))).reshape(saliency.size, -1)
    salient = (saliency - saliency.mean()).ravel()
    lengths = np.linalg.norm(salient) * np.linalg.norm(centred, axis=0)
    correlation = salient @ centred / np.maximum(lengths, 1e-9)
    # Two patches wide, since the outermost may show what is left of a frame, or a lens's dark corners.
    is_border = np.ones(saliency.shape, dtype=bool)
    is_border[2:-2, 2:-2] = False
    core = maps > core_level
    return correlation + 1 - core[is_border].mean(axis=0) / np.maximum(core.mean(axis=(0, 1)), 1e-3)


def small_things(
    ridge: RegionRidge, photos: Sequence[TaggedPhoto], maps: Linear, settings: MapSettings
) -> tuple[np.ndarray, list[np.ndarray]]:
    """(n_labels,) mask of the small things; and for each photo (n_regions, n_tags) where such a tag lies."""
    targets = []
    for photo in photos:
        scores = maps.of(photo.regions.features, photo.tags)
        targets.append((scores == scores.max(axis=0)) / photo.regions.areas[:, None])
    n_labels = len(maps.biases)
    sharp = ridge.fit(ridge.sums(targets, [photo.tags for photo in photos], n_labels), settings.map_ridge)
    places = [photo.heights(sharp) > 0.5 for photo in photos]
    # Small in most of its photos.
    votes = np.zeros(n_labels)
    for photo, place in zip(photos, places, strict=True):
        areas = photo.regions.areas @ place
        # A large backdrop may have one small part that is always its best.
        cores = photo.regions.areas @ (photo.heights(maps) > settings.core_level)
        is_small = (areas > 0) & (areas < settings.small_area) & (cores < settings.largest_small_core)
        votes[photo.tags] += np.where(is_small, 1, -1)
    return votes > 0, places


def followers(
    tags: np.ndarray,
    words: np.ndarray,
    any_name: np.ndarray,
    hints: np.ndarray,
    below: Mapping[int, list[int]],
) -> np.ndarray:
    """(n_labels, n_labels) mask of whether the row's tag follows the column's, directly or through others.

    ``words`` (n_labels, d) are the names' vectors, and ``any_name`` is that of ``ANY_NAME``.
    ``hints`` are as from :func:`name_hints`.
    """
    present = tags[:: len(tags) // 20_000 + 1].astype(np.float32)
    together = present.T @ present
    counts = together.diagonal()
    distinctive = unit(words - np.outer(words @ any_name, any_name))
    # Of two tags that always come together, the later follows.
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    follows = together >= np.maximum(_NEARLY_ALWAYS * counts, _FEWEST_PHOTOS)[:, None]
    follows &= (distinctive @ distinctive.T >= _LEAST_COSINE) & (rank[:, None] > rank)
    # Names that only occur together are alike too, as "boat" and "water" are.
    follows &= np.abs(hints[:, None] - hints) < _SAME_KIND
    parents = list(below)
    follows[:, parents] = follows[parents] = False
    for parent, children in below.items():
        follows[parent, children] = True
    steps = shortest_path(follows, unweighted=True)
    return np.isfinite(steps) & (steps > 0)
