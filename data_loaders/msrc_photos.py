"""MSRC v2 with automatic regions, as in the tag alignment paper."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.encoding.regions import PhotoRegions
from data_loaders.msrc_archive import (
    CLASSES,
    COLOURS,
    CREDIT,
    SPLIT,
    class_map,
    exact_outlines,
    has_archive,
    photo_paths,
)
from data_loaders.named_set import NamedSet
from data_loaders.photo_dataset import photo_dataset

# MSRC-350's list of photos is not published, and this list of its 18 classes is unconfirmed.
CLASSES_350 = [name for name in COLOURS if name not in ("horse", "face", "bicycle", "chair", "body")]


def photos_350(home: Path) -> list[Path]:
    """The 345 photos that have at least two labels, all of them among ``CLASSES_350``."""
    names = np.array(list(COLOURS))

    def belongs(photo: Path) -> bool:
        truth = class_map(photo, list(COLOURS))
        tags = set(names[np.flatnonzero(np.bincount(truth[truth >= 0]))])
        return len(tags) >= 2 and tags <= set(CLASSES_350)

    return list(filter(belongs, photo_paths(home)))


def _dataset(photos: list[Path], classes: list[str], features: str) -> Dataset:
    stems = [photo.stem for photo in photos]
    return photo_dataset(photos, stems, PhotoRegions(features), partial(class_map, classes=classes), classes)


def read_350(home: Path, features: str = "words") -> Dataset:
    return _dataset(photos_350(home), CLASSES_350, features)


def read_all(home: Path, features: str = "words") -> Dataset:
    return _dataset(photo_paths(home), CLASSES, features)


def read_marked(home: Path) -> MarkedPhotos:
    paths, true_map = photo_paths(home), partial(class_map, classes=CLASSES)
    stems, exact = [path.stem for path in paths], exact_outlines(home, CLASSES)
    counts = np.array([np.bincount(true_map(path).ravel() + 1, minlength=len(CLASSES) + 1) for path in paths])
    tags = pd.DataFrame(np.sign(counts[:, 1:]), stems, CLASSES)
    return MarkedPhotos(
        "msrc-photos",
        paths,
        tags,
        SPLIT.is_test(home, stems),
        np.ones(tags.shape, dtype=bool),
        true_map=true_map,
        outlines={path: exact[path.stem] for path in paths if path.stem in exact},
    )


SETS = [
    NamedSet(
        "msrc350",
        read_350,
        "345 photos, 18 labels, automatic regions; an approximation of MSRC-350",
        CREDIT,
        published_as="MSRC-350",
        takes_features=True,
        experiments=("alignment",),
        is_present=has_archive,
    ),
    NamedSet(
        "msrc-photos",
        read_all,
        "591 photos, 21 labels, automatic regions",
        CREDIT,
        takes_features=True,
        experiments=("annotation", "alignment"),
        split=SPLIT,
        read_marked=read_marked,
        is_present=has_archive,
    ),
]
