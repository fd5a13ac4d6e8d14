"""Matching labels or features by name."""

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cmiml_numba.runtime.messages import OptionError, option, warn_of

# Pickles of release 0.2.0 hold feature names under this class.
StoredNames = list


def tidy_name(name: str) -> str:
    """The name with single spaces and composed accents. Names are the same if these match in any case."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def folded_name(name: str) -> str:
    """What all the spellings of one name have in common."""
    return tidy_name(name).casefold()


def match_names(given: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """For each given name, its position in ``known``, or None.

    A name matches as it is spelt. Failing that, it matches in any letter case and spacing, if only one
    known name does.
    """
    exact = {name: position for position, name in enumerate(known)}
    folded = [folded_name(name) for name in known]
    counts = Counter(folded)
    loose = {name: position for position, name in enumerate(folded) if counts[name] == 1}
    return [exact[name] if name in exact else loose.get(folded_name(name)) for name in given]


def pair_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """As :func:`match_names`, but one to one: a loose match is dropped if another name shares its partner."""
    matches = match_names(wanted, offered)
    claims = Counter(matches)
    return [
        match if match is not None and (claims[match] == 1 or offered[match] == name) else None
        for name, match in zip(wanted, matches, strict=True)
    ]


def order_by_name(given: Sequence[str], expected: Sequence[str], kind: str) -> list[int]:
    """The positions in ``given`` that put it in the order of ``expected``, which is as long.

    ``kind`` is "label" or "feature", for the error that names those which have no partner.
    """
    if list(given) == list(expected):
        return list(range(len(given)))
    matches = match_names(given, expected)
    source = {match: position for position, match in enumerate(matches) if match is not None}
    if len(source) < len(expected):
        used = set(source.values())
        odd = [name for position, name in enumerate(given) if position not in used]
        odd += [name for position, name in enumerate(expected) if position not in source]
        raise ValueError(
            f"the {kind} names differ from the expected ones in {sorted(odd)[:8]}; "
            "rename the columns, or give arrays to match them by position"
        )
    return [source[position] for position in range(len(expected))]


def numbered_names(count: int, prefix: str = "x") -> list[str]:
    """What stands in for names that are not known: ``x0``, ``x1``, ... for features."""
    return [f"{prefix}{column}" for column in range(count)]


def are_numbered(names: Sequence[str], prefixes: Sequence[str] = ("x",)) -> bool:
    """Whether these only stand in for names, so that they can be matched by position alone."""
    return any(list(names) == numbered_names(len(names), prefix) for prefix in prefixes)


def label_order(given: Sequence[str], expected: Sequence[str]) -> list[int]:
    """As :func:`order_by_name`, but by position where one side has no label names of its own."""
    unnamed = any(are_numbered(names, ("label_", "")) for names in (given, expected))
    if unnamed and set(given) != set(expected):
        return list(range(len(given)))
    return order_by_name(given, expected, "label")


def row_order(wanted: list[Any] | None, given: list[Any] | None, what: str) -> list[int] | slice:
    """For each wanted id, its row among the given ones. Rows without ids go by position."""
    by_position = slice(None)
    if wanted is None or given is None or wanted == given:
        return by_position
    positions = list(range(len(wanted)))
    # pandas numbers the rows of a bare array, so these may be positions and not ids.
    if given == positions:
        if set(wanted) == set(positions):
            warnings.warn(
                f"the {what} are matched by position, since their rows are numbered from 0, but the labels "
                "have those numbers in another order; to match them by id, sort both by their index",
                stacklevel=5,
            )
        return by_position
    matches = pair_names(list(map(_id_text, wanted)), list(map(_id_text, given)))
    order = [match for match in matches if match is not None]
    if len(set(order)) == len(wanted):
        return order
    if wanted == positions:
        return by_position
    unmatched = [name for name, match in zip(wanted, matches, strict=True) if match is None]
    cause = f"they lack the ids {unmatched[:8]}" if unmatched else "an id is repeated"
    if any(match not in (None, position) for position, match in enumerate(matches)):
        raise ValueError(
            f"the rows of the {what} are in another order than the labels, and cannot be matched by id: "
            f"{cause}; give both the same index, or give arrays to match them by position"
        )
    warnings.warn(f"the {what} are matched by position, since {cause}", stacklevel=5)
    return by_position


def _id_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def without_excluded(folder: Path, files: Sequence[Path], patterns: Sequence[str] | str | None) -> list[Path]:
    """The ``files`` but those that a pattern fits, in any letter case: by any run of their paths' parts."""
    kept = list(files)
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        literal = (
            folded_name(os.fspath(pattern))
            .replace("\\", "/")
            .removeprefix("./")
            .strip("/")
            .replace("[", "[[]")
        )
        paths = {file: folded_name(f"/{file.relative_to(folder).as_posix()}/") for file in files}
        fitting = {file for file, path in paths.items() if fnmatchcase(path, f"*/{literal}/*")}
        warn_of(folder, "no file matches " + option("exclude"), [] if fitting else [pattern])
        kept = [file for file in kept if file not in fitting]
    if files and not kept:
        raise OptionError(f"{folder}: " + option("exclude") + " leaves no file")
    return kept


def renamings(pairs: Sequence[tuple[Set[str], Set[str]]], counts: Mapping[str, int]) -> dict[str, str]:
    """The new name of each tag that was renamed, from some items' tags before and now.

    ``counts`` has the number of items of each tag that is in use. A tag was renamed if it is in use no more,
    and nearly all its items now have one other tag. If that is no new one, two items' edits are corrections.
    """
    earlier = set[str]().union(*(before for before, _ in pairs))
    renamed = {}
    for old in earlier - counts.keys():
        carriers = [(before, now) for before, now in pairs if old in before]
        having = Counter(tag for _, now in carriers for tag in now)
        gaining = Counter(tag for before, now in carriers for tag in now - before)
        heirs = [
            new
            for new in gaining
            if having[new] >= 0.9 * len(carriers)
            and (len(carriers) > 2 or (counts[new] > 1 and new not in earlier))
        ]
        if heirs:
            # A keyword that was moved in its tree has gained parents too, which are commoner.
            renamed[old] = min(heirs, key=lambda new: (-gaining[new], counts[new], new))
    return renamed
