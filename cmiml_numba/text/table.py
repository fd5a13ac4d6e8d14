"""A table of documents: one passage a row, or one whole document a row."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cmiml_numba.data.frames.gather import bag_ids_of
from cmiml_numba.data.frames.grid import OTHER, Column, Columns, Grid, number_in
from cmiml_numba.data.frames.groups import groups_in, with_tables
from cmiml_numba.data.tag_table import untagged
from cmiml_numba.data.validation import check_choice
from cmiml_numba.formats.options import SPLITS
from cmiml_numba.formats.toolkits import first_lines
from cmiml_numba.runtime.memory import collector_paused
from cmiml_numba.runtime.messages import OptionError, option, warn_of
from cmiml_numba.tables.cells import read_grid
from cmiml_numba.tables.records import column_names_of, is_parquet
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.tags import has_group_column, joined_tags, tags_in, with_presence, with_sheets
from cmiml_numba.tables.workbooks import is_workbook
from cmiml_numba.text.collection import Documents, split_sentences
from cmiml_numba.text.folder import read_document_folder
from cmiml_numba.text.roles import SENTENCE, find_text_roles, prose_lengths, text_name

_MOST_COLUMNS = 100
_HEADER_LINES = 20  # among which the header stands, below any titles
# Two words, or a run of letters in a script that is written without spaces.
_PROSE = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\W\x00-\xff]{4}")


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
            SENTENCE.search(line) or "\\u" in line for line in lines
        )
    if not may_have:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            grid = read_grid(path, header=True, sheet=settings.sheet, encoding=settings.encoding, lone=name)
    except ValueError:
        return False  # The reader proper says what is wrong.
    for column in (column for column, title in enumerate(grid.names) if name.fullmatch(title)):
        if (
            np.mean([bool(_PROSE.search(cell)) for cell in grid.text(column) if cell.strip()] or [True])
            > 0.25
        ):
            return True
    columns = [column for column in range(grid.width) if OTHER in grid.flags(column)]
    n_numeric = sum(not np.isnan(number_in(grid.text(column)[0])) for column in columns[1:])
    return 2 * n_numeric < len(columns) and bool(prose_lengths(grid, columns))


@collector_paused()
def documents_and_tags(
    path: Path, second: Path | None, settings: TableSettings, builds_labels: bool = True
) -> tuple[Documents, TaggedRows | None]:
    """The documents, and where their tags stand."""
    settings = with_sheets(path, second, settings)
    name = text_name(settings.text_column)
    grid = read_grid(path, header=True, sheet=settings.sheet, encoding=settings.encoding, lone=name)
    own_labels, separator = settings.label_columns if second is None else None, settings.tag_separator
    needs_tags = settings.labelled and second is None
    own_groups = settings.group_column if second is None or has_group_column(grid, settings) else None
    named = settings.text_column, settings.bag_column, own_labels
    roles = find_text_roles(grid, *named, needs_tags=needs_tags, group_column=own_groups)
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
        table, bag_of_key = joined_tags(
            second, grid, roles.document, (bag_ids, bag_of_row), settings, "document"
        )
    elif settings.labelled and roles.tags:
        keys, were_chosen = [bag_ids[bag] for bag in bag_of_row], own_labels is not None
        table = tags_in(
            grid, keys, roles.tags, separator, were_chosen=were_chosen, uncertain=settings.uncertain
        )
        others = [
            column for column in range(grid.width) if column not in grid.taken and column != roles.group
        ]
        table = with_presence(table, others, settings.uncertain)
    tags = table.joined_table(bag_of_key, bag_ids) if table and builds_labels else untagged(bag_ids)
    groups = groups_in(grid, roles.group, bag_of_row.tolist(), bag_ids)
    if table and own_groups is None:
        groups = table.groups_of(bag_of_key, bag_ids) or groups
    content = [] if second else [roles.text]
    tagged = TaggedRows.of(table, bag_of_key, bag_ids, separator, content) if table else None

    passages = _passages(grid, roles.text, bag_of_row, settings.split)
    passages = _without_placeholders(passages, tags.cells)
    kept = [bag for bag, found in enumerate(passages) if found]
    if not kept:
        raise grid.error(f"{grid.title(roles.text)} holds no text")
    empty = [bag_id for bag_id, found in zip(bag_ids, passages, strict=True) if not found]
    warn_of(path, "documents left out, as they have no text", empty)
    tables = [(grid, bag_of_row.tolist()), *([(table.grid, bag_of_key)] if table and second else [])]
    return with_tables(Documents(passages, tags, groups), *tables).subset(kept), tagged


def _without_placeholders(passages: list[list[str]], labels: np.ndarray) -> list[list[str]]:
    """A short text that stands for many documents with all sorts of tags, as "No abstract" does, is none."""
    texts = [" ".join(own) for own in passages]
    usual_length = np.median([len(text) for text in set(texts)])
    tag_sets: dict[str, Counter[bytes]] = {}
    for text, row in zip(texts, labels, strict=True):
        if 2 * len(text) < usual_length:
            tag_sets.setdefault(text, Counter())[row.tobytes()] += 1
    empty = {
        text for text, own in tag_sets.items() if own.total() > 2 and 2 * max(own.values()) <= own.total()
    }
    return [[] if text in empty else own for text, own in zip(texts, passages, strict=True)]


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
