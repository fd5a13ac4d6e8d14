"""The work on each photo of ``PhotoRegions``, as functions that any joblib backend can run."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from cmiml_numba.photos.encoding.descriptors import Descriptor, Words
from cmiml_numba.photos.encoding.network import Backbone
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.photos.encoding.segmentation import SEGMENTATIONS, patch_regions
from cmiml_numba.photos.pixels.files import file_content, is_path
from cmiml_numba.photos.pixels.masks import Members, mask_name, members_of, read_mask, resized
from cmiml_numba.photos.pixels.reading import DECODING, decode, split_pair
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.threads import blas_threads, map_on_threads

Task = Callable[["Photo"], Any]
Numbered = Sequence[tuple[int, Any]]  # (position in the list of photos, photo)


@dataclass(frozen=True)
class Settings:
    segmentation: str
    n_regions: int
    max_side: int | None
    # These are passed along, since a worker process may have another environment and working folder.
    cache: FeatureCache = field(default_factory=FeatureCache.of_user)
    working_folder: Path = field(default_factory=Path.cwd)


@dataclass
class Photo:
    """One entry of a list of photos. Its file is read once, and decoded only if the cache lacks something."""

    entry: Any
    position: int
    settings: Settings
    patches: Patches | None = field(default=None, repr=False)  # given to the tasks that need them
    _decoded: tuple[np.ndarray, tuple[int, int]] | None = field(default=None, repr=False)
    _content: bytes = field(default=b"", repr=False)  # the file, from when it is read until it is decoded
    _file_digest: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self.source, self.mask = split_pair(self.entry)
        self.name = os.fspath(self.source) if is_path(self.source) else f"photo {self.position}"

    def decoded(self) -> tuple[np.ndarray, tuple[int, int]]:
        """The scaled pixels, and the upright (h, w) before scaling."""
        if self._decoded is None:
            self._decoded = decode(self.undecoded(), self.settings.max_side, self.name)
            self._content = b""
        return self._decoded

    def undecoded(self) -> Any:
        """The file's bytes, or the array or image that was given."""
        if not is_path(self.source):
            return self.source
        self.file_digest()
        return self._content

    def file_digest(self) -> str:
        """Of the very bytes that are decoded, even if the file is replaced in between."""
        if not self._file_digest:
            self._content = file_content(self.settings.working_folder / self.source)
            self._file_digest = hashlib.sha256(self._content).hexdigest()
        return self._file_digest

    def given_patches(self) -> Patches:
        assert self.patches is not None
        return self.patches

    def mask_regions(self) -> np.ndarray:
        return read_mask(self.mask, self.name, self.settings.working_folder)

    def check_size(self, regions: np.ndarray) -> None:
        shape = self.decoded()[1]
        if regions.shape != shape:
            raise ValueError(
                f"{mask_name(self.mask, self.name)} has shape {regions.shape}, "
                f"but the upright photo has {shape}"
            )


def content_key(photo: Photo) -> str:
    """A digest of the pixels that the other tasks see."""
    if not is_path(photo.source):
        return digest(photo.decoded()[0], photo.decoded()[1])
    return digest(photo.file_digest(), photo.settings.max_side, DECODING)


def patches_of(photos: Sequence[Photo], backbone: Backbone) -> list[Patches]:
    contents = list(map(content_key, photos))
    return backbone.patches(
        contents, lambda position: photos[position].decoded()[0], photos[0].settings.cache
    )


def sample_descriptors(
    photo: Photo, vocabularies: Sequence[Words], count: int, seed: int
) -> tuple[str, list[np.ndarray]]:
    """The photo's key, and for each vocabulary (at most count, d) local descriptors from all over it."""
    rng = np.random.default_rng([seed, photo.position])
    return content_key(photo), [words.sample(photo.decoded()[0], count, rng) for words in vocabularies]


def full_size_regions(photo: Photo) -> np.ndarray:
    """(h, w) each pixel's row in the photo's bag, or -1."""
    if photo.mask is None:
        cut = _cut(photo, content_key(photo))
        return resized(cut["regions"], tuple(cut["shape"]))
    regions = photo.mask_regions()
    photo.check_size(regions)
    return regions


