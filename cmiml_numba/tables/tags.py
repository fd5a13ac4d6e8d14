"""Tag tables: 0/1 columns, a list of tags in one cell, or one row for each item and tag."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cmiml_numba.data.frames.gather import names_of
from cmiml_numba.data.frames.grid import BLANK, OTHER, Column, Columns, Grid, number_in, plain_name
from cmiml_numba.data.frames.ids import ID_NAME, find_group_column, is_counter, is_named_as_id
from cmiml_numba.data.frames.marks import UNSURE, check_uncertain, counts_as_present, mark_codes, read_marks
from cmiml_numba.data.frames.tag_columns import CLASS_MARK, TagColumns
from cmiml_numba.data.frames.tag_lists import listed_tags, mixed_tags
from cmiml_numba.data.frames.words import TAG_NAME
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.tables import label_studio
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.json_tags import coco_tags, read_json
from cmiml_numba.tables.keys import bags_of_keys, file_suffixes, find_key_column, id_test
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.voc import is_voc, voc_tags
from cmiml_numba.tables.workbooks import is_workbook

_PRESENCE = re.compile(r"confidence|conf|presence|(is[ _-]?)?present", re.IGNORECASE)


def read_tags(
    path: Path,
    is_item: Callable[[str], bool],
    *,
    bag_column: Column | None = None,
    label_columns: Columns | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    encoding: str,
    uncertain: str | None = None,
    key_name: str = "",
    keyword: str = "bag_column",
    group_column: Column | None = None,
    is_group: Callable[[str], bool] | None = None,
) -> TagColumns:
    """Read a file of tags. ``is_item`` says whether a cell is a known id, which finds the column of ids.

    ``key_name`` is what the data call their ids, and ``keyword`` is the option that gave ``bag_column``.
    If no cell is an item's id, the rows may be about groups of items, whose ids ``is_group`` knows.
    """
    check_uncertain(uncertain)
    given = {"sheet": sheet, keyword: bag_column, "label_columns": label_columns, "tag_separator": separator}
    given["group_column"] = group_column
    if is_voc(path):
        _refuse_options(path, "VOC's files", given)
        return voc_tags(path, is_item, uncertain, encoding)
    if path.suffix.lower() == ".json":
        _refuse_options(path, "JSON files", {"sheet": sheet})
        if isinstance(content := read_json(path, encoding), dict):
            _refuse_options(path, "COCO files", given)
            return coco_tags(path, content, uncertain)
        grid, controls = label_studio.export_grid(path, content)
        label_columns = controls if label_columns is None else label_columns
    else:
        grid = read_grid(path, header=True, sheet=sheet, encoding=encoding)
    if label_columns is None and {"imageid", "labelname"} <= set(grid.plain_names):  # Open Images
        label_columns = [grid.plain_names.index("labelname")]
    chosen = None if label_columns is None else grid.find("label_columns", label_columns)
    free = [k for k in range(grid.width) if k not in (chosen or [])]
    if is_export := label_studio.is_export(grid):
        grid = label_studio.annotated_rows(grid)
        free = [k for k in free if grid.plain_names[k] not in label_studio.BOOKKEEPING]
    if bag_column is not None:
        key = grid.find_one(keyword, bag_column)
    else:
        places = [*free, *range(grid.width, len(grid.columns))]
        if not places:
            raise grid.header_error("no column is left for the ids; say which it is with " + option(keyword))
        if is_group and not any(is_item(cell.strip()) for k in places for cell in grid.text(k) if cell):
            is_item = is_group
        key = find_key_column(grid, places, is_item, keyword, key_name)
    if not is_export and _starts_with_data(grid, key, is_item):
        grid = _without_header(grid)
    grid.refuse_unsaved([key])
    keys = [cell.strip() for cell in grid.text(key)]
    if "" in keys:
        raise grid.cell_error(keys.index(""), key, "but every row must say what it tags")
    group = find_group_column(grid, [k for k in free if k != key], group_column)
    free = [k for k in free if k not in (key, group)]
    columns = [k for k in free if not _is_padding(grid, k, key)] if chosen is None else chosen
    if not columns:
        raise grid.error("there is no column of tags; separate columns with commas, semicolons or tabs")
    if is_export and separator is None:
        grid = label_studio.with_whole_choices(grid, columns)
    table = tags_in(grid, keys, columns, separator, were_chosen=chosen is not None, uncertain=uncertain)
    table = replace(table, key_column=key, group_column=group)
    if is_export:
        return label_studio.settled(table, uncertain)
    others = [k for k in free if k not in columns]
    return with_presence(table, others, uncertain) if table.is_listed else table


def joined_tags(
    second: Path,
    grid: Grid,
    column: int,
    bags: tuple[list[str], np.ndarray],
    settings: TableSettings,
    unit: str,
) -> tuple[TagColumns, list[int | None]]:
    """The tags in ``second``, and the bag of each of its rows. ``bags`` is ``bag_ids_of(grid, column)``."""
    # Any table may have a column "id", so that name alone ties nothing together.
    name = "" if settings.bag_column is None and grid.names[column].lower() == "id" else grid.names[column]
    table = read_tags(
        second,
        id_test(bags[0]),
        bag_column=settings.key_column,
        label_columns=settings.label_columns,
        separator=settings.tag_separator,
        sheet=settings.labels_sheet,
        encoding=settings.encoding,
        uncertain=settings.uncertain,
        key_name=name,
        keyword="key_column",
        group_column=None if has_group_column(grid, settings) else settings.group_column,
    )
    position = {bag_id.strip(): bag for bag, bag_id in enumerate(bags[0])}
    bag_of_key = bags_of_keys(second, table.keys, position)
    absent = [bags[0][bag] for bag in sorted(set(range(len(bags[0]))).difference(bag_of_key))]
    if len(absent) == len(bags[0]):
        raise grid.error(f"{second} has no row for bag {listed(absent, 5)}", 0)
    warn_of(second, f"{unit}s with no row, whose tags are unknown", absent)
    strays = {key: True for key, bag in zip(table.keys, bag_of_key, strict=True) if bag is None}
    warn_of(second, f"rows with no {unit}", list(strays))
    return table, bag_of_key


def has_group_column(grid: Grid, settings: TableSettings) -> bool:
    """Whether the data's own table has the column of groups that the user named. A second table may too."""
    return isinstance(settings.group_column, str) and plain_name(settings.group_column) in grid.plain_names


