"""The work on one photo, as functions that any joblib backend can run."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cmiml_numba.photos.encoding.descriptors import Words
from cmiml_numba.photos.encoding.patches import Patches
from cmiml_numba.photos.encoding.segmentation import SEGMENTATIONS, patch_regions
from cmiml_numba.photos.pixels.files import file_content, is_path
from cmiml_numba.photos.pixels.masks import Members, mask_name, members_of, read_mask, resized
from cmiml_numba.photos.pixels.reading import DECODING, decode, split_pair
from cmiml_numba.runtime.cache import BAGS, REGIONS, FeatureCache, digest


class Descriptor(Protocol):
    """One block of a region's features."""

    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    def describe(self, photo: np.ndarray, members: Members) -> np.ndarray:
        """(n_regions, size) for the regions of a photo (h, w, 3)."""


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

    def own_regions(self) -> np.ndarray:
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
    regions = photo.own_regions()
    photo.check_size(regions)
    return regions


def whole_photo(photo: Photo) -> np.ndarray:
    """(2 d,) the class token beside the mean patch feature."""
    return photo.given_patches().whole_photo()


def patch_width(photo: Photo) -> int:
    """How many features a patch has."""
    return photo.given_patches().grid.shape[2]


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
    regions = _cut(photo, content)["regions"] if photo.mask is None else photo.own_regions()

    def compute() -> dict[str, np.ndarray]:
        if photo.mask is not None:
            photo.check_size(regions)
        pixels = photo.decoded()[0]
        return {"bag": describe(pixels, members_of(regions, pixels.shape[:2]))}

    key = digest(content, regions, photo.mask is None, descriptors_key)
    # Histograms are mostly zeros, but a network's features do not compress.
    return photo.settings.cache.cached(BAGS, key, compute, compress=photo.patches is None)["bag"]


def _cut(photo: Photo, content: str) -> dict[str, np.ndarray]:
    settings, on_patches = photo.settings, photo.settings.segmentation == "patches"

    def compute() -> dict[str, np.ndarray]:
        pixels, shape = photo.decoded()
        if on_patches:
            regions = patch_regions(pixels, photo.given_patches(), settings.n_regions)
        else:
            regions = SEGMENTATIONS[settings.segmentation](pixels, settings.n_regions)
        return {"regions": regions, "shape": np.array(shape)}

    key = digest(
        photo.given_patches().key if on_patches else content, settings.segmentation, settings.n_regions
    )
    return settings.cache.cached(REGIONS, key, compute)
