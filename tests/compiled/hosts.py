"""Programs that call our kernels in hazardous ways. Each runs in its own process, and may fail by dying."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

BAGS = np.random.default_rng(0).normal(size=(300, 40, 8))


def answers(n_jobs=None):
    from cmiml_numba import bag_kernels, graph_degrees, pairwise_distances

    points = BAGS[:30].reshape(-1, 8)
    return (
        pairwise_distances(points, n_jobs=n_jobs),
        graph_degrees(BAGS, 3.0, n_jobs=n_jobs),
        bag_kernels(BAGS[:80], None, 0.1, [0], n_jobs=n_jobs),
    )


def check(found):
    for array, expected in zip(found, answers(1), strict=True):
        np.testing.assert_array_equal(array, expected)


def own_parallel_code():
    function = numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x + 1)
    function(np.ones(9))
    return function


def in_a_forked_child(task):
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(task).get(100)


def watch_launches(before_each):
    """Call ``before_each(kernel, chunks, n_chunks)`` whenever the prange loop is about to run."""
    from cmiml_numba.compiled import parallel

    launch = parallel._on_numba_threads

    def watched(kernel, arguments, chunks, n_chunks, n_threads):
        before_each(kernel, chunks, n_chunks)
        assert launch(kernel, arguments, chunks, n_chunks, n_threads) == []
        return []

    parallel._on_numba_threads = watched


def default_path():
    names = set()
    watch_launches(lambda kernel, *_: names.add(kernel.py_func.__name__))
    answers(1)
    assert not names
    check(answers())
    assert names == {"pairwise_distances", "graph_degrees", "bag_kernel_sums"}
    assert "GOMP_SPINCOUNT" not in os.environ
    # The host can still choose how to start its children.
    multiprocessing.set_start_method("spawn")

    from cmiml_numba.runtime.threads import thread_count

    assert numba.get_num_threads() == thread_count(None) == 3
    answers(2)
    assert numba.get_num_threads() == 3
    numba.set_num_threads(1)
    assert thread_count(None) == thread_count(2) == 1


def a_fit():
    import cmiml_numba as cm

    names = set()
    watch_launches(lambda kernel, *_: names.add(kernel.py_func.__name__))
    tags = BAGS[:, 0, :2] > 0
    cm.CMIML(0).fit(BAGS, tags)
    cm.VSCAligner(n_rounds=1).fit(BAGS[:100], tags[:100])
    assert names == {"pairwise_distances", "graph_degrees", "bag_kernel_sums"}


def forks():
    own_parallel_code()
    assert "cmiml_numba" not in sys.modules
    before_import = in_a_forked_child(answers)
    check(answers())
    check(before_import)
    check(in_a_forked_child(answers))
    check(answers())


def threads_beside_the_hosts_own():
    own = own_parallel_code()
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(answers) for _ in range(9)]
        while not all(call.done() for call in calls):
            own(np.ones(100_000))
    for call in calls:
        check(call.result())

    stop = threading.Event()

    def keep_launching():
        while not stop.is_set():
            own(np.ones(100_000))

    other = threading.Thread(target=keep_launching)
    other.start()
    try:
        for _ in range(3):
            check(answers())
    finally:
        stop.set()
        other.join()


def ctrl_c():
    from cmiml_numba import bag_kernels

    begun = []

    def interrupt_soon(kernel, numbers, n_chunks):
        if kernel.py_func.__name__ == "bag_kernel_sums":
            begun.append(len(numbers) / n_chunks)
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    answers()
    watch_launches(interrupt_soon)
    try:
        bag_kernels(np.zeros((3000, 100, 1)), epsilons=0)
    except KeyboardInterrupt:
        assert 0 < sum(begun) < 1 / 20
    else:
        raise AssertionError("the kernel ran to its end")


def own_prange_in_a_later_child():
    """The hazard that remains under GNU OpenMP."""
    own = numba.njit(parallel=True)(lambda values: (values + 1).sum())
    check(answers())
    if (child := os.fork()) == 0:
        os._exit(int(own(np.ones(9)) != 18))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print(numba.threading_layer())
