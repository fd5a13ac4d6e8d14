"""Compiling kernels, and running them on threads without harming the calling program."""

from __future__ import annotations

import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
import scipy.linalg  # noqa: F401  Loads the BLAS that Numba calls, so that its threads can be limited.
from numba.core import event
from threadpoolctl import ThreadpoolController


def _imports_checksum(function: Callable[..., Any]) -> int:
    """A checksum of the other compiled modules that the function's module imports."""
    names = {getattr(value, "__module__", None) or "" for value in function.__globals__.values()}
    names |= {value.__name__ for value in function.__globals__.values() if isinstance(value, ModuleType)}
    names = {name for name in names if name.startswith(f"{__package__}.")} - {function.__module__}
    return zlib.crc32(b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(names)))


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` without the GIL, cached on disk wherever a folder is writable.

    A function whose name starts with an underscore cannot be called from Python.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        # Numba's cache overlooks a change to a callee in another file, but not a change of name.
        function.__qualname__ += f"_{_imports_checksum(function):08x}"
        if function.__name__.startswith("_"):
            # Only compiled code calls it, and holds a copy: wrappers for Python would be wasted time.
            return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **settings)(function)
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:
            return numba.njit(**settings)(function)

    return compile_lazily


class _CompileNotice(event.Listener):
    """Explains the one long wait. Numba raises this event only when its cache has nothing to offer."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            self.said = True
            print("cmiml_numba: compiling its kernels; later runs reuse them", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def frozen(array: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """A read-only C-ordered view or copy, so that writable and read-only data share one compilation."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` stands for: None and -1 mean all, -2 all but one."""
    available = numba.config.NUMBA_NUM_THREADS
    if n_jobs is None:
        return available
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return min(n_jobs, available) if n_jobs > 0 else max(available + 1 + n_jobs, 1)


class _ThreadState:
    """What all the threads of one process share."""

    def __init__(self, forked: bool) -> None:
        self.forked = forked
        self.parallel_lock = threading.Lock()
        self.blas_lock = threading.RLock()


_state = _ThreadState(forked=False)


def _reset_in_child() -> None:
    global _state
    _state = _ThreadState(forked=True)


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
    lock, limit = _state.blas_lock, thread_count(n_jobs)
    with ExitStack() as stack:
        if lock.acquire(blocking=False):
            stack.callback(lock.release)
            if any(library.num_threads > limit for library in _blas().lib_controllers):
                stack.enter_context(_blas().limit(limits=limit))
        yield


def launch(serial: Any, parallel: Any, *arguments: Any, n_jobs: int | None) -> None:
    """Run ``parallel(n_workers, *arguments)``, or ``serial(0, 1, *arguments)`` where that is unsafe.

    Numba's OpenMP layer kills a forked child that runs a parallel kernel, and its workqueue layer aborts
    on calls from two threads. Both forms give the same bits, since one worker owns each output cell.
    """
    state, n_workers = _state, thread_count(n_jobs)
    with blas_threads(1):
        if n_workers > 1 and not state.forked and state.parallel_lock.acquire(blocking=False):
            try:
                parallel(n_workers, *arguments)
            finally:
                state.parallel_lock.release()
        else:
            serial(0, 1, *arguments)
