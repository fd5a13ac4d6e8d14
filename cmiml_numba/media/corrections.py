"""A collection's tags, corrected by a reviewer's decisions and written in the shape that they had."""

import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmiml_numba.catalogue.answers import Answers
from cmiml_numba.data.collection import with_fields
from cmiml_numba.data.frames.list_cells import separator_pattern
from cmiml_numba.data.frames.tag_columns import CLASS_MARK, KEYWORD_MARK
from cmiml_numba.data.frames.words import padded, says_unknown, tag_key
from cmiml_numba.data.keyword_tree import only_paths
from cmiml_numba.data.tag_table import Source, TagTable
from cmiml_numba.formats.files import write_dataset
from cmiml_numba.media.medium import Medium, Options
from cmiml_numba.media.reading import given_options, medium_at, read_as
from cmiml_numba.runtime.messages import (
    Message,
    OptionError,
    Text,
    option,
    text_of,
    user_warning,
    value_error,
)
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.tables.decisions import (
    Decision,
    Paths,
    applied,
    changed_cells,
    is_suggestion,
    settled,
    tags_begun,
    with_tags_begun,
)
from cmiml_numba.tables.edits import quoted, write_text_copy, write_workbook_copy
from cmiml_numba.tables.records import is_json, is_parquet
from cmiml_numba.tables.retagging import Changes, NeedsMarks, TaggedRows, plan_edits
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.workbooks import is_workbook

_OF_THE_OLD_TAGS = ("label_columns", "labels_sheet", "uncertain", "group_column")
_LIKE_A_MARK = re.compile(r".|yes|no|true|false|[-+\d.,]+", re.IGNORECASE)
Cells = set[tuple[str, str]]  # each item's id with each of its tags


class DataSource(NamedTuple):
    """How a collection is read."""

    medium: Medium
    path: Path
    tags: Path | None
    options: Options

    def read(self) -> Any:
        # Rare tags are corrected too.
        every_tag = {"min_count": 0} if "min_count" in self.medium.reading.tag_options else {}
        return read_as(self.medium, self.path, self.tags, {**self.options, **every_tag})

    def tagged_cells(self) -> Cells:
        found = self.medium.writing.tagged_rows(self.path, self.tags, self.options)
        return set() if found is None else found[1].cells()


def correct_tags(
    data: str | os.PathLike[str],
    tags: str | os.PathLike[str] | None = None,
    *,
    decisions: Paths,
    out: str | os.PathLike[str],
    **options: Any,
) -> pd.DataFrame:
    """Write a copy of a tag table with a reviewer's decisions applied.

    The copy keeps the table's layout, marks, separators, order and other columns. It is read back and
    checked before it gets its name. The original is never changed. Tags from JSON, VOC's files, Parquet,
    JSON Lines, Open Images or Label Studio, or with one row a patient, are written as a new plain CSV table.

    Parameters
    ----------
    data : str or path
        As :func:`read` takes it.
    tags : str or path, optional
        The table of tags. Without it, ``data`` holds them and is copied, or for photos a new table is made.
    decisions : str or path, or a list of them
        See :func:`read_decisions`.
    out : str or path
        The file to write, with the suffix of the old table, or ``.csv`` for a new one. A workbook with
        formulas needs that, since a copy would lose their values.
    **options
        Those of :func:`read`.

    Returns
    -------
    DataFrame
        One row for each cell that changed: ``bag_id``, ``label``, and whether it is now ``present``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cmiml_numba as cm
    >>> _ = Path("trips.csv").write_text("id,text,tags\\na,Late again.,staff\\nb,Kind.,delay|staff\\n")
    >>> _ = Path("decisions.csv").write_text("bag_id,label,present\\na,staff,no\\na,delay,yes\\n")
    >>> cm.correct_tags("trips.csv", decisions="decisions.csv", out="corrected.csv")
      bag_id  label  present
    0      a  delay     True
    1      a  staff    False
    >>> Path("corrected.csv").read_text().splitlines()
    ['id,text,tags', 'a,Late again.,delay', 'b,Kind.,delay|staff']
    """
    files = [decisions] if isinstance(decisions, str | os.PathLike) else decisions
    options = given_options(options)
    source = DataSource(
        medium_at(Path(data), options), Path(data), None if tags is None else Path(tags), options
    )
    return write_corrected(source, Answers(None, map(Path, files)), Path(out))[0]


