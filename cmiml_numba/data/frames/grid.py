"""A table's cells, read as text, numbers or labels by rules that can say where a cell is wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import LARGEST_FEATURE
from cmiml_numba.data.frames.words import NO_VALUE, NOT_SURE, TRUTH_PAIRS, symbol_of
from cmiml_numba.runtime.messages import Text, listed, option, value_error

Column = str | int
Columns = Column | slice | Iterable[Column]
BLANK, OTHER = 2, 3  # what a cell can be besides the labels -1, 0 and 1
_WORDS = {"": BLANK, "true": 1, "yes": 1, "y": 1, "x": 1, "false": 0, "no": 0, "n": 0}
_FEW_WORDS = 20
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Unsaved(str):
    """A workbook's formula that was saved without its value."""


class Role(NamedTuple):
    """What a column was taken for."""

    role: str
    why: str


UNUSED = Role("not used", "no option names it, and its name and values fit no role that was open")


@dataclass
class Grid:
    source: str
    header: list[str] | None
    columns: list[Any]  # each a sequence of strings, or a numeric array
    lines: Sequence[Any]  # what messages call each row
    unit: str = "line"
    header_line: int | None = None
    delimiter: str | None = None
    label_count: int | None = None
    margin: int = 0  # the file's empty columns before the first
    sheet: str | None = None
    # Whether the last column is a frame's unnamed index. No option can choose it, but it may be the bag id.
    ends_with_index: bool = False
    taken: dict[int, Role] = field(default_factory=dict)  # by column

    @property
    def width(self) -> int:
        return len(self.columns) - self.ends_with_index

    @cached_property
    def names(self) -> list[str]:
        return [name.strip() for name in self.header or [""] * len(self.columns)]

    @cached_property
    def plain_names(self) -> list[str]:
        return list(map(plain_name, self.names))

    @cached_property
    def titles(self) -> list[str]:
        """The names, made distinct."""
        counts = Counter(self.names)
        return [name if name and counts[name] == 1 else f"column {k}" for k, name in enumerate(self.names)]

    def with_rows(self, rows: Sequence[int]) -> "Grid":
        columns = [
            cells[list(rows)] if isinstance(cells, np.ndarray) else [cells[row] for row in rows]
            for cells in self.columns
        ]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def take(self, columns: Iterable[int], role: str, why: str) -> None:
        self.taken.update(dict.fromkeys(columns, Role(role, why)))

    def roles(self) -> dict[str, Role]:
        return {title: self.taken.get(column, UNUSED) for column, title in enumerate(self.titles)}

    def unused_columns(self, item_of_row: Sequence[int | None], n_items: int) -> dict[str, list[str]]:
        """By title, each item's cell in the columns that have no role and one value an item."""
        found = {}
        for column in (column for column in range(self.width) if column not in self.taken):
            cells = zip(item_of_row, map(str.strip, self.text(column)), strict=True)
            pairs = {(item, cell) for item, cell in cells if item is not None and cell}
            if pairs and len(cell_of := dict(pairs)) == len(pairs):
                found[self.titles[column]] = [cell_of.get(item, "") for item in range(n_items)]
        return found

    def error(self, cause: Text, row: int | None = None) -> ValueError:
        return value_error(f"{self.source}{'' if row is None else ', ' + self.place(row)}: " + cause)

    def header_error(self, cause: Text) -> ValueError:
        place = "" if self.header_line is None else f", {self.unit} {self.header_line}"
        return value_error(f"{self.source}{place}: " + cause)

    def cell_error(self, row: int, column: int, cause: Text) -> ValueError:
        cell = self.text(column)[row]
        if isinstance(cell, Unsaved):
            cause = "a formula with no saved value; open the workbook in a spreadsheet program and save it"
        cell = cell.strip()
        return self.error(
            f"{self.title(column)} {f'has {cell[:60]!r}' if cell else 'is empty'}, " + cause, row
        )

    def refuse_unsaved(self, columns: Iterable[int]) -> None:
        for column in columns if self.sheet is not None else ():
            for row, cell in enumerate(self.columns[column]):
                if isinstance(cell, Unsaved):
                    raise self.cell_error(row, column, "")

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def title(self, column: int) -> str:
        return f"column {self.names[column][:60]!r}" if self.names[column] else f"column {column}"

    def find(self, keyword: str, wanted: Columns, mark: str = "") -> list[int]:
        """The positions of the columns that the option ``keyword`` gives by name or by position."""
        width = self.width
        if isinstance(wanted, slice):
            return list(range(width)[wanted])
        positions: dict[str, list[int]] = {}
        for position, name in enumerate((self.header or [])[:width]):
            for spelling in {name, name.strip()} if not (mark and name.startswith(mark)) else {name}:
                positions.setdefault(spelling, []).append(position)
        found, missing = [], []
        for item in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
            if isinstance(item, Integral) and not isinstance(item, bool):
                if not -width <= int(item) < width:
                    raise self.error(
                        option(keyword) + f" gives position {item}, but there are {width} columns"
                    )
                found.append(int(item) % width)
                continue
            matches = positions.get(f"{mark}{item}") or positions.get(str(item), [])
            if not matches and str(item).isdecimal() and int(item) < width:
                matches = [int(item)]  # A flag gives a position as text.
            if len(matches) > 1:
                raise self.header_error(f"{len(matches)} columns are named {item!r}")
            found += matches
            missing += [] if matches else [item]
        if missing:
            have = f"the columns are {listed(self.header[:width])}" if self.header else "there is no header"
            raise self.header_error(
                option(keyword, verb="names") + f" columns that are missing: {listed(missing)}; {have}"
            )
        return found

    def find_one(self, keyword: str, wanted: Column) -> int:
        found = self.find(keyword, wanted)
        if len(found) != 1:
            raise self.error(option(keyword) + f" must give one column, not {len(found)}")
        return found[0]

    def text(self, column: int) -> Sequence[str]:
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return ["" if value != value else str(value) for value in cells.tolist()]
        return cells

    def is_empty(self, column: int) -> bool:
        cells = self.columns[column]
        return (
            bool((cells != cells).all()) if isinstance(cells, np.ndarray) else not any(map(str.strip, cells))
        )

    def flags(self, column: int) -> np.ndarray:
        """(n_rows,) -1, 0 or 1 for each cell that spells a label, else BLANK or OTHER."""
        cells = self.text(column)
        codes = {cell: _flag(cell) for cell in set(cells)}
        if {cell.strip().lower() for cell in codes} - {""} == {"x", "y"}:  # Two names, and not two ticks.
            codes = {cell: OTHER if cell.strip() else BLANK for cell in codes}
        if len(codes) < _FEW_WORDS and not "".join(codes).isascii():
            # A cross is a tick, unless the table has check marks too.
            marks = {"check": 1, "dot": 1, "box": 0, "cross": int(not self._has_checks)}
            codes = {cell: marks.get(symbol_of(cell), code) for cell, code in codes.items()}
            codes |= {cell: marks["cross"] for cell in codes if cell.strip() in ("x", "X")}
        if OTHER in codes.values() and (pair := self.truth_pair(column)):
            words = {pair[0]: 1, pair[1]: 0}
            codes = {cell: words.get(cell.strip().lower(), code) for cell, code in codes.items()}
        return np.array([codes[cell] for cell in cells], dtype=np.int8)

    @cached_property
    def _has_checks(self) -> bool:
        return any(symbol_of(word) == "check" for k in range(self.width) for word in self._few_words(k))

    def truth_pair(self, column: int) -> tuple[str, ...] | None:
        """The unusual words for true and false that a column holds, if it holds no others."""
        words = self._few_words(column)
        if all(_flag(word) != OTHER for word in words):
            return None
        pair = next((pair for pair in TRUTH_PAIRS if words <= set(pair)), None)
        # A lone letter may be anything, unless another column shows both.
        if words in ({"t"}, {"f"}) and {"t", "f"} not in map(self._few_words, range(self.width)):
            return None
        return pair

    def _few_words(self, column: int) -> set[str]:
        cells = set() if isinstance(self.columns[column], np.ndarray) else set(self.columns[column])
        words = {cell.strip() for cell in cells if len(cells) < _FEW_WORDS} - {""}
        return {word.lower() for word in words if not (NO_VALUE.fullmatch(word) or NOT_SURE.fullmatch(word))}

    def numbers(self, columns: Sequence[int], decimal: str | None) -> np.ndarray:
        """(n_rows, n_columns) finite floats."""
        if decimal not in (None, ".", ","):
            raise self.error(option("decimal") + f" must be '.' or ',', not {decimal!r}")
        written = [column for column in columns if not isinstance(self.columns[column], np.ndarray)]
        decimal = decimal or self._decimal_mark(written)
        matrix = np.empty((len(self.lines), len(columns)))
        for index, column in enumerate(columns):
            matrix[:, index] = _floats(self.columns[column], decimal)
        wrong = ~(np.abs(matrix) <= LARGEST_FEATURE)
        if wrong.any():
            row, index = np.argwhere(wrong)[0]
            cause: Text = "but a feature must be a finite number"
            if wrong[:, index].all():
                cause += "; " + option("feature_columns") + " chooses the columns"
            if np.isfinite(matrix[row, index]):
                cause = "too large a value"
            elif len(self.text(columns[index])[row].split()) > 3:
                cause += "; or read the table as documents, with " + option("text_column")
            elif {".", ","} & set(self.text(columns[index])[row]):
                cause += " (read with " + option("decimal", decimal) + ")"
            raise self.cell_error(row, columns[index], cause)
        return matrix

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        texts = ["".join(self.columns[column]) for column in columns]
        mark = max(".,", key=lambda sign: sum(text.count(sign) for text in texts))
        if mark == "." and self.delimiter != ";":
            return mark
        doubtful = None
        for column in columns:
            for row, cell in enumerate(self.columns[column]):
                if mark in cell:
                    if not _THOUSANDS.fullmatch(cell.strip()):
                        return mark
                    doubtful = doubtful or (row, column)
        if doubtful:
            raise self.cell_error(
                *doubtful,
                "which may be thousands or a fraction; for a fraction give " + option("decimal", mark),
            )
        return mark


def plain_name(name: str) -> str:
    """What ``slide_id``, ``SlideID`` and ``Slide ID`` share."""
    return re.sub(r"[ _.-]", "", name).casefold()


def number_in(cell: str, decimal: str | None = None) -> float:
    """The number that a cell spells, or NaN. Without ``decimal``, either mark will do."""
    # float() would take 1_000, which in a table is an id.
    if "_" in cell or (decimal == "," and "." in cell):
        return np.nan
    try:
        return float((cell if decimal == "." else cell.replace(",", ".")).replace("−", "-"))
    except ValueError:
        return np.nan


def _floats(cells: Any, decimal: str) -> Any:
    if isinstance(cells, np.ndarray):
        return cells
    if decimal == "." and "_" not in "".join(cells):
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            pass
    return [number_in(cell, decimal) for cell in cells]


def _flag(cell: str) -> int:
    word = cell.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    value = number_in(word)
    return int(value) if value in (-1, 0, 1) else OTHER
