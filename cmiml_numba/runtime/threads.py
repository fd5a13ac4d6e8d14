"""How many threads to use, and running work on them, without harming the calling program.

Numba's threading layer is used only where it cannot kill the process. The user's choice of layer stands.
"""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numba
import scipy.linalg  # noqa: F401  Loads the BLAS that Numba calls, so that its threads can be limited.
from threadpoolctl import ThreadpoolController

from cmiml_numba.runtime.progress import INTERRUPT_WATCH

Item = TypeVar("Item")
Result = TypeVar("Result")

# For each thread, so that one slow task does not hold up the others.
_TASKS_AHEAD = 4
# It reads a container's CPU quota from files.
_usable_cores = cache(joblib.cpu_count)
# Linux sets this flag on a process that was forked and has not started a new program since.
_FORKED_FLAG = 0x40
_IMPORTING_PROCESS = os.getpid()
# GNU OpenMP's threads spin for milliseconds when they wait. Between calls to BLAS, whose threads spin too,
# that costs a fit up to a fifth of its time.
_SPIN_SETTING, _SPINS = "GOMP_SPINCOUNT", "1000"


def _most_threads() -> int:
    """Numba's limit: ``NUMBA_NUM_THREADS``, or what ``numba.set_num_threads`` gave this thread."""
    with suppress(ValueError):
        # This raises until the program has used Numba's threads. Asking for their number would start them.
        numba.threading_layer()
        # The public function takes a lock that is shared with forked children, and one may die holding it.
        return int(numba.np.ufunc.parallel._get_num_threads())
    return numba.config.NUMBA_NUM_THREADS


def _default_threads() -> int:
    """This process's part of the machine. Dask and batch systems give it in ``OMP_NUM_THREADS``."""
    if "NUMBA_NUM_THREADS" in os.environ:
        return numba.config.NUMBA_NUM_THREADS
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(given) if given.isdecimal() and int(given) > 0 else _usable_cores()


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` stands for: None and -1 mean all that are ours, -2 all but one."""
    if n_jobs is None:
        n_jobs = -1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    most = _most_threads()
    return min(n_jobs, most) if n_jobs > 0 else max(min(_default_threads(), most) + 1 + n_jobs, 1)


def map_on_threads(
    task: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> Iterator[Result]:
    """``task`` of each item, lazily and in order. All work on threads but the kernels' goes through this.

    Only a few results wait at a time. After an error or Ctrl-C, no further task is begun. The threads end
    with the iteration, so a later fork finds none.
    """
    n_threads = thread_count(n_jobs)
    if n_threads == 1:
        yield from map(task, items)
        return
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="cmiml_numba")
    try:
        for item in items:
            waiting.append(pool.submit(task, item))
            if len(waiting) > _TASKS_AHEAD * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


_blas_lock = threading.RLock()


def _reset_in_child() -> None:
    global _blas_lock
    _blas_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold BLAS to at most ``n_jobs`` threads.

    The setting is process-wide, and overlapping limits from two threads would restore each other's
    values. So one thread at a time sets it, and the others work under that thread's limit.
    """
    lock, limit = _blas_lock, thread_count(n_jobs)
    with ExitStack() as stack:
        if lock.acquire(blocking=False):
            stack.callback(lock.release)
            if any(library.num_threads > limit for library in _blas().lib_controllers):
                stack.enter_context(_blas().limit(limits=limit))
        yield


def can_use_numba_threads() -> bool:
    """Whether a ``prange`` loop is safe here and now. This starts the threading layer if it may be."""
    # In a forked child, GNU OpenMP kills the process, and any layer may hold a lock of a thread that is gone.
    if numba.config.DISABLE_JIT or _is_forked():
        return False
    try:
        layer = _started_layer()
    except ValueError:  # The layer that the user has named is not installed.
        return False
    # The workqueue layer aborts when two threads launch at once, and the other may be the host program's.
    return layer != "workqueue" or _is_only_thread()


@contextmanager
def numba_threads(n_threads: int) -> Iterator[None]:
    """Within the block, this thread's ``prange`` loops have ``n_threads`` threads."""
    before = numba.get_num_threads()
    numba.set_num_threads(n_threads)
    try:
        yield
    finally:
        numba.set_num_threads(before)


def _is_forked() -> bool:
    if os.getpid() != _IMPORTING_PROCESS:
        return True
    # The fork may also have come before this import. Only Linux has a layer that minds.
    status = Path("/proc/self/stat")
    if not status.exists():
        return False
    flags = status.read_bytes().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED_FLAG)


@cache
def _started_layer() -> str:
    # Numba's start fixes multiprocessing's start method, after which the host could no longer choose one.
    was_open = multiprocessing.get_start_method(allow_none=True) is None
    # OpenMP reads its settings as it loads, so they need not stay.
    sets_spins = not os.environ.keys() & {_SPIN_SETTING, "OMP_WAIT_POLICY"}
    try:
        if sets_spins:
            os.environ[_SPIN_SETTING] = _SPINS
        numba.get_num_threads()
    finally:
        if sets_spins:
            os.environ.pop(_SPIN_SETTING, None)
        if was_open:
            multiprocessing.set_start_method(None, force=True)
    return numba.threading_layer()


def _is_only_thread() -> bool:
    # The command's watch for Ctrl-C and tqdm's watch over its bars never run a kernel.
    watches = {
        thread.ident
        for thread in threading.enumerate()
        if thread.name == INTERRUPT_WATCH or type(thread).__name__ == "TMonitor"
    }
    # Unlike ``threading``, this also knows the threads that other libraries start.
    return sys._current_frames().keys() - watches == {threading.get_ident()}
