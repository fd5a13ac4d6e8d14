"""The record of every write to sidecars. It lies in a hidden folder beside them, and so moves with them.

A run is recorded before its first sidecar is replaced, with each file's bytes before and after. So whenever
it is stopped, every sidecar is whole, and what was done can be taken back. Until it ends, an empty file
beside the record says that some of its changes may not have been made.
"""

from __future__ import annotations

import base64
import glob
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from cmiml_numba.data.collection import forms_of
from cmiml_numba.photos.collection import photo_fingerprint
from cmiml_numba.runtime.storage import copy_permissions, draft_folder, naming, uninterrupted

JOURNAL = ".cmiml-journal"
VERSION = 1
_MOST_LOCKS = 100
_UNFINISHED = ".unfinished"


@dataclass
class Change:
    """Of one sidecar. None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None

    def finds(self, content: bytes | None) -> bool:
        return (self.path.read_bytes() if self.path.exists() else None) == content


@dataclass
class Entry:
    """What a run did to one photo. The keywords are their keys."""

    photo: Path
    changes: list[Change] = field(default_factory=list)
    fingerprint: str = ""
    suggested: list[str] = field(default_factory=list)  # a model added them
    accepted: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    had_keywords: bool = True
    is_partial: bool = False  # whether it was about some suggestions only, and not about all the photo's tags
    embedded: list[str] | None = None  # those that the photo itself held, if it was looked at
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def answers(self) -> dict[str, bool]:
        return dict.fromkeys(self.accepted, True) | dict.fromkeys(self.rejected, False)


def carry_out(entries: Sequence[Entry]) -> list[Entry]:
    """Record and make the changes.

    Returns the entries that were left, as a file was no longer as it was read.
    """
    run = f"{time.time_ns():020}-{os.getpid()}.json"
    with _locked(entry.photo.parent for entry in entries), _drafts(entries) as drafts:
        by_folder: dict[Path, list[Entry]] = {}
        for entry in entries:
            by_folder.setdefault(entry.photo.parent.resolve(), []).append(entry)
        records = {folder / JOURNAL / run: own for folder, own in by_folder.items()}
        with ExitStack() as forget:
            for record, own in records.items():
                for path in (record, record.with_suffix(_UNFINISHED)):
                    forget.callback(path.unlink, missing_ok=True)
                record.with_suffix(_UNFINISHED).touch()
                _save(record, own)
            forget.pop_all()
        with uninterrupted(True):
            left = _replace(entries, drafts)
            for record, own in records.items():
                if left:
                    _save(record, [entry for entry in own if entry.photo not in left])
                record.with_suffix(_UNFINISHED).unlink()
    return [entry for entry in entries if entry.photo in left]


def take_back(folder: Path) -> tuple[list[Path], list[Path]]:
    """Undo the last run in and below ``folder``. Returns the sidecars restored, and those changed or gone."""
    records = [path for journal in journals_below(folder) for path in journal.glob("*.json")]
    if not records:
        raise ValueError(f"{folder}: no write to its sidecars is left to undo")
    run = max(record.name for record in records)
    records = [record for record in records if record.name == run]
    with _locked(record.parent.parent for record in records):
        entries = {record: _made(record) for record in records}
        lost = _follow_moves([entry for own in entries.values() for entry in own], folder)
        backwards = [
            Entry(change.path, [Change(change.path, change.after, change.before)])
            for own in entries.values()
            for entry in own
            for change in entry.changes
            if change.path not in lost and not change.finds(change.before)
        ]
        with _drafts(backwards) as drafts, uninterrupted(True):
            left = _replace(backwards, drafts) | lost
            for record, own in entries.items():
                # A file that stays may still hold a model's keywords, which later fits must know.
                kept = [entry for entry in own if any(change.path in left for change in entry.changes)]
                _save(record.with_suffix(".kept"), kept)
                record.unlink()
                record.with_suffix(_UNFINISHED).unlink(missing_ok=True)
    return [entry.photo for entry in backwards if entry.photo not in left], sorted(left)


def entries_in(folder: Path) -> list[Entry]:
    """Of the photos that lie directly in ``folder``, the oldest first."""
    records = [*(folder / JOURNAL).glob("*.json"), *(folder / JOURNAL).glob("*.kept")]
    return [entry for record in sorted(records) for entry in _made(record)]


def _made(record: Path) -> list[Entry]:
    """The record's entries, without those that a stopped run never came to."""
    was_stopped = record.with_suffix(_UNFINISHED).exists()
    return [
        entry
        for entry in _load(record)
        if not (was_stopped and entry.changes and all(own.finds(own.before) for own in entry.changes))
    ]


