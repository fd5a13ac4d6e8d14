"""A table of documents, with a passage or a whole document in a row, and the roles of its columns."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from cmiml_numba.data.frames.convert import bag_ids_of
from cmiml_numba.data.frames.grid import BLANK, OTHER, Column, Columns, Grid, number_in
from cmiml_numba.data.frames.groups import find_group_column, groups_in, names_groups
from cmiml_numba.data.frames.ids import ID_NAME, is_counter
from cmiml_numba.data.frames.marks import mark_codes
from cmiml_numba.data.frames.roles import is_mistyped_label, why_taken
from cmiml_numba.data.frames.words import TAG_NAME
from cmiml_numba.data.tag_table import untagged
from cmiml_numba.data.validation import check_choice
from cmiml_numba.formats.options import SPLITS
from cmiml_numba.formats.toolkits import first_lines
from cmiml_numba.runtime.memory import collector_paused
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.tables.bag_labels import joined_tags, of_first_table, with_sheets, with_table_notes
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.records import column_names_of, is_parquet
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.tags import find_tag_columns, tags_in, with_presence
from cmiml_numba.tables.workbooks import is_workbook
from cmiml_numba.text.collection import Documents, split_sentences
from cmiml_numba.text.folder import read_document_folder

_MOST_COLUMNS, _MOST_NUMBERS = 100, 15  # in a table whose column of text has no usual name
_HEADER_LINES = 20  # among which the header stands, below any titles
# Two words, or a run of letters in a script that is written without spaces.
_PROSE = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\W\x00-\xff]{4}")
_PASSAGE = "sentence|passage|paragraph"
_TEXT_NAME = re.compile(rf"text|{_PASSAGE}|abstract|body|content", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"(doc|document|article|paper)[ _-]?(id|name)?|pmid|doi", re.IGNORECASE)
_CITATION = re.compile("doi|pmid", re.IGNORECASE)
# Four words, or a run of letters in a script that is written without spaces.
_SENTENCE = re.compile(r"([^\W\d]\S{0,30} +){3}\w|[\u0e00-\u0eff\u3040-\u9fff]{5}")
_ENDS_IN_ID = re.compile(r".+[ _.-]id", re.IGNORECASE)
_WRITER = re.compile(r"user|author|customer|reviewer|speaker|sender", re.IGNORECASE)
_POSITION_NAME = re.compile(rf"position|({_PASSAGE}|sent|line)[ _-]?(id|index|no|number)?", re.IGNORECASE)


def read_documents(
    path: str | os.PathLike[str],
    tags: str | os.PathLike[str] | None = None,
    *,
    text_column: Column | None = None,
    split: str = "auto",
    labelled: bool = True,
    bag_column: Column | None = None,
    label_columns: Columns | None = None,
    tag_separator: str | None = None,
    key_column: Column | None = None,
    uncertain: str | None = None,
    sheet: str | int | None = None,
    labels_sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    group_column: Column | None = None,
    keep_unlisted: bool = False,
    exclude: Sequence[str] | str | None = None,
) -> Documents:
    """Read documents and their tags from a CSV, TSV, xlsx or Parquet table with a header, or from a folder.

    A row is a passage or a whole document. A document's rows need not be together. Rows with no text give
    no passage, and a document with no text is left out, with a warning.

    Parameters
    ----------
    path : str or path
        The table: a document id, a text, and perhaps the tags. Without ids, each row is a document.
        Or a folder with one ``.txt`` or ``.md`` file a document, whose id is its name without the suffix.
    tags : str or path, optional
        A second table: 0/1 columns, a list of tags in one cell, or one row for each document and tag.
    text_column : str or int, optional
        The column of text, by name or by position from 0. By default the one named so, or the longest prose.
    split : {"auto", "rows", "sentences"}
        A passage is a row, or a sentence of a row. "auto" takes sentences if each document has one text.
    labelled : bool
        False reads no tags.
    bag_column : str or int, optional
        The column of document ids. By default the one with a name such as ``document`` or ``id``.
    label_columns : list of str or int, optional
        The 0/1 columns of the tags, or columns that list them; of the second table, if there is one. By
        default those with a name such as ``tags``, or else the 0/1 columns. A document has every tag that
        one of its rows lists, but its rows must agree in 0/1 columns.
    tag_separator : str, optional
        What separates the tags in a cell. By default a comma, a semicolon, a bar or a line break.
    key_column : str or int, optional
        The column of ids in ``tags``. Needed only where several could be it.
    uncertain : {"absent", "present", "refuse"}, optional
        How labels such as ``?``, or -1 beside 0, count. By default they are unknown: NaN.
    sheet, labels_sheet : str or int, optional
        The name or position of the sheet in ``path``, and of that in ``tags``. Needed only where several
        sheets of a workbook have content.
    encoding : str
        The text encoding of a CSV or TSV table.
    group_column : str or int, optional
        The column of patients or other groups. By default one with a name such as ``patient`` or ``case_id``.
    keep_unlisted : bool
        Keep a folder's documents that have no row in ``tags``, with unknown tags.
    exclude : list of str, optional
        Patterns of files and folders to leave out, such as ``Trash`` or ``draft*``.

    Returns
    -------
    Documents
        The passages, and labels of shape (n_documents, n_labels), in the order of first appearance.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cmiml_numba as cm
    >>> _ = Path("trips.csv").write_text("id,text,tags\\na,Late again. Kind crew.,delay;staff\\nb,Fine.,\\n")
    >>> documents = cm.read_documents("trips.csv")
    >>> documents.passages, documents.label_names
    ([['Late again.', 'Kind crew.'], ['Fine.']], ['delay', 'staff'])
    """
    check_choice("split", split, SPLITS)
    settings = TableSettings.among(locals())
    path = Path(path)
    second = None if tags is None else Path(tags)
    if path.is_dir() or path.suffix.lower() == ".md":
        return replace(read_document_folder(path, second, settings), name=path.resolve().name)
    if exclude:
        raise OptionError(option("exclude") + " applies to a folder, not to a table")
    return replace(documents_and_tags(path, second, settings)[0], name=path.stem)


def names_text(path: Path, settings: TableSettings) -> bool:
    """Whether a text file begins as a table of documents does, with a column that is named like text."""
    lines = first_lines(path, settings.encoding)[:_HEADER_LINES]
    return any(
        text_name(None).fullmatch(cell.strip(' "')) for line in lines for cell in re.split("[,;\t]", line)
    )


def has_prose(path: Path, settings: TableSettings) -> bool:
    """Whether a table has a column of text: by its name, or else by its values if few others are numbers."""
    name = text_name(None)
    # A large table of features should not be read twice.
    if is_parquet(path):
        titles = column_names_of(path)
        may_have = len(titles) <= _MOST_COLUMNS or any(map(name.fullmatch, titles))
    else:
        lines = ["text"] if is_workbook(path) else first_lines(path, settings.encoding)[:_HEADER_LINES]
        words = [word for line in lines for word in re.findall(r"\w+", line)]
        may_have = any(map(name.fullmatch, words)) or any(
            _SENTENCE.search(line) or "\\u" in line for line in lines
        )
    if not may_have:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            grid = read_grid(path, header=True, sheet=settings.sheet, encoding=settings.encoding, lone=name)
    except ValueError:
        return False  # The reader proper says what is wrong.
    for column in (column for column, title in enumerate(grid.names) if name.fullmatch(title)):
        is_prose = [bool(_PROSE.search(cell)) for cell in grid.text(column) if cell.strip()]
        if not is_prose or np.mean(is_prose) > 0.25:
            return True
    columns = [column for column in range(grid.width) if OTHER in grid.flags(column)]
    numbers = np.array([[number_in(cell) for cell in grid.text(column)[:20]] for column in columns] or [[]])
    n_numeric = np.isfinite(numbers).all(axis=1).sum()
    n_measures = (np.nan_to_num(numbers) % 1 > 0).any(axis=1).sum()
    are_features = n_numeric > _MOST_NUMBERS or 2 * n_measures >= len(columns) - 1 > 0
    return not are_features and bool(_prose_lengths(grid, columns))


@collector_paused()
def documents_and_tags(
    path: Path, second: Path | None, settings: TableSettings, builds_labels: bool = True
) -> tuple[Documents, TaggedRows | None]:
    """The documents, and where their tags stand."""
    settings = with_sheets(path, second, settings)
    name = text_name(settings.text_column)
    grid = read_grid(path, header=True, sheet=settings.sheet, encoding=settings.encoding, lone=name)
    first = of_first_table(grid, second, settings)
    roles = _find_roles(grid, first, has_second_table=second is not None)
    if second is not None and roles.document is None:
        roles = replace(roles, document=roles.group, group=None)  # Nothing else can tie the two tables.
    grid.refuse_unsaved([roles.text])
    if roles.document is not None:
        bag_ids, bag_of_row = bag_ids_of(grid, roles.document)
    else:
        bag_ids, bag_of_row = list(map(str, range(len(grid.lines)))), np.arange(len(grid.lines))

    table, bag_of_key = None, bag_of_row.tolist()
    if settings.labelled and second is not None:
        if roles.document is None:
            raise grid.header_error(f"no column of document ids ties these rows to those of {second}")
        table, bag_of_key = joined_tags(second, grid, roles.document, bag_ids, settings, "document")
    elif settings.labelled and roles.tags:
        keys = [bag_ids[bag] for bag in bag_of_row]
        table = tags_in(grid, keys, roles.tags, settings, were_chosen=first.label_columns is not None)
        table = with_presence(table, roles.others, settings.uncertain)
    tags = table.joined_table(bag_of_key, bag_ids) if table and builds_labels else untagged(bag_ids)
    groups = groups_in(grid, roles.group, bag_of_row.tolist(), bag_ids)

    passages = _passages(grid, roles.text, bag_of_row, settings.split)
    passages = _without_placeholders(passages, tags.cells)
    kept = [bag for bag, found in enumerate(passages) if found]
    if not kept:
        raise grid.error(f"{grid.title(roles.text)} holds no text")
    empty = [bag_id for bag_id, found in zip(bag_ids, passages, strict=True) if not found]
    warn_of(path, "documents left out, as they have no text", empty)
    documents, rows = Documents(passages, tags, groups), (grid, bag_of_row.tolist())
    documents, tagged = with_table_notes(documents, rows, (table, bag_of_key), settings, [roles.text])
    return documents.subset(kept), tagged


def _without_placeholders(passages: list[list[str]], labels: np.ndarray) -> list[list[str]]:
    """A short text that stands for many documents with all sorts of tags, as "No abstract" does, is none."""
    texts = [" ".join(document) for document in passages]
    usual_length = np.median([len(text) for text in set(texts)])
    tag_sets: dict[str, Counter[bytes]] = {}
    for text, row in zip(texts, labels, strict=True):
        if 2 * len(text) < usual_length:
            tag_sets.setdefault(text, Counter())[row.tobytes()] += 1
    placeholders = {
        text for text, n in tag_sets.items() if n.total() > 2 and 2 * max(n.values()) <= n.total()
    }
    return [[] if text in placeholders else document for text, document in zip(texts, passages, strict=True)]


def _passages(grid: Grid, column: int, bag_of_row: np.ndarray, split: str) -> list[list[str]]:
    texts: list[list[str]] = [[] for _ in range(bag_of_row.max() + 1)]
    for bag, cell in zip(bag_of_row, grid.text(column), strict=True):
        if cell.strip():
            texts[bag].append(cell.strip())
    # A table with a row for each document and tag repeats the whole text.
    if split != "rows" and all(len(set(cells)) <= 1 for cells in texts):
        return [split_sentences(cells[0]) if cells else [] for cells in texts]
    if split == "sentences":
        return [[sentence for cell in cells for sentence in split_sentences(cell)] for cells in texts]
    return [[" ".join(cell.split()) for cell in cells] for cells in texts]


@dataclass
class TextRoles:
    text: int
    document: int | None  # None if each row is a document
    tags: list[int]
    group: int | None
    others: list[int]


def text_name(text_column: Column | None) -> re.Pattern[str]:
    """What the column of text may be called."""
    return re.compile(re.escape(text_column), re.IGNORECASE) if isinstance(text_column, str) else _TEXT_NAME


def _find_roles(grid: Grid, settings: TableSettings, has_second_table: bool) -> TextRoles:
    """Follow the options, then the columns' names, then the values. Other columns are ignored."""
    text_column, bag_column = settings.text_column, settings.bag_column
    label_columns, group_column = settings.label_columns, settings.group_column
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
        document = next((k for some in places if (k := _named_ids(grid, some, text)) is not None), None)
        group = None if document == group else group
        free = [k for k in free if k != document]
    if label_columns is None:
        tags = [k for k in free if TAG_NAME.fullmatch(grid.names[k])]
        tags = tags or [k for k in free if _holds_flags(grid, k, text if document is None else document)]
        grid.take(tags, "tags", "its name or its values say so")
    if document is None:
        candidates = [k for k in free if (k < text or has_second_table) and k not in tags]
        document = _unnamed_ids(grid, candidates, text, tags)
    elif bag_column is None:
        _refuse_merging(grid, document, text, tags)
    others = [k for k in free if k != document]
    if settings.labelled and not has_second_table and others and not tags:
        tags = find_tag_columns(grid, others, is_sure=False)
    grid.take(
        [] if document is None else [document], "ids", why_taken(bag_column, "it tells the texts apart")
    )
    return TextRoles(text, document, tags, group, [k for k in others if k not in tags])


