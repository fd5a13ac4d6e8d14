"""Columns of 0/1 marks, and how the cells count that are neither."""

from collections.abc import Sequence

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid
from cmiml_numba.data.frames.words import NO_VALUE, NOT_KNOWN, NOT_SURE
from cmiml_numba.runtime.messages import OptionError, Text, option, warn_of

UNSURE = 4  # a code beside those of ``Grid.flags``
_CHOICES = option("uncertain", "absent") + " or " + option("uncertain", "present")


def check_uncertain(uncertain: str | None) -> None:
    if uncertain not in (None, "absent", "present", "refuse"):
        raise OptionError(
            option("uncertain") + f" must be 'absent', 'present' or 'refuse', not {uncertain!r}"
        )


def counts_as_present(source: object, what: str, places: Sequence[str], uncertain: str | None) -> bool:
    """Whether the option makes the uncertain tags at these places present."""
    if places and uncertain == "refuse":
        raise OptionError(f"{source}: {what}, as at {places[0]}; say how they count with " + _CHOICES)
    return uncertain == "present"


def mark_codes(grid: Grid, column: int) -> np.ndarray:
    """As ``Grid.flags``, but words such as NA are BLANK, and those such as ? are UNSURE."""
    codes = grid.flags(column)
    if OTHER in codes:
        cells = grid.text(column)
        words = {cell: BLANK for cell in set(cells) if NO_VALUE.fullmatch(cell.strip())}
        words |= {cell: BLANK for cell in set(cells) if NOT_KNOWN.fullmatch(cell.strip())}
        words |= {cell: UNSURE for cell in set(cells) if NOT_SURE.fullmatch(cell.strip())}
        if words:
            codes[:] = list(map(words.get, cells, codes.tolist()))
    return codes


def read_marks(
    grid: Grid, columns: Sequence[int], hint: Text, uncertain: str | None, *, is_tag_table: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(n_rows, n_columns) twice: 1, 0 or NaN for unknown; and whether the cell itself left that open.

    A tag table may have ticks and blanks, in which a blank plainly means absent.
    """
    grid.refuse_unsaved(columns)
    codes = np.column_stack([mark_codes(grid, column) for column in columns])
    for row, index in np.argwhere(codes == OTHER)[:1]:
        raise grid.cell_error(row, columns[index], "but a label must be 0 or 1; " + hint)
    blank, unsure = codes == BLANK, codes == UNSURE
    if (codes == 0).any():
        unsure |= codes == -1
    elif not (codes == -1).any():
        if is_tag_table:
            blank &= np.column_stack([grid.flags(column) != BLANK for column in columns])
    elif uncertain == "present" and blank.any():
        row, index = np.argwhere(codes == -1)[0]
        cause = "which beside blanks and no 0 may mean absent or uncertain; write 0 for absent"
        raise grid.cell_error(row, columns[index], cause)
    if uncertain == "refuse":
        for row, index in np.argwhere(blank | unsure)[:1]:
            raise grid.cell_error(row, columns[index], "so the label is open; give " + _CHOICES)

    def places(cells: np.ndarray) -> list[str]:
        return [f"{grid.place(row)}, {grid.title(columns[k])}" for row, k in np.argwhere(cells)[:5]]

    marks = (codes == 1).astype(float)
    if uncertain != "absent":
        marks[blank] = np.nan
        marks[unsure] = 1 if uncertain == "present" else np.nan
        warn_of_unknown(grid.source, places(np.isnan(marks)), int(np.isnan(marks).sum()))
    return marks, blank | unsure


def warn_of_unknown(source: object, places: Sequence[str], count: int | None = None) -> None:
    what = "cells read as unknown, and so ignored; " + option("uncertain", "absent") + " makes them absent"
    warn_of(source, what, places, count)
