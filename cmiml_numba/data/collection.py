"""What photos, documents and bags have in common once they are read."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd

from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.data.labels import row_names
from cmiml_numba.data.tag_table import TagTable, as_tag_table, described_by, renamed, with_stored_notes
from cmiml_numba.runtime.messages import Text, option, value_error
from cmiml_numba.state.fields import Alias

UNREADABLE = "unreadable"  # the fingerprint of a file that is gone


class Collection:
    """Items with their ids and tags."""

    medium: str  # its name in ``registry.MEDIA``
    name: str  # what reports call it
    tags: TagTable
    groups: list[str] | None = None  # each item's patient, case or the like
    # The columns of the user's table that were used for nothing: by title, each item's cell as text.
    columns: Mapping[str, list[str]] = MappingProxyType({})
    # By title, what each column was taken for, and why.
    roles: Mapping[str, tuple[str, str]] = MappingProxyType({})
    why_untagged: Text | None = None  # if the reader would not guess which tags are meant

    bag_ids = Alias("tags.bag_ids")
    labels = Alias("tags.cells")

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def label_names(self) -> list[str]:
        """The tags."""
        return self.tags.label_names

    @label_names.setter
    def label_names(self, names: list[str]) -> None:
        self.tags = renamed(self.tags, list(names))

    @property
    def label_frame(self) -> pd.DataFrame:
        """(n_items, n_labels) the tags by id and name. A model fitted on it keeps the names."""
        return self.tags.to_frame()

    def subset(self, key: Any) -> Self:
        """The items at a slice, a mask or a list of positions."""
        raise NotImplementedError

    def _fingerprint(self, position: int) -> str:
        """A digest of the item's content, or "" if its kind has none."""
        return ""

    def _fingerprints(self, positions: Sequence[int]) -> list[str]:
        return list(map(self._fingerprint, positions))

    def _instances(self, position: int) -> Any:
        """The item's passages, or its rows of features. A photo has none."""
        return []

    def _groups_at(self, rows: np.ndarray) -> list[str] | None:
        return None if self.groups is None else [self.groups[row] for row in rows]

    def _columns_at(self, rows: np.ndarray) -> dict[str, list[str]]:
        return {title: [cells[row] for row in rows] for title, cells in self.columns.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "tags" not in state:  # Releases before 0.4.0 kept the table's parts side by side.
            table = TagTable(state.pop("labels"), state.pop("label_names"), state.pop("bag_ids"))
            state["tags"] = with_stored_notes(table, state.pop("tag_notes", {}))
        vars(self).update(state)


def with_fields(items: Any, **fields: Any) -> Any:
    """A shallow copy of a collection of any kind, with other ``tags`` or the like."""
    changed = copy(items)
    vars(changed).update(fields)  # Some collections are frozen.
    return changed


def tags_of(items: Any, Y: Any, verified: Any = None, original: Any = None) -> TagTable:
    """The one table that the arguments of a ``fit`` or a ``score`` stand for.

    Without ``Y`` it is the collection's own. A plain ``Y`` takes from the collection what it cannot say.
    """
    is_collection = isinstance(items, Collection)
    if is_collection and Y is None:
        if not items.label_names:
            advice = items.why_untagged or "name a file of them with " + option("tags")
            raise value_error(f"{items.name} has no tags: " + advice)
        Y = items.tags
    table = as_tag_table(Y)
    if is_collection:
        check_rows(items.bag_ids, table, "items")
        if not isinstance(Y, TagTable):
            table = described_by(table, items.tags)
    if verified is None and original is not None:
        raise ValueError("original gives the tags before a review, so verified must say which were checked")
    return table if verified is None else table.with_checked(verified, original)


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
        for row, bag_id in zip(rows, ids, strict=True):
            if row != bag_id and row in known:
                raise misplaced_row(plural, row, bag_id)


def misplaced_row(plural: str, row: str, item: str) -> ValueError:
    return ValueError(
        f"the rows of Y name other {plural}, or these in another order: the row {row!r} would tag {item!r}; "
        f"put them in the order of the {plural}, or use Y.reset_index(drop=True) to go by position"
    )


def check_file_rows(bags: Any, Y: Any) -> None:
    """Refuse a frame in which one item's or feature file's row has the id of another."""
    if isinstance(bags, Collection):
        check_rows(bags.bag_ids, Y, "items")
    elif isinstance(bags, FileBags):
        check_rows([file.path.stem for file in bags.files], Y, "files")


def bag_fingerprint(instances: np.ndarray) -> str:
    """Whatever the order of its instances."""
    rows = np.ascontiguousarray(instances.clip(-3e38, 3e38), dtype="<f4")
    return fingerprint_of(b"".join(sorted(row.tobytes() for row in rows)))


def layout_fingerprint(instances: Any) -> str:
    """Of a list of passages or a matrix. It changes whenever a position may mean something else."""
    if isinstance(instances, np.ndarray):
        return fingerprint_of(instances.clip(-3e38, 3e38).astype("<f4").tobytes())
    return fingerprint_of(json.dumps([passage.split() for passage in instances]).encode())


def fingerprint_of(content: bytes) -> str:
    # The letter keeps a spreadsheet from taking it for a number.
    return "f" + hashlib.sha256(content).hexdigest()[:16]


def forms_of(fingerprint: str) -> list[str]:
    """The fingerprint, after its first part if it has two. Release 0.3.0 stored only that part."""
    return list(dict.fromkeys([fingerprint.partition("-")[0], fingerprint]))
