"""The prange loop, under each of Numba's threading layers."""

import os
import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pytest

from cmiml_numba.compiled import bag_sums, distances, parallel
from tests.compiled import hosts

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the hazards are those of POSIX systems")
HAS_EVERY_LAYER = (sys.platform, platform.machine()) == ("linux", "x86_64") and find_spec(
    "numba.np.ufunc.tbbpool"
)
LAYERS = ["workqueue", "omp", "tbb"] if HAS_EVERY_LAYER else ["workqueue"]


def run_host(name, layer):
    # The dev extra's TBB lies in the environment's own folder of libraries.
    libraries = os.pathsep.join(
        filter(None, [str(Path(sys.prefix, "lib")), os.environ.get("LD_LIBRARY_PATH")])
    )
    settings = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3", "LD_LIBRARY_PATH": libraries}
    inherited = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    command = [sys.executable, hosts.__file__, name]
    done = subprocess.run(command, env=inherited | settings, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("host", ["default_path", "forks", "threads_beside_the_hosts_own", "ctrl_c"])
def test_a_hazard_in_a_real_process(host, layer):
    assert run_host(host, layer).stdout == f"{layer}\n"


def test_the_manuals_switch_saves_the_hosts_own_prange_in_a_later_child():
    assert run_host("own_prange_in_a_later_child", "forksafe").stdout != "omp\n"


def test_a_second_process_compiles_nothing():
    run_host("default_path", "workqueue")
    assert "compiling" not in run_host("default_path", "workqueue").stderr


def test_fits_run_the_three_kernels():
    run_host("a_fit", "workqueue")


@pytest.mark.parametrize(
    "kernel", [distances.pairwise_distances, distances.graph_degrees, bag_sums.bag_kernel_sums]
)
def test_each_is_a_parallel_kernel(kernel):
    assert kernel.targetoptions["parallel"] is True


@numba.njit(nogil=True)
def record_chunk(chunk, thread, failing, threads):
    if chunk == failing:
        raise ValueError("this chunk fails")
    threads[chunk] += thread + 1


@numba.njit(parallel=True, nogil=True)
def record_chunks(queue, failing, threads):
    for thread in numba.prange(queue.first_thread, queue.end_thread):
        chunk = parallel.next_chunk(queue, thread)
        while chunk < queue.end:
            record_chunk(chunk, np.int64(thread), failing, threads)
            chunk = parallel.next_chunk(queue, thread)


@pytest.mark.parametrize("on_numba_threads", [True, False])
def test_each_chunk_runs_once_and_an_error_reaches_the_caller(monkeypatch, on_numba_threads):
    if not on_numba_threads:
        monkeypatch.setattr(parallel, "can_use_numba_threads", lambda: False)
    threads = np.zeros(10, np.int64)
    parallel.launch(record_chunks, -1, threads, work=1e8, n_jobs=2)
    assert set(threads[: 10 if numba.config.NUMBA_NUM_THREADS > 1 else 1]) <= {1, 2}
    for failing in range(10 if numba.config.NUMBA_NUM_THREADS > 1 else 1):
        with pytest.raises(ValueError, match="this chunk fails"):
            parallel.launch(record_chunks, failing, threads, work=1e8, n_jobs=2)
