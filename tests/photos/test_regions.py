import pickle
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from cmiml_numba import CMIML
from cmiml_numba.photos.encoding import photo_tasks
from cmiml_numba.photos.encoding.regions import PhotoRegions


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def photos(tmp_path):
    """Noise, with a red half in the even photos and a blue half in the odd ones."""
    paths = [tmp_path / f"{index}.png" for index in range(4)]
    for index, path in enumerate(paths):
        pixels = np.random.default_rng(index).integers(60, size=(40, 56, 3), dtype=np.uint8)
        pixels[:20, :, index % 2 * 2] += 190
        Image.fromarray(pixels).save(path)
    return paths


@pytest.mark.parametrize(
    ("features", "starts", "last"),
    [
        ("words", [0, 300], "colour_word_99"),
        ("sift", [0], "sift_word_299"),
        ("histograms", [0, 16], "colour_31"),
    ],
)
def test_rows_are_histograms_of_the_regions_that_masks_number(photos, features, starts, last):
    regions = PhotoRegions(features, n_regions=5)
    bags, names = regions.fit_transform(photos), regions.get_feature_names_out()
    assert_array_equal(bags.sizes, [5] * 4)
    assert_allclose(np.add.reduceat(bags.instances, starts, axis=1), 1)
    assert (len(names), names[-1]) == (bags.n_features, last)
    pairs = list(zip(photos, regions.masks(photos), strict=True))
    assert_array_equal(regions.transform(pairs).instances, bags.instances)


def test_it_is_a_scikit_learn_transformer(photos):
    with pytest.raises(NotFittedError):
        PhotoRegions().transform(photos)
    Y = np.eye(2, dtype=int)[[0, 1, 0, 1]]
    pipeline = clone(make_pipeline(PhotoRegions(n_regions=2), CMIML())).fit(photos, Y)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).decision_function(photos).argmax(axis=1), Y[:, 1])


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_workers_change_nothing(photos, backend, monkeypatch, tmp_path):
    alone = PhotoRegions(n_jobs=1).fit_transform(photos)
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "another"))
    with parallel_config(backend):
        assert_array_equal(PhotoRegions(n_jobs=2).fit_transform(photos).instances, alone.instances)


def test_a_new_codebook_cuts_nothing_and_a_repeat_decodes_nothing(photos, monkeypatch):
    first = PhotoRegions().fit_transform(photos)
    monkeypatch.setitem(photo_tasks.SEGMENTATIONS, "ncut", None)
    assert (PhotoRegions(random_state=1).fit_transform(photos).instances != first.instances).any()
    monkeypatch.setattr(photo_tasks, "decode", None)
    assert_array_equal(PhotoRegions().fit_transform(photos).instances, first.instances)


def test_the_cache_follows_content_and_settings(photos):
    regions = PhotoRegions("histograms")
    before = regions.fit_transform(photos)
    photos[0].write_bytes(photos[1].read_bytes())
    assert_array_equal(regions.transform(photos[:1])[0], before[1])
    for change in [{"max_side": 30}, {"segmentation": "grid"}, {"n_regions": 3}]:
        assert not np.array_equal(
            clone(regions).set_params(**change).fit_transform(photos[1:2])[0], before[1]
        )


def test_a_damaged_or_unwritable_cache_changes_nothing(photos, cache, monkeypatch):
    expected = PhotoRegions().fit_transform(photos).instances
    with closing(sqlite3.connect(cache / "features.sqlite")) as database, database:
        entries = database.execute("SELECT key, arrays FROM features").fetchall()
        assert len(entries) > 3
        for index, (key, whole) in enumerate(entries):
            damaged = [b"", whole[:-30], whole[:300] + bytes(40) + whole[340:]][index % 3]
            database.execute("UPDATE features SET arrays = ? WHERE key = ?", [damaged, key])
    assert_array_equal(PhotoRegions().fit_transform(photos).instances, expected)
    monkeypatch.setenv("CMIML_CACHE", str(photos[0] / "below-a-file"))
    assert_array_equal(PhotoRegions().fit_transform(photos).instances, expected)


