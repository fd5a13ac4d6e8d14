"""Using Numba's threading layer only where it cannot kill the process. The user's choice of layer stands."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numba

from cmiml_numba.runtime.progress import INTERRUPT_WATCH

# Linux sets this flag on a process that was forked and has not started a new program since.
_FORKED_FLAG = 0x40
_IMPORTING_PROCESS = os.getpid()
# GNU OpenMP's threads spin for milliseconds when they wait. Between calls to BLAS, whose threads spin too,
# that costs a fit up to a fifth of its time.
_SPIN_SETTING, _SPINS = "GOMP_SPINCOUNT", "1000"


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
