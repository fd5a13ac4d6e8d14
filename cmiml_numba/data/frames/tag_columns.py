"""A table's tags row by row, and the labels and groups that they add up to for each item."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from cmiml_numba.data.frames.grid import Grid
from cmiml_numba.data.frames.groups import groups_in
from cmiml_numba.data.keyword_tree import provenance_tags
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.memory import check_dense_size

# Before a column's name, it says that the column holds classes.
CLASS_MARK = "class:"
# And this, that the name of a 0/1 column is a keyword's path, such as "Places|Rome".
KEYWORD_MARK = "keyword:"


@dataclass
class TagColumns:
    grid: Grid
    keys: list[str]  # the item that each row is about
    names: list[str]
    tags: list[list[int]]  # each row's, as positions in ``names``
    complete_rows: bool  # whether a row also says which tags its item lacks
    columns: list[int]  # of the grid, that hold the tags
    is_listed: bool  # whether those list names, or else are 0/1
    can_be_edited: bool = True  # whether new text in those cells is enough to change the tags
    open_cells: np.ndarray | None = None  # (n_rows, n_tags) the 0/1 cells that say neither yes nor no
    unknown: np.ndarray | None = None  # those of them that no option has settled
    open_rows: set[int] = field(default_factory=set)  # of a list: the tags that they do not name are unknown
    denied: Sequence[tuple[int, int]] = ()  # rows and tags that are absent, even if the row is open
    doubted: Sequence[tuple[int, int]] = ()  # and those that are unknown, unless another row gives them
    separators: re.Pattern[str] | None = None  # between the names of a list
    is_class: bool = False  # whether every item has exactly one of the tags
    parts: Sequence[TagColumns] = ()  # of a table that has several kinds of column
    key_column: int | None = None
    group_column: int | None = None

    @classmethod
    def of_marks(
        cls, grid: Grid, keys: list[str], names: list[str], columns: list[int], read: Sequence[np.ndarray]
    ) -> TagColumns:
        """From 0/1 columns, and what ``read_marks`` made of them."""
        marks, open_cells = read
        names = [name.rpartition("|")[2] if name.startswith(KEYWORD_MARK) else name for name in names]
        tags = [np.flatnonzero(row).tolist() for row in marks == 1]
        unknown = np.isnan(marks)
        return cls(grid, keys, names, tags, True, columns, False, open_cells=open_cells, unknown=unknown)

    @classmethod
    def of_parts(cls, parts: Sequence[TagColumns]) -> TagColumns:
        """Side by side. Where a name repeats, a class is called as in ``er=positive``."""
        grid = parts[0].grid
        counts = Counter(name.casefold() for part in parts for name in part.names)
        names = []
        for part in parts:
            title = grid.names[part.columns[0]].removeprefix(CLASS_MARK)
            repeats = part.is_listed and any(counts[name.casefold()] > 1 for name in part.names)
            names += [f"{title}={name}" if repeats else name for name in part.names]
        columns = [column for part in parts for column in part.columns]
        can_be_edited = all(part.can_be_edited for part in parts)
        return cls(grid, parts[0].keys, names, [], True, columns, False, can_be_edited, parts=parts)

    def spans(self) -> list[tuple[TagColumns, range]]:
        """Each part with the positions of its tags."""
        ends = np.cumsum([len(part.names) for part in self.parts or [self]])
        parts = zip(self.parts or [self], ends, strict=True)
        return [(part, range(end - len(part.names), end)) for part, end in parts]

    def has_one_tag_an_item(self) -> bool:
        pairs = {(key, tag) for key, tags in zip(self.keys, self.tags, strict=True) for tag in tags}
        return len(pairs) == len({key for key, _ in pairs})

    def table_of(self, item_of_row: Sequence[int | None], ids: Sequence[str]) -> TagTable:
        """The items' tags, from the item that each row belongs to. One with no row is all NaN."""
        check_dense_size(self.grid.source, "the label matrix", len(ids) * len(self.names))
        titles = [self.grid.names[column] for column in self.columns]
        paths = [title.removeprefix(KEYWORD_MARK) for title in titles if title.startswith(KEYWORD_MARK)]
        branches = {path.rpartition("|")[2]: [path] for path in paths}
        return TagTable(
            np.hstack([part._marks(item_of_row, len(ids)) for part, _ in self.spans()]),
            list(self.names),
            list(ids),
            classes=[self.names[span.start : span.stop] for part, span in self.spans() if part.is_class],
            branches=branches,
            withheld=provenance_tags(self.names, branches),
        )

    def joined_table(self, item_of_row: Sequence[int | None], ids: Sequence[str]) -> TagTable:
        """As :meth:`table_of`, but without the names that are listed only in rows about no item."""
        table = self.table_of(item_of_row, ids)
        strays: set[str] = set()
        for part, span in self.spans() if None in item_of_row else ():
            unjoined = (tags for item, tags in zip(item_of_row, part.tags, strict=True) if item is None)
            strays |= {self.names[span[tag]] for tags in unjoined for tag in tags if part.is_listed}
        strays -= set(compress(self.names, (table.cells == 1).any(axis=0)))
        if not strays or strays == set(self.names):
            return table
        classes = [[name for name in names if name not in strays] for names in table.classes]
        kept = table.with_labels([name for name in self.names if name not in strays])
        return replace(kept, classes=[names for names in classes if len(names) > 1])

    def groups_of(self, item_of_row: Sequence[int | None], ids: Sequence[str]) -> list[str] | None:
        return groups_in(self.grid, self.group_column, item_of_row, ids)

    def _marks(self, item_of_row: Sequence[int | None], n_items: int) -> np.ndarray:
        labels = np.zeros((n_items, len(self.names)), dtype=np.int64)
        unknown = np.ones(labels.shape, dtype=bool)
        first_row: dict[int, int] = {}
        for row, item in enumerate(item_of_row):
            if item is None:
                continue
            first = first_row.setdefault(item, row)
            if self.complete_rows and row != first and set(self.tags[row]) != set(self.tags[first]):
                raise self.grid.error(f"{self.keys[row]!r} has other tags on {self.grid.place(first)}", row)
            for tag in self.tags[row] if row == first or not self.complete_rows else ():
                labels[item, tag] = 1
            if self.unknown is not None:
                unknown[item] &= self.unknown[row]
        if self.unknown is None:
            unknown[list(first_row)] = False
        for item in {item_of_row[row] for row in self.open_rows} - {None}:
            unknown[item] = labels[item] == 0
        for cells, is_open in ((self.doubted, True), (self.denied, False)):
            for row, tag in cells:
                if (item := item_of_row[row]) is not None:
                    unknown[item, tag] = is_open and not labels[item, tag]
        return np.where(unknown, np.nan, labels) if unknown.any() else labels
