"""Named data sets. None is shipped: each is found on disk, or downloaded and checked."""

import os
from typing import Any

import pandas as pd

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.collection import MarkedPhotos
from data_loaders import (
    abstract_paintings,
    bag_files,
    corel5k,
    corel5k_blobs,
    digits,
    hallmarks,
    msrc,
    saiapr,
    scene,
    unavailable,
    voc2007,
)
from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError, data_folder

__all__ = ["DataUnavailableError", "listing", "load", "load_marked", "load_split"]

DATASETS = {
    named.name: named
    for module in (
        digits,
        msrc,
        scene,
        bag_files,
        hallmarks,
        corel5k,
        corel5k_blobs,
        abstract_paintings,
        saiapr,
        voc2007,
        unavailable,
    )
    for named in module.SETS
}


def describe(name: str) -> NamedSet:
    """A data set's origin, terms and published figures."""
    if name not in DATASETS:
        raise ValueError(f"there is no data set {name!r}; choose one of {', '.join(DATASETS)}")
    return DATASETS[name]


def listing(data_home: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """List the named data sets. No file is fetched or read.

    Parameters
    ----------
    data_home : str or path, optional
        The folder of data sets. By default ``$CMIML_DATA``, or else the user's cache.

    Returns
    -------
    DataFrame with one row a data set
        ``name``, ``summary``, ``terms``, and ``present``, which is True if its files are on disk.
    """
    home = data_folder(data_home)
    rows = [(named.name, named.summary, named.credit, named.is_present(home)) for named in DATASETS.values()]
    return pd.DataFrame(rows, columns=["name", "summary", "terms", "present"])


def load(
    name: str, data_home: str | os.PathLike[str] | None = None, features: str | None = None, **options: Any
) -> Dataset:
    """Load a named data set, and download its files if they are absent.

    Parameters
    ----------
    name : str
        One of the names in :func:`listing`.
    data_home : str or path, optional
        The folder of data sets. By default ``$CMIML_DATA``, or else the user's cache.
    features : {"histograms", "sift", "words", "dinov2"}, optional
        The region features of a set of photos; "words" by default. Other sets refuse it.
    **options
        Passed to the set's own loader, such as ``share`` for ``digits-sparse``.

    Returns
    -------
    Dataset
        The bags, with labels of shape (n_bags, n_labels), and instance labels where the set has them.

    Raises
    ------
    DataUnavailableError
        If a file cannot be downloaded. The message says what to put where.

    Examples
    --------
    >>> import data_loaders
    >>> data_loaders.load("digits").labels.shape
    (225, 10)
    """
    named = describe(name)
    if features is not None:
        if not named.takes_features:
            photo_sets = ", ".join(other.name for other in DATASETS.values() if other.takes_features)
            raise ValueError(f"{name} has fixed features; they can be chosen for {photo_sets}")
        options["features"] = features
    data = named.read(data_folder(data_home), **options)
    data.name = name
    return data


def load_split(
    name: str, data_home: str | os.PathLike[str] | None = None, features: str | None = None, **options: Any
) -> tuple[Dataset, Dataset]:
    """Load a named data set that has a fixed split, as its training bags and its test bags.

    Parameters
    ----------
    name : str
        "corel5k", "digits-sparse", "hallmarks", "msrc", "msrc-photos" or "voc2007".
    data_home, features, **options
        As in :func:`load`. A codebook of photo features is learned from all the photos, without their tags.

    Returns
    -------
    train, test : Dataset
        The two parts, each in the set's order.

    Examples
    --------
    >>> import data_loaders
    >>> train, test = data_loaders.load_split("digits-sparse", share=1 / 50)
    >>> len(train), len(test), test.instance_tags.shape
    (200, 100, (20000, 3))
    """
    split = describe(name).split
    if split is None:
        with_one = ", ".join(other.name for other in DATASETS.values() if other.split)
        raise ValueError(f"{name} has no fixed split; these have one: {with_one}")
    data = load(name, data_home, features, **options)
    is_test = split.is_test(data_folder(data_home), data.bag_ids)
    return data.subset(~is_test), data.subset(is_test)


def load_marked(name: str, data_home: str | os.PathLike[str] | None = None) -> MarkedPhotos:
    """Load a set's photos and tags, with its true boxes or pixel labels. No feature is computed.

    Parameters
    ----------
    name : str
        "voc2007", which has boxes; "msrc" or "msrc-photos", which have pixel labels; or "corel5k", which has
        neither.
    data_home : str or path, optional
        The folder of data sets. By default ``$CMIML_DATA``, or else the user's cache.

    Returns
    -------
    MarkedPhotos
        It has ``paths``, ``label_frame`` (n_photos, n_labels), ``is_test`` (n_photos,) and ``subset(key)``.
        For scoring only, ``boxes[path]`` is a frame as :func:`cmiml_numba.corloc` takes it, or
        ``true_map(path)`` an (h, w) array as :func:`cmiml_numba.mean_iou` takes it.
    """
    named = describe(name)
    named = describe(named.unseen_set or name)
    if named.read_marked is None:
        able = ", ".join(other.name for other in DATASETS.values() if other.read_marked)
        raise ValueError(f"{name} has no photos to score maps on; these have: {able}")
    return named.read_marked(data_folder(data_home))
