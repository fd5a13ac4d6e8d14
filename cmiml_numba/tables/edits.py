"""A copy of a CSV, TSV or xlsx file in which some cells and rows differ, and all else stays."""

import codecs
import gc
import io
import re
import sys
import warnings
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.words import padded
from cmiml_numba.runtime.messages import warn_of
from cmiml_numba.tables.text_files import read_text

Cells = dict[int, str]  # new text by column of the grid


@dataclass
class Edits:
    """All by row of the grid."""

    changed: dict[int, Cells] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)
    # Each new row is a copy of the row that it follows, but for these cells.
    added: dict[int, list[Cells]] = field(default_factory=dict)
    are_marks: bool = False  # whether the new cells are marks such as 1 and -1, or else names

    def rows(self) -> list[int]:
        return sorted({*self.changed, *self.dropped, *self.added})


def quoted(text: str, always: bool = False, signs: str = ",;\t") -> str:
    """A cell of a CSV file. Quoting every likely delimiter leaves a reader in no doubt of the real one."""
    is_plain = not (always or text.startswith(" ") or set(text) & {*signs, *'"\r\n'})
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def write_text_copy(grid: Grid, edits: Edits, out: Path, encoding: str) -> None:
    """Only the edited cells are written anew, so the others keep their quotes, spaces and line ends."""
    source, delimiter = Path(grid.source), grid.delimiter or ","
    text = read_text(source, encoding)
    starts = [0, *accumulate(map(len, io.StringIO(text, newline="")))]
    first_end = re.search(r"\r\n|\r|\n", text)
    pieces, done = [], 0
    for row in edits.rows():
        start = starts[grid.lines[row] - 1]
        cells, end = _raw_record(text, start, delimiter)
        versions = [] if row in edits.dropped else [edits.changed.get(row, {})]
        records = [_record(cells, new, grid, edits.are_marks) for new in versions + edits.added.get(row, [])]
        between = end or (first_end[0] if first_end else "\n")
        pieces += [text[done:start], between.join(records) + end if records else ""]
        done = start + len(delimiter.join(cells)) + len(end)
    # This codec reads a file without a byte order mark, but would write one.
    if codecs.lookup(encoding).name == "utf-8-sig":
        encoding = "utf-8"
    mark = "\ufeff" * source.read_bytes().decode(encoding).startswith("\ufeff")
    out.write_bytes("".join([mark, *pieces, text[done:]]).encode(encoding))


def _raw_record(text: str, start: int, delimiter: str) -> tuple[list[str], str]:
    """The cells from ``start`` as they are spelt, which the csv module does not tell, and their line end."""
    sign = re.escape(delimiter)
    cell = re.compile(rf'( *(?:"(?:[^"]|"")*+"|[^{sign}\r\n]*))({sign}|\r\n|\r|\n|)')
    cells = []
    while (match := cell.match(text, start)) is not None:
        cells.append(match[1])
        if match[2] != delimiter:
            return cells, match[2]
        start = match.end()
    raise AssertionError("the pattern matches the empty string")


def _record(cells: list[str], new: Cells, grid: Grid, are_marks: bool) -> str:
    delimiter, cells = grid.delimiter or ",", list(cells)
    for column, text in new.items():
        position = grid.margin + column
        cells += [""] * (position + 1 - len(cells))
        old = cells[position].lstrip(" ")
        indent = cells[position].removesuffix(old) if text else ""
        # Where spaces delimit, an empty cell is seen only in quotes.
        always = old.startswith('"') if text else delimiter == " "
        cells[position] = indent + quoted(text if are_marks else padded(text), always, delimiter)
    return delimiter.join(cells)


