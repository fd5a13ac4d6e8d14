"""Matching labels or features by name."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence

# Pickles of release 0.2.0 hold feature names under this class.
StoredNames = list


def tidy_name(name: str) -> str:
    """The name with single spaces and composed accents. Names are the same if these match in any case."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def match_names(given: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """For each given name, its position in ``known``, or None.

    A name matches as it is spelt. Failing that, it matches in any letter case and spacing, if only one
    known name does.
    """
    exact = {name: position for position, name in enumerate(known)}
    folded = [tidy_name(name).casefold() for name in known]
    counts = Counter(folded)
    loose = {name: position for position, name in enumerate(folded) if counts[name] == 1}
    return [exact[name] if name in exact else loose.get(tidy_name(name).casefold()) for name in given]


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