def write_corrected(
    source: DataSource, answers: Answers, target: Path, on_read: Callable[[Any], None] = lambda items: None
) -> tuple[pd.DataFrame, bool]:
    """As :func:`correct_tags`. It also says whether ``target`` is a whole copy of the table.

    ``on_read`` gets the items, with the roles of the table's columns, before anything is written.
    """
    # Rare tags are corrected too.
    options = {name: value for name, value in source.options.items() if name != "min_count"}
    _, path, second, _ = source = source._replace(options=options)
    for given in [path, second or path, *answers.files]:
        if target.exists() and given.exists() and target.samefile(given):
            raise ValueError(f"{target} is also an input: choose another name for the output")
    with warnings.catch_warnings(record=True, action="always") as said:
        found = source.medium.writing.tagged_rows(path, second, options)
    if found is not None:
        on_read(with_fields(found[0], roles=found[0].roles or found[1].table.grid.roles()))
    decided = answers.typed + [one for one in answers.stored if one.present is not None and not one.is_done]
    if (
        found is not None
        and _can_be_copied(found[1], second or path, target)
        and _has_room(found[1], decided)
    ):
        for warning in said:
            warnings.warn(warning.message, stacklevel=2)
        with suppress(NeedsMarks):  # A plain table has them.
            return _correct_copy(*found, source, answers, target), True

    # A suggestion may be about an item that has no tags yet.
    unlisted = {"keep_unlisted": True} if any(map(is_suggestion, decided)) else {}
    items = source._replace(options={**options, **unlisted}).read()
    if found is None:
        on_read(items)
    decisions = answers.about(items)
    items = with_tags_begun(items, decisions)
    if not items.label_names:
        advice = items.why_untagged or "name a table of them with " + option("tags")
        raise OptionError(f"{path} has no tags to correct: " + advice)
    corrected = applied(settled(decisions, items.tags), items.tags)
    if source.medium.writing.is_written_whole(path, second) and not is_workbook(path):
        write_dataset(with_fields(items, tags=corrected), target)
    else:
        _write_new_table(source, corrected, items.groups, target)
        if second is not None or found is not None:
            what = f"{target} holds only the tags, as a plain table: give it as " + option("tags")
            warnings.warn(user_warning(what + ", with no options for its columns"), stacklevel=2)
    answers.keep(items)
    return changed_cells(items.tags, corrected), False


def _can_be_copied(tagged: TaggedRows, table: Path, out: Path) -> bool:
    """A workbook's tags may also be asked for as a plain CSV table."""
    wants_plain = is_workbook(table) and out.suffix.lower() == ".csv"
    return tagged.table.can_be_edited and not (is_parquet(table) or is_json(table) or wants_plain)


def _has_room(tagged: TaggedRows, decisions: list[Decision]) -> bool:
    """Whether the table has a row and a name for each of the page's suggestions."""
    has_rows = all(one.bag_id in tagged.rows_of for one in decisions if is_suggestion(one))
    return has_rows and not tags_begun(decisions, tagged.table.names)


def _correct_copy(
    items: Any, tagged: TaggedRows, source: DataSource, answers: Answers, out: Path
) -> pd.DataFrame:
    """Only the decided items get a row of labels, since a large table's would not fit into memory."""
    decisions = answers.about(items)
    decided = {decision.bag_id for decision in decisions}
    before = tagged.table_of([bag_id for bag_id in items.bag_ids if bag_id in decided])
    after = applied(settled(decisions, before, items.bag_ids), before)
    _write_copy(tagged, _changes(tagged, before, after), source, out)
    answers.keep(items)
    return changed_cells(before, after)


def _changes(tagged: TaggedRows, before: TagTable, after: TagTable) -> Changes:
    """A decision also settles a cell that was blank or uncertain, even if that counted the same way."""
    values = after.cells
    was_unknown = np.isnan(before.cells)
    differs = (before.cells == 1) != (values == 1)
    ids = after.bag_ids or []
    changes: dict[str, dict[int, bool]] = {}
    for bag, tag in np.argwhere(differs | after.having(Source.CONFIRMED)).tolist():
        bag_id = ids[bag]
        if bag_id not in tagged.rows_of:
            raise ValueError(
                f"{tagged.table.grid.source} has no row for {bag_id!r}; add one, with ? for its tags"
            )
        open_cells = tagged.table.open_cells
        was_open = open_cells is not None and open_cells[tagged.rows_of[bag_id], tag].any()
        if differs[bag, tag] or was_unknown[bag, tag] or was_open:
            changes.setdefault(bag_id, {})[tag] = bool(values[bag, tag] == 1)
    return changes


