"""From rows of instances to the parts of a Dataset, and from labelled bags to a DataFrame."""

from __future__ import annotations

import json
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.groups import groups_in
from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.list_cells import Listed
from cmiml_numba.data.frames.marks import check_uncertain, mark_codes, read_marks
from cmiml_numba.data.frames.roles import (
    BAG,
    FEATURE_MARK,
    INSTANCE_LABEL,
    LABEL_HINT,
    LABEL_MARK,
    Roles,
    find_roles,
    holds_words,
    is_marked,
)
from cmiml_numba.data.frames.rows import data_rows, summaries_start
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.tag_lists import listed_tags, mixed_tags
from cmiml_numba.data.frames.words import NO_VALUE, NOT_SURE, SPREADSHEET_ERROR, unpadded
from cmiml_numba.data.names import match_names, numbered_names
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.messages import listed, option, warn_of

if TYPE_CHECKING:
    import pandas as pd
# Unlike NA, nobody chooses these as a name.
_LOST_IDS = ("<NA>", "NaT", "\\N", "nan", "NaN", "NULL")


def grid_of(frame: pd.DataFrame) -> Grid:
    return data_rows(whole_grid_of(frame))


def whole_grid_of(frame: pd.DataFrame) -> Grid:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"a DataFrame is needed, not {type(frame).__name__}")
    if frame.empty:
        raise ValueError("the frame is empty")
    outer = _outer_index(frame.index)
    # A named index, as set_index and groupby leave it, is data.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    columns: list[Any] = []
    for _, values in frame.items():
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            columns.append(values.to_numpy())
        else:
            columns.append(
                ["" if gap else _text(cell) for cell, gap in zip(values, values.isna(), strict=True)]
            )
    header = [str(name) for name in frame.columns]
    if outer is None:
        return Grid("the frame", header, columns, frame.index, unit="row")
    return Grid("the frame", [*header, BAG], [*columns, outer], frame.index, unit="row", ends_with_index=True)


def _outer_index(index: pd.Index) -> list[str] | None:
    """What an unnamed index says of each row's group: the keys of ``pd.concat``, or words that repeat."""
    if index.names[0] is not None:
        return None
    if index.nlevels > 1:
        return ["/".join(map(str, levels[:-1])) for levels in index]
    return list(index) if index.inferred_type == "string" and not (index.is_unique or index.hasnans) else None


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    if not isinstance(cell, list | tuple | dict):
        return str(cell)
    if isinstance(cell, dict) or any(isinstance(item, list | tuple | dict | np.ndarray) for item in cell):
        return json.dumps(cell, default=_plain, skipkeys=True)
    tags = [_text(item) for item in cell if item is not None]
    return Listed(str(tags), tags)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)[:100]


def frame_of(
    bags: Bags,
    bag_ids: list[str],
    feature_names: list[str],
    labels: np.ndarray,
    label_names: list[str],
    instance_labels: np.ndarray | None,
) -> pd.DataFrame:
    """One row an instance. Names get a ``feature:`` or ``label:`` prefix only if they would be misread."""
    import pandas as pd

    if "" in bag_ids:
        raise ValueError("a table cannot hold an empty bag id")
    bag_index = bags.bag_index
    columns = [
        np.array(bag_ids, dtype=object)[bag_index],
        *bags.instances.T,
        *labels[bag_index].T,
    ]
    last = []
    if instance_labels is not None:
        if "" in label_names:
            raise ValueError("a table cannot hold instance labels when a label's name is empty")
        columns.append(np.array([*label_names, ""], dtype=object)[instance_labels])
        last = [INSTANCE_LABEL]
    frame = pd.DataFrame(dict(enumerate(columns)))
    frame.columns = [BAG, *feature_names, *label_names, *last]
    if not _reads_back(whole_grid_of(frame), bag_ids, feature_names, label_names):
        features = [FEATURE_MARK + name for name in feature_names]
        frame.columns = [BAG, *features, *(LABEL_MARK + name for name in label_names), *last]
    return frame


