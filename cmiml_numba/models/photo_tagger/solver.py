"""Fitting PhotoTagger: a few passes over the photos, each of which adds up the sums of a regression."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.images.patch_stream import PatchStream
from cmiml_numba.linear.folds import dealt_folds
from cmiml_numba.linear.logistic import fit_calibration
from cmiml_numba.models.base import Training
from cmiml_numba.models.photo_tagger.kinds import BACKDROP, THING, UNLOCATED, saliency_targets, thingness
from cmiml_numba.models.photo_tagger.neighbours import neighbour_logits
from cmiml_numba.models.photo_tagger.patches import Linear, PhotoPatches, over_peak, over_range
from cmiml_numba.models.photo_tagger.predictor import PhotoPredictor
from cmiml_numba.models.photo_tagger.regression import PatchRidge, TargetSums, fit_whole_photos, photo_terms
from cmiml_numba.models.photo_tagger.settings import PhotoSettings
from cmiml_numba.models.photo_tagger.witnesses import WitnessSums, witnesses
from cmiml_numba.models.tag_problems import are_everywhere


class PhotoFit(NamedTuple):
    predictor: PhotoPredictor
    everywhere: np.ndarray  # (n_labels,) mask of the tags on too many photos to be located
    thingness: np.ndarray  # (n_labels,)
    shares: np.ndarray  # (n_labels,) of its photos' area that each tag claims
    evidence: np.ndarray  # (n_photos, n_labels, n_sources) held out, for the audit
    of_neighbours: np.ndarray  # (n_photos, n_labels) one more source, which a new photo would lack


class Collection(NamedTuple):
    """What every pass needs."""

    stream: PatchStream
    labels: np.ndarray  # (n_photos, n_labels) mask, without the tags that cannot be located
    ridge: PatchRidge
    saliency: Linear
    folds: np.ndarray  # (n_photos,)
    settings: PhotoSettings

    def each(
        self, title: str, task: Callable[[PhotoPatches, np.ndarray], Any]
    ) -> Iterator[tuple[int, np.ndarray, Any]]:
        """Each photo's position, its tags' indices, and ``task`` of its patches and those."""
        tags = [np.flatnonzero(row) for row in self.labels]
        results = _each(
            self.stream, title, self.settings, lambda patches, position: task(patches, tags[position])
        )
        return ((position, tags[position], result) for position, result in enumerate(results))


class Maps(NamedTuple):
    """The models after a round."""

    tags: Linear  # the tags' maps, and after the first round that of "none"
    objectness: Linear | None  # for each tag, what things look like in the photos without it
    untagged_share: float | None = None
    by_fold: list[Linear] | None = None  # ``tags``, fitted without each fold
    shares: np.ndarray | None = None


def fit_photo_tagger(
    stream: PatchStream,
    backbone: str,
    training: Training,
    overruled: Mapping[int, str],
    settings: PhotoSettings,
    rng: np.random.RandomState,
) -> PhotoFit:
    """Fit on the photos of ``training``, which ``stream`` reads. ``overruled`` fixes some tags' kinds."""
    labels, groups = training.labels, training.groups
    wholes, ridge = _moments(stream, settings)
    whole, whole_left_out = fit_whole_photos(wholes, labels, settings.whole_photo_ridges, groups)
    everywhere = are_everywhere(whole_left_out, labels)
    folds = dealt_folds(rng.permutation(len(labels)).argsort(), groups, settings.n_folds)
    saliency = _fit_saliency(stream, wholes[:, : wholes.shape[1] // 2].mean(axis=0), ridge, settings)
    photos = Collection(stream, (labels > 0) & ~everywhere, ridge, saliency, folds, settings)

    maps = Maps(_first_maps(photos), None)
    scores = _mean_thingness(photos, maps.tags)
    kinds = np.where(scores > settings.least_thingness, THING, BACKDROP).astype(object)
    kinds[list(overruled)] = list(overruled.values())
    kinds[~photos.labels.any(axis=0)] = UNLOCATED
    # The first pass only learns objectness, from the first maps and saliency.
    maps = maps._replace(objectness=_round(photos, maps, kinds == THING, "objectness").objectness)
    for step in range(settings.n_rounds):
        maps = _round(photos, maps, kinds == THING, f"maps {step + 1}/{settings.n_rounds}")
    by_fold, untagged_share, shares = maps.by_fold, maps.untagged_share, maps.shares
    assert by_fold is not None and untagged_share is not None and shares is not None

    n_turns = -(-labels.shape[1] // settings.tags_at_once)
    turns = [
        _tagging(photos, by_fold, labels, tags, training.group_codes)
        for tags in np.array_split(np.arange(labels.shape[1]), n_turns)
    ]
    regressions, held_out = zip(*turns, strict=True)
    on_witnesses = Linear(
        np.hstack([part.weights for part in regressions]), np.hstack([part.biases for part in regressions])
    )
    evidence = np.dstack([np.hstack(held_out), whole_left_out])
    predictor = PhotoPredictor(
        backbone,
        settings.reading,
        maps.tags,
        on_witnesses,
        whole,
        kinds.tolist(),
        untagged_share,
        *fit_calibration(evidence, training.marks),
    )
    return PhotoFit(predictor, everywhere, scores, shares, evidence, neighbour_logits(wholes, labels, groups))


def _tagging(
    photos: Collection, by_fold: list[Linear], labels: np.ndarray, tags: np.ndarray, groups: np.ndarray
) -> tuple[Linear, np.ndarray]:
    """Some tags' regressions on their witnesses, and (n_photos, n_tags, 4) held-out evidence."""
    settings, labels = photos.settings, labels[:, tags]

    def held_out(patches: PhotoPatches, position: int) -> tuple[np.ndarray, np.ndarray]:
        return witnesses(patches, by_fold[photos.folds[position]], tags, settings.reading)

    sums = WitnessSums(len(tags), len(photos.ridge.values))
    results = _each(photos.stream, "witnesses", settings, held_out)
    while batch := [found for found, _ in islice(results, settings.photos_at_once)]:
        sums.add(np.array(batch), labels[sums.n_photos : sums.n_photos + len(batch)])
    ridge = sums.solve(settings.witness_ridge)

    group_sizes = np.bincount(groups)

    def alone(patches: PhotoPatches, position: int) -> tuple[np.ndarray, np.ndarray]:
        found, summary = held_out(patches, position)
        return found, np.c_[summary, ridge.left_out(found, labels[position])]

    evidence = np.empty((*labels.shape, 4))
    # A group's witnesses wait here until its last photo has come.
    waiting: dict[int, dict[int, np.ndarray]] = {}
    for position, (found, own) in enumerate(_each(photos.stream, "evidence", settings, alone)):
        evidence[position] = own
        if (size := group_sizes[groups[position]]) > 1:
            members = waiting.setdefault(groups[position], {})
            members[position] = found
            if len(members) == size:
                rows = list(waiting.pop(groups[position]))
                evidence[rows, :, -1] = ridge.group_left_out(np.array([*members.values()]), labels[rows])
    return ridge.regressions, evidence


def _each(
    stream: PatchStream, title: str, settings: PhotoSettings, task: Callable[[PhotoPatches, int], Any]
) -> Iterator[Any]:
    temperature = settings.reading.temperature
    return stream.map(
        title, lambda photo: task(PhotoPatches(photo.given_patches(), temperature), photo.position)
    )


def _moments(stream: PatchStream, settings: PhotoSettings) -> tuple[np.ndarray, PatchRidge]:
    """(n_photos, 2 d) the whole photos' features, and the patches' covariance."""

    def task(patches: PhotoPatches, _: int) -> tuple[np.ndarray, np.ndarray]:
        return patches.whole(), patches.features.T @ patches.features / len(patches.features)

    wholes, second_moment = [], np.zeros(())
    for whole, moment in _each(stream, "features", settings, task):
        wholes.append(whole)
        second_moment = second_moment + moment.astype(np.float64)
    features = np.array(wholes, dtype=np.float64)
    return features, PatchRidge(second_moment / len(stream), features[:, features.shape[1] // 2 :])


def _fit_saliency(
    stream: PatchStream, mean_token: np.ndarray, ridge: PatchRidge, settings: PhotoSettings
) -> Linear:
    sums = TargetSums(len(mean_token), 1)
    for terms in _each(
        stream,
        "saliency",
        settings,
        lambda patches, _: photo_terms(patches.features, saliency_targets(patches, mean_token)),
    ):
        sums.add(slice(None), terms)
    return ridge.fit(sums.products, sums.totals, settings.first_ridge)


def _first_maps(photos: Collection) -> Linear:
    """A regression from every patch to its photo's tags, each less what the other tags predict of it."""
    centred = photos.labels - photos.labels.mean(axis=0)
    covariance = centred.T @ centred / len(centred)
    covariance += np.diag(photos.settings.tag_ridge * covariance.diagonal() + 1e-9)
    targets = np.linalg.solve(covariance, centred.T).T
    return photos.ridge.fit(
        photos.ridge.photo_means.T @ targets, targets.sum(axis=0), photos.settings.first_ridge
    )


def _mean_thingness(photos: Collection, first_maps: Linear) -> np.ndarray:
    """(n_labels,) each tag's :func:`thingness` over its photos; NaN if it has none."""

    def task(patches: PhotoPatches, tags: np.ndarray) -> np.ndarray:
        maps = over_peak(patches.smoothed(first_maps.of(patches.features, tags)))
        saliency = patches.smoothed(photos.saliency.of(patches.features))
        return thingness(maps, saliency, patches.grid_shape, photos.settings.core_level)

    totals, counts = np.zeros(photos.labels.shape[1]), photos.labels.sum(axis=0)
    for _, tags, scores in photos.each("kinds", task):
        totals[tags] += scores
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _round(photos: Collection, maps: Maps, is_thing: np.ndarray, title: str) -> Maps:
    """Let the tags claim their photos' patches, and regress new maps and a new objectness on those claims."""
    labels, ridge, settings = photos.labels, photos.ridge, photos.settings
    has_thing = (labels & is_thing).any(axis=1, keepdims=True)
    # A thing's objectness must not see its own photos, where its usual surroundings pass for part of it.
    teaches = ~(labels & is_thing)
    n_teachers = (has_thing & teaches).sum(axis=0)
    learned_weight = n_teachers / (n_teachers + settings.saliency_photos)

    def task(patches: PhotoPatches, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        claimed, unclaimed = _claim(patches, tags, is_thing[tags], learned_weight[tags], photos, maps)
        return photo_terms(
            patches.features, np.c_[claimed, unclaimed, claimed[:, is_thing[tags]].any(axis=1)]
        )

    n_features, n_labels, n_folds = len(ridge.values), labels.shape[1], photos.folds.max() + 1
    by_fold, things = (
        [TargetSums(n_features, n_labels + 1) for _ in range(n_folds)],
        TargetSums(n_features, n_labels + 1),
    )
    for position, tags, (products, totals) in photos.each(title, task):
        by_fold[photos.folds[position]].add([*tags, -1], (products[:, :-1], totals[:-1]))
        # The last column sums over all the photos, and each thing's over its own.
        things.add([*tags[is_thing[tags]], -1], (products[:, -1:], totals[-1:]))
    products, totals = sum(sums.products for sums in by_fold), sum(sums.totals for sums in by_fold)
    assert isinstance(products, np.ndarray) and isinstance(totals, np.ndarray)
    others = things.products[:, -1:] - things.products[:, :-1], things.totals[-1] - things.totals[:-1]
    return Maps(
        ridge.fit(products, totals, settings.map_ridge),
        ridge.fit(*others, settings.objectness_ridge, teaches),
        float(totals[-1] / len(labels)),
        [
            ridge.fit(
                products - sums.products,
                totals - sums.totals,
                settings.map_ridge,
                photos.folds[:, None] != fold,
            )
            for fold, sums in enumerate(by_fold)
        ],
        np.where(labels.any(axis=0), totals[:-1] / np.maximum(labels.sum(axis=0), 1), np.nan),
    )


def _claim(
    patches: PhotoPatches,
    tags: np.ndarray,
    is_thing: np.ndarray,
    learned_weight: np.ndarray,
    photos: Collection,
    maps: Maps,
) -> tuple[np.ndarray, np.ndarray]:
    """(n_patches, n_tags) which patches each of a photo's tags claims, and (n_patches,) those of no tag."""
    settings, claims = photos.settings, photos.settings.reading.claims

    def scores(model: Linear, chosen: Any) -> np.ndarray:
        return patches.smoothed(model.of(patches.features, chosen))

    objectness = over_range(scores(photos.saliency, slice(None)))
    if maps.objectness is None:
        objectness = np.sqrt(objectness)
    else:
        objectness = (
            learned_weight * over_range(scores(maps.objectness, tags)) + (1 - learned_weight) * objectness
        )
    bar: Any
    if maps.untagged_share is None:
        factors = np.where(is_thing, objectness, 1 - objectness * is_thing.any())
        bar, none_level = settings.first_bar, settings.first_none_level
    else:
        factors = np.where(is_thing, objectness**settings.objectness_power, 1)
        bar = claims.bar(scores(maps.tags, [-1]), maps.untagged_share)
        none_level = settings.none_level * bar
    weighted = over_peak(over_peak(scores(maps.tags, tags)) * factors)
    return claims.margins(weighted, is_thing, bar) > 0, weighted.max(
        axis=1, keepdims=True, initial=0
    ) < none_level