def _follow_moves(entries: Sequence[Entry], folder: Path) -> set[Path]:
    """Point the changes of moved photos at their sidecars within ``folder``. Returns those not found."""
    gone = [(entry, own) for entry in entries if not entry.photo.exists() for own in entry.changes]
    gone = [(entry, own) for entry, own in gone if not own.path.exists()]
    written = {own.after for _, own in gone}
    places: dict[tuple[bytes | None, str], Path] = {}
    for sidecar in folder.rglob("*.[xX][mM][pP]") if gone else ():
        if sidecar.is_file() and (content := sidecar.read_bytes()) in written:
            for photo in sidecar.parent.glob(glob.escape(sidecar.stem) + "*"):
                if photo != sidecar and photo.is_file() and sidecar.stem in (photo.name, photo.stem):
                    places |= {(content, form): sidecar for form in forms_of(photo_fingerprint(photo))}
    for entry, own in gone:
        own.path = places.get((own.after, entry.fingerprint), own.path)
    return {own.path for _, own in gone if not own.path.exists()}


def journals_below(folder: Path) -> Iterator[Path]:
    seen = set()
    for place, folders, _ in os.walk(folder, followlinks=True):
        is_new = Path(place).resolve() not in seen
        seen.add(Path(place).resolve())
        if is_new and JOURNAL in folders:
            yield Path(place, JOURNAL)
        folders[:] = [name for name in folders if is_new and not name.startswith(".")]


@contextmanager
def _locked(folders: Iterable[Path]) -> Iterator[None]:
    """Keep other runs out. The system releases a lock when its process dies."""
    journals = sorted({folder.resolve() / JOURNAL for folder in folders})
    with ExitStack() as locks:
        # An open file each would be too many for a large archive, where the last look at a file must do.
        for position, journal in enumerate(journals):
            journal.mkdir(exist_ok=True)
            if position < _MOST_LOCKS:
                locks.enter_context(FileLock(journal / "lock"))
        yield


@contextmanager
def _drafts(entries: Sequence[Entry]) -> Iterator[dict[Path, Path]]:
    """Every new content, on disk beside its place. So a full disk shows before any sidecar is touched."""
    with ExitStack() as stack:
        folders: dict[Path, Path] = {}
        drafts: dict[Path, Path] = {}
        for change in (change for entry in entries for change in entry.changes):
            if change.after is not None:
                real = change.path.resolve()
                with naming(change.path):
                    if real.parent not in folders:
                        folders[real.parent] = stack.enter_context(draft_folder(real.parent))
                    drafts[change.path] = folders[real.parent] / str(len(drafts))
                    _write(drafts[change.path], change.after)
                if real.exists():
                    copy_permissions(real, drafts[change.path])
        yield drafts


