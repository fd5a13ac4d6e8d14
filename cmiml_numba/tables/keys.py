"""Which column of a table of tags holds the items' ids."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cmiml_numba.data.frames.grid import OTHER, Grid, number_in, plain_name
from cmiml_numba.data.frames.ids import ID_NAME, id_key, is_counter, is_named_as_id
from cmiml_numba.data.frames.words import TAG_NAME
from cmiml_numba.runtime.messages import option, warn_of

_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
_NUMBERS, _WORDS, _FILES = range(3)  # from the likeliest to match by chance


@dataclass(frozen=True)
class _Candidate:
    column: int
    matches: set[str]
    kind: int
    rank: int  # of its name: 2 such as "photo", 1 such as "id" or "case_id", else 0


def find_key_column(
    grid: Grid, columns: Sequence[int], is_item: Callable[[str], bool], keyword: str, name: str = ""
) -> int:
    """The one of ``columns`` that can be the key, or an error that asks for it with the option ``keyword``.

    ``name`` is what the other table calls its ids. A column of that name settles the matter.
    """
    found = [candidate for column in columns if (candidate := _candidate(grid, column, is_item))]
    namesakes = [k for k in columns if name and grid.plain_names[k] == plain_name(name)]
    # Even one that matches nothing beats numbers, which may match by chance.
    if len(namesakes) == 1 and (
        any(c.column == namesakes[0] for c in found) or all(c.kind == _NUMBERS for c in found)
    ):
        return namesakes[0]
    unmatched = set(columns) - {c.column for c in found}
    if not found:  # The caller will say that no row matches.
        return max(columns, key=lambda k: (file_suffixes(grid.text(k)) != set(), _rank(grid.names[k])))
    most = max(len(c.matches) for c in found)
    kind = max(c.kind for c in found if 2 * len(c.matches) >= most)
    found = [c for c in found if c.kind >= kind or c.rank == 2]
    found = [c for c in found if c.rank or _could_be_ids(grid, c.column)] or found
    best = max(found, key=lambda c: (len(c.matches), c.rank))
    doubtful = []
    for column in sorted(unmatched) if best.kind == _NUMBERS and best.rank < 2 else []:
        names_items = _rank(grid.names[column]) == 2 or file_suffixes(grid.text(column))
        if names_items and not _agree(grid, best, _Candidate(column, set(), _FILES, 0)):
            doubtful.append(grid.names[column])
    for other in (c for c in found if not _agree(grid, c, best)):
        is_tied = len(other.matches) == len(best.matches) and not other.rank < best.rank == 2
        if is_tied or (other.rank > best.rank and ID_NAME.fullmatch(grid.names[other.column])):
            choice = " or ".join(map(grid.title, sorted([best.column, other.column])))
            raise grid.header_error(f"the ids may be in {choice}; choose with " + option(keyword))
        if other.rank >= max(1, best.rank) and 2 * len(other.matches) >= len(best.matches):
            doubtful.append(grid.names[other.column])
    what = f"joined on {grid.title(best.column)}, which fits best; " + option(keyword)
    warn_of(grid.source, what + " chooses another that may hold the ids", doubtful)
    return best.column


def file_suffixes(cells: Sequence[str]) -> set[str]:
    return {match[0].lower() for cell in cells if (match := _SUFFIX.search(cell.rstrip()[-6:]))}


def _candidate(grid: Grid, column: int, is_item: Callable[[str], bool]) -> _Candidate | None:
    matches = {cell for cell in set(map(str.strip, grid.text(column))) if cell and is_item(cell)}
    if not matches:
        return None
    are_numbers = all(number_in(cell) == number_in(cell) for cell in matches)
    kind = _NUMBERS if are_numbers else _FILES if file_suffixes(list(matches)) else _WORDS
    return _Candidate(column, matches, kind, _rank(grid.names[column]))


def _rank(name: str) -> int:
    return 2 if ID_NAME.fullmatch(name) and name.lower() != "id" else int(is_named_as_id(name))


def _could_be_ids(grid: Grid, column: int) -> bool:
    """Row numbers, tags and 0/1 values match ids only by chance."""
    return OTHER in grid.flags(column) and not (
        is_counter(grid, column) or TAG_NAME.fullmatch(grid.names[column])
    )


def _agree(grid: Grid, one: _Candidate, other: _Candidate) -> bool:
    """Whether two columns name the same items, as a path and a file's name do."""

    def stem(cell: str) -> str:
        return id_key(_SUFFIX.sub("", cell.replace("\\", "/").rpartition("/")[2])).casefold()

    if one is other:
        return True
    rows = zip(map(str.strip, grid.text(one.column)), map(str.strip, grid.text(other.column)), strict=True)
    return all(stem(a) == stem(b) for a, b in rows if a in one.matches and b)
