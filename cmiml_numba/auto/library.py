"""A collection that is kept over time: reading it, learning from it, and bringing its files up to date."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from cmiml_numba.auto.reviewing import least_sure, next_round, reviewed, unlisted_probabilities
from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.catalogue.answers import (
    Answers,
    add_answers,
    as_row,
    remember_tags,
    removed_by_hand,
    renamed_tags,
)
from cmiml_numba.catalogue.entries import EDITED_TABLES, Change, Entry
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.catalogue.writes import Undone, carry_out, summary, take_back, turn_to_write
from cmiml_numba.data.collection import Collection, with_fields
from cmiml_numba.data.names import folded_name, match_names
from cmiml_numba.data.prediction import Guesses
from cmiml_numba.data.tag_choice import with_chosen_tags, with_new_tags
from cmiml_numba.data.tag_table import Source
from cmiml_numba.media.corrections import DataSource, write_corrected
from cmiml_numba.media.medium import Options
from cmiml_numba.media.reading import column_lines, media, usable
from cmiml_numba.pages.review import advice_on, round_as_json
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.messages import listed
from cmiml_numba.runtime.version import VERSION
from cmiml_numba.store.model_file import load_model, save_model
from cmiml_numba.tables.decisions import Decision

# A guess is written from the first probability, and stays until it falls below this part of it.
SURE, _STILL_BELIEVED = 0.6, 0.6
# With more examples, a word of the vocabulary is a tag like any other.
_MOST_EXAMPLES = 10


class Lesson(NamedTuple):
    tagger: AutoTagger
    items: Collection  # that it was fitted on, with the answers applied
    probabilities: np.ndarray  # see ``unlisted_probabilities``


@dataclass(frozen=True)
class Library:
    """It always learns from the whole collection, but asks and writes only within the ``scope``."""

    catalogue: Catalogue
    source: DataSource
    tagger: AutoTagger  # unfitted
    options: (
        Options  # the command's: ``ignore``, ``include``, ``threshold``, and those for networks and files
    )
    scope: Path
    words: dict[str, str]  # that are to join the vocabulary, with their descriptions

    def read(self) -> Collection:
        """The items, with the tags that their files give them."""
        medium, path, tags, options = self.source
        options = {**options, "keep_unlisted": True}
        has_source = tags or options.get("folders")
        if (
            medium.takes == "photos"
            and not has_source
            and (self.vocabulary() or self.catalogue.get("own_tags"))
        ):
            options["own_tags"] = True
        return medium.reading.read(path, tags, options)

    def vocabulary(self) -> dict[str, str]:
        return self.catalogue.vocabulary() | self.words

    def new_words(self, items: Collection, words: dict[str, str]) -> dict[str, str]:
        """Those that the items do not have as tags yet, or only a few of them."""
        counts = (items.labels == 1).sum(axis=0)
        known = set(map(folded_name, self.catalogue.vocabulary()))
        return {
            name: words[name]
            for name, tag in zip(words, match_names(list(words), items.label_names), strict=True)
            if tag is None or counts[tag] <= _MOST_EXAMPLES or folded_name(name) in known
        }

    def answered(
        self, items: Collection, answers: Answers | None = None
    ) -> tuple[Collection, list[Decision]]:
        """The items as the answers leave them, with the tags that were begun; and those answers."""
        answers = answers or Answers(self.catalogue)
        answers.stored += removed_by_hand(self.catalogue, items)
        renamed = renamed_tags(self.catalogue, items)
        words = self.catalogue.vocabulary() | self.new_words(items, self.words)
        items = with_new_tags(items, {renamed.get(folded_name(name), name): words[name] for name in words})
        return reviewed(items, answers)

    def learn(self, items: Collection) -> Lesson | None:
        """From :meth:`answered`. None if there is no tag to learn."""
        items = with_chosen_tags(items, self.options.get("ignore"), self.options.get("include"))
        tags = items.tags
        is_taught = (tags.cells == 1).any(axis=0) | np.isin(tags.label_names, tags.new)
        if not is_taught.any():
            return None
        # The table is put back as it was before any guess, so that no guess sways what is learned.
        is_keyworded = ((tags.cells == 0) & tags.having(Source.GIVEN)).any(axis=1, keepdims=True)
        was_absent = tags.having(Source.GUESSED) & is_keyworded & ~np.isin(tags.label_names, tags.new)
        tags = replace(tags, cells=np.where(was_absent, 0, tags.cells))
        items = with_fields(
            items, tags=tags.with_labels([tags.label_names[tag] for tag in np.flatnonzero(is_taught)])
        )
        items = self.readable(items)
        tagger = clone(self.tagger).fit(items)
        return Lesson(tagger, items, unlisted_probabilities(tagger, items))

    def readable(self, items: Collection) -> Collection:
        """One bad file is named, and does not hold up the others."""
        return usable(items, True, self.tagger.n_jobs, writes_ids=True)

    def round(self, lesson: Lesson) -> dict[str, Any]:
        asked = round_as_json(*next_round(*lesson, None, self.within_scope(lesson.items)))
        return asked | {"unsure": least_sure(lesson.tagger, lesson.items)}

    def within_scope(self, items: Collection) -> np.ndarray:
        """(n_items,) mask."""
        start = os.path.relpath(self.scope, self.source.path).replace(os.sep, "/") + "/"
        return np.array([start == "./" or f"{bag_id}/".startswith(start) for bag_id in items.bag_ids])

    def plan(
        self, items: Collection, answers: Sequence[Decision], lesson: Lesson | None = None
    ) -> list[Entry]:
        """What the answers, and a ``lesson``'s guesses, change in the files. Nothing is written."""
        writing = self.source.medium.writing
        if not writing.holds_own_tags(items):
            return self._plan_table([one for one in answers if not one.is_done])
        guesses = None
        if lesson is not None:
            # An item that could not be read is neither sure nor in doubt.
            chances = (
                pd.DataFrame(lesson.probabilities, lesson.items.bag_ids).reindex(items.bag_ids).to_numpy()
            )
            rules = lesson.tagger._estimator().rules_
            sure = self.options.get("threshold", SURE)
            is_doubted = (chances < _STILL_BELIEVED * sure) & ~rules.only_groups
            guesses = Guesses(lesson.items.label_names, rules.paths, chances > sure, is_doubted)
        options = {**self.options, **self.source.options, "catalogue": self.catalogue}
        return writing.plan_own_tags(items, answers, guesses, options | {"scope": self.within_scope(items)})

    def keep(self, items: Collection, lesson: Lesson | None, asked: dict[str, Any] | None) -> None:
        """Store what the next run starts from. ``items`` are as :meth:`read` gave them."""
        with turn_to_write(self.catalogue):
            add_answers(self.catalogue, removed_by_hand(self.catalogue, items))
        self.catalogue.add_words(self.new_words(items, self.words))
        remember_tags(self.catalogue, items)
        self.catalogue.keep(round=asked, own_tags=getattr(items, "tag_source", "") == "keywords")
        if lesson is not None:
            with _scratch_file("model") as file:
                save_model(lesson.tagger, file)
                self.catalogue.keep(model=file.read_bytes())

    def file_states(self) -> dict[str, tuple[int, int, int]]:
        """The size and times of each file that the collection is read from."""
        _, path, tags, _ = self.source
        return {
            name: state for place in (path, tags) if place for name, state in _states_below(str(place), set())
        }

    def state(self, files: dict[str, Any]) -> str:
        """A digest of all that a round depends on."""
        n_answers = self.catalogue.rows("SELECT max(rowid) FROM answers WHERE source != 'edit'") or [(None,)]
        settings = [sorted(part.items()) for part in (self.options, self.source.options, self.vocabulary())]
        return digest(VERSION, sorted(files.items()), n_answers, settings, self.scope)

    def update(self, is_dry_run: bool) -> list[str]:
        """Learn, and write the answers and the sure guesses. Returns the lines that say what happened."""
        plural = self.source.medium.plural
        with nullcontext() if is_dry_run else self.catalogue.turn("update"):
            files = self.file_states()
            before = self.state(files)
            if self.catalogue.get("state") == before:
                return ["Nothing is new, so nothing was written.", *_advice(self.catalogue.get("round"))]

            items = self.read()
            corrected, answers = self.answered(items)
            if self.source.medium.writing.holds_own_tags(items):
                # In this order, moving the photos changes nothing that is learned.
                corrected = corrected.subset(
                    np.argsort(corrected._fingerprints(range(len(items))), kind="stable")
                )
            lesson = self.learn(corrected)
            entries = self.plan(items, answers, lesson)
            asked = lesson and self.round(_after_writing(lesson, entries))

            n_tagged = int((corrected.labels == 1).any(axis=1).sum())
            lines = [f"{self.source.path}: {len(items)} {plural}, of which people have tagged {n_tagged}."]
            lines += column_lines(items)[:1]
            if lesson and (unfound := _unfound(lesson, self.options.get("threshold", SURE))):
                lines.append(f"Not found: {listed(unfound)}. If they are there, tag a few in cmiml review.")
            n_files = sum(len(entry.changes) for entry in entries)
            if is_dry_run:
                return [
                    *lines,
                    *summary(entries),
                    f"This was a dry run. Files that would change: {n_files}.",
                    *_advice(asked),
                ]

            is_current = before == self.state(files)  # or else an answer was given meanwhile
            written = carry_out(self.catalogue, entries)
            self.keep(items, lesson, asked)
            files |= {name: state for path in written for name, state in _states_below(str(path), set())}
            self.catalogue.keep(state=self.state(files) if is_current else None)
            ending = f"Files changed: {n_files}." + " cmiml undo takes that back." * bool(n_files)
            return [*lines, *summary(entries), ending, *_advice(asked)]

    def _plan_table(self, pending: list[Decision]) -> list[Entry]:
        """The table is changed in place. What it has no room for goes into a plain table beside it."""
        medium, path, tags, options = self.source
        table = tags or path
        found = medium.writing.tagged_rows(path, tags, options) if pending else None
        fitting = []
        if found and table.suffix.lower() in EDITED_TABLES:
            fitting = [
                one for one in pending if one.bag_id in found[1].rows_of and one.label in found[1].table.names
            ]
        entries = []
        if fitting:
            with suppress(ValueError):  # Such as a workbook with formulas.
                entry, is_copy = self._corrected(fitting, table)
                entries = [replace(entry, answers=list(map(as_row, fitting)))] * is_copy
        if len(pending) > len(fitting) * len(entries):
            plain = table.with_name(f"{table.stem}-corrected.csv")
            ours = self.catalogue.rows("SELECT after FROM changes")
            # A file that has been edited is the user's.
            numbers = count(2)
            while plain.exists() and (plain.read_bytes(),) not in ours:
                plain = table.with_name(f"{table.stem}-corrected-{next(numbers)}.csv")
            entries.append(self._corrected(pending, plain)[0])
        return [entry for entry in entries if entry.changes or entry.answers]

    def _corrected(self, decisions: list[Decision], target: Path) -> tuple[Entry, bool]:
        answers = Answers(self.catalogue)
        answers.stored = decisions
        with _scratch_file(target.name) as draft, warnings.catch_warnings(action="ignore"):
            changed, is_copy = write_corrected(self.source, answers, draft)
            change = Change(target, target.read_bytes() if target.exists() else None, draft.read_bytes())
        did = [["added" if row.present else "removed", row.label, row.bag_id] for row in changed.itertuples()]
        is_new = change.after != change.before
        return Entry(target, [change] * is_new, notes={"did": did * is_new}), is_copy


