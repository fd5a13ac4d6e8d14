"""Launching the ``parallel=True`` kernels, so that they are safe within any program.

A kernel's work is cut into numbered chunks, and a serial function fills one chunk of the output. The kernel
is a ``prange`` loop in which each thread takes chunks from a queue until none is left. One chunk owns each
output cell, so the bits do not depend on the number of threads or chunks.

Where Numba's threads are not worth waking, or could kill the process, the kernel's Python source runs in its
place. It calls the same compiled serial function.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from cmiml_numba.runtime.threads import (
    blas_threads,
    can_use_numba_threads,
    map_on_threads,
    numba_threads,
    thread_count,
)

# Multiply-adds in one chunk. The least repays waking a thread.
_LEAST_CHUNK = 1e7
# The most that a thread does in one launch. It takes a fraction of a second, and Ctrl-C waits for it.
_MOST_A_LAUNCH = 3e9
# With many chunks each, the threads finish together even if one is held up.
_CHUNKS_A_THREAD = 16
_FEWEST_CHUNKS_A_LAUNCH = 8


class Queue(NamedTuple):
    """The chunks of one launch, from ``cursor[0]`` up to ``end``, and the threads that work on them."""

    cursor: np.ndarray  # (1,) the next chunk to be taken
    end: int
    n_chunks: int  # of all the launches
    first_thread: int
    end_thread: int
    taken: np.ndarray  # (end_thread,) each thread's latest chunk, which is past the end once it has finished

    @classmethod
    def of(cls, chunks: range, n_chunks: int, threads: range = range(1)) -> Queue:
        cursor = np.array([chunks.start], np.int64)
        taken = np.full(threads.stop, chunks.stop, np.int64)
        return cls(cursor, chunks.stop, n_chunks, threads.start, threads.stop, taken)

    def unfinished(self) -> list[int]:
        """The chunks in which a thread failed, and those that no thread took."""
        return [*self.taken[self.taken < self.end].tolist(), *range(self.cursor[0], self.end)]


def _advance(cursor: np.ndarray) -> int:
    """``cursor[0]``, which then grows by 1. In compiled code that is one atomic step."""
    cursor[0] += 1
    return int(cursor[0]) - 1


@intrinsic
def _atomic_increment(typing_context: Any, cursor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(cursor)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(cursor), generate


overload(_advance, strict=False)(lambda cursor: lambda cursor: _atomic_increment(cursor))


@register_jitable
def next_chunk(queue: Queue, thread: int) -> int:
    """Take a chunk for this thread. It is ``queue.end`` or more if none is left."""
    chunk = _advance(queue.cursor)
    queue.taken[thread] = chunk
    return chunk


def threads_for(work: float, n_jobs: int | None) -> int:
    """The threads that :func:`launch` uses at most, for kernels that need scratch memory for each."""
    return int(min(thread_count(n_jobs), max(work // _LEAST_CHUNK, 1)))


def launch(kernel: Any, *arguments: Any, work: float, n_jobs: int | None) -> None:
    """Run ``kernel(queue, *arguments)`` over all its chunks, on up to ``n_jobs`` threads.

    ``work`` is a rough count of multiply-adds.
    """
    n_threads = threads_for(work, n_jobs)
    n_launches = int(work / (n_threads * _MOST_A_LAUNCH)) + 1
    with blas_threads(1):
        if n_threads == 1:
            _in_python(kernel)(Queue.of(range(n_launches), n_launches), *arguments)
            return
        n_chunks = int(min(work // _LEAST_CHUNK, _CHUNKS_A_THREAD * n_threads))
        n_chunks = max(n_chunks, _FEWEST_CHUNKS_A_LAUNCH * n_threads * (n_launches - 1))
        run = _on_numba_threads if can_use_numba_threads() else _on_python_threads
        for number in range(n_launches):
            chunks = range(n_chunks * number // n_launches, n_chunks * (number + 1) // n_launches)
            # A chunk that failed runs again here, where its error can be raised.
            for chunk in run(kernel, arguments, chunks, n_chunks, n_threads):
                _in_python(kernel)(Queue.of(range(chunk, chunk + 1), n_chunks), *arguments)


def _in_python(kernel: Any) -> Any:
    # Under NUMBA_DISABLE_JIT a kernel is its Python function.
    return getattr(kernel, "py_func", kernel)


def _on_numba_threads(
    kernel: Any, arguments: tuple, chunks: range, n_chunks: int, n_threads: int
) -> list[int]:
    """Returns the chunks that are not done."""
    queue = Queue.of(chunks, n_chunks, range(n_threads))
    # An error within a prange loop is lost, or comes out as a SystemError. Either way its chunk is not done.
    with numba_threads(n_threads), suppress(SystemError):
        kernel(queue, *arguments)
    return queue.unfinished()


def _on_python_threads(
    kernel: Any, arguments: tuple, chunks: range, n_chunks: int, n_threads: int
) -> list[int]:
    """The same, where Numba's threads could kill the process."""
    waiting, done = iter(chunks), set()

    def work(thread: int) -> None:
        for chunk in waiting:
            queue = Queue.of(range(chunk, chunk + 1), n_chunks, range(thread, thread + 1))
            _in_python(kernel)(queue, *arguments)
            done.add(chunk)

    # If the system refuses a thread, the caller does the chunks that are left.
    with suppress(RuntimeError):
        list(map_on_threads(work, range(n_threads), n_threads))
    return [chunk for chunk in chunks if chunk not in done]
