"""Which keywords each photo has, from its sidecars or else from the photo itself."""

from __future__ import annotations

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.data import collection
from cmiml_numba.data.keyword_tree import provenance_tags
from cmiml_numba.data.labels import compact
from cmiml_numba.data.names import folded_name, renamings, tidy_name
from cmiml_numba.data.tag_table import Source, TagTable, described_by, untagged
from cmiml_numba.photos.collection import Photos
from cmiml_numba.photos.keywords.embedded import DamagedPhoto, read_embedded
from cmiml_numba.photos.keywords.history import Histories, History, Origins
from cmiml_numba.photos.keywords.lists import (
    Branch,
    Lists,
    Vocabulary,
    branch_of_each,
    changed,
    has_only_notes,
    joined,
    leaf_of,
    places_of,
    states_tags,
    tags_of,
)
from cmiml_numba.photos.keywords.xmp import Packet, read_sidecar
from cmiml_numba.photos.pixels.files import PHOTO_SUFFIXES, RAW_SUFFIXES
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import listed, text_of, value_error, warn_of

_FOR_EXTENSION = "{http://ns.adobe.com/photoshop/1.0/}SidecarForExtension"
# Files that are copied together get their times in any order.
_COPYING_SECONDS = 2
Errors = tuple[type[Exception], ...]
Edits = tuple[list[Branch], set[str]]


@dataclass(frozen=True)
class PhotoKeywords:
    photo: Path
    folder: Folder
    lists: Lists  # those that prevail
    sidecars: dict[Path, Lists]  # the ones that state tags, the prevailing one first
    history: History = field(default_factory=History)
    raw_sidecars: Sequence[Path] = ()  # of the same shot; their keywords are among the ``lists``
    # What was added to the photo itself since its sidecar was written, and what was removed from it.
    edits: Edits | None = None
    marked: Origins | None = None  # as its files say
    origins: Origins | None = None  # as they are known, under the keywords' names of today
    # The keywords of only the photo or only its sidecar, where nothing shows which of the two was edited.
    disputed: Set[str] = frozenset()
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    is_damaged: bool = False

    @cached_property
    def tags(self) -> dict[str, str]:
        return tags_of(self.lists)

    @property
    def guessed(self) -> Set[str]:
        return self.tags.keys() & (self.origins or Origins()).guessed

    @property
    def refused(self) -> Set[str]:
        """What a person has turned down, or has taken off after we wrote it."""
        ours = [
            origins.guessed | origins.accepted for origins in (self.origins, self.history.origins) if origins
        ]
        return self.history.rejected.union(*ours) - self.tags.keys()

    @property
    def is_keyworded(self) -> bool:
        """Whether a person has said which tags it has, and not only answered about some."""
        return states_tags(self.lists) and not (self.origins and self.origins.has_only_ours(self.tags.keys()))

    @property
    def sidecars_disagree(self) -> bool:
        # One that another photo shares is expected to differ from this photo's own.
        owned = self.sidecars.keys() & self.folder.owned_by(self.photo)
        return len({frozenset(tags_of(self.sidecars[path])) for path in owned}) > 1


def read_keywords(
    photos: Sequence[Path],
    encoding: str,
    passed: Errors = (),
    catalogue: Catalogue | None = None,
    tags: Iterable[str] = (),
) -> list[PhotoKeywords]:
    """One for each photo. An error names the other photos that fail too, to save a run for each.

    One with a ``passed`` error has no keywords. Whatever needs the pixels will name a ``DamagedPhoto``.
    ``tags`` are those that are about to be written.
    """
    folders = {parent: Folder(parent) for parent in {photo.parent for photo in photos}}
    histories = Histories(photos, catalogue)
    found, errors = [], {}
    for photo in photos:
        try:
            found.append(_read_one(photo, folders[photo.parent], histories, encoding))
        except ValueError as error:
            if isinstance(error, passed):
                found.append(PhotoKeywords(photo, folders[photo.parent], {}, {}, is_damaged=True))
                if not isinstance(error, DamagedPhoto):
                    warnings.warn(f"{error}; the photo is left alone", stacklevel=1)
            else:
                errors[str(photo)] = text_of(error)
    if errors:
        first, *others = errors
        more = f". Other photos whose keywords cannot be read ({len(others)}): {listed(others, 5)}"
        raise value_error(errors[first] + (more if others else ""))
    vocabulary = Vocabulary.of([keywords.lists for keywords in found], tags)
    return _following_renamings([_as_meant(keywords, vocabulary) for keywords in found], histories.renamed)


def _as_meant(photo: PhotoKeywords, vocabulary: Vocabulary) -> PhotoKeywords:
    photo = replace(photo, lists=vocabulary.read(photo.lists), vocabulary=vocabulary)
    if photo.origins is None:
        return photo
    marked = photo.marked and photo.marked.among_tags(photo.tags.keys())
    return replace(photo, marked=marked, origins=photo.origins.among_tags(photo.tags.keys()))


