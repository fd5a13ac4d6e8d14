"""Learning where each tag lies, from the photos' tags alone.

A tag's map is linear in a region's features x: f(x) = w·x + b. Each fit below is a ridge regression over all
the regions r of all the photos, with areas a and some targets t:

    minimise  Σ a[r] (f(x[r]) - t[r])² + λ |w|².

1. First maps: t is the photo's tag, less what its other tags predict of that.
2. From those, each tag is a *thing*, such as a boat, or a *backdrop*, such as water (``kinds``). A small
   thing's place is fixed here.
3. Then two steps alternate. Each of a photo's tags *claims* the regions where its map is high (``claims``),
   and for a thing where they also look like an object. The maps are fitted again with t = 1 on the claims,
   and so is a map for "none of the tags".
4. What "looks like an object" means for a thing is regressed on the other things' claims, in the photos
   without it. There its usual surroundings are background, so "boat" does not take the water.
5. A tag that follows another (see ``kinds.py``) takes that one's claims.

A map's *heights* in a photo are its scores, averaged over like regions, as shares of their peak. The *bar* is
the height that a claim needs. *Saliency* is a map of each photo's subject that needs no tags.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.tagger import kinds
from cmiml_numba.photos.tagger.kinds import BACKDROP, SURELY_THING, THING, UNLOCATED, TaggedPhoto
from cmiml_numba.photos.tagger.regression import Linear, RegionRidge, TargetSums, over_peak, over_range
from cmiml_numba.photos.tagger.settings import MapSettings

# For each photo (n_regions, n_tags + 1): the regions that each of its tags claims, and then those of no tag.
ClaimedRegions = list[np.ndarray]


class TagKnowledge(NamedTuple):
    """What is known of the tags before any map."""

    follows: np.ndarray  # (n_labels, n_labels) see ``followers``
    hints: np.ndarray  # (n_labels,) added to the thingness
    overruled: Mapping[int, str]  # the kinds that the user has fixed


class LearnedMaps(NamedTuple):
    """The maps have a function for each tag, and then one for "none of the tags"."""

    maps: Linear
    without_fold: list[Linear]
    kinds: list[str]
    thingness: np.ndarray  # (n_labels,)
    shares: np.ndarray  # (n_labels,) of its photos' area that each tag claims
    untagged_share: float  # of all the photos' area


def learn_maps(
    regions: Sequence[PatchGroups],
    tokens: np.ndarray,
    given: np.ndarray,
    known: TagKnowledge,
    folds: np.ndarray,
    settings: MapSettings,
) -> LearnedMaps:
    """From each photo's regions, its class token, its row of the mask ``given``, and its fold."""
    competing = given & (given.astype(np.float32) @ known.follows.T == 0)
    takes = known.follows | np.eye(given.shape[1], dtype=bool)
    photos = [
        TaggedPhoto(of_photo, np.flatnonzero(row), of_photo.smoothing(settings.reading.temperature))
        for of_photo, row in zip(regions, competing, strict=True)
    ]
    ridge = RegionRidge(regions)
    first = _first_maps(ridge, competing, settings)

    saliency_map = kinds.fit_saliency(ridge, tokens, settings)
    saliency = [over_range(photo.smoothed(saliency_map)) for photo in photos]
    thingness = kinds.mean_thingness(photos, first, saliency, settings.core_level) + known.hints
    is_small, small_places = kinds.small_things(ridge, photos, first, settings)
    # A follower is of its leaders' kind.
    weights = takes * competing.sum(axis=0)
    with np.errstate(invalid="ignore"):
        thingness = weights @ np.nan_to_num(thingness) / weights.sum(axis=1)
    kind = np.where((thingness > settings.least_thingness) | (takes @ is_small), THING, BACKDROP).astype(
        object
    )
    kind[known.hints > SURELY_THING] = THING
    kind[list(known.overruled)] = list(known.overruled.values())
    kind[~given.any(axis=0)] = UNLOCATED

    rounds = _Rounds(
        ridge, photos, competing, kind == THING, is_small & (kind == THING), small_places, saliency, settings
    )
    claims = rounds.run(first)

    columns = [np.append(np.flatnonzero(row), -1) for row in given]
    claims = [
        np.column_stack([claimed[:, :-1] @ takes[np.ix_(its_columns[:-1], photo.tags)].T, claimed[:, -1]])
        for photo, claimed, its_columns in zip(photos, claims, columns, strict=True)
    ]
    by_fold = [
        ridge.sums(claims, columns, given.shape[1] + 1, np.flatnonzero(folds == fold))
        for fold in range(settings.n_folds)
    ]
    sums = TargetSums(*(np.sum(terms, axis=0) for terms in zip(*by_fold, strict=True)))
    without_fold = [
        ridge.fit(sums.minus(fold_sums), settings.map_ridge, folds[:, None] != fold)
        for fold, fold_sums in enumerate(by_fold)
    ]
    shares = np.where(given.any(axis=0), sums.totals[:-1] / np.maximum(given.sum(axis=0), 1), np.nan)
    untagged_share = float(sums.totals[-1] / len(photos))
    maps = ridge.fit(sums, settings.map_ridge)
    return LearnedMaps(maps, without_fold, kind.tolist(), thingness, shares, untagged_share)


