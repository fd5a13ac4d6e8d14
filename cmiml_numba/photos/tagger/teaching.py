"""A start from nothing: pretrained networks tag a sample of the photos, and the tagger learns from that.

The sample has some photos taken blindly, and those that fit each word best by SigLIP. A score that is
standardised over the collection always finds something, so only absolute scores decide:

- A word is absent from all if SigLIP finds it on no photo, and the detector on none of the blind ones.
  SigLIP alone would miss a word such as "person", which is seldom a photo's caption.
- A word that the detector finds on the photos which fit it best is a thing. The detector tags the sample.
- Any other word is a scene or a mood. SigLIP tags the sample.

A tag that people have given to a few photos, and that the detector does not find there, is left to those.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cmiml_numba.data.tag_table import Source, TagTable, phrases_of
from cmiml_numba.models.likeness import standardised
from cmiml_numba.photos.encoding.detector import Detector
from cmiml_numba.photos.encoding.index import PhotoIndex
from cmiml_numba.photos.tagger.kinds import BACKDROP_NAMES, SURELY_BACKDROP, THING_NAMES, name_hints
from cmiml_numba.photos.tagger.names import GENERAL_NAMES, distinctive
from cmiml_numba.photos.tagger.objects import FOUND

_N_BLIND, _N_BEST, _MOST_BEST = 100, 5, 300
_N_BEST_OF_A_SCENE = 30
# The detector's score for present; a word's bar as a part of its typical score; and absent as a part of that.
_PRESENT, _PART_OF_TYPICAL, _PART_IF_ABSENT = 0.2, 0.6, 0.75
# SigLIP's log odds that a caption is a photo's own, which are low even where it is true.
_FITS, _DOES_NOT_FIT = -3.5, -6.0
_SEEN_ONCE, _SEEN_TWICE = 0.5, 0.3  # the detector's scores that a mere look-alike seldom gets
_STANDS_OUT = 1.5  # standard deviations


def taught(
    table: TagTable,
    tags: np.ndarray,
    index: PhotoIndex,
    make_detector: Callable[[], Detector],
    best_scores: Callable[[Detector, np.ndarray, np.ndarray], np.ndarray],
) -> TagTable:
    """The table with the networks' marks in some unknown cells of the new ``tags``.

    They count as checked, so that no audit asks about them. ``best_scores`` gives the detector's best score
    (n_rows, n_names) for some rows and names' vectors.
    """
    joint = index.networks.joint
    assert joint is not None
    phrases = [phrases_of(table)[tag] for tag in tags]
    words, photos = joint.words(phrases), index.joint_vectors(range(len(index))).astype(np.float32)
    fits = joint.log_odds(photos @ words.T)
    standing = standardised(photos @ distinctive(words, joint.words(GENERAL_NAMES)).T)
    ranked = np.argsort(-standing, axis=0, kind="stable")
    examples = [np.flatnonzero(table.cells[:, tag] == 1)[:_N_BEST] for tag in tags]
    has_examples = np.array(list(map(len, examples))) > 0
    # By their pixels, so that the sample stays while photos come and move.
    blind = np.argsort([signature.key for signature in index.signatures], kind="stable")[:_N_BLIND]

    is_there = (fits.max(axis=0) > _FITS) | has_examples
    hints = name_hints(words, joint.words(THING_NAMES), joint.words(BACKDROP_NAMES))
    may_be_thing = hints > SURELY_BACKDROP
    is_thing = np.zeros(len(tags), dtype=bool)
    if len(unseen := np.flatnonzero(may_be_thing & ~is_there)):
        detector = make_detector()
        scores = best_scores(detector, blind, detector.words([phrases[word] for word in unseen]))
        is_thing[unseen] = (scores > _SEEN_ONCE).any(axis=0) | ((scores > _SEEN_TWICE).sum(axis=0) > 1)
    is_there |= is_thing
    candidates = np.flatnonzero(is_there & may_be_thing)
    marks = np.full(fits.shape, np.nan)
    sample = blind
    if len(candidates):
        detector = make_detector()
        names = detector.words([phrases[word] for word in candidates])
        n_best = int(np.clip(_MOST_BEST // len(candidates), 2, _N_BEST))
        probes = [examples[word] if has_examples[word] else ranked[:n_best, word] for word in candidates]
        sample = np.unique(np.concatenate(probes))
        scores = best_scores(detector, sample, names)
        bars = np.zeros(len(tags))
        for column, (word, rows) in enumerate(zip(candidates, probes, strict=True)):
            on_probes = scores[np.searchsorted(sample, rows), column]
            is_thing[word] |= (
                np.median(on_probes) > (_PRESENT if has_examples[word] else FOUND)
                and on_probes.max() > _PRESENT
            )
            # The detector is less sure of some names throughout.
            bars[word] = np.clip(_PART_OF_TYPICAL * np.median(on_probes), FOUND, _PRESENT)
        sample = np.union1d(sample, blind)
        if is_thing.any():
            scores = best_scores(detector, sample, names)[:, is_thing[candidates]] / bars[is_thing]
            marks[np.ix_(sample, is_thing)] = np.where(
                scores > 1, 1, np.where(scores < _PART_IF_ABSENT, 0, np.nan)
            )

    for word in np.flatnonzero(~is_thing & ~has_examples):
        rows = np.union1d(sample, ranked[: _N_BEST_OF_A_SCENE * is_there[word], word])
        is_present = (fits[rows, word] > _FITS) & (standing[rows, word] > _STANDS_OUT)
        is_absent = (fits[rows, word] < _DOES_NOT_FIT) | (standing[rows, word] < 0) | ~is_there[word]
        marks[rows, word] = np.where(is_present, 1, np.where(is_absent, 0, np.nan))

    cells = table.cells.astype(np.float32)
    is_marked = np.zeros(cells.shape, dtype=bool)
    is_marked[:, tags] = np.isnan(cells[:, tags]) & ~np.isnan(marks)
    cells[:, tags] = np.where(is_marked[:, tags], marks, cells[:, tags])
    # The user has just chosen the examples, so those are checked too.
    is_checked = is_marked.any(axis=0) & ~np.isnan(cells)
    sources = np.where(is_checked, Source.CONFIRMED, 0 if table.sources is None else table.sources)
    untaught = [name for name in table.new if not is_marked[:, table.label_names.index(name)].any()]
    return replace(table, cells=cells, sources=sources.astype(np.int8), new=untaught)
