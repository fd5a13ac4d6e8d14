"""What each photo's sidecars are to hold. Nothing is written here."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np

from cmiml_numba.data.fingerprints import photo_fingerprint
from cmiml_numba.data.frames.grid import warn_of
from cmiml_numba.data.keyword_tree import provenance_tags
from cmiml_numba.data.validation import check_choice
from cmiml_numba.io.keywords.embedded import read_embedded
from cmiml_numba.io.keywords.journal import Change, Entry
from cmiml_numba.io.keywords.lists import (
    Branch,
    changed,
    joined,
    key_of,
    orphans,
    places_of,
    states_tags,
    tags_of,
)
from cmiml_numba.io.keywords.other_fields import first_sidecar, without_categories
from cmiml_numba.io.keywords.reading import PhotoKeywords
from cmiml_numba.io.keywords.xmp import MOST_CHARACTERS, NOT_XML, Packet, read_sidecar
from cmiml_numba.io.options import SIDECAR_NAMINGS


def plan_writes(
    found: Sequence[PhotoKeywords],
    labels: np.ndarray,
    names: dict[str, str],
    paths: Mapping[str, str],
    naming: str,
    encoding: str,
) -> list[Entry]:
    """One entry for each photo on which ``labels`` (n_photos, n_tags) have a 1 or a 0, as a person's wish.

    ``names`` are the tags by key. ``paths``, such as "Animals|bear", are a model's; empty for a tag at the
    top.
    """
    check_choice("naming", naming, SIDECAR_NAMINGS)
    branches = branches_for(found, names, paths)
    entries, parents = [], []
    for photo, row in zip(found, labels, strict=True):
        wanted, unwanted = list(compress(names, row == 1)), set(compress(names, row == 0))
        if not wanted and not unwanted:
            continue
        before = tags_of(photo.lists)
        added = [branches[key] for key in wanted if key not in before]
        removed = unwanted | orphans(photo.lists, unwanted).difference(wanted)
        after = tags_of(changed(photo.lists, added, removed))
        parents += [f"{tag} on {photo.photo.name}" for key, tag in after.items() if key in unwanted]
        entry = Entry(
            photo.photo, had_keywords=states_tags(photo.lists), before=list(before), after=list(after)
        )
        if after.keys() != before.keys():
            entry.changes = list(_changes(photo, added, before.keys() - after.keys(), naming, encoding))
            entry.fingerprint = photo_fingerprint(photo.photo)
            with suppress(ValueError):  # A photo that has a sidecar need not be readable.
                entry.embedded = list(tags_of(read_embedded(photo.photo, encoding)))
        entry.accepted = [key for key in wanted if key not in before]
        entry.rejected = sorted(unwanted & (before.keys() - after.keys()))
        entries.append(entry)
    _check_targets([change for entry in entries for change in entry.changes])
    warn_of("keywords", "tags kept or added, being parents of a photo's other keywords", parents)
    return entries


def branches_for(
    found: Sequence[PhotoKeywords], names: dict[str, str], paths: Mapping[str, str]
) -> dict[str, Branch]:
    """By key, where each tag goes.

    One that the photos have in several branches cannot be given any of them.
    """
    places = places_of(photo.lists for photo in found)
    branches = {}
    for key, name in names.items():
        known = places.get(key, [])
        if paths.get(name):
            known = [tuple(paths[name].split("|"))]
        elif name in paths and provenance_tags([name], {name: list(map("|".join, known))}):
            known = []  # A model's "cat" is not the person of that name.
        branches[key] = known[0] if len(known) == 1 else (name,)
    return branches


def checked_names(tags: Sequence[str]) -> dict[str, str]:
    """The tags by their keys, in their order."""
    names: dict[str, str] = {}
    for tag in tags:
        if cause := _fault(tag):
            raise ValueError(f"the tag {tag[:80]!r} cannot be a keyword: {cause}")
        if key_of(tag) in names:
            raise ValueError(f"the tags {names[key_of(tag)]!r} and {tag!r} would be read back as one keyword")
        names[key_of(tag)] = tag
    return names


def _changes(
    photo: PhotoKeywords, added: list[Branch], removed: set[str], naming: str, encoding: str
) -> Iterator[Change]:
    own = [path for path in photo.folder.owned_by(photo.photo) if path not in photo.raw_sidecars]
    # Every sidecar with keywords gets the change, since each may serve a different program.
    stating = [path for path in own if path in photo.sidecars]
    for path in [*(stating or own[:1] or [photo.folder.new_for(photo.photo, naming)]), *photo.raw_sidecars]:
        exists = path in own or path in photo.raw_sidecars
        packet = read_sidecar(path) if exists else _new_packet(photo, path, encoding)
        lists = packet.lists
        if path in stating:
            lists = changed(lists, *photo.edits) if photo.edits else lists
        elif path not in photo.raw_sidecars:
            # A sidecar's first keywords hide those that prevailed, so it takes them over.
            lists = joined(lists, photo.lists) if exists else {prop: [] for prop in lists} | photo.lists
        is_new = not (exists and states_tags(packet.lists))
        edited = Packet(packet.holding(changed(lists, added, removed, is_new)), path)
        data = without_categories(edited, removed).data
        if data != packet.data or not exists:
            yield Change(path, packet.data if exists else None, data)


def _new_packet(photo: PhotoKeywords, path: Path, encoding: str) -> Packet:
    """It takes the place of a sidecar that another photo shares, or else of the photo's own metadata."""
    shared = next(iter(photo.sidecars), None)
    return Packet(read_sidecar(shared).data, path) if shared else first_sidecar(photo.photo, path, encoding)


def _fault(tag: str) -> str:
    if match := NOT_XML.search(tag):
        return f"XML cannot hold the character U+{ord(match[0]):04X}"
    if not tag.strip():
        return "it is blank"
    if "\n" in tag or "\r" in tag:
        return "it has a line break"
    if tag.startswith("darktable|"):
        return "darktable keeps its own notes under that name"
    return f"it is longer than {MOST_CHARACTERS:,} characters" if len(tag) > MOST_CHARACTERS else ""


def _check_targets(changes: Sequence[Change]) -> None:
    first: dict[Path, Change] = {}
    for change in changes:
        real = change.path.resolve()
        if first.setdefault(real, change).after != change.after:
            raise ValueError(
                f"{first[real].path} and {change.path} are one file, but would get different keywords"
            )
        for place in (real.parent, real):
            if place.exists() and not os.access(place, os.W_OK):
                raise PermissionError(f"{place} is read-only, so no keywords were written")
        if len(os.fsencode(real.name)) > 255:
            raise ValueError(f"{change.path}: the name is too long for a file, so no keywords were written")