def _replace(entries: Sequence[Entry], drafts: dict[Path, Path]) -> set[Path]:
    """Returns the photos that were left alone."""
    left = set()
    for entry in entries:
        # Two links may lead to one file, which is then done already.
        if not all(change.finds(change.before) or change.finds(change.after) for change in entry.changes):
            left.add(entry.photo)
            continue
        for change in entry.changes:
            if change.after is None:
                change.path.unlink(missing_ok=True)
            else:
                drafts[change.path].replace(change.path.resolve())
    return left


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _save(record: Path, entries: Sequence[Entry]) -> None:
    def plain(value: Path | bytes) -> str:
        return value.name if isinstance(value, Path) else base64.b64encode(value).decode()

    if not entries:
        return record.unlink(missing_ok=True)
    text = json.dumps({"version": VERSION, "entries": list(map(asdict, entries))}, default=plain)
    with naming(record), draft_folder(record.parent) as folder:
        _write(folder / "record", text.encode())
        (folder / "record").replace(record)


def _load(record: Path) -> list[Entry]:
    folder = record.parent.parent

    def beside(name: str) -> Path:
        if Path(name).name != name:
            raise ValueError(f"{name!r} is not a file's name")
        return folder / name

    def change(path: str, before: str | None, after: str | None) -> Change:
        if not path.lower().endswith(".xmp"):
            raise ValueError(f"{path!r} is no sidecar")
        old, new = (None if text is None else base64.b64decode(text) for text in (before, after))
        return Change(beside(path), old, new)

    try:
        content = json.loads(record.read_bytes())
        if content["version"] != VERSION:
            raise ValueError("a later release wrote it")
        return [
            Entry(
                **entry
                | {"photo": beside(entry["photo"]), "changes": [change(**own) for own in entry["changes"]]}
            )
            for entry in content["entries"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{record}: this record of changes to sidecars cannot be read: {error}") from error


@dataclass
class History:
    """The keywords are their keys."""

    unchecked: set[str] = field(default_factory=set)  # a model added them, and nobody has said yes
    rejected: set[str] = field(default_factory=set)
    decided: dict[str, bool] = field(default_factory=dict)  # the reviewer's answers that were carried out
    # What we last left on a photo that had no keywords. While that is all it has, its other tags are unknown.
    only_ours: set[str] | None = None
    embedded: set[str] | None = None  # what the photo itself held at the last write
    was_written: bool = False

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> History:
        history = cls()
        for entry in entries:
            history.unchecked = history.unchecked.union(entry.suggested).difference(entry.accepted)
            history.rejected = history.rejected.union(entry.rejected).difference(entry.accepted)
            if entry.is_partial:
                history.decided |= entry.answers
            is_ours = entry.is_partial and (not entry.had_keywords or history.only_ours == set(entry.before))
            history.only_ours = set(entry.after) if is_ours else None
            if entry.changes:
                history.embedded = None if entry.embedded is None else set(entry.embedded)
                history.was_written = True
        return history


class Histories:
    """Of the photos in some folders, also of those that were renamed or moved there from nearby."""

    def __init__(self, folders: Sequence[Path]) -> None:
        places = {folder.resolve() for folder in folders}
        top = Path(os.path.commonpath(list(places))) if len({place.anchor for place in places}) == 1 else None
        if top is not None:
            places |= {top.parent, *(journal.parent.resolve() for journal in journals_below(top))}
        self._by_photo: dict[Path, list[Entry]] = {}
        for entry in (entry for place in places for entry in entries_in(place)):
            self._by_photo.setdefault(entry.photo, []).append(entry)
        gone = [entries for photo, entries in self._by_photo.items() if not photo.exists()]
        self._moved = {entries[-1].fingerprint: entries for entries in gone}
        # Only a photo with one of these names or sidecars is worth a look at its content.
        self._signs = {entries[-1].photo.name for entries in gone} | {
            change.after for entries in gone for entry in entries for change in entry.changes
        }

    def of(self, photo: Path, sidecars: Sequence[bytes]) -> History:
        entries = self._by_photo.get(photo.parent.resolve() / photo.name, []) if self._by_photo else []
        if not self._signs.isdisjoint([photo.name, *sidecars]):
            forms = forms_of(photo_fingerprint(photo))
            entries = [entry for form in forms for entry in self._moved.get(form, [])] + entries
        return History.of(entries)
