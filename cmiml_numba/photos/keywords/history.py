"""Where a photo's keywords came from, as its sidecar says and as the catalogue remembers.

Keywords are their keys here: see ``folded_name``.
"""

from __future__ import annotations

import glob
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cmiml_numba.catalogue.entries import Entry, standing_entries
from cmiml_numba.catalogue.file import Catalogue, absolute
from cmiml_numba.catalogue.strays import with_strays
from cmiml_numba.data.collection import forms_of
from cmiml_numba.data.names import folded_name
from cmiml_numba.photos.collection import photo_fingerprints
from cmiml_numba.photos.keywords.lists import ORIGINS, Lists, leaf_of


class Origins(NamedTuple):
    """A photo's keywords at our last write. The sidecar holds them, so a guess stays one wherever it goes."""

    guessed: frozenset[str] = frozenset()  # by a model, and nobody has checked them
    accepted: frozenset[str] = frozenset()  # by a person who was asked about that one keyword
    given: frozenset[str] = frozenset()  # by a person who keyworded the photo

    @classmethod
    def among(cls, sources: Iterable[Lists]) -> Origins | None:
        """As the first says that has any."""
        for lists in sources:
            if any(prop in lists for prop in ORIGINS):
                return cls(*(frozenset(map(folded_name, lists.get(prop, ()))) for prop in ORIGINS))
        return None

    def as_lists(self, spellings: Mapping[str, str]) -> Lists:
        return {
            prop: [spellings[key] for key in sorted(keys)] for prop, keys in zip(ORIGINS, self, strict=True)
        }

    def renamed(self, names: Mapping[str, str]) -> Origins:
        guessed, accepted, given = (frozenset(names.get(key, key) for key in keys) for keys in self)
        return Origins(guessed - accepted - given, accepted - given, given)

    def among_tags(self, tags: Set[str]) -> Origins:
        """A leaf is named with its branch only while the collection has it in several."""

        def now(key: str) -> list[str]:
            return [tag for tag in tags if key == leaf_of(tag) or tag == leaf_of(key)] or [key]

        return Origins(*(frozenset(tag for key in keys for tag in now(key)) for keys in self))

    def has_only_ours(self, keywords: Set[str]) -> bool:
        """Whether nobody has keyworded the photo, so that the tags which it lacks are unknown."""
        return keywords <= self.guessed | self.accepted


@dataclass
class History:
    """What the recorded writes say of one photo. It serves where another program has dropped our marks."""

    origins: Origins | None = None
    rejected: set[str] = field(default_factory=set)
    embedded: set[str] | None = None  # what the photo itself held at the last write
    was_written: bool = False

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> History:
        history = cls()
        for notes in (entry.notes for entry in entries):
            history.rejected = history.rejected.union(notes["rejected"]).difference(notes["accepted"])
            if "origins" in notes:
                history.origins = notes["origins"] and Origins(*map(frozenset, notes["origins"]))
            else:
                history.origins = _after_journal_entry(history.origins, notes)
            if notes["was_written"]:
                history.embedded = None if notes["embedded"] is None else set(notes["embedded"])
                history.was_written = True
        return history

    def renamed(self, names: Mapping[str, str]) -> History:
        rejected = {names.get(key, key) for key in self.rejected}
        return replace(self, origins=self.origins and self.origins.renamed(names), rejected=rejected)


def _after_journal_entry(earlier: Origins | None, notes: Mapping) -> Origins | None:
    """Release 0.3.0 recorded only the changes."""
    after = frozenset(notes["after"])
    guessed = (earlier or Origins()).guessed.union(notes["suggested"]).difference(notes["accepted"]) & after
    was_bare = not notes["had_keywords"] or (earlier and earlier.has_only_ours(set(notes["before"])))
    if notes["is_partial"] and was_bare:
        return Origins(guessed, accepted=after - guessed)
    return Origins(guessed, given=after - guessed) if guessed else None


class Histories:
    """Of some photos, wherever they lay when they were written to. A photo is known by its fingerprint."""

    def __init__(self, photos: Sequence[Path], catalogue: Catalogue | None = None) -> None:
        folders = {photo.parent for photo in photos}
        catalogues = {catalogue} if catalogue else set(Catalogue.by_folder(folders).values())
        self._by_picture: dict[str, list[Entry]] = {}
        self.renamed: dict[str, str] = {}  # the keywords that were renamed before the last update
        for found in catalogues:
            self.renamed |= {old: folded_name(new) for old, new in found.get("renamed", {}).items()}
            with with_strays(found) as whole:
                for entry in standing_entries(whole, "notes LIKE '%\"was_written\"%'"):
                    self._by_picture.setdefault(entry.fingerprint, []).append(entry)
        entries = [entry for history in self._by_picture.values() for entry in history]
        # Only a photo with one of these names, or sets of keywords, is worth a look at its content.
        names = {entry.item.name for entry in entries}
        self._keywords = {frozenset(entry.notes["after"]) for entry in entries} - {frozenset()}
        named = [photo for photo in photos if photo.name in names]
        self._fingerprints = dict(zip(named, photo_fingerprints(named), strict=True))
        self._places = {entry.item for entry in entries}
        self._has_moves = bool(self._places - {absolute(photo) for photo in named})

    def of(self, photo: Path, keywords: frozenset[str]) -> History:
        if photo not in self._fingerprints and not (self._has_moves and keywords in self._keywords):
            return History()
        picture = self._fingerprints.get(photo) or photo_fingerprints([photo])[0]
        entries = [entry for form in forms_of(picture) for entry in self._by_picture.get(form, ())]
        # A copy has no part in what was done to its original, which is still there.
        place = absolute(photo)
        others = list({entry.item for entry in entries} - {place})
        copies = {
            path for path, now in zip(others, photo_fingerprints(others), strict=True) if now == picture
        }
        entries = [entry for entry in entries if entry.item not in copies]
        return History.of(sorted(entries, key=lambda entry: entry.run))


def follow_moves(entries: Sequence[Entry], folder: Path) -> None:
    """Point the changes of moved photos at their sidecars within ``folder``."""
    entries = [entry for entry in entries if "was_written" in entry.notes]
    pictures = photo_fingerprints([entry.item for entry in entries])
    moved = [
        entry
        for entry, picture in zip(entries, pictures, strict=True)
        if entry.fingerprint not in forms_of(picture)
    ]
    written = {change.after for entry in moved for change in entry.changes}
    places: dict[tuple[bytes | None, str], Path] = {}
    for sidecar in folder.rglob("*.[xX][mM][pP]") if written else ():
        if sidecar.is_file() and (content := sidecar.read_bytes()) in written:
            photos = [sidecar.with_suffix("")]
            if not photos[0].is_file():
                photos = list(set(sidecar.parent.glob(glob.escape(sidecar.stem) + ".*")) - {sidecar})
            for picture in photo_fingerprints(photos):
                places |= {(content, form): sidecar for form in forms_of(picture)}
    for entry in moved:
        for change in entry.changes:
            change.path = places.get((change.after, entry.fingerprint), change.path)
