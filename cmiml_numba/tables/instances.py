"""CSV, TSV, xlsx and Parquet tables with one row an instance."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.convert import bag_ids_of, gather_bags, gather_labels, tags_among_features
from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.ids import ID_NAME
from cmiml_numba.data.frames.roles import find_roles
from cmiml_numba.data.frames.words import padded
from cmiml_numba.runtime.memory import collector_paused
from cmiml_numba.runtime.messages import option
from cmiml_numba.tables.bag_labels import joined_tags, of_first_table, with_sheets, with_table_notes
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.edits import quoted
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.text_files import spreadsheet_encoding

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def read_table(
    path: str | os.PathLike[str], labels: str | os.PathLike[str] | None = None, **options: Any
) -> Dataset:
    """Read a table of a bag id, features and then 0/1 labels, with the options of ``read_dataset``."""
    settings = TableSettings.among(options)
    return instances_and_tags(Path(path), None if labels is None else Path(labels), settings)[0]


@collector_paused()
def instances_and_tags(
    path: Path, second: Path | None, settings: TableSettings, builds_labels: bool = True
) -> tuple[Dataset, TaggedRows | None]:
    """The data, and where their tags stand."""
    settings = with_sheets(path, second, settings)
    grid = read_grid(path, header=bool(settings.header), sheet=settings.sheet, encoding=settings.encoding)
    if grid.header_line is not None and not isinstance(settings.bag_column, str):
        _check_header(grid)
    first = of_first_table(grid, second, settings)
    named = (first.bag_column, first.label_columns, first.feature_columns, first.instance_label_column)
    is_joined = second is not None and settings.labelled
    find = partial(find_roles, grid, *named, labelled=settings.labelled, group_column=first.group_column)
    roles = find(labels_elsewhere=() if is_joined else None)
    bag_ids, bag_of_row = bag_ids_of(grid, roles.bag)
    table, bag_of_key = None, bag_of_row.tolist()
    if second is not None and is_joined:
        table, bag_of_key = joined_tags(second, grid, roles.bag, bag_ids, settings, "bag")
        roles = find(labels_elsewhere=set(table.names))
    parts = gather_bags(grid, roles, bag_ids, bag_of_row, settings.decimal)
    if table is None and settings.labelled and roles.labels:
        table = tags_among_features(
            grid, roles, bag_ids, bag_of_row, settings.tag_separator, settings.uncertain
        )
    if settings.labelled and builds_labels:
        parts |= gather_labels(
            grid, roles, bag_of_row, table.joined_table(bag_of_key, bag_ids) if table else None
        )
    data = Dataset(**parts, name=path.stem)
    return with_table_notes(data, (grid, bag_of_row.tolist()), (table, bag_of_key), settings, roles.features)


def _check_header(grid: Grid) -> None:
    """Refuse to lose a first instance by taking it for the header."""
    if any(map(ID_NAME.fullmatch, grid.names)):
        return
    named = np.isnan([number_in(name) for name in grid.names])
    textual = np.isnan([number_in(column[0]) for column in grid.columns])
    if (~named).sum() > (named & ~textual).sum() and not (named[-1] and not textual[-1]):
        raise grid.header_error(
            "this looks like data, not column names; give "
            + option("header", False)
            + ", or if they are names, the bag id's with "
            + option("bag_column")
        )


def write_table(data: Dataset, path: str | os.PathLike[str]) -> None:
    """Write ``data.to_frame()`` as UTF-8 .csv or .tsv, which ``read_table`` reads back with no options."""
    path = Path(path)
    delimiter = _DELIMITERS.get(path.suffix.lower())
    if delimiter is None:
        raise ValueError(f"{path}: tables are written as .csv or .tsv; xlsx and Parquet are read only")
    names = [*data.bag_ids, *data.feature_names, *data.label_names]
    for name in names:
        if re.search(r"[\0\ud800-\udfff]", name):
            raise ValueError(f"{path}: a table cannot hold the name {name[:60]!r}; write .npz instead")
    try:
        frame = data.to_frame()
    except ValueError as error:
        raise ValueError(f"{path}: {error}; write .npz instead") from error
    with path.open("w", encoding=spreadsheet_encoding(names), newline="") as file:
        file.write(delimiter.join(map(_cell, frame.columns)) + "\n")
        for row in frame.itertuples(index=False, name=None):
            file.write(delimiter.join(map(_cell, row)) + "\n")


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return quoted(value if re.fullmatch(r"-\d+", value) else padded(value))
    return "?" if value != value else repr(value)
