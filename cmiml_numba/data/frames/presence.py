"""A column that says whether a row's tag is there, as Open Images' ``Confidence`` does."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid, number_in, warn_of
from cmiml_numba.data.frames.marks import UNSURE, counts_as_present, mark_codes
from cmiml_numba.data.frames.tag_columns import TagColumns

_PRESENCE = re.compile(r"confidence|conf|presence|(is[ _-]?)?present", re.IGNORECASE)


def with_presence(table: TagColumns, others: list[int], uncertain: str | None) -> TagColumns:
    """The table without the tags that one of the ``others`` columns calls absent."""
    grid = table.grid
    named = [k for k in others if _PRESENCE.fullmatch(grid.names[k])]
    grid.refuse_unsaved(named)
    degrees = _degrees(grid, named[0]) if len(named) == 1 else None
    # A rating, such as 1 to 5 or "high", says how sure someone was of tags that are there.
    if degrees is None or (np.isinf(degrees).any() and (np.isinf(degrees).mean() > 0.5 or 0 not in degrees)):
        _doubt_other_columns(table, others, named)
        return table
    for row in np.flatnonzero(np.isinf(degrees))[:1]:
        raise grid.cell_error(row, named[0], "but must be from 0 to 1, as it says whether the tag is there")
    tagged = np.array(list(map(bool, table.tags)))

    def places(rows: np.ndarray) -> tuple[list[str], int]:
        found = np.flatnonzero(rows & tagged)
        return [grid.place(row) for row in found[:5]], len(found)

    title, present = grid.title(named[0]), degrees == 1
    warn_of(grid.source, f"rows that give no tag, as {title} says that it is absent", *places(degrees <= 0))
    for usually, rows, what in [
        (True, ~(degrees < 0.5) & ~present, f"tags with no value or at least 0.5 in {title}"),
        (False, (degrees > 0) & (degrees < 0.5), f"tags with less than 0.5 in {title}"),
    ]:
        names, count = places(rows)
        present |= rows & counts_as_present(grid.source, what, names, uncertain, usually=usually, count=count)
    denied = {(table.keys[row], tag) for row in np.flatnonzero(degrees <= 0) for tag in table.tags[row]}
    tags = [found if is_there else [] for found, is_there in zip(table.tags, present, strict=True)]
    both = [
        f"{key}, {table.names[tag]}"
        for key, found in zip(table.keys, tags, strict=True)
        for tag in found
        if (key, tag) in denied
    ]
    warn_of(grid.source, "tags that count as present, though another row calls them absent", both)
    return replace(table, tags=tags, can_be_edited=False, is_class=False)


def _degrees(grid: Grid, column: int) -> np.ndarray:
    """(n_rows,) up to 1 for present, NaN for no value, and infinity for anything else."""
    codes, cells = mark_codes(grid, column), grid.text(column)
    degrees = np.where((codes == BLANK) | (codes == UNSURE), np.nan, codes)
    for row in np.flatnonzero(codes == OTHER).tolist():
        degrees[row] = number_in(cells[row])
        if not 0 < degrees[row] < 1:
            degrees[row] = np.inf
    return degrees


def _doubt_other_columns(table: TagColumns, others: list[int], named: list[int]) -> None:
    """With a row for each tag, a column of yes and no that varies within an item may be about the tag."""
    grid, doubtful = table.grid, list(named)
    n_items = len(set(table.keys))
    if n_items < len(table.keys) and all(len(tags) < 2 for tags in table.tags):
        for column in set(others) - set(named):
            degrees = _degrees(grid, column)
            if not np.isinf(degrees).any() and len(set(zip(table.keys, degrees <= 0, strict=True))) > n_items:
                doubtful.append(column)
    warn_of(
        grid.source,
        "columns that are not read, so a row gives its tag even with 0 there; "
        "only one named 'present' or 'confidence', with values from 0 to 1, is read",
        [grid.names[column] for column in sorted(doubtful)],
    )
