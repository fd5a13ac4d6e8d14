"""MSRC v2 with its true regions, as in the CMIML paper, or automatic ones, as in the alignment paper."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from skimage.measure import label

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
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
from data_loaders.sources import Source

BRIGGS_CREDIT = f"{CREDIT} Features by Briggs, Fern and Raich, KDD 2012."
BRIGGS_FEATURES = Source(
    "msrc/MSRCv2.mat",
    "https://raw.githubusercontent.com/Chongjie-Si/PL-CL/e7aa8c7b7fa530c831f293eda9e043f65c269b4b"
    "/dataset/MSRCv2.mat",
    "948e4d443a5450308f05aa689bc82d9bcc7af699a113a6a81c40ef337a20c393",
    BRIGGS_CREDIT,
)
# MSRC-350's list of photos is not published, and this list of its 18 classes is unconfirmed.
CLASSES_350 = [name for name in COLOURS if name not in ("horse", "face", "bicycle", "chair", "body")]


def true_regions(photo: Path, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The 4-connected regions of a photo's mask, (h, w) with -1 for void, and the class of each."""
    truth = class_map(photo, classes)
    regions = label(truth + 1, connectivity=1) - 1
    region_classes = np.empty(regions.max() + 1, dtype=np.int64)
    region_classes[regions[regions >= 0]] = truth[regions >= 0]
    return regions, region_classes


def _true_mask(photo: Path) -> np.ndarray:
    return true_regions(photo, CLASSES)[0]


def _true_map(pair: tuple[Path, Any]) -> np.ndarray:
    return class_map(pair[0], CLASSES)


def read_histograms(home: Path) -> Dataset:
    paths = photo_paths(home)
    photos = [(path, partial(_true_mask, path)) for path in paths]
    regions = PhotoRegions("histograms", max_side=None)
    return photo_dataset(photos, [path.stem for path in paths], regions, _true_map, CLASSES)


def read_briggs(home: Path) -> Dataset:
    """The file has no bag ids. Its rows are the masks' regions in 23 classes, so the masks give them."""
    variables, photos = read_variables(BRIGGS_FEATURES.fetch(home)), photo_paths(home)
    sizes = [len(true_regions(photo, list(COLOURS))[1]) for photo in photos]
    renumber = np.array([CLASSES.index(name) if name in CLASSES else -1 for name in COLOURS])
    region_classes = renumber[variables["target"].toarray().argmax(axis=0)]
    kept = region_classes >= 0
    bags = Bags.from_instances(variables["data"][kept], offsets_of(kept)[offsets_of(sizes)])
    labels = np.zeros((len(bags), len(CLASSES)), dtype=np.int64)
    labels[bags.bag_index, region_classes[kept]] = 1
    return Dataset(bags, labels, CLASSES, [photo.stem for photo in photos], region_classes[kept])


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


def read_automatic(home: Path, features: str = "words") -> Dataset:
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
        "msrc",
        read_histograms,
        "591 photos, 21 labels; ground-truth regions with our 16 gradient and 32 colour bins",
        CREDIT,
        published_as="MSRC v2",
        experiments=("annotation", "alignment"),
        published_set="msrc-briggs",
        default_splits=5,
        alignment_set="msrc350",
        unseen_set="msrc-photos",
        split=SPLIT,
        is_present=has_archive,
    ),
    NamedSet(
        "msrc-briggs",
        read_briggs,
        "the same regions with their published features: like for like with the CMIML paper",
        BRIGGS_CREDIT,
        published_as="MSRC v2",
        experiments=("annotation", "alignment"),
        is_present=lambda home: has_archive(home) and BRIGGS_FEATURES.find(home).exists(),
    ),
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
        read_automatic,
        "591 photos, 21 labels, automatic regions",
        CREDIT,
        takes_features=True,
        experiments=("annotation", "alignment"),
        split=SPLIT,
        read_marked=read_marked,
        is_present=has_archive,
    ),
]
