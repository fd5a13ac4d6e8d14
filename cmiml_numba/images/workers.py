"""Running one task on each photo, with only a few photos in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from cmiml_numba.images.backbone import Backbone
from cmiml_numba.images.photo_tasks import Photo, Settings
from cmiml_numba.runtime.threads import blas_threads, map_on_threads

Task = Callable[[Photo], Any]
Numbered = Sequence[tuple[int, Any]]  # (position in the list of photos, photo)


def one_by_one(task: Task, numbered: Numbered, settings: Settings, n_workers: int) -> Iterator[Any]:
    photos = (Photo(entry, position, settings) for position, entry in numbered)
    with blas_threads(1):
        yield from _mapped(partial(_run, task), photos, n_workers)


def with_patches(
    task: Task, numbered: Numbered, settings: Settings, n_workers: int, backbone: Backbone
) -> Iterator[Any]:
    """On one machine, the network and the workers take turns at each batch, since either can fill all the
    cores. On Dask, each worker runs its own network.
    """
    size = backbone.batch_size
    batches = (numbered[start : start + size] for start in range(0, len(numbered), size))
    if "dask" in type(_backend()).__name__.lower():
        for results in _mapped(partial(_run_batch, task, settings=settings, backbone=backbone), batches, -1):
            yield from results
        return
    for batch in batches:
        photos = _described(batch, settings, backbone)
        with blas_threads(1):
            results = list(_mapped(partial(_run, task), photos, n_workers))
        yield from results


def _backend() -> Any:
    return get_active_backend(prefer="threads")[0]


def _mapped(task: Callable[[Any], Any], items: Iterable[Any], n_workers: int) -> Iterable[Any]:
    """On threads, unless the user has chosen processes or a cluster with ``joblib.parallel_config``."""
    backend = _backend()
    if isinstance(backend, ThreadingBackend):
        return map_on_threads(task, items, n_workers)
    return_as = "generator" if backend.supports_return_generator else "list"
    return Parallel(n_workers, return_as=return_as)(map(delayed(task), items))


def _described(batch: Numbered, settings: Settings, backbone: Backbone) -> list[Photo]:
    photos = [Photo(entry, position, settings) for position, entry in batch]
    for photo, patches in zip(photos, backbone.patches(photos), strict=True):
        photo.patches = patches
    return photos


def _run_batch(task: Task, batch: Numbered, settings: Settings, backbone: Backbone) -> list[Any]:
    return [_run(task, photo) for photo in _described(batch, settings, backbone)]


def _run(task: Task, photo: Photo) -> Any:
    # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
    with blas_threads(1):
        return task(photo)
