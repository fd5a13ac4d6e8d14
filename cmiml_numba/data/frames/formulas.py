"""Keeping a spreadsheet from running a name as a formula. ``report/review/csv.js`` has the same rule."""

from __future__ import annotations

import re

# A name that looks guarded already is guarded again, so that no two names are written alike.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def guarded(text: str) -> str:
    """The text, with a leading ``'`` if a spreadsheet would run it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """The text that :func:`guarded` made this cell of."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def readings(cell: str) -> tuple[str, ...]:
    """The ids that a cell of any table may mean: itself, and then the one that it may guard."""
    return (cell, unguarded(cell)) if cell.startswith("'") else (cell,)


def padded(text: str) -> str:
    """The guard for a tag table, which stays the user's own: any program drops a leading space."""
    return f" {text}" if text.startswith(("=", "+", "-", "@")) else text
