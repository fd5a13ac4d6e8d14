"""The text files of older toolkits: the genome sets' blocks, and MILL's sparse rows."""

import csv
import io
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.bags import LARGEST_FEATURE, Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.convert import gather
from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.marks import read_marks
from cmiml_numba.data.frames.roles import Roles
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import OptionError, listed, option, text_of, value_error, warn_of
from cmiml_numba.tables.bag_labels import read_bag_labels
from cmiml_numba.tables.text_files import read_text

_HEAD_CHARACTERS = 1 << 16
# A spreadsheet pads short rows and blank lines with these.
_PADDING = " \t\r\n,;\ufeff"
Line = tuple[int, str]
_ID = re.compile(r'>([^\t;,]*)|">([^"]*)"')
_PAIR = re.compile(r"([0-9]{1,12}):([^:]+)")
# Titles, and instances whose features are all 0, may come before the first pair.
_MOST_FIRST_LINES = 20
# What the options may say, as they would for the same rows in a dense table.
_LAYOUT: dict[str, list[Any]] = {"header": [False], "bag_column": [1], "label_columns": [2, [2], (2,)]}


def lines_of(path: Path, encoding: str) -> list[Line]:
    return list(_content(read_text(path, encoding)))


def first_lines(path: Path, encoding: str) -> list[str]:
    """Enough to tell the form by; the last may be cut short. The reader proper names any failure."""
    if not path.is_file():
        return []
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            return [line for _, line in _content(file.read(_HEAD_CHARACTERS))]
    except (LookupError, UnicodeError):
        return []


def _content(text: str) -> Iterator[Line]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        content = line.rstrip(_PADDING).lstrip(" \ufeff")
        if content and not content.startswith(("# ", "% ")):
            yield number, content


def delimiter_of(line: str) -> str:
    """A comma comes last, since it may be the decimal mark."""
    sign = next((sign for sign in "\t;" if sign in line), None)
    return sign or (" " if "," not in line or re.fullmatch(r"([^ ,]++(,\d++)?+( ++|$)){2,}+", line) else ",")


def cells_of(line: Line, delimiter: str) -> list[str]:
    number, text = line
    if '"' not in text:
        return text.split() if delimiter == " " else [cell.strip() for cell in text.split(delimiter)]
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"line {number}: a quote is misplaced, or a cell is too long ({error})") from error
    return [cell.strip() for cell in cells]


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
        table = read_bag_labels(labels, ids, encoding=encoding, uncertain=uncertain, **options)
        warn_of(labels, "bags with no row, whose tags are unknown", list(compress(ids, ~table.is_listed)))
        return table.given_to(Dataset(bags, table.tags))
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


def is_sparse(lines: list[str], options: dict[str, Any]) -> bool:
    """Whether a file starts so. A table may hold times or ratios, if the options give them another role."""
    if "feature_columns" in options or options.get("bag_column", 1) not in (0, 1):
        return False
    return _first_rows_delimiter(lines) is not None


def _first_rows_delimiter(lines: list[str]) -> str | None:
    """That of the first row with a label and a pair, unless a table's header or row comes before it."""
    for position, line in enumerate(lines[:_MOST_FIRST_LINES]):
        delimiter = _delimiter(line)
        with suppress(ValueError):
            rows = [_words((0, text), delimiter) for text in lines[: position + 1]]
            is_row = len(rows[-1]) > 3 and (rows[-1][2] == "?" or not np.isnan(number_in(rows[-1][2])))
            if is_row and all(len(words) < 4 or _PAIR.fullmatch(words[3]) for words in rows):
                return delimiter
    return None


def _delimiter(line: str) -> str:
    return delimiter_of(re.split(r"[ ,;\t][0-9]+:", line, maxsplit=1)[0])


def _words(line: Line, delimiter: str) -> list[str]:
    """The two names, the label and the pairs. Whatever parts the names, spaces may part the rest."""
    cells = cells_of(line, delimiter)
    return cells[:2] + " ".join(cells[2:]).split()


def read_sparse_rows(
    path: Path,
    *,
    labelled: bool = True,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    **options: Any,
) -> Dataset:
    for name, value in options.items():
        if value not in _LAYOUT.get(name, []):
            raise OptionError(
                option(name)
                + " does not apply to sparse rows, which are an instance's name, its bag, its label "
                "and then index:value pairs"
            )
    lines = lines_of(path, encoding)
    delimiter = _first_rows_delimiter([text for _, text in lines[:_MOST_FIRST_LINES]]) or _delimiter(
        lines[-1][1]
    )
    titles = [text for _, text in takewhile(lambda line: len(_words(line, delimiter)) < 3, lines[:-1])]
    warn_of(path, "lines above the first row are skipped", titles)
    lines = lines[len(titles) :]
    starts, indices, values, counts = [], array("q"), array("d"), []
    for line in lines:
        cells = _words(line, delimiter)
        if len(cells) < 3:
            raise ValueError(
                f"line {line[0]}: a sparse row starts with an instance's name, its bag and its label"
            )
        pairs = _pairs(line, cells[3:], decimal)
        starts.append(cells[:3])
        indices.extend(pairs)
        values.extend(pairs.values())
        counts.append(len(pairs))
    width = max(indices, default=1)
    check_dense_size(path, "the sparse rows", len(lines) * width)
    # The rules of tables group the rows and read the labels. A row's number stands in for its features.
    columns = [*zip(*starts, strict=True), np.arange(len(lines))]
    grid = Grid(str(path), None, columns, [number for number, _ in lines])
    parts = gather(grid, Roles(1, [3], [2], None), labelled=labelled)
    place_of_row = np.argsort(parts["bags"].instances[:, 0])
    instances = np.zeros((len(lines), width))
    instances[np.repeat(place_of_row, counts), np.asarray(indices) - 1] = values
    parts["bags"] = Bags.from_instances(instances, parts["bags"].offsets)
    return Dataset(**parts)


def _pairs(line: Line, words: list[str], decimal: str | None) -> dict[int, float]:
    pairs: dict[int, float] = {}
    for word in words:
        match = _PAIR.fullmatch(word)
        value = number_in(match[2], decimal or ".") if match else np.nan
        if not match or not abs(value) <= LARGEST_FEATURE:
            cause = f"line {line[0]}: {word[:40]!r} is not an index and a finite number, as in 3:1.5"
            if "," in word:
                raise OptionError(f"{cause}; for decimal commas, give " + option("decimal", ","))
            raise ValueError(cause)
        index = int(match[1])
        if index == 0 or index in pairs:
            cause = "is repeated" if index else "is too small: they count from 1"
            raise ValueError(f"line {line[0]}: the index {index} {cause}")
        pairs[index] = value
    return pairs
