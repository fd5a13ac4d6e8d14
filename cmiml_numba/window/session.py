"""What the window shows, and the thread that learns behind it."""

import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd

from cmiml_numba.auto.library import Lesson, Library, latest_model, undo_write
from cmiml_numba.catalogue.answers import WINDOW, Answers, add_answers
from cmiml_numba.catalogue.entries import Entry
from cmiml_numba.catalogue.writes import carry_out, summary, time_of
from cmiml_numba.data.collection import UNREADABLE, Collection, layout_fingerprint
from cmiml_numba.data.names import folded_name, match_names
from cmiml_numba.data.tag_table import Source
from cmiml_numba.models.likeness import SearchSpace, example_scores, n_standing_out, standardised
from cmiml_numba.pages.review import decisions_as_json, tags_of_item
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.progress import watch
from cmiml_numba.state.estimator import set_live
from cmiml_numba.tables.decisions import Decision, with_instance_answers

# A first index goes in stages that grow by this factor, and each gives questions to begin with.
_FIRST_STAGE, _GROWTH = 100, 4
_PAUSE = 0.7  # seconds without an answer before a fit starts
_PATIENCE = 5.0  # seconds for which a mistake in the command can still end it
_SEARCH_PATIENCE = 60.0  # and for which a first search waits for the network
_MOST_FOUND, _MOST_LISTED = 2000, 500
_NOTHING_ASKED: dict[str, Any] = {"questions": [], "suggestions": [], "examples": [], "worthAsking": 1}


class _Closed(BaseException):
    """It ends the learning thread."""


