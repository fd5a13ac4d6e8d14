"""A person's answers: those that the catalogue has, joined with those in files of decisions.

The latest answer about a cell counts. It is carried out once, and a later edit in the user's files wins over
it. An answer follows its item by the fingerprint, and its tag through a renaming. One about a passage or
patch holds only while the item's instances are the same, in the same order.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.catalogue.entries import standing_entries
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.catalogue.strays import with_strays
from cmiml_numba.data.collection import Collection, layout_fingerprint
from cmiml_numba.data.keyword_tree import descendants, only_paths
from cmiml_numba.data.names import folded_name, renamings
from cmiml_numba.data.tag_table import Source
from cmiml_numba.runtime.messages import text_of, user_warning, warn_of
from cmiml_numba.tables.decisions import (
    Decision,
    ItemFinder,
    about_whole_items,
    cell_of,
    has_positions,
    located,
    read_decision_files,
)

WINDOW = "window"  # the source of an answer that came from no file


class Seen(NamedTuple):
    """A tagged item as it was when the files were last read. The tags' names are folded."""

    bag_id: str
    fingerprint: str
    tags: list[str]
    facts: list[str]  # the tags that are no guesses


class Answers:
    """Without a ``catalogue``, the files alone."""

    def __init__(self, catalogue: Catalogue | None, files: Iterable[Path] = ()) -> None:
        self.catalogue = catalogue
        self.files = [Path(file) for file in files]
        self.typed = read_decision_files(self.files)
        # By each folder of regions, what reads its answers once the items are known.
        self.drawn: dict[Path, Callable[[Any], list[Decision]]] = {}
        self.stored = [] if catalogue is None else _stored_answers(catalogue)
        self.unplaced: list[Decision] = []  # the files' rows that are about none of the items
        self.of_instances: list[Decision] = []  # the answers with a position that :meth:`about` found
        self._news: list[Decision] = []
        self._renamed: dict[str, str] = {}

    def about(self, items: Any, among_others: bool = False) -> list[Decision]:
        """The answers about whole items, with the ids and tags of today.

        ``among_others``, the files may be about other items too.
        """
        if self.catalogue is None:
            return about_whole_items(located(self.typed, items))
        self._renamed = renamed_tags(self.catalogue, items)
        given = [*self.typed, *(one for read in self.drawn.values() for one in read(items))]
        finder = ItemFinder(items, [*self.stored, *given])
        stored = self._today(_in_place(finder.found(self.stored), items))
        _warn_of_changed(self.stored, stored, items)
        latest = {cell_of(one): one for one in stored}
        found = finder.found(given) if among_others else located(given, items)
        typed = self._today(_in_place(found, items))
        _warn_of_changed(found, typed, items)
        places = {one.place for one in typed}
        self.unplaced = [one for one in self.typed if one.place not in places and one.position is None]

        # A row that has left its file is withdrawn, unless it has been carried out. A file that the review
        # page has saved anew has no positions, and says nothing of those.
        sources = {str(file.resolve()): has_positions(file) for file in self.files}
        sources |= {str(folder.resolve()): True for folder in self.drawn}
        gone = [latest[cell] for cell in latest.keys() - set(map(cell_of, typed))]
        self._news = [
            replace(latest.pop(cell_of(one)), present=None, time=time.time())
            for one in gone
            if one.source in sources and not one.is_done and (one.position is None or sources[one.source])
        ]
        rows = []
        for one in typed:
            old = latest.get(cell_of(one))
            # An old file does not overrule what was answered in the window since.
            if old and (old.present == one.present or (old.source == WINDOW and old.time > one.time)):
                rows.append(replace(old, place=one.place))
            else:
                rows.append(replace(one, time=time.time()))
                self._news.append(replace(rows[-1], item=one.item or finder.fingerprint_of(one.bag_id)))
        in_files = set(map(cell_of, rows))
        held = [*(one for cell, one in latest.items() if cell not in in_files), *rows]
        held = [one for one in held if one.present is not None]
        whole = about_whole_items(held)
        # A later no about the whole item overrules a yes about a part.
        denied = {cell_of(one)[:2] for one in whole if not one.present}
        parts = [one for one in held if one.position is not None]
        self.of_instances = [one for one in parts if not (one.present and cell_of(one)[:2] in denied)]
        return whole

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


