"""A folder with one text file a document."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.documents import Documents
from cmiml_numba.data.frames.grid import warn_of
from cmiml_numba.data.sentences import split_sentences
from cmiml_numba.io.bag_labels import read_bag_labels
from cmiml_numba.io.tables.settings import TableSettings
from cmiml_numba.io.text import read_text
from cmiml_numba.runtime.messages import OptionError, option

SUFFIXES = (".txt", ".md")
# A table may name a document's file, with any folders before it.
_AROUND_ID = re.compile(r"^.*[/\\]|\.(txt|md)$", re.IGNORECASE)


def text_files(folder: Path) -> list[Path]:
    """Those that lie directly in the folder, without hidden ones."""
    paths = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(path for path in paths if not path.name.startswith("."))


def read_document_folder(folder: Path, tags: Path | None, settings: TableSettings) -> Documents:
    """A document's id is its file's name without the suffix. With ``split="rows"``, a passage is a line."""
    for name in ("text_column", "key_column", "labels_sheet"):
        if getattr(settings, name) is not None:
            raise OptionError(option(name) + " does not apply to a folder of text files")
    passages: dict[str, list[str]] = {}
    for path in text_files(folder):
        if tags is not None and tags.exists() and path.samefile(tags):
            continue
        if path.stem in passages:
            raise ValueError(f"{folder}: two files would both be the document {path.stem!r}")
        text = read_text(path, settings.encoding)
        lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
        passages[path.stem] = lines if settings.split == "rows" else split_sentences(text)
    ids = [name for name, found in passages.items() if found]
    if not ids:
        raise ValueError(f"{folder}: there is no {' or '.join(SUFFIXES)} file with text")
    warn_of(folder, "documents left out, as they have no text", sorted(set(passages) - set(ids)))
    if tags is None or not settings.labelled:
        return Documents([passages[name] for name in ids], np.zeros((len(ids), 0), np.int64), [], ids)
    table: dict[str, Any] = {
        name: getattr(settings, name)
        for name in ("bag_column", "label_columns", "tag_separator", "uncertain", "sheet", "encoding")
    }
    frame = read_bag_labels(tags, ids, "document", ignored=_AROUND_ID, **table)
    warn_of(folder, f"documents with no row in {tags.name} are left out", sorted(set(ids) - set(frame.index)))
    ids = list(frame.index)
    return Documents([passages[name] for name in ids], frame.to_numpy(), list(frame.columns), ids)
