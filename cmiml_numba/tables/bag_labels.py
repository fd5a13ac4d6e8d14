"""Giving bags the tags of a second table: bags that are files or blocks, and those of a first table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.frames.grid import Grid, Role, plain_name
from cmiml_numba.data.frames.groups import names_groups, with_columns, with_tables
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.words import readings, unguarded
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.tags import read_tags
from cmiml_numba.tables.workbooks import is_workbook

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
    path: Path, bag_ids: list[str], noun: str = "bag", *, files: Sequence[Path] = (), **options: Any
) -> BagLabels:
    """If the bags are ``files``, a key may have folders and any suffix.

    A patient's id tags every bag whose id begins with it.
    """
    index = _BagIndex(bag_ids, files)
    beginnings = [
        [bag_id[: end.start()] for end in _BREAK.finditer(bag_id)] for bag_id in map(_composed, bag_ids)
    ]
    all_beginnings = set(chain.from_iterable(beginnings))
    settings = TableSettings.among(options)
    table = read_tags(
        path,
        lambda key: index.bag_of(key) is not None,
        settings,
        is_group=lambda key: _composed(key) in all_beginnings,
    )
    # The rows are first added up for each bag or patient that they name, who is then the owner of some bags.
    bag_of = index.bag_of_each_key(table)
    owner_of_row = [_composed(key) if (bag := bag_of[key]) is None else bag for key in table.keys]
    owners = {owner: number for number, owner in enumerate(dict.fromkeys(owner_of_row))}
    is_by_patient = table.key_column is not None and names_groups(table.grid.names[table.key_column])
    is_by_bag = not is_by_patient and any(isinstance(owner, int) for owner in owners)
    nobody = len(owners)
    candidates = ([bag, *reversed([] if is_by_bag else starts)] for bag, starts in enumerate(beginnings))
    chosen = [next((owners[owner] for owner in order if owner in owners), nobody) for order in candidates]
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
        of_owner[owner] if owner != nobody else f"({bag_ids[k]})" for k, owner in enumerate(chosen)
    ]
    unused = table.grid.unused_columns(numbers, len(names))
    columns = {title: [cells[owner] for owner in chosen] for title, cells in unused.items()}
    rows = TaggedRows.of(table, [bag_of[key] for key in table.keys], bag_ids, settings.tag_separator)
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
            if (bag := bags[key]) is None:
                continue
            if folders[other := first.setdefault(bag, key)] != folders[key]:
                cause = f"{other!r} and {key!r} both match {self.bag_ids[bag]!r}; keep the right row"
                raise table.grid.error(cause, table.keys.index(key))
        return bags


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def with_sheets(path: Path, second: Path | None, settings: TableSettings) -> TableSettings:
    """The settings for a table and a second one. ``sheet`` is the tags' if only they are a workbook."""
    for name in ("key_column", "labels_sheet") if second is None else ():
        if getattr(settings, name) is not None:
            hint = ", which may be this same file" * (name == "labels_sheet")
            raise OptionError(f"{path}: " + option(name) + " needs " + option("labels") + hint)
    if second is None or is_workbook(path) or not is_workbook(second):
        return settings
    sheet = settings.sheet if settings.labels_sheet is None else settings.labels_sheet
    return replace(settings, sheet=None, labels_sheet=sheet)


def of_first_table(grid: Grid, second: Path | None, settings: TableSettings) -> TableSettings:
    """The settings without the columns that they name in the ``second`` table."""
    if second is None:
        return settings
    group_column = settings.group_column if _has_group_column(grid, settings) else None
    return replace(settings, label_columns=None, group_column=group_column)


def _has_group_column(grid: Grid, settings: TableSettings) -> bool:
    return isinstance(settings.group_column, str) and plain_name(settings.group_column) in grid.plain_names


def joined_tags(
    second: Path, grid: Grid, column: int, bag_ids: list[str], settings: TableSettings, noun: str
) -> tuple[TagColumns, list[int | None]]:
    """The tags in ``second``, and the bag of each of its rows. The first table's ``column`` has the ids."""
    # Any table may have a column "id", so that name alone ties nothing together.
    name = "" if settings.bag_column is None and grid.names[column].lower() == "id" else grid.names[column]
    group_column = None if _has_group_column(grid, settings) else settings.group_column
    folded = {id_key(bag_id).casefold() for bag_id in bag_ids}
    table = read_tags(
        second,
        lambda cell: any(id_key(name).casefold() in folded for name in readings(cell)),
        replace(
            settings, bag_column=settings.key_column, sheet=settings.labels_sheet, group_column=group_column
        ),
        key_name=name,
        keyword="key_column",
    )
    bag_of_key = _bags_of_keys(
        second, table.keys, {bag_id.strip(): bag for bag, bag_id in enumerate(bag_ids)}
    )
    absent = [bag_ids[bag] for bag in sorted(set(range(len(bag_ids))).difference(bag_of_key))]
    if len(absent) == len(bag_ids):
        raise grid.error(f"{second} has no row for bag {listed(absent, 5)}", 0)
    warn_of(second, f"{noun}s with no row, whose tags are unknown", absent)
    strays = {key: True for key, bag in zip(table.keys, bag_of_key, strict=True) if bag is None}
    warn_of(second, f"rows with no {noun}", list(strays))
    return table, bag_of_key


def _bags_of_keys(source: object, keys: Sequence[str], position: dict[str, int]) -> list[int | None]:
    """The bag of each key. Letter case is overlooked, with a warning, for a bag that has no row otherwise."""
    by_key = {id_key(bag_id): bag for bag_id, bag in position.items()}

    def find(key: str) -> int | None:
        bags = (position.get(name, by_key.get(id_key(name))) for name in readings(key))
        return next((bag for bag in bags if bag is not None), None)

    bag_of = {key: find(key) for key in dict.fromkeys(keys)}
    taken = set(bag_of.values())
    free = [(key.casefold(), bag) for key, bag in by_key.items() if bag not in taken]
    strays = {key: id_key(key).casefold() for key, bag in bag_of.items() if bag is None}
    n_bags, n_keys = Counter(folded for folded, _ in free), Counter(strays.values())
    alone = {folded: bag for folded, bag in free if n_bags[folded] == n_keys[folded] == 1}
    loose = {key: alone[folded] for key, folded in strays.items() if folded in alone}
    warn_of(source, "ids matched to a bag in another letter case", list(loose))
    return list(map((bag_of | loose).get, keys))


def with_table_notes(
    items: Any,
    rows: tuple[Grid, Sequence[int]],
    tags: tuple[TagColumns | None, Sequence[int | None]],
    settings: TableSettings,
    content: Sequence[int],
) -> tuple[Any, TaggedRows | None]:
    """The items with their groups and their columns' roles, and where their tags stand.

    ``rows`` and ``tags`` each come with the item of every row. ``content`` has the columns of the data.
    """
    table, bag_of_key = tags
    tables: list[tuple[Grid, Sequence[int | None]]] = [rows]
    if table is not None and table.grid is not rows[0]:
        tables, content = [rows, (table.grid, bag_of_key)], []
        if not _has_group_column(rows[0], settings):
            items = with_fields(items, groups=table.groups_of(bag_of_key, items.bag_ids) or items.groups)
    tagged = (
        TaggedRows.of(table, bag_of_key, items.bag_ids, settings.tag_separator, content) if table else None
    )
    return with_tables(items, *tables), tagged
