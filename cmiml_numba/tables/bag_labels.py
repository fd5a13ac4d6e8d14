"""The labels of bags that come from elsewhere than a table, from a table with their ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.frames.grid import Role
from cmiml_numba.data.frames.groups import names_groups, with_columns
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.words import unguarded
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.messages import listed, warn_of
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.tags import read_tags

# Where an id's parts end.
_BREAK = re.compile(r"[-_. ]")
_SUFFIX = re.compile(r"\.\d?[a-z][a-z\d]{0,7}$", re.IGNORECASE)


class BagLabels(NamedTuple):
    """For every bag."""

    tags: TagTable  # all NaN for a bag that has no row
    groups: list[str] | None
    is_listed: np.ndarray
    roles: Mapping[str, Role]
    columns: Mapping[str, list[str]]
    rows: TaggedRows | None  # None if a row may serve several bags, so that it cannot be corrected for one

    def given_to(self, items: Any, paths: Sequence[str] = ()) -> Any:
        """A collection of these bags or of some of them, with their groups and what else the table says."""
        position = {bag_id: row for row, bag_id in enumerate(self.tags.bag_ids or ())}
        rows = [position[bag_id] for bag_id in items.bag_ids]
        columns = {title: [cells[row] for row in rows] for title, cells in self.columns.items()}
        groups = self.groups and [self.groups[row] for row in rows]
        return with_columns(with_fields(items, groups=groups), self.roles, columns, paths)


def read_bag_labels(
    path: Path,
    bag_ids: list[str],
    noun: str = "bag",
    *,
    files: Sequence[Path] = (),
    encoding: str = "utf-8-sig",
    tag_separator: str | None = None,
    **options: Any,
) -> BagLabels:
    """If the bags are ``files``, a key may have folders and any suffix.

    A patient's id tags every bag whose id begins with it.
    """
    index = _BagIndex(bag_ids, files)
    beginnings = [
        [bag_id[: end.start()] for end in _BREAK.finditer(bag_id)] for bag_id in map(_composed, bag_ids)
    ]
    is_beginning = {beginning for own in beginnings for beginning in own}.__contains__
    table = read_tags(
        path,
        lambda key: index.bag_of(key) is not None,
        separator=tag_separator,
        encoding=encoding,
        is_group=lambda key: is_beginning(_composed(key)),
        **options,
    )
    # The rows are first added up for each bag or patient that they name, who is then the owner of some bags.
    bag_of = index.bag_of_each_key(table)
    owner_of_row = [_composed(key) if (bag := bag_of[key]) is None else bag for key in table.keys]
    owners = {owner: number for number, owner in enumerate(dict.fromkeys(owner_of_row))}
    is_by_patient = table.key_column is not None and names_groups(table.grid.names[table.key_column])
    is_by_bag = not is_by_patient and any(isinstance(owner, int) for owner in owners)
    nobody = len(owners)
    chosen = [
        next(
            (owners[owner] for owner in [bag, *reversed([] if is_by_bag else own)] if owner in owners), nobody
        )
        for bag, own in enumerate(beginnings)
    ]
    if set(chosen) == {nobody}:
        raise ValueError(f"{path} has no row for any of the {noun}s {listed(bag_ids, 5)}")
    used = set(chosen)
    numbers = [owners[owner] if owners[owner] in used else None for owner in owner_of_row]
    keys = dict(zip(table.keys, numbers, strict=True))
    warn_of(path, f"rows with no {noun}", [key for key, number in keys.items() if number is None])
    shortened = [key for key in keys if key in index.unpadded]
    warn_of(path, "ids that are matched as if they had lost leading zeros", shortened)

    names = [bag_ids[owner] if isinstance(owner, int) else owner for owner in owners] + [""]
    tags = replace(table.joined_table(numbers, names).subset(chosen), bag_ids=list(bag_ids))
    of_owner = table.groups_of(numbers, names) or (None if is_by_bag else names)
    groups = of_owner and [
        of_owner[own] if own != nobody else f"({bag_ids[k]})" for k, own in enumerate(chosen)
    ]
    unused = table.grid.unused_columns(numbers, len(names))
    columns = {title: [cells[own] for own in chosen] for title, cells in unused.items()}
    rows = TaggedRows.of(table, [bag_of[key] for key in table.keys], bag_ids, tag_separator)
    is_listed = np.array(chosen) != nobody
    return BagLabels(tags, groups, is_listed, table.grid.roles(), columns, rows if is_by_bag else None)


class _BagIndex:
    def __init__(self, bag_ids: list[str], files: Sequence[Path]) -> None:
        self.bag_ids, self.files = bag_ids, files
        self.position = {_composed(bag_id): bag for bag, bag_id in enumerate(bag_ids)}
        counts = Counter(bag_id.lstrip("0") for bag_id in self.position)
        # A spreadsheet saves 007 as 7.
        self.unpadded = {
            short: bag
            for bag_id, bag in self.position.items()
            if bag_id.isdecimal() and counts[short := bag_id.lstrip("0")] == 1 and short not in ("", bag_id)
        }

    def bag_of(self, key: str) -> int | None:
        """By the longest ending that fits, with as few suffixes taken off as need be."""
        names = [_composed(key), unguarded(_composed(key))]
        parts = re.split(r"[/\\]", names[1])[-32:] if self.files else []
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            names += [ending, stem := _SUFFIX.sub("", ending), _SUFFIX.sub("", stem)]
        found = (ids[name] for ids in (self.position, self.unpadded) for name in names if name in ids)
        return next(found, None)

    def bag_of_each_key(self, table: TagColumns) -> dict[str, int | None]:
        """Where the table's folders are the files' own, a row about another folder is about no bag."""
        bags = {key: self.bag_of(key) for key in table.keys}
        folders = {key: _composed(key).replace("\\", "/").rpartition("/")[0] for key in bags if self.files}
        fits = {
            key: folders[key].rpartition("/")[2] == _composed(self.files[bag].absolute().parent.name)
            for key, bag in bags.items()
            if bag is not None and folders.get(key)
        }
        if any(fits.values()):
            bags |= {key: None for key, is_right in fits.items() if not is_right}
        first: dict[int, str] = {}
        for key in fits:
            if (bag := bags[key]) is not None and folders[other := first.setdefault(bag, key)] != folders[
                key
            ]:
                cause = f"{other!r} and {key!r} both match {self.bag_ids[bag]!r}; keep the right row"
                raise table.grid.error(cause, table.keys.index(key))
        return bags


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
