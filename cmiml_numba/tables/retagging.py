"""The edits that add and remove tags in a table, in the way that the table itself writes them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from cmiml_numba.data.frames.grid import OTHER, Grid
from cmiml_numba.data.frames.list_cells import is_bracketed, separator_pattern
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.words import tag_key, unguarded
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.tables.edits import Cells, Edits

Changes = Mapping[str, Mapping[int, bool]]  # by bag id and tag: whether it is added, or else removed

_OPPOSITES = {"x": "", "1": "0", "1.0": "0.0", "+1": "-1", "y": "n", "yes": "no", "true": "false"}
_PLURAL = re.compile(r"(?<!s)s$", re.IGNORECASE)


class NeedsMarks(Exception):
    """A list with ? in it has no way to say that a tag is absent."""


@dataclass(frozen=True)
class TaggedRows:
    """A table of tags, and the rows that are about each bag."""

    table: TagColumns
    bag_of_row: Sequence[str | None]
    separator: str | None
    # In a table that holds the data too: the columns of text or features, of which no cell may be lost.
    content: Sequence[int] = ()

    @classmethod
    def of(
        cls,
        table: TagColumns,
        bag_of_row: Sequence[int | None],
        bag_ids: Sequence[str],
        separator: str | None,
        content: Sequence[int] = (),
    ) -> TaggedRows:
        return cls(table, [None if bag is None else bag_ids[bag] for bag in bag_of_row], separator, content)

    @cached_property
    def rows_of(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, bag_id in enumerate(self.bag_of_row):
            if bag_id is not None:
                rows.setdefault(bag_id, []).append(row)
        return rows

    @cached_property
    def id_columns(self) -> list[int]:
        grid, keys = self.table.grid, [key.strip() for key in self.table.keys]
        return [k for k in range(len(grid.columns)) if [cell.strip() for cell in grid.text(k)] == keys]

    def table_of(self, bag_ids: Sequence[str]) -> TagTable:
        """The labels of some of the bags."""
        position = {bag_id: row for row, bag_id in enumerate(bag_ids)}
        return self.table.table_of(
            [None if bag is None else position.get(bag) for bag in self.bag_of_row], bag_ids
        )

    def cells(self) -> set[tuple[str, str]]:
        """Each bag's id with each of its tags."""
        return {
            (bag_id, self.table.names[span[tag]])
            for part, span in self.table.spans()
            for bag_id, tags in zip(self.bag_of_row, part.tags, strict=True)
            if bag_id is not None
            for tag in tags
        }

    def is_the_same_within_bags(self, values: Sequence[object]) -> bool:
        return all(values[row] == values[rows[0]] for rows in self.rows_of.values() for row in rows)


def plan_edits(tagged: TaggedRows, changes: Changes) -> Edits:
    if tagged.table.parts:
        return _edits_of_parts(tagged, changes)
    if tagged.table.is_class:
        return _class_edits(tagged, changes)
    if not tagged.table.is_listed:
        return _mark_edits(tagged, changes)
    for bag_id, tags in changes.items():
        if not all(tags.values()) and not tagged.table.open_rows.isdisjoint(tagged.rows_of[bag_id]):
            raise NeedsMarks
    return _pair_edits(tagged, changes) if _has_a_row_a_tag(tagged) else _list_edits(tagged, changes)


def _edits_of_parts(tagged: TaggedRows, changes: Changes) -> Edits:
    edits = Edits(are_marks=True)
    for part, span in tagged.table.spans():
        of_part = {
            bag_id: {tag - span.start: present for tag, present in tags.items() if tag in span}
            for bag_id, tags in changes.items()
        }
        # No row may be added or dropped, since it serves the other columns too.
        rows = replace(tagged, table=replace(part, complete_rows=True))
        for row, cells in plan_edits(rows, of_part).changed.items():
            edits.changed.setdefault(row, {}).update(cells)
    return edits


def _class_edits(tagged: TaggedRows, changes: Changes) -> Edits:
    """As in a list, but a class takes the place of a word such as NA. An emptied cell is unknown."""
    table, [column] = tagged.table, tagged.table.columns
    edits = _list_edits(tagged, changes)
    for bag_id, tags in changes.items():
        new = [table.names[tag] for tag, present in tags.items() if present]
        for row in table.open_rows.intersection(tagged.rows_of[bag_id]) if len(new) == 1 else ():
            edits.changed[row] = {column: new[0]}
    return edits


