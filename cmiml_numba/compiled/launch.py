"""Compiling kernels, and caching them on disk."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from cmiml_numba.compiled.lanes import VECTOR_BYTES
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


def build_checksum(function: Callable[..., Any]) -> int:
    """A checksum of what shapes the function's machine code, but is not in the key of Numba's cache.

    That is the other compiled modules that its module imports, and the width of a vector. With
    ``NUMBA_CPU_NAME`` set, machines of different widths share a cache.
    """
    names = {getattr(value, "__module__", None) or "" for value in function.__globals__.values()}
    names |= {value.__name__ for value in function.__globals__.values() if isinstance(value, ModuleType)}
    names = {name for name in names if name.startswith(f"{__package__}.")} - {function.__module__}
    modules: list[Any] = [sys.modules[name] for name in sorted(names)]
    # The loader also reads from a zip file.
    sources = b"".join(module.__spec__.loader.get_data(module.__file__) for module in modules)
    return zlib.crc32(sources, VECTOR_BYTES)


@cache
def _announce_once(message: str) -> None:
    announce(f"cmiml_numba: {message}")


class _ForgivingCache(FunctionCache):
    """Numba's own cache lets every error of reading or writing reach the caller."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            _announce_once(f"cannot read the compiled code in {self.cache_path}; compiling it again")
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:  # A full disk, or a damaged index that cannot be replaced.
            reason = getattr(error, "strerror", None) or error
            _announce_once(f"cannot keep compiled code in {self.cache_path} ({reason}); set NUMBA_CACHE_DIR")
            # The index is written first, and may now name a file of an older version.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def keep_on_disk(dispatcher: Any) -> None:
    """As ``cache=True``, but nothing is kept where Numba finds no writable folder."""
    with suppress(RuntimeError):
        dispatcher._cache = _ForgivingCache(dispatcher.py_func)
