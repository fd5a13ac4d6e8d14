"""Tags in columns of several kinds: 0/1, lists of names, and classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from warnings import catch_warnings

from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid
from cmiml_numba.data.frames.marks import mark_codes
from cmiml_numba.data.frames.tag_columns import CLASS_MARK, TagColumns
from cmiml_numba.data.frames.tag_lists import listed_tags
from cmiml_numba.data.frames.words import TAG_NAME


def mixed_tags(
    grid: Grid,
    keys: list[str],
    columns: Sequence[int],
    separator: str | None,
    uncertain: str | None,
    of_marks: Callable[[list[int]], TagColumns],
) -> TagColumns | None:
    """The tags in columns that the user has named; None if they are all 0/1, or together one list."""
    worded = [column for column in columns if _is_worded(grid, column)]
    marked = [column for column in columns if column not in worded]
    if (
        len(columns) < 2
        or not worded
        or (not _has_marks(grid, marked) and _are_one_list(grid, keys, columns))
    ):
        return None
    parts = [listed_tags(grid, keys, [column], separator, uncertain) for column in worded]
    parts += [of_marks(marked)] if marked else []
    return TagColumns.of_parts(sorted(parts, key=lambda part: columns.index(part.columns[0])))


def _is_worded(grid: Grid, column: int) -> bool:
    """Whether a column has names. One with more marks than names is a 0/1 column with a slip."""
    codes = mark_codes(grid, column)
    names = {cell.strip() for cell, code in zip(grid.text(column), codes, strict=True) if code == OTHER}
    return not (codes < BLANK).any() if len(names) == 1 else (codes == OTHER).sum() > (codes < BLANK).sum()


def _has_marks(grid: Grid, columns: Sequence[int]) -> bool:
    return any((mark_codes(grid, column) < BLANK).any() for column in columns)


def _are_one_list(grid: Grid, keys: list[str], columns: Sequence[int]) -> bool:
    """As tag1 and tag2 are, or a first and a second finding, which share names, never within a row,
    and may be empty.
    """
    if grid.names[columns[0]].startswith(CLASS_MARK):
        return False
    are_numbered = len({grid.names[column].rstrip("0123456789") for column in columns}) == 1
    if are_numbered and TAG_NAME.fullmatch(grid.names[columns[0]]):
        return True
    with catch_warnings(action="ignore"):
        parts = [listed_tags(grid, keys, [column], "\0") for column in columns]
    by_column = ([part.names[tags[0]] if tags else "" for tags in part.tags] for part in parts)
    rows = [list(filter(None, row)) for row in zip(*by_column, strict=True)]
    if any(len(set(row)) < len(row) for row in rows):
        return False
    names = [name for part in parts for name in part.names]
    if not any(part.is_class for part in parts):
        return True
    has_gaps = any(0 < len(row) < len(columns) for row in rows)
    # Two answers, such as positive and negative, are about their columns.
    return has_gaps and (are_numbered or len(names) > len(set(names)) > 2)
