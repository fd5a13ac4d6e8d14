"""Keywords as a tree, in which a photo that has a keyword has its parents too."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cmiml_numba.data.names import match_names, tidy_name

# The usual top keywords for who, where and when. A wrong tag below one would invent a photo's history.
_PROVENANCE = re.compile(
    r"people|persons?|names|faces|who|places?|locations?|where|events?|occasions?|when"
    r"|personen|orte|ereignisse|personnes|lieux|événements|personas|lugares|eventos|persone|luoghi|eventi",
    re.IGNORECASE,
)


def provenance_tags(names: Sequence[str], branches: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Why each keyword for a person, a place or an event is withheld. A branch is as "Places|Rome"."""
    withheld: dict[str, str] = {}
    for name, paths in branches.items():
        tops = [branch.partition("|")[0] for branch in paths]
        for top in (top for top in tops if _PROVENANCE.fullmatch(top.strip(" _~[]0123456789."))):
            why = f"it is of the branch {top}, which is predicted only on request"
            withheld |= {
                tag: why
                for tag in names
                if tag == name or tidy_name(tag).casefold() == tidy_name(top).casefold()
            }
    return withheld


def only_paths(names: Sequence[str], branches: Mapping[str, Sequence[str]]) -> list[str]:
    """Each tag's path, such as "Animals|bear"; empty for a tag at the top, or in several branches."""
    return [paths[0] if len(paths := branches.get(name, ())) == 1 else "" for name in names]


def descendants(names: Sequence[str], paths: Sequence[str]) -> dict[int, list[int]]:
    """For each tag that has any, the tags below it at any depth."""
    pairs = [(level, tag) for tag, path in enumerate(paths) for level in path.split("|")[:-1]]
    below: dict[int, list[int]] = {}
    for (_, tag), parent in zip(pairs, match_names([level for level, _ in pairs], list(names)), strict=True):
        if parent is not None and parent != tag:
            below.setdefault(parent, []).append(tag)
    return below


def implied(present: np.ndarray, below: Mapping[int, list[int]]) -> np.ndarray:
    """(n_items, n_labels) mask of the cells that follow from a keyword below them."""
    follows = np.zeros_like(present)
    for parent, tags in below.items():
        follows[:, parent] = present[:, tags].any(axis=1)
    return follows


def follow_the_tree(
    labels: np.ndarray, decided: np.ndarray, names: Sequence[str], branches: Mapping[str, Sequence[str]]
) -> None:
    """Change ``labels`` in place: parents come with a new keyword, and go with the last one below them."""
    below = descendants(names, only_paths(names, branches))
    # A parent goes after its own descendants.
    for parent, tags in sorted(below.items(), key=lambda pair: len(pair[1])):
        is_touched = decided[:, tags].any(axis=1)
        has_child = (labels[:, tags] == 1).any(axis=1)
        stands_alone = ((labels[:, parent] == 1) & ~has_child & ~is_touched).any()
        labels[is_touched & has_child, parent] = 1
        if not stands_alone:
            labels[is_touched & ~has_child & ~decided[:, parent] & (labels[:, parent] == 1), parent] = 0
