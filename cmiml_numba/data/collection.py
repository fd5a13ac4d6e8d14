"""What photos, documents and bags have in common once they are read."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cmiml_numba.data.frame_axes import row_names
from cmiml_numba.runtime.messages import Text, option, value_error

if TYPE_CHECKING:
    import pandas as pd


class Collection:
    """Items with their ids and tags."""

    medium: str  # its name in ``registry.MEDIA``
    name: str  # what reports call it
    bag_ids: list[str]
    label_names: list[str]
    labels: np.ndarray  # (n_items, n_labels) 0/1; floats with NaN if any cell is unknown
    # The ``attrs`` of ``label_frame``, all by the tags' names. "classes": the tags of each class column.
    # "withheld": why a tag is not to be predicted. "branches": where a keyword lies in a hierarchy.
    # "ignored": the tags that were left out on request. "unchecked": see ``Unchecked``.
    # "new": the tags that are to be found from their names and their few examples.
    tag_notes: Mapping[str, Any] = MappingProxyType({})
    groups: list[str] | None = None  # each item's patient, case or the like
    why_untagged: Text | None = None  # if the reader would not guess which tags are meant

    def __len__(self) -> int:
        return len(self.bag_ids)

    @property
    def label_frame(self) -> pd.DataFrame:
        """(n_items, n_labels) the tags by id and name. A model fitted on it keeps the names."""
        return self._frame(copy=True)

    def _frame(self, copy: bool) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.labels, index=self.bag_ids, columns=self.label_names, copy=copy)
        frame.attrs.update(self.tag_notes)
        return frame

    def subset(self, key: Any) -> Self:
        """The items at a slice, a mask or a list of positions."""
        raise NotImplementedError

    def _fingerprint(self, position: int) -> str:
        """A digest of the item's content, or "" if its kind has none."""
        return ""

    def _tags_at(self, rows: np.ndarray) -> dict[str, Any]:
        """What every subset takes from these rows."""
        return {
            "bag_ids": [self.bag_ids[row] for row in rows],
            "labels": compact(self.labels[rows]),
            "groups": None if self.groups is None else [self.groups[row] for row in rows],
        }


def compact(marks: Any) -> np.ndarray:
    """Labels as integers, unless some are NaN."""
    marks = np.ascontiguousarray(marks)
    return marks if np.isnan(marks).any() else marks.astype(np.int64)


def tags_of(items: Any, Y: Any) -> Any:
    """``Y``, or without it the tags of a collection."""
    if not isinstance(items, Collection):
        return Y
    if Y is not None:
        check_rows(items.bag_ids, Y, "items")
        return Y
    if not items.label_names:
        advice = items.why_untagged or "name a file of them with " + option("tags")
        raise value_error(f"{items.name} has no tags: " + advice)
    # A fit does not write to its tags, and a large table is not worth a copy.
    return items._frame(copy=False)


def groups_of(items: Any, groups: Any) -> Any:
    """``groups``, or without them those of a collection."""
    if groups is not None or not isinstance(items, Collection):
        return groups
    # If all the items are one patient's, there is no other to hold out.
    return items.groups if len(set(items.groups or ())) > 1 else None


def check_rows(ids: list[str], Y: Any, plural: str) -> None:
    """Rows go by position, so refuse a frame in which one item's row has the id of another."""
    rows, known = row_names(Y), set(ids)
    if len(rows) == len(ids):
        for row, own in zip(rows, ids, strict=True):
            if row != own and row in known:
                raise misplaced_row(plural, row, own)


def misplaced_row(plural: str, row: str, own: str) -> ValueError:
    return ValueError(
        f"the rows of Y name other {plural}, or these in another order: the row {row!r} would tag {own!r}; "
        f"put them in the order of the {plural}, or use Y.reset_index(drop=True) to go by position"
    )
