"""Which column of a table of documents holds the text, which the ids and which the tags."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from cmiml_numba.data.frames.grid import BLANK, OTHER, Column, Columns, Grid
from cmiml_numba.data.frames.groups import find_group_column, names_groups
from cmiml_numba.data.frames.ids import ID_NAME, is_counter
from cmiml_numba.data.frames.marks import mark_codes
from cmiml_numba.data.frames.roles import is_mistyped_label, why_taken
from cmiml_numba.data.frames.words import TAG_NAME
from cmiml_numba.runtime.messages import listed, option
from cmiml_numba.tables.tags import find_tag_columns
from cmiml_numba.text.collection import split_sentences

_PASSAGE = "sentence|passage|paragraph"
_TEXT_NAME = re.compile(rf"text|{_PASSAGE}|abstract|body|content", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"(doc|document|article|paper)[ _-]?(id|name)?|pmid|doi", re.IGNORECASE)
_CITATION = re.compile("doi|pmid", re.IGNORECASE)
# Four words, or a run of letters in a script that is written without spaces.
SENTENCE = re.compile(r"([^\W\d]\S{0,30} +){3}\w|[\u0e00-\u0eff\u3040-\u9fff]{5}")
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

    grid.take([text], "text", why_taken(text_column, "it is named so, or holds the most prose"))
    group = find_group_column(grid, free, group_column)
    free = [k for k in free if k != group]
    if document is None:
        plain = [k for k in free if not names_groups(grid.names[k])]
        # With no other id, a case's rows may be the passages of one document.
        is_case = group is not None and group_column is None and not _WRITER.match(grid.names[group])
        places = [plain, free, [group] if group is not None and is_case else []]
        document = next((k for own in places if (k := _named_ids(grid, own, text)) is not None), None)
        group = None if document == group else group
        free = [k for k in free if k != document]
    if label_columns is None:
        tags = [k for k in free if TAG_NAME.fullmatch(grid.names[k])]
        tags = tags or [k for k in free if _holds_flags(grid, k, text if document is None else document)]
        grid.take(tags, "tags", "it is named so, or holds only marks")
    if document is None:
        document = _unnamed_ids(grid, [k for k in free if k < text and k not in tags], text, tags)
    elif bag_column is None:
        _refuse_merging(grid, document, text, tags)
    others = [k for k in free if k != document]
    if needs_tags and others and not tags:
        tags = find_tag_columns(grid, others, is_sure=False)
    grid.take(
        [] if document is None else [document], "ids", why_taken(bag_column, "it tells the texts apart")
    )
    return TextRoles(text, document, tags, group)


def prose_lengths(grid: Grid, columns: Iterable[int]) -> dict[int, int]:
    """The characters in the first rows of each column whose cells are mostly sentences, and mostly differ."""
    lengths = {}
    for column in columns:
        cells = [cell for cell in grid.text(column)[:500] if cell.strip()]
        sentences = {cell for cell in cells if SENTENCE.search(cell) and cell[0] not in "[{"}
        if 2 * len(sentences) > len(set(cells)) and 4 * len(sentences) > min(len(grid.lines), 500):
            lengths[column] = sum(map(len, cells))
    return lengths


def _text_column(grid: Grid, free: list[int]) -> int:
    # A column called "sentence" may only number the sentences.
    found = [k for k in free if _TEXT_NAME.fullmatch(grid.names[k]) and not _holds_counts(grid, k)]
    if not found:
        lengths = prose_lengths(grid, free)
        found = [k for k in lengths if 2 * lengths[k] > max(lengths.values())]
    if len(found) != 1:
        titles = listed([grid.names[k] for k in found or free])
        raise grid.header_error("say with " + option("text_column") + f" which of {titles} holds the text")
    return found[0]


def _named_ids(grid: Grid, free: list[int], text: int) -> int | None:
    # Beside "document", a column "id" names the rows.
    for patterns in ((_DOCUMENT_NAME,), (ID_NAME, _ENDS_IN_ID)):
        named = [k for k in free if any(pattern.fullmatch(grid.names[k]) for pattern in patterns)]
        named = [k for k in named if _tells_documents_apart(grid, k, text)]
        distinct = [k for k in named if len(set(grid.text(k))) == len(grid.lines)]
        if len(named) > 1 and not (distinct and (distinct == named or _are_whole_documents(grid, text))):
            choice = " or ".join(map(grid.title, named[:2]))
            raise grid.header_error(f"the document id may be {choice}; choose with " + option("bag_column"))
        if named:
            return (distinct or named)[0]
    return None


def _tells_documents_apart(grid: Grid, column: int, text: int) -> bool:
    """A DOI is missing for some papers, and shared by a book's chapters. Passages share most of their ids."""
    name, ids = grid.names[column], [cell.strip() for cell in grid.text(column)]
    is_citation = bool(_CITATION.fullmatch(name))
    if "" in ids and (is_citation or not (_DOCUMENT_NAME.fullmatch(name) or ID_NAME.fullmatch(name))):
        return False
    n_texts = Counter(key for key, _ in set(zip(ids, grid.text(text), strict=True)))
    n_shared = sum(count > 1 for count in n_texts.values())
    return not (0 < n_shared < len(n_texts) / 2 and (is_citation or _are_whole_documents(grid, text)))


def _unnamed_ids(grid: Grid, columns: list[int], text: int, tags: list[int]) -> int | None:
    """A column of codes that are filled and distinct. Runs of sentences under one code are ambiguous."""
    for column in columns:
        ids = [cell.strip() for cell in grid.text(column)]
        n_ids = len(set(ids))
        if not all(len(key.split()) == 1 for key in ids) or OTHER not in grid.flags(column):
            continue
        if n_ids == len(ids):
            return column
        is_in_runs = 1 < n_ids == len(list(groupby(ids)))
        tags_agree = bool(tags) and len(set(zip(ids, *map(grid.text, tags), strict=True))) == n_ids
        if is_in_runs and tags_agree and not _are_whole_documents(grid, text):
            raise _passages_or_documents(grid, column)
    return None


def _are_whole_documents(grid: Grid, text: int) -> bool:
    sample = [cell for cell in grid.text(text)[:: len(grid.lines) // 200 + 1] if cell.strip()]
    return 2 * sum(len(split_sentences(cell)) > 1 for cell in sample) > len(sample)


def _refuse_merging(grid: Grid, document: int, text: int, tags: list[int]) -> None:
    """A column such as product_id may group whole documents, each with tags of its own."""
    if _DOCUMENT_NAME.fullmatch(grid.names[document]) or ID_NAME.fullmatch(grid.names[document]):
        return
    ids = grid.text(document)
    tags_differ = len(set(zip(ids, *map(grid.text, tags), strict=True))) > len(set(ids))
    texts_differ = len(set(zip(ids, grid.text(text), strict=True))) > len(set(ids))
    if tags_differ and texts_differ and _are_whole_documents(grid, text):
        raise _passages_or_documents(grid, document)


def _passages_or_documents(grid: Grid, column: int) -> ValueError:
    name = grid.names[column]
    passages = f"rows with one {name!r} may be the passages of a document, as " + option("bag_column", name)
    return grid.header_error(
        passages + " says, or documents in a group, as " + option("group_column", name) + " says"
    )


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
