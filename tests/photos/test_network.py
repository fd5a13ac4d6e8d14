"""The real facebook/dinov2-small. Nothing here skips: without the extra or the model, it fails."""

import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.network import network_input
from cmiml_numba.photos.encoding.regions import PhotoRegions
from cmiml_numba.runtime import pretrained
from cmiml_numba.runtime.pretrained import find_model

pytestmark = pytest.mark.deep


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def model():
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small")


@pytest.fixture(scope="module")
def cat():
    return data.chelsea()[:294:3, 100:394:3]


def test_whole_photos_are_the_model_s_own_outputs(model, cat, capfd):
    import torch

    with torch.inference_mode():
        output = model(torch.from_numpy(network_input(cat, 14))[None])
    expected = np.hstack([output.pooler_output.numpy(), output.last_hidden_state[:, 1:].mean(dim=1).numpy()])
    capfd.readouterr()
    found = PhotoRegions("dinov2", backbone_dtype="float32").whole_photos([cat])
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    assert capfd.readouterr() == ("", "")


def test_features_find_the_cat_on_either_side(cat):
    person = data.astronaut()[:294:3, 80:374:3]
    photos = [np.hstack([cat, person]), np.hstack([person, cat])]
    regions = PhotoRegions("dinov2", n_regions=2)
    bags, masks = regions.fit_transform(photos), regions.masks(photos)
    left, right = [mask[49, 49] for mask in masks], [mask[49, 147] for mask in masks]
    assert (masks[0][:, :98] == left[0]).mean() > 0.9 < (masks[0][:, 98:] == right[0]).mean()
    likeness = np.corrcoef([bags[0][left[0]], bags[1][right[1]], bags[1][left[1]]])[0]
    assert likeness[1] > 0.9 and likeness[2] < 0.5


def test_odd_photos_and_their_batch_change_only_rounding(cat, monkeypatch, tmp_path):
    photos = [cat[:1, :1], cat[:40, :50], np.tile(cat[:1], (1, 9, 1)), cat[40:80, :50], cat[:, :2]]
    together = PhotoRegions("dinov2", segmentation="grid", batch_size=8).fit_transform(photos)
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "another"))
    alone = PhotoRegions("dinov2", segmentation="grid", batch_size=1).fit_transform(photos)
    assert together.n_features == 384
    assert_allclose(together.instances, alone.instances, rtol=2e-3, atol=2e-3)


def test_a_cached_run_does_not_import_torch():
    PhotoRegions("dinov2").fit([np.eye(20)])
    script = (
        "import sys, numpy, cmiml_numba as cm; cm.PhotoRegions('dinov2').fit_transform([numpy.eye(20)]);"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_bad_device_is_named(cat):
    with pytest.raises(ValueError, match="^device 'abacus'.*$"):
        PhotoRegions("dinov2", device="abacus").fit([cat])


def test_a_folder_gives_the_same_features(model, cat, tmp_path):
    model.save_pretrained(tmp_path / "copy")
    local = PhotoRegions("dinov2", backbone=tmp_path / "copy").whole_photos([cat[:30]])
    assert_array_equal(local, PhotoRegions("dinov2").whole_photos([cat[:30]]))


@pytest.mark.parametrize("fault", ["absent", "empty", "pickled", "damaged", "another model"])
def test_an_unusable_folder_gives_one_line(model, cat, tmp_path, fault):
    import torch

    folder = tmp_path / "backbone"
    if fault != "absent":
        folder.mkdir()
    if fault in ("pickled", "damaged"):
        model.config.save_pretrained(folder)
    if fault == "pickled":
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    if fault == "damaged":
        (folder / "model.safetensors").write_bytes(b"cut short")
    if fault == "another model":
        (folder / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(OSError, match=r"^the backbone .*model\.safetensors.*$"):
        PhotoRegions("dinov2", backbone=folder).fit([cat])


def save_tiny(folder, seed=0):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    Dinov2Model(Dinov2Config(hidden_size=12, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(
        folder
    )
    return folder


def features_of(photo, backbone, **settings):
    return PhotoRegions("dinov2", backbone=backbone, **settings).whole_photos([photo])


def test_a_backbone_s_own_statistics_are_used(tmp_path):
    folder = save_tiny(tmp_path / "tiny")
    brighter, plain = (features_of(np.full((7, 7), grey), folder) for grey in (151, 100))
    mean, deviation = network.IMAGENET.astype(float)
    settings = {"image_mean": list(mean - 0.2), "image_std": list(deviation)}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    assert_allclose(features_of(np.full((7, 7), 100), folder), brighter, atol=3e-3)
    assert np.abs(brighter - plain).max() > 0.1


def test_return_dict_false_changes_nothing(cat, tmp_path):
    expected = features_of(cat, save_tiny(tmp_path / "tiny"))
    config = tmp_path / "tiny/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"return_dict": False}))
    assert_array_equal(features_of(cat, config.parent), expected)


def test_bfloat16_is_close_and_says_when_it_is_slow(cat, model):
    with warnings.catch_warnings(record=True, action="always") as caught:
        halved = features_of(cat[:42, :42], "facebook/dinov2-small", backbone_dtype="bfloat16")
    exact = features_of(cat[:42, :42], "facebook/dinov2-small", backbone_dtype="float32")
    assert 0.99 < np.corrcoef(halved, exact)[0, 1] < 1 - 1e-7
    said = any("no bfloat16 instructions" in str(warning.message) for warning in caught)
    assert said == pretrained.lacks_bfloat16(model.device)


def test_a_fitted_model_loads_its_own_commit_and_never_a_conversion(cat, tmp_path, monkeypatch):
    from huggingface_hub import constants
    from transformers import AutoModel

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--tests--tiny"
    (repository / "refs").mkdir(parents=True)

    def publish(seed):
        folder = save_tiny(repository / "snapshots" / (str(seed) * 40), seed)
        (folder / "preprocessor_config.json").write_text("{}")
        (repository / "refs/main").write_text(folder.name)
        return folder

    first = publish(1)
    fitted = PhotoRegions("dinov2", backbone="tests/tiny").fit([cat])
    second = publish(2)
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(features_of(cat, "tests/tiny"), features_of(cat, second))
    revisions, load = [], AutoModel.from_pretrained
    monkeypatch.setattr(
        AutoModel, "from_pretrained", lambda *a, **k: revisions.append(k["revision"]) or load(*a, **k)
    )
    assert_array_equal(fitted.whole_photos([cat]), features_of(cat, first))
    # transformers looks for a conversion only at the revision "main".
    assert revisions == [first.name, None]


@pytest.mark.parametrize("quiet", ["0", "1"])
def test_a_download_shows_its_progress_unless_quiet(monkeypatch, tmp_path, quiet):
    from huggingface_hub.utils import are_progress_bars_disabled

    monkeypatch.setenv("CMIML_QUIET", quiet)
    with find_model(network.BACKBONE, str(tmp_path)).loading():
        assert are_progress_bars_disabled() == (quiet == "1")
    assert not are_progress_bars_disabled()
