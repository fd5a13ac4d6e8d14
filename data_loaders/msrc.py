"""MSRC v2 with its ground-truth regions as instances, as in the CMIML paper."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skimage.measure import label

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.formats.mat.variables import read_variables
from cmiml_numba.photos.encoding.regions import PhotoRegions
from data_loaders.msrc_archive import CLASSES, COLOURS, CREDIT, SPLIT, class_map, has_archive, photo_paths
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
]
