"""The cells of a sheet of an xlsx workbook."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from defusedxml.ElementTree import iterparse

from cmiml_numba.data.frames.grid import Unsaved
from cmiml_numba.runtime.extras import needing
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import OptionError, listed, option
from cmiml_numba.tables.text_files import as_damage

Rows = list[tuple[int, list[str]]]  # each with its line number
Area = tuple[int, int, int, int]  # first column, first row, last column and last row, all from 1

_KIND = "xlsx workbook"
# How a workbook spells control characters and "_". Other such text, as in tile_x1024_y0, is only text.
_ESCAPED = re.compile(r"_x(000[9AD]|005F)_", re.IGNORECASE)
_FORMULA_OR_MERGE = re.compile(rb"<(\w+:)?(f|mergeCell)[\s>/]")


@dataclass
class Sheet:
    title: str | None
    rows: Rows
    merged: list[Area]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def read_sheet(path: Path, sheet: str | int | None) -> Sheet:
    with needing("formats", f"{path}: xlsx files"):
        import openpyxl
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; only values are read here.
        warnings.simplefilter("ignore")
        with as_damage(path, _KIND), zipfile.ZipFile(file) as archive:
            n_bytes = sum(member.file_size for member in archive.infolist())
        check_dense_size(path, "the unpacked workbook", n_bytes // 8)
        with as_damage(path, _KIND):
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for page in pages:
                page.reset_dimensions()  # some programs state them wrongly
            used = [page for page in pages if page.sheet_state == "visible" and any(map(any, page.values))]
        chosen = used if sheet is None else [p for k, p in enumerate(pages) if sheet in (k, p.title)]
        if len(chosen) != 1 and (used or sheet is not None):
            raise OptionError(
                f"{path}: choose one of the sheets {listed([p.title for p in pages])} with "
                + option("sheet")
                + ", or with "
                + option("labels_sheet")
                + " for the labels of another workbook"
            )
        if not chosen:
            return Sheet(None, [], [])
        with as_damage(path, _KIND), zipfile.ZipFile(file) as archive:
            # In its quick mode, openpyxl shows neither these nor, but for this name, where to find them.
            unsaved, merged = _formulas_and_merges(archive.read(chosen[0]._worksheet_path))
        return Sheet(chosen[0].title, _rows(path, chosen[0], unsaved), merged)


def fill_merged(path: Path, rows: Rows, merged: list[Area], width: int) -> None:
    """Give each cell of these rows the value that it shows, which is kept in its area's first cell."""
    lines, room = [line for line, _ in rows], width * len(rows)
    for left, top, right, bottom in merged:
        covered, right = rows[bisect_left(lines, top) : bisect_right(lines, bottom)], min(right, width)
        if covered and covered[0][0] == top and left <= min(right, len(covered[0][1])):
            room -= len(covered) * (right - left + 1)
            if room < 0:
                raise ValueError(f"{path}: this is damaged, as its merged cells overlap")
            value = covered[0][1][left - 1]
            for _, cells in covered:
                cells += [""] * (right - len(cells))
                cells[left - 1 : right] = [value] * (right - left + 1)


def _rows(path: Path, page: Any, unsaved: dict[int, dict[int, Unsaved]]) -> Rows:
    rows: Rows = []
    n_cells, values = 0, enumerate(page.values, 1)
    while True:
        with as_damage(path, _KIND):
            batch = list(islice(values, 256))
        if not batch:
            return rows
        n_cells += sum(len(row) + 1 for _, row in batch)
        check_dense_size(path, "the sheet", n_cells)
        for line, row in batch:
            formulas = unsaved.get(line, {})
            cells = [formulas.get(k, "") if value is None else _text(value) for k, value in enumerate(row, 1)]
            if any(map(str.strip, cells)):
                rows.append((line, cells))


def _text(value: Any) -> str:
    if isinstance(value, str) and "_x" in value:
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    return str(value)


def _formulas_and_merges(xml: bytes) -> tuple[dict[int, dict[int, Unsaved]], list[Area]]:
    """By row and column the formulas that have no saved value, and the merged areas."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    unsaved: dict[int, dict[int, Unsaved]] = {}
    merged: list[Area] = []
    for _, element in iterparse(io.BytesIO(xml)) if _FORMULA_OR_MERGE.search(xml) else ():
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            left, top, right, bottom = map(int, range_boundaries(element.get("ref")))
            merged.append((left, top, right, bottom))
        elif tag == "row":
            for cell in element:
                formula = cell.findtext("{*}f")
                # A formula that gives empty text has the type "str".
                is_saved = cell.findtext("{*}v") or (cell.get("t") == "str" and cell.find("{*}v") is not None)
                if formula is not None and not is_saved:
                    row, column = coordinate_to_tuple(cell.get("r"))
                    unsaved.setdefault(row, {})[column] = Unsaved(f"={formula}")
            element.clear()
    return unsaved, merged
