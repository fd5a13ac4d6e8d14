"""A photo's full grid of patches, which maps are drawn from. It is worked out when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cmiml_numba.images.backbone import Backbone
from cmiml_numba.images.frames import picture_area
from cmiml_numba.images.patch_groups import PatchGroups, unit
from cmiml_numba.images.photo_tasks import Photo, Settings
from cmiml_numba.images.reading import split_pair
from cmiml_numba.runtime.threads import blas_threads, map_on_threads

Result = TypeVar("Result")


class FinePhoto(NamedTuple):
    position: int
    pixels: np.ndarray  # (h, w, 3) the scaled photo
    shape: tuple[int, int]  # of the upright photo before scaling
    area: tuple[slice, slice]  # of the pixels, which the patches cover
    patches: PatchGroups
    token: np.ndarray


def map_fine_photos(
    task: Callable[[FinePhoto], Result],
    photos: Sequence[Any],
    backbone: Backbone,
    max_side: int,
    trims_frames: bool,
    n_jobs: int | None,
) -> Iterator[Result]:
    """``task`` of each photo in order, lazily, with only a batch of them in memory."""
    settings = Settings("grid", 1, max_side)  # Nothing is cut into regions, so only the size matters.

    def decoded(position: int) -> tuple[np.ndarray, tuple[int, int]]:
        return Photo(split_pair(photos[position])[0], position, settings).decoded()

    step = backbone.batch_size
    for start in range(0, len(photos), step):
        positions = range(start, min(start + step, len(photos)))
        pixels, shapes = zip(*map_on_threads(decoded, positions, n_jobs), strict=True)
        areas = [picture_area(own) if trims_frames else (slice(None), slice(None)) for own in pixels]
        pictures = [Photo(own[area], 0, settings) for own, area in zip(pixels, areas, strict=True)]
        batch = []
        for k, patches in enumerate(backbone.patches(pictures)):
            grid = PatchGroups.of_each_patch(patches.grid)
            batch.append(
                FinePhoto(positions[k], pixels[k], shapes[k], areas[k], grid, unit(patches.class_token))
            )
        # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
        with blas_threads(1):
            results = list(map_on_threads(task, batch, n_jobs))
        yield from results
