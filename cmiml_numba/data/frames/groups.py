"""Patients and other groups: from a column that is named so, or from values that behave so."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.frames.grid import OTHER, UNUSED, Column, Grid, Role
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.words import says_none, says_unknown
from cmiml_numba.data.near_duplicates import named_groups

_ID = r"[ _.-]?(submitter[ _.-]?)?(id|uid|uuid|no\.?|nr|num|number|code|barcode|name|#)"
# These are groups even if their items' tags do not agree. Without "id", "person" and "subject" are tags.
_NAME = re.compile(
    rf"(bcr_|cases\.)?(patient|participant|donor|case|group)({_ID})?|mrn|submitter_id"
    r"|(subject|person|individual|animal|mouse|pat|pt|user|author|customer|reviewer|speaker|sender"
    rf"|specimen|accession|study|block|burst|shoot|series|stack){_ID}",
    re.IGNORECASE,
)
_PATIENT_IN_PATH = re.compile(
    r"\b(TCGA-\w\w-\w{4}(?=-)|GTEX-\w+(?=-)|(patient|case)[-_ ]?\d+)", re.IGNORECASE
)
# Fewer "groups" than this are the arms of a study, and not what its items are drawn from.
_FEWEST_PLAIN_GROUPS = 6
# Sets are many and small if there are the root of the number of items, but within these bounds.
_MANY_SETS = (4, 30)
_MOST_TAGS, _MOST_PARTS = 50, 12  # that are looked at


def names_groups(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def find_group_column(grid: Grid, free: Sequence[int], given: Column | None) -> int | None:
    """The ``given`` column, or the one among ``free`` that is named like a patient's id."""
    if given is not None:
        return grid.find_one("group_column", given)
    n_groups = {}
    for column in (column for column in free if names_groups(grid.names[column])):
        values = list(filter(None, map(_group_key, grid.text(column))))
        is_plain = grid.names[column].lower() in ("group", "case")
        if OTHER in grid.flags(column) and len(set(values)) >= (_FEWEST_PLAIN_GROUPS if is_plain else 1):
            n_groups[column] = len(set(values)) + len(grid.lines) - len(values)
    # Of patients and their specimens, the wider groups are the safe ones.
    return min(n_groups, key=n_groups.__getitem__, default=None)


def groups_in(
    grid: Grid, column: int | None, item_of_row: Sequence[int | None], ids: Sequence[str]
) -> list[str] | None:
    """Each item's group. One that has none is a group by itself."""
    if column is None:
        return None
    grid.refuse_unsaved([column])
    grid.take([column], "groups", "it is named so")
    cells = [""] * len(ids)
    for row, (item, name) in enumerate(zip(item_of_row, map(_group_key, grid.text(column)), strict=True)):
        if item is not None and name:
            if cells[item] and cells[item].casefold() != name.casefold():
                raise grid.cell_error(row, column, f"but {ids[item]!r} is also in the group {cells[item]!r}")
            cells[item] = cells[item] or name
    return _as_groups(cells, ids)


def with_columns(
    items: Any, roles: Mapping[str, Role], columns: Mapping[str, list[str]], paths: Sequence[str] = ()
) -> Any:
    """The collection with its columns' roles, and with the groups that an unused column or the paths show."""
    roles, columns, groups, ids = dict(roles), dict(columns), items.groups, items.bag_ids
    patients = [match[0].upper() if (match := _PATIENT_IN_PATH.search(path)) else "" for path in paths]
    if any(patients):
        listed = None if groups is None else np.unique(groups, return_inverse=True)[1]
        groups = named_groups(_as_groups(patients, ids), listed, ids)
        roles["the files' names"] = Role("groups", "they name patients")
    if groups is None and items.label_names:
        agreement = Agreement(items.labels)
        candidates = {title: list(map(_group_key, cells)) for title, cells in columns.items()}
        candidates |= _parts_of(paths)
        found = {
            title: _as_groups(cells, ids)
            for title, cells in candidates.items()
            if agreement.holds(cells, are_ids=title.lower().endswith("id"))
        }
        if found:
            title = min(found, key=lambda title: len(set(found[title])))
            groups = found[title]
            columns.pop(title, None)
            roles[title] = Role("groups", f"it makes {len(set(groups))} small sets of related items")
    return with_fields(items, groups=groups, columns=columns, roles=roles)


