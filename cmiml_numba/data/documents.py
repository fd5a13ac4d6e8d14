"""A list of documents with their tags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cmiml_numba.data.collection import Collection
from cmiml_numba.data.fingerprints import text_fingerprint
from cmiml_numba.data.labels import is_frame
from cmiml_numba.data.sentences import split_sentences
from cmiml_numba.data.tag_table import TagTable


@dataclass(frozen=True, eq=False, repr=False)
class Documents(Collection):
    """Documents and their tags, as :func:`read_documents` returns them.

    Parameters
    ----------
    passages : list of n_documents lists of str
        Each document's passages, in order.
    tags : TagTable
        Its cells, names and ids are also ``labels``, ``label_names`` and ``bag_ids``.
    groups : list of n_documents str, optional
        Each document's group.
    name : str
        What reports call the documents.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cmiml_numba as cm
    >>> _ = Path("trips.csv").write_text("id,text,tags\\na,So late. Kind crew.,delay\\nb,Fine.,\\n")
    >>> cm.read_documents("trips.csv")
    Documents(2 documents, 3 passages, 1 labels)
    """

    passages: list[list[str]]
    tags: TagTable
    groups: list[str] | None = None
    name: str = "documents"
    medium = "text"

    def subset(self, key: Any) -> Documents:
        """Take some of the documents.

        Parameters
        ----------
        key : slice, mask of shape (n_documents,), or list of int
            The documents, in the order wanted.

        Returns
        -------
        Documents
            Those documents, with their tags, ids and groups.
        """
        rows = np.arange(len(self))[key]
        passages = [self.passages[row] for row in rows]
        return replace(self, passages=passages, tags=self.tags.subset(rows), groups=self._groups_at(rows))

    def _fingerprint(self, position: int) -> str:
        return text_fingerprint(self.passages[position])

    def __repr__(self) -> str:
        n_passages = sum(map(len, self.passages))
        return f"Documents({len(self)} documents, {n_passages} passages, {len(self.label_names)} labels)"


def passages_of(documents: Any) -> list[list[str]]:
    """Each document's passages, checked. A document that is one string is split into sentences."""
    if isinstance(documents, Documents):
        documents = documents.passages
    if isinstance(documents, Collection):
        raise ValueError(f"documents are needed, not {type(documents).__name__}")
    if isinstance(documents, str):
        raise ValueError("documents must be a list, but this is one string: pass [text]")
    if is_frame(documents):
        raise ValueError("documents must be a list of texts: pass one column, not the table")
    if isinstance(documents, bytes | Mapping) or not isinstance(documents, Iterable):
        raise ValueError(f"documents must be a list of texts, not {type(documents).__name__}")
    found = [_passages(document, position) for position, document in enumerate(documents)]
    if not found:
        raise ValueError("there are no documents")
    return found


def _passages(document: Any, position: int) -> list[str]:
    if isinstance(document, str):
        document = split_sentences(document)
    is_list = isinstance(document, Iterable) and not isinstance(document, bytes | Mapping)
    passages = list(document) if is_list else [document]
    for passage in passages:
        if not isinstance(passage, str):
            kind = type(passage).__name__
            raise ValueError(f"document {position} must be a string or a list of strings, but has a {kind}")
    if not any(passage.strip() for passage in passages):
        raise ValueError(f"document {position} has no text")
    # NumPy's strings have another repr, and so would have another key in the cache.
    return [str(passage) for passage in passages]
