"""The one way to show progress: on stderr, and never while ``CMIML_QUIET`` is set."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

# A variable of the environment, so that it also reaches the worker processes that a run starts.
_SWITCH = "CMIML_QUIET"
# The name of the thread in which the command waits for Ctrl-C.
INTERRUPT_WATCH = "cmiml_interrupt_watch"


Watcher = Callable[[str, int, int | None], None]  # it gets a title, the items done and their total
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def is_quiet() -> bool:
    """Whether progress is switched off, or has nowhere to go."""
    return os.environ.get(_SWITCH, "") not in ("", "0") or sys.stderr is None


@contextmanager
def quiet() -> Iterator[None]:
    """Show no progress within the block. Warnings and errors are not progress, and still appear.

    Yields
    ------
    None
        Use it as ``with cmiml_numba.quiet():``. Setting ``CMIML_QUIET=1`` does the same for a whole run.
    """
    before = os.environ.get(_SWITCH)
    os.environ[_SWITCH] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_SWITCH, None)
        else:
            os.environ[_SWITCH] = before


def announce(message: str, verbose: int = 1) -> None:
    """Say in one line what is being done, if ``verbose``."""
    if verbose and not is_quiet() and _watcher.get() is None:
        print(message, file=sys.stderr)


def progress(
    items: Iterable[Item], title: str, verbose: int = 1, *, total: int | None = None, unit: str = "it"
) -> Iterable[Item]:
    """The items, counted in a bar if ``verbose``. ``total`` is their number, if they have no ``len``."""
    if (watcher := _watcher.get()) is not None:
        return _watched(items, title, total, watcher) if verbose else items
    if not verbose or is_quiet():
        return items
    from tqdm import tqdm

    return tqdm(items, title, total, unit=unit)


def watch(watcher: Watcher) -> None:
    """From now on this thread's progress goes to the ``watcher``, and not to the terminal."""
    _watcher.set(watcher)


def _watched(items: Iterable[Item], title: str, total: int | None, watcher: Watcher) -> Iterator[Item]:
    watcher(title, 0, total)
    for count, item in enumerate(items, 1):
        watcher(title, count, total)
        yield item