def _mark_edits(tagged: TaggedRows, changes: Changes) -> Edits:
    grid, columns = tagged.table.grid, tagged.table.columns
    open_cells = tagged.table.open_cells
    assert open_cells is not None
    by_column = [_marks(grid, column, ~open_cells[:, tag]) for tag, column in enumerate(columns)]
    of_table = sum(by_column, Counter[tuple[bool, str]]())
    edits = Edits(are_marks=True)
    for bag_id, tags in changes.items():
        for tag, present in tags.items():
            mark = _mark(present, by_column[tag], of_table)
            for row in tagged.rows_of[bag_id]:
                edits.changed.setdefault(row, {})[columns[tag]] = mark
    _keep_unknown(tagged.table, edits)
    return edits


def _keep_unknown(table: TagColumns, edits: Edits) -> None:
    """A blank or -1 is unknown only beside a 0. If the last 0 goes, they are spelt out."""
    assert table.unknown is not None
    flags = np.column_stack([table.grid.flags(column) for column in table.columns])
    is_changed = np.zeros(flags.shape, dtype=bool)
    for row, cells in edits.changed.items():
        is_changed[row] = np.isin(table.columns, list(cells))
    if (flags == 0).any() and is_changed[flags == 0].all():
        for row, tag in np.argwhere(table.unknown & ~is_changed & (flags != OTHER)).tolist():
            edits.changed.setdefault(row, {})[table.columns[tag]] = "?"


def _marks(grid: Grid, column: int, is_plain: np.ndarray) -> Counter[tuple[bool, str]]:
    """How often each mark stands for present, and each for absent, in the cells that say either."""
    marks = zip((grid.flags(column) == 1).tolist(), map(str.strip, grid.text(column)), strict=True)
    return Counter(compress(marks, is_plain))


def _mark(present: bool, of_column: Counter[tuple[bool, str]], of_table: Counter[tuple[bool, str]]) -> str:
    """The column's usual mark, or else the table's, or else the opposite of the only one in use."""
    for (meaning, mark), _ in of_column.most_common() + of_table.most_common():
        if meaning == present:
            return mark
    other = next((mark for (_, mark), _ in of_column.most_common(1)), "?")
    opposites = {no: yes for yes, no in _OPPOSITES.items()} if present else _OPPOSITES
    mark = opposites.get(other.lower(), str(int(present)))
    return mark.upper() if other.isupper() else mark.title() if other.istitle() else mark


def _has_a_row_a_tag(tagged: TaggedRows) -> bool:
    table = tagged.table
    if table.complete_rows or len(table.columns) > 1 or any(len(tags) > 1 for tags in table.tags):
        return False
    if not all(tagged.is_the_same_within_bags(table.grid.text(column)) for column in tagged.content):
        return False
    if not tagged.is_the_same_within_bags(table.tags):
        return True
    # Each bag has one tag so far, so only the header tells: "tag" or "tags".
    [column] = table.columns
    has_lists = _PLURAL.search(table.grid.names[column]) or any(map(is_bracketed, table.grid.text(column)))
    return not (tagged.content or has_lists)


def _pair_edits(tagged: TaggedRows, changes: Changes) -> Edits:
    table, [column], edits = tagged.table, tagged.table.columns, Edits()
    # A new row repeats what is said of the bag, such as its caption, but not what is said of another tag.
    blank = {
        other: ""
        for other in range(len(table.grid.columns))
        if other not in tagged.id_columns and not tagged.is_the_same_within_bags(table.grid.text(other))
    }
    for bag_id, tags in changes.items():
        rows = tagged.rows_of[bag_id]
        new = [table.names[tag] for tag, present in tags.items() if present]
        dropped = [row for row in rows if any(tags.get(tag) is False for tag in table.tags[row])]
        for row in rows:
            if new and not table.tags[row] and row not in table.open_rows:
                edits.changed[row] = {column: new.pop(0)}
        if new:
            edits.added[rows[-1]] = [blank | {column: name} for name in new]
        elif dropped == rows:
            # Without a row, the bag's tags would be unknown instead of none.
            edits.changed[dropped.pop(0)] = {column: ""}
        edits.dropped.update(dropped)
    return edits


