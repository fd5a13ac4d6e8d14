"""Corel5k from its photos: 4500 to train on and 499 to test on, with the 260 words that both parts use."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.collection import MarkedPhotos
from data_loaders.named_set import FixedSplit, NamedSet
from data_loaders.photo_dataset import tagged_dataset
from data_loaders.sources import Contents, DataUnavailableError, Source, contents_digest, zip_contents

CREDIT = (
    "Corel5k: Duygulu, Barnard, de Freitas and Forsyth, ECCV 2002. "
    "Corel holds the photos' copyright; they are used for research only. Cite the set's creators."
)
_LISTS = {"train": "labels/training_label", "test": "labels/test_label"}
_WORDS = "labels/words"


def _needed_files(names: Iterable[str]) -> dict[str, str]:
    """From a path below the archive's top folder to the full name."""
    below = {name.partition("/")[2]: name for name in names}
    photos = [f"db/{part}/{Path(short).stem}.jpeg" for short in below for part in _LISTS]
    return {short: below[short] for short in (*photos, *_LISTS.values(), _WORDS) if short in below}


def _contents(archive: Path) -> Contents:
    return zip_contents(archive, _needed_files)


ARCHIVE = Source(
    "corel5k/corel-5k.zip",
    "https://github.com/corel-5k-pytorch/corel-5k/archive/6fc96e09b1922bf08a53ca44831a958337205d2b.zip",
    "09ba88b376f6118c0742b04ff24fe097005db3ec9d8780c7f9b09fb5b905976c",
    CREDIT,
    lambda path: contents_digest(_contents(path)),
)


def _users_copy(home: Path) -> Path | None:
    places = [home / "corel5k", *sorted(home.glob("corel5k/corel-5k*"))]
    return next((place for place in places if (place / _WORDS).is_file()), None)


def unpacked(home: Path) -> Path:
    """The folder with ``db`` and ``labels``: the user's own, or a copy in the cache."""
    return _users_copy(home) or ARCHIVE.unpacked(home, _contents)


def _part(folder: Path, name: str, words: list[str]) -> pd.DataFrame:
    """(n_photos, n_words) 0/1 by id. Each line has an id, and then its words' numbers from 1."""
    path = folder / _LISTS[name]
    lines = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    labels = np.zeros((len(lines), len(words)), np.int64)
    for row, (photo, *numbers) in zip(labels, lines, strict=True):
        if not all(number.isdecimal() and 1 <= int(number) <= len(words) for number in numbers):
            raise DataUnavailableError(
                f"{path}: the words of photo {photo} must be numbers from 1 to {len(words)}"
            )
        row[[int(number) - 1 for number in numbers]] = 1
    return pd.DataFrame(labels, [f"{name}/{line[0]}" for line in lines], words)


def read_marked(home: Path) -> MarkedPhotos:
    folder = unpacked(home)
    words = (folder / _WORDS).read_text("utf-8-sig").split()
    train, test = (_part(folder, name, words) for name in _LISTS)
    tags = pd.concat([train, test]).loc[:, train.any() & test.any()]
    paths = [folder / "db" / f"{name}.jpeg" for name in tags.index]
    if absent := [path for path in paths if not path.is_file()]:
        raise DataUnavailableError(f"{len(absent)} listed photos are absent, such as {absent[0]}")
    return MarkedPhotos("corel5k", paths, tags, is_test(home, tags.index), np.ones(tags.shape, dtype=bool))


def read(home: Path, features: str = "words") -> Dataset:
    marked = read_marked(home)
    return tagged_dataset(marked.paths, marked.label_frame, features)


def is_test(home: Path, bag_ids: Sequence[str]) -> np.ndarray:
    return np.array([bag_id.startswith("test/") for bag_id in bag_ids])


SETS = [
    NamedSet(
        "corel5k",
        read,
        "4999 small photos, 260 words, automatic regions; not the CMIML paper's nine features",
        CREDIT,
        published_as="Corel5k",
        takes_features=True,
        methods=("CMIML",),
        audits_photos=True,
        split=FixedSplit(is_test, "The standard split: 4500 photos to train on, and 499 to test on."),
        read_marked=read_marked,
        is_present=lambda home: _users_copy(home) is not None or ARCHIVE.find(home).exists(),
    )
]
