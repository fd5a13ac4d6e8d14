"""Cells that list tags by name, or that name a class."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from warnings import catch_warnings

from cmiml_numba.data.frames.grid import BLANK, OTHER, Grid
from cmiml_numba.data.frames.list_cells import (
    Listed,
    found_separator,
    is_bracketed,
    printed_list,
    separator_pattern,
)
from cmiml_numba.data.frames.marks import mark_codes, warn_of_unknown
from cmiml_numba.data.frames.tag_columns import CLASS_MARK, TagColumns
from cmiml_numba.data.frames.words import (
    SPREADSHEET_ERROR,
    TAG_NAME,
    says_none,
    says_unknown,
    tag_key,
    unguarded,
)
from cmiml_numba.data.names import folded_name, tidy_name
from cmiml_numba.runtime.messages import option, warn_of

_PLURAL = re.compile(r"(?<![siu])s$", re.IGNORECASE)
_SCORED = re.compile(r"(.*?\w)\W{1,3}(\d{1,3} ?%|[01]?\.\d+)\W?")
_PRINTED_LIST = re.compile(r"(\w*\(|[\[{]).*[\])}]", re.DOTALL)


def listed_tags(
    grid: Grid,
    keys: list[str],
    columns: list[int],
    separator: str | None,
    uncertain: str | None = None,
    is_one_of_several: bool = False,
) -> TagColumns:
    """From columns whose cells list tags by name."""
    if separator == "":
        raise grid.error(option("tag_separator") + " must not be empty")
    grid.refuse_unsaved(columns)
    rows: list[list[str]] = [[] for _ in grid.lines]
    are_plain = True
    pattern = separator_pattern(separator) if separator else _found_separator(grid, keys, columns)
    for column in columns:
        cells, is_plain = _split(grid, column, pattern, separator_pattern(separator))
        are_plain &= is_plain
        for row, found in zip(rows, cells, strict=True):
            row += found
    _doubt_marks(grid, columns, rows)
    names_a_class = are_plain and len(columns) == 1 and _is_named_as_class(grid.names[columns[0]])
    open_rows = _open_rows(grid, rows, uncertain)
    rows = _without_open_words(rows, uncertain, may_be_classes=names_a_class and max(map(len, rows)) < 2)
    if any(tag.startswith("'") for tag in set(chain.from_iterable(rows))):
        rows = [list(map(unguarded, tags)) for tags in rows]
    names, tags = merge_spellings(rows, tag_key)
    _refuse_scores(grid, names, sum(map(len, tags)))
    table = TagColumns(grid, keys, names, tags, False, columns, True, are_plain, open_rows=open_rows)
    table.separators = pattern
    table.can_be_edited &= not pattern.pattern.startswith("^")  # Each tag has signs around it.
    if max(map(len, tags)) > 1 and (gap := _first_gap(grid, columns, pattern)):
        for column in set(columns) & grid.taken.keys():
            grid.take([column], "tags", f"{grid.taken[column].why}; they are separated by {gap!r}")
    if names_a_class and table.has_one_tag_an_item() and not (is_one_of_several and len(names) < 2):
        _make_class_column(table, uncertain)
    warn_of_unknown(grid.source, [grid.place(row) for row in sorted(table.open_rows)])
    return table


def _refuse_scores(grid: Grid, names: list[str], n_given: int) -> None:
    """Names such as "cat (93%)" hardly recur, but they do without their numbers."""
    matches = [match for name in names if (match := _SCORED.fullmatch(name[-200:]))]
    n_stems = len({match[1] for match in matches})
    if len(matches) == len(names) > max(2 * n_stems, n_given / 3):
        advice = "give one row for each item and tag, with the score in a column 'confidence'"
        raise grid.error(f"each tag has a score in its cell, as in {names[0]!r}; {advice}")


def _first_gap(grid: Grid, columns: list[int], pattern: re.Pattern[str]) -> str:
    cells = (cell.strip() for column in columns for cell in grid.text(column))
    return next((gap[0] for cell in cells if (gap := pattern.search(cell, 1, len(cell) - 1))), "")


def _found_separator(grid: Grid, keys: list[str], columns: list[int]) -> re.Pattern[str]:
    texts = {cell.strip() for column in columns for cell in grid.text(column) if not isinstance(cell, Listed)}
    plain = {cell for cell in texts if not says_unknown(cell) and not _PRINTED_LIST.fullmatch(cell)}
    plain |= {cell for cell in texts if re.fullmatch(r"(\[[^][]+\]\s*)+", cell) and "][" in cell}
    has_a_row_a_tag = len(set(zip(keys, grid.text(columns[0]), strict=True))) > len(set(keys))
    is_singular = all(grid.names[column] and not _PLURAL.search(grid.names[column]) for column in columns)
    return found_separator(grid.source, plain, is_singular, has_a_row_a_tag)


def _is_named_as_class(name: str) -> bool:
    is_singular = name.lower() not in ("", "tag", "keyword") and not _PLURAL.search(name)
    return is_singular or name.startswith(CLASS_MARK)


def _make_class_column(table: TagColumns, uncertain: str | None) -> None:
    """An empty list of tags says "none", but an empty diagnosis or class says "not known"."""
    tagged = {key for key, tags in zip(table.keys, table.tags, strict=True) if tags}
    blank = [row for row, key in enumerate(table.keys) if key not in tagged]
    if blank and uncertain == "absent":
        return
    # With one name, the blanks may as well be its opposite.
    if blank and (uncertain == "refuse" or len(table.names) == 1):
        cause = "which may mean no tag, as " + option("uncertain", "absent") + " confirms, or not known"
        for row in (row for row in blank if row not in table.open_rows or uncertain == "refuse"):
            raise table.grid.cell_error(row, table.columns[0], cause + "; write ? for that")
    if len(table.names) > 1:
        table.is_class = True
        table.open_rows = set(blank)


def whole_tags(
    source: object, keys: list[str], tags: list[list[str]], known: Sequence[str] = ()
) -> TagColumns:
    """From a file that is no table, and gives all of an item's tags at once. ``known`` may be on no item."""
    names, rows = merge_spellings([*tags, known])
    grid = Grid(str(source), None, [], range(1, len(keys) + 1), unit="image")
    return TagColumns(grid, keys, names, rows[:-1], True, [], is_listed=True, can_be_edited=False)


