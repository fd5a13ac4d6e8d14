"""Evidence from a tag's name, in the *joint* space where SigLIP puts both photos and words.

    score = trust · z(photo · (name - 0.7 · the mean of some general names))

z standardises over the photos. The trust runs from 0 to 1, by how high the name ranks the photos that have
the tag. A code or a foreign word ranks them no higher than chance, and loses its trust as those photos grow
in number.
"""

from __future__ import annotations

import numpy as np

from cmiml_numba.models.likeness import trust_of
from cmiml_numba.models.photo_tagger.kinds import BACKDROP_NAMES, THING_NAMES
from cmiml_numba.models.photo_tagger.kinship import ANY_NAME
from cmiml_numba.models.photo_tagger.patches import Linear

GENERAL_NAMES = ANY_NAME, *THING_NAMES, *BACKDROP_NAMES
_GENERAL_SHARE = 0.7
_COMPARED_PHOTOS = 4000
# Before its own photos are seen, a name is taken to be as good as the others, with the weight of so
# many photos.
_PRIOR_PHOTOS = 0.5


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
            own = joint[tags[:, tag]].astype(np.float32) @ word
            rank_sums[tag] = np.searchsorted(without, own).sum() / len(without)
            counts[tag] = len(own)
    usual_rank = np.mean(rank_sums[counts > 0] / counts[counts > 0]) if counts.any() else 0.5
    trust = trust_of((rank_sums + _PRIOR_PHOTOS * usual_rank) / (counts + _PRIOR_PHOTOS))
    scales = (trust / (cosines.std(axis=0) + 1e-6)).astype(np.float32)
    return Linear(words.T * scales, -cosines.mean(axis=0) * scales), trust
