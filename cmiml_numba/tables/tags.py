"""Tag tables: 0/1 columns, a list of tags in one cell, or one row for each item and tag."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cmiml_numba.data.frames.convert import names_of
from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid, number_in
from cmiml_numba.data.frames.groups import find_group_column
from cmiml_numba.data.frames.ids import ID_NAME, is_counter, is_named_as_id
from cmiml_numba.data.frames.list_cells import Listed, joining_sign, separator_pattern
from cmiml_numba.data.frames.marks import UNSURE, counts_as_present, mark_codes, read_marks
from cmiml_numba.data.frames.roles import why_taken
from cmiml_numba.data.frames.tag_columns import CLASS_MARK, TagColumns
from cmiml_numba.data.frames.tag_lists import listed_tags, mixed_tags
from cmiml_numba.data.frames.words import TAG_NAME, says_unknown
from cmiml_numba.runtime.messages import OptionError, listed, option
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.json_tags import (
    BOOKKEEPING,
    annotated_rows,
    coco_tags,
    export_grid,
    is_export,
    settled,
    with_whole_choices,
)
from cmiml_numba.tables.keys import file_suffixes, find_key_column
from cmiml_numba.tables.records import read_json
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.voc import is_voc, refuse_yolo, voc_tags

_PRESENCE = re.compile(r"confidence|conf|presence|(is[ _-]?)?present", re.IGNORECASE)
# Words that can only be about the row's own tag.
_VERDICTS = {"accept": 1, "accepted": 1, "present": 1, "reject": 0, "rejected": 0, "absent": 0}
_SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?|dev", re.IGNORECASE)
_OF_TABLES = ("sheet", "label_columns", "tag_separator", "group_column")  # options of no other format
_FEW_VALUES = 4


def read_tags(
    path: Path,
    is_item: Callable[[str], bool],
    settings: TableSettings,
    *,
    key_name: str = "",
    keyword: str = "bag_column",
    is_group: Callable[[str], bool] | None = None,
) -> TagColumns:
    """Read a file of tags. ``is_item`` says whether a cell is a known id, which finds the column of ids.

    ``key_name`` is what the data call their ids, and ``keyword`` is the option that gave ``bag_column``.
    If no cell is an item's id, the rows may be about groups of items, whose ids ``is_group`` knows.
    """
    label_columns, uncertain = settings.label_columns, settings.uncertain
    of_tables = {name: getattr(settings, name) for name in _OF_TABLES} | {keyword: settings.bag_column}
    refuse_yolo(path)
    if is_voc(path):
        _refuse_options(path, "VOC's files", of_tables)
        return voc_tags(path, is_item, uncertain, settings.encoding)
    if path.suffix.lower() == ".json":
        _refuse_options(path, "JSON files", {"sheet": settings.sheet})
        if isinstance(content := read_json(path, settings.encoding), dict):
            _refuse_options(path, "COCO files", of_tables)
            return coco_tags(path, content, uncertain)
        grid, controls = export_grid(path, content)
        label_columns = controls if label_columns is None else label_columns
    else:
        grid = read_grid(path, header=True, sheet=settings.sheet, encoding=settings.encoding)
    if label_columns is None and {"imageid", "labelname"} <= set(grid.plain_names):  # Open Images
        label_columns = [grid.plain_names.index("labelname")]
    chosen = None if label_columns is None else grid.find("label_columns", label_columns)
    free = [k for k in range(grid.width) if k not in (chosen or [])]
    if is_annotated := is_export(grid):
        grid = annotated_rows(grid)
        free = [k for k in free if grid.plain_names[k] not in BOOKKEEPING]
    if settings.bag_column is not None:
        key = grid.find_one(keyword, settings.bag_column)
    else:
        places = [*free, *range(grid.width, len(grid.columns))]
        if not places:
            raise grid.header_error("no column is left for the ids; say which it is with " + option(keyword))
        if is_group and not any(is_item(cell.strip()) for k in places for cell in grid.text(k) if cell):
            is_item = is_group
        key = find_key_column(grid, places, is_item, keyword, key_name)
    if not is_annotated and _starts_with_data(grid, key, is_item):
        grid = _without_header(grid)
        chosen = None if label_columns is None else grid.find("label_columns", label_columns)
        free = [k for k in range(grid.width) if k not in (chosen or [])]
    grid.refuse_unsaved([key])
    keys = [cell.strip() for cell in grid.text(key)]
    if "" in keys:
        raise grid.cell_error(keys.index(""), key, "but every row must say what it tags")
    grid.take([key], "ids", why_taken(settings.bag_column, "its cells name the most items"))
    group = find_group_column(grid, [k for k in free if k != key], settings.group_column)
    free = [k for k in free if k not in (key, group) and not _is_padding(grid, k, key)]
    columns = find_tag_columns(grid, free) if chosen is None else chosen
    if not columns:
        raise grid.error("there is no column of tags; separate columns with commas, semicolons or tabs")
    if is_annotated and settings.tag_separator is None:
        grid = with_whole_choices(grid, columns)
    table = tags_in(grid, keys, columns, settings, were_chosen=chosen is not None)
    table = replace(table, key_column=key, group_column=group)
    if is_annotated:
        return settled(table, uncertain)
    return with_presence(table, [k for k in free if k not in columns], uncertain)


def find_tag_columns(grid: Grid, free: list[int], is_sure: bool = True) -> list[int]:
    """Those of the ``free`` columns that hold the tags, by their names and then by their values.

    Unless it ``is_sure`` that the table has tags, a column is not taken just for being the only one.
    """
    filled = [k for k in free if not grid.is_empty(k)]
    marked = [k for k in filled if _holds_marks(grid, k)]
    worded = [k for k in filled if k not in marked]
    # Beside other columns, marks that never vary are counts or settings.
    if worded and len(grid.lines) > _FEW_VALUES and all(len(set(grid.text(k))) == 1 for k in marked):
        marked = []

    def taken(columns: list[int], why: str) -> list[int]:
        grid.take(columns, "tags", why)
        return columns

    if (is_sure and len(free) < 2) or any(grid.names[k].startswith(CLASS_MARK) for k in free):
        return taken(free, "there is no other column")
    if any(TAG_NAME.fullmatch(grid.names[k]) for k in worded):
        named = [k for k in free if k not in marked and TAG_NAME.fullmatch(grid.names[k])]
        # Beside the names, numbers are their codes.
        return taken([k for k in named if not _holds_numbers(grid, k)] or named, "it is named so")
    kinds = {k: _kind_of_names(grid, k) for k in worded}
    named = [k for k in worded if not _holds_numbers(grid, k) and _ends_as_tags(grid.names[k])]
    lists = named or [k for k in worded if kinds[k] == "lists"]
    classes = [k for k in worded if kinds[k] == "classes"]
    is_plain = len(marked) > 1 or not classes or any(_ends_as_tags(grid.names[k]) for k in marked)
    if marked and is_plain and not lists:
        # Among ticks, an empty column is a tag that no item has.
        has_zeros = any(0 in grid.flags(k) for k in marked)
        return taken(
            [k for k in free if k in marked or not (k in filled or has_zeros)],
            "they hold only marks such as 0 and 1",
        )
    found = named or [*marked, *(lists or classes)] or filled * is_sure
    if _are_answers(grid, found):
        return taken(found, "they all hold the same two answers")
    if len(found) == 1:
        return taken(found, "it is named so" if named else "no other column repeats a few names")
    choice = ", ".join(map(grid.title, (found or free)[:12]))
    start = "" if grid.header else "there is no header, so "
    raise grid.header_error(start + "say with " + option("label_columns") + f" which hold tags: {choice}")


def _are_answers(grid: Grid, columns: list[int]) -> bool:
    """Whether several columns hold the same two words, as yes and no are in any language."""
    words = {frozenset(cell.strip().casefold() for cell in grid.text(column)) - {""} for column in columns}
    return bool(grid.header) and len(columns) > 1 and [len(pair) for pair in words] == [2]


def _ends_as_tags(name: str) -> bool:
    return bool(TAG_NAME.fullmatch(re.split(r"[ _.:/-]|(?<=[a-z])(?=[A-Z])", name)[-1]))


def _holds_marks(grid: Grid, column: int) -> bool:
    """One with a slip counts, so that it is reported and not dropped."""
    codes = mark_codes(grid, column)
    n_marks, n_other = (codes < BLANK).sum(), (codes == OTHER).sum()
    return bool(n_other <= min(n_marks, max(1, n_marks // 20)))


def _holds_numbers(grid: Grid, column: int) -> bool:
    cells = {cell.strip() for cell in grid.text(column)} - {""}
    return all(says_unknown(cell) or not np.isnan(number_in(cell)) for cell in cells)


def _kind_of_names(grid: Grid, column: int) -> str:
    """Whether a column holds "lists" or "classes". Remarks, dates, measures, ids and splits are neither."""
    cells = [cell.strip() for cell in grid.text(column) if cell.strip()]
    distinct = set(cells)
    if _holds_numbers(grid, column):
        are_grades = all(re.fullmatch(r"\d", cell) or says_unknown(cell) for cell in distinct)
        return "classes" if are_grades and 1 < len(distinct) <= np.sqrt(2 * len(cells)) else ""
    if any(isinstance(cell, Listed) for cell in grid.text(column)):
        return "lists"
    are_codes = all(re.search(r"\d", cell) for cell in distinct) and len(distinct) ** 2 >= len(cells)
    if are_codes or 3 * len(cells) < len(grid.lines) or all(map(_SPLIT.fullmatch, distinct)):
        return ""
    usual = separator_pattern(None)
    pattern = usual if any(map(usual.search, distinct)) else joining_sign(distinct) or usual
    names = Counter(name.strip(" []'\"") for cell in distinct for name in pattern.split(cell) if name)
    if np.mean([len(name.split()) for name in names]) > _FEW_VALUES:
        return ""
    if names.total() > max(len(names) * 1.1, len(distinct) * 1.2):
        return "lists"
    return "classes" if 1 < len(distinct) <= len(cells) * 3 / 4 else ""


def tags_in(
    grid: Grid, keys: list[str], columns: list[int], settings: TableSettings, *, were_chosen: bool
) -> TagColumns:
    """The tags in these columns, which are 0/1 or list names. ``were_chosen``: the user named the columns."""
    separator, uncertain = settings.tag_separator, settings.uncertain
    grid.refuse_unsaved(columns)
    if were_chosen:
        grid.take(columns, "tags", "an option or the format says so")
    of_marks = partial(_marked_tags, grid, keys, uncertain)
    has_classes = any(grid.names[column].startswith(CLASS_MARK) for column in columns)
    may_mix = were_chosen or has_classes or _are_answers(grid, columns)
    if may_mix and (mixed := mixed_tags(grid, keys, columns, separator, uncertain, of_marks)):
        return mixed
    codes = np.column_stack([grid.flags(column) for column in columns])
    if (codes < BLANK).any():  # Beside 0 and 1, words such as NA and ? are no names.
        codes = np.column_stack([mark_codes(grid, column) for column in columns])
    named_as_tags = all(TAG_NAME.fullmatch(grid.names[column]) for column in columns)
    n_flags, n_other = (codes < BLANK).sum(), (codes == OTHER).sum()
    if len(columns) == 1:
        holds_lists = n_other > 0 and (named_as_tags or n_other >= n_flags)
    else:
        holds_lists = n_flags == 0 and (named_as_tags or were_chosen)
    if holds_lists:
        return listed_tags(grid, keys, columns, separator, uncertain)
    return of_marks(columns)


def _marked_tags(grid: Grid, keys: list[str], uncertain: str | None, columns: list[int]) -> TagColumns:
    hint = option("label_columns") + " says which columns are tags"
    read = read_marks(grid, columns, hint, uncertain, is_tag_table=True)
    header = names_of(grid, columns, "")
    if header is None:
        raise grid.error("0/1 columns need a header that names the tags", 0)
    return TagColumns.of_marks(grid, keys, header, columns, read)


def _refuse_options(path: Path, kind: str, given: Mapping[str, object]) -> None:
    for name in (name for name, value in given.items() if value is not None):
        raise OptionError(f"{path}: " + option(name) + f" does not apply to {kind}")


def _starts_with_data(grid: Grid, key: int, is_item: Callable[[str], bool]) -> bool:
    name = grid.names[key]
    if grid.header_line is None or ID_NAME.fullmatch(name):
        return False
    if is_item(name) or is_named_as_id(name.rpartition(".")[0]):
        return is_item(name)
    return any(suffix in file_suffixes(grid.text(key)) for suffix in file_suffixes([name]))


def _without_header(grid: Grid) -> Grid:
    columns = [(name, *cells) for name, cells in zip(grid.names, grid.columns, strict=True)]
    return replace(grid, header=None, columns=columns, lines=[grid.header_line, *grid.lines])


def _is_padding(grid: Grid, column: int, key: int) -> bool:
    """Whether a column holds row numbers, or has no name and is empty."""
    if column < key and is_counter(grid, column):
        return True
    if grid.names[column] or grid.header is None:
        return False
    return all(not cell.strip() or (column < key and cell.isdigit()) for cell in grid.text(column))


def with_presence(table: TagColumns, others: list[int], uncertain: str | None) -> TagColumns:
    """The table as one of the ``others`` columns leaves it, if that says whether each row's tags hold."""
    grid = table.grid
    column = _presence_column(table, others, uncertain) if table.is_listed else None
    if column is None:
        return table
    grid.take([column], "whether a row's tag holds", "it says yes and no, or how sure")
    degrees = _degrees(grid, column)
    for row in np.flatnonzero(np.isinf(degrees))[:1]:
        raise grid.cell_error(row, column, "but must be from 0 to 1, as it says whether the tag is there")
    is_unsure = ~(degrees <= 0) & (degrees != 1) & np.array(list(map(bool, table.tags)))
    if uncertain is not None:
        places = [grid.place(row) for row in np.flatnonzero(is_unsure)[:1]]
        what = f"{grid.title(column)} leaves tags open"
        degrees[is_unsure] = counts_as_present(grid.source, what, places, uncertain)

    def cells(rows: np.ndarray) -> list[tuple[int, int]]:
        return [(row, tag) for row in np.flatnonzero(rows).tolist() for tag in table.tags[row]]

    # Where absence is written down, nobody has looked for a tag that has no row.
    is_partial = (degrees <= 0).any() and uncertain != "absent"
    return replace(
        table,
        tags=[tags if degree >= 0.5 else [] for tags, degree in zip(table.tags, degrees, strict=True)],
        denied=cells(degrees < 0.5),
        doubted=cells(np.isnan(degrees)),
        open_rows=set(range(len(degrees))) if is_partial else table.open_rows,
        can_be_edited=False,
        is_class=False,
    )


