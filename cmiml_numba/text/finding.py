"""Finding passages: those that carry each tag, as a table, and those that fit some words."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.labels import bag_ids_of_frame
from cmiml_numba.data.prediction import FoundInstances
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.kernels.distances import unit
from cmiml_numba.text.collection import Documents, check_document_rows, passages_of
from cmiml_numba.text.passages import TextPassages

THRESHOLD = 0.5
# A search marks a passage if its cosine is nearer than about this to the best one's.
_NEAR = 0.05


def find_passages(model: Any, documents: Any, Y: Any = None, *, threshold: float = THRESHOLD) -> pd.DataFrame:
    """List the passages that carry each tag.

    A passage is listed for each tag whose probability is above ``threshold``. A document's likeliest passage
    for each tag that the document has is listed too, even if it is below.

    Parameters
    ----------
    model : AutoTagger or Pipeline
        Fitted on text. A pipeline is :class:`TextPassages` and a model with ``predict_instance_proba``.
    documents : Documents, or a list of n_documents strings or lists of strings
        A string is split into sentences. The tags that ``Documents`` holds are not read: give them as ``Y``.
    Y : (n_documents, n_labels) array or DataFrame, optional
        The tags to locate. By default, and for a document that has none, the predicted ones.
    threshold : float
        From 0 to 1.

    Returns
    -------
    DataFrame with one row for each passage and tag found, in the order of the text
        ``document``, which is its id, or its index in ``Y`` or in a Series, or else its position;
        the passage's ``position`` there, from 0; its ``text``; the ``tag``; and its ``probability``.
    """
    model = getattr(model, "model_", model)
    if not (isinstance(model, Pipeline) and isinstance(model[0], TextPassages)):
        raise ValueError("model must be an AutoTagger of text, or a Pipeline that starts with TextPassages")
    last = model[-1]
    if not hasattr(last, "predict_instance_proba"):
        raise ValueError(f"{type(last).__name__} gives passages no probabilities: use Tagger or TagFinder")
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    check_document_rows(documents, Y)
    passages = passages_of(documents)
    bags, names = model[:-1].transform(passages), last.label_names_
    tags = last._given_or_predicted(bags, last._given_tags(Y, len(bags)))
    tagged = Documents(passages, TagTable(tags, names, _ids(documents, Y, len(passages))))
    return passage_table(tagged, last.predict_instance_proba(bags, Y), threshold)


def passage_table(
    documents: Documents, probabilities: np.ndarray, threshold: float = THRESHOLD
) -> pd.DataFrame:
    """The result of :func:`find_passages`, from (n_passages, n_labels) probabilities."""
    sizes = [len(passages) for passages in documents.passages]
    offsets, found = offsets_of(sizes), probabilities > threshold
    for bag, label in np.argwhere(documents.labels == 1):
        best = offsets[bag] + probabilities[offsets[bag] : offsets[bag + 1], label].argmax()
        found[best, label] = probabilities[best, label] > 0
    rows, labels = np.nonzero(found)
    bags = np.repeat(np.arange(len(sizes)), sizes)[rows]
    positions = rows - offsets[bags]
    return pd.DataFrame(
        {
            "document": [documents.bag_ids[bag] for bag in bags],
            "position": positions,
            "text": [documents.passages[bag][k] for bag, k in zip(bags, positions, strict=True)],
            "tag": [documents.label_names[label] for label in labels],
            "probability": probabilities[rows, labels],
        }
    )


def _ids(documents: Any, Y: Any, n_documents: int) -> list[Any]:
    if isinstance(documents, Documents):
        return documents.bag_ids
    if isinstance(documents, pd.Series):
        return list(documents.index)
    return list(bag_ids_of_frame(Y) or range(n_documents))


class DocumentSpace:
    """Words are compared with a document's best passage, and documents with each other by their mean one."""

    knows_words = True

    def __init__(self, encoder: TextPassages, bags: Bags) -> None:
        self.encoder = copy(encoder).set_params(verbose=0)  # A few words need no progress bar.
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