def _following_renamings(found: list[PhotoKeywords], earlier: dict[str, str]) -> list[PhotoKeywords]:
    """A program that renames a keyword does not know our marks, and a guess must stay one."""
    pairs = [(frozenset().union(*photo.origins), photo.tags.keys()) for photo in found if photo.origins]
    counts = Counter(key for photo in found for key in photo.tags)
    fresh = renamings(pairs, counts)
    names = {old: fresh.get(new, new) for old, new in earlier.items() if old not in counts} | fresh
    if not names:
        return found
    return [
        replace(
            photo,
            origins=photo.origins and photo.origins.renamed(names),
            history=photo.history.renamed(names),
        )
        for photo in found
    ]


def _read_one(photo: Path, folder: Folder, histories: Histories, encoding: str) -> PhotoKeywords:
    beside, raw_sidecars = folder.read_for(photo), folder.of_raw_file(photo)
    packets = {path: read_sidecar(path) for path in [*beside, *raw_sidecars]}
    history = histories.of(photo, frozenset(tags_of(packets[beside[0]].lists) if beside else ()))
    raw_sidecars += [path for path in beside if _is_of_raw_file(packets[path], photo)]
    stating = {
        path: packet.lists
        for path, packet in packets.items()
        if states_tags(packet.lists) and (history.was_written or not has_only_notes(packet.lists))
    }
    sidecars = {path: lists for path, lists in stating.items() if path not in raw_sidecars}
    edits, disputed = None, set[str]()
    if sidecars:
        path, lists = next(iter(sidecars.items()))
        edits = _edits_since(path, lists, photo, history, encoding)
        if edits and history.embedded is None:
            disputed, edits = {folded_name(branch[-1]) for branch in edits[0]} | edits[1], None
        lists = changed(lists, *edits) if edits else lists
    else:
        lists = read_embedded(photo, encoding)
    for path in raw_sidecars:
        lists = joined(lists, stating.get(path, {}))
    marked = Origins.among([*(packet.lists for packet in packets.values()), lists])
    origins = marked or (history.origins if packets else None)
    return PhotoKeywords(
        photo, folder, lists, sidecars, history, raw_sidecars, edits, marked, origins, disputed
    )


def _is_of_raw_file(packet: Packet, photo: Path) -> bool:
    """a.xmp may say which of the files called a it is for."""
    suffix = "." + (packet.value(_FOR_EXTENSION) or "").strip().lower()
    return suffix in RAW_SUFFIXES and suffix != photo.suffix.lower() and packet.source.stem != photo.name


def _edits_since(sidecar: Path, lists: Lists, photo: Path, history: History, encoding: str) -> Edits | None:
    """Of a photo that is newer than its sidecar.

    The catalogue may know what it held, and so what has changed.
    """
    margin = _COPYING_SECONDS if history.embedded is None else 0
    if photo.stat().st_mtime <= sidecar.stat().st_mtime + margin:
        return None
    try:
        embedded = read_embedded(photo, encoding)
    except ValueError:
        return None
    if not states_tags(embedded):
        return None
    now = branch_of_each(embedded)
    in_sidecar = tags_of(lists).keys()
    earlier = history.embedded or set()
    added = [branch for key, branch in now.items() if key not in earlier and key not in in_sidecar]
    # Without a record, a keyword that only the sidecar has is in doubt only if the photo has another.
    removed = (in_sidecar if added and history.embedded is None else earlier & in_sidecar) - now.keys()
    return (added, removed) if added or removed else None


def keyword_labels(folder: Path, ids: list[str], encoding: str, passed: Errors) -> TagTable:
    """The 0/1 labels, with NaN for a photo that has no list of keywords."""
    found = read_keywords([folder / name for name in ids], encoding, passed)
    tags = [photo.tags for photo in found]
    counts = Counter(pair for row in tags for pair in row.items())
    # Each tag takes its commonest spelling, exactly as it is written.
    spelling = dict(sorted(counts, key=lambda pair: (counts[pair], pair[1] == tidy_name(pair[1]), pair[1])))
    if not spelling:
        return untagged(ids)
    column = {key: position for position, key in enumerate(sorted(spelling))}
    check_dense_size(folder, "the label matrix", len(ids) * len(column))
    labels = np.zeros((len(ids), len(column)))
    for row, photo in enumerate(found):
        labels[row, [column[key] for key in photo.tags]] = 1

    by_id = dict(zip(ids, found, strict=True))
    warn_of(
        folder,
        "photos whose sidecars disagree; the one with the photo's full name is read",
        [name for name, photo in by_id.items() if photo.sidecars_disagree],
    )
    warn_of(
        folder,
        "photos that are newer than their sidecars; the keywords in which they differ are unknown",
        [name for name, photo in by_id.items() if photo.disputed],
    )
    places = places_of(photo.lists for photo in found)
    sources = np.zeros(labels.shape, np.int8)
    for row, photo in enumerate(found):
        if photo.disputed:
            labels[row, [tag for key, tag in column.items() if leaf_of(key) in photo.disputed]] = np.nan
        if not photo.is_keyworded:
            labels[row, labels[row] == 0] = np.nan
        if photo.origins or photo.history.rejected:
            # A sidecar that is gone may only have been left behind.
            refused = photo.refused if photo.origins else photo.history.rejected - photo.tags.keys()
            for keys, value, source in (
                (photo.guessed, np.nan, Source.GUESSED),
                (refused, 0, Source.CONFIRMED),
            ):
                tags_at = [column[key] for key in keys if key in column]
                labels[row, tags_at] = value
                sources[row, tags_at] = source
    names = [spelling[key] for key in column]
    branches = {spelling[key]: list(map("|".join, paths)) for key, paths in places.items()}
    withheld = provenance_tags(names, branches)
    return TagTable(
        compact(labels), names, ids, sources if sources.any() else None, branches=branches, withheld=withheld
    )


