"""What PhotoTagger needs to tag new photos and to draw their maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy.special import expit

from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.encoding.index import PhotoIndex
from cmiml_numba.photos.encoding.network import Backbone
from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.encoding.photo_tasks import Photo, Settings, patches_of
from cmiml_numba.photos.pixels.frames import picture_area
from cmiml_numba.photos.pixels.maps import PhotoMaps, piece_boxes
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.photos.tagger import mixing
from cmiml_numba.photos.tagger.kinds import THING, UNLOCATED
from cmiml_numba.photos.tagger.objects import ObjectModel
from cmiml_numba.photos.tagger.regression import Linear, over_peak
from cmiml_numba.photos.tagger.settings import Reading
from cmiml_numba.photos.tagger.whole_photos import PhotoSpace
from cmiml_numba.photos.tagger.witnesses import witness_scores
from cmiml_numba.state.fields import MAY_BE_ABSENT


@dataclass(frozen=True, eq=False)
class PhotoPredictor:
    backbone: str
    reading: Reading
    maps: Linear  # on a region: one function for each tag, then one for "none of the tags"
    on_witnesses: Linear  # one function for each tag, on its own witness
    whole: Linear  # one function for each tag, on the features of ``space``
    kinds: list[str]
    untagged_share: float  # of the training photos' area
    mix: np.ndarray  # (n_labels, n_sources)
    biases: np.ndarray  # (n_labels,)
    backbone_version: str | None = None
    backbone_dtype: str = "float32"
    # A model of release 0.2.0 has none of these, and uses no index: see ``unindexed_logits``.
    space: Annotated[PhotoSpace | None, MAY_BE_ABSENT] = None
    names: Annotated[Linear | None, MAY_BE_ABSENT] = None  # one function for each tag, on the joint vector
    joint_model: Annotated[str | None, MAY_BE_ABSENT] = None  # None for the quick setting
    joint_version: Annotated[str | None, MAY_BE_ABSENT] = None
    # None if it is quick, or of an earlier release.
    objects: Annotated[ObjectModel | None, MAY_BE_ABSENT] = None

    def logits(self, index: PhotoIndex, rows: Sequence[int]) -> np.ndarray:
        """(n_rows, n_labels) the log odds of each tag."""
        assert self.space is not None and self.names is not None
        joint = index.joint_vectors(rows).astype(np.float64)
        # In float64, so that a photo's answer does not depend on the others in its block.
        by_whole = self.whole.of(self.space.features(index.summaries(rows), joint, np.float64))
        temperature = self.reading.witness_temperature
        by_witness = [
            witness_scores(regions, self.maps, self.on_witnesses, temperature)
            for regions in index.regions(rows)
        ]
        return mixing.mixed(
            mixing.sources(by_whole, np.array(by_witness), self.names.of(joint)), self.mix, self.biases
        )

    def unindexed_logits(self, photo: FinePhoto) -> np.ndarray:
        """(n_labels,) for a model of release 0.2.0, whose five sources of evidence all came from
        the full grid.
        """
        patches, token = photo.described()
        features = patches.features
        scores = self.maps.of(features)
        shares_won = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
        evidence = [
            np.sort(scores, axis=0)[-self.reading.n_best_patches :, :-1].mean(axis=0),
            scores[:, :-1].mean(axis=0),
            np.sqrt(shares_won[:-1]),
            witness_scores(patches, self.maps, self.on_witnesses, self.reading.witness_temperature),
            self.whole.of(np.r_[token, features.mean(axis=0)]),
        ]
        return self.mix @ np.array(evidence) + self.biases

    def locate(
        self, photo: FinePhoto, tags: np.ndarray, probabilities: np.ndarray, label_names: list[str]
    ) -> PhotoMaps:
        """From the maps alone. The ``probabilities`` (n_labels,) weigh the boxes' scores."""
        maps = self.maps_of(photo, tags)
        boxes = [
            (*box[:5], box[5] * float(probabilities[tag]))
            for tag, tag_map in zip(tags, maps, strict=True)
            for box in piece_boxes(int(tag), tag_map)
        ]
        return PhotoMaps(photo.shape, label_names, tags, maps, boxes=boxes)

    def maps_of(self, photo: FinePhoto, tags: np.ndarray) -> np.ndarray:
        """(n_tags, h, w) probabilities. A frame belongs to no tag."""
        kinds = np.array(self.kinds)[tags]
        maps = np.zeros((len(tags), *photo.pixels.shape[:2]), dtype=np.float32)
        if (has_map := kinds != UNLOCATED).any():
            maps[has_map, *photo.area] = self._maps(photo, tags[has_map], kinds[has_map] == THING)
        return maps

    def _maps(self, photo: FinePhoto, tags: np.ndarray, is_thing: np.ndarray) -> np.ndarray:
        """(n_tags, h, w) probabilities on the photo's picture area."""
        reading = self.reading
        picture = photo.pixels[photo.area]
        patches, _ = photo.described()
        unsmoothed = self.maps.of(patches.features, [*tags, -1])
        smoothed = patches.smoothing(reading.temperature) @ unsmoothed
        by_patch = reading.own_weight * unsmoothed + (1 - reading.own_weight) * smoothed
        planes = reading.edges.apply(by_patch[patches.grid].transpose(2, 0, 1), picture)
        by_pixel = planes.reshape(len(planes), -1).T
        bar = reading.claims.bar(by_pixel[:, -1:], self.untagged_share)
        margins = reading.claims.margins(over_peak(by_pixel[:, :-1]), is_thing, bar)
        return expit(reading.steepness * margins).T.reshape(-1, *picture.shape[:2])


@dataclass
class FinePhoto:
    """A photo whose full grid of patches is worked out only if a map needs it."""

    entry: Any
    position: int
    backbone: Backbone
    max_side: int
    trims_frames: bool

    def __post_init__(self) -> None:
        self._settings = Settings("grid", 1, self.max_side)  # Nothing is cut into regions.
        # The scaled pixels (h, w, 3), and the size of the upright photo before scaling.
        self.pixels, self.shape = Photo(split_pair(self.entry)[0], self.position, self._settings).decoded()
        self.area = picture_area(self.pixels) if self.trims_frames else (slice(None), slice(None))
        self._described: tuple[PatchGroups, np.ndarray] | None = None

    def described(self) -> tuple[PatchGroups, np.ndarray]:
        """The patches, which cover the ``area``; and the class token."""
        if self._described is None:
            [patches] = patches_of([Photo(self.pixels[self.area], 0, self._settings)], self.backbone)
            self._described = PatchGroups.of_each_patch(patches.grid), unit(patches.class_token)
        return self._described
