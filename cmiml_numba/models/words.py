"""Passages as TF-IDF of the character 3- to 5-grams within their words. The n-grams are hashed, and not kept.

The matrix (n_passages, n_buckets) is the product of two far sparser ones, and is only ever held as those:
which words each passage has, and which n-grams each word has.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from cmiml_numba.data.bags import offsets_of

# Anything but white space and ASCII's punctuation. ``\w`` would cut words at the vowel signs of some scripts.
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+")
_N_BUCKETS = 1 << 20
_MOST_KEPT = 100_000  # n-grams, the commonest first
# An n-gram of fewer documents, or of fewer groups, teaches little, and keeping it could betray one of them.
_FEWEST_DOCUMENTS = 3
_ROWS_AT_ONCE = 2048


class WordMatrix(NamedTuple):
    words: sparse.csr_array  # (n_passages, n_words)
    grams: sparse.csr_array  # (n_words, n_buckets)

    @classmethod
    def of(cls, texts: Sequence[str], n_buckets: int = _N_BUCKETS, is_signed: bool = False) -> WordMatrix:
        """The counts of n-grams, in which a word counts once a text."""
        numbers: dict[str, int] = {"": 0}  # The hasher needs at least one word.
        rows = [
            [numbers.setdefault(word, len(numbers)) for word in dict.fromkeys(_WORD.findall(text.casefold()))]
            for text in texts
        ]
        columns = np.array([number for row in rows for number in row], np.int64)
        entries = np.ones(len(columns), np.float32), columns, offsets_of(list(map(len, rows)))
        hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=n_buckets, norm=None)
        hasher.set_params(alternate_sign=is_signed, dtype=np.float32)
        return cls(
            sparse.csr_array(entries, (len(rows), len(numbers))), sparse.csr_array(hasher.transform(numbers))
        )

    def times(self, weights: np.ndarray) -> np.ndarray:
        """(n_passages, n) the matrix times ``weights`` (n_buckets, n)."""
        return self.words @ (self.grams @ weights)

    def pieces(self) -> Iterator[Any]:
        """The matrix itself, some rows at a time."""
        for start in range(0, self.words.shape[0], _ROWS_AT_ONCE):
            yield self.words[start : start + _ROWS_AT_ONCE] @ self.grams


@dataclass(frozen=True, eq=False)
class Words:
    buckets: np.ndarray  # (n_buckets,) the hashes that are used
    rarities: np.ndarray  # (n_buckets,) their inverse document frequencies

    @classmethod
    def of(cls, documents: Sequence[Sequence[str]], groups: np.ndarray | None = None) -> Words:
        texts = [" ".join(passages) for passages in documents]
        counts = _n_texts_by_bucket(texts)
        if groups is not None:
            # A name that runs through one patient's documents is still one patient's.
            by_group = pd.Series(texts).groupby(groups).agg(" ".join).tolist()
            counts[_n_texts_by_bucket(by_group) < min(_FEWEST_DOCUMENTS, len(by_group))] = 0
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_KEPT])
        buckets = commonest[counts[commonest] >= _FEWEST_DOCUMENTS].astype(np.int32)
        return cls(buckets, (1 + np.log(len(documents) / counts[buckets])).astype(np.float32))

    def matrix(self, documents: Sequence[Sequence[str]]) -> WordMatrix:
        """A row for each passage, of length 1 or 0."""
        words, grams = WordMatrix.of([text for passages in documents for text in passages])
        grams = grams[:, self.buckets].multiply(self.rarities).tocsr()
        lengths = np.concatenate(
            [np.sqrt(piece.power(2).sum(axis=1)) for piece in WordMatrix(words, grams).pieces()]
        )
        return WordMatrix(words.multiply(1 / np.maximum(lengths, 1)[:, None]).tocsr(), grams)


def _n_texts_by_bucket(texts: Sequence[str]) -> np.ndarray:
    counts = np.zeros(_N_BUCKETS, np.int64)
    for piece in WordMatrix.of(texts).pieces():
        counts += np.bincount(piece.indices, minlength=_N_BUCKETS)
    return counts
