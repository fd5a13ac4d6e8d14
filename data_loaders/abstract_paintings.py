"""Abstract paintings with viewers' votes on the eight emotions of IAPS, for which they stand in."""

from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.encoding.regions import PhotoRegions
from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError, Source

CREDIT = "Abstract paintings: Machajdik and Hanbury, ACM MM 2010. Scientific use, with citation."
ARCHIVE = "https://www.imageemotion.org/testImages_abstract.zip"
PAINTINGS = "abstract-paintings/DATASET"
VOTES = Source(
    "abstract-paintings/ABSTRACT_groundTruth.csv",
    "https://raw.githubusercontent.com/tigerofmurder/dataset_abstract_image"
    "/d550ec5a15e8617e5d58f0842e6cf2dc459fa8b0/ABSTRACT_groundTruth.csv",
    "ba2b55043a9a313df9a5b04c8066aed362c36ab46e050c48b287acfc236b13d6",
    CREDIT,
)


def labels_from_votes(votes: np.ndarray) -> np.ndarray:
    """(n_paintings, n_emotions) true where an emotion has more than half as many votes as the leading one."""
    return 2 * votes > votes.max(axis=1, keepdims=True)


def _required(path: Path, folder: Path) -> Path:
    if not path.exists():
        raise DataUnavailableError(
            f"{path} is absent, and the paintings are never downloaded. Put those of {ARCHIVE} in {folder}"
        )
    return path


def read(home: Path, features: str = "words") -> Dataset:
    folder = (home / PAINTINGS).absolute()
    _required(folder, folder)
    votes = pd.read_csv(VOTES.fetch(home), index_col=0)
    paths = [_required(folder / name, folder) for name in votes.index]
    tags = TagTable(labels_from_votes(votes.to_numpy()), list(votes.columns), list(votes.index))
    return PhotoRegions(features, verbose=1).dataset(Photos(paths, tags))


SETS = [
    NamedSet(
        "abstract-paintings",
        read,
        "280 paintings, automatic regions, 8 emotions; a label has over half the leading emotion's votes",
        CREDIT,
        takes_features=True,
        is_present=lambda home: (home / PAINTINGS).is_dir() and VOTES.find(home).exists(),
    )
]
