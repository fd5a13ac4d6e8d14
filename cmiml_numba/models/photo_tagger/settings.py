"""PhotoTagger's constants."""

from __future__ import annotations

from dataclasses import dataclass

from cmiml_numba.images.edges import EdgeSnapping
from cmiml_numba.models.photo_tagger.claims import Claims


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
