"""A list of documents with their tags."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from cmiml_numba.data.collection import Collection, check_rows, fingerprint_of
from cmiml_numba.data.labels import is_frame
from cmiml_numba.data.near_duplicates import alike_groups
from cmiml_numba.data.tag_table import TagTable

# The cosine between two documents' sets of three words in a row.
_SAME_TEXT = 0.8
# Phrases in more documents than this are formulas. Skipping them keeps the search near linear.
_MOST_DOCUMENTS_A_PHRASE = 200
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\r\s*\r|\n(?=\s*[-*•]\s)")
# A full stop of Chinese or Japanese needs no space after it.
_END = re.compile(r"""[.!?…؟।॥۔։።፧။។]+["'”’»)\]]* |[。！？｡]+[」』”）]*""")
_SHORT_WORDS = "Mr|Mrs|Ms|Dr|Prof|St|No|[Ff]igs?|Eq|vs|cf|al|approx"
_ABBREVIATION = re.compile(rf"""(?:^|[ ("'“])(?:(?:[A-Za-z]\.)+[A-Za-z]|[A-Z]|{_SHORT_WORDS})\. $""")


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
    columns : dict of str to list of n_documents str
        The columns of the table that were used for nothing, by title.
    roles : dict of str to (str, str)
        By title, what each column was taken for, and why.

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
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    roles: Mapping[str, tuple[str, str]] = field(default_factory=dict)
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
        groups, columns = self._groups_at(rows), self._columns_at(rows)
        return replace(self, passages=passages, tags=self.tags.subset(rows), groups=groups, columns=columns)

    def _instances(self, position: int) -> list[str]:
        return self.passages[position]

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


def text_fingerprint(passages: Iterable[str]) -> str:
    """However the text is spaced or split."""
    return fingerprint_of("".join("".join(passages).split()).encode(errors="surrogatepass"))


def check_document_rows(documents: Any, Y: Any) -> None:
    """Refuse a frame in which one document's row has the id of another."""
    if isinstance(documents, Documents):
        check_rows(documents.bag_ids, Y, "documents")


def document_copies(documents: Sequence[Sequence[str]]) -> np.ndarray | None:
    """:func:`alike_groups` of documents that share most of their phrases, given each one's passages."""
    from sklearn.feature_extraction.text import HashingVectorizer

    # A letter of a script without spaces counts as a word.
    words = r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]|\w+"
    hasher = HashingVectorizer(token_pattern=words, ngram_range=(3, 3), n_features=1 << 22, binary=True)
    phrases = sparse.csc_array(hasher.transform([" ".join(passages) for passages in documents]))
    is_rare = np.diff(phrases.indptr) <= _MOST_DOCUMENTS_A_PHRASE
    return alike_groups(sparse.csr_array(phrases[:, np.flatnonzero(is_rare)]), _SAME_TEXT)


def split_sentences(text: str) -> list[str]:
    """The sentences, with single spaces. A blank line or a bullet ends one, but no lone line break.

    So does a full stop, question mark or exclamation mark before a space, unless it ends an initial or a
    common English abbreviation, or a small letter follows.
    """
    sentences = []
    for block in _PARAGRAPH_BREAK.split(text):
        paragraph, start = " ".join(block.split()), 0
        for mark in _END.finditer(paragraph):
            end = mark.end()
            goes_on = _is_small(paragraph[end : end + 1]) and mark[0].endswith(" ")
            is_list_number = paragraph[start : mark.start()].isdecimal()
            if not (goes_on or is_list_number or _ABBREVIATION.search(paragraph, max(end - 12, 0), end)):
                sentences.append(paragraph[start:end].strip())
                start = end
        sentences.append(paragraph[start:].strip())
    return [sentence for sentence in sentences if sentence]


def _is_small(letter: str) -> bool:
    # Python counts Georgian's letters as small, but its sentences begin with no other.
    return letter.islower() and letter.title() != letter