def latest_model(catalogue: Catalogue) -> AutoTagger | None:
    if (content := catalogue.get("model")) is None:
        return None
    with _scratch_file("model") as file:
        file.write_bytes(content)
        return load_model(file)


def undo_write(place: Path, catalogues: Sequence[Catalogue]) -> Undone:
    """Take back the last write to a table, or to the files in and below a folder."""

    def follow_moves(entries: Sequence[Entry], folder: Path) -> None:
        for medium in media():
            medium.writing.follow_moves(entries, folder)

    return take_back(catalogues, place, follow_moves)


def _after_writing(lesson: Lesson, entries: Sequence[Entry]) -> Lesson:
    """With the guesses that the files will then have."""
    tags = lesson.items.tags
    rows = {bag_id: row for row, bag_id in enumerate(lesson.items.bag_ids)}
    columns = {folded_name(name): tag for tag, name in enumerate(tags.label_names)}
    sources = np.zeros(tags.cells.shape, np.int8) if tags.sources is None else tags.sources.copy()
    for action, name, bag_id in (row for entry in entries for row in entry.notes["did"]):
        if action in ("guessed", "withdrawn") and folded_name(name) in columns:
            sources[rows[bag_id], columns[folded_name(name)]] = Source.GUESSED * (action == "guessed")
    return lesson._replace(items=with_fields(lesson.items, tags=replace(tags, sources=sources)))


