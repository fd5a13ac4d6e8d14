"""The labels of bags that come from elsewhere than a table, from a table with their ids."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.frames.ids import names_groups
from cmiml_numba.data.frames.words import unguarded
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.messages import listed, warn_of
from cmiml_numba.tables.tags import read_tags

# Where an id's parts end.
_BREAK = re.compile(r"[-_. ]")


class BagLabels(NamedTuple):
    """For every bag."""

    tags: TagTable  # all NaN for a bag that has no row
    groups: list[str] | None
    is_listed: np.ndarray


def read_bag_labels(
    path: Path,
    bag_ids: list[str],
    noun: str = "bag",
    *,
    ignored: re.Pattern[str] | None = None,
    encoding: str = "utf-8-sig",
    tag_separator: str | None = None,
    **options: Any,
) -> BagLabels:
    """A key may have ``ignored`` around its id. A patient's id tags every bag whose id begins with it."""
    position = {_composed(bag_id): index for index, bag_id in enumerate(bag_ids)}
    counts = Counter(bag_id.lstrip("0") for bag_id in position)
    # A spreadsheet saves 007 as 7.
    unpadded = {
        short: index
        for bag_id, index in position.items()
        if bag_id.isdecimal() and counts[short := bag_id.lstrip("0")] == 1 and short not in ("", bag_id)
    }

    def bag_of(key: str) -> int | None:
        key = _composed(key)
        key = key if key in position else unguarded(key)
        if key not in position and (stem := key.rpartition(".")[0]) in position and "/" in stem:
            return position[stem]
        if key not in position and ignored:
            key = ignored.sub("", key)
            # Some tools keep the first half of a double suffix.
            key = key if key in position else key.removesuffix(".ome")
        return position.get(key, unpadded.get(key))

    beginnings = [
        [bag_id[: end.start()] for end in _BREAK.finditer(bag_id)] for bag_id in map(_composed, bag_ids)
    ]
    is_beginning = {beginning for own in beginnings for beginning in own}.__contains__
    table = read_tags(
        path,
        lambda key: bag_of(key) is not None,
        separator=tag_separator,
        encoding=encoding,
        is_group=lambda key: is_beginning(_composed(key)),
        **options,
    )
    # The rows are first added up for each bag or patient that they name, who is then the owner of some bags.
    owner_of_row = [_composed(key) if (bag := bag_of(key)) is None else bag for key in table.keys]
    owners = {owner: number for number, owner in enumerate(dict.fromkeys(owner_of_row))}
    is_by_patient = table.key_column is not None and names_groups(table.grid.names[table.key_column])
    if not is_by_patient and any(isinstance(owner, int) for owner in owners):
        beginnings = [[] for _ in bag_ids]
    nobody = len(owners)
    chosen = [
        next((owners[owner] for owner in [bag, *reversed(own)] if owner in owners), nobody)
        for bag, own in enumerate(beginnings)
    ]
    if set(chosen) == {nobody}:
        raise ValueError(f"{path} has no row for any of the {noun}s {listed(bag_ids, 5)}")
    used = set(chosen)
    numbers = [owners[owner] if owners[owner] in used else None for owner in owner_of_row]
    keys = dict(zip(table.keys, numbers, strict=True))
    warn_of(path, f"rows with no {noun}", [key for key, number in keys.items() if number is None])
    warn_of(
        path, "ids that are matched as if they had lost leading zeros", [k for k in keys if k in unpadded]
    )

    names = [bag_ids[owner] if isinstance(owner, int) else owner for owner in owners] + [""]
    tags = replace(table.table_of(numbers, names).subset(chosen), bag_ids=list(bag_ids))
    is_listed = np.array(chosen) != nobody
    of_owner = table.groups_of(numbers, names)
    if of_owner is None and not is_by_patient and any(isinstance(owner, int) for owner in owners):
        return BagLabels(tags, None, is_listed)
    groups = [
        (of_owner or names)[own] if own != nobody else f"({bag_ids[bag]})" for bag, own in enumerate(chosen)
    ]
    return BagLabels(tags, groups, is_listed)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
