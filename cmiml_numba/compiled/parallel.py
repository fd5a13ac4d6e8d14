"""The ``parallel=True`` kernel behind pairwise distances, ε-graph degrees and bag-kernel sums.

Each of those is written once, as a serial function that fills one share of its output. One ``prange`` loop
spreads the shares over Numba's threads. It takes the serial function as an argument, so that is compiled only
once. One share owns each output cell, so the bits do not depend on the number of threads or shares.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import prange, types
from numba.extending import intrinsic

from cmiml_numba.compiled.launch import jit
from cmiml_numba.runtime.numba_threads import can_use_numba_threads, numba_threads
from cmiml_numba.runtime.threads import blas_threads, map_on_threads, thread_count

# Multiply-adds in one share. The least repays waking a thread.
_LEAST_SHARE = 1e7
# The most that a thread does in one launch. It takes a fraction of a second, and Ctrl-C waits for it.
_MOST_A_LAUNCH = 3e9
# With many shares each, the threads finish together even if one is held up.
_SHARES_A_THREAD = 16
_FEWEST_SHARES_A_LAUNCH = 8


class Share(NamedTuple):
    """Part ``number`` of ``total`` parts. Shares that run at the same time differ in ``thread``."""

    number: int
    total: int
    thread: int


@intrinsic
def _take(typing_context: Any, counter: Any) -> Any:
    """``counter[0]``, which then grows by 1 in the same atomic step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), generate


@jit(parallel=True)
def shares_in_parallel(
    kernel: Any, arguments: tuple, n_threads: int, next_share: np.ndarray, end: int, done: np.ndarray
) -> None:
    """Run the shares from ``next_share[0]`` up to ``end``, and mark them in ``done`` (n_shares,)."""
    # Numba cannot hand nested tuples to its threads, but it can hand them a list.
    wrapped = [arguments]
    for thread in prange(n_threads):
        number = _take(next_share)
        while number < end:
            # prange counts in unsigned integers.
            share = Share(number, len(done), np.int64(thread))  # type: ignore[arg-type]
            kernel(share, *wrapped[0])
            done[number] = True
            number = _take(next_share)


def threads_for(work: float, n_jobs: int | None) -> int:
    """The threads that :func:`run_shares` uses at most, for kernels that need scratch memory for each."""
    return int(min(thread_count(n_jobs), max(work // _LEAST_SHARE, 1)))


def run_shares(kernel: Any, *arguments: Any, work: float, n_jobs: int | None) -> None:
    """Call ``kernel(share, *arguments)`` for every :class:`Share`, on up to ``n_jobs`` threads.

    ``work`` is a rough count of multiply-adds.
    """
    n_threads = threads_for(work, n_jobs)
    n_launches = int(work / (n_threads * _MOST_A_LAUNCH)) + 1
    with blas_threads(1):
        if n_threads == 1:
            for number in range(n_launches):
                kernel(Share(number, n_launches, 0), *arguments)
            return
        n_shares = int(min(work // _LEAST_SHARE, _SHARES_A_THREAD * n_threads))
        n_shares = max(n_shares, _FEWEST_SHARES_A_LAUNCH * n_threads * (n_launches - 1))
        launch = _on_numba_threads if can_use_numba_threads() else _on_python_threads
        done = np.zeros(n_shares, dtype=bool)
        for numbers in np.array_split(np.arange(n_shares), n_launches):
            launch(kernel, arguments, n_threads, numbers.tolist(), done)
            # A share that failed runs again here, where its error can be raised.
            for number in numbers[~done[numbers]].tolist():
                kernel(Share(number, n_shares, 0), *arguments)


def _on_numba_threads(
    kernel: Any, arguments: tuple, n_threads: int, numbers: Sequence[int], done: np.ndarray
) -> None:
    compiled = _compiled_for(kernel, numba.typeof(arguments))
    # An error within a prange loop is lost, or comes out as a SystemError. Either way its share is not done.
    with numba_threads(n_threads), suppress(SystemError):
        compiled(kernel, arguments, n_threads, np.array(numbers[:1], np.int64), numbers[-1] + 1, done)


@cache
def _compiled_for(kernel: Any, argument_types: Any) -> Any:
    """:func:`shares_in_parallel`, typed by the kernel's signature and not its identity, to be cached."""
    kernel_type = types.FunctionType(types.none(numba.typeof(Share(0, 1, 0)), *argument_types))
    return shares_in_parallel.compile(
        (kernel_type, argument_types, types.int64, types.int64[::1], types.int64, types.boolean[::1])
    )


def _on_python_threads(
    kernel: Any, arguments: tuple, n_threads: int, numbers: Sequence[int], done: np.ndarray
) -> None:
    """The same shares, where Numba's threads could kill the process."""
    waiting = iter(numbers)

    def work(thread: int) -> None:
        for number in waiting:
            kernel(Share(number, len(done), thread), *arguments)
            done[number] = True

    # If the system refuses a thread, the caller does the shares that are left.
    with suppress(RuntimeError):
        list(map_on_threads(work, range(n_threads), n_threads))
