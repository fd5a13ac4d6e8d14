"""Tagged photos in which people have also marked where the tags are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MarkedPhotos:
    """Photos and their tags, with a fixed split, and perhaps boxes or pixel labels.

    Those are for scoring only.
    """

    name: str
    paths: list[Path]
    label_frame: pd.DataFrame  # (n_photos, n_labels) 0/1, by id and name
    is_test: np.ndarray  # (n_photos,) the set's fixed split
    is_scored: np.ndarray  # (n_photos, n_labels) False where a tag is learned from, but not scored
    boxes: Mapping[Path, pd.DataFrame] | None = None  # of scored tags: label, x, y, width, height
    true_map: Callable[[Path], np.ndarray] | None = None  # a photo's (h, w) label indices, -1 for void
    outlines: Mapping[Path, np.ndarray] = field(default_factory=dict)  # such maps, exact at the edges

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def label_names(self) -> list[str]:
        return list(self.label_frame.columns)

    def subset(self, key: Any) -> MarkedPhotos:
        """The photos of a slice, a mask (n_photos,) or a list of positions."""
        chosen = np.arange(len(self))[key]
        paths = [self.paths[index] for index in chosen]
        return replace(
            self,
            paths=paths,
            label_frame=self.label_frame.iloc[chosen],
            is_test=self.is_test[chosen],
            is_scored=self.is_scored[chosen],
            outlines={path: self.outlines[path] for path in paths if path in self.outlines},
        )

    def __repr__(self) -> str:
        return f"MarkedPhotos({self.name!r}, {len(self)} photos, {len(self.label_names)} labels)"
