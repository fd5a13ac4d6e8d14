"""Compiling kernels, and caching them on disk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from cmiml_numba.compiled.disk_cache import build_checksum, keep_on_disk
from cmiml_numba.runtime.progress import announce


def cached(dispatcher: Any) -> Any:
    """As ``cache=True``, but never stale after a change in another compiled module, and never an error."""
    if not numba.config.DISABLE_JIT:
        # The name is a part of the cache's key.
        dispatcher.py_func.__qualname__ += f"_{build_checksum(dispatcher.py_func):08x}"
        keep_on_disk(dispatcher)
    return dispatcher


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` for a serial function: without the GIL, and :func:`cached`.

    A function whose name starts with an underscore cannot be called from Python.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        if function.__name__.startswith("_"):
            # Only compiled code calls it, and holds a copy: wrappers for Python would be wasted time.
            function.__qualname__ += f"_{build_checksum(function):08x}"
            return numba.njit(no_cpython_wrapper=True, **settings)(function)
        return cached(numba.njit(**settings)(function))

    return compile_lazily


class _CompileNotice(event.Listener):
    """Explains the one long wait. Numba raises this event only when its cache has nothing to offer."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            self.said = True
            announce("cmiml_numba: compiling its kernels; later runs reuse them")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def frozen(array: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """A read-only C-ordered view or copy, so that writable and read-only data share one compilation."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view
