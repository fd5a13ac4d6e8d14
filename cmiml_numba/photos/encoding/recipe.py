"""The fitted state of ``PhotoRegions``, and running its work on each photo."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from cmiml_numba.photos.encoding.backbone import Backbone
from cmiml_numba.photos.encoding.descriptors import COLOUR_WORDS, COLOURS, GRADIENTS, SIFT_WORDS, Words
from cmiml_numba.photos.encoding.photo_tasks import Descriptor, Photo, Settings
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.runtime.threads import blas_threads, map_on_threads

FEATURES: dict[str, Sequence[Descriptor]] = {
    "histograms": (GRADIENTS, COLOURS),
    "sift": (SIFT_WORDS,),
    "words": (SIFT_WORDS, COLOUR_WORDS),
    "dinov2": (),  # pooled from the backbone's patches instead
}
Task = Callable[[Photo], Any]
Numbered = Sequence[tuple[int, Any]]  # (position in the list of photos, photo)


@dataclass(frozen=True, eq=False)
class RegionRecipe:
    """All that decides a photo's bag."""

    features: str
    segmentation: str
    n_regions: int
    max_side: int | None
    backbone: str
    codebooks: dict[str, np.ndarray] = field(default_factory=dict)  # by vocabulary, once fitted
    n_patch_features: int | None = None  # for "dinov2", once fitted
    backbone_version: str | None = None  # once fitted with it; release 0.1.0 recorded none
    backbone_dtype: str = "float32"
    own_statistics: bool = True  # Release 0.1.0 normalised photos by ImageNet's for every backbone.

    def descriptors(self) -> list[Descriptor]:
        """The blocks of a region's features, each with its codebook."""
        return [
            replace(block, codebook=self.codebooks[block.name]) if isinstance(block, Words) else block
            for block in FEATURES[self.features]
        ]

    def settings(self) -> Settings:
        """What a task on one photo needs."""
        return Settings(self.segmentation, self.n_regions, self.max_side)

    def cuts_on_patches(self, numbered: Numbered) -> bool:
        """Whether cutting these photos needs the backbone."""
        return self.segmentation == "patches" and any(split_pair(entry)[1] is None for _, entry in numbered)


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
