"""A folder with one text file a document."""

import re
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

from cmiml_numba.data.tag_table import untagged
from cmiml_numba.runtime.messages import OptionError, option, warn_of
from cmiml_numba.tables.bag_labels import read_bag_labels
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.text_files import read_text
from cmiml_numba.text.collection import Documents, split_sentences

SUFFIXES = (".txt", ".md")
_ABOUT_THE_FOLDER = ("readme", "license", "licence")
_OF_THE_TAGS = ("bag_column", "label_columns", "tag_separator", "uncertain", "sheet", "group_column")
# A table may name a document's file, with any folders before it.
_AROUND_ID = re.compile(r"^.*[/\\]|\.(txt|md)$", re.IGNORECASE)


def text_files(folder: Path) -> list[Path]:
    """In and below the folder, without hidden ones and without a README or licence."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(
        path
        for path in paths
        if path.stem.lower() not in _ABOUT_THE_FOLDER
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_document_folder(path: Path, tags: Path | None, settings: TableSettings) -> Documents:
    """A folder of text files, or one of them. With ``split="rows"``, a passage is a line."""
    for name in ("text_column", "key_column", "labels_sheet"):
        if getattr(settings, name) is not None:
            raise OptionError(option(name) + " does not apply to a folder of text files")
    for name in _OF_THE_TAGS if tags is None else ():
        if getattr(settings, name) is not None:
            raise OptionError(option(name) + " needs a table of " + option("tags"))
    passages = _passages_by_id(path, tags, settings)
    ids = list(passages)
    if tags is None or not settings.labelled:
        return Documents(list(passages.values()), untagged(ids))
    table: dict[str, Any] = {name: getattr(settings, name) for name in (*_OF_THE_TAGS, "encoding")}
    listed, groups, is_listed = read_bag_labels(tags, ids, "document", ignored=_AROUND_ID, **table)
    documents = Documents(list(passages.values()), listed, groups)
    if settings.keep_unlisted:
        return documents
    warn_of(path, f"documents with no row in {tags.name} are left out", sorted(compress(ids, ~is_listed)))
    return documents.subset(is_listed)


def _passages_by_id(path: Path, tags: Path | None, settings: TableSettings) -> dict[str, list[str]]:
    """An id is the file's name without the suffix, after its subfolders if another file has that name too."""
    files = text_files(path) if path.is_dir() else [path]
    files = [file for file in files if not (tags is not None and tags.exists() and file.samefile(tags))]
    namesakes = Counter(file.stem for file in files)
    passages: dict[str, list[str]] = {}
    for file in files:
        name = file.stem if namesakes[file.stem] == 1 else file.relative_to(path).with_suffix("").as_posix()
        if name in passages:
            raise ValueError(f"{path}: two files would both be the document {name!r}")
        text = read_text(file, settings.encoding)
        lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
        passages[name] = lines if settings.split == "rows" else split_sentences(text)
    if not any(passages.values()):
        raise ValueError(f"{path}: there is no {' or '.join(SUFFIXES)} file with text")
    warn_of(
        path, "documents left out, as they have no text", [name for name in passages if not passages[name]]
    )
    return {name: found for name, found in passages.items() if found}
