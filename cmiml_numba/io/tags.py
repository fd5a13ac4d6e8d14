"""Tag tables: 0/1 columns, a list of tags in one cell, or one row for each item and tag."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cmiml_numba.frames.gather import names_of
from cmiml_numba.frames.grid import BLANK, OTHER, Column, Columns, Grid, listed
from cmiml_numba.frames.ids import ID_NAME
from cmiml_numba.io.cells import read_grid
from cmiml_numba.io.limits import check_dense_size

_TAG_NAME = re.compile(r"(tag|label|keyword|class|classe|category|categorie)s?[ _]?\d*", re.IGNORECASE)
_NO_VALUE = re.compile(r"n[/.]?a\.?|nan|none|null|[-\u2013\u2014?.]+", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0)!)")


@dataclass
class TagTable:
    grid: Grid
    keys: list[str]  # the item that each row is about
    names: list[str]
    tags: list[list[int]]  # each row's, as positions in ``names``
    complete_rows: bool  # whether a row also says which tags its item lacks

    def labels_of(self, item_of_row: Sequence[int | None], n_items: int) -> np.ndarray:
        """(n_items, n_tags) 0/1, from the item that each row belongs to, if any."""
        check_dense_size(Path(self.grid.source), "the label matrix", n_items * len(self.names))
        labels = np.zeros((n_items, len(self.names)), dtype=np.int64)
        first_row: dict[int, int] = {}
        for row, item in enumerate(item_of_row):
            if item is not None:
                first = first_row.setdefault(item, row)
                if self.complete_rows and set(self.tags[row]) != set(self.tags[first]):
                    cause = f"{self.keys[row]!r} has other tags on {self.grid.place(first)}"
                    raise self.grid.error(cause, row)
                labels[item, self.tags[row]] = 1
        return labels


def read_tags(
    path: Path,
    is_item: Callable[[str], bool],
    *,
    bag_column: Column | None = None,
    label_columns: Columns | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    encoding: str,
) -> TagTable:
    """``is_item`` knows the ids, which shows their column."""
    grid = read_grid(path, header=True, sheet=sheet, encoding=encoding)
    key = _key_column(grid, is_item) if bag_column is None else grid.find_one("bag_column", bag_column)
    if is_item(grid.names[key]) and not ID_NAME.fullmatch(grid.names[key]):
        grid = _without_header(grid)
    keys = [cell.strip() for cell in grid.text(key)]
    if "" in keys:
        raise grid.cell_error(keys.index(""), key, "but every row must say what it tags")
    if label_columns is None:
        columns = [k for k in range(len(grid.columns)) if k != key and not _is_padding(grid, k, key)]
    else:
        columns = grid.find("label_columns", label_columns)
    if not columns:
        raise grid.error("there is no column of tags; separate columns with commas, semicolons or tabs")
    codes = np.column_stack([grid.flags(column) for column in columns])
    named_as_tags = all(_TAG_NAME.fullmatch(grid.names[column]) for column in columns)
    n_flags, n_other = (codes < BLANK).sum(), (codes == OTHER).sum()
    if len(columns) == 1:
        holds_lists = n_other > 0 and (named_as_tags or n_other >= n_flags)
    else:
        holds_lists = n_flags == 0 and (named_as_tags or label_columns is not None)
    if holds_lists:
        return listed_tags(grid, keys, columns, separator)
    if n_flags == 0 and n_other > 0:
        titles = listed([grid.names[column] for column in columns])
        raise grid.header_error(f"say with label_columns= which of the columns {titles} hold tags")
    labels = grid.labels(columns, "label_columns= says which columns are tags", ticks=True)
    header = names_of(grid, columns, "")
    if header is None:
        raise grid.error("0/1 columns need a header that names the tags", 0)
    return TagTable(grid, keys, header, [np.flatnonzero(row).tolist() for row in labels], complete_rows=True)


def listed_tags(grid: Grid, keys: list[str], columns: list[int], separator: str | None) -> TagTable:
    """From columns whose cells list tags by name."""
    names, tags = merge_spellings(_split(grid, columns, separator))
    doubtful = [name for name in names if _NO_VALUE.fullmatch(name)]
    warn_of(grid.source, "read as tags; empty their cells if they mean no tag", doubtful)
    return TagTable(grid, keys, names, tags, complete_rows=False)


def tidy_tag(tag: str) -> str:
    """The tag with single spaces and composed accents. Tags are the same if these match in any case."""
    return unicodedata.normalize("NFC", " ".join(tag.split()))


def merge_spellings(rows: Sequence[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """Sorted names, and each row as positions in them. Tags that differ in case take the commonest form."""
    rows = [[tidy_tag(tag) for tag in row] for row in rows]
    counts = Counter(tag for row in rows for tag in row)
    spelling = {tag.casefold(): tag for tag in sorted(counts, key=lambda tag: (counts[tag], tag))}
    position = {folded: index for index, folded in enumerate(sorted(spelling))}
    return [spelling[folded] for folded in position], [[position[t.casefold()] for t in row] for row in rows]


def warn_of(source: object, what: str, names: Sequence[str]) -> None:
    if names:
        warnings.warn(f"{source}: {what} ({len(names)}): {listed(names, 5)}", stacklevel=3)


def _key_column(grid: Grid, is_item: Callable[[str], bool]) -> int:
    def fitness(column: int) -> tuple[int, bool]:
        cells = {cell.strip() for cell in grid.text(column)}
        return sum(map(is_item, cells)), bool(ID_NAME.fullmatch(grid.names[column]))

    # Row numbers and 0/1 values can match numeric ids by chance, so a usual name comes first.
    everything = range(len(grid.columns))
    named = [k for k in everything if ID_NAME.fullmatch(grid.names[k]) and fitness(k)[0]]
    return max(named or everything, key=fitness)


def _without_header(grid: Grid) -> Grid:
    columns = [(name, *cells) for name, cells in zip(grid.names, grid.columns, strict=True)]
    return replace(grid, header=None, columns=columns, lines=[grid.header_line, *grid.lines])


def _is_padding(grid: Grid, column: int, key: int) -> bool:
    """Whether a column has no name and is empty, or holds the row numbers that pandas and R write."""
    if grid.names[column] or grid.header is None:
        return False
    return all(not cell.strip() or (column < key and cell.isdigit()) for cell in grid.text(column))


def _split(grid: Grid, columns: list[int], separator: str | None) -> list[list[str]]:
    if separator == "":
        raise grid.error("tag_separator= must not be empty")
    pattern = re.compile(re.escape(separator) if separator else r"[,;|\r\n]")
    rows: list[list[str]] = [[] for _ in grid.lines]
    for column in columns:
        for row, cell in enumerate(map(str.strip, grid.text(column))):
            if _SPREADSHEET_ERROR.fullmatch(cell):
                raise grid.cell_error(row, column, "which is a spreadsheet's error, not a tag")
            if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas writes it
                parts = [part.strip().strip("'\"") for part in pattern.split(cell[1:-1])]
            else:
                parts = [part.strip() for part in pattern.split(cell)]
            rows[row] += filter(None, parts)
    if separator is None and all(len(tags) < 2 for tags in rows):
        single = {tags[0].casefold() for tags in rows if tags}
        for row, tags in enumerate(rows):
            words = "".join(tags).casefold().split()
            if len(words) > 1 and single.issuperset(words):
                raise grid.error(
                    f"{tags[0]!r} may be one tag or several; give tag_separator=' ' or tag_separator=','", row
                )
    return rows
