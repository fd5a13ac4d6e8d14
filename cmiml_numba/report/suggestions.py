"""Which tags the review page suggests for which items, tag by tag."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

# A tag that has any suggestion this likely is offered. Its list goes on to the second number, to
# fill a screen.
_LIKELY, _POSSIBLE, _SCREEN = 0.2, 0.05, 24
# A new tag's probabilities say little, so it gets this many whatever they are.
_OF_A_NEW_TAG = 96
_MOST_A_TAG, _MOST_IN_ALL = 1000, 20_000


class Tile(NamedTuple):
    probability: float
    bags: list[int]  # one item, or the frames of a burst; the likeliest first


def choose_suggestions(
    probabilities: np.ndarray, bursts: np.ndarray | None, new_tags: Collection[int]
) -> dict[int, list[Tile]]:
    """Each tag's tiles, the likeliest first; the new tags first, and then those with most to gain.

    ``probabilities`` (n_items, n_labels) is that an item has a tag which it was not given; 0 if it is not to
    be asked.
    """
    rows_of = {}
    for tag, column in enumerate(probabilities.T):
        n_likely = np.count_nonzero(column >= _LIKELY)
        n_filling = min(np.count_nonzero(column >= _POSSIBLE), _SCREEN) if n_likely else 0
        n_new = min(np.count_nonzero(column), _OF_A_NEW_TAG) if tag in new_tags else 0
        if count := min(max(n_likely, n_filling, n_new), _MOST_A_TAG):
            rows_of[tag] = np.argsort(-column, kind="stable")[:count]
    # If there are too many, every tag keeps its best ones.
    turns = np.sort(np.concatenate([[0], *(np.arange(len(rows)) for rows in rows_of.values())]))
    longest = int(turns[:_MOST_IN_ALL][-1]) + 1

    suggestions = {}
    for tag in sorted(
        rows_of, key=lambda tag: (tag not in new_tags, -probabilities[rows_of[tag], tag].sum())
    ):
        tiles: dict[int, Tile] = {}
        for row in rows_of[tag][:longest].tolist():
            key = row if bursts is None else bursts[row]
            tiles.setdefault(key, Tile(float(probabilities[row, tag]), [])).bags.append(row)
        suggestions[tag] = list(tiles.values())
    return suggestions
