"""What each photo's sidecars are to hold. Nothing is written here."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import compress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, tostring
from xml.sax.saxutils import escape

import numpy as np
from defusedxml.ElementTree import fromstring

from cmiml_numba.data.keyword_tree import provenance_tags
from cmiml_numba.data.validation import check_choice
from cmiml_numba.formats.options import SIDECAR_NAMINGS
from cmiml_numba.photos.collection import photo_fingerprint
from cmiml_numba.photos.keywords.embedded import read_embedded, read_metadata
from cmiml_numba.photos.keywords.journal import Change, Entry
from cmiml_numba.photos.keywords.lists import (
    FLAT,
    Branch,
    changed,
    joined,
    key_of,
    orphans,
    places_of,
    states_tags,
    tags_of,
)
from cmiml_numba.photos.keywords.reading import PhotoKeywords
from cmiml_numba.photos.keywords.xmp import EMPTY, MOST_CHARACTERS, NOT_XML, Packet, read_sidecar
from cmiml_numba.runtime.messages import warn_of

_XMP, _ACDSEE = "http://ns.adobe.com/xap/1.0/", "http://ns.acdsee.com/iptc/1.0/"
_CATEGORIES = f"{{{_ACDSEE}}}categories"
# In a sidecar, an exported photo's edits would be made a second time. The others point into the
# photo's bytes.
_NOT_TAKEN_OVER = (
    "darktable.sf.net",
    "camera-raw-settings",
    "xmp/note",
    "ns.google.com/photos/1.0/container",
)
# Each field of Dublin Core, with the IPTC record and the EXIF tag that may hold it.
_OLDER_FIELDS = {
    "title": ((2, 5), None),
    "description": ((2, 120), 0x010E),
    "rights": ((2, 116), 0x8298),
    "creator": ((2, 80), 0x013B),
}
_EXIF_RATING = 0x4746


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


def first_sidecar(photo: Path, sidecar: Path, encoding: str) -> Packet:
    """A new sidecar with all that the photo says of itself, since programs read it in the photo's place."""
    metadata = read_metadata(photo)
    packet = Packet(metadata.packets[0].data if metadata.packets else EMPTY, sidecar)
    if b"\0" in packet.data:  # UTF-16
        packet = Packet(packet.data.decode("utf-16", errors="replace").encode(), sidecar)
    names = packet.names()
    lines = []
    for name, (record, tag) in _OLDER_FIELDS.items():
        if f"{{{FLAT.namespace}}}{name}" not in names:
            fallback = "cp1252" if encoding.startswith("utf-8") else encoding
            texts = []
            with suppress(ValueError, AttributeError):  # The record may be damaged.
                texts = metadata.decoded(metadata.iptc_words(record), fallback, photo)
            lines += _field(name, texts or [_exif_text(metadata.exif.get(tag or 0))])
    if f"{{{_XMP}}}Rating" not in names and isinstance(stars := metadata.exif.get(_EXIF_RATING), int):
        lines.append(f"<xmp:Rating>{stars}</xmp:Rating>")
    unwanted = {name for name in names if any(part in name for part in _NOT_TAKEN_OVER)}
    return packet.edited(unwanted, lines, {"dc": FLAT.namespace, "xmp": _XMP})


def without_categories(packet: Packet, removed: Set[str]) -> Packet:
    """digiKam copies the keywords into ACDSee's tree, and reads them back from there if its own
    list is empty.
    """
    try:
        tree = fromstring(packet.value(_CATEGORIES) or "")
    except (ParseError, ValueError):
        return packet
    if not _prune(tree, removed):
        return packet
    line = f"<acdsee:categories>{escape(tostring(tree, encoding='unicode'))}</acdsee:categories>"
    return packet.edited({_CATEGORIES}, [line] * bool(len(tree)), {"acdsee": _ACDSEE})


def _prune(node: Element, removed: Set[str]) -> bool:
    """Whether anything was taken out."""
    has_changed = False
    for child in list(node):
        has_changed |= _prune(child, removed)
        if key_of(child.text or "") in removed and not len(child):
            node.remove(child)
            has_changed = True
    return has_changed


def _field(name: str, texts: list[str]) -> list[str]:
    texts = [escape(NOT_XML.sub("", text).strip()) for text in texts if text.strip()]
    if not texts:
        return []
    if name == "creator":
        array = "<rdf:Seq>" + "".join(f"<rdf:li>{text}</rdf:li>" for text in texts) + "</rdf:Seq>"
    else:
        array = f'<rdf:Alt><rdf:li xml:lang="x-default">{texts[0]}</rdf:li></rdf:Alt>'
    return [f"<dc:{name}>{array}</dc:{name}>"]


def _exif_text(value: object) -> str:
    """Pillow gives the bytes as Latin-1, though programs mostly write UTF-8."""
    text = value.strip("\0") if isinstance(value, str) else ""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text
