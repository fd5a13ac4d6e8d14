"""Which sign parts the tags in a table's cells. One table has one, so that a name may hold the others."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection

from cmiml_numba.runtime.messages import OptionError, option

# A name is likeliest to hold the last.
_SIGNS = ";|,"
_LINE_BREAKS = "\r\n"


def separator_pattern(separator: str | None) -> re.Pattern[str]:
    """The given separator, or else any of the usual ones."""
    return re.compile(re.escape(separator) if separator else f"[{_SIGNS}{_LINE_BREAKS}]")


def found_separator(source: str, cells: Collection[str], holds_one_name: bool) -> re.Pattern[str]:
    """From the distinct ``cells``.

    If the column is called as if it ``holds_one_name``, a comma is doubted.
    """
    used = [sign for sign in _SIGNS if any(sign in cell for cell in cells)]
    if used == [","] and holds_one_name and not _commas_list_tags(source, cells):
        return re.compile(f"[;|{_LINE_BREAKS}]")
    if len(used) < 2:
        return separator_pattern(None)
    pattern = re.compile(f"[{used[0]}{_LINE_BREAKS}]")
    names = {_folded(name): name.strip() for cell in sorted(cells) for name in pattern.split(cell)}
    for name in names.values():
        parts = [_folded(part) for part in separator_pattern(None).split(name) if part.strip()]
        if len(parts) > 1 and all(part in names for part in parts):
            raise OptionError(
                f"{source}: {used[0]!r} parts the tags, but {name!r} may be one tag or several; "
                "use one separator throughout, or give " + option("tag_separator", used[0])
            )
    return pattern


def _commas_list_tags(source: str, cells: Collection[str]) -> bool:
    """In "Carcinoma, Basal Cell" there is one comma, with a space, and what follows begins no other cell."""
    parts = [cell.split(",") for cell in sorted(cells)]
    firsts = {_folded(first) for first, *_ in parts}
    rests = [rest for _, *rest in parts if rest]
    n_listed = sum(
        len(rest) > 1 or any(not part[:1].isspace() or _folded(part) in firsts for part in rest)
        for rest in rests
    )
    if 3 * n_listed >= len(rests):
        return True
    ending, count = Counter(_folded(rest[-1]) for rest in rests).most_common(1)[0]
    if count > 1:
        raise OptionError(
            f"{source}: several cells end in {', ' + ending!r}, which may be a tag or a part of their names; "
            + "give "
            + option("tag_separator", ",")
            + " for the first, or "
            + option("tag_separator", ";")
        )
    return False


def _folded(name: str) -> str:
    return name.strip().casefold()
