"""Many passes over a collection's patch features, with only a few photos in memory."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from cmiml_numba.images.backbone import Backbone
from cmiml_numba.images.patches import Patches
from cmiml_numba.images.photo_tasks import Photo, Settings
from cmiml_numba.images.reading import split_pair
from cmiml_numba.runtime.feature_cache import PATCHES
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import blas_threads, map_on_threads, thread_count

Result = TypeVar("Result")
# Photos that each thread works through between two waits for the others.
_PHOTOS_A_THREAD = 8


class PatchStream:
    """The first pass runs the network where the cache lacks a photo. Later passes read the cache by key."""

    def __init__(
        self, entries: Sequence[Any], backbone: Backbone, max_side: int, n_jobs: int | None, verbose: int
    ) -> None:
        self.entries = entries
        self.backbone = backbone
        self.n_threads = thread_count(n_jobs)
        self.verbose = verbose
        # Nothing is cut into regions, so only the size and the cache matter.
        self._settings = Settings("grid", 1, max_side)
        self.cache = self._settings.cache
        self._keys: dict[int, str] = {}
        self._has_warned = False

    def __len__(self) -> int:
        return len(self.entries)

    def map(
        self, title: str, task: Callable[[Photo], Result], batch_size: int | None = None
    ) -> Iterator[Result]:
        """``task`` of each photo in order, lazily. It finds the features in ``photo.given_patches()``."""
        results = self._results(
            task, batch_size or max(self.backbone.batch_size, _PHOTOS_A_THREAD * self.n_threads)
        )
        return iter(progress(results, title, self.verbose, total=len(self), unit="photo"))

    def _results(self, task: Callable[[Photo], Result], step: int) -> Iterator[Result]:
        for start in range(0, len(self), step):
            positions = range(start, min(start + step, len(self)))
            photos = list(map_on_threads(self._recalled, positions, self.n_threads))
            self._complete([photo for photo in photos if photo.patches is None])
            # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
            with blas_threads(1):
                results = list(map_on_threads(task, photos, self.n_threads))
            yield from results

    def _recalled(self, position: int) -> Photo:
        photo = Photo(split_pair(self.entries[position])[0], position, self._settings)
        if (key := self._keys.get(position)) and (arrays := self.cache.get(PATCHES, key)):
            photo.patches = Patches(key, **arrays)
        return photo

    def _complete(self, photos: list[Photo]) -> None:
        if not self._has_warned and any(photo.position in self._keys for photo in photos):
            self._has_warned = True
            warnings.warn(
                f"features are missing from the cache in {self.cache.root}, so the network runs again, "
                "perhaps in every pass of this fit. The folder may be full or read-only, or another run "
                "may be clearing it; CMIML_CACHE names another",
                stacklevel=1,
            )
        for start in range(0, len(photos), self.backbone.batch_size):
            batch = photos[start : start + self.backbone.batch_size]
            for photo, patches in zip(batch, self.backbone.patches(batch), strict=True):
                photo.patches, self._keys[photo.position] = patches, patches.key
