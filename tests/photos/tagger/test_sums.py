"""PhotoTagger's steps, against the same steps written naively."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from cmiml_numba.models.tag_table.new_tags import graded
from cmiml_numba.photos.encoding.patches import PatchGroups
from cmiml_numba.photos.tagger import kinds, maps, whole_photos, witnesses
from cmiml_numba.photos.tagger.kinds import TaggedPhoto
from cmiml_numba.photos.tagger.regression import Linear, RegionRidge
from cmiml_numba.photos.tagger.settings import MapSettings
from cmiml_numba.photos.tagger.whole_photos import sample_by_tag
from tests.reference.photo_tagger import kernel_ridge_left_out, next_claims, ridge


def random_photos(rng, count):
    grids = (rng.normal(0.3, size=(3, rng.integers(3, 6), 5)) for _ in range(count))
    return [PatchGroups.of_each_patch(grid).merged(7) for grid in grids]


def test_every_photo_weighs_the_same_whatever_its_patches():
    rng = np.random.default_rng(0)
    photos = random_photos(rng, 4)
    targets = [rng.random((len(photo.features), 2)) for photo in photos]
    shared = RegionRidge(photos)
    found = shared.fit(shared.sums(targets, [[0, 1]] * 4, 2), 0.3)
    rows = np.vstack([photo.features for photo in photos])
    weights = np.concatenate([photo.areas / 4 for photo in photos])
    expected = ridge(rows, np.vstack(targets), 0.3 * shared.values.mean(), weights)
    assert_allclose(found.weights, expected[0], atol=1e-5)
    assert_allclose(found.biases, expected[1], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_round_of_the_maps(seed):
    rng = np.random.default_rng(seed)
    regions = random_photos(rng, 20)
    tags = rng.random((20, 4)) < 0.45
    is_thing = np.array([True, True, False, False])
    photos = [
        TaggedPhoto(own, np.flatnonzero(row), own.smoothing(0.1))
        for own, row in zip(regions, tags, strict=True)
    ]
    saliency = [rng.random((len(own.features), 1)) for own in regions]
    start = [(own.features > 0.3) & np.append(row, True) for own, row in zip(regions, tags, strict=True)]
    columns = [np.append(photo.tags, -1) for photo in photos]
    claims = [own[:, kept] for own, kept in zip(start, columns, strict=True)]
    places = [own[:, :-1] for own in claims]
    rounds = maps._Rounds(
        RegionRidge(regions), photos, tags, is_thing, np.zeros(4, bool), places, saliency, MapSettings()
    )
    expected = next_claims(regions, tags, is_thing, start, saliency, MapSettings())
    for found, naive, kept in zip(rounds.next_claims(claims), expected, columns, strict=True):
        assert_array_equal(found, naive[:, kept])


def test_whole_photos_with_each_group_left_out():
    rng = np.random.RandomState(1)
    summaries, joint = rng.normal(size=(2, 24, 8))
    tags = rng.rand(24, 3) < 0.4
    groups = np.r_[np.arange(14), np.repeat([14, 15], 5)]
    space, _, scores = whole_photos.fit_whole_photos(summaries, joint, graded(tags, {}), groups, rng)
    points = space.points(summaries, joint).astype(float)
    expected = kernel_ridge_left_out(points, space.centres.astype(float), tags.astype(float), 0.3, groups)
    assert_allclose(scores, expected, atol=2e-3)


def test_a_new_tag_s_seeds_keep_their_order_below_its_examples():
    tags = np.array([[1, 1], [1, 0], [0, 1], [1, 0], [1, 1]], dtype=bool)
    targets = graded(tags, {0: [4, 0, 3]}).toarray()
    assert targets[1, 0] >= targets[4, 0] > targets[0, 0] > targets[3, 0] > targets[2, 0] == 0
    assert_allclose(targets.sum(axis=0), tags.sum(axis=0), rtol=1e-6)
    assert_allclose(targets[:, 1], tags[:, 1])


def test_witnesses_without_each_fold():
    rng = np.random.default_rng(2)
    photos = random_photos(rng, 30)
    tags = rng.random((30, 2)) < 0.5
    folds = np.arange(30) % 3
    by_fold = [Linear(rng.normal(size=(5, 3)), np.zeros(3)) for _ in range(3)]
    fitted = witnesses.fit_witnesses(photos, tags, folds, by_fold, 0.05, 1)
    for tag in range(2):
        pairs = zip(photos, folds, strict=True)
        rows = np.array(
            [
                softmax(own.features @ by_fold[fold].weights[:, tag] / 0.05) @ own.features
                for own, fold in pairs
            ]
        )
        # The bias has a slight penalty too, which keeps it finite where a fold holds every photo.
        design = np.c_[rows - rows.mean(axis=0), np.ones(30)]
        penalty = np.diag([3.0 * 30 * rows.var(axis=0).mean()] * 5 + [0.01])
        kept = design[folds != 0]
        weights = np.linalg.solve(kept.T @ kept + penalty, kept.T @ tags[folds != 0, tag])
        found = witnesses.witness_scores(photos[0], by_fold[0], fitted[0], 0.05)[tag]
        assert_allclose(found, design[0] @ weights, atol=1e-5)


def test_a_sample_keeps_every_rare_tag():
    tags = np.c_[np.arange(200) < 190, np.eye(200, dtype=bool)[:, 50:60]]
    rows = sample_by_tag(tags, 20, np.random.RandomState(0))
    assert len(rows) == 20 and tags[rows].any(axis=0).all() and rows.max() >= 190


@pytest.mark.parametrize(("wide_level", "is_small"), [(0.3, True), (0.9, False)])
def test_a_wide_map_with_one_best_spot_is_no_small_thing(wide_level, is_small):
    grid = np.repeat([0, 1, 2], [2, 48, 50]).reshape(10, 10)
    regions = [PatchGroups(np.eye(3, dtype=np.float32), grid)] * 4
    photos = [kinds.TaggedPhoto(own, np.array([0]), np.eye(3)) for own in regions]
    first_map = Linear(np.array([[1], [wide_level], [0]]), np.zeros(1))
    assert kinds.small_things(RegionRidge(regions), photos, first_map, MapSettings())[0] == [is_small]
