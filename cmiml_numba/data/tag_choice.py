"""The tags that a user asks to leave out of a collection, to have predicted after all, or to begin."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np

from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.names import folded_name, match_names, tidy_name
from cmiml_numba.data.tag_table import Source, TagTable
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of


def with_chosen_tags(
    items: Any, ignore: Sequence[str] | str | None, include: Sequence[str] | str | None
) -> Any:
    """The collection without the tags to ``ignore``, and with those to ``include`` no longer withheld."""
    if not items.label_names or not (ignore or include):
        return items
    included = _matching(items, include, "include")
    chosen = without_tags(items, _matching(items, ignore, "ignore"))
    return with_fields(chosen, tags=_released(chosen.tags, included))


def with_new_tags(items: Any, names: Mapping[str, str] | Sequence[str] | str | None) -> Any:
    """The collection with these tags, which are unknown for every item that does not have them yet.

    A mapping has each one's description.
    """
    wanted = [tidy_name(name) for name in ([names] if isinstance(names, str) else names or ())]
    if not wanted:
        return items
    if not all(wanted):
        raise OptionError(option("new_tags") + " must be names, and one is empty")
    label_names = list(items.label_names)
    new = []
    for name in wanted:
        [match] = match_names([name], label_names)
        label_names += [name] * (match is None)
        new.append(name if match is None else label_names[match])
    if in_classes := set(new).intersection(chain(*items.tags.classes)):
        raise OptionError(option("new_tags") + f" names the class {min(in_classes)!r}, which is not new")
    # A tag that is asked for is predicted, whatever its branch.
    tags = _released(items.tags.with_labels(label_names), set(new))
    is_said = (tags.cells == 1) | tags.having(Source.CONFIRMED)
    cells = np.where(np.isin(label_names, new) & ~is_said, np.nan, tags.cells)
    texts = zip(new, names.values(), strict=True) if isinstance(names, Mapping) else ()
    descriptions = {**tags.descriptions, **{name: text for name, text in texts if text}}
    return with_fields(
        items, tags=replace(tags, cells=cells, new=sorted({*tags.new, *new}), descriptions=descriptions)
    )


def described_names(lines: Iterable[str]) -> dict[str, str]:
    """From "dog", or "Fonds K: a black and white photo", each name with its description."""
    parts = [f"{tidy_name(line.replace('：', ': '))} ".partition(": ") for line in lines]
    return {tidy_name(name): description.strip() for name, _, description in parts}


def _released(tags: TagTable, names: set[str]) -> TagTable:
    return replace(tags, withheld={name: why for name, why in tags.withheld.items() if name not in names})


def without_tags(items: Any, ignored: set[str]) -> Any:
    """A copy of the collection. What is left of a class column is so many tags."""
    kept = [tag for tag, name in enumerate(items.label_names) if name not in ignored]
    if not kept:
        advice = option("ignore") + " leaves tags out, and " + option("include") + " brings in withheld ones"
        raise OptionError(f"none of the tags {listed(items.label_names)} is left; " + advice)
    chosen = with_fields(items, tags=items.tags.with_labels([items.label_names[tag] for tag in kept]))
    fields = vars(chosen)
    for name in ("instance_tags", "pixel_counts"):
        if fields.get(name) is not None:
            fields[name] = fields[name][:, kept]
    if fields.get("instance_labels") is not None:
        positions = np.full(len(items.label_names) + 1, -1)
        positions[kept] = np.arange(len(kept))
        fields["instance_labels"] = positions[fields["instance_labels"]]
    return chosen


def _matching(items: Any, patterns: Sequence[str] | str | None, keyword: str) -> set[str]:
    """The tags that a name or a pattern means. "Events|*" means "Events" too."""
    branches = items.tags.branches
    spellings = {
        name: [folded_name(form) for form in (name, name + "|", *branches.get(name, ()))]
        for name in items.label_names
    }
    matches = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        literal = folded_name(pattern).replace("[", "[[]")
        matches[pattern] = {
            name for name, forms in spellings.items() if any(fnmatchcase(f, literal) for f in forms)
        }
    warn_of(
        items.name, "no tag matches " + option(keyword), [key for key, found in matches.items() if not found]
    )
    return set().union(*matches.values())
