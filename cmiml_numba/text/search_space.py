"""Documents as a ``SearchSpace``."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.prediction import FoundInstances
from cmiml_numba.kernels.distances import unit
from cmiml_numba.text.passages import TextPassages

# A passage is marked if its cosine is nearer than about this to the best one's.
_NEAR = 0.05


class DocumentSpace:
    """Words are compared with a document's best passage, and documents with each other by their mean one."""

    knows_words = True

    def __init__(self, encoder: TextPassages, bags: Bags) -> None:
        self.encoder = encoder
        self.bags = bags
        self.centre = _means(bags).mean(axis=0)

    @cached_property
    def points(self) -> np.ndarray:
        return unit(_means(self.bags) - self.centre)

    def word_scores(self, words: Sequence[str]) -> np.ndarray:
        return np.maximum.reduceat(self.bags.instances @ self._vectors(words).T, self.bags.offsets[:-1])

    def points_of(self, others: Sequence[Any]) -> np.ndarray:
        """From text files."""
        texts = [Path(other).read_text("utf-8-sig") for other in others]
        return unit(_means(self.encoder.transform(texts)) - self.centre)

    def places(self, row: int, words: str) -> FoundInstances:
        cosines = self.bags[row] @ self._vectors([words]).T
        return FoundInstances(row, [words], [words], 2 ** ((cosines - cosines.max()) / _NEAR))

    def _vectors(self, words: Sequence[str]) -> np.ndarray:
        return self.encoder.transform([[word.replace("_", " ")] for word in words]).instances


def _means(bags: Bags) -> np.ndarray:
    return unit(np.add.reduceat(bags.instances, bags.offsets[:-1]))
