"""Hallmarks of Cancer: abstracts as bags of sentences, whose own labels are known."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cmiml_numba.data.bags import offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.evaluation.splits import random_split
from cmiml_numba.text.collection import Documents
from cmiml_numba.text.passages import TextPassages
from data_loaders.named_set import FixedSplit, NamedSet
from data_loaders.sources import Contents, Source, all_found, contents_digest, files_in, zip_contents

CREDIT = (
    "Hallmarks of Cancer: Baker, Silins, Guo, Ali, Högberg, Stenius and Korhonen, Bioinformatics 2016; "
    "labelled by their experts. GPL-3.0."
)


def _contents(archive: Path) -> Contents:
    return zip_contents(archive, lambda names: files_in(names, ("text", "labels"), ".txt"))


ARCHIVE = Source(
    "hallmarks/hallmarks.zip",
    "https://github.com/sb895/Hallmarks-of-Cancer/archive/3bc6e6deb90cf5bc4f9988c493fe2c32e9b3cf2a.zip",
    "a83bd4cf6b543e716eb00a78d2528b2eac6182114b83e9436db87f97b86c9586",
    CREDIT,
    lambda path: contents_digest(_contents(path)),
)


def sentence_labels(text: str) -> list[set[str]]:
    """Each sentence's top-level names. ``<`` starts a sentence, and ``--`` goes down the taxonomy."""
    return [
        {label.partition("--")[0].strip() for label in entry.split(" AND")} - {"", "NULL"}
        for entry in text.split("<")[1:]
    ]


def read_abstracts(home: Path) -> tuple[Documents, np.ndarray]:
    """The abstracts, sorted by file name as strings, and (n_sentences, 10) each sentence's true tags."""
    files = {short: content.decode() for short, content in _contents(ARCHIVE.fetch(home))}
    stems = [Path(short).stem for short in sorted(files) if short.startswith("text/")]
    sentences = [files[f"text/{stem}.txt"].splitlines() for stem in stems]
    labels = [found for stem in stems for found in sentence_labels(files[f"labels/{stem}.txt"])]
    names = sorted(set().union(*labels))
    tags = np.array([[name in found for name in names] for found in labels])
    starts = offsets_of([len(abstract) for abstract in sentences])[:-1]
    return Documents(
        sentences, TagTable(np.maximum.reduceat(tags, starts).astype(np.int64), names, stems)
    ), tags


def read(home: Path, device: str = "cpu") -> Dataset:
    documents, tags = read_abstracts(home)
    # No sentence reaches this many tokens, so none is cut.
    data = TextPassages(max_tokens=512, device=device, verbose=1).dataset(documents)
    data.instance_tags = tags
    return data


def is_test(home: Path, bag_ids: Sequence[str]) -> np.ndarray:
    return np.isin(np.arange(len(bag_ids)), random_split(len(bag_ids), 0, 0)[1])


SETS = [
    NamedSet(
        "hallmarks",
        read,
        "1852 abstracts as bags of sentences, 10 labels; embedded by all-MiniLM-L6-v2, with the deep extra",
        CREDIT,
        experiments=("finding",),
        split=FixedSplit(is_test, "The test abstracts are a fixed random third, 617. The split is ours."),
        is_present=all_found(ARCHIVE),
    )
]