def _write_copy(tagged: TaggedRows, changes: Changes, read: DataSource, out: Path) -> None:
    source = read.tags or read.path
    if out.suffix.lower() != source.suffix.lower():
        raise ValueError(
            f"{out}: a copy of {source} keeps its format, so the name must end in {source.suffix}"
        )
    grid, edits = tagged.table.grid, plan_edits(tagged, changes)
    with replacing(out) as draft:
        if is_workbook(source):
            write_workbook_copy(
                grid, edits, draft, [*tagged.id_columns, *tagged.table.columns, *tagged.content]
            )
        else:
            write_text_copy(grid, edits, draft, TableSettings.among(read.options).encoding)
        expected = tagged.cells()
        for bag_id, tags in changes.items():
            for tag, present in tags.items():
                (expected.add if present else expected.discard)((bag_id, tagged.table.names[tag]))
        written = read._replace(tags=draft) if read.tags else read._replace(path=draft)
        _check(draft, out, expected, written.tagged_cells)


def _write_new_table(source: DataSource, tags: TagTable, groups: list[str] | None, out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise ValueError(f"{out}: these tags are written as a new CSV table, so the name must end in .csv")
    labels = tags.to_frame()
    columns = _plain_columns(tags)
    kept = {name: value for name, value in source.options.items() if name not in _OF_THE_OLD_TAGS}
    if not is_workbook(source.path):
        kept.pop("sheet", None)
    kept = source.medium.writing.plain_table_options(source.path, kept)
    key = source.medium.writing.id_column
    # One encoding serves the data and the tags.
    encoding = kept.get("encoding", "utf-8-sig")
    columns = [[key, *labels.index], *([["group_id", *groups]] if groups else []), *columns]
    rows = zip(*columns, strict=True)
    with replacing(out) as draft:
        text = "".join(",".join(quoted(padded(cell)) for cell in row) + "\n" for row in rows)
        draft.write_text(text, encoding, newline="")
        written = source._replace(tags=draft, options=kept)
        _check(draft, out, _cells(labels), lambda: _cells(written.read().label_frame))


def _plain_columns(tags: TagTable) -> list[list[str]]:
    """Each with its title: classes, and then lists of tags, or 0/1 columns if a list would lose anything."""
    columns: list[list[str]] = []
    labels = tags.to_frame()
    for names in tags.classes:
        title = names[0].partition("=")[0]
        classes = [name.removeprefix(f"{title}=") for name in names]
        if not all(name.startswith(f"{title}=") for name in names):
            title, classes = "", names
        cells = [next(compress(classes, row), "?") for row in labels[names].to_numpy() == 1]
        columns.append([CLASS_MARK + (title or f"column {len(columns) + 1}"), *cells])
        labels = labels.drop(columns=names)
    names, values = list(labels.columns), labels.to_numpy()
    breaks_lists = any(
        separator_pattern(None).search(name)
        or name.startswith(("[", "{", "("))
        or says_unknown(name)
        or _LIKE_A_MARK.fullmatch(name)
        for name in names
    )
    paths = only_paths(names, tags.branches)
    if columns or breaks_lists or any(paths) or np.isnan(values).any():
        names = [KEYWORD_MARK + path if path else name for name, path in zip(names, paths, strict=True)]
        marks = np.where(np.isnan(values), "?", np.where(values == 1, "1", "0"))
        return columns + [[name, *cells] for name, cells in zip(names, marks.T.tolist(), strict=True)]
    return [["tags", *("; ".join(compress(names, row)) for row in values)]]


def _check(draft: Path, out: Path, expected: Cells, read_back: Callable[[], Cells]) -> None:
    """Refuse a table that would be read as other tags than were decided."""
    refusal = f"{out} was not written, as it would not be read back with the corrected tags: "
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            again = read_back()
    except ValueError as error:
        raise value_error(refusal + _renamed(text_of(error), draft, out)) from error
    for bag_id, name in sorted(_folded(expected) ^ _folded(again))[:1]:
        raise ValueError(refusal + f"{bag_id!r} would differ in {name!r}")


def _renamed(text: Text, draft: Path, out: Path) -> Text:
    if isinstance(text, str):
        return text.replace(str(draft), str(out))
    return Message(tuple(str(_renamed(p, draft, out)) if isinstance(p, str) else p for p in text.parts))


def _cells(labels: pd.DataFrame) -> Cells:
    return {(labels.index[bag], labels.columns[tag]) for bag, tag in np.argwhere(labels.to_numpy() == 1)}


def _folded(cells: Cells) -> Cells:
    # A tag's commonest spelling may change with the corrections.
    spelt = {name: tag_key(name) for _, name in cells}
    return {(bag_id, spelt[name]) for bag_id, name in cells}