def merge_spellings(
    rows: Sequence[Sequence[str]], key: Callable[[str], str] = folded_name
) -> tuple[list[str], list[list[int]]]:
    """Sorted names, and each row as positions in them. A ``key`` takes its commonest plain form."""
    written = Counter(chain.from_iterable(rows))
    counts: Counter[str] = Counter()
    for tag, count in written.items():
        counts[tidy_name(tag)] += count
    ranked = sorted(counts, key=lambda tag: (key(tag) == folded_name(tag), counts[tag], tag))
    spelling = {key(tag): tag for tag in ranked}
    position = {folded: index for index, folded in enumerate(sorted(spelling))}
    code = {tag: position[key(tag)] for tag in written}
    return [spelling[folded] for folded in position], [[code[tag] for tag in row] for row in rows]


def _split(
    grid: Grid, column: int, pattern: re.Pattern[str], in_brackets: re.Pattern[str]
) -> tuple[list[list[str]], bool]:
    """Each cell's tags, and whether the separator alone was enough to find them."""
    known: dict[str, list[str]] = {}
    cells, is_plain = [], True
    for row, text in enumerate(grid.text(column)):
        if isinstance(text, Listed):
            cells.append([tag for tag in text.tags if tag.strip()])
            is_plain = False
            continue
        if text not in known:
            cell = text.strip()
            if SPREADSHEET_ERROR.fullmatch(cell):
                raise grid.cell_error(row, column, "which is a spreadsheet's error, not a tag")
            if says_unknown(cell):
                cells.append([cell])
                continue
            if is_bracketed(cell) and not pattern.match(cell):
                parts = [part.strip().strip("'\"") for part in in_brackets.split(cell[1:-1])]
            else:
                parts = pattern.split(cell)
            try:
                printed = printed_list(cell)
            except ValueError as error:
                raise grid.cell_error(row, column, str(error)) from error
            known[text] = list(filter(None, map(str.strip, parts if printed is None else printed)))
            is_plain &= known[text] == list(filter(None, map(str.strip, parts)))
        cells.append(known[text])
    return cells, is_plain


