"""Named data sets. None is shipped: each is found on disk, or downloaded and checked."""

from __future__ import annotations

import os

from cmiml_numba.dataset import Dataset
from data_loaders import digits, msrc, scene
from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError, data_folder

__all__ = ["DATASETS", "DataUnavailableError", "NamedSet", "describe", "load"]

DATASETS = {named.name: named for module in (digits, msrc, scene) for named in module.SETS}


def describe(name: str) -> NamedSet:
    """A data set's origin, terms and published figures."""
    if name not in DATASETS:
        raise ValueError(f"there is no data set {name!r}; choose one of {', '.join(DATASETS)}")
    return DATASETS[name]


def load(name: str, data_home: str | os.PathLike[str] | None = None) -> Dataset:
    """A named data set from ``data_home``, else ``$CMIML_DATA``, else the user's cache.

    Absent files are downloaded. If that fails, :class:`DataUnavailableError` says what to put where.
    """
    data = describe(name).read(data_folder(data_home))
    data.name = name
    return data
