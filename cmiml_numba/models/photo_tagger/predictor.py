"""What PhotoTagger needs to tag new photos and to draw their maps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cmiml_numba.images.maps import PhotoMaps, piece_boxes
from cmiml_numba.images.photo_tasks import Photo
from cmiml_numba.linear.logistic import calibrated_logits
from cmiml_numba.models.photo_tagger.kinds import THING, UNLOCATED
from cmiml_numba.models.photo_tagger.patches import Linear, PhotoPatches, over_peak
from cmiml_numba.models.photo_tagger.settings import Reading
from cmiml_numba.models.photo_tagger.witnesses import witness_scores, witnesses


@dataclass(frozen=True, eq=False)
class PhotoPredictor:
    backbone: str
    reading: Reading
    maps: Linear  # on a patch: one function for each tag, then one for "none of the tags"
    on_witnesses: Linear  # one function for each tag, on its own witness
    whole: Linear  # on a whole photo: one function for each tag
    kinds: list[str]
    untagged_share: float  # of the training photos' area
    mix: np.ndarray  # (5,) the weights of a map's summary, of the witness's score and of the whole photo's
    biases: np.ndarray  # (n_labels,)
    backbone_version: str | None = None
    backbone_dtype: str = "float32"

    def logits(self, photo: Photo) -> np.ndarray:
        """(n_labels,) the log odds of each tag."""
        return self._logits(self._patches(photo))

    def locate(
        self,
        photo: Photo,
        given: np.ndarray,
        label_names: list[str],
        scores: Callable[[np.ndarray], np.ndarray],
    ) -> PhotoMaps:
        """The maps of the ``given`` 0/1 tags (n_labels,), or if there are none, of the predicted ones.

        ``scores`` turns logits (1, n_labels) into the model's answers.
        """
        patches, (pixels, shape) = self._patches(photo), photo.decoded()
        chances = given if given.any() else expit(scores(self._logits(patches)[None])[0])
        tags = np.flatnonzero(chances > 0.5)
        kinds = np.array(self.kinds)[tags]
        probabilities = np.zeros((len(tags), *pixels.shape[:2]), dtype=np.float32)
        if (known := kinds != UNLOCATED).any():
            probabilities[known] = self._probabilities(patches, pixels, tags[known], kinds[known] == THING)
        boxes = [
            (*box[:5], box[5] * float(chances[tag]))
            for tag, probability in zip(tags, probabilities, strict=True)
            for box in piece_boxes(int(tag), probability)
        ]
        return PhotoMaps(shape, label_names, tags, probabilities, boxes=boxes)

    def _patches(self, photo: Photo) -> PhotoPatches:
        return PhotoPatches(photo.given_patches(), self.reading.temperature)

    def _logits(self, patches: PhotoPatches) -> np.ndarray:
        found, summary = witnesses(patches, self.maps, slice(-1), self.reading)
        evidence = np.c_[summary, witness_scores(self.on_witnesses, found), self.whole.of(patches.whole())]
        return calibrated_logits(evidence, self.mix, self.biases)

    def _probabilities(
        self, patches: PhotoPatches, pixels: np.ndarray, tags: np.ndarray, is_thing: np.ndarray
    ) -> np.ndarray:
        """(n_tags, h, w) on the scaled photo."""
        reading, own = self.reading, self.maps.of(patches.features, [*tags, -1])
        scores = reading.own_weight * own + (1 - reading.own_weight) * patches.smoothed(own)
        planes = reading.edges.apply(scores.T.reshape(-1, *patches.grid_shape), pixels)
        scores = planes.reshape(len(planes), -1).T
        bar = reading.claims.bar(scores[:, -1:], self.untagged_share)
        margins = reading.claims.margins(over_peak(scores[:, :-1]), is_thing, bar)
        return expit(reading.steepness * margins).T.reshape(-1, *pixels.shape[:2])
