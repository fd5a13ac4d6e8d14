"""PhotoTagger's fit, step by step. Each step is a module of its own, with its equations.

1. ``whole_photos``: kernel ridge regression on each photo as a whole.
2. ``maps``: where each tag lies, from a sample of the photos.
3. ``witnesses``: a regression on the regions where a tag's map is highest, which finds small things.
4. ``names``: how well each tag's name fits the photo.
5. ``mixing``: a logistic regression on those three kinds of evidence.

The last step, and the audit, see scores from regressions that left the photo's own group out. Only the
regions' claims and each name's trust are fitted on all the photos.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.keyword_tree import descendants
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.models.tag_problems import are_everywhere
from cmiml_numba.models.tag_table.new_tags import graded
from cmiml_numba.models.training import Training
from cmiml_numba.photos.encoding.index import JointModel, PhotoIndex
from cmiml_numba.photos.tagger import mixing
from cmiml_numba.photos.tagger.kinds import (
    ANY_NAME,
    BACKDROP,
    BACKDROP_NAMES,
    SURELY_BACKDROP,
    SURELY_THING,
    THING,
    THING_NAMES,
    followers,
    name_hints,
)
from cmiml_numba.photos.tagger.maps import LearnedMaps, TagKnowledge, learn_maps
from cmiml_numba.photos.tagger.names import GENERAL_NAMES, distinctive, fit_names
from cmiml_numba.photos.tagger.predictor import PhotoPredictor
from cmiml_numba.photos.tagger.regression import Linear
from cmiml_numba.photos.tagger.settings import MapSettings
from cmiml_numba.photos.tagger.whole_photos import fit_whole_photos, map_sample
from cmiml_numba.photos.tagger.witnesses import fit_witnesses, witness_scores
from cmiml_numba.runtime.threads import blas_threads

_NEARLY_ALL = 0.9


class PhotoFit(NamedTuple):
    predictor: PhotoPredictor
    maps: LearnedMaps
    everywhere: np.ndarray  # (n_labels,) mask of the tags on too many photos to be located
    held_out: np.ndarray  # (n_photos, n_labels) float32 log odds
    evidence: np.ndarray  # (n_photos, n_labels, n_sources) for the audit
    is_object: np.ndarray  # (n_labels,) mask of the tags that a detector may find
    trust: np.ndarray  # (n_labels,) of the names


def fit_photo_tagger(
    index: PhotoIndex,
    training: Training,
    phrases: list[str],
    overruled: Mapping[int, str],
    rng: np.random.RandomState,
) -> PhotoFit:
    """``training.bags`` are the photos' rows in the ``index``. ``overruled`` fixes some tags' kinds."""
    rows = np.array(training.bags)
    tags = training.labels > 0
    settings = MapSettings()
    temperature = settings.reading.witness_temperature
    summaries = index.summaries(rows)
    joint = index.joint_vectors(rows)
    backbone, joint_model = index.networks
    assert backbone is not None
    names, trust, knowledge = _from_names(joint_model, joint, training, phrases, overruled)

    targets = graded(tags, training.seeds)
    space, whole, by_whole = fit_whole_photos(summaries, joint, targets, training.group_codes, rng)
    everywhere = are_everywhere(by_whole, tags)

    folds = dealt_folds(rng.permutation(len(rows)), training.groups, settings.n_folds)
    sample = map_sample(tags, rng)
    with blas_threads(1):
        regions = index.regions(rows[sample])
        tokens = np.hsplit(summaries[sample].astype(np.float32), 2)[0]
        maps = learn_maps(regions, tokens, tags[sample] & ~everywhere, knowledge, folds[sample], settings)
        *without_fold, on_witnesses = fit_witnesses(
            regions, tags[sample], folds[sample], maps.without_fold, temperature, index.n_threads
        )
    del regions, summaries

    def evidence(chosen: Any) -> np.ndarray:
        photos = zip(index.regions(rows[chosen]), folds[chosen], strict=True)
        by_witness = [
            witness_scores(photo, maps.without_fold[fold], without_fold[fold], temperature)
            for photo, fold in photos
        ]
        return mixing.sources(
            by_whole[chosen], np.array(by_witness), names.of(joint[chosen].astype(np.float32))
        )

    calibrating = mixing.calibration_rows(tags.shape)
    scored = np.concatenate(
        list(index.map_blocks(lambda block: evidence(calibrating[block]), len(calibrating)))
    )
    marks = np.where(training.known_cells[calibrating], tags[calibrating], np.nan)
    weights, biases = mixing.fit_mix(scored, marks, tags.sum(axis=0))

    def held_out(block: slice) -> np.ndarray:
        sources = scored[block] if len(scored) == len(rows) else evidence(block)
        return mixing.mixed(sources, weights, biases)

    predictor = PhotoPredictor(
        backbone.source.location,
        settings.reading,
        maps.maps,
        on_witnesses,
        whole,
        maps.kinds,
        maps.untagged_share,
        weights,
        biases,
        space=space,
        names=names,
    )
    # Each block of log odds takes the place of the scores that it was made from.
    for block, logits in index.map_blocks(lambda block: (block, held_out(block)), len(rows)):
        by_whole[block] = logits
    # A thing such as a building or a forest has no one box.
    is_object = (np.array(maps.kinds) != BACKDROP) & (knowledge.hints > SURELY_BACKDROP)
    # The mix is fitted where a tag is likely, but a false tag lies at the other end. So the audit weighs the
    # sources for itself, if the table is small enough to keep them.
    for_audit = np.dstack([by_whole, scored]) if len(scored) == len(rows) else by_whole[..., None]
    return PhotoFit(predictor, maps, everywhere, by_whole, for_audit, is_object, trust)


def _from_names(
    model: JointModel | None,
    joint: np.ndarray,
    training: Training,
    phrases: list[str],
    overruled: Mapping[int, str],
) -> tuple[Linear, np.ndarray, TagKnowledge]:
    """The names' scores and trust, and what they tell the maps. Without a joint model, they say nothing."""

    def vectors(words: Sequence[str]) -> np.ndarray:
        return model.words(words) if model else np.zeros((len(words), 0), np.float32)

    tags = training.labels > 0
    words = vectors(phrases)
    scores, trust = fit_names(joint, distinctive(words, vectors(GENERAL_NAMES)), tags)
    # Nothing can test the name of a tag that all the photos have.
    trust[tags.mean(axis=0) > _NEARLY_ALL] = 1
    below = descendants(training.label_names, training.paths)
    hints = trust * name_hints(words, vectors(THING_NAMES), vectors(BACKDROP_NAMES))
    hints[list(overruled)] = [SURELY_THING if kind == THING else -SURELY_THING for kind in overruled.values()]
    # Codes are all much like each other.
    follows = followers(tags, words * (trust > 0.5)[:, None], vectors([ANY_NAME])[0], hints, below)
    return scores, trust, TagKnowledge(follows, hints, overruled)
