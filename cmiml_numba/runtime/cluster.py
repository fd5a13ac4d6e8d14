"""Work on a Dask cluster that is named by its address."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cmiml_numba.runtime.extras import needing


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """The client of the scheduler at ``address``, or None without one."""
    if address is None:
        yield None
        return
    with needing("dask", "clusters"):
        from distributed import Client
    with Client(address, set_as_default=False) as client:
        if not client.nthreads():
            raise ValueError(f"the scheduler at {address} has no workers")
        yield client


def mapped(client: Any, task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """``task`` of each item in order: on the workers, or lazily here if ``client`` is None."""
    if client is None:
        return map(task, items)
    from dask import delayed

    # As one value in Dask's graph, the model within the task is sent once.
    shared = delayed([task], traverse=False)
    calls = [delayed(_call)(shared, delayed([item], traverse=False)) for item in items]
    return (future.result() for future in client.compute(calls))


def _call(task: list[Callable[[Any], Any]], item: list[Any]) -> Any:
    return task[0](item[0])