@pytest.mark.parametrize("segmentation", ["ncut", "slic", "grid"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 900), (700, 2), (60, 80)])
@pytest.mark.parametrize("top", [1, 256])
def test_flat_tiny_and_thin_photos(segmentation, shape, top):
    photo = np.random.default_rng(0).integers(top, size=(*shape, 3), dtype=np.uint8)
    regions = PhotoRegions(segmentation=segmentation)
    bag, mask = regions.fit_transform([photo])[0], regions.masks([photo])[0]
    assert mask.shape == shape
    assert_array_equal(np.unique(mask), np.arange(len(bag)))
    assert_allclose(bag.sum(axis=1), 2)


def test_own_masks_are_numbered_in_the_order_of_their_ids(tmp_path):
    ids, photo = np.array([[7, 7, -5], [0, 200, 200]]), np.zeros((2, 3), dtype=np.uint8)
    Image.fromarray(np.dstack([ids.clip(0)] * 3 + [(ids >= 0) * 255]).astype(np.uint8)).save(
        tmp_path / "m.png"
    )
    masks = [ids, ids * 1.0, partial(np.array, ids), tmp_path / "m.png"]
    assert_array_equal(PhotoRegions().masks([(photo, mask) for mask in masks]), [[[1, 1, -1], [0, 2, 2]]] * 4)


def test_a_region_too_small_to_survive_scaling_keeps_its_row():
    photo, mask = np.zeros((200, 200, 3), dtype=np.uint8), np.ones((200, 200), dtype=int)
    photo[100:, :, 0], mask[190, 10] = 255, 0
    bag = PhotoRegions("histograms", max_side=20).fit_transform([(photo, mask)])[0]
    assert_allclose(bag[:, 16 + 1], [1, 0.5], atol=0.06)


def test_a_mask_of_the_wrong_size_names_both_files(photos, tmp_path):
    Image.new("L", (40, 56)).save(tmp_path / "mask.png")
    for work in (PhotoRegions("histograms").fit_transform, PhotoRegions().masks):
        with pytest.raises(ValueError, match=r"mask.png of .*0.png has shape \(56, 40\).*\(40, 56\)"):
            work([(photos[0], tmp_path / "mask.png")])


@pytest.mark.parametrize("mask", [np.full((40, 56), -1), np.full((40, 56), 0.5), np.zeros((40, 56, 3))])
def test_a_bad_mask_names_its_photo(photos, mask):
    with pytest.raises(ValueError, match="the mask of .*0.png"):
        PhotoRegions().masks([(photos[0], mask)])


@pytest.mark.parametrize("setting", ["features", "segmentation", "n_regions", "max_side", "n_jobs"])
def test_a_bad_setting_is_named(photos, setting):
    with pytest.raises(ValueError, match=setting):
        PhotoRegions(**{setting: 0}).fit(photos)


@pytest.mark.parametrize("given", ["photo.png", [], np.zeros((8, 8, 3))])
def test_photos_must_be_a_list(given):
    with pytest.raises(ValueError, match="photos"):
        PhotoRegions().fit(given)


def test_progress_goes_to_stderr_when_asked_for(photos, capsys):
    PhotoRegions("histograms").fit_transform(photos)
    assert capsys.readouterr() == ("", "")
    PhotoRegions("histograms", verbose=1).fit_transform(photos)
    assert "4/4" in capsys.readouterr().err


def test_a_photo_replaced_during_a_run_does_not_spoil_the_cache(photos, monkeypatch, tmp_path):
    regions = PhotoRegions("histograms", n_jobs=1).fit(photos)
    expected, decode, first = regions.transform(photos[:2]), photo_tasks.decode, photos[0].read_bytes()
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "empty"))
    with monkeypatch.context() as patch:
        patch.setattr(
            photo_tasks,
            "decode",
            lambda *given: photos[0].write_bytes(photos[1].read_bytes()) and decode(*given),
        )
        assert_array_equal(regions.transform(photos[:1])[0], expected[0])
    assert_array_equal(regions.transform(photos[:1])[0], expected[1])
    photos[0].write_bytes(first)
    assert_array_equal(regions.transform(photos[:1])[0], expected[0])


def test_reused_workers_follow_a_change_of_folder(tmp_path, monkeypatch):
    for size in (4, 6):
        (tmp_path / str(size)).mkdir()
        monkeypatch.chdir(tmp_path / str(size))
        Image.new("L", (size, size)).save("a.png")
        with parallel_config("loky"):
            masks = PhotoRegions(segmentation="grid", n_jobs=2).masks(["a.png", ("a.png", "a.png")])
        assert [mask.shape for mask in masks] == [(size, size)] * 2
