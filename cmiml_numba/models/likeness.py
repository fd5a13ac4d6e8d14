"""Ranking items by words, by examples, or by both. It serves search and new tags.

With z(·) standardised over the items, an item's point x, and the examples' points e,

    score = 2 · trust · z(cosine to the words) + z(mean over the examples of exp(2 x·e)).

The words are trusted as far as they rank the examples high, so a code or a foreign name does no harm.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from cmiml_numba.kernels.distances import unit

WORD_WEIGHT, _SHARPNESS = 2.0, 2.0
_MOST_EXAMPLES = 200
# Words that put the examples above this fraction of the items are trusted in full, and at chance not at all.
_TRUSTED_RANK = 0.9


class SearchSpace(Protocol):
    """A collection's items, as they are compared with words and with each other."""

    @property
    def points(self) -> np.ndarray:
        """(n_items, d) centred on the collection, and of length 1."""

    @property
    def knows_words(self) -> bool: ...

    def word_scores(self, words: Sequence[str]) -> np.ndarray:
        """(n_items, n_words) cosines."""

    def points_of(self, others: Sequence[Any]) -> np.ndarray:
        """(n_others, d) the points of items that are not in the collection."""

    def places(self, row: int, words: str) -> Any:
        """Where the words fit one item best, as its medium's ``locate`` would say it; or None."""


def n_standing_out(scores: np.ndarray) -> int:
    """How many of all the items' scores lie higher than chance would put the best of so many."""
    # Good matches would swell the deviation, so it is taken from the lower half.
    one_below, middle = np.quantile(scores, [0.16, 0.5])
    return int((scores > middle - (middle - one_below) * ndtri(0.5 / len(scores))).sum())


class BagSpace:
    """Bags of features, which are compared by their mean instance."""

    knows_words = False

    def __init__(self, bags: Any) -> None:
        self.points = unit(standardised(np.array([bags[row].mean(axis=0) for row in range(len(bags))])))

    def word_scores(self, words: Sequence[str]) -> np.ndarray:
        raise ValueError("features know no words")

    def points_of(self, others: Sequence[Any]) -> np.ndarray:
        raise ValueError(f"{others[0]} is not in the collection: name an example by its id")

    def places(self, row: int, words: str) -> None:
        """There are no words to place."""


def standardised(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9)


def example_scores(points: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """(n_items,) the second term above."""
    examples = examples[:: len(examples) // _MOST_EXAMPLES + 1]
    return standardised(np.exp(_SHARPNESS * (points @ examples.T)).mean(axis=1))


def trust_of(mean_rank: Any) -> Any:
    """From the mean fraction of the items that the words rank below an example."""
    return np.clip((mean_rank - 0.5) / (_TRUSTED_RANK - 0.5), 0, 1)


def new_tag_scores(space: SearchSpace, by_name: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """(n_items,) standardised, from the name's word scores and the ``rows`` of the examples.

    One must be there.
    """
    if by_name is None:
        return example_scores(space.points, space.points[rows])
    if not len(rows):
        return standardised(by_name)
    ranks = np.searchsorted(np.sort(by_name), by_name[rows]) / len(by_name)
    by_examples = example_scores(space.points, space.points[rows])
    return standardised(WORD_WEIGHT * trust_of(ranks.mean()) * standardised(by_name) + by_examples)
