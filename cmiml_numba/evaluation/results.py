"""What experiments return. These are plain values, so that a report can show them without any model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.pixels.maps import PhotoMaps


@dataclass(frozen=True)
class Scores:
    """An experiment's main result. Each kind of experiment has a subclass."""

    title: str
    note: str
    table: pd.DataFrame  # one row for each method and repeat

    @property
    def saved_table(self) -> pd.DataFrame:
        """The table as it is written to CSV."""
        return self.table


@dataclass(frozen=True)
class TagScores(Scores):
    """How well the tags of bags were predicted. The table is that of ``compare``."""

    saved_columns: tuple[str, ...] = ()  # all if empty

    @property
    def saved_table(self) -> pd.DataFrame:
        return self.table[list(self.saved_columns)] if self.saved_columns else self.table


@dataclass(frozen=True)
class InstanceScores(Scores):
    """How well instances were labelled."""

    varied: tuple[str, ...]  # the columns that the experiment varies, besides the method
    metrics: tuple[str, ...]  # the columns to summarise
    plotted: str  # the metric to plot


@dataclass(frozen=True)
class Examples:
    """A few test photos with one method's maps."""

    method: str
    kind: str  # "good", "typical" or "worst"
    photos: MarkedPhotos
    maps: list[PhotoMaps]
    scores: np.ndarray  # (n_photos,) what they were ranked by


@dataclass(frozen=True)
class LocalizationScores(Scores):
    """How well tags were located in photos."""

    metrics: tuple[str, ...]  # the columns to summarise
    by_label: pd.DataFrame  # one row for each method, repeat and label
    examples: list[Examples]


@dataclass(frozen=True)
class Concepts:
    """The latent concepts of a CMIML that was fitted on all the bags."""

    label_weights: np.ndarray  # (n_concepts, n_labels)
    n_concepts: int


@dataclass(frozen=True)
class Labelling:
    """One method's label for every instance."""

    method: str
    instance_labels: np.ndarray  # (n_instances,) label indices, or -1