def _unfound(lesson: Lesson, sure: float) -> list[str]:
    """The new tags that no item has, or is about to be given."""
    items = lesson.items
    is_found = ((items.labels == 1) | (lesson.probabilities > sure)).any(axis=0)
    return [name for name in items.tags.new if not is_found[items.label_names.index(name)]]


def _advice(asked: dict[str, Any] | None) -> list[str]:
    if asked is None:
        return ["There is no tag to learn yet. Name some with --vocabulary, or begin one in cmiml review."]
    advice = advice_on(asked)
    return [advice + " cmiml review asks them." * advice.startswith("Questions")]


def _states_below(place: str, seen: set[str]) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Of a file, or of those below a folder that are not hidden. Paths are text, which is far quicker."""
    if os.path.isfile(place):  # noqa: PTH113
        status = os.stat(place)  # noqa: PTH116
        yield place, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    elif os.path.isdir(place) and (real := os.path.realpath(place)) not in seen:  # noqa: PTH112
        seen.add(real)
        for name in os.listdir(place):  # noqa: PTH208
            if not name.startswith("."):
                yield from _states_below(place + os.sep + name, seen)


@contextmanager
def _scratch_file(name: str) -> Iterator[Path]:
    with TemporaryDirectory(prefix="cmiml-") as folder:
        yield Path(folder, name)