def whole_photo(photo: Photo) -> np.ndarray:
    """(2 d,) the class token beside the mean patch feature."""
    return photo.given_patches().whole_photo()


def pool_patches(photo: Photo) -> np.ndarray:
    """(n_regions, d) the photo's bag of mean patch features."""
    patches = photo.given_patches()
    return _bag(photo, patches.key, lambda pixels, members: patches.means(members, pixels.shape[:2]))


def describe_regions(photo: Photo, descriptors: Sequence[Descriptor], descriptors_key: str) -> np.ndarray:
    """(n_regions, n_features) the photo's bag."""

    def describe(pixels: np.ndarray, members: Members) -> np.ndarray:
        return np.hstack([descriptor.describe(pixels, members) for descriptor in descriptors])

    return _bag(photo, descriptors_key, describe)


def _bag(
    photo: Photo, descriptors_key: str, describe: Callable[[np.ndarray, Members], np.ndarray]
) -> np.ndarray:
    content = content_key(photo)
    regions = _cut(photo, content)["regions"] if photo.mask is None else photo.mask_regions()

    def compute() -> dict[str, np.ndarray]:
        if photo.mask is not None:
            photo.check_size(regions)
        pixels = photo.decoded()[0]
        return {"bag": describe(pixels, members_of(regions, pixels.shape[:2]))}

    key = digest("bag", content, regions, photo.mask is None, descriptors_key)
    # Histograms are mostly zeros, but a network's features do not compress.
    return photo.settings.cache.cached(key, compute, compress=photo.patches is None)["bag"]


def _cut(photo: Photo, content: str) -> dict[str, np.ndarray]:
    settings, on_patches = photo.settings, photo.settings.segmentation == "patches"

    def compute() -> dict[str, np.ndarray]:
        pixels, shape = photo.decoded()
        if on_patches:
            regions = patch_regions(pixels, photo.given_patches(), settings.n_regions)
        else:
            regions = SEGMENTATIONS[settings.segmentation](pixels, settings.n_regions)
        return {"regions": regions, "shape": np.array(shape)}

    source = photo.given_patches().key if on_patches else content
    key = digest("regions", source, settings.segmentation, settings.n_regions)
    return settings.cache.cached(key, compute)


def map_photos(
    task: Task, numbered: Numbered, settings: Settings, n_workers: int, backbone: Backbone | None
) -> Iterator[Any]:
    """``task`` of each photo, which comes with its patches if there is a ``backbone``.

    On one machine, the network and the workers take turns at each batch, since either can fill all the
    cores. On Dask, each worker runs its own network.
    """
    if backbone is None:
        photos = (Photo(entry, position, settings) for position, entry in numbered)
        with blas_threads(1):
            yield from _mapped(partial(_run, task), photos, n_workers)
        return
    size = backbone.batch_size
    batches = (numbered[start : start + size] for start in range(0, len(numbered), size))
    if "dask" in type(_backend()).__name__.lower():
        for results in _mapped(partial(_run_batch, task, settings=settings, backbone=backbone), batches, -1):
            yield from results
        return
    for batch in batches:
        described = _with_patches(batch, settings, backbone)
        with blas_threads(1):
            results = list(_mapped(partial(_run, task), described, n_workers))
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


def _with_patches(batch: Numbered, settings: Settings, backbone: Backbone) -> list[Photo]:
    photos = [Photo(entry, position, settings) for position, entry in batch]
    for photo, patches in zip(photos, patches_of(photos, backbone), strict=True):
        photo.patches = patches
    return photos


def _run_batch(task: Task, batch: Numbered, settings: Settings, backbone: Backbone) -> list[Any]:
    return [_run(task, photo) for photo in _with_patches(batch, settings, backbone)]


def _run(task: Task, photo: Photo) -> Any:
    # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
    with blas_threads(1):
        return task(photo)
