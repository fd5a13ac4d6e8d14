"""Living in other people's programs. Some cases need a fresh process, and fail by killing it."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import cmiml_numba as cm
from cmiml_numba.compiled.launch import VECTOR_BYTES, build_checksum
from cmiml_numba.compiled.parallel import launch
from cmiml_numba.runtime import threads
from cmiml_numba.runtime.threads import blas_threads, map_on_threads, thread_count
from tests.odd_inputs import BAGS, LABELS

PACKAGE = Path(cm.__file__).parent
MEAN_DISTANCE = "from cmiml_numba.kernels.graphs import *; print(mean_distances(Bags([[[0], [3]]]), 1))"


def run(code, cwd=None, **environment):
    settings = {
        "env": os.environ | environment,
        "cwd": cwd,
        "capture_output": True,
        "text": True,
        "timeout": 300,
    }
    done = subprocess.run([sys.executable, "-c", code], **settings)
    assert done.returncode == 0, done.stderr
    return done


def test_with_no_writable_folder_it_compiles_and_says_so(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even root from writing there.
    blocker = tmp_path / PACKAGE.name / "compiled/__pycache__"
    blocker.touch()
    done = run(MEAN_DISTANCE, tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker), NUMBA_CACHE_DIR="")
    assert (done.stdout, done.stderr.count("compiling")) == ("[3.]\n", 1)


def test_import_from_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in PACKAGE.rglob("*.py"):
            archive.write(path, path.relative_to(PACKAGE.parent))
    code = f"{MEAN_DISTANCE}; import cmiml_numba.compiled.bag_sums as found; print(found.__file__)"
    done = run(code, tmp_path, PYTHONPATH=archive.filename, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert done.stdout.startswith(f"[3.]\n{archive.filename}")


def test_without_the_compiler_plain_loops_run_and_bag_kernels_name_the_cause():
    code = f"""{MEAN_DISTANCE}
from cmiml_numba import bag_kernels
try:
    bag_kernels([[[0.0]]])
except ValueError as error:
    print(error)"""
    distance, refusal = run(code, NUMBA_DISABLE_JIT="1").stdout.splitlines()
    assert distance == "[3.]"
    assert "NUMBA_DISABLE_JIT" in refusal


OTHER_MACHINE = """
import sys
import numpy as np
from llvmlite import binding

features = binding.get_host_cpu_features()
features.update(avx512f={wide})
binding.get_host_cpu_features = lambda: features
import cmiml_numba as cm
from tests.reference.kernels import bag_kernels

bags = np.random.default_rng(0).normal(size=(12, 9, 3))
np.testing.assert_allclose(cm.bag_kernels(bags, None, 0.3, [0]), bag_kernels(bags, bags, 0.3, [0]))
"""


def test_a_portable_cache_serves_machines_with_other_vector_widths(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        run(OTHER_MACHINE.format(wide=wide), PACKAGE.parent, **settings) for wide in (True, False)
    )
    assert ("compiling" in first.stderr, "compiling" in second.stderr) == (True, False)


def test_the_vector_width_is_in_the_key_of_the_cache(monkeypatch):
    before = build_checksum(run)
    monkeypatch.setattr("cmiml_numba.compiled.launch.VECTOR_BYTES", 2 * VECTOR_BYTES)
    assert build_checksum(run) != before


@pytest.fixture
def fresh_function(tmp_path, monkeypatch):
    """Makes one cached function anew, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CMIML_QUIET", raising=False)
    source = tmp_path / "doubling.py"
    source.write_text(
        "from cmiml_numba.compiled.launch import jit\n@jit()\ndef double(x):\n    return 2 * x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def fresh():
        sys.modules.pop("doubling", None)
        return importlib.import_module("doubling").double

    yield fresh
    del sys.modules["doubling"]


@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbi", 40), ("nbc", 0), ("nbc", 900)])
def test_a_damaged_cache_file_is_replaced(fresh_function, tmp_path, capsys, suffix, kept):
    fresh_function()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    assert fresh_function()(2) == 4
    assert f"cannot read the compiled code in {path.parent}" in capsys.readouterr().err
    double = fresh_function()
    assert (double(3), sum(double.stats.cache_hits.values())) == (6, 1)


def test_a_full_disk_costs_only_the_cache(fresh_function, tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    fresh_function()(1)
    source = tmp_path / "doubling.py"
    source.write_text(source.read_text().replace("2 * x", "20 * x"))
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", full)
    # The second must not find the code of the earlier source.
    assert [fresh_function()(2), fresh_function()(2)] == [40, 40]
    assert capsys.readouterr().err.count("(No space left on device)") == 1


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, [3, 3, 2, 5, 8]),
        ({"OMP_NUM_THREADS": "1"}, [1, 1, 1, 5, 8]),
        ({"OMP_NUM_THREADS": "4,2"}, [4, 4, 3, 5, 8]),
        ({"OMP_NUM_THREADS": ""}, [3, 3, 2, 5, 8]),
        ({"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "8"}, [8, 8, 7, 5, 8]),
    ],
)
def test_threads_under_a_quota_of_three_of_eight_cores(monkeypatch, environment, expected):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    monkeypatch.setattr(threads, "_most_threads", lambda: 8)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 3)
    for name in "OMP_NUM_THREADS", "NUMBA_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 5, 99)] == expected


def test_map_on_threads_keeps_the_order_and_reads_few_items_ahead():
    read = []
    results = map_on_threads(lambda item: -item, (read.append(item) or item for item in range(100)), 2)
    assert next(results) == 0
    assert len(read) < 20
    assert list(results) == [-item for item in range(1, 100)]


def test_an_error_on_another_thread_reaches_the_caller_and_ends_the_work():
    begun = []

    def task(item):
        begun.append(item)
        raise MemoryError("no room")

    before = threading.active_count()
    with pytest.raises(MemoryError, match="no room"):
        list(map_on_threads(task, range(100), 2))
    assert len(begun) < 20
    assert threading.active_count() <= before


def test_grid_search_in_processes():
    searches = [GridSearchCV(cm.CMIML(), {"n_concepts": [1, 3]}, cv=2, n_jobs=jobs) for jobs in (1, 2)]
    one, two = (search.fit(cm.Bags(BAGS), LABELS).cv_results_["mean_test_score"] for search in searches)
    assert two == pytest.approx(one)


def blas_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_n_jobs_is_honoured_and_settings_are_restored():
    calls = []
    launch(lambda queue: calls.append((queue.end_thread, blas_counts())), work=1e9, n_jobs=1)
    assert calls == [(1, {1})]
    with threadpool_limits(2):
        before = blas_counts(), numba.get_num_threads()
        cm.Tagger(n_jobs=1).fit(BAGS, LABELS)
        assert (blas_counts(), numba.get_num_threads()) == before


def test_overlapping_limits_restore_the_original():
    entered, leave = threading.Event(), threading.Event()

    def other():
        with blas_threads(1):
            entered.set()
            leave.wait()

    with threadpool_limits(2):
        before, thread = blas_counts(), threading.Thread(target=other)
        with blas_threads(1):
            thread.start()
            entered.wait()
        leave.set()
        thread.join()
        assert blas_counts() == before