def write_workbook_copy(grid: Grid, edits: Edits, out: Path, read_columns: Collection[int]) -> None:
    """openpyxl saves a formula without its value.

    Those in ``read_columns`` become values, and others are refused.
    """
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of extensions that openpyxl drops
        book = openpyxl.load_workbook(grid.source, rich_text=True)
    sheet = book[grid.sheet]
    _unmerge(sheet, grid.lines[0], grid.lines[-1])
    frozen, lines = [], [grid.header_line if grid.header else None, *grid.lines]
    for column in read_columns:
        for line, text in zip(lines, [grid.names[column], *grid.text(column)], strict=True):
            if line and (cell := sheet.cell(line, grid.margin + column + 1)).data_type == "f":
                _put(cell, text, is_mark=edits.are_marks and text in ("-1", "0", "1", "True", "False"))
                frozen.append(cell.coordinate)
    _refuse_formulas(book, grid.source)
    warn_of(grid.source, "formulas that are copied as their values", frozen)
    for row, cells in edits.changed.items():
        for column, text in cells.items():
            _put(sheet.cell(grid.lines[row], grid.margin + column + 1), text, edits.are_marks)
    if edits.added or edits.dropped:
        _add_and_drop_rows(sheet, grid, edits)
    out.write_bytes(_saved(book))


def _refuse_formulas(book: Any, source: str) -> None:
    cells = (cell for sheet in book.worksheets for cell in sheet._cells.values() if cell.data_type == "f")
    if (cell := next(cells, None)) is not None:
        raise ValueError(
            f"{source}: a copy would lose the values of its formulas, as in "
            f"{cell.parent.title}!{cell.coordinate}; "
            "name a .csv file as the output, which gets the corrected tags as a plain table"
        )


def _saved(book: Any) -> bytes:
    """openpyxl drafts each sheet on disk.

    If that fails, what it leaves open fails again when it is collected.
    """
    buffer = io.BytesIO()
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        try:
            book.save(buffer)
            return buffer.getvalue()
        except OSError as error:
            failure = OSError(error.errno, error.strerror)
        gc.collect()
        raise failure
    finally:
        sys.unraisablehook = hook


def _unmerge(sheet: Any, first: int, last: int) -> None:
    """A merged cell cannot change for one row alone, so each row gets the value that it showed."""
    for area in [area for area in sheet.merged_cells.ranges if first <= area.min_row <= last]:
        shown = sheet.cell(area.min_row, area.min_col)
        sheet.unmerge_cells(area.coord)
        for row, column in area.cells:
            sheet.cell(row, column, shown.value).data_type = shown.data_type


def _put(cell: Any, text: str, is_mark: bool) -> None:
    """A mark is stored as a number or a boolean, unless the cell held it as text. A name is always text."""
    number = number_in(text)
    if is_mark and cell.data_type != "s" and (number == number or text in ("True", "False")):
        cell.value = int(number) if number == number else text == "True"
    else:
        cell.value = text or None
        cell.data_type = "s" if text else "n"


def _add_and_drop_rows(sheet: Any, grid: Grid, edits: Edits) -> None:
    from openpyxl.worksheet.cell_range import CellRange

    dropped = {grid.lines[row] for row in edits.dropped}
    added = {grid.lines[row]: versions for row, versions in edits.added.items()}
    first, last = min(dropped | set(added)), sheet.max_row
    # openpyxl's insert_rows moves all later rows each time, so lay them out again in one pass.
    old_rows = [list(cells) for cells in sheet.iter_rows(min_row=first)]
    sheet.delete_rows(first, last - first + 1)
    end = first - 1
    for line, old_cells in enumerate(old_rows, first):
        unchanged: list[Cells] = [] if line in dropped else [{}]
        for new in unchanged + added.get(line, []):
            end += 1
            for old in old_cells:
                cell = sheet.cell(end, old.column, old.value)
                cell.data_type, cell._style, cell.comment = old.data_type, copy(old._style), old.comment
                if old.hyperlink:
                    cell.hyperlink = copy(old.hyperlink)
            for column, text in new.items():
                cell = sheet.cell(end, grid.margin + column + 1)
                cell.comment = cell.hyperlink = None
                _put(cell, text, is_mark=False)
    # A filter or a formatted table that reached the last row still does.
    tables = list(sheet.tables.values())
    for area in [sheet.auto_filter, *tables, *(table.autoFilter for table in tables)]:
        if area is not None and area.ref and (span := CellRange(area.ref)).max_row >= grid.lines[-1]:
            span.expand(down=end - last)
            area.ref = span.coord
