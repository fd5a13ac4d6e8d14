"""A model's answers for some items, as one value."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

SCORE_PREFIX = "score_"  # before each tag, in the columns that ``cmiml predict`` writes
PROBABILITY_PREFIX = "probability_"  # likewise


@dataclass(frozen=True, eq=False)
class Prediction:
    """It is made once, and every table, page, map and sidecar is written from it, so that they all agree."""

    bag_ids: list[str]
    label_names: list[str]
    scores: np.ndarray  # (n_items, n_labels) positive where the model itself would give the tag
    probabilities: np.ndarray | None  # (n_items, n_labels), if the model has any
    # (n_items, n_labels) mask of the tags that are given, after the threshold, the classes, the parents, the
    # withheld tags and the user's answers.
    is_given: np.ndarray
    has_map: np.ndarray  # (n_labels,) mask; a class such as "normal" has no place
    paths: list[str]  # each keyword's, such as "Animals|bear"; empty for a tag at the top

    @property
    def overruled(self) -> np.ndarray:
        """``is_given`` for the items whose tags are not the model's own choice, and no tag for the others.

        A model is told these when it locates the tags. Elsewhere it keeps its own doubts.
        """
        return self.is_given & (self.is_given != (self.scores > 0)).any(axis=1, keepdims=True)

    def to_frame(self) -> pd.DataFrame:
        """One row an item: its id, its tags, each tag's score, and its probability if there is one."""
        tags = [";".join(compress(self.label_names, row)) for row in self.is_given]
        blocks = [pd.DataFrame({"bag_id": self.bag_ids, "tags": tags})]
        for prefix, values in ((SCORE_PREFIX, self.scores), (PROBABILITY_PREFIX, self.probabilities)):
            if values is not None:
                blocks.append(pd.DataFrame(values, columns=[prefix + name for name in self.label_names]))
        return pd.concat(blocks, axis=1)
