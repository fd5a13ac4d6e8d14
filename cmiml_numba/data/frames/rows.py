"""The rows of a table that are no data: more of the header, and last rows that sum up the others."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid, Unsaved, number_in
from cmiml_numba.data.frames.roles import is_marked
from cmiml_numba.data.frames.words import SPREADSHEET_ERROR, says_unknown
from cmiml_numba.runtime.messages import warn_of

_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?totals?|sum|mean|average|avg|median|count|min|max|std|all"
    r"|summe|gesamt(ergebnis)?|ergebnis|mittelwert|somme|moyenne|totale|totaal|suma|promedio|合计|合計|итого",
    re.IGNORECASE,
)
_ALSO_A_NAME = re.compile(r" (min|max|count)$", re.IGNORECASE)
_BRACKETED = re.compile(r"\(.*\)|\[.*\]|\{.*\}|<.*>")
_MOST_ROWS, _MOST_HEADINGS, _SAMPLE = 8, 4, 200


def data_rows(grid: Grid) -> Grid:
    """The table without the rows that are no data. A warning names them."""
    if grid.header and grid.width > 1 and not is_marked(grid):
        firsts = (row for row, cell in enumerate(grid.text(0)) if cell.strip() == grid.names[0])
        repeats = [row for row in firsts if _cells(grid, row) == grid.names]
        n_doubted = min(_MOST_HEADINGS, len(grid.lines) - 3, len(grid.lines) // 2)
        top = grid.with_rows(range(len(grid.lines))[:_SAMPLE])
        sample = [row for row in range(len(top.lines)) if row >= n_doubted and row not in repeats]
        headings = takewhile(lambda row: _describes_columns(top, row, sample), range(n_doubted))
        dropped = dict.fromkeys([*headings, *repeats])
        if 0 < len(dropped) < len(grid.lines):
            what = "rows left out, as they repeat the header or describe the columns"
            warn_of(grid.source, what, list(map(grid.place, dropped)))
            grid = grid.with_rows([row for row in range(len(grid.lines)) if row not in dropped])
    return _without_summaries(grid)


def _describes_columns(top: Grid, row: int, sample: list[int]) -> bool:
    """Whether a row, as one of units or questions does, fits none of the columns and breaks with several.

    ``sample`` has some rows of data. Blanks count once in all, since data have them too.
    """
    n_breaks, has_gap = 0, False
    for column, cell in enumerate(_cells(top, row)):
        others = {str(top.columns[column][k]).strip() for k in sample}
        if not cell or says_unknown(cell) or SPREADSHEET_ERROR.fullmatch(cell):
            has_gap |= not cell and "" not in others
            continue
        others = {other for other in others if other and not says_unknown(other)}
        is_alike = _without_numbers(cell) in map(_without_numbers, others)
        if is_alike or _is_figure(cell) or top.flags(column)[row] < BLANK:
            return False
        holds_values = all(map(_is_figure, others)) or OTHER not in top.flags(column)[sample]
        is_bracketed = _BRACKETED.fullmatch(cell) and not any(map(_BRACKETED.fullmatch, others))
        n_breaks += bool(others and (holds_values or is_bracketed))
    return n_breaks > 0 and n_breaks + has_gap > 1


def _without_numbers(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _without_summaries(grid: Grid) -> Grid:
    """Such rows are left out if their figures follow from the rest. Either way a warning names them."""
    first = summaries_start(grid)
    rows = range(first, len(grid.lines))
    places = [f"{grid.place(row)}, {next(filter(None, _cells(grid, row)))}" for row in rows]
    is_named = any(not _ALSO_A_NAME.search(place) for place in places)
    if is_named and all(_follows(grid, row, first) for row in rows):
        warn_of(grid.source, "rows left out, as they sum up the others", places)
        return grid.with_rows(range(first))
    warn_of(grid.source, "rows read as data; remove them if they sum up the others", places)
    return grid


def summaries_start(grid: Grid) -> int:
    """The first of the last rows that hold a word such as Total, which no other row has, and then numbers."""
    first = len(grid.lines)
    while first > max(1, len(grid.lines) - _MOST_ROWS) and not is_marked(grid):
        cells = _cells(grid, first - 1)
        words = [k for k, cell in enumerate(cells) if not _is_figure(cell)]
        if len(words) != 1 or not any(cells[words[0] + 1 :]):
            break
        word = cells[words[0]]
        is_summary = _SUMMARY.fullmatch(word.rstrip(": ")) or _holds_sums(grid, first - 1)
        if not is_summary or [*map(str.strip, grid.text(words[0]))].count(word) > 1:
            break
        first -= 1
    return first


def _cells(grid: Grid, row: int) -> list[str]:
    cells = [column[row] for column in grid.columns]
    return [
        cell if isinstance(cell, Unsaved) else str(cell).strip() if cell == cell else "" for cell in cells
    ]


def _is_figure(cell: str) -> bool:
    return not cell or isinstance(cell, Unsaved) or not np.isnan(number_in(cell))


def _figures(grid: Grid, row: int, n_rows: int) -> Iterator[tuple[float, float, np.ndarray]]:
    """Each figure after the row's word, how much it may have been rounded, and the values above it."""
    cells = _cells(grid, row)
    word = next(k for k, cell in enumerate(cells) if not _is_figure(cell))
    for column, cell in enumerate(cells):
        if column > word and cell and not isinstance(cell, Unsaved):
            values = np.array(
                [number_in(text) for text in grid.text(column)[:n_rows] if text.strip()] or [0.0]
            )
            places = len(re.split("[.,]", cell + ".")[1])
            # A tick or a name counts as one.
            yield number_in(cell), 0.51 * 0.1**places, np.where(np.isnan(values), 1, values)


def _holds_sums(grid: Grid, row: int) -> bool:
    """Several sums that exceed all of their terms are no accident, in whatever language the row is named."""
    n_sums = 0
    for figure, rounding, values in _figures(grid, row, row) if row > 3 else ():
        with np.errstate(all="ignore"):
            if not abs(figure - values.sum()) <= rounding:
                return False
        n_sums += figure > values.max() + rounding
    return n_sums > 1


def _follows(grid: Grid, row: int, n_rows: int) -> bool:
    """Whether each figure is some statistic of its column, to the digits shown."""
    for figure, rounding, values in _figures(grid, row, n_rows):
        with np.errstate(all="ignore"):
            spread = values.std(ddof=int(len(values) > 1))
            known = [values.sum(), values.mean(), np.median(values), len(values), min(values), max(values)]
            if not np.isclose([*known, spread], figure, rtol=1e-6, atol=rounding).any():
                return False
    return True
