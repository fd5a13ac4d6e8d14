"""Which column of a table holds the bags' ids."""

import re
import unicodedata
from itertools import compress

import numpy as np
import pandas as pd

from cmiml_numba.data.frames.grid import OTHER, Grid, number_in
from cmiml_numba.runtime.messages import option

ID_NAME = re.compile(r"id|(bag|photo|image|file)[ _-]?(id|name|path)?s?", re.IGNORECASE)
_BAG_NAME = re.compile(r"bag[ _-]?(id|name)?", re.IGNORECASE)
_ENDS_IN_ID = re.compile(r"[ _.-][iI][dD]$|[a-z]I[dD]$")
_ROW_NAME = re.compile(r"|id|unnamed: 0|instance[ _-]?(id)?", re.IGNORECASE)
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.00?")
# What pandas and R call the row numbers that they write, at once or after another round trip.
_COUNTER_NAME = re.compile(r"|unnamed: 0(\.\d+)?|index|level_0|\.\.\.1", re.IGNORECASE)


def id_key(cell: str) -> str:
    """What two spellings of one id share. macOS parts accents from letters, and pandas makes 1.0 of 1."""
    name = unicodedata.normalize("NFC", cell.strip())
    return name.partition(".")[0] if _WHOLE_FLOAT.fullmatch(name) else name


def is_named_as_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name) or _ENDS_IN_ID.search(name))


def names_bags(name: str) -> bool:
    return is_named_as_id(name) or bool(_BAG_NAME.fullmatch(name)) or name.lower() == "slide"


def find_bag_column(grid: Grid, free: list[int], must_be_alone: bool) -> int:
    """The column of bag ids among the ``free`` ones, or an error that asks for it."""
    if grid.ends_with_index and _index_names_bags(grid, free):
        return grid.width
    for column in free:
        if _BAG_NAME.fullmatch(grid.names[column]):
            return column
    named = [column for column in free if ID_NAME.fullmatch(grid.names[column])]
    if len(named) > 1:
        raise _either(grid, *named[:2])
    counters = [column for column in free if is_counter(grid, column)]
    free = [column for column in free if column not in counters]
    if not free:
        raise grid.error("no column is left for the bag id; say which it is with " + option("bag_column"))
    first = free[0]
    if named and named[0] != first:
        if _repeats(grid, first) and not _holds_values(grid, first):
            raise _either(grid, first, named[0])
        return named[0]
    # A numeric column after the row numbers could be the bag id, or the first feature of one-row bags.
    if counters and not (named or _is_text(grid, first) or _ENDS_IN_ID.search(grid.names[first])):
        raise _either(grid, counters[0], first)
    if not named and _holds_values(grid, first):
        raise grid.error(
            f"{grid.title(first)} does not look like bag ids; say which does with " + option("bag_column")
        )
    if not _repeats(grid, first):
        if len(free) > 1 and _groups_rows(grid, free[1], must_be_alone):
            raise _either(grid, first, free[1])
        if not named and grid.header and _ROW_NAME.fullmatch(grid.names[first]):
            raise grid.error(
                f"{grid.title(first)} may only name the rows; give the bag id with " + option("bag_column")
            )
    if named:
        return first
    # When features are chosen by name, column order means nothing: no other column may look like ids.
    for column in free[1:] if must_be_alone else ():
        if _could_name_bags(grid, column):
            raise _either(grid, first, column)
    return first


def only_names_rows(grid: Grid, column: int, bag: int) -> bool:
    """Whether a column is a spacer, a row number or the instances' names."""
    name = grid.names[column]
    if grid.header and not name and column > bag:
        cells = [cell.strip() for cell in grid.text(column)]
        if column == bag + 1 and all(map(str.isdecimal, cells)):  # the inner level of pandas' index
            return len(set(zip(grid.text(bag), cells, strict=True))) == len(cells)
        return not any(cells)
    if grid.header and (_ROW_NAME.fullmatch(name) or (column == bag + 1 and _counts_rows(grid, column, bag))):
        return True
    return column < bag < grid.width and (
        is_counter(grid, column) or (_is_text(grid, column) and not _repeats(grid, column))
    )


def _counts_rows(grid: Grid, column: int, bag: int) -> bool:
    """Whether a column counts each bag's rows from 0 or from 1, in too many bags for that to be chance."""
    if (first := number_in(str(grid.columns[column][0]))) not in (0, 1):
        return False
    positions = pd.DataFrame({"bag": grid.text(bag)}).groupby("bag").cumcount()
    return (positions == 2).sum() > 2 and (positions + first).tolist() == list(
        map(number_in, grid.text(column))
    )


def _index_names_bags(grid: Grid, free: list[int]) -> bool:
    """Whether a frame's index is the bag id, or else only says which part, such as "train", a row is from."""
    if any(is_named_as_id(grid.names[column]) for column in free) or (free and _is_text(grid, free[0])):
        return False
    ids, last = grid.text(grid.width), grid.flags(grid.width - 1)
    labels_agree = OTHER in last or len(set(zip(ids, last.tolist(), strict=True))) == len(set(ids))
    return labels_agree or not free or _holds_values(grid, free[0])


def _either(grid: Grid, one: int, other: int) -> ValueError:
    return grid.header_error(
        f"the bag id may be {grid.title(one)} or {grid.title(other)}; choose with " + option("bag_column")
    )


def is_counter(grid: Grid, column: int) -> bool:
    """Whether a column holds the row numbers that pandas and R write."""
    name = grid.names[column]
    if not grid.header or not (name == "X" or _COUNTER_NAME.fullmatch(name)):
        return False
    cells = [cell.strip() for cell in grid.text(column)]
    if name == "X":  # R calls its row numbers X, but so may a feature be called.
        return column < 2 and cells == [str(row + 1) for row in range(len(cells))]
    return all(map(str.isdecimal, cells)) and not _repeats(grid, column)


def _groups_rows(grid: Grid, column: int, is_no_feature: bool) -> bool:
    """Whether a column groups the rows as bag ids would. A numeric one must determine the last column."""
    cells = grid.text(column)
    if not 1 < len(set(cells)) <= len(cells) * 2 / 3 or _holds_values(grid, column):
        return False
    if is_no_feature or _is_text(grid, column):
        return True
    last = grid.width - 1
    return column < last and len(set(zip(cells, grid.text(last), strict=True))) == len(set(cells))


def _could_name_bags(grid: Grid, column: int) -> bool:
    # One odd value, such as "?", is an unknown label.
    odd = set(compress(grid.text(column), grid.flags(column) == OTHER))
    return len(odd) > 1 and not _holds_values(grid, column) and not _ROW_NAME.fullmatch(grid.names[column])


def _is_text(grid: Grid, column: int) -> bool:
    return all(cell.strip() and np.isnan(number_in(cell)) for cell in grid.text(column))


def _repeats(grid: Grid, column: int) -> bool:
    return len(set(grid.text(column))) < len(grid.lines)


def _holds_values(grid: Grid, column: int) -> bool:
    values = np.array([number_in(cell) for cell in set(grid.text(column))])
    fractions = np.isfinite(values).all() and (values % 1 != 0).any()
    return bool(fractions or ((column > 0 or grid.header) and (grid.flags(column) != OTHER).all()))
