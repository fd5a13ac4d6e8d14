"""Which sign parts the tags in a table's cells. One table has one, so that a name may hold the others."""

from __future__ import annotations

import re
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
    if used == [","] and holds_one_name and not _commas_list_tags(cells):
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


def _commas_list_tags(cells: Collection[str]) -> bool:
    """In "Carcinoma, Basal Cell" a space follows the comma, and what follows that has no other partner."""
    parts = [cell.split(",") for cell in cells]
    firsts_beside: dict[str, set[str]] = {}
    for own in parts:
        for part in own:
            firsts_beside.setdefault(_folded(part), set()).add(_folded(own[0]))
    looks_listed = [
        any(not part.startswith(" ") or len(firsts_beside[_folded(part)]) > 1 for part in rest)
        for _, *rest in parts
        if rest
    ]
    return 2 * sum(looks_listed) >= len(looks_listed)


def _folded(name: str) -> str:
    return name.strip().casefold()