def _open_rows(grid: Grid, rows: list[list[str]], uncertain: str | None) -> set[int]:
    """Those with a word such as ? or NA, which leaves open the tags that the row does not name."""
    words = set(filter(says_unknown, set(chain.from_iterable(rows))))
    open_rows = {row for row, tags in enumerate(rows) if words and not words.isdisjoint(tags)}
    if open_rows and uncertain == "refuse":
        word = next(word for word in rows[min(open_rows)] if word in words)
        advice = "empty their cells or give " + option("uncertain", "absent") + " if they mean no tag"
        raise grid.error(f"cells such as {word!r} leave the tags open; " + advice, min(open_rows))
    return set() if uncertain == "absent" else open_rows


def _without_open_words(
    rows: list[list[str]], uncertain: str | None, may_be_classes: bool
) -> list[list[str]]:
    """Among classes, "none" is one more. In lists it means no tag."""
    words = set(chain.from_iterable(rows))
    dropped = set(filter(says_unknown, words))
    if uncertain == "absent" or not may_be_classes:
        dropped.update(filter(says_none, words))
    return [[tag for tag in tags if tag not in dropped] for tags in rows] if dropped else rows


def _doubt_marks(grid: Grid, columns: list[int], rows: list[list[str]]) -> None:
    """Cells may look like names, and yet only say yes or no to a tag that is named elsewhere."""
    are_alike = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if are_alike and set(chain.from_iterable(rows)) <= {"0", "1", "0.0", "1.0", "0.", "1.", "True", "False"}:
        raise grid.cell_error(0, columns[0], "which are marks, not names; give each tag its own column")
    if len({grid.names[column].rstrip("0123456789") for column in columns}) > 1:
        cells = zip(*map(grid.text, columns), strict=True)
        filled = ([cell for cell in row if cell.strip()] for row in cells)
        twice = {cell: 0 for row in filled for cell, count in Counter(row).items() if count > 1}
        what = "read as tags, though a row has them in several columns; if those are the tags, write 1 and 0"
        warn_of(grid.source, what, list(twice))


def mixed_tags(
    grid: Grid,
    keys: list[str],
    columns: Sequence[int],
    separator: str | None,
    uncertain: str | None,
    of_marks: Callable[[list[int]], TagColumns],
) -> TagColumns | None:
    """The tags in columns that the user has named; None if they are all 0/1, or together one list."""
    worded = [column for column in columns if _is_worded(grid, column)]
    marked = [column for column in columns if column not in worded]
    if (
        len(columns) < 2
        or not worded
        or (not _has_marks(grid, marked) and _are_one_list(grid, keys, columns))
    ):
        return None
    parts = [listed_tags(grid, keys, [column], separator, uncertain) for column in worded]
    parts += [of_marks(marked)] if marked else []
    return TagColumns.of_parts(sorted(parts, key=lambda part: columns.index(part.columns[0])))


def _is_worded(grid: Grid, column: int) -> bool:
    """Whether a column has names. One with more marks than names is a 0/1 column with a slip."""
    codes = mark_codes(grid, column)
    names = {cell.strip() for cell, code in zip(grid.text(column), codes, strict=True) if code == OTHER}
    return not (codes < BLANK).any() if len(names) == 1 else (codes == OTHER).sum() > (codes < BLANK).sum()


def _has_marks(grid: Grid, columns: Sequence[int]) -> bool:
    return any((mark_codes(grid, column) < BLANK).any() for column in columns)


def _are_one_list(grid: Grid, keys: list[str], columns: Sequence[int]) -> bool:
    """As tag1 and tag2 are, or a first and a second finding, which share names, never within a row,
    and may be empty.
    """
    if grid.names[columns[0]].startswith(CLASS_MARK):
        return False
    are_numbered = len({grid.names[column].rstrip("0123456789") for column in columns}) == 1
    if are_numbered and TAG_NAME.fullmatch(grid.names[columns[0]]):
        return True
    with catch_warnings(action="ignore"):
        parts = [listed_tags(grid, keys, [column], "\0", is_one_of_several=True) for column in columns]
    by_column = ([part.names[tags[0]] if tags else "" for tags in part.tags] for part in parts)
    rows = [list(filter(None, row)) for row in zip(*by_column, strict=True)]
    if any(len(set(row)) < len(row) for row in rows):
        return False
    names = [name for part in parts for name in part.names]
    if not any(part.is_class for part in parts):
        return True
    has_gaps = any(0 < len(row) < len(columns) for row in rows)
    # Two answers, such as positive and negative, are about their columns.
    return has_gaps and (are_numbered or len(names) > len(set(names)) > 2)
