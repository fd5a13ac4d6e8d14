"""The index of photos: what it keeps, and when the networks run."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.photos.encoding import network, signatures
from cmiml_numba.photos.encoding.patches import N_REGIONS, PatchGroups
from cmiml_numba.photos.pixels.frames import picture_area
from cmiml_numba.runtime.cache import IndexFile
from tests.fake_network import install_network

FIT = "fit photos --tags tags.csv --model m --quiet"


@pytest.fixture(autouse=True)
def batches(album, tmp_path, monkeypatch):
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return install_network(monkeypatch, tmp_path / "cache")


def test_only_a_new_or_changed_picture_goes_through_the_networks(batches):
    assert main(FIT.split()) == 0
    batches.clear()
    Path("photos/000.png").rename("photos/renamed.png")
    keywords = PngImagePlugin.PngInfo()
    keywords.add_text("Keywords", "holiday")
    Image.open("photos/001.png").copy().save("photos/001.png", pnginfo=keywords)
    Image.open("photos/002.png").rotate(180).save("photos/002.png")
    assert main(["predict", "m", "photos", "--out", "p.csv"]) == 0
    assert batches == [1]


def test_a_file_is_not_opened_again_until_it_changes(monkeypatch):
    monkeypatch.setattr("cmiml_numba.runtime.cache._SETTLING_NANOSECONDS", 0)
    paths = sorted(Path("photos").iterdir())
    first = signatures.checked_signatures(paths, 1)
    status = paths[0].stat()
    paths[0].write_bytes(paths[0].read_bytes()[:-40] + bytes(40))
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    opened = []
    monkeypatch.setattr(
        signatures, "pixels_of", lambda path, _: opened.append(path) or np.zeros((2, 2, 3), np.uint8)
    )
    again = signatures.checked_signatures(paths, 1)
    assert opened == paths[:1]
    assert [one.key for one in again[1:]] == [one.key for one in first[1:]]
    assert_array_equal(again[5].details, first[5].details)


def test_indexing_goes_on_after_a_kill(batches, tmp_path):
    program = f"""
import os, pytest
from pathlib import Path
from cmiml_numba.cli.main import main
from cmiml_numba.photos.encoding import network
from tests.fake_network import install_network
batches = install_network(pytest.MonkeyPatch(), Path("cache").absolute())
run = network.run_network
network.run_network = lambda *given: os.kill(os.getpid(), 9) if len(batches) == 3 else run(*given)
main({FIT.split()!r} + ["--jobs", "1"])
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.run([sys.executable, "-c", program], env=environment, check=False).returncode == -9
    assert main(FIT.split()) == 0
    assert sum(batches) == 30 - 3 * 4


def test_a_damaged_index_is_begun_again_and_can_be_cleared(batches):
    assert main(FIT.split()) == 0
    IndexFile().path.write_bytes(b"junk" * 5000)
    assert main(FIT.split()) == 0
    assert sum(batches) == 60
    assert main(["cache", "--clear"]) == 0 and not IndexFile().path.exists()


def test_on_dask_the_workers_run_the_networks(monkeypatch):
    distributed = pytest.importorskip("distributed")
    run, threads = network.run_network, []
    monkeypatch.setattr(
        network, "run_network", lambda *given: threads.append(threading.current_thread().name) or run(*given)
    )
    with distributed.LocalCluster(
        1, threads_per_worker=1, processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None
    ) as cluster:
        assert main([*FIT.split(), "--scheduler", cluster.scheduler_address]) == 0
    assert len(threads) == 8 and all("Dask" in name for name in threads)
    photos = cm.read("photos", "tags.csv")
    assert_array_equal(cm.load_model("m").predict(photos), photos.labels)


def test_a_photo_s_regions_are_small_and_keep_a_small_object():
    rng = np.random.default_rng(0)
    grid = rng.normal(size=(4, 384))[np.arange(14 * 18).reshape(14, 18) // 63] + rng.normal(
        0, 0.5, (14, 18, 384)
    )
    grid[3, 3] = rng.normal(size=384)
    patches = PatchGroups.of_each_patch(grid)
    content = patches.merged().to_bytes()
    stored = PatchGroups.from_bytes(content)
    assert len(content) < 32_000 and len(stored.features) == N_REGIONS
    assert_allclose(stored.features[stored.grid[3, 3]], patches.features[3 * 18 + 3], atol=1e-3)


@pytest.mark.parametrize("shade", [0, 250])
def test_a_frame_is_found_but_a_sky_or_a_plain_ground_is_none(shade):
    picture = np.random.default_rng(0).integers(70, 180, size=(100, 150, 3), dtype=np.uint8)
    framed = np.pad(picture, [(3, 5), (4, 9), (0, 0)], constant_values=shade)
    assert picture_area(framed) == (slice(5, 101), slice(6, 152))
    with_sky = np.pad(picture, [(15, 0), (0, 0), (0, 0)], constant_values=shade)
    is_ball = np.hypot(*np.ogrid[-50:50, -50:50])[..., None] < 42
    for photo in picture, with_sky, np.where(is_ball, picture[:, :100], shade), np.full_like(picture, shade):
        assert photo[picture_area(photo)].shape == photo.shape


def test_an_index_that_cannot_grow_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path / "full"))
    index = IndexFile()
    index.put({"old": b"1"})
    with closing(sqlite3.connect(index.path)) as database, database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, 'full'); END")
    with pytest.warns(UserWarning, match="cannot be written"):
        index.put({"added to a full index": b"2"})
    assert index.get(["old", "added to a full index", "other"]) == [b"1", b"2", None]
    assert index.has(["old", "other"]) == [True, False]
