"""PhotoTagger's constants, and the rule by which a photo's tags claim each place."""

from dataclasses import dataclass

import numpy as np

from cmiml_numba.photos.pixels.edges import EdgeSnapping


@dataclass(frozen=True)
class Claims:
    """A tag claims a place where its map, as a share of its peak in the photo, passes three tests.

    It must pass the bar that "none of the tags" sets there. It must beat every tag of the other kind, so that
    a backdrop never lies on a thing. And it must come near the best tag of its own kind, which lets two names
    of one thing overlap.
    """

    near: float = 0.88  # of the best tag of its kind
    # The bar is this, times the score of "none" and the collection's untagged share, between the bounds
    # below.
    none_weight: float = 3.0
    highest_bar: float = 0.7
    lowest_bar: float = 0.02
    lowest_lone_bar: float = 0.2  # for a thing with no backdrop to bound it

    def bar(self, none: np.ndarray, untagged_share: float) -> np.ndarray:
        """The height that a map must pass, from the regression's scores for "none of the tags"."""
        return np.clip(self.none_weight * untagged_share * none, self.lowest_bar, self.highest_bar)

    def margins(self, maps: np.ndarray, is_thing: np.ndarray, bar: np.ndarray | float) -> np.ndarray:
        """(..., n_tags) by how much each tag's ``maps`` pass, or fail if negative. ``bar`` is (..., 1)."""
        things = maps.max(axis=-1, keepdims=True, where=is_thing, initial=0)
        backdrops = maps.max(axis=-1, keepdims=True, where=~is_thing, initial=0)
        if is_thing.all():
            bar = np.maximum(bar, self.lowest_lone_bar)
        of_things, of_backdrops = (
            np.maximum(self.near * things, backdrops),
            np.maximum(self.near * backdrops, things),
        )
        return maps - np.maximum(bar, np.where(is_thing, of_things, of_backdrops))


@dataclass(frozen=True)
class Reading:
    """How patches become maps and evidence. A model keeps these, since they shape its answers."""

    max_side: int = 320  # of the photo that the network sees and the masks are refined on
    temperature: float = 0.1  # of the softmax over a photo's similar patches
    own_weight: float = 0.3  # of a patch's own score beside that mean, in the final maps
    n_best_patches: int = 5  # whose mean score is evidence for a tag, in a model of release 0.2.0
    witness_temperature: float = 0.02  # of the softmax over a map's scores
    steepness: float = 15.0  # of the log odds, per unit of a claim's margin
    claims: Claims = Claims()
    edges: EdgeSnapping = EdgeSnapping()


@dataclass(frozen=True)
class MapSettings:
    reading: Reading = Reading()

    # Ridge penalties, as multiples of the features' mean variance.
    first_ridge: float = 1.0
    map_ridge: float = 0.3
    objectness_ridge: float = 10.0
    # The first maps are of what a tag adds to the tags that come with it. This ridge on the tags'
    # correlations keeps two names of one thing from cancelling.
    tag_ridge: float = 0.3

    least_thingness: float = 0.05
    core_level: float = 0.8  # of the peak: the part of a first map whose distance from the border counts
    first_bar: float = 0.65
    first_none_level: float = 0.35  # a patch starts as "none" where every map is below this
    none_level: float = 0.7  # and later, below this share of the bar
    objectness_power: float = 0.6  # after the first round, where it is 1
    # Objectness is learned from the other things' photos. With this many of them, it counts as much as
    # saliency.
    saliency_photos: float = 15.0
    small_area: float = 0.05  # of a photo: the most that a small thing covers,
    largest_small_core: float = 0.15  # and that the core of its blurrier first map does
    n_rounds: int = 2
    n_folds: int = 10