def _first_maps(ridge: RegionRidge, tags: np.ndarray, settings: MapSettings) -> Linear:
    """The targets are (C + ρ diag C)⁻¹ y, for the centred tags y, their covariance C and the tag ridge ρ."""
    centred = tags - tags.mean(axis=0)
    covariance = centred.T @ centred / len(centred)
    covariance += np.diag(settings.tag_ridge * covariance.diagonal() + 1e-9)
    targets = np.linalg.solve(covariance, centred.T).T
    return ridge.fit(TargetSums(ridge.photo_means.T @ targets, targets.sum(axis=0)), settings.first_ridge)


class _Rounds(NamedTuple):
    """Steps 3 and 4."""

    ridge: RegionRidge
    photos: list[TaggedPhoto]
    tags: np.ndarray  # (n_photos, n_labels) mask
    is_thing: np.ndarray  # (n_labels,)
    is_small: np.ndarray  # (n_labels,)
    small_places: list[np.ndarray]
    saliency: list[np.ndarray]  # for each photo (n_regions, 1), from 0 to 1
    settings: MapSettings

    def run(self, first_maps: Linear) -> ClaimedRegions:
        # Objectness is learned from claims, so saliency stands in for it at the start.
        claims = self.first_claims(first_maps, [np.sqrt(salient) for salient in self.saliency])
        claims = self.first_claims(first_maps, self.objectness(claims))
        for _ in range(self.settings.n_rounds):
            claims = self.next_claims(claims)
        return claims

    def first_claims(self, maps: Linear, objectness: list[np.ndarray]) -> ClaimedRegions:
        """There is no map of "none" yet, so the bar is fixed, and backdrops must avoid objects too."""
        claims = []
        for row, photo in enumerate(self.photos):
            is_thing = self.is_thing[photo.tags]
            factors = np.where(is_thing, objectness[row], 1 - objectness[row] * is_thing.any())
            heights = photo.heights(maps) * factors
            claims.append(
                self._claimed(row, heights, self.settings.first_bar, self.settings.first_none_level)
            )
        return claims

    def next_claims(self, earlier: ClaimedRegions) -> ClaimedRegions:
        """Fit the maps and the objectness on the ``earlier`` claims, and claim again."""
        columns = [np.append(photo.tags, -1) for photo in self.photos]
        sums = self.ridge.sums(earlier, columns, self.tags.shape[1] + 1)
        maps = self.ridge.fit(sums, self.settings.map_ridge)
        untagged_share = sums.totals[-1] / len(self.photos)
        objectness = self.objectness(earlier)
        claims = []
        for row, photo in enumerate(self.photos):
            factors = np.where(
                self.is_thing[photo.tags], objectness[row] ** self.settings.objectness_power, 1
            )
            bar = self.settings.reading.claims.bar(photo.smoothed(maps, [-1]), untagged_share)
            claims.append(
                self._claimed(row, photo.heights(maps) * factors, bar, self.settings.none_level * bar)
            )
        return claims

    def objectness(self, claims: ClaimedRegions) -> list[np.ndarray]:
        """For each photo (n_regions, n_tags), from 0 to 1."""
        things = self.tags & self.is_thing
        on_things = [
            claimed[:, :-1] @ self.is_thing[photo.tags, None]
            for photo, claimed in zip(self.photos, claims, strict=True)
        ]
        of_all = self.ridge.sums(on_things, [[0]] * len(self.photos), 1)
        with_thing = self.ridge.sums(on_things, list(map(np.flatnonzero, things)), things.shape[1])
        learned = self.ridge.fit(of_all.minus(with_thing), self.settings.objectness_ridge, ~things)
        # Saliency stands in where few photos show other things.
        n_examples = (things.any(axis=1, keepdims=True) & ~things).sum(axis=0)
        trust = n_examples / (n_examples + self.settings.saliency_photos)
        return [
            trust[photo.tags] * over_range(photo.smoothed(learned, photo.tags))
            + (1 - trust[photo.tags]) * salient
            for photo, salient in zip(self.photos, self.saliency, strict=True)
        ]

    def _claimed(
        self, row: int, heights: np.ndarray, bar: np.ndarray | float, none_level: np.ndarray | float
    ) -> np.ndarray:
        tags = self.photos[row].tags
        # Objectness would pull a small thing onto the photo's subject, so its place is fixed.
        heights = np.where(self.is_small[tags], self.small_places[row], over_peak(heights))
        claimed = self.settings.reading.claims.margins(heights, self.is_thing[tags], bar) > 0
        return np.column_stack([claimed, heights.max(axis=1, keepdims=True, initial=0) < none_level])
