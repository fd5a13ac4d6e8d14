"""Where a photo's tags lie: a box and an outline for each object of a thing, and a map for the others.

A thing that the detector does not see keeps its map, if the photo is likely to have it. If it is not likely,
the tag is not found.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit

from cmiml_numba.photos.encoding.detector import Detector
from cmiml_numba.photos.encoding.index import PhotoIndex
from cmiml_numba.photos.encoding.segmenter import Segmenter
from cmiml_numba.photos.pixels.frames import picture_area
from cmiml_numba.photos.pixels.maps import MapsOnDemand, PhotoMaps, piece_boxes
from cmiml_numba.photos.tagger.objects import FOUND, ObjectModel, Scene, are_another_s, separate_objects
from cmiml_numba.photos.tagger.predictor import FinePhoto, PhotoPredictor

# Below these probabilities, a thing that is not seen and a backdrop are not found.
_UNLIKELY_THING, _UNLIKELY_BACKDROP = 0.1, 0.02
_LEAST_SCORE = 0.03  # of a likely thing's best box


class ObjectLocator:
    def __init__(self, predictor: PhotoPredictor, parents: np.ndarray, place: Any, device: str) -> None:
        """``parents`` are as in ``TagRules``, and ``place`` is where the detector lies now."""
        assert predictor.objects is not None
        self.predictor, self.model = predictor, predictor.objects
        self.parents = parents
        self._place = place
        self._running = predictor.backbone_dtype, device

    @cached_property
    def detector(self) -> Detector:
        return Detector.named(self._place, self.model.detector_version, *self._running)

    @cached_property
    def _any_object(self) -> np.ndarray:
        return self.detector.any_object()

    def scene(self, photo: Any, pixels: np.ndarray, index: PhotoIndex, row: int) -> Scene:
        """For the ``photo`` at this ``row`` of the index, with its scaled ``pixels``."""
        proposals = self.detector.proposals(photo, index.signatures[row].key)
        [regions] = index.regions([row])
        smoothing = regions.smoothing(self.predictor.reading.temperature)
        maps = smoothing @ self.predictor.maps.of(regions.features)
        rows, columns = picture_area(pixels)
        height, width = pixels.shape[:2]
        area = np.array(
            [columns.start / width, rows.start / height, columns.stop / width, rows.stop / height]
        )
        return Scene(proposals, proposals.scores(self._any_object).max(axis=1), maps[regions.grid], area)

    def taught(self, examples: Mapping[int, Sequence[Scene]]) -> ObjectModel:
        model = self.model.taught_by(examples, self.detector.words(self.model.phrases))
        return replace(model, detector_version=self.detector.source.version)

    def locate(
        self, photo: FinePhoto, index: PhotoIndex, tags: np.ndarray, chances: np.ndarray, names: list[str]
    ) -> PhotoMaps:
        """``chances`` (n_labels,) are that the photo has each tag, whether or not it was given."""
        things = tags[self.model.is_object[tags]]
        owners, corners, scores = self._objects(photo, index, things, chances)
        least = np.where(self.model.is_object[tags], _UNLIKELY_THING, _UNLIKELY_BACKDROP)
        is_outlined = np.isin(tags, owners)
        is_mapped = ~is_outlined & (chances[tags] >= least)

        maps = np.zeros((len(tags), *photo.pixels.shape[:2]), np.float32)
        if is_mapped.any():
            maps[is_mapped] = self.predictor.maps_of(photo, tags[is_mapped])

        sides = corners * np.tile(photo.pixels.shape[1::-1], 2)
        sides[:, 2:] -= sides[:, :2]
        weighted = scores * np.sqrt(chances[owners])
        boxes: list[Any] = np.column_stack([owners, sides, weighted]).tolist()
        for tag, tag_map in zip(tags[is_mapped], maps[is_mapped], strict=True):
            # A thing's piece of map is a last resort, and ranks below the objects of other photos.
            weight = chances[tag] * (_LEAST_SCORE if self.model.is_object[tag] else 1)
            boxes += [(*box[:5], box[5] * float(weight)) for box in piece_boxes(int(tag), tag_map)]

        def draw() -> tuple[np.ndarray, np.ndarray]:
            outlines = self._outlines(photo, index, corners)
            drawn = maps * (1 - outlines.max(axis=0, initial=0))
            for position in np.flatnonzero(is_outlined):
                drawn[position] = outlines[owners == tags[position]].max(axis=0)
            return drawn, outlines

        def divide(outlines: np.ndarray) -> np.ndarray:
            found = tags[is_outlined | is_mapped]
            return _divided(found, self.predictor.maps_of(photo, found), owners, outlines > 0.5)

        return MapsOnDemand(PhotoMaps(photo.shape, names, tags, maps, boxes=boxes), draw, divide)

    def _objects(
        self, photo: FinePhoto, index: PhotoIndex, things: np.ndarray, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each object's tag (n,), corners (n, 4) and score (n,)."""
        found: list[tuple[int, np.ndarray, float]] = []
        if len(things):
            scene = self.scene(photo.entry, photo.pixels, index, photo.position)
            names = self.detector.words([self.model.phrases[tag] for tag in things])
            for tag, name in zip(things, names, strict=True):
                scores = self.model.scores(scene, tag, name)
                if scores.max() >= (_LEAST_SCORE if chances[tag] >= _UNLIKELY_THING else FOUND):
                    chosen = separate_objects(scene.proposals.corners, scores)
                    found += [(tag, scene.proposals.corners[box], scores[box]) for box in chosen]
            # A parent keyword lies on the objects of the keywords below it.
            for parent in np.intersect1d(self.parents[:, 0], things):
                below = self.parents[self.parents[:, 0] == parent, 1]
                inherited = {box.tobytes(): (parent, box, score) for tag, box, score in found if tag in below}
                if inherited:
                    found = [one for one in found if one[0] != parent] + list(inherited.values())
        owners, corners, scores = (np.array([one[k] for one in found]) for k in range(3))
        kept = ~are_another_s(corners := corners.reshape(-1, 4), scores, owners)
        return owners[kept].astype(int), corners[kept], scores[kept]

    def _outlines(self, photo: FinePhoto, index: PhotoIndex, corners: np.ndarray) -> np.ndarray:
        """(n_objects, h, w) probabilities."""
        height, width = photo.pixels.shape[:2]
        outlines = np.zeros((len(corners), height, width), np.float32)
        if not len(corners):
            return outlines
        segmenter = Segmenter.named(self.model.segmenter, *self._running)
        logits = segmenter.outlines(photo.entry, index.signatures[photo.position].key, corners)
        for outline, small, box in zip(
            outlines, logits, corners * [width, height, width, height], strict=True
        ):
            (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
            enlarged = np.asarray(Image.fromarray(small).resize((width, height), Image.Resampling.BILINEAR))
            outline[top:bottom, left:right] = expit(enlarged[top:bottom, left:right])
        return outlines


def _divided(tags: np.ndarray, maps: np.ndarray, owners: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """(h, w) a tag for each pixel, or -1: that of the smallest outline on it, or else of the highest map.

    So a belt lies over its wearer, and the maps fill in the objects that the detector has missed.
    """
    no_tag = np.full((1, *maps.shape[1:]), 0.5)
    labels = np.r_[-1, tags][np.concatenate([no_tag, maps]).argmax(axis=0)].astype(np.int32)
    for box in np.argsort(outlines.sum(axis=(1, 2)), kind="stable")[::-1]:
        labels[outlines[box]] = owners[box]
    return labels
