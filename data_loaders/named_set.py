"""What is known of a named data set before it is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.photos.collection import MarkedPhotos


@dataclass(frozen=True)
class FixedSplit:
    """A set's own training and test bags."""

    is_test: Callable[[Path, Sequence[str]], np.ndarray]  # from the data folder and all the ids, (n_bags,)
    note: str


@dataclass(frozen=True, eq=False)
class Variant:
    """One of the forms in which the experiment ``finding`` runs a set."""

    title: str
    options: Mapping[str, Any]  # of the set's loader
    flipped: float = 0.0  # the fraction of the training tag table's cells that are made wrong


@dataclass(frozen=True)
class NamedSet:
    name: str
    read: Callable[..., Dataset]  # takes the data folder, and ``features`` if ``takes_features``
    summary: str
    credit: str  # creators and terms
    published_as: str | None = None  # the papers' name for it, under which their figures are quoted
    takes_features: bool = False  # whether it is photos, whose region features can be chosen
    experiments: tuple[str, ...] = ("annotation",)  # those run by default
    methods: tuple[str, ...] = ()  # those run by default, if the others would take hours
    audits_photos: bool = False  # whether the experiments on wrong and missing tags take its photos, not bags
    published_set: str | None = None  # the same bags with the paper's features; a default run starts there
    default_splits: int | None = None  # of a default run, if the protocol's 30 would take too long
    alignment_set: str | None = None  # another set, on which its alignment experiments run
    unseen_set: str | None = None  # another set, on which its experiments with a fixed split run
    split: FixedSplit | None = None
    variants: tuple[Variant, ...] = ()
    read_marked: Callable[[Path], MarkedPhotos] | None = None  # its photos, with any boxes or pixel labels
    # Takes the data folder, and says whether the set's files are in it. It downloads and reads nothing.
    is_present: Callable[[Path], bool] = field(kw_only=True)
