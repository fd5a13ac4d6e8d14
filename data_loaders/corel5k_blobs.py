"""Corel5k in its original files: each photo is a bag of its regions, which the files call blobs."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from data_loaders.named_set import NamedSet
from data_loaders.sources import Source, all_found

CREDIT = "Corel5k: Duygulu, Barnard, de Freitas and Forsyth, ECCV 2002. No open licence; cite its creators."
_FOLDER = (
    "https://raw.githubusercontent.com/MarcTLaw/MIMLCA/ced5d82789c41fec77542a2d424120019fb7fc7f"
    "/UCI_Corel5K/dataset"
)


def git_blob_id(path: Path) -> str:
    """What git calls a file with these contents."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _source(name: str, checksum: str) -> Source:
    return Source(f"corel5k/{name}", f"{_FOLDER}/{name}", checksum, CREDIT)


WORDS = _source("words", "284ff046255312cb94d84699768ff8aca877350e7cc3b6515c61caaba4a2d3ff")
# Each part of the set has three files: the regions' features, and each photo's region count and words.
TRAINING = (
    # This file's SHA-256 is not known.
    replace(_source("blobs", "8e38c5fd444f895aefba5990c86ffa60fbec815d"), digest=git_blob_id),
    _source("blob_counts", "48c4bcfc70bcf925999ba6d428bc89bde04d0346b59d44b895a526ad87096232"),
    _source("document_words", "6d1f2cb279aa70b9c7ba38a56fae5ee1e1ccb856e39628af36716e6c2b7cecda"),
)
TEST = (
    _source("test_1_blobs", "f3d00b2fc31d811812466eb624c1363075e4637d88497b5b46a3cb00fabf8e46"),
    _source("test_1_blob_counts", "8be66654d0c6253aa63315c7810d5b50a5447ad875df5b616bd41921c1ac4a90"),
    _source("test_1_document_words", "4d0c2ecae6b9b7416c48ffdcbd3247cf9fec8c6c81a3e7aaef1e859ce8f2bad4"),
)


def _read_parts(home: Path, parts: dict[str, tuple[Source, ...]]) -> Dataset:
    """The parts' photos in turn, labelled with the words that occur in every part."""
    words = np.array(WORDS.fetch(home).read_text(encoding="ascii").split())
    bags, labels, bag_ids = [], [], []
    for name, sources in parts.items():
        features, counts, numbers = (np.loadtxt(source.fetch(home), ndmin=2) for source in sources)
        bags += list(Bags.from_instances(features, offsets_of(counts.ravel())))
        # Words are numbered from 1, and rows are padded with values below that.
        labels.append((numbers[:, :, None] == np.arange(1, len(words) + 1)).any(axis=1))
        bag_ids += [f"{name}_{row + 1}" for row in range(len(counts))]
    kept = np.all([part.any(axis=0) for part in labels], axis=0)
    return Dataset(bags, np.vstack(labels)[:, kept], words[kept], bag_ids)


def read_all(home: Path) -> Dataset:
    return _read_parts(home, {"train": TRAINING, "test": TEST})


def read_test(home: Path) -> Dataset:
    return _read_parts(home, {"test": TEST})


SETS = [
    NamedSet(
        "corel5k-blobs",
        read_all,
        "5000 photos, 260 words; regions with the 36 original features, not the CMIML paper's nine",
        CREDIT,
        published_as="Corel5k",
        is_present=all_found(WORDS, *TRAINING, *TEST),
    ),
    NamedSet(
        "corel5k-test",
        read_test,
        "Corel5k's 500 test photos and their 263 words; not comparable with published figures",
        CREDIT,
        is_present=all_found(WORDS, *TEST),
    ),
]
