"""The column that says which patient, case or other group each row belongs to."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cmiml_numba.data.frames.grid import OTHER, Column, Grid
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.words import says_none, says_unknown

_ID = r"[ _.-]?(submitter[ _.-]?)?(id|uid|uuid|no\.?|nr|num|number|code|barcode|name|#)"
# Without "id", words such as "person" and "subject" are tags.
_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"group{_ID}",
        rf"(bcr_)?(patient|participant|donor)({_ID})?|(subject|person|individual|animal|mouse|pat|pt){_ID}|mrn",
        rf"(cases\.)?case({_ID})?|submitter_id",
        rf"(user|author|customer|reviewer|speaker|sender){_ID}",
        rf"(specimen|accession|study|block|burst|shoot|series|stack){_ID}",
        r"group",
    )
]
# Fewer "groups" than this are the arms of a study, and not what its items are drawn from.
_FEWEST_PLAIN_GROUPS = 6


def names_groups(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in _NAMES)


def find_group_column(grid: Grid, free: Sequence[int], given: Column | None) -> int | None:
    """The ``given`` column, or the one among ``free`` that is named like a patient's id."""
    if given is not None:
        return grid.find_one("group_column", given)
    n_groups = {}
    for column in (column for column in free if names_groups(grid.names[column])):
        cells = [cell.strip() for cell in grid.text(column)]
        values = [cell for cell in cells if cell and not says_unknown(cell)]
        is_plain = grid.names[column].lower() in ("group", "case")
        if OTHER in grid.flags(column) and len(set(values)) >= (_FEWEST_PLAIN_GROUPS if is_plain else 1):
            n_groups[column] = len(set(values)) + len(cells) - len(values)
    # Of patients and their specimens, the wider groups are the safe ones.
    return min(n_groups, key=n_groups.__getitem__, default=None)


def groups_in(
    grid: Grid, column: int | None, item_of_row: Sequence[int | None], ids: Sequence[str]
) -> list[str] | None:
    """Each item's group. One that has none is a group by itself."""
    if column is None:
        return None
    grid.refuse_unsaved([column])
    groups: dict[int, str] = {}
    spelling: dict[str, str] = {}
    for row, (item, cell) in enumerate(zip(item_of_row, grid.text(column), strict=True)):
        name = id_key(cell)
        if item is not None and name and not says_unknown(name) and not says_none(name):
            # One patient is one group, however the id is typed.
            name = spelling.setdefault(name.casefold(), name)
            if groups.setdefault(item, name) != name:
                raise grid.cell_error(row, column, f"but {ids[item]!r} is also in the group {groups[item]!r}")
    return [groups.get(item, f"({bag_id})") for item, bag_id in enumerate(ids)]