def tags_of_photos(photos: Any, Y: Any, verified: Any = None, original: Any = None) -> TagTable:
    """The table of a fit. Beside a list of files, a plain ``Y`` takes its branches from their keywords.

    Otherwise a keyword for a person or a place would be predicted like any other.
    """
    table = collection.tags_of(photos, Y, verified, original)
    if isinstance(photos, Photos) or isinstance(Y, TagTable):
        return table
    return replace(described_by(table, known_tags(photos)), classes=table.classes)


def known_tags(photos: Any) -> TagTable:
    """A collection's tags, or the keywords of a list's files if they can be read."""
    if isinstance(photos, Photos):
        return photos.tags
    sources = [split_pair(entry)[0] for entry in photos]
    files = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    # The user did not ask for these keywords, so nothing is said of them. Latin-1 decodes any bytes.
    with suppress(ValueError, OSError), warnings.catch_warnings(action="ignore"):
        return keyword_labels(Path(), files, "latin-1", (DamagedPhoto,))
    return untagged(files)


class Folder:
    """The photos and sidecars of one folder, listed once."""

    def __init__(self, path: Path) -> None:
        files = sorted(path.iterdir(), key=lambda file: file.name, reverse=True)  # a.xmp before a.XMP
        photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
        # A RAW file beside a photo of its name is the same shot, and the photo stands for both.
        developed = {_folded(photo.stem) for photo in photos}
        photos += [
            file
            for file in files
            if file.suffix.lower() in RAW_SUFFIXES and _folded(file.stem) not in developed
        ]
        self.spellings = {name for photo in photos for name in (photo.name, photo.stem)}
        self.names = {_folded(photo.name) for photo in photos}
        self.stems = Counter(_folded(photo.stem) for photo in photos)
        self.sidecars: dict[str, list[Path]] = {}
        for file in files:
            if file.suffix.lower() == ".xmp":
                self.sidecars.setdefault(_folded(file.stem), []).append(file)
        self.raw_suffixes = sorted({Path(name).suffix for name in self.sidecars}.intersection(RAW_SUFFIXES))
        by_stem, by_name = (len(self.sidecars.keys() & names) for names in (self.stems.keys(), self.names))
        self.usual_naming = "stem" if by_stem > by_name else "full"

    def read_for(self, photo: Path) -> list[Path]:
        """The photo's sidecars, the one that prevails first."""
        # a.jpg.xmp belongs to a.jpg, and not to a.jpg.png.
        by_stem = [] if _folded(photo.stem) in self.names else self._called(photo.stem)
        return self._called(photo.name) + by_stem

    def owned_by(self, photo: Path) -> list[Path]:
        """Those of its sidecars that no other photo reads."""
        return self.read_for(photo) if self._is_alone_with_stem(photo) else self._called(photo.name)

    def of_raw_file(self, photo: Path) -> list[Path]:
        """Such as a.NEF.xmp for a.jpg, which is the same shot."""
        suffixes = self.raw_suffixes if self.raw_suffixes and self._is_alone_with_stem(photo) else ()
        others = [suffix for suffix in suffixes if suffix != photo.suffix.lower()]
        return [path for suffix in others for path in self._called(photo.stem + suffix)]

    def new_for(self, photo: Path, naming: str) -> Path:
        by_stem = (self.usual_naming if naming == "auto" else naming) == "stem" and self._is_alone_with_stem(
            photo
        )
        by_stem &= not self._called(photo.stem)  # That one is a raw file's.
        return photo.with_name(f"{photo.stem if by_stem else photo.name}.xmp")

    def _is_alone_with_stem(self, photo: Path) -> bool:
        others = self.stems[_folded(photo.stem)] - (_folded(photo.name) in self.names)
        return others < 1 and _folded(photo.stem) not in self.names

    def _called(self, name: str) -> list[Path]:
        """In any letter case, unless that spelling is another photo's."""
        found = self.sidecars.get(_folded(name), [])
        return [file for file in found if file.stem == name or file.stem not in self.spellings]


def _folded(name: str) -> str:
    # macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold()
