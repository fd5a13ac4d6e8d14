"""The cells of a CSV, TSV, xlsx or Parquet file, without the titles and blank rows around them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path

from cmiml_numba.data.frames.grid import Grid
from cmiml_numba.data.frames.ids import ID_NAME
from cmiml_numba.data.frames.rows import data_rows
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import OptionError, option
from cmiml_numba.tables.records import is_json, is_parquet, json_grid, parquet_grid
from cmiml_numba.tables.text_files import ENCODING_ADVICE, read_text
from cmiml_numba.tables.workbooks import Rows, Sheet, fill_merged, is_workbook, read_sheet

_AS_A_TABLE = "give a CSV table with the columns id, text and tags, or a folder with one file a document"


def read_grid(
    path: Path, *, header: bool, sheet: str | int | None, encoding: str, lone: re.Pattern[str] | None = None
) -> Grid:
    """``lone`` fits the name of a column that may be the table's only one."""
    if is_workbook(path):
        return data_rows(_grid(path, read_sheet(path, sheet), header, None))
    if sheet is not None:
        raise OptionError(f"{path}: " + option("sheet") + " applies to xlsx files only")
    if is_json(path):
        return json_grid(path, encoding)
    if is_parquet(path):
        if not header:
            raise OptionError(f"{path}: " + option("header", False) + " does not apply to Parquet files")
        return data_rows(parquet_grid(path))
    rows, delimiter = _text_rows(path, encoding, lone)
    return data_rows(_grid(path, Sheet(None, rows, []), header, delimiter))


def _grid(path: Path, sheet: Sheet, header: bool, delimiter: str | None) -> Grid:
    rows, unit = sheet.rows, "row" if delimiter is None else "line"
    label_count = None
    if rows and re.fullmatch(r"[0-9]{1,9}", rows[0][1][0].strip()) and _filled(rows[0][1]) == 1:
        label_count = int(rows.pop(0)[1][0])
    if header and rows:
        rows = rows[_header_position(rows) :]
    if len(rows) <= header:
        raise ValueError(f"{path}: there are no rows of data")
    top, width = rows[0][0], len(rows[0][1])
    needed = _extent(rows[0][1])
    for line, cells in rows:
        # A spreadsheet omits empty cells at a row's end, and so do people listing a photo with no tags.
        cut_short = len(cells) < needed and delimiter is not None and needed > 2
        if cut_short or (delimiter is not None and _filled(cells[width:])):
            if delimiter == " " and sum(map(str.isalpha, cells)) > max(3, len(cells) / 2):
                raise ValueError(
                    f"{path}: no reader fits lines of words, such as {unit} {line}; {_AS_A_TABLE}"
                )
            short = header and all(len(cells) == width + 1 for _, cells in rows[1:])
            hint = "; if the first are R's row names, write the file with row.names=FALSE" * short
            raise ValueError(f"{path}, {unit} {line}: {len(cells)} cells, but {unit} {top} has {width}{hint}")
    width = max(_extent(cells) for _, cells in rows)
    check_dense_size(path, "the table", width * len(rows))
    fill_merged(path, rows[header:], sheet.merged, width)
    columns = list(zip(*(cells[:width] + [""] * (width - len(cells)) for _, cells in rows), strict=True))
    margin = next(k for k, column in enumerate(columns) if "".join(column).strip())
    columns = columns[margin:]
    return Grid(
        str(path),
        [column[0] for column in columns] if header else None,
        [column[header:] for column in columns],
        [line for line, _ in rows[header:]],
        unit,
        top if header else None,
        delimiter,
        label_count,
        margin,
        sheet.title,
    )


@contextmanager
def _long_cells() -> Iterator[None]:
    """Let a cell hold a whole book. The csv module's limit is global, so restore it."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _extent(cells: list[str]) -> int:
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1].strip()), 0)


def _header_position(rows: Rows) -> int:
    """Titles are narrower than the table, or stand above a row that starts with a usual name for ids."""
    top = [cells for _, cells in rows[:50]]
    n_comments = len(list(takewhile(lambda cells: cells[0].startswith("#"), top)))
    # One such row may be the header itself, and so may the last of several if it alone is as wide.
    if 1 < n_comments < len(top) and _filled(top[n_comments - 2]) == _filled(top[n_comments]):
        return n_comments
    for position, cells in enumerate(top[:6]):
        if _filled(cells) > 1 and ID_NAME.fullmatch(next(cell.strip() for cell in cells if cell.strip())):
            return position
    counts = sorted(map(_filled, top))
    usual = counts[len(counts) // 2]
    least = min(counts[-1], max(2, usual // 2 + 1))
    width = max(map(_extent, top))

    def follows_index(cells: list[str]) -> bool:
        """pandas leaves the first cells empty, above an index that has no names."""
        return _extent(cells) == width and 1 < _filled(cells) == _filled(
            cells[width - _filled(cells) : width]
        )

    return next(k for k, cells in enumerate(top) if _filled(cells) >= least or follows_index(cells))


def _text_rows(path: Path, encoding: str, lone: re.Pattern[str] | None) -> tuple[Rows, str]:
    text = read_text(path, encoding)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise OptionError(
            f"{path}, line {line}: a NUL character, so it is damaged or not {encoding}; " + ENCODING_ADVICE
        )
    if lone and _has_one_column(text, lone):
        delimiter = "\0"  # No line has it, so the commas and semicolons of prose split nothing.
    else:
        delimiter = _delimiter(text, spaces=path.suffix.lower() in (".txt", ".data"))
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        with _long_cells():
            for cells in reader:
                if any(map(str.strip, cells)):
                    rows.append((line, cells))
                line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quote is misplaced or never closed ({error})") from error
    return rows, delimiter


def _has_one_column(text: str, name: re.Pattern[str]) -> bool:
    """Whether the first line is just this name, and not a title above a wider header that has it too."""
    lines = [match[0] for match in islice(re.finditer(r"[^\r\n]+", text), 6)]
    first, *rest = [[cell.strip(' "') for cell in re.split("[,;\t]", line)] for line in lines] or [[""]]
    is_title = any(len(cells) > 1 and any(map(name.fullmatch, cells)) for cells in rest)
    return len(first) == 1 and bool(name.fullmatch(first[0])) and not is_title


def _delimiter(text: str, spaces: bool) -> str:
    """The sign that splits the most lines alike. A comma loses ties, since it also occurs within cells."""
    unquoted = re.sub(r'"[^"]*"', "_", text)
    lines = [match[0].strip(" ") for match in islice(re.finditer(r"[^\r\n]+", unquoted), 200)]

    def lines_split_alike(sign: str) -> tuple[bool, int]:
        counts = Counter(line.count(sign) if sign != " " else len(line.split()) - 1 for line in lines)
        # A header that starts with a usual name for ids settles it, however ragged the rows are.
        named = any(sign in line and ID_NAME.fullmatch(line.partition(sign)[0]) for line in lines[:1])
        return named and sign != " ", max((n for count, n in counts.items() if count > 0), default=0)

    best = max("\t;, " if spaces else "\t;,", key=lines_split_alike)
    # Any other sign must be in the header, and as often in every line.
    for sign in sorted(set(re.findall(r"[|^~¦:\x01\x1f]", "".join(lines[:1])))):
        if lines_split_alike(sign)[1] == len(lines) > lines_split_alike(best)[1]:
            return sign
    return best if lines_split_alike(best)[1] else ","
