"""PASCAL VOC 2007: ``train`` to learn from and ``val`` to test on, from the official archive or a part."""

import json
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pooch

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.collection import MarkedPhotos
from data_loaders.named_set import FixedSplit, NamedSet
from data_loaders.photo_dataset import tagged_dataset
from data_loaders.sources import Contents, DataUnavailableError, Source

CREDIT = (
    "PASCAL VOC 2007: Everingham, Van Gool, Williams, Winn and Zisserman. "
    "The photos are from Flickr, and fall under its terms of use."
)
CLASSES = [
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
    *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
]
ARCHIVE = Source(
    "voc2007/VOCtrainval_06-Nov-2007.tar",
    "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtrainval_06-Nov-2007.tar",
    "c52e279531787c972589f7e41ab4ae64",  # Its makers publish only an MD5.
    CREDIT,
    lambda path: pooch.file_hash(str(path), "md5"),
)
# A class's state in a photo, as the official lists write it.
PRESENT, ONLY_DIFFICULT, ABSENT = 1, 0, -1

_NEEDED = re.compile(r"VOCdevkit/VOC2007/((?:JPEGImages|Annotations|ImageSets/Main)/\w+\.\w+)$")
_Box = tuple[Any, ...]  # class position, x, y, width, height


def _users_copy(home: Path) -> Path | None:
    places = (home / "voc2007" / below for below in ("", "VOC2007", "VOCdevkit/VOC2007"))
    return next((place for place in places if (place / "ImageSets/Main/train.txt").is_file()), None)


def _tar_contents(archive: Path) -> Contents:
    with tarfile.open(archive) as packed:
        for member in packed:
            if (name := _NEEDED.search(member.name)) and (file := packed.extractfile(member)):
                yield name[1], file.read()


def unpacked(home: Path) -> Path:
    """The folder with ``JPEGImages`` and ``ImageSets``: the user's, or a copy in the cache."""
    return _users_copy(home) or ARCHIVE.unpacked(home, _tar_contents)


def _listed(folder: Path, name: str) -> list[str]:
    return (folder / "ImageSets/Main" / f"{name}.txt").read_text("utf-8-sig").split()


def _class_position(name: str) -> int:
    if name.strip() not in CLASSES:
        raise ValueError(f"{name!r} is none of VOC's 20 classes")
    return CLASSES.index(name.strip())


def _from_xml(folder: Path, ids: list[str]) -> tuple[np.ndarray, list[list[_Box]]]:
    """(n_photos, n_classes) states, and each photo's boxes."""
    states = np.full((len(ids), len(CLASSES)), ABSENT)
    boxes: list[list[_Box]] = [[] for _ in ids]
    for row, name in enumerate(ids):
        path = folder / "Annotations" / f"{name}.xml"
        try:
            for item in ElementTree.parse(path).findall("object"):
                label = _class_position(item.findtext("name", ""))
                state = ONLY_DIFFICULT if int(item.findtext("difficult") or 0) else PRESENT
                states[row, label] = max(states[row, label], state)
                left, top, right, bottom = (
                    float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
                )
                # VOC counts pixels from 1, and includes the last.
                boxes[row].append((label, left - 1, top - 1, right - left + 1, bottom - top + 1))
        except (ElementTree.ParseError, ValueError) as error:
            raise DataUnavailableError(f"{path} is not a VOC annotation: {error}") from error
    return states, boxes


def _from_lists(folder: Path, ids: list[str]) -> tuple[np.ndarray, list[list[_Box]]]:
    """The same, from each class's lists and ``boxes.json``, which is in COCO's format."""
    boxes: dict[str, list[_Box]] = {name: [] for name in ids}
    try:
        columns = []
        for label in CLASSES:
            words = _listed(folder, f"{label}_train") + _listed(folder, f"{label}_val")
            state_of = dict(zip(words[::2], words[1::2], strict=True))
            columns.append([int(state_of[name]) for name in ids])
        coco = json.loads((folder / "boxes.json").read_text("utf-8-sig"))
        labels = {category["id"]: _class_position(category["name"]) for category in coco["categories"]}
        photos = {image["id"]: Path(image["file_name"]).stem for image in coco["images"]}
        for item in coco["annotations"]:
            boxes.setdefault(photos[item["image_id"]], []).append(
                (labels[item["category_id"]], *item["bbox"])
            )
    except (KeyError, TypeError, ValueError) as error:
        raise DataUnavailableError(f"the lists or boxes.json in {folder} are damaged: {error!r}") from error
    return np.array(columns).T, [boxes[name] for name in ids]


def read_marked(home: Path) -> MarkedPhotos:
    """A class with only difficult objects in a photo is learned as present there, and is not scored."""
    folder = unpacked(home)
    ids = sorted(_listed(folder, "train") + _listed(folder, "val"))
    paths = [folder / "JPEGImages" / f"{name}.jpg" for name in ids]
    if absent := [path for path in paths if not path.is_file()]:
        raise DataUnavailableError(f"{len(absent)} listed photos are absent, such as {absent[0]}")
    states, boxes = (_from_xml if (folder / "Annotations").is_dir() else _from_lists)(folder, ids)
    scored_boxes = {
        path: pd.DataFrame(
            [(CLASSES[label], *box) for label, *box in of_photo if state[label] == PRESENT],
            columns=["label", "x", "y", "width", "height"],
        )
        for path, state, of_photo in zip(paths, states, boxes, strict=True)
    }
    tags = pd.DataFrame((states != ABSENT).astype(np.int64), ids, CLASSES)
    return MarkedPhotos("voc2007", paths, tags, is_test(home, ids), states != ONLY_DIFFICULT, scored_boxes)


def read(home: Path, features: str = "words") -> Dataset:
    marked = read_marked(home)
    return tagged_dataset(marked.paths, marked.label_frame, features)


def is_test(home: Path, bag_ids: Sequence[str]) -> np.ndarray:
    return np.isin(bag_ids, _listed(unpacked(home), "val"))


SETS = [
    NamedSet(
        "voc2007",
        read,
        "everyday photos, 20 labels, with boxes for scoring; the official train and val photos, or a part",
        CREDIT,
        takes_features=True,
        experiments=("localization",),
        audits_photos=True,
        split=FixedSplit(
            is_test,
            "The training photos are those of train.txt, and the test photos those of val.txt. A class with "
            "only difficult objects in a photo is learned as present there, and is left out of its scores. "
            "These figures are not the official benchmark's.",
        ),
        read_marked=read_marked,
        is_present=lambda home: _users_copy(home) is not None or ARCHIVE.find(home).exists(),
    )
]