def _reads_back(grid: Grid, bag_ids: list[str], feature_names: list[str], label_names: list[str]) -> bool:
    names = grid.names
    if (
        is_marked(grid)
        or names != grid.header
        or len(set(names)) < len(names)
        or not all(name and np.isnan(number_in(name)) for name in names)
        or any(bag_id != bag_id.strip() for bag_id in bag_ids)
        or doubtful_ids(bag_ids)
        or summaries_start(grid) < len(grid.lines)
    ):
        return False
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            roles = find_roles(grid)
    except (ValueError, UserWarning):
        return False
    found = [[names[column] for column in columns] for columns in (roles.features, roles.labels)]
    return found == [feature_names, label_names]


def bag_ids_of(grid: Grid, column: int, warns: bool = True) -> tuple[list[str], np.ndarray]:
    """The ids as they first appear, and (n_rows,) the bag of each row."""
    grid.refuse_unsaved([column])
    cells, are_exact = list(grid.text(column)), is_marked(grid)
    if are_exact and grid.delimiter:
        cells = list(map(unpadded, cells))
    bag_ids: list[str] = []
    bag_of_key: dict[str, int] = {}
    bag_of_cell: dict[str, int] = {}
    for cell in dict.fromkeys(cells):
        key = cell if are_exact else id_key(cell)
        if not key or (not are_exact and SPREADSHEET_ERROR.fullmatch(key)):
            raise grid.cell_error(cells.index(cell), column, "but every row needs its bag id")
        bag_of_cell[cell] = bag_of_key.setdefault(key, len(bag_of_key))
        if len(bag_of_key) > len(bag_ids):
            bag_ids.append(cell if are_exact else cell.strip())
    if warns and not are_exact:
        what = "ids read as bags of their own, though they differ only in letter case or stand for no value"
        warn_of(grid.source, what, doubtful_ids(bag_ids))
    return bag_ids, np.array([bag_of_cell[cell] for cell in cells])


def doubtful_ids(bag_ids: Sequence[str]) -> list[str]:
    """Those that differ from another only in spelling, and those that a program wrote for a missing id."""
    folded = [id_key(bag_id).casefold() for bag_id in bag_ids]
    counts = Counter(folded)
    return [
        name
        for name, key in zip(bag_ids, folded, strict=True)
        if counts[key] > 1 or name in _LOST_IDS or SPREADSHEET_ERROR.fullmatch(name)
    ]


def gather(
    grid: Grid,
    roles: Roles,
    decimal: str | None = None,
    labelled: bool = True,
    tag_separator: str | None = None,
    uncertain: str | None = None,
) -> dict[str, Any]:
    """The arguments of ``Dataset``."""
    check_uncertain(uncertain)
    bag_ids, bag_of_row = bag_ids_of(grid, roles.bag)
    parts = gather_bags(grid, roles, bag_ids, bag_of_row, decimal)
    if not labelled:
        return parts
    given = None
    if roles.labels:
        table = tags_among_features(grid, roles, bag_ids, bag_of_row, tag_separator, uncertain)
        given = table.table_of(bag_of_row.tolist(), bag_ids)
    return parts | gather_labels(grid, roles, bag_of_row, given)


def gather_bags(
    grid: Grid, roles: Roles, bag_ids: list[str], bag_of_row: np.ndarray, decimal: str | None
) -> dict[str, Any]:
    order, offsets = np.argsort(bag_of_row, kind="stable"), offsets_of(np.bincount(bag_of_row))
    return {
        "feature_names": names_of(grid, roles.features, FEATURE_MARK),
        "bags": Bags.from_instances(grid.numbers(roles.features, decimal)[order], offsets),
        "bag_ids": bag_ids,
        "groups": groups_in(grid, roles.group, bag_of_row.tolist(), bag_ids),
    }


