"""Photos and words in one space, where SigLIP puts them: evidence from a tag's name, and search.

    score = trust · z(photo · (name - 0.7 · the mean of some general names))

z standardises over the photos. The trust runs from 0 to 1, by how high the name ranks the photos that have
the tag. A code or a foreign word ranks them no higher than chance, and loses its trust as those photos grow
in number.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cmiml_numba.models.likeness import trust_of
from cmiml_numba.photos.encoding.index import Networks, PhotoIndex
from cmiml_numba.photos.tagger.kinds import ANY_NAME, BACKDROP_NAMES, THING_NAMES
from cmiml_numba.photos.tagger.regression import Linear
from cmiml_numba.photos.tagger.whole_photos import PhotoSpace

GENERAL_NAMES = ANY_NAME, *THING_NAMES, *BACKDROP_NAMES
_GENERAL_SHARE = 0.7
_COMPARED_PHOTOS = 4000
# Before its own photos are seen, a name is taken to be as good as the others, with the weight of so
# many photos.
_PRIOR_PHOTOS = 0.5
_ROWS_AT_ONCE = 4096


def distinctive(words: np.ndarray, general: np.ndarray) -> np.ndarray:
    """(n_words, d) less most of the mean ``general`` vector, since some photos fit any caption."""
    return words - _GENERAL_SHARE * general.mean(axis=0)


def fit_names(joint: np.ndarray, words: np.ndarray, tags: np.ndarray) -> tuple[Linear, np.ndarray]:
    """Each tag's score on a photo's joint vector, and its trust. ``words`` is (n_labels, d)."""
    compared = slice(None, None, len(joint) // _COMPARED_PHOTOS + 1)
    cosines = joint[compared].astype(np.float32) @ words.T
    rank_sums = np.zeros(len(words))
    counts = np.zeros(len(words))
    for tag, word in enumerate(words):
        without = np.sort(cosines[~tags[compared, tag], tag])
        if len(without):
            with_tag = joint[tags[:, tag]].astype(np.float32) @ word
            rank_sums[tag] = np.searchsorted(without, with_tag).sum() / len(without)
            counts[tag] = len(with_tag)
    usual_rank = np.mean(rank_sums[counts > 0] / counts[counts > 0]) if counts.any() else 0.5
    trust = trust_of((rank_sums + _PRIOR_PHOTOS * usual_rank) / (counts + _PRIOR_PHOTOS))
    scales = (trust / (cosines.std(axis=0) + 1e-6)).astype(np.float32)
    return Linear(words.T * scales, -cosines.mean(axis=0) * scales), trust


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
