"""Which column of a table of documents holds the text, which the ids and which the tags."""

import re
import warnings
from dataclasses import dataclass

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Column, Columns, Grid
from cmiml_numba.data.frames.ids import ID_NAME, find_group_column, is_counter, names_groups
from cmiml_numba.data.frames.marks import mark_codes
from cmiml_numba.data.frames.roles import is_mistyped_label
from cmiml_numba.data.frames.words import TAG_NAME
from cmiml_numba.runtime.messages import OptionWarning, listed, option
from cmiml_numba.text.collection import split_sentences

_PASSAGE = "sentence|passage|paragraph"
_TEXT_NAME = re.compile(rf"text|{_PASSAGE}|abstract|body|content", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"(doc|document|article|paper)[ _-]?(id|name)?|pmid|doi", re.IGNORECASE)
_ENDS_IN_ID = re.compile(r".+[ _.-]id", re.IGNORECASE)
_WRITER = re.compile(r"user|author|customer|reviewer|speaker|sender", re.IGNORECASE)
_POSITION_NAME = re.compile(rf"position|({_PASSAGE}|sent|line)[ _-]?(id|index|no|number)?", re.IGNORECASE)


@dataclass
class TextRoles:
    text: int
    document: int | None  # None if each row is a document
    tags: list[int]
    group: int | None


def text_name(text_column: Column | None) -> re.Pattern[str]:
    """What the column of text may be called."""
    return re.compile(re.escape(text_column), re.IGNORECASE) if isinstance(text_column, str) else _TEXT_NAME


def find_text_roles(
    grid: Grid,
    text_column: Column | None,
    bag_column: Column | None,
    label_columns: Columns | None,
    *,
    needs_tags: bool,
    group_column: Column | None = None,
) -> TextRoles:
    """Follow the options, then the columns' names, then the values. Other columns are ignored."""
    document = None if bag_column is None else grid.find_one("bag_column", bag_column)
    tags = [] if label_columns is None else grid.find("label_columns", label_columns)
    free = [k for k in range(grid.width) if k != document and k not in tags]
    text = _text_column(grid, free) if text_column is None else grid.find_one("text_column", text_column)
    if text not in free or document in tags:
        raise grid.error(f"the options give {grid.title(tags[0] if text in free else text)} twice")
    free = [k for k in free if k != text and not _says_nothing(grid, k)]

    group = find_group_column(grid, free, group_column)
    free = [k for k in free if k != group]
    if document is None:
        plain = [k for k in free if not names_groups(grid.names[k])]
        document = _document_column(grid, plain)
        document = _document_column(grid, free) if document is None else document
        if (
            document is None
            and group_column is None
            and group is not None
            and not _WRITER.match(grid.names[group])
        ):
            # With no other id, a case's rows may be the passages of one document.
            document = _document_column(grid, [group])
            group = None if document == group else group
        free = [k for k in free if k != document]
    if label_columns is None:
        tags = [k for k in free if TAG_NAME.fullmatch(grid.names[k])]
        tags = tags or [k for k in free if _holds_flags(grid, k, text if document is None else document)]
    if bag_column is None and document is not None:
        _refuse_merging(grid, document, text, tags)
    others = [k for k in free if k not in tags]
    if document is None and others:
        _doubt_rows_are_documents(grid, others, text)
    if needs_tags and others and not tags:
        titles = listed([grid.names[k] for k in others])
        raise grid.header_error(
            "say with "
            + option("label_columns")
            + f" which of the columns {titles} hold tags, or name a table of them with "
            + option("tags")
        )
    return TextRoles(text, document, tags, group)


def _text_column(grid: Grid, free: list[int]) -> int:
    # A column called "sentence" may only number the sentences.
    named = [k for k in free if _TEXT_NAME.fullmatch(grid.names[k]) and not _holds_counts(grid, k)]
    if len(named) != 1:
        titles = listed([grid.names[k] for k in named or free])
        raise grid.header_error("say with " + option("text_column") + f" which of {titles} holds the text")
    return named[0]


def _document_column(grid: Grid, free: list[int]) -> int | None:
    # Beside "document", a column "id" names the rows.
    for patterns in ((_DOCUMENT_NAME,), (ID_NAME, _ENDS_IN_ID)):
        named = [k for k in free if any(pattern.fullmatch(grid.names[k]) for pattern in patterns)]
        if len(named) > 1:
            choice = " or ".join(map(grid.title, named[:2]))
            raise grid.header_error(f"the document id may be {choice}; choose with " + option("bag_column"))
        if named:
            return named[0]
    return None


def _refuse_merging(grid: Grid, document: int, text: int, tags: list[int]) -> None:
    """A column such as product_id may group whole documents, each with tags of its own."""
    name = grid.names[document]
    if _DOCUMENT_NAME.fullmatch(name) or ID_NAME.fullmatch(name):
        return
    ids, texts = grid.text(document), grid.text(text)
    tags_differ = len(set(zip(ids, *map(grid.text, tags), strict=True))) > len(set(ids))
    texts_differ = len(set(zip(ids, texts, strict=True))) > len(set(ids))
    sample = texts[:: len(texts) // 200 + 1]
    if tags_differ and texts_differ and np.mean([len(split_sentences(cell)) > 1 for cell in sample]) > 0.5:
        raise grid.header_error(
            f"rows with one {name!r} may be the passages of a document, as "
            + option("bag_column", name)
            + " says, or documents in a group, as "
            + option("group_column", name)
            + " says"
        )


def _doubt_rows_are_documents(grid: Grid, others: list[int], text: int) -> None:
    """Ids usually come before the text, so a column there is an error, and one after it only a warning."""
    advice = f"if {grid.title(others[0])} holds the document ids, say so with " + option("bag_column")
    if others[0] < text:
        raise grid.header_error("no column is named as ids are; " + advice + ", or else add a column 'id'")
    warnings.warn(OptionWarning(f"{grid.source}: each row is taken as a document; " + advice), stacklevel=4)


def _says_nothing(grid: Grid, column: int) -> bool:
    """Whether a column is a spacer, or numbers the rows or each document's passages."""
    if not grid.names[column] and not "".join(grid.text(column)).strip():
        return True
    return is_counter(grid, column) or bool(_POSITION_NAME.fullmatch(grid.names[column]))


def _holds_counts(grid: Grid, column: int) -> bool:
    return all(cell.strip().isdecimal() for cell in grid.text(column))


def _holds_flags(grid: Grid, column: int, document: int) -> bool:
    """Whether a column is 0/1. One with a slip counts, so that it is reported and not dropped."""
    codes = mark_codes(grid, column)
    return bool(np.any(codes < BLANK)) and (OTHER not in codes or is_mistyped_label(codes, grid, document))