def with_tables(items: Any, *tables: tuple[Grid, Sequence[int | None]], paths: Sequence[str] = ()) -> Any:
    """:func:`with_columns`, from each table with the item of each of its rows."""
    roles: dict[str, Role] = {}
    columns: dict[str, list[str]] = {}
    for grid, item_of_row in tables:
        roles |= {title: role for title, role in grid.roles().items() if role != UNUSED or title not in roles}
        columns |= grid.unused_columns(item_of_row, len(items))
    unused = {title: cells for title, cells in columns.items() if roles[title] == UNUSED}
    return with_columns(items, roles, unused, paths)


class Agreement:
    """Whether some cells put the items in many small sets that agree in their tags far beyond chance.

    The measure is the correlation r of two items of one set: the mean of yᵢ·yⱼ over such pairs, over the
    mean of |y|², for centred rows y. By chance it has the deviation 1 / √(n_pairs · n_independent_tags).
    """

    def __init__(self, labels: np.ndarray) -> None:
        commonest = np.argsort(-(labels == 1).sum(axis=0), kind="stable")[:_MOST_TAGS]
        self.is_known = ~np.isnan(labels[:, commonest]).all(axis=1)
        known = pd.DataFrame(labels[:, commonest][self.is_known].astype(float))
        self.has_tag = known == 1
        self.tag_sets = pd.factorize(np.array([hash(row.tobytes()) for row in labels[self.is_known]]))[0]
        self.centred = (known - known.mean()).fillna(0)

    def holds(self, cells: Sequence[str], are_ids: bool = False) -> bool:
        """(n_items,) ``cells``, of which an empty one is in no set. If they ``are_ids``, tags may differ."""
        codes = pd.factorize(np.array([cell or None for cell in cells], dtype=object)[self.is_known])[0]
        is_in_set = codes >= 0
        sizes = np.bincount(codes[is_in_set])
        are_many = len(sizes) >= np.clip(np.sqrt(len(codes)), *_MANY_SETS) and 3 * sizes.max() <= len(codes)
        if not are_many or (sizes > 1).sum() < _MANY_SETS[0]:
            return False
        # The tags' own codes agree too, but then they make the same sets, or a tag lies in just one.
        tag_sets = self.tag_sets[is_in_set]
        if len(set(zip(codes[is_in_set], tag_sets, strict=True))) == len(sizes) == len(set(tag_sets)):
            return False
        n_sets = self.has_tag[is_in_set].groupby(codes[is_in_set]).any().sum()
        covariance = (self.centred.T @ self.centred).to_numpy() / len(codes)
        if not covariance.any() or not n_sets[n_sets > 0].median() >= 2:
            return False
        if are_ids:
            return True
        rows = self.centred[is_in_set]
        products = (rows.groupby(codes[is_in_set]).sum().to_numpy() ** 2).sum() - (rows.to_numpy() ** 2).sum()
        n_pairs = (sizes * (sizes - 1)).sum() / 2
        correlation = products / (2 * n_pairs * covariance.trace())
        deviations = correlation * np.sqrt(n_pairs * covariance.trace() ** 2 / (covariance**2).sum())
        return bool((correlation >= 0.1 and deviations >= 4) or (correlation >= 0.6 and deviations >= 1.9))


def _parts_of(paths: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each word of the paths, and each beginning. A word alone finds a patient who is in two folders."""
    words = [re.findall(r"[^\W_]+[\W_]*", path)[:_MOST_PARTS] for path in paths]
    beginnings = [""] * len(paths)
    for number, column in enumerate(zip_longest(*words, fillvalue=""), 1):
        beginnings = [start + word for start, word in zip(beginnings, column, strict=True)]
        yield f"word {number} of the path", [word.rstrip("/_-. ") for word in column]
        yield f"the path up to word {number}", [start.rstrip("/_-. ") for start in beginnings]


def _group_key(cell: str) -> str:
    name = id_key(cell)
    return "" if says_unknown(name) or says_none(name) else name


def _as_groups(cells: Sequence[str], ids: Sequence[str]) -> list[str]:
    """One patient is one group, however the id is typed."""
    spelling: dict[str, str] = {}
    pairs = zip(cells, ids, strict=True)
    return [spelling.setdefault(cell.casefold(), cell) if cell else f"({bag_id})" for cell, bag_id in pairs]