def _presence_column(table: TagColumns, others: list[int], uncertain: str | None) -> int | None:
    """By its name or its words. One that may say so in other words is refused."""
    grid = table.grid
    for column in others:
        if _PRESENCE.fullmatch(grid.names[column]):
            grid.refuse_unsaved([column])
            degrees = _degrees(grid, column)
            # A rating, such as 1 to 5 or "high", says how sure someone was of tags that are there.
            is_rating = np.isinf(degrees).any() and (np.isinf(degrees).mean() > 0.5 or 0 not in degrees)
            return None if is_rating else column
    if any(len(tags) > 1 for tags in table.tags):
        return None
    values = {k: {cell.strip().lower() for cell in grid.text(k)} - {""} for k in others}
    few = [k for k in others if 1 < len(values[k]) <= _FEW_VALUES]
    for column in few:
        if {_VERDICTS.get(word) for word in values[column]} >= {0, 1}:
            return column
    pairs = {(key, *tags) for key, tags in zip(table.keys, table.tags, strict=True) if tags}
    n_items = len(set(table.keys))
    # If every item has every tag, the tags alone say nothing.
    is_full = len(pairs) == n_items * len(table.names)
    # The yes and no beside a box's corners are about the box.
    has_boxes = sum(len(values[k]) > 2 and _holds_numbers(grid, k) for k in others) >= 4
    for column in few if uncertain != "present" and not has_boxes else ():
        varies = len(set(zip(table.keys, grid.text(column), strict=True))) > n_items
        is_yes_or_no = OTHER not in mark_codes(grid, column)
        if (varies and is_yes_or_no) or (is_full and 2 * len(values[column]) <= len(grid.lines)):
            raise grid.header_error(
                f"{grid.title(column)}, with {listed(sorted(values[column]))}, may say whether a row's tag "
                "holds; if so, call it 'present' and write yes and no; if every row holds, give "
                + option("uncertain", "present")
            )
    return None


def _degrees(grid: Grid, column: int) -> np.ndarray:
    """(n_rows,) up to 1 for present, NaN for no value, and infinity for anything else."""
    codes, cells = mark_codes(grid, column), [cell.strip().lower() for cell in grid.text(column)]
    degrees = np.where((codes == BLANK) | (codes == UNSURE), np.nan, codes)
    has_verdicts = not _VERDICTS.keys().isdisjoint(cells)
    for row in np.flatnonzero(codes == OTHER).tolist():
        number = number_in(cells[row])
        degrees[row] = (
            _VERDICTS.get(cells[row], np.nan) if has_verdicts else number if 0 < number < 1 else np.inf
        )
    return degrees
