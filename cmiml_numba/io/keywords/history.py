"""What the journal says of a photo's keywords: which are a model's, and which were turned down."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cmiml_numba.data.fingerprints import photo_fingerprint
from cmiml_numba.io.keywords.journal import Entry, entries_in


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
    """Of the photos in one folder."""

    def __init__(self, folder: Path) -> None:
        self._by_name: dict[str, list[Entry]] = {}
        for entry in entries_in(folder):
            self._by_name.setdefault(entry.photo.name, []).append(entry)
        self._renamed = {
            entries[-1].fingerprint: entries
            for entries in self._by_name.values()
            if not entries[-1].photo.exists()
        }

    def of(self, photo: Path) -> History:
        entries = self._by_name.get(photo.name, [])
        if self._renamed:
            entries = self._renamed.get(photo_fingerprint(photo), []) + entries
        return History.of(entries)
