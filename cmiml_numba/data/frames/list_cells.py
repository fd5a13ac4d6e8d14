"""A list of tags in one cell, as Python, NumPy, R, databases and Label Studio print it."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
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
_NESTED = re.compile(r"""\{\s*(?:"[^"]*"|'[^']*')\s*:|\A\[\s*\[\s*["'\d]""")
# A name is likeliest to hold the last.
_SIGNS = ";；|,，、"
_LINE_BREAKS = "\r\n"
# These stand within names more often than between them.
_WITHIN_NAMES = " _-.'’&"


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
    """The tags in nested lists, in spans, among marks by name, or in Label Studio's choices and the like."""
    if depth > MOST_DEPTH:
        raise ValueError(f"which is nested more deeply than the limit of {MOST_DEPTH}")
    if isinstance(value, dict):
        keys = label_keys(value)
        if not keys and value and all(mark in (0, 1) for mark in value.values()):
            return [str(name) for name, mark in value.items() if mark]
        if not keys:
            raise ValueError("which holds no choices, labels, taxonomy or 0/1 by name; give plain names")
        if isinstance(paths := value.get("taxonomy"), list):
            value = {**value, "taxonomy": [path[-1:] if isinstance(path, list) else path for path in paths]}
        value = [value[key] for key in keys]
    if isinstance(value, list | tuple):
        is_span = list(map(type, value)) == [int, int, str]  # a start, an end and a tag
        value = value[2:] if is_span and depth else value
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


def found_separator(
    source: str, cells: Collection[str], holds_one_name: bool, has_a_row_a_tag: bool = False
) -> re.Pattern[str]:
    """From the distinct ``cells``. If the header says that it ``holds_one_name``, a comma is doubted."""
    holds_one_name |= has_a_row_a_tag
    used = [sign for sign in _SIGNS if any(sign in cell for cell in cells)]
    if not used and not has_a_row_a_tag and not any("\n" in cell for cell in cells):
        if pattern := joining_sign(cells):
            return pattern
        _refuse_doubtful_spaces(source, cells, holds_one_name)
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


def joining_sign(cells: Collection[str], within_names: bool = True) -> re.Pattern[str] | None:
    """The run of signs at which the distinct ``cells`` fall into parts that recur, as the tags of lists do.

    Those that are usual ``within_names`` must shrink the vocabulary much.
    """
    if wrapping := _wrapping(cells):
        return wrapping
    gaps = Counter(gap for cell in cells for gap in sorted(_gaps(cell)))
    for gap in sorted(dict(gaps.most_common(8)), key=lambda gap: gap in _WITHIN_NAMES):
        pattern = re.compile(r"\s+" if gap == " " else re.escape(gap))
        cut = _Cut(cells, pattern)
        if gap not in _WITHIN_NAMES and gap.strip("_"):
            # No list names a tag twice, as the grade 3+3 would.
            n_twice = sum(len(set(parts)) < len(parts) for parts in cut.lists)
            are_lists = cut.parts_move and cut.recurring_fraction >= 0.5 and 20 * n_twice < len(cut.lists)
        else:
            are_codes = gap == " " and all(map(str.isdecimal, cut.counts))
            shrinks = len(cut.counts) <= len(cut.lists) and cut.counts.total() >= 2.5 * len(cut.counts)
            are_lists = within_names and (are_codes or (shrinks and cut.parts_move))
        if are_lists:
            return pattern
    return None


class _Cut:
    """Some distinct cells, cut at a separator."""

    def __init__(self, cells: Collection[str], pattern: re.Pattern[str]) -> None:
        self.lists = {tuple(filter(None, map(_folded, pattern.split(cell)))) for cell in cells} - {()}
        self.counts = Counter(part for parts in self.lists for part in set(parts))
        joined = [part for parts in self.lists if len(parts) > 1 for part in parts]
        self.recurring_fraction = sum(self.counts[part] > 1 for part in joined) / max(len(joined), 1)
        # In a family of names, such as "red fox" and "grey fox", each word keeps to its end.
        self.parts_move = any(
            {parts[end] for parts in self.lists} & {part for parts in self.lists for part in parts[rest]}
            for end, rest in ((0, slice(1, None)), (-1, slice(-1)))
        )


def _gaps(cell: str) -> set[str]:
    """The runs of signs between its words. Spaces around a sign count only if it could stand in a name."""
    runs = (run for run in re.findall(r"(?<=\w)[\W_]+(?=\w)", cell) if len(run) < 6)
    signs = (
        run for run in runs if all(unicodedata.category(sign)[0] in "PSZ" or sign == "\t" for sign in run)
    )
    return {run if run == " - " else run.strip(" ") or " " for run in signs if not set(run) & set("()")}


def _wrapping(cells: Collection[str]) -> re.Pattern[str] | None:
    """For tags that each have signs of their own, as in <sea><sky> and #sea #sky."""
    filled = [cell for cell in cells if cell]
    first, last = ({cell[end] for cell in filled} for end in (0, -1))
    if len(first) != 1 or (opening := min(first)).isalnum() or opening in "'\"":
        return None
    closing = min(last) if len(last) == 1 and not min(last).isalnum() else " "
    opening, closing = re.escape(opening), re.escape(closing)
    between = rf"{closing}\s*{opening}"
    is_wrapped = any(re.search(between, cell) for cell in filled)
    return re.compile(rf"^{opening}|{between}|{closing}$") if is_wrapped else None


def _refuse_doubtful_spaces(source: str, cells: Collection[str], holds_one_name: bool) -> None:
    cut = _Cut(cells, re.compile(r"\s+"))
    may_be_lists = not holds_one_name and cut.parts_move and cut.recurring_fraction > 2 / 3
    for words in sorted(words for words in cut.lists if len(words) > 1):
        if may_be_lists or all((word,) in cut.lists for word in words):
            advice = "give " + option("tag_separator", " ") + " or " + option("tag_separator", ",")
            raise OptionError(f"{source}: {' '.join(words)!r} may be one tag or several; " + advice)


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
            + ("give " + option("tag_separator", ",") + " for the first, or " + option("tag_separator", ";"))
        )
    return False


def _folded(name: str) -> str:
    return name.strip().casefold()
