"""Rows of labels go by position, so a frame that was sorted after it was read would tag the wrong items."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cmiml_numba.data.collection import Collection, check_rows, misplaced_row
from cmiml_numba.data.documents import Documents
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.data.labels import row_names
from cmiml_numba.data.photos import PHOTO_SUFFIXES


def check_photo_rows(photos: Sequence[Any], Y: Any, *, allow_others: bool = True) -> None:
    """Refuse a frame in which one photo's row has the path, or the end of the path, of another.

    With ``allow_others``, a row may name a photo that is not among these, such as a crop's original.
    """
    rows = row_names(Y)
    if len(rows) != len(photos):
        return
    sources = [photo[0] if isinstance(photo, tuple) and photo else photo for photo in photos]
    names = [_names_of(source) for source in sources]
    known = set[str]().union(*names)
    for row, source, own in zip(rows, sources, names, strict=True):
        if own and isinstance(row, str | os.PathLike):
            name = _plain(row)
            spellings = {name, _plain(Path(row).absolute())}
            is_photo = spellings & known or (not allow_others and name.lower().endswith(PHOTO_SUFFIXES))
            if is_photo and not spellings & own:
                raise misplaced_row("photos", os.fspath(row), os.fspath(source))


def check_document_rows(documents: Any, Y: Any) -> None:
    """Refuse a frame in which one document's row has the id of another."""
    if isinstance(documents, Documents):
        check_rows(documents.bag_ids, Y, "documents")


def check_file_rows(bags: Any, Y: Any) -> None:
    """Refuse a frame in which one item's or feature file's row has the id of another."""
    if isinstance(bags, Collection):
        check_rows(bags.bag_ids, Y, "items")
    elif isinstance(bags, FileBags):
        check_rows([file.path.stem for file in bags.files], Y, "files")


def _names_of(source: Any) -> set[str]:
    """A file's whole path, and each ending of it. An array has none."""
    if not isinstance(source, str | os.PathLike):
        return set()
    parts = _plain(Path(source).absolute()).split("/")
    return {"/".join(parts[start:]) for start in range(len(parts))}


def _plain(path: str | os.PathLike[str]) -> str:
    return unicodedata.normalize("NFC", os.fspath(path)).replace(os.sep, "/")
