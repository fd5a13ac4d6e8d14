"""A list of tags in one cell, as Python, NumPy, R, databases and Label Studio print it."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from cmiml_numba.runtime.messages import OptionError, option

MOST_DEPTH = 8
MOST_CHARACTERS = 1_000_000  # of a cell that Python's own parser must read
_EMPTY = re.compile(r"\(\)|(frozen)?set\(\)|(character|integer|numeric)\(0\)")
_WRAPPED = re.compile(
    r"\[(?P<square>.*)\]|\{(?P<curly>.*)\}|\((?P<round>.*)\)|(?:c|list)\((?P<r>.*)\)"
    r"|array\(\[(?P<array>.*)\](?:,\s+dtype=[^\]]{1,12})?\)|frozenset\(\{(?P<frozen>.*)\}\)",
    re.DOTALL,
)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(
    rf"""\s*+(?:np\.\w+\(({_QUOTED}|\d+)\)|({_QUOTED})|([^,'"]*[^,'"\s]))(?:\s*+,\s*|\s+|\Z)""", re.DOTALL
)
_NUMBERS = re.compile(r"[\d\s,]+")
_NESTED = re.compile(r"""\{\s*(?:"[^"]*"|'[^']*')\s*:|\A\[\s*\[\s*["']""")
# A name is likeliest to hold the last.
_SIGNS = ";|,"
_LINE_BREAKS = "\r\n"


class Listed(str):
    """The text of a cell whose tags are known one by one, so that it is not split again."""

    tags: list[str]

    def __new__(cls, text: str, tags: Iterable[str] = ()) -> Listed:
        cell = super().__new__(cls, text)
        cell.tags = list(tags)
        return cell


def is_bracketed(cell: str) -> bool:
    """Whether a cell is a list as pandas writes it."""
    return cell.startswith("[") and cell.endswith("]")


def printed_list(cell: str) -> list[str] | None:
    """The tags of a printed list, or None for other text. A ValueError ends a sentence about the cell."""
    if cell[:1] in ("[", "{") and _NESTED.search(cell):
        return tags_of_value(_parsed(cell))
    if _EMPTY.fullmatch(cell):
        return []
    match = _WRAPPED.fullmatch(cell)
    if match is None:
        return None
    inside = match[str(match.lastgroup)].strip()
    # A remark in round brackets, such as (1950), is a tag.
    is_remark = match.lastgroup == "round"
    if _NUMBERS.fullmatch(inside) and ("," in inside or not is_remark):
        return inside.replace(",", " ").split()
    items, start = [], 0
    while start < len(inside):
        if (item := _ITEM.match(inside, start)) is None:
            return None
        items.append(item[item.lastindex or 0])
        start = item.end()
    if match.lastgroup in ("square", "round") and not re.search("['\"]", inside):
        return None
    return [_unquoted(item) for item in items]


def tags_of_value(value: Any, depth: int = 0) -> list[str]:
    """The tags in nested lists, or in Label Studio's choices, labels and taxonomies."""
    if depth > MOST_DEPTH:
        raise ValueError(f"which is nested more deeply than the limit of {MOST_DEPTH}")
    if isinstance(value, dict):
        keys = label_keys(value)
        if not keys:
            raise ValueError("which holds no choices, labels or taxonomy")
        if isinstance(paths := value.get("taxonomy"), list):
            value = {**value, "taxonomy": [path[-1:] if isinstance(path, list) else path for path in paths]}
        value = [value[key] for key in keys]
    if isinstance(value, list | tuple):
        return [tag for item in value for tag in tags_of_value(item, depth + 1)]
    return [] if value is None else [str(value)]


def label_keys(value: dict[Any, Any]) -> list[str]:
    return [key for key in value if key in ("choices", "taxonomy") or str(key).endswith("labels")]


def _parsed(text: str) -> Any:
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            if len(text) > MOST_CHARACTERS:
                raise
            with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
                return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("which is cut short, nested too deeply, or no JSON") from error


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    return str(_parsed(item)) if "\\" in item else item[1:-1]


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