def _list_edits(tagged: TaggedRows, changes: Changes) -> Edits:
    table, edits = tagged.table, Edits()
    style = _ListStyle(table, tagged.separator)
    rows_repeat_tags = tagged.is_the_same_within_bags([set(tags) for tags in table.tags])
    for bag_id, tags in changes.items():
        rows = tagged.rows_of[bag_id]
        first = next((row for row in rows if table.tags[row]), rows[0])
        for row in rows:
            old = {column: table.grid.text(column)[row] for column in table.columns}
            new = dict(old)
            for tag in [tag for tag, present in tags.items() if not present and tag in table.tags[row]]:
                new = {column: style.without(cell, table.names[tag]) for column, cell in new.items()}
            for tag in [tag for tag, present in tags.items() if present]:
                if rows_repeat_tags or row == first:
                    column = style.column_for(table.names[tag], new)
                    new[column] = style.with_tag(new[column], table.names[tag])
            if differing := {column: cell for column, cell in new.items() if cell != old[column]}:
                edits.changed[row] = differing
    return edits


class _ListStyle:
    """How a table lists tags in a cell: with which separator and spacing, and whether in brackets."""

    def __init__(self, table: TagColumns, separator: str | None) -> None:
        grid = table.grid
        self.between = re.compile(
            rf"(\s*(?:{(table.separators or separator_pattern(separator)).pattern})\s*)"
        )
        cells = [cell.strip() for column in table.columns for cell in grid.text(column) if cell.strip()]
        usual = separator or ("; " if grid.delimiter == "," else ", ")
        self.in_brackets = 2 * sum(map(is_bracketed, cells)) > len(cells)
        found = (gap for cell in cells for gap in self.between.findall(cell))
        self.gap = _commonest(found, (separator or ", ") if self.in_brackets else usual)
        self.quote = _commonest((cell[1].strip() for cell in cells if cell[:2] in ("['", '["')), "")
        self.counts = {
            column: Counter(
                self._name(part, cell) for cell in grid.text(column) for part in self._parts(cell)
            )
            for column in table.columns
        }
        self.are_numbered = len({grid.names[column].rstrip("0123456789") for column in table.columns}) == 1

    def column_for(self, name: str, cells: Cells) -> int:
        """The first free one of tag1, tag2, ...; of columns such as place and subject, its usual one."""
        if self.are_numbered:
            return next((column for column, cell in cells.items() if not cell.strip()), list(cells)[-1])
        return max(cells, key=lambda column: self.counts[column][tag_key(name)])

    def with_tag(self, cell: str, name: str) -> str:
        in_brackets = is_bracketed(cell.strip()) if cell.strip() else self.in_brackets
        new = f"{self.quote}{name}{self.quote}" if in_brackets else name
        return self._joined([*self._parts(cell), new], cell, in_brackets)

    def without(self, cell: str, name: str) -> str:
        parts = self._parts(cell)
        kept = [part for part in parts if self._name(part, cell) != tag_key(name)]
        return cell if kept == parts else self._joined(kept, cell, is_bracketed(cell.strip()))

    def _parts(self, cell: str) -> list[str]:
        cell = cell.strip()
        return list(filter(None, self.between.split(cell[1:-1].strip() if is_bracketed(cell) else cell)[::2]))

    def _name(self, part: str, cell: str) -> str:
        return tag_key(part.strip("'\"") if is_bracketed(cell.strip()) else unguarded(part))

    def _joined(self, parts: list[str], old: str, in_brackets: bool) -> str:
        gap = _commonest(self.between.findall(old.strip()), self.gap)
        text = gap.join(parts)
        if in_brackets:
            return f"[{text}]"
        # A last separator keeps a name in brackets, or one with a comma, from being read as a list.
        looks_listed = is_bracketed(text) or (
            len(parts) == 1 and "," in text and bool(self.between.search(old))
        )
        return text + gap.rstrip(" ") if looks_listed else text


def _commonest(values: Iterable[str], default: str) -> str:
    return next((value for value, _ in Counter(values).most_common(1)), default)
