"""What PhotoTagger needs to tag new photos and to draw their maps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from cmiml_numba.kernels.distances import unit
from cmiml_numba.photos.encoding.backbone import Backbone
from cmiml_numba.photos.encoding.index import PhotoIndex
from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.encoding.photo_tasks import Photo, Settings
from cmiml_numba.photos.pixels.frames import picture_area
from cmiml_numba.photos.pixels.maps import PhotoMaps, piece_boxes
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.photos.tagger import mixing
from cmiml_numba.photos.tagger.kinds import THING, UNLOCATED
from cmiml_numba.photos.tagger.regression import Linear, over_peak
from cmiml_numba.photos.tagger.settings import Reading
from cmiml_numba.photos.tagger.whole_photos import PhotoSpace
from cmiml_numba.photos.tagger.witnesses import witness_scores
from cmiml_numba.runtime.threads import blas_threads, map_on_threads
from cmiml_numba.state.fields import MAY_BE_ABSENT

Result = TypeVar("Result")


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

    def logits(self, index: PhotoIndex, rows: Sequence[int]) -> np.ndarray:
        """(n_rows, n_labels) the log odds of each tag."""
        assert self.space is not None and self.names is not None
        joint = index.joint_vectors(rows).astype(np.float64)
        # In float64, so that a photo's answer does not depend on the others in its block.
        by_whole = self.whole.of(self.space.features(index.summaries(rows), joint, np.float64))
        temperature = self.reading.witness_temperature
        by_witness = [
            witness_scores(own, self.maps, self.on_witnesses, temperature) for own in index.regions(rows)
        ]
        return mixing.mixed(
            mixing.sources(by_whole, np.array(by_witness), self.names.of(joint)), self.mix, self.biases
        )

    def unindexed_logits(self, photo: FinePhoto) -> np.ndarray:
        """(n_labels,) for a model of release 0.2.0, whose five sources of evidence all came from
        the full grid.
        """
        features = photo.patches.features
        scores = self.maps.of(features)
        shares_won = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
        evidence = [
            np.sort(scores, axis=0)[-self.reading.n_best_patches :, :-1].mean(axis=0),
            scores[:, :-1].mean(axis=0),
            np.sqrt(shares_won[:-1]),
            witness_scores(photo.patches, self.maps, self.on_witnesses, self.reading.witness_temperature),
            self.whole.of(np.r_[photo.token, features.mean(axis=0)]),
        ]
        return self.mix @ np.array(evidence) + self.biases

    def locate(
        self, photo: FinePhoto, tags: np.ndarray, probabilities: np.ndarray, label_names: list[str]
    ) -> PhotoMaps:
        """The maps of these ``tags``, whose ``probabilities`` (n_labels,) weigh their boxes' scores.

        A frame belongs to no tag.
        """
        kinds = np.array(self.kinds)[tags]
        maps = np.zeros((len(tags), *photo.pixels.shape[:2]), dtype=np.float32)
        if (has_map := kinds != UNLOCATED).any():
            maps[has_map, *photo.area] = self._maps(photo, tags[has_map], kinds[has_map] == THING)
        boxes = [
            (*box[:5], box[5] * float(probabilities[tag]))
            for tag, own in zip(tags, maps, strict=True)
            for box in piece_boxes(int(tag), own)
        ]
        return PhotoMaps(photo.shape, label_names, tags, maps, boxes=boxes)

    def _maps(self, photo: FinePhoto, tags: np.ndarray, is_thing: np.ndarray) -> np.ndarray:
        """(n_tags, h, w) probabilities on the photo's picture area."""
        reading = self.reading
        picture = photo.pixels[photo.area]
        own = self.maps.of(photo.patches.features, [*tags, -1])
        smoothed = photo.patches.smoothing(reading.temperature) @ own
        by_patch = reading.own_weight * own + (1 - reading.own_weight) * smoothed
        planes = reading.edges.apply(by_patch[photo.patches.grid].transpose(2, 0, 1), picture)
        by_pixel = planes.reshape(len(planes), -1).T
        bar = reading.claims.bar(by_pixel[:, -1:], self.untagged_share)
        margins = reading.claims.margins(over_peak(by_pixel[:, :-1]), is_thing, bar)
        return expit(reading.steepness * margins).T.reshape(-1, *picture.shape[:2])


class FinePhoto(NamedTuple):
    position: int
    pixels: np.ndarray  # (h, w, 3) the scaled photo
    shape: tuple[int, int]  # of the upright photo before scaling
    area: tuple[slice, slice]  # of the pixels, which the patches cover
    patches: PatchGroups
    token: np.ndarray


def map_fine_photos(
    task: Callable[[FinePhoto], Result],
    photos: Sequence[Any],
    backbone: Backbone,
    max_side: int,
    trims_frames: bool,
    n_jobs: int | None,
) -> Iterator[Result]:
    """``task`` of each photo in order, lazily, with only a batch of them in memory."""
    settings = Settings("grid", 1, max_side)  # Nothing is cut into regions, so only the size matters.

    def decoded(position: int) -> tuple[np.ndarray, tuple[int, int]]:
        return Photo(split_pair(photos[position])[0], position, settings).decoded()

    step = backbone.batch_size
    for start in range(0, len(photos), step):
        positions = range(start, min(start + step, len(photos)))
        pixels, shapes = zip(*map_on_threads(decoded, positions, n_jobs), strict=True)
        areas = [picture_area(own) if trims_frames else (slice(None), slice(None)) for own in pixels]
        pictures = [Photo(own[area], 0, settings) for own, area in zip(pixels, areas, strict=True)]
        batch = []
        for k, patches in enumerate(backbone.patches(pictures)):
            grid = PatchGroups.of_each_patch(patches.grid)
            batch.append(
                FinePhoto(positions[k], pixels[k], shapes[k], areas[k], grid, unit(patches.class_token))
            )
        # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
        with blas_threads(1):
            results = list(map_on_threads(task, batch, n_jobs))
        yield from results
