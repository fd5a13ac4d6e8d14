"""What the journal says of a photo's keywords: which are a model's, and which were turned down."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cmiml_numba.data.fingerprints import photo_fingerprint
from cmiml_numba.io.keywords.journal import Entry, entries_in, journals_below


@dataclass
class History:
    """The keywords are their keys."""

    unchecked: set[str] = field(default_factory=set)  # a model added them, and nobody has said yes
    rejected: set[str] = field(default_factory=set)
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
            entries = self._moved.get(photo_fingerprint(photo), []) + entries
        return History.of(entries)
