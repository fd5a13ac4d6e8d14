"""Changing the user's files, and taking that back.

A run is recorded before its first file is replaced. So whenever it is stopped, every file is whole, and what
was done can be undone.
"""

import os
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cmiml_numba.catalogue.entries import (
    DONE,
    LEFT,
    PLANNED,
    UNDONE,
    Change,
    Entry,
    entries_where,
    record,
    set_states,
)
from cmiml_numba.catalogue.file import FOLDER, Catalogue, absolute
from cmiml_numba.catalogue.strays import adopt_strays, strays_of, with_strays
from cmiml_numba.runtime.messages import listed
from cmiml_numba.runtime.storage import copy_permissions, draft_folder, naming, uninterrupted

# Points the changes of entries whose items have moved at their new places within a folder.
FollowMoves = Callable[[Sequence[Entry], Path], None]
_ACTIONS = {
    "guessed": "Added as guesses",
    "withdrawn": "Guesses taken back",
    "confirmed": "Guesses confirmed",
    "added": "Tags added",
    "removed": "Tags removed",
    "noted": "Sidecars whose list of guesses was brought up to date",
}


class Undone(NamedTuple):
    run: str
    entries: list[Entry]  # those that were taken back
    left: list[Path]  # the files that have changed since, or are gone


def new_run() -> str:
    return f"{time.time_ns():020}-{os.getpid()}"


def time_of(run: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(int(run.partition("-")[0]) / 1e9))


def place_of(entries: Iterable[Entry], others: Iterable[Path] = ()) -> str:
    """The table or the folder that holds the items."""
    return os.path.relpath(os.path.commonpath([*(entry.item for entry in entries), *others]))


def summary(entries: Iterable[Entry]) -> list[str]:
    """A line on each kind of change, with its commonest tags."""
    rows = [row for entry in entries for row in entry.notes.get("did", ())]
    lines = []
    for action, words in _ACTIONS.items():
        tags = Counter(tag for done, tag, _ in rows if done == action)
        commonest = [f"{tag} {count}" for tag, count in tags.most_common(5) if tag] + ["..."] * (
            len(tags) > 5
        )
        if tags:
            lines.append(f"{words}: {tags.total()}" + f" ({', '.join(commonest)})" * bool(commonest))
    return lines


def carry_out(catalogue: Catalogue, entries: Sequence[Entry], run: str = "") -> list[Path]:
    """Record and make the changes, and return the files. An error names those that had to be left."""
    if not entries:
        return []
    with turn_to_write(catalogue), _drafts(entries) as drafts:
        for entry in entries:
            entry.run = run = run or new_run()
        with catalogue.changing() as database:
            record(catalogue, database, entries)
        with uninterrupted(True):
            is_made = [_replace(entry, drafts) for entry in entries]
            set_states(catalogue, zip(entries, [DONE if made else None for made in is_made], strict=True))
    if left := [
        os.path.relpath(entry.item) for entry, made in zip(entries, is_made, strict=True) if not made
    ]:
        raise ValueError(
            f"the files of {listed(left, 10)} were changed meanwhile or are held by another program, and are "
            "left as they are; all others were written, so run this again for those"
        )
    return [change.path for entry in entries for change in entry.changes]


def catalogues_within(place: Path, named: Path | None = None) -> list[Catalogue]:
    """That of a collection; or for a folder that only holds collections, theirs."""
    catalogue = Catalogue.of(place, named)
    if named or not catalogue.is_of_folder:
        return [catalogue]
    tables = [file.parent.parent / file.stem for file in place.glob(f"{FOLDER}/*.*.sqlite")]
    of_tables = [Catalogue.of(table) for table in tables if table.is_file()]
    if catalogue.path.is_file():
        return [catalogue, *of_tables]
    roots = [stray.parent if stray.is_dir() else stray.parent.parent for stray in strays_of(catalogue)]
    found = set(Catalogue.by_folder(roots).values())
    outermost = [one for one in found if not any(other.root in one.root.parents for other in found)]
    return of_tables + outermost


def take_back(catalogues: Sequence[Catalogue], place: Path, follow_moves: FollowMoves) -> Undone:
    """Undo the last run that changed a file of ``place``, which is a folder or a table.

    What cannot be restored stays on record. The next undo tries it again, and then goes further back.
    """
    with ExitStack() as turns:
        runs: dict[str, list[Catalogue]] = {}
        for catalogue in sorted(catalogues, key=lambda catalogue: catalogue.path):
            turns.enter_context(turn_to_write(catalogue))
            query = "SELECT DISTINCT run FROM entries JOIN changes USING (run, item) WHERE state != ?"
            for (run,) in catalogue.rows(query, [UNDONE]):
                runs.setdefault(run, []).append(catalogue)
        for run in sorted(runs, reverse=True):
            parts = [_take_back_run(catalogue, run, absolute(place), follow_moves) for catalogue in runs[run]]
            entries = [entry for part in parts for entry in part.entries]
            left = [path for part in parts for path in part.left]
            for path in sorted(left):
                fate = (
                    "has changed since it was written, and is left as it is" if path.exists() else "is gone"
                )
                warnings.warn(f"{os.path.relpath(path)} {fate}; a later undo tries it again", stacklevel=1)
            if entries or left:
                return Undone(run, entries, left)
    raise ValueError(f"{place}: no write is left to undo")


