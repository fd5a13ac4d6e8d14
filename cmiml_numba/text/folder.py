"""A folder with one text file a document."""

import re
from collections import Counter
from itertools import compress
from mimetypes import guess_type
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.names import folded_name, without_excluded
from cmiml_numba.data.tag_table import untagged
from cmiml_numba.runtime.messages import OptionError, option, warn_of
from cmiml_numba.tables.bag_labels import BagLabels, read_bag_labels
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.text_files import read_text
from cmiml_numba.text.collection import Documents, split_sentences

SUFFIXES = (".txt", ".md")
_ABOUT_THE_FOLDER = ("readme", "license", "licence")
_OF_THE_TAGS = ("bag_column", "label_columns", "tag_separator", "uncertain", "sheet", "group_column")
_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+) *\r?\n(?=\s*(#[^\n]*\s+)*[\w -]+[:=]).*?^(\1|\.\.\.) *\r?$", re.DOTALL | re.MULTILINE
)
_HEADER_LINE = re.compile(r"\W{0,4}\w[\w -]{0,24}\W{0,2}[:：]+(.+)")
_HEADER_LINES = 15
# A line with several tabs, or with nothing but numbers.
_ROW = re.compile(r"([^\t]+\t){2}.*|[-+\d.e]+([\s,;]+[-+\d.e]+)+")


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
    files = _files_by_id(path, tags, settings)
    texts = {name: _FRONT_MATTER.sub("", read_text(file, settings.encoding)) for name, file in files.items()}
    ids = [name for name, text in texts.items() if text.strip()]
    if not ids:
        raise ValueError(f"{path}: there is no {' or '.join(SUFFIXES)} file with text")
    _refuse_tables(path, [texts[name] for name in ids])
    warn_of(
        path, "documents left out, as they have no text", [name for name in texts if not texts[name].strip()]
    )
    if tags is None or not settings.labelled:
        return Documents([_passages(texts[name], settings.split) for name in ids], untagged(ids))

    labelling = folder_tags(path, ids, tags, settings)
    names = np.array(labelling.tags.label_names)
    passages = [
        _passages(_without_tag_lines(texts[name], names[row == 1].tolist()), settings.split)
        for name, row in zip(ids, labelling.tags.cells, strict=True)
    ]
    paths = [files[name].relative_to(path).as_posix() for name in ids]
    documents = labelling.given_to(Documents(passages, labelling.tags), paths)
    if settings.keep_unlisted:
        return documents
    unlisted = sorted(compress(ids, ~labelling.is_listed))
    warn_of(path, f"documents with no row in {tags.name} are left out", unlisted)
    return documents.subset(labelling.is_listed)


def folder_tags(path: Path, ids: list[str], tags: Path, settings: TableSettings) -> BagLabels:
    files = _files_by_id(path, tags, settings)
    table: dict[str, Any] = {name: getattr(settings, name) for name in (*_OF_THE_TAGS, "encoding")}
    return read_bag_labels(tags, ids, "document", files=[files[name] for name in ids], **table)


def _files_by_id(path: Path, tags: Path | None, settings: TableSettings) -> dict[str, Path]:
    """An id is the file's name without the suffix, after its subfolders if another file has that name too."""
    files = without_excluded(path, text_files(path), settings.exclude) if path.is_dir() else [path]
    files = [file for file in files if not (tags is not None and tags.exists() and file.samefile(tags))]
    namesakes = Counter(file.stem for file in files)
    found: dict[str, Path] = {}
    for file in files:
        name = file.stem if namesakes[file.stem] == 1 else file.relative_to(path).with_suffix("").as_posix()
        if found.setdefault(name, file) != file:
            raise ValueError(f"{path}: two files would both be the document {name!r}")
    return found


def _passages(text: str, split: str) -> list[str]:
    if split == "rows":
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    return split_sentences(text)


def _without_tag_lines(text: str, tags: list[str]) -> str:
    """A first line such as "Topics: soil, water" would give the answer away."""
    lines, given = text.splitlines(keepends=True), set(map(folded_name, tags))
    for number, line in enumerate(lines[:_HEADER_LINES]):
        if field := _HEADER_LINE.fullmatch(line.strip()):
            values = re.split(r"""[,;|#\[\]*"']""", field[1])
            are_names = all(len(value.split()) < 5 for value in values)
            if are_names and given.intersection(map(folded_name, values)):
                lines[number] = "\n"
    return "".join(lines) if "".join(lines).strip() else text


def _refuse_tables(folder: Path, texts: list[str]) -> None:
    """Selections of sounds, boxes and measurements are often kept in .txt files too."""
    rows = [bool(_ROW.fullmatch(line)) for text in texts[:200] for line in text.strip().splitlines()[:20]]
    if folder.is_dir() and np.mean(rows) > 0.9:
        kinds = {(guess_type(file.name)[0] or "").partition("/")[0] for file in folder.rglob("*")}
        start = "sound is not read, and " if "audio" in kinds else ""
        raise ValueError(
            f"{folder}: {start}its text files hold tables, not prose; compute features for each item, "
            "and give a folder with one .npy file each, and a CSV table of their tags"
        )
