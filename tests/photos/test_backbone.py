"""Batching and caching around a stand-in for the network, whose patch features are colours."""

import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.runtime import pretrained
from cmiml_numba.store.model_file import load_model, save_model
from tests.fake_network import install_detector, install_joint_model


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that went through the network."""
    sizes = []

    def colours(_, photos, resolution=network.FINE):
        sizes.append(len(photos))
        grids = [
            Image.fromarray(photo).resize(network.patch_grid(*photo.shape[:2], resolution)[::-1], Image.BOX)
            for photo in photos
        ]
        return [(photo[0, 0], np.asarray(grid)) for photo, grid in zip(photos, grids, strict=True)]

    monkeypatch.setattr(pretrained, "hub_commit", lambda _, name: f"of {name}")
    monkeypatch.setattr(network, "load_network", lambda *_: None)
    monkeypatch.setattr(network, "run_network", colours)
    install_joint_model(monkeypatch)
    install_detector(monkeypatch)
    return sizes


@pytest.fixture
def photos():
    return list(np.random.default_rng(0).integers(256, size=(6, 42, 56, 3), dtype=np.uint8))


def test_each_photo_passes_once_whatever_is_asked(photos, batches):
    PhotoRegions("dinov2", batch_size=3).fit_transform(photos + photos[:2])
    PhotoRegions("dinov2", segmentation="grid", n_regions=4).fit_transform(photos)
    PhotoRegions("dinov2", n_regions=3).masks(photos)
    PhotoRegions("dinov2").whole_photos(photos)
    assert batches == [1, 2, 3]


def test_rows_and_whole_photos_are_means_of_the_patches(batches):
    photo, mask = np.zeros((28, 56, 3), dtype=np.uint8), np.full((28, 56), -1)
    photo[:, :28, 0], photo[:, 28:, 2], mask[:, :20], mask[:, 36:] = 200, 100, 9, 4
    regions = PhotoRegions("dinov2")
    assert_allclose(regions.fit_transform([(photo, mask)])[0], [[0, 0, 100], [200, 0, 0]])
    assert_allclose(regions.whole_photos([photo]), [[200, 0, 0, 100, 0, 50]])
    assert regions.get_feature_names_out().tolist() == ["dinov2_0", "dinov2_1", "dinov2_2"]


def test_whole_photos_of_other_features_are_one_region(photos):
    regions = PhotoRegions("histograms").fit(photos)
    expected = regions.transform([(photo, np.zeros((42, 56))) for photo in photos]).instances
    assert_array_equal(regions.whole_photos(photos), expected)
    assert regions.n_regions == "auto"


@pytest.mark.parametrize(
    ("features", "segmentation", "n_regions"), [("histograms", "ncut", 10), ("dinov2", "patches", 32)]
)
def test_auto_follows_the_features(photos, batches, features, segmentation, n_regions):
    masks = PhotoRegions(features).masks(photos[:1])
    assert masks[0].max() + 1 == n_regions
    assert_array_equal(masks, PhotoRegions(segmentation=segmentation, n_regions=n_regions).masks(photos[:1]))


@pytest.mark.parametrize("segmentation", ["patches", "ncut", "slic", "grid"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 900), (700, 2), (60, 80)])
def test_flat_tiny_and_thin_photos(batches, segmentation, shape):
    photo, regions = np.full(shape, 9, dtype=np.uint8), PhotoRegions("dinov2", segmentation=segmentation)
    bag, mask = regions.fit_transform([photo])[0], regions.masks([photo])[0]
    assert mask.shape == shape
    assert_array_equal(np.unique(mask), np.arange(len(bag)))
    assert_allclose(bag, 9)


def test_processes_and_an_unwritable_cache_change_nothing(photos, batches, monkeypatch, tmp_path):
    expected = PhotoRegions("dinov2", n_jobs=1).fit_transform(photos).instances
    (tmp_path / "file").touch()
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "file" / "below"))
    with parallel_config("loky"):
        assert_array_equal(PhotoRegions("dinov2", n_jobs=2).fit_transform(photos).instances, expected)


def test_a_folder_is_known_by_its_content(photos, batches, tmp_path):
    for name, weights, passes in [("a", b"1", 1), ("b", b"1", 1), ("a", b"22", 2)]:
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "model.safetensors").write_bytes(weights)
        PhotoRegions("dinov2", backbone=tmp_path / name).fit(photos)
        assert len(batches) == passes


def test_a_saved_model_on_a_warm_cache_needs_no_torch(photos, batches, monkeypatch, tmp_path):
    regions = PhotoRegions("dinov2")
    expected = regions.fit_transform(photos).instances
    save_model(regions, tmp_path / "model.npz")
    monkeypatch.setattr(network, "load_network", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_array_equal(load_model(tmp_path / "model.npz").transform(photos).instances, expected)


def test_a_missing_extra_says_what_to_install(photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    network.load_network.cache_clear()
    with pytest.raises(ImportError, match=r"^.*pip install torch transformers$"):
        PhotoRegions("dinov2").fit(photos)


@pytest.mark.parametrize("setting", ["backbone", "backbone_dtype", "batch_size"])
def test_a_bad_setting_is_named(photos, batches, setting):
    with pytest.raises(ValueError, match=setting):
        PhotoRegions("dinov2", **{setting: 0}).fit(photos)


def test_a_refit_on_one_photo_moves_the_backbone_and_keeps_the_bags(photos, batches):
    regions = PhotoRegions("dinov2", n_regions=3, backbone="old")
    expected = regions.fit_transform(photos).instances
    assert regions.set_params(backbone="new").recipe_.backbone == "old"
    assert regions.fit(photos[:1]).recipe_.backbone == "new"
    assert_array_equal(regions.transform(photos).instances, expected)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """The file of a backbone in the relative folder models/mine."""
    monkeypatch.chdir(tmp_path)
    Path("models/mine").mkdir(parents=True)
    (path := tmp_path / "models/mine/model.safetensors").write_bytes(b"first")
    return path


@pytest.fixture(params=["PhotoRegions", "PhotoTagger"])
def fitted(request, photos, batches, tmp_path):
    """Fits, saves and loads a model. The result is what gives its answers."""

    def fit(**settings):
        if request.param == "PhotoRegions":
            save_model(PhotoRegions("dinov2", n_regions=3, **settings).fit(photos), tmp_path / "m")
            return lambda: load_model(tmp_path / "m").transform(photos).instances
        save_model(cm.PhotoTagger(**settings).fit(photos, [[1, 0], [0, 1]] * 3), tmp_path / "m")
        return lambda: load_model(tmp_path / "m").decision_function(photos)

    return fit


def test_changed_weights_are_refused_but_other_files_do_not_matter(fitted, weights):
    answers = fitted(backbone="models/mine")
    expected = answers()
    weights.write_bytes(b"other weights")
    with pytest.raises(ValueError, match="backbone in models/mine has changed since this model was fitted"):
        answers()
    weights.write_bytes(b"first")
    weights.with_name("notes.json").write_text("{}")
    assert_array_equal(answers(), expected)


def test_a_model_keeps_its_commit_and_dtype_when_the_hub_moves_on(fitted, photos, monkeypatch, tmp_path):
    answers, loaded = fitted(backbone_dtype="bfloat16"), set()
    monkeypatch.setattr(pretrained, "hub_commit", lambda *_: "newer")
    monkeypatch.setattr(
        network, "load_network", lambda model, _, dtype, __: loaded.add((model.commit, dtype))
    )
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "empty"))
    answers()
    assert loaded == {("of facebook/dinov2-small", "bfloat16")}


def test_another_commit_or_dtype_misses_the_cache(photos, batches, monkeypatch):
    for commit, dtype, passes in [
        ("a", "float32", 1),
        ("a", "bfloat16", 2),
        ("b", "float32", 3),
        ("a", "float32", 3),
    ]:
        monkeypatch.setattr(pretrained, "hub_commit", lambda *_, commit=commit: commit)
        PhotoRegions("dinov2", backbone_dtype=dtype).fit(photos)
        assert len(batches) == passes


def test_a_relative_folder_is_not_asked_of_the_hub_from_elsewhere(fitted, weights, monkeypatch):
    answers = fitted(backbone="models/mine")
    monkeypatch.chdir("models")
    monkeypatch.setattr(pretrained, "hub_commit", pytest.fail)
    with pytest.raises(OSError, match="backbone models/mine .*the folder is missing"):
        answers()
    with pytest.raises(OSError, match="the folder is missing"):
        fitted(backbone="./mine2")


def test_a_photo_tagger_can_be_told_where_its_folder_went(photos, batches, weights):
    model = cm.PhotoTagger(backbone="models/mine").fit(photos, [[1, 0], [0, 1]] * 3)
    expected = model.decision_function(photos)
    weights.parent.rename("moved")
    assert_array_equal(model.set_params(backbone="moved").decision_function(photos), expected)


def test_a_released_model_has_no_version_and_keeps_imagenet_s_statistics(
    photos, batches, weights, monkeypatch
):
    expected = PhotoRegions("dinov2", backbone="models/mine").fit_transform(photos).instances
    state = PhotoRegions("dinov2", backbone="models/mine").get_params()
    del state["backbone_dtype"]
    old, asked = PhotoRegions.__new__(PhotoRegions), set()
    old.__setstate__(state | {"features_": "dinov2", "n_patch_features_": 3})
    monkeypatch.setattr(network, "load_network", lambda *arguments: asked.add(arguments[2:]))
    assert_array_equal(pickle.loads(pickle.dumps(old)).transform(photos).instances, expected)
    assert asked == {("float32", False)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_mean": [0.5, 0.5, 0.2], "image_std": 0.1}, [-3, -3, 0]),
        ({"image_mean": 0.5, "do_normalize": False}, [0.2] * 3),
        ({"image_mean": 50, "image_std": 2, "do_rescale": False}, [0.5] * 3),
        ({}, [-0.285 / 0.229, -0.256 / 0.224, -0.206 / 0.225]),
    ],
)
def test_a_preprocessor_s_settings_decide_the_input(settings, expected):
    pixels = network.network_input(np.full((7, 14, 3), 51, np.uint8), 2, network.channel_statistics(settings))
    assert_allclose(pixels, np.broadcast_to(np.reshape(expected, (3, 1, 1)), (3, 2, 4)), atol=1e-5)


def test_on_dask_the_workers_run_the_network(photos, batches, monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    expected, run, threads = PhotoRegions("dinov2").fit_transform(photos).instances, network.run_network, []
    monkeypatch.setattr(
        network, "run_network", lambda *given: threads.append(threading.current_thread()) or run(*given)
    )
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "empty"))
    cluster = {
        "processes": False,
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "protocol": "tcp://",
    }
    with distributed.Client(dashboard_address=None, **cluster), parallel_config("dask"):
        assert_array_equal(PhotoRegions("dinov2", batch_size=2).fit_transform(photos).instances, expected)
    assert len(threads) == 4 and threading.current_thread() not in threads


def test_a_fit_that_cannot_keep_its_index_says_so_and_runs_the_network_once(photos, batches, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.warns(UserWarning, match="index .* cannot be written.*CMIML_CACHE"):
        cm.PhotoTagger().fit(photos, [[1, 0], [0, 1]] * 3).predict(photos)
    assert sum(batches) == 6
