"""A person's answers: those that the catalogue has, joined with those in files of decisions.

The latest answer about a cell counts. It is carried out once, and a later edit in the user's files wins over
it. An answer follows its item by the fingerprint, and its tag through a renaming.
"""

import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.catalogue.entries import standing_entries
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.catalogue.strays import with_strays
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.keyword_tree import descendants, only_paths
from cmiml_numba.data.names import folded_name, renamings
from cmiml_numba.data.tag_table import Source
from cmiml_numba.runtime.messages import text_of, user_warning
from cmiml_numba.tables.decisions import Decision, ItemFinder, located, read_decision_files

WINDOW = "window"  # the source of an answer that came from no file


class Answers:
    """Without a ``catalogue``, the files alone."""

    def __init__(self, catalogue: Catalogue | None, files: Iterable[Path] = ()) -> None:
        self.catalogue = catalogue
        self.files = [Path(file) for file in files]
        self.typed = read_decision_files(self.files)
        self.stored = [] if catalogue is None else _stored_answers(catalogue)
        self.unplaced: list[Decision] = []  # the files' rows that are about none of the items
        self._news: list[Decision] = []
        self._renamed: dict[str, str] = {}

    def about(self, items: Any, among_others: bool = False) -> list[Decision]:
        """With the ids and tags of today. ``among_others``, the files may be about other items too."""
        if self.catalogue is None:
            return located(self.typed, items)
        self._renamed = renamed_tags(self.catalogue, items)
        finder = ItemFinder(items, [*self.stored, *self.typed])
        latest = {_cell(one): one for one in self._today(finder.found(self.stored))}
        typed = self._today(finder.found(self.typed) if among_others else located(self.typed, items))
        places = {one.place for one in typed}
        self.unplaced = [one for one in self.typed if one.place not in places]

        # A row that has left its file is withdrawn, unless it has been carried out.
        sources = {str(file.resolve()) for file in self.files}
        gone = latest.keys() - set(map(_cell, typed))
        self._news = [
            replace(latest.pop(cell), present=None, time=time.time())
            for cell in gone
            if latest[cell].source in sources and not latest[cell].is_done
        ]
        rows = []
        for one in typed:
            old = latest.get(_cell(one))
            # An old file does not overrule what was answered in the window since.
            if old and (old.present == one.present or (old.source == WINDOW and old.time > one.time)):
                rows.append(replace(old, place=one.place))
            else:
                rows.append(replace(one, time=time.time()))
                self._news.append(replace(rows[-1], item=one.item or finder.fingerprint_of(one.bag_id)))
        in_files = set(map(_cell, rows))
        held = [*(one for cell, one in latest.items() if cell not in in_files), *rows]
        return [one for one in held if one.present is not None]

    def keep(self, items: Collection) -> None:
        """Import the files' rows, once :meth:`about` has been found to make sense."""
        if self.catalogue is not None and self._news:
            try:
                add_answers(self.catalogue, self._news)
                if self.catalogue.get("seen_tags") is None:
                    remember_tags(self.catalogue, items)
            except ValueError as error:
                warnings.warn(
                    user_warning("the decisions serve this run only, as " + text_of(error)), stacklevel=1
                )
            self.stored += self._news
            self._news = []

    def _today(self, decisions: list[Decision]) -> list[Decision]:
        return [replace(one, label=self._renamed.get(folded_name(one.label), one.label)) for one in decisions]


def add_answers(catalogue: Catalogue, decisions: Iterable[Decision]) -> None:
    """One whose ``present`` is None takes the earlier ones back."""
    with catalogue.changing() as database:
        database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)", map(as_row, decisions))


def as_row(one: Decision) -> tuple[Any, ...]:
    return one.bag_id, one.label, one.given, one.present, one.item, one.time, one.source


def remember_tags(catalogue: Catalogue, items: Collection) -> None:
    """Note the tagged items with their tags, from which a later renaming or removal can be told."""
    facts, has_tag = items.labels == 1, _has_tag(items)
    rows = np.flatnonzero(has_tag.any(axis=1)).tolist()
    names = np.array(list(map(folded_name, items.label_names)), dtype=object)
    seen = [
        [items.bag_ids[row], fingerprint, names[has_tag[row]].tolist(), names[facts[row]].tolist()]
        for row, fingerprint in zip(rows, items._fingerprints(rows), strict=True)
    ]
    if seen:
        catalogue.keep(renamed=renamed_tags(catalogue, items), seen=seen, seen_tags=names.tolist())


