"""What a page needs to draw one item. A view is JSON, and ``pages/drawings.js`` draws it.

Every view has ``places``: for each tag's index, where the tag lies. The other keys say what the item is.

Item        Keys                              A place is
photo       picture, ratio, link              an SVG path
slide       heat (a picture a tag), ratio     an SVG path around a small focus, if there is one
document    passages (by position), size      passages' positions
bag         size                              instances' positions
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

View = dict[str, Any]
PICTURES = "pictures"  # the folder beside the page
HEAT = "heat"  # and that of the slides' heat maps
_FEW_INSTANCES = 3
# Of a longer document, a page holds the start and the passages that it marks.
_MOST_CHARACTERS, _SMALL_CHARACTERS = 20_000, 400


def instance_view(probabilities: np.ndarray, tags: Iterable[int]) -> View:
    """From a bag's (n_instances, n_labels) probabilities."""
    return {"size": len(probabilities), "places": {tag: _likeliest(probabilities[:, tag]) for tag in tags}}


def document_view(
    passages: Sequence[str], probabilities: np.ndarray, tags: Iterable[int], is_small: bool
) -> View:
    """A small view has only each tag's best passage."""
    places = {}
    for tag in tags:
        likeliest = _likeliest(probabilities[:, tag])
        likely = np.flatnonzero(probabilities[:, tag] > 0.5).tolist()
        places[tag] = likeliest[:1] if is_small else likely or likeliest
    n_first = 0 if is_small else int((np.cumsum(list(map(len, passages))) <= _MOST_CHARACTERS).sum())
    shown = set(range(n_first)).union(*places.values()) or {0}
    length = _SMALL_CHARACTERS if is_small else _MOST_CHARACTERS
    texts = {k: passages[k][:length] + "…" * (len(passages[k]) > length) for k in sorted(shown)}
    return {"size": len(passages), "places": places, "passages": texts}


def _likeliest(probabilities: np.ndarray) -> list[int]:
    """The positions of the best instances, the best first. Even a false tag has a best guess."""
    order = np.argsort(-probabilities, kind="stable")[:_FEW_INSTANCES]
    return [int(position) for position in order if probabilities[position] > probabilities.max() / 2]