def _prose_lengths(grid: Grid, columns: Iterable[int]) -> dict[int, int]:
    """The characters in the first rows of each column whose cells are mostly sentences, and mostly differ."""
    lengths = {}
    for column in columns:
        cells = [cell for cell in grid.text(column)[:500] if cell.strip()]
        sentences = {cell for cell in cells if _SENTENCE.search(cell) and cell[0] not in "[{"}
        if 2 * len(sentences) > len(set(cells)) and 4 * len(sentences) > min(len(grid.lines), 500):
            lengths[column] = sum(map(len, cells))
    return lengths


def _text_column(grid: Grid, free: list[int]) -> int:
    # A column called "sentence" may only number the sentences.
    found = [k for k in free if _TEXT_NAME.fullmatch(grid.names[k]) and not _holds_counts(grid, k)]
    if not found:
        lengths = _prose_lengths(grid, free)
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
    if not grid.names[column] and grid.is_empty(column):
        return True
    return is_counter(grid, column) or bool(_POSITION_NAME.fullmatch(grid.names[column]))


def _holds_counts(grid: Grid, column: int) -> bool:
    return all(cell.strip().isdecimal() for cell in grid.text(column))


def _holds_flags(grid: Grid, column: int, document: int) -> bool:
    """Whether a column is 0/1. One with a slip counts, so that it is reported and not dropped."""
    codes = mark_codes(grid, column)
    return bool(np.any(codes < BLANK)) and (OTHER not in codes or is_mistyped_label(codes, grid, document))