class Session:
    """Requests come on many threads. They only read what the learning thread replaces whole."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.catalogue = library.catalogue
        self.medium = library.source.medium
        self.activity: dict[str, Any] | None = {"what": "reading"}
        self.problem = ""
        self.n_rounds = 0
        self.asked = self.catalogue.get("round")
        self._scratch = TemporaryDirectory(prefix="cmiml-window-", ignore_cleanup_errors=True)
        self.pictures = Path(self._scratch.name)
        self._tagger: Any = None
        self._lesson: Lesson | None = None
        self._searched: tuple[list[str], SearchSpace] | None = None
        self._seen: dict[str, str] = {}
        self._indexed: object = None
        self._why_no_search = "The search is not ready yet."
        self._read: tuple[str, Collection] | None = None
        self._failure: Exception | None = None
        self._is_stale, self._has_read, self._is_closed = (threading.Event() for _ in range(3))
        self._can_search = threading.Event()
        self._reading, self._drawing = threading.Lock(), threading.Lock()
        self._thread = threading.Thread(target=self._work, name="cmiml_learning", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        # A large folder is only listed at first, so that the window need not wait for its keywords.
        if not self._has_read.wait(_PATIENCE) and self.library.source.path.is_dir():
            options = {"labelled": False, "exclude": self.library.source.options.get("exclude")}
            listed = self.medium.reading.read(self.library.source.path, None, options)
            with self._drawing:
                if not hasattr(self, "shown"):
                    self.shown = _by_id(listed)
        elif self._has_read.wait() and self._failure:
            raise self._failure
        return self

    def __exit__(self, *_: object) -> None:
        for event in (self._is_closed, self._is_stale, self._can_search):
            event.set()
        self._thread.join(1)
        if self._read and self._lesson and len(self._lesson.items) == len(self._read[1]):
            self.library.keep(self._read[1], None, self.asked)
        self._scratch.cleanup()

    def wait(self) -> None:
        while not self._is_closed.wait(1):
            pass

    @property
    def is_busy(self) -> bool:
        return self._is_stale.is_set() or self.activity is not None

    def status(self) -> dict[str, Any]:
        return {"round": self.n_rounds, "activity": self.activity, "problem": self.problem}

    def round(self) -> dict[str, Any]:
        """The open questions, the tags with their counts, and the answers so far."""
        number, asked = self.n_rounds, self.asked or _NOTHING_ASKED
        items, rows = self.shown
        has_tag = (items.labels == 1) | items.tags.having(Source.GUESSED)
        # A stored round may name items that have moved since.
        suggestions = [
            [label, [tile for tile in tiles if all(cell[0] in rows for cell in tile[1:])]]
            for label, tiles in asked["suggestions"]
        ]
        present = {
            "questions": [one for one in asked["questions"] if one["id"] in rows],
            "suggestions": suggestions,
            "examples": [
                [label, [bag_id for bag_id in ids if bag_id in rows]] for label, ids in asked["examples"]
            ],
        }
        return {
            "round": number,
            "asked": asked | present,
            "counts": list(zip(items.label_names, has_tag.sum(axis=0).tolist(), strict=True)),
            "earlier": decisions_as_json(self.answers()),
        }

    def answers(self, with_instances: bool = False) -> list[Decision]:
        answers = Answers(self.catalogue)
        whole = (
            answers.about(self.shown[0])
            if self._read is None
            else self.library.answered(self._read[1], answers)[1]
        )
        return whole + answers.of_instances * with_instances

    def answer_instance(self, bag_id: str, label: str, position: int, present: bool | None) -> None:
        """About one passage or patch; None takes an earlier answer back."""
        items, row = self.shown[0], self._row(bag_id)
        instances = items._instances(row)
        if label not in items.label_names or not 0 <= position < len(instances):
            raise ValueError(f"there is no tag {label!r}, or no passage or patch {position}")
        in_files = self._items().label_frame.get(label, {}).get(bag_id, np.nan)
        given = None if np.isnan(in_files) else bool(in_files)
        answer = Decision(bag_id, label, given, present, "", self._fingerprint(bag_id), time.time(), WINDOW)
        add_answers(
            self.catalogue, [replace(answer, position=position, layout=layout_fingerprint(instances))]
        )
        self._is_stale.set()

    def answer(self, answers: Sequence[tuple[str, str, bool | None, bool | None]]) -> None:
        """Each is an id, a tag, what the files said, and the answer; None takes an earlier one back."""
        items, _ = self.shown
        asked = self.asked or _NOTHING_ASKED
        known = {
            *items.label_names,
            *self.catalogue.vocabulary(),
            *(label for label, _ in asked["suggestions"]),
        }
        if (
            strays := {label for _, label, _, _ in answers}
            - known
            - {one["label"] for one in asked["questions"]}
        ):
            raise ValueError(f"there is no tag {min(strays)!r}")
        fingerprints = [self._fingerprint(bag_id) for bag_id, *_ in answers]
        now = time.time()
        add_answers(
            self.catalogue,
            [
                Decision(*answer, "", picture, now, WINDOW)
                for answer, picture in zip(answers, fingerprints, strict=True)
            ],
        )
        self._is_stale.set()

    def load(self, file: Path) -> int:
        """Import a file of decisions."""
        answers = Answers(self.catalogue, [file])
        self.library.answered(self._items(), answers)
        self._is_stale.set()
        return len(answers.typed)

    def begin_tag(self, name: str, description: str) -> str:
        """Its name as the collection spells it."""
        items = self._items()
        self.medium.writing.check_name(name)
        self.catalogue.add_words(self.library.new_words(items, {name: description}))
        self._is_stale.set()
        names = list(dict.fromkeys([*items.label_names, *self.catalogue.vocabulary()]))
        return next((known for known in names if folded_name(known) == folded_name(name)), name)

    def view(self, bag_id: str, labels: Sequence[str], is_large: bool, words: str) -> dict[str, Any]:
        """See ``pages/gallery.py``. Its tags' indices are those of ``names``. A map is drawn only now."""
        items, _ = self.shown
        self._seen[bag_id] = self._fingerprint(bag_id, is_shown_now=True)
        row = self._row(bag_id)
        item, tagger = items.subset([row]), self._tagger
        item_tags = tags_of_item(items.tags, row)
        if is_large and self.medium.takes != "photos":
            # With the answers that the learning thread has not read yet.
            answers = Answers(self.catalogue)
            answers.about(item)
            item = with_instance_answers(item, answers.of_instances, items.label_names)
        names = tagger.label_names_ if tagger else []
        if set(labels) & set(names):
            # An item's other tags keep their own places from the ones that are asked about.
            marks = pd.DataFrame(
                [np.isin(names, [*labels, *item_tags["tags"], *item_tags["guesses"]])], columns=names
            )
            with self._drawing:
                [view] = self.medium.showing.views(tagger._chain(), item, marks, self.pictures, not is_large)
        else:
            ids, space = self._searched or ([], None)
            found = space.places(ids.index(bag_id), words) if space and words and bag_id in ids else None
            names = [words]
            view = self.medium.showing.view(item, 0, found, [0] * bool(found), self.pictures, not is_large)
            view["chances"] = {}  # A likeness is no probability.
        view |= self.medium.showing.patches(item, 0) if is_large else {}
        return view | item_tags | {"link": "", "names": names}

    def find(self, words: str, like: str, label: str) -> list[dict[str, Any]]:
        """The best items for some words or an example, among those with a tag; or else all of them."""
        items, rows = self.shown
        ids = items.bag_ids
        if like:
            self._row(like)
        if not (words or like):
            unsure = dict((self.asked or {}).get("unsure", [])).get(label, [])
            ids = list(dict.fromkeys([*unsure, *ids]))
            n_good = len(ids)
        else:
            ids, n_good = self._ranked(words, like)
        good = set(ids[:n_good])
        if label:
            [tag] = match_names([label], items.label_names)
            if tag is None:
                raise ValueError(f"there is no tag {label!r}")
            has_tag = (items.labels[:, tag] == 1) | items.tags.having(Source.GUESSED)[:, tag]
            ids = [bag_id for bag_id in ids if bag_id in rows and has_tag[rows[bag_id]]]
        ids = [bag_id for bag_id in ids[:_MOST_FOUND] if bag_id in rows]
        return [
            {"id": bag_id, "isGood": bag_id in good} | tags_of_item(items.tags, rows[bag_id])
            for bag_id in ids
        ]

    def changes(self) -> dict[str, Any]:
        """What :meth:`write` would do. ``plan`` lets it refuse to do anything else."""
        return self._described(self._plan())

    def write(self, plan: str) -> list[str]:
        entries = self._plan()
        if self._described(entries)["plan"] != plan:
            raise ValueError(
                "the answers or the files have changed since this list was made: look at it again"
            )
        try:
            return [f"Files written: {len(carry_out(self.catalogue, entries))}", *summary(entries)]
        finally:
            self._is_stale.set()

    def undo(self) -> list[str]:
        undone = undo_write(self.library.scope, [self.catalogue])
        self._is_stale.set()
        left = [f"Files left, as they have changed or gone since: {len(undone.left)}"] * bool(undone.left)
        return [f"Took back the write of {time_of(undone.run)}", *summary(undone.entries), *left]

    def _plan(self) -> list[Entry]:
        items = self._items()
        return self.library.plan(items, self.library.answered(items)[1])

    def _described(self, entries: Sequence[Entry]) -> dict[str, Any]:
        changes = [change for entry in entries for change in entry.changes]
        return {
            "summary": summary(entries),
            "files": [change.path.name for change in changes][:_MOST_LISTED],
            "nFiles": len(changes),
            "rows": [row for entry in entries for row in entry.notes["did"]][:_MOST_LISTED],
            "plan": digest(
                [(str(change.path), entry.notes["did"]) for entry in entries for change in entry.changes]
            ),
        }

    def _row(self, bag_id: str) -> int:
        if bag_id not in self.shown[1]:
            raise ValueError(f"there is no {self.medium.noun} {bag_id[:200]!r} in this collection")
        return self.shown[1][bag_id]

    def _fingerprint(self, bag_id: str, is_shown_now: bool = False) -> str:
        """An answer is about the item as it was shown, even if its file has been moved since."""
        if bag_id in self._seen and not is_shown_now:
            return self._seen[bag_id]
        [fingerprint] = self.shown[0]._fingerprints([self._row(bag_id)])
        if fingerprint == UNREADABLE:
            self._is_stale.set()
            raise ValueError(
                f"there is no {self.medium.noun} {bag_id!r} any more; the questions will be renewed"
            )
        return fingerprint

    def _ranked(self, words: str, like: str) -> tuple[list[str], int]:
        """The ids, the best first, and how many of them are good matches."""
        named = (
            [bag_id for bag_id in self.shown[0].bag_ids if words.casefold() in bag_id.casefold()]
            if words
            else []
        )
        self._can_search.wait(_SEARCH_PATIENCE)
        ids, space = self._searched or ([], None)
        if space is None or (words and not space.knows_words):
            if named:
                return named, len(named)
            raise ValueError(self._why_no_search if space is None else f"no {self.medium.noun} has that name")
        if words:
            scores = standardised(space.word_scores([words])[:, 0])
        elif like in ids:
            scores = example_scores(space.points, space.points[[ids.index(like)]])
        else:
            raise ValueError(f"{like} has not been indexed yet")
        # Words that are in a name, with its digits or suffix, mean that item.
        first = named if not words.replace(" ", "").isalpha() else []
        ranked = list(dict.fromkeys([*first, *(ids[row] for row in np.argsort(-scores, kind="stable"))]))
        return ranked, len(first) or n_standing_out(scores)

    def _items(self) -> Collection:
        """As the files are now."""
        with self._reading:
            state = digest(sorted(self.library.file_states().items()))
            if self._read is None or self._read[0] != state:
                self._read = state, self.library.read()
            return self._read[1]

    def _work(self) -> None:
        def show_progress(what: str, done: int, total: int | None) -> None:
            if self._is_closed.is_set():
                raise _Closed
            self.activity = (self.activity or {}) | {"what": what, "done": done, "total": total}

        watch(show_progress)
        with suppress(_Closed):
            while not self._is_closed.is_set():
                try:
                    self._learn()
                    self.problem = ""
                except Exception as error:  # The window goes on, and says it.
                    self._failure, self.problem = error, str(error)
                self._has_read.set()
                self.activity = None
                self._is_stale.wait()
                self.activity = {"what": "learning"}
                while self._is_stale.is_set() and not self._is_closed.is_set():
                    self._is_stale.clear()
                    time.sleep(_PAUSE)

    def _learn(self) -> None:
        is_first = self._read is None
        read = self._items()
        items = self.library.answered(read)[0]
        with self._drawing:
            self.shown = _by_id(items)
        self._has_read.set()
        is_current = is_first and self.catalogue.get("state") == self.library.state(
            self.library.file_states()
        )
        if is_first:
            self._use(latest_model(self.catalogue), self.asked)
        if self._indexed != (content := (items.bag_ids, getattr(items, "passages", None))):
            self._index_in_stages(items)
            self._indexed = content
        if not is_current:
            self._fit(items)
        if is_first and not is_current:
            self.library.keep(read, self._lesson, self.asked)
            self._lesson = None  # Closing has nothing more to keep.

    def _index_in_stages(self, items: Collection) -> None:
        # The tagged and the untagged take turns, in an order that has nothing to do with their folders.
        order = np.random.default_rng(0).permutation(len(items))
        is_tagged = (items.labels == 1).any(axis=1)[order]
        order = order[
            np.argsort(np.where(is_tagged, np.cumsum(is_tagged), np.cumsum(~is_tagged)), kind="stable")
        ]
        has_questions = self.asked is not None
        size = _FIRST_STAGE if self._searched is None else len(items)
        while 2 * size <= len(items):
            ids = {items.bag_ids[row] for row in order[:size]}
            # With the answers that were given during the last stage.
            now = items if has_questions else self.library.answered(self._items())[0]
            part = now.subset([row for row, bag_id in enumerate(now.bag_ids) if bag_id in ids])
            self._prepare_search(part, len(items))
            if not has_questions:
                with suppress(ValueError):  # So few may have too few tags.
                    self._fit(part)
            size *= _GROWTH
        self._prepare_search(items, len(items))

    def _prepare_search(self, items: Collection, n_all: int) -> None:
        self.activity = {"what": "indexing", "stage": [len(items), n_all]}
        try:
            readable = self.library.readable(items)
            space = self.medium.encoding.search_space(readable, {**self.library.options, "verbose": 1})
            if len(space.points) and space.knows_words:
                space.word_scores([secrets.token_hex()])  # Words that are not in the index load the network.
            self._searched = readable.bag_ids, space
        except ImportError as error:
            self._why_no_search = str(error)
        self._can_search.set()

    def _fit(self, items: Collection) -> None:
        self.activity = {"what": "learning"}
        if (lesson := self.library.learn(items)) is not None:
            self._lesson = lesson
            self._use(lesson.tagger, self.library.round(lesson))

    def _use(self, tagger: Any, asked: dict[str, Any] | None) -> None:
        if tagger is not None:
            set_live(tagger, verbose=0, device=self.library.options.get("device", "cpu"))
        self._tagger, self.asked = tagger, asked
        self.n_rounds += 1


def _by_id(items: Collection) -> tuple[Collection, dict[str, int]]:
    return items, {bag_id: row for row, bag_id in enumerate(items.bag_ids)}
