"""The record of a write: for each item, its files' bytes before and after, and whether it was carried out."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cmiml_numba.catalogue.file import Catalogue, absolute

# An entry is planned until its run ends, so one that stays so is of a run that was stopped.
PLANNED, DONE, UNDONE = "planned", "done", "undone"
LEFT = "left"  # an undo found its files changed or gone
EDITED_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


@dataclass
class Change:
    """Of one file. None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None

    def finds(self, content: bytes | None) -> bool:
        return (self.path.read_bytes() if self.path.exists() else None) == content


@dataclass
class Entry:
    """What a run did to one photo or table."""

    item: Path
    changes: list[Change] = field(default_factory=list)
    fingerprint: str = ""
    # Under "did" is a list of [action, tag, item's id] for people. The rest is the medium's own.
    notes: dict[str, Any] = field(default_factory=dict)
    answers: list[Any] = field(default_factory=list)  # those that it carries out, as rows of their table
    run: str = ""  # it starts with the time in nanoseconds, and so sorts by it
    state: str = PLANNED

    def was_made(self) -> bool:
        """For an entry with its ``changes``."""
        never_reached = self.changes and all(change.finds(change.before) for change in self.changes)
        return not (self.state == PLANNED and never_reached)


def record(catalogue: Catalogue, database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    for entry in entries:
        key = _key(catalogue, entry)
        values = entry.fingerprint, entry.state, json.dumps(entry.notes), json.dumps(entry.answers)
        database.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?)", (*key, *values))
        database.executemany(
            "INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?, ?)",
            [
                (*key, _stored(catalogue, change.path), change.before, change.after)
                for change in entry.changes
            ],
        )


def set_states(catalogue: Catalogue, states: Iterable[tuple[Entry, str | None]]) -> None:
    """None deletes the record of an entry that changed nothing."""
    with catalogue.changing() as database:
        for entry, state in states:
            key = _key(catalogue, entry)
            database.execute("UPDATE entries SET state = ? WHERE run = ? AND item = ?", (state, *key))
            for table in () if state else ("entries", "changes"):
                database.execute(f"DELETE FROM {table} WHERE run = ? AND item = ?", key)


def entries_where(
    catalogue: Catalogue, condition: str, arguments: Sequence[Any] = (), with_changes: bool = True
) -> list[Entry]:
    """The oldest first."""
    rows = catalogue.rows(f"SELECT * FROM entries WHERE {condition} ORDER BY run, rowid", arguments)
    entries = {
        (run, item): Entry(
            _path(catalogue, item), [], picture, json.loads(notes), json.loads(answers), run, state
        )
        for run, item, picture, state, notes, answers in rows
    }
    query = f"SELECT changes.* FROM entries JOIN changes USING (run, item) WHERE {condition}"
    for run, item, path, before, after in catalogue.rows(query, arguments) if with_changes else ():
        if (run, item) in entries:
            entries[run, item].changes.append(Change(_changed_path(catalogue, path), before, after))
    return list(entries.values())


def standing_entries(catalogue: Catalogue, condition: str = "1") -> list[Entry]:
    """Those that were carried out and not taken back, the oldest first. Their bytes are not loaded."""
    ended = entries_where(catalogue, f"state IN (?, ?) AND {condition}", [DONE, LEFT], with_changes=False)
    stopped = entries_where(catalogue, f"state = ? AND {condition}", [PLANNED])
    return sorted([*ended, *filter(Entry.was_made, stopped)], key=lambda entry: entry.run)


def _key(catalogue: Catalogue, entry: Entry) -> tuple[str, bytes]:
    return entry.run, _stored(catalogue, entry.item)


def _stored(catalogue: Catalogue, path: Path) -> bytes:
    return os.fsencode(os.path.relpath(path, catalogue.root).replace(os.sep, "/"))


def _path(catalogue: Catalogue, stored: bytes) -> Path:
    return catalogue.root / os.fsdecode(stored)


def _changed_path(catalogue: Catalogue, stored: bytes) -> Path:
    """A catalogue may have come with a stranger's photos, and an undo writes the files that it names."""
    path = absolute(_path(catalogue, stored))
    is_sidecar = path.suffix.lower() == ".xmp" and path.is_relative_to(catalogue.root)
    if not (is_sidecar or path.suffix.lower() in EDITED_TABLES):
        raise ValueError(f"the catalogue {catalogue.path} names {path}, which is no sidecar or table of tags")
    return path