def gather_labels(grid: Grid, roles: Roles, bag_of_row: np.ndarray, given: TagTable | None) -> dict[str, Any]:
    parts: dict[str, Any] = {"labels": given}
    if roles.instance_label is not None:
        codes = _instance_labels(grid, roles.instance_label, [] if given is None else given.label_names)
        parts["instance_labels"] = codes[np.argsort(bag_of_row, kind="stable")]
    return parts


def tags_among_features(
    grid: Grid,
    roles: Roles,
    bag_ids: list[str],
    bag_of_row: np.ndarray,
    separator: str | None,
    uncertain: str | None,
) -> TagColumns:
    """The labels that a table of instances holds itself, on which the rows of a bag must agree."""
    keys, columns = [bag_ids[bag] for bag in bag_of_row.tolist()], roles.labels
    if len(columns) == 1 and holds_words(grid, columns[0]):
        return replace(listed_tags(grid, keys, columns, separator, uncertain), complete_rows=True)
    if uncertain is None and not roles.labels_were_named:
        _refuse_features(grid, columns)

    def of_marks(marked: list[int]) -> TagColumns:
        marks, open_cells = read_marks(grid, marked, LABEL_HINT, uncertain, is_tag_table=False)
        first = np.unique(bag_of_row, return_index=True)[1]
        for row, index in np.argwhere((marks == 1) != (marks == 1)[first[bag_of_row]])[:1]:
            raise grid.error(
                f"the rows of bag {keys[row]!r} disagree on label {grid.title(marked[index])} "
                f"(see {grid.place(first[bag_of_row[row]])}); if it is a feature, " + LABEL_HINT,
                row,
            )
        names = names_of(grid, marked, LABEL_MARK) or numbered_names(len(marked), "label_")
        return TagColumns.of_marks(grid, keys, names, marked, (marks, open_cells))

    has_words = roles.labels_were_named and any(holds_words(grid, column) for column in columns)
    mixed = mixed_tags(grid, keys, columns, separator, uncertain, of_marks) if has_words else None
    return mixed or of_marks(columns)


def _refuse_features(grid: Grid, columns: list[int]) -> None:
    """A column that was only guessed to be a label may be a feature with three values."""
    codes = np.column_stack([mark_codes(grid, column) for column in columns])
    for row, index in np.argwhere(min(codes == -1, codes == 0, key=np.count_nonzero))[:1]:
        advice = LABEL_HINT + ", and " + option("uncertain") + " how such cells count"
        raise grid.cell_error(row, columns[index], "but labels must be 0/1 or -1/+1, not both; " + advice)


def names_of(grid: Grid, columns: Sequence[int], mark: str) -> list[str] | None:
    if grid.header is None:
        return None
    if is_marked(grid):
        names = [grid.header[column].removeprefix(mark) for column in columns]
    else:
        names = [grid.names[column] for column in columns]
        if "" in names:
            raise grid.header_error(f"{grid.title(columns[names.index('')])} has no name")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise grid.header_error(f"{count} columns are named {name!r}")
    return names


def _instance_labels(grid: Grid, column: int, names: list[str]) -> np.ndarray:
    cells = list(map(unpadded, grid.text(column))) if grid.delimiter else grid.text(column)
    distinct = list(dict.fromkeys(cells))
    codes = dict(zip(distinct, match_names(distinct, names), strict=True))
    # A blank cell is an unknown label, unless its spaces are exactly a label's name.
    codes |= {cell: -1 for cell in distinct if not cell or (cell.isspace() and cell not in names)}
    # A number in a cell is a label index, unless some label is itself named by a number.
    indices = range(-1, len(names) if all(np.isnan(number_in(name)) for name in names) else 0)
    for cell in [cell for cell, code in codes.items() if code is None]:
        if NO_VALUE.fullmatch(cell.strip()) or NOT_SURE.fullmatch(cell.strip()):
            codes[cell] = -1
            continue
        if number_in(cell) not in indices:
            raise grid.cell_error(cells.index(cell), column, f"which is none of the labels {listed(names)}")
        codes[cell] = int(number_in(cell))
    return np.array([codes[cell] for cell in cells])
