"""Matching two frames by their ids and label names, as a metric's truth and answers must be."""

import warnings
from typing import Any

import numpy as np

from cmiml_numba.data.labels import column_names, is_frame, row_ids
from cmiml_numba.data.names import are_numbered, pair_names, row_order
from cmiml_numba.data.prediction import SCORE_PREFIX


def in_order_of(truth: Any, answers: Any, values: np.ndarray, what: str = "scores") -> np.ndarray:
    """``values``, which are those of ``answers``, with the rows and columns of ``truth``, of their shape."""
    if is_frame(truth) and is_frame(answers):
        values = values[:, _score_order(column_names(truth), column_names(answers))]
    return values[row_order(row_ids(truth), row_ids(answers), what)]


def _score_order(label_columns: list[Any], score_columns: list[Any]) -> list[int]:
    """For each label, its column of scores. The two lists are equally long."""
    positions = list(range(len(label_columns)))
    if label_columns == score_columns:
        return positions
    # pandas numbers the columns of a bare array. Those numbers must not match labels called "1" and "0".
    if score_columns == positions and set(label_columns) != set(positions):
        return positions
    labels, written = list(map(str, label_columns)), list(map(str, score_columns))
    spellings = [written]
    if all(name.startswith(SCORE_PREFIX) for name in written):
        spellings.append([name.removeprefix(SCORE_PREFIX) for name in written])
    matches = min((pair_names(labels, names) for names in spellings), key=lambda found: found.count(None))
    order = [match for match in matches if match is not None]
    if len(set(order)) == len(labels):
        return order
    if any(are_numbered(names, ("label_", "")) for names in (labels, *spellings)):
        return positions
    unmatched = [name for name, match in zip(labels, matches, strict=True) if match is None]
    if any(match not in (None, position) for position, match in enumerate(matches)):
        raise ValueError(
            f"the scores' columns {written[:8]} are in another order than the labels {labels[:8]}, and "
            "cannot all be matched by name; rename the columns, or give arrays to match them by position"
        )
    warnings.warn(
        f"the scores are matched by position, since none is named for {unmatched[:8]}", stacklevel=5
    )
    return positions