def list_writes(catalogues: Sequence[Catalogue]) -> pd.DataFrame:
    """One row a run, the latest first."""
    runs: dict[str, list[Entry]] = {}
    for catalogue in catalogues:
        with with_strays(catalogue) as whole:
            condition = "(run, item) IN (SELECT run, item FROM changes)"
            for entry in entries_where(whole, condition, with_changes=False):
                runs.setdefault(entry.run, []).append(entry)
    rows = []
    for run, entries in sorted(runs.items(), reverse=True):
        states = {entry.state for entry in entries}
        state = {DONE: "written", PLANNED: "stopped", UNDONE: "undone"}.get(min(states), "")
        is_partly = len(states) > 1 or not state
        state = "partly undone" if is_partly else state
        rows.append((time_of(run), place_of(entries), len(entries), state, "; ".join(summary(entries))))
    return pd.DataFrame(rows, columns=["when", "where", "files", "state", "changes"])


def _take_back_run(catalogue: Catalogue, run: str, place: Path, follow_moves: FollowMoves) -> Undone:
    """``left`` is empty if nothing has changed since the last attempt."""
    entries = entries_where(catalogue, "run = ? AND state != ?", [run, UNDONE])
    follow_moves(entries, catalogue.root)
    if catalogue.root != place and catalogue.is_of_folder:
        entries = [
            entry
            for entry in entries
            if any(
                path.is_relative_to(place)
                for path in (entry.item, *(change.path for change in entry.changes))
            )
        ]
    backwards = [
        replace(entry, changes=[Change(change.path, change.after, change.before) for change in entry.changes])
        for entry in entries
    ]
    # A sidecar that is gone with its photo is not the same as one that is gone from beside it.
    is_there = [
        entry.item.exists() or all(change.path.exists() for change in entry.changes) for entry in entries
    ]
    with _drafts(list(compress(backwards, is_there))) as drafts, uninterrupted(True):
        states = [
            (entry, UNDONE if there and _replace(backward, drafts) else LEFT)
            for entry, backward, there in zip(entries, backwards, is_there, strict=True)
        ]
        set_states(catalogue, states)
    undone = [entry for entry, state in states if state == UNDONE and entry.changes]
    left = [entry for entry, state in states if state == LEFT and (undone or entry.state != LEFT)]
    return Undone(run, undone, [change.path for entry in left for change in entry.changes])


@contextmanager
def turn_to_write(catalogue: Catalogue) -> Iterator[None]:
    """First the catalogue learns what other records and stopped runs have to say."""
    with catalogue.turn("write"):
        adopt_strays(catalogue)
        if stopped := entries_where(catalogue, "state = ?", [PLANNED]):
            set_states(catalogue, [(entry, DONE if entry.was_made() else None) for entry in stopped])
        yield


@contextmanager
def _drafts(entries: Sequence[Entry]) -> Iterator[dict[Path, Path]]:
    """Every new content, on disk beside its place. So a full disk shows before any file is touched."""
    with ExitStack() as stack:
        folders: dict[Path, Path] = {}
        drafts: dict[Path, Path] = {}
        for change in (change for entry in entries for change in entry.changes):
            real = change.path.resolve()
            if change.after is None or not real.parent.is_dir():
                continue
            with naming(change.path):
                if real.parent not in folders:
                    folders[real.parent] = stack.enter_context(draft_folder(real.parent))
                drafts[change.path] = folders[real.parent] / str(len(drafts))
                with drafts[change.path].open("wb") as file:
                    file.write(change.after)
                    file.flush()
                    os.fsync(file.fileno())
            if real.exists():
                copy_permissions(real, drafts[change.path])
        yield drafts


def _replace(entry: Entry, drafts: dict[Path, Path]) -> bool:
    """Whether the entry's files were as expected, and now have their new content."""
    is_begun = False
    try:
        # Two links may lead to one file, which is then done already.
        if not all(change.finds(change.before) or change.finds(change.after) for change in entry.changes):
            return False
        for change in entry.changes:
            if change.after is None:
                change.path.unlink(missing_ok=True)
            elif not change.finds(change.after):
                drafts[change.path].replace(change.path.resolve())
            is_begun = True
    except (PermissionError, FileNotFoundError, KeyError):
        # Windows refuses a file that another program has open, and a folder may have been moved meanwhile.
        return is_begun
    return True
