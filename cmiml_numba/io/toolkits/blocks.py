"""The genome sets' blocks: a line ``>id``, and then that bag's instances, or in a second file its labels."""

from __future__ import annotations

import re
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.grid import Grid, listed
from cmiml_numba.data.frames.marks import read_marks
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.io.bag_labels import read_bag_labels
from cmiml_numba.io.toolkits.lines import cells_of, delimiter_of, first_lines, lines_of
from cmiml_numba.runtime.limits import check_dense_size
from cmiml_numba.runtime.messages import OptionError, option, text_of, value_error

_ID = re.compile(r'>([^\t;,]*)|">([^"]*)"')


def is_blocks(lines: list[str]) -> bool:
    return bool(lines and _ID.fullmatch(lines[0]))


def read_blocks(
    path: Path,
    labels: Path | None = None,
    *,
    labelled: bool = True,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    header: bool = False,
    uncertain: str | None = None,
    **options: Any,
) -> Dataset:
    """The labels are blocks too, or a table that ``options`` describe. No block has a ``header``."""
    has_table = labels is not None and not is_blocks(first_lines(labels, encoding))
    for name in options:
        if (
            name in ("feature_columns", "instance_label_column", "labels_sheet", "key_column")
            or not has_table
        ):
            raise OptionError(option(name) + " does not apply to blocks that start with '>'")
    sizes, grid = _blocks(path, encoding)
    bags = Bags.from_instances(
        grid.numbers(range(len(grid.columns)), decimal), offsets_of(list(sizes.values()))
    )
    ids = list(sizes)
    if labels is None or not labelled:
        return Dataset(bags, bag_ids=ids)
    if has_table:
        tags, groups, is_listed = read_bag_labels(
            labels, ids, encoding=encoding, uncertain=uncertain, **options
        )
        warn_of(labels, "bags with no row, whose tags are unknown", list(compress(ids, ~is_listed)))
        return Dataset(bags, tags, groups=groups)
    frame = _labels(labels, encoding, uncertain)
    if absent := [bag_id for bag_id in ids if bag_id not in frame.index]:
        raise ValueError(f"{labels} has no labels for the bags {listed(absent, 5)}")
    warn_of(labels, "labels with no bag", [bag_id for bag_id in frame.index if bag_id not in sizes])
    return Dataset(bags, frame.loc[ids])


def _labels(path: Path, encoding: str, uncertain: str | None) -> pd.DataFrame:
    try:
        sizes, grid = _blocks(path, encoding)
        for bag_id in (bag_id for bag_id, size in sizes.items() if size > 1):
            raise ValueError(f"{bag_id!r} has {sizes[bag_id]} rows, but its labels must be one")
    except ValueError as error:
        raise value_error(f"in the labels file {path}: " + text_of(error)) from error
    labels = read_marks(
        grid, range(grid.width), "the file of instances comes first", uncertain, is_tag_table=False
    )[0]
    return pd.DataFrame(labels, index=list(sizes)).add_prefix("label_")


def _blocks(path: Path, encoding: str) -> tuple[dict[str, int], Grid]:
    """Each block's number of rows, by id, and all the rows."""
    starts: dict[str, tuple[int, int]] = {}  # the line of each id, and the rows before it
    lines = []
    for number, text in lines_of(path, encoding):
        if not text.startswith((">", '">')):
            lines.append((number, text))
            continue
        bag_id = text.strip('"')[1:].strip()
        if not bag_id or bag_id in starts:
            cause = f"{bag_id[:60]!r} is repeated from line {starts[bag_id][0]}" if bag_id else "is missing"
            raise ValueError(f"line {number}: the bag id {cause}")
        starts[bag_id] = number, len(lines)
    counts = np.diff([*(first for _, first in starts.values()), len(lines)]).tolist()
    sizes = dict(zip(starts, counts, strict=True))
    for bag_id in (bag_id for bag_id, size in sizes.items() if not size):
        raise ValueError(f"line {starts[bag_id][0]}: the block {bag_id[:60]!r} has no rows")
    delimiter = delimiter_of(lines[0][1])
    width, rows = len(cells_of(lines[0], delimiter)), []
    check_dense_size(path, "the blocks", len(lines) * width)
    for line in lines:
        rows.append(cells_of(line, delimiter))
        if len(rows[-1]) != width:
            raise ValueError(f"line {line[0]}: {len(rows[-1])} values, but line {lines[0][0]} has {width}")
    columns = list(zip(*rows, strict=True))
    return sizes, Grid(str(path), None, columns, [number for number, _ in lines], delimiter=delimiter)
