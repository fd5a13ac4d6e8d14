"""Matching two frames by their ids and label names, as a metric's truth and answers must be."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from cmiml_numba.data.frame_axes import column_names, is_frame
from cmiml_numba.data.names import are_numbered, pair_names

SCORE_PREFIX = "score_"  # before each tag, in the columns that ``cmiml predict`` writes
PROBABILITY_PREFIX = "probability_"  # likewise


def in_order_of(truth: Any, answers: Any, values: np.ndarray, what: str = "scores") -> np.ndarray:
    """``values``, which are those of ``answers``, with the rows and columns of ``truth``, of their shape."""
    if is_frame(truth) and is_frame(answers):
        values = values[:, _score_order(column_names(truth), column_names(answers))]
    return values[row_order(row_ids(truth), row_ids(answers), what)]


def row_ids(value: Any) -> list[Any] | None:
    """The index of a pandas frame or series; None for anything else."""
    return value.index.tolist() if hasattr(value, "iloc") else None


def row_order(wanted: list[Any] | None, given: list[Any] | None, what: str) -> list[int] | slice:
    """For each wanted id, its row among the given ones. Rows without ids go by position."""
    by_position = slice(None)
    if wanted is None or given is None or wanted == given:
        return by_position
    positions = list(range(len(wanted)))
    # pandas numbers the rows of a bare array, so these may be positions and not ids.
    if given == positions:
        if set(wanted) == set(positions):
            warnings.warn(
                f"the {what} are matched by position, since their rows are numbered from 0, but the labels "
                "have those numbers in another order; to match them by id, sort both by their index",
                stacklevel=5,
            )
        return by_position
    matches = pair_names(list(map(_id_text, wanted)), list(map(_id_text, given)))
    order = [match for match in matches if match is not None]
    if len(set(order)) == len(wanted):
        return order
    if wanted == positions:
        return by_position
    unmatched = [name for name, match in zip(wanted, matches, strict=True) if match is None]
    cause = f"they lack the ids {unmatched[:8]}" if unmatched else "an id is repeated"
    if any(match not in (None, position) for position, match in enumerate(matches)):
        raise ValueError(
            f"the rows of the {what} are in another order than the labels, and cannot be matched by id: "
            f"{cause}; give both the same index, or give arrays to match them by position"
        )
    warnings.warn(f"the {what} are matched by position, since {cause}", stacklevel=5)
    return by_position


def _id_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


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
