"""Named data sets. None is shipped: each is found on disk, or downloaded and checked."""

from __future__ import annotations

import os
from typing import Any

from cmiml_numba.dataset import Dataset
from data_loaders import birds, digits, letter, msrc, msrc_photos, saiapr, scene, scene_photos
from data_loaders.named_set import NamedSet
from data_loaders.sources import DataUnavailableError, data_folder

__all__ = ["DATASETS", "DataUnavailableError", "NamedSet", "describe", "load"]

DATASETS = {
    named.name: named
    for module in (digits, msrc, msrc_photos, scene, scene_photos, birds, letter, saiapr)
    for named in module.SETS
}


def describe(name: str) -> NamedSet:
    """A data set's origin, terms and published figures."""
    if name not in DATASETS:
        raise ValueError(f"there is no data set {name!r}; choose one of {', '.join(DATASETS)}")
    return DATASETS[name]


def load(
    name: str, data_home: str | os.PathLike[str] | None = None, features: str | None = None, **options: Any
) -> Dataset:
    """A named data set from ``data_home``, else ``$CMIML_DATA``, else the user's cache.

    Absent files are downloaded. If that fails, :class:`DataUnavailableError` says what to put where.
    ``features`` chooses the region features of a set of photos; ``options`` are a loader's own.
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