def renamed_tags(catalogue: Catalogue, items: Collection) -> dict[str, str]:
    """By each old name, folded, the name that another program has given the tag since."""
    now = {folded_name(name): name for name in items.label_names}
    renamed = {old: new for old, new in catalogue.get("renamed", {}).items() if old not in now}
    earlier = set(catalogue.get("seen_tags", []))
    if not now or earlier <= now.keys() or now.keys() <= earlier:
        return renamed
    has_tag = _has_tag(items)
    names = np.array(list(map(folded_name, items.label_names)), dtype=object)
    seen = _located([own for own in catalogue.get("seen", []) if not now.keys() >= set(own[2])], items)
    pairs = [(set(tags), set(names[has_tag[row]])) for row, (_, _, tags, _) in seen]
    counts = dict(zip(names, has_tag.sum(axis=0).tolist(), strict=True))
    # A no to a tag says nothing of another that it was merged into.
    fresh = {old: now[new] for old, new in renamings(pairs, counts).items() if new not in earlier}
    return {old: fresh.get(folded_name(new), new) for old, new in renamed.items()} | fresh


def removed_by_hand(catalogue: Catalogue, items: Collection) -> list[Decision]:
    """A no for each tag that an item has lost since :func:`remember_tags`, so that no model puts it back."""
    parents = descendants(items.label_names, only_paths(items.label_names, items.tags.branches))
    columns = {folded_name(name): tag for tag, name in enumerate(items.label_names) if tag not in parents}
    rows, cells = {bag_id: row for row, bag_id in enumerate(items.bag_ids)}, items.labels

    def lost(row: int, facts: list[str]) -> list[int]:
        return [columns[name] for name in facts if name in columns and cells[row, columns[name]] == 0]

    moved_or_edited = [
        own for own in catalogue.get("seen", []) if own[0] not in rows or lost(rows[own[0]], own[3])
    ]
    removals = [
        Decision(
            items.bag_ids[row], items.label_names[tag], False, False, "", fingerprint, time.time(), "edit"
        )
        for row, (_, fingerprint, _, facts) in _located(moved_or_edited, items)
        for tag in lost(row, facts)
    ]
    # A yes that waits to be written, as after an undo, still holds.
    answers = Answers(catalogue).about(items) if removals else []
    known = {_cell(one) for one in answers if not (one.present and (one.is_done or one.given))}
    return [one for one in removals if _cell(one) not in known]


def _located(seen: list[Any], items: Collection) -> list[tuple[int, Any]]:
    """Each of the items that were ``seen`` and are still there, after its row."""
    finder = ItemFinder(items, [Decision(own[0], "", None, None, "") for own in seen])
    rows = {bag_id: row for row, bag_id in enumerate(items.bag_ids)}
    ids = [finder.id_now(own[0], own[1]) for own in seen]
    return [(rows[bag_id], own) for bag_id, own in zip(ids, seen, strict=True) if bag_id is not None]


def _stored_answers(catalogue: Catalogue) -> list[Decision]:
    """The oldest first. One that has been carried out comes again, after itself."""

    def decision(row: Sequence[Any], is_done: bool) -> Decision:
        bag_id, label, given, present, fingerprint, seconds, *source = row
        given, present = (None if state is None else bool(state) for state in (given, present))
        return Decision(bag_id, label, given, present, "", fingerprint, seconds, "".join(source), is_done)

    with with_strays(catalogue) as whole:
        answers = [decision(row, False) for row in whole.rows("SELECT * FROM answers ORDER BY rowid")]
        entries = standing_entries(whole, "answers != '[]'")
    answers += [decision(row, True) for entry in entries for row in entry.answers]
    return sorted(answers, key=lambda one: one.time)


def _cell(one: Decision) -> tuple[str, str]:
    return one.bag_id, folded_name(one.label)


def _has_tag(items: Collection) -> np.ndarray:
    return (items.labels == 1) | items.tags.having(Source.GUESSED)