def tags_in(
    grid: Grid,
    keys: list[str],
    columns: list[int],
    separator: str | None,
    *,
    were_chosen: bool,
    uncertain: str | None = None,
) -> TagColumns:
    """The tags in these columns, which are 0/1 or list names. ``were_chosen``: the user named the columns."""
    grid.refuse_unsaved(columns)
    of_marks = partial(_marked_tags, grid, keys, uncertain)
    may_mix = were_chosen or any(grid.names[column].startswith(CLASS_MARK) for column in columns)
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
    if n_flags == 0 and n_other > 0:
        titles = listed([grid.names[column] for column in columns])
        raise grid.header_error(
            "say with " + option("label_columns") + f" which of the columns {titles} hold tags"
        )
    return of_marks(columns)


def _marked_tags(grid: Grid, keys: list[str], uncertain: str | None, columns: list[int]) -> TagColumns:
    hint = option("label_columns") + " says which columns are tags"
    read = read_marks(grid, columns, hint, uncertain, is_tag_table=True)
    header = names_of(grid, columns, "")
    if header is None:
        raise grid.error("0/1 columns need a header that names the tags", 0)
    return TagColumns.of_marks(grid, keys, header, columns, read)


def sheets_of(
    path: Path, second: Path | None, sheet: str | int | None, labels_sheet: str | int | None
) -> tuple[str | int | None, str | int | None]:
    """The sheets of a table and of its tags. ``sheet`` is the tags' if only they are a workbook."""
    if labels_sheet is not None and second is None:
        raise OptionError(
            f"{path}: "
            + option("labels_sheet")
            + " needs "
            + option("labels")
            + ", which may be this same file"
        )
    if second is not None and is_workbook(second) and not is_workbook(path):
        return None, sheet if labels_sheet is None else labels_sheet
    return sheet, labels_sheet


def with_sheets(path: Path, second: Path | None, settings: TableSettings) -> TableSettings:
    """The settings for a table and a second one, with each workbook's sheet in its own field."""
    if settings.key_column is not None and second is None:
        raise OptionError(f"{path}: " + option("key_column") + " needs " + option("labels"))
    sheet, labels_sheet = sheets_of(path, second, settings.sheet, settings.labels_sheet)
    return replace(settings, sheet=sheet, labels_sheet=labels_sheet)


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
