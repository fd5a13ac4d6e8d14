import math

import numpy as np
import pytest

from cmiml_numba.cli.main import main
from cmiml_numba.runtime import cache as feature_cache
from cmiml_numba.runtime.cache import BAGS, PASSAGES, FeatureCache, digest, entry_path

ARRAYS = {"values": np.zeros(12_000)}  # a little under 100 kB


def put(cache, numbers, section=BAGS):
    for number in numbers:
        cache.put(section, digest(number), ARRAYS, compress=False)


def kept(cache):
    return [number for number in range(30) if entry_path(cache.root / BAGS, digest(number)).exists()]


def test_the_least_recently_used_go_first(tmp_path, monkeypatch):
    put(cache := FeatureCache(tmp_path, 1e6), range(10))
    monkeypatch.setattr(feature_cache, "_ledgers", {})  # a later run
    assert cache.get(BAGS, digest(0))
    put(cache, [10])
    assert kept(cache) == [0, *range(3, 11)]


def test_a_run_past_the_limit_keeps_it_and_warns_once(tmp_path):
    cache = FeatureCache(tmp_path, 1e6)
    with pytest.warns(UserWarning, match="limit of 1.0 MB.*raise CMIML_CACHE_LIMIT") as caught:
        for number in range(30):
            put(cache, [number])
            assert len(kept(cache)) <= 10
    assert len(caught) == 1 and kept(cache)[-9:] == list(range(21, 30))


@pytest.mark.parametrize(("text", "limit"), [("", 1e10), ("1.5 gb", 1.5e9), ("0MB", 0), ("None", math.inf)])
def test_the_limit_comes_from_the_environment(monkeypatch, text, limit):
    monkeypatch.setenv("CMIML_CACHE_LIMIT", text)
    assert FeatureCache.of_user().limit == limit


@pytest.mark.parametrize("text", ["10", "-1GB", "lots"])
def test_a_bad_limit_is_named(monkeypatch, capsys, text):
    monkeypatch.setenv("CMIML_CACHE_LIMIT", text)
    assert main(["cache"]) == 2
    assert "CMIML_CACHE_LIMIT must be a size such as 500MB" in capsys.readouterr().err


@pytest.mark.parametrize("by", ["command", "limit"])
def test_only_the_cache_s_own_files_are_deleted(tmp_path, monkeypatch, capsys, by):
    monkeypatch.setenv("CMIML_CACHE", str(tmp_path))
    put(cache := FeatureCache.of_user(), range(3))
    put(cache, [0], PASSAGES)
    entry = entry_path(tmp_path / BAGS, digest(0))
    others = [
        tmp_path / name for name in ("photos/a.jpg", "data/set.npz", f"mine/{entry.name[:2]}/{entry.name}")
    ]
    others += [entry.with_name("mine.npz"), entry.with_suffix(".txt")]
    for path in [*others, entry.parent / ".partial-x" / entry.name]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("kept")
    if by == "command":
        assert main(["cache"]) == 0
        assert f"total 5 entries {(4 * entry.stat().st_size + 4) / 1000:.1f} kB" in " ".join(
            capsys.readouterr().out.split()
        )
        assert main(["cache", "--clear"]) == 0
        assert "Deleted 5 entries" in capsys.readouterr().out
    else:
        with pytest.warns(UserWarning, match="do not fit"):
            put(FeatureCache(tmp_path, 0), [9])
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(others)
