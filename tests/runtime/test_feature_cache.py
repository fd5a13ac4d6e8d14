import math
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmiml_numba.cli.main import main
from cmiml_numba.runtime import cache as feature_cache
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.threads import map_on_threads

ARRAYS = {"values": np.zeros(12_000)}  # ten of these fit in a megabyte


def put(cache, numbers):
    for number in numbers:
        cache.put(str(number), ARRAYS, compress=False)


def kept(cache):
    with closing(sqlite3.connect(cache.path)) as database:
        return sorted(int(key) for (key,) in database.execute("SELECT key FROM features"))


def test_the_least_recently_used_go_first(tmp_path, monkeypatch):
    put(cache := FeatureCache(tmp_path / "file", 1.05e6), range(10))
    monkeypatch.setattr(feature_cache, "_RUN_START", time.time_ns())  # a later run
    assert cache.get("0")
    put(cache, [10, 11])
    assert kept(cache) == [0, *range(3, 12)]


def test_a_run_past_the_limit_keeps_it_and_warns_once(tmp_path):
    cache = FeatureCache(tmp_path / "file", 1.04e6)
    with pytest.warns(UserWarning, match="limit of 1.0 MB.*raise CMIML_CACHE_LIMIT") as caught:
        for number in range(30):
            put(cache, [number])
            assert cache.path.stat().st_size <= cache.limit
    assert len(caught) == 1 and kept(cache) == list(range(20, 30))


def test_a_lower_limit_shrinks_the_file(tmp_path):
    put(FeatureCache(tmp_path / "file", math.inf), range(10))
    with pytest.warns(UserWarning, match="do not fit"):
        put(cache := FeatureCache(tmp_path / "file", 0), [10])
    assert kept(cache) == [] and cache.path.stat().st_size < 50_000


def test_threads_lose_no_entry(tmp_path):
    cache = FeatureCache(tmp_path / "file", math.inf)
    list(map_on_threads(lambda number: put(cache, [number]), range(60), None))
    assert kept(cache) == list(range(60))


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path):
    put(cache := FeatureCache(tmp_path / "file", math.inf), [0])
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute(
            "CREATE TRIGGER full BEFORE UPDATE ON features BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
    assert_array_equal(cache.get("0")["values"], ARRAYS["values"])


def test_a_damaged_file_is_begun_again(tmp_path):
    cache = FeatureCache(tmp_path / "file", math.inf)
    cache.path.write_bytes(b"junk" * 5000)
    cache.cached("0", lambda: ARRAYS)
    assert kept(cache) == [0]


@pytest.mark.parametrize(("text", "limit"), [("", 1e10), ("1.5 gb", 1.5e9), ("0MB", 0), ("None", math.inf)])
def test_the_limit_comes_from_the_environment(monkeypatch, text, limit):
    monkeypatch.setenv("CMIML_CACHE_LIMIT", text)
    assert FeatureCache.of_user().limit == limit


@pytest.mark.parametrize("text", ["10", "-1GB", "lots"])
def test_a_bad_limit_is_named(monkeypatch, capsys, text):
    monkeypatch.setenv("CMIML_CACHE_LIMIT", text)
    assert main(["cache"]) == 2
    assert "CMIML_CACHE_LIMIT must be a size such as 500MB" in capsys.readouterr().err


def test_only_the_cache_s_own_files_are_deleted(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path))
    put(cache := FeatureCache.of_user(), range(3))
    old = tmp_path / "photos/bags" / digest(0)[:2] / f"{digest(0)}.npz"  # of an earlier release
    others = [tmp_path / name for name in ("photos/a.jpg", "data/set.npz", f"mine/{old.name[:2]}/{old.name}")]
    others += [old.with_name("mine.npz"), old.with_suffix(".txt")]
    for path in [*others, old]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("kept")
    size = f"{(cache.path.stat().st_size + 4) / 1000:.1f} kB"
    assert main(["cache"]) == 0
    assert f"Features: {size}" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert f"Deleted {size}" in capsys.readouterr().out
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(others)
