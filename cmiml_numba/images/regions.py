"""The transformer from photos to bags of regions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from cmiml_numba.bags import Bags
from cmiml_numba.compiled.launch import blas_threads, thread_count
from cmiml_numba.images import photo_tasks
from cmiml_numba.images.cache import cached, digest
from cmiml_numba.images.histograms import COLOURS, GRADIENTS
from cmiml_numba.images.photo_tasks import Descriptor, Photo, Settings
from cmiml_numba.images.segmentation import SEGMENTATIONS
from cmiml_numba.images.words import COLOUR_WORDS, SIFT_WORDS, Words, learn_codebook
from cmiml_numba.storage import cache_folder
from cmiml_numba.validation import check_choice, check_count

FEATURES: dict[str, Sequence[Descriptor]] = {
    "histograms": (GRADIENTS, COLOURS),
    "sift": (SIFT_WORDS,),
    "words": (SIFT_WORDS, COLOUR_WORDS),
}
# Codebooks are learned from this many local descriptors, taken from at most this many photos.
CODEBOOK_SAMPLES, CODEBOOK_PHOTOS = 30_000, 150


class PhotoRegions(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Cut photos into regions and describe each region, so that a photo becomes a bag.

    A photo is a path, an array (h, w) or (h, w, channels), or a tuple ``(photo, mask)``, whose mask takes
    the place of the segmentation. A mask is an (h, w) array of whole numbers, the path of an image, or a
    picklable callable of no arguments that returns either. Each id of 0 or more is one region, in rising
    order. A negative id, or a transparent pixel in a file, is no region.

    Parameters
    ----------
    features : "words", "sift" or "histograms"
        300 dense SIFT words and 100 colour words; the SIFT words alone; or 16 gradient and 32 colour bins.
        Each block is a histogram that sums to 1.
    segmentation : "ncut", "slic" or "grid"
    n_regions : int
        Regions a photo. "slic" only comes near it, and a tiny photo may have fewer.
    max_side : int or None
        Longer photos are scaled down to this before they are cut and described.
    random_state : int, RandomState or None
        Seeds the codebooks. The regions do not depend on it.
    n_jobs : int or None
        Photos worked on at once; None means one a core. The result does not depend on it.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    features_ : str
        The kind of features that was fitted.
    sift_word_codebook_, colour_word_codebook_ : (at most 300, 128) and (at most 100, 3) arrays
        Present where the features use them.
    """

    def __init__(
        self,
        features: str = "words",
        *,
        segmentation: str = "ncut",
        n_regions: int = 10,
        max_side: int | None = 320,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.features = features
        self.segmentation = segmentation
        self.n_regions = n_regions
        self.max_side = max_side
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, photos: Iterable[Any], Y: Any = None) -> PhotoRegions:
        """Learn the codebooks from a sample of the photos. No photo is cut, and ``Y`` is not used."""
        features, entries = check_choice("features", self.features, FEATURES), _listed(photos)
        self._settings()
        vocabularies = [block for block in FEATURES[features] if isinstance(block, Words)]
        for name, codebook in (self._codebooks(entries, vocabularies) if vocabularies else {}).items():
            setattr(self, f"{name}_codebook_", codebook)
        self.features_ = features
        return self

    def transform(self, photos: Iterable[Any]) -> Bags:
        """One bag a photo, with one row a region."""
        descriptors = self._descriptors()
        codebooks = [block.codebook for block in descriptors if isinstance(block, Words)]
        key = digest(self.features_, *codebooks)
        numbered = list(enumerate(_listed(photos)))
        return Bags(self._map("regions", photo_tasks.describe_regions, numbered, descriptors, key))

    def fit_transform(self, photos: Iterable[Any], Y: Any = None) -> Bags:
        """``fit``, then ``transform``. Each photo is cut and described once."""
        entries = _listed(photos)
        return self.fit(entries).transform(entries)

    def masks(self, photos: Iterable[Any]) -> list[np.ndarray]:
        """For each upright, full-size photo, (h, w) each pixel's row in its bag, or -1. Needs no ``fit``."""
        return self._map("masks", photo_tasks.full_size_regions, list(enumerate(_listed(photos))))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """(n_features,) the names of the bags' columns."""
        names = [f"{block.name}_{k}" for block in self._descriptors() for k in range(block.size)]
        return np.array(names, dtype=object)

    def _descriptors(self) -> list[Descriptor]:
        check_is_fitted(self)
        return [
            replace(block, codebook=getattr(self, f"{block.name}_codebook_"))
            if isinstance(block, Words)
            else block
            for block in FEATURES[self.features_]
        ]

    def _codebooks(self, entries: list[Any], vocabularies: list[Words]) -> dict[str, np.ndarray]:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        positions = np.random.default_rng(seed).permutation(len(entries))[:CODEBOOK_PHOTOS].tolist()
        chosen = [(position, entries[position]) for position in positions]

        def compute() -> dict[str, np.ndarray]:
            count = CODEBOOK_SAMPLES // len(chosen)
            samples = self._map("codebook", photo_tasks.sample_descriptors, chosen, vocabularies, count, seed)
            return {
                words.name: learn_codebook(np.concatenate(parts), words.size, seed)
                for words, parts in zip(vocabularies, zip(*samples, strict=True), strict=True)
            }

        contents = self._map(None, photo_tasks.content_key, chosen)
        key = digest(contents, positions, seed, [words.name for words in vocabularies])
        return cached(self._settings().cache / "codebooks", key, compute)

    def _settings(self) -> Settings:
        return Settings(
            check_choice("segmentation", self.segmentation, SEGMENTATIONS),
            check_count("n_regions", self.n_regions),
            None if self.max_side is None else check_count("max_side", self.max_side),
            cache_folder().absolute() / "photos",
        )

    def _map(
        self, title: str | None, task: Callable[..., Any], numbered: list[tuple[int, Any]], *arguments: Any
    ) -> list[Any]:
        settings, n_workers = self._settings(), min(thread_count(self.n_jobs), len(numbered))
        calls = (delayed(_run)(task, entry, position, settings, *arguments) for position, entry in numbered)
        results = Parallel(n_workers, prefer="threads", return_as="generator")(calls)
        return list(tqdm(results, title, len(numbered), unit="photo", disable=not (self.verbose and title)))


def _run(task: Callable[..., Any], entry: Any, position: int, settings: Settings, *arguments: Any) -> Any:
    # One BLAS thread a photo is faster, and gives the same bits for every n_jobs.
    with blas_threads(1):
        return task(Photo(entry, position, settings), *arguments)


def _listed(photos: Any) -> list[Any]:
    if isinstance(photos, str | os.PathLike | Mapping | Bags) or not isinstance(photos, Iterable):
        raise ValueError(f"photos must be a list of paths or arrays, not {type(photos).__name__}")
    if hasattr(photos, "columns"):
        raise ValueError("photos must be a list of paths or arrays: pass one column, not the table")
    if isinstance(photos, np.ndarray) and photos.ndim == 3 and photos.shape[2] in (3, 4):
        raise ValueError(f"photos must be a list, but shape {photos.shape} is one photo: pass [photo]")
    entries = list(photos)
    if not entries:
        raise ValueError("there are no photos")
    return entries