def _in_place(decisions: list[Decision], items: Any) -> list[Decision]:
    """Without the answers about instances that may have moved. The others get their item's layout."""
    rows = {bag_id: row for row, bag_id in enumerate(items.bag_ids)}

    @cache
    def layout_of(bag_id: str) -> tuple[int, str]:
        instances = items._instances(rows[bag_id])
        return len(instances), layout_fingerprint(instances)

    kept = []
    for one in decisions:
        if one.position is None:
            kept.append(one)
            continue
        size, layout = layout_of(one.bag_id)
        if one.layout not in ("", layout):
            continue
        if one.position >= size:
            raise ValueError(
                f"{one.place}: {one.bag_id!r} has only {size} passages or patches, counted from 0"
            )
        kept.append(replace(one, layout=layout))
    return kept


def _warn_of_changed(decisions: list[Decision], kept: list[Decision], items: Any) -> None:
    latest = {cell_of(one): one for one in decisions if one.position is not None}
    changed = {one.bag_id for one in latest.values() if one.present is not None} & set(items.bag_ids)
    changed -= {one.bag_id for one in kept if one.position is not None}
    what = (
        "those about passages or patches are set aside, as the text or features of these items have changed"
    )
    warn_of("the answers", what, sorted(changed))


def add_answers(catalogue: Catalogue, decisions: Iterable[Decision]) -> None:
    """One whose ``present`` is None takes the earlier ones back."""
    with catalogue.changing() as database:
        database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(as_row, decisions))


def as_row(one: Decision) -> tuple[Any, ...]:
    return (
        one.bag_id,
        one.label,
        one.given,
        one.present,
        one.item,
        one.time,
        one.source,
        one.position,
        one.layout,
    )


def remember_tags(catalogue: Catalogue, items: Collection) -> None:
    """Note the tagged items with their tags, from which a later renaming or removal can be told."""
    facts, has_tag = items.labels == 1, _has_tag(items)
    rows = np.flatnonzero(has_tag.any(axis=1)).tolist()
    names = np.array(list(map(folded_name, items.label_names)), dtype=object)
    seen = [
        Seen(items.bag_ids[row], fingerprint, names[has_tag[row]].tolist(), names[facts[row]].tolist())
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
    with_lost_names = [item for item in _seen(catalogue) if not now.keys() >= set(item.tags)]
    pairs = [(set(item.tags), set(names[has_tag[row]])) for row, item in _located(with_lost_names, items)]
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
        item for item in _seen(catalogue) if item.bag_id not in rows or lost(rows[item.bag_id], item.facts)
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
    known = {cell_of(one) for one in answers if not (one.present and (one.is_done or one.given))}
    return [one for one in removals if cell_of(one) not in known]


def _seen(catalogue: Catalogue) -> list[Seen]:
    return [Seen(*fields) for fields in catalogue.get("seen", [])]


def _located(seen: list[Seen], items: Collection) -> list[tuple[int, Seen]]:
    """Each of the items that were ``seen`` and are still there, after its row."""
    finder = ItemFinder(items, [Decision(item.bag_id, "", None, None, "") for item in seen])
    rows = {bag_id: row for row, bag_id in enumerate(items.bag_ids)}
    ids = [finder.id_now(item.bag_id, item.fingerprint) for item in seen]
    return [(rows[bag_id], item) for bag_id, item in zip(ids, seen, strict=True) if bag_id is not None]


def _stored_answers(catalogue: Catalogue) -> list[Decision]:
    """The oldest first. One that has been carried out comes again, after itself."""

    def decision(row: Sequence[Any], is_done: bool) -> Decision:
        bag_id, label, given, present, fingerprint, seconds, *rest = row
        source, *instance = rest or [""]  # An old journal's rows are shorter.
        given, present = (None if state is None else bool(state) for state in (given, present))
        return Decision(bag_id, label, given, present, "", fingerprint, seconds, source, is_done, *instance)

    with with_strays(catalogue) as whole:
        answers = [decision(row, False) for row in whole.rows("SELECT * FROM answers ORDER BY rowid")]
        entries = standing_entries(whole, "answers != '[]'")
    answers += [decision(row, True) for entry in entries for row in entry.answers]
    return sorted(answers, key=lambda one: one.time)


def _has_tag(items: Collection) -> np.ndarray:
    return (items.labels == 1) | items.tags.having(Source.GUESSED)
