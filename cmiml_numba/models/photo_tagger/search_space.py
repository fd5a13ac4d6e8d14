"""Photos as a ``SearchSpace``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cmiml_numba.images.index import Networks, PhotoIndex
from cmiml_numba.models.photo_tagger.names import GENERAL_NAMES, distinctive
from cmiml_numba.models.photo_tagger.whole_photos import PhotoSpace

_ROWS_AT_ONCE = 4096


class PhotoSearchSpace:
    """A search by words alone runs only the joint model."""

    def __init__(
        self,
        photos: Sequence[Any],
        networks: Networks,
        index_of: Callable[[Sequence[Any], Networks], PhotoIndex],
    ) -> None:
        self.photos = photos
        self.networks = networks
        self.index_of = index_of
        self.knows_words = networks.joint is not None

    @property
    def points(self) -> np.ndarray:
        return self._placed[1]

    def word_scores(self, words: Sequence[str]) -> np.ndarray:
        assert self.networks.joint is not None
        vectors = distinctive(self.networks.joint.words(words), self.networks.joint.words(GENERAL_NAMES))
        return self._joint_vectors @ vectors.T

    def points_of(self, others: Sequence[Any]) -> np.ndarray:
        return self._placed[0].points(*self._vectors(others))

    def places(self, row: int, words: str) -> None:
        """The joint model sees a photo only as a whole."""

    @cached_property
    def _joint_vectors(self) -> np.ndarray:
        index = self.index_of(self.photos, self.networks._replace(backbone=None))
        return index.joint_vectors(range(len(index))).astype(np.float32)

    @cached_property
    def _placed(self) -> tuple[PhotoSpace, np.ndarray]:
        summaries, joint = self._vectors(self.photos)
        space = PhotoSpace.of(summaries, joint)
        points = np.empty((len(summaries), space.centres.shape[1]), np.float32)
        for start in range(0, len(points), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            points[rows] = space.points(summaries[rows], joint[rows])
        return space, points

    def _vectors(self, photos: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        index = self.index_of(photos, self.networks)
        return index.summaries(range(len(index))), index.joint_vectors(range(len(index)))
