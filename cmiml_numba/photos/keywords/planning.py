"""What each photo's sidecars are to hold. Nothing is written here."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, tostring
from xml.sax.saxutils import escape

from defusedxml.ElementTree import fromstring

from cmiml_numba.catalogue.entries import Change, Entry
from cmiml_numba.data.keyword_tree import provenance_tags
from cmiml_numba.data.names import folded_name
from cmiml_numba.data.validation import check_choice
from cmiml_numba.formats.options import SIDECAR_NAMINGS
from cmiml_numba.photos.collection import photo_fingerprints
from cmiml_numba.photos.keywords.embedded import read_embedded, read_metadata
from cmiml_numba.photos.keywords.history import Origins
from cmiml_numba.photos.keywords.lists import (
    FLAT,
    WITHIN,
    Branch,
    Lists,
    as_written,
    changed,
    joined,
    leaf_of,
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


class Wishes(NamedTuple):
    """For one photo, as keys."""

    wanted: Sequence[str] = ()  # by a person
    unwanted: Sequence[str] = ()
    guessed: Sequence[str] = ()  # by a model
    withdrawn: Sequence[str] = ()  # likewise; it can remove only its own guesses
    is_answer: bool = True  # whether the person was asked about just these, and did not keyword the photo


def plan_writes(
    wishes: Sequence[tuple[PhotoKeywords, Wishes]], branches: Mapping[str, Branch], naming: str, encoding: str
) -> list[Entry]:
    """One entry for each photo, in order. It has no changes if the files are as they should be."""
    check_choice("naming", naming, SIDECAR_NAMINGS)
    entries = [_entry(photo, wished, branches, naming, encoding) for photo, wished in wishes]
    changing = [entry for entry in entries if entry.changes]
    fingerprints = photo_fingerprints([entry.item for entry in changing])
    for entry, fingerprint in zip(changing, fingerprints, strict=True):
        entry.fingerprint = fingerprint
    _check_targets([change for entry in entries for change in entry.changes])
    parents = [
        f"{key} on {photo.photo.name}"
        for (photo, wished), entry in zip(wishes, entries, strict=True)
        for key in sorted(set(wished.unwanted).intersection(entry.notes["after"]))
    ]
    warn_of("keywords", "tags kept or added, being parents of a photo's other keywords", parents)
    return entries


def _entry(
    photo: PhotoKeywords, wishes: Wishes, branches: Mapping[str, Branch], naming: str, encoding: str
) -> Entry:
    before = photo.tags
    added = [branches[key] for key in (*wishes.wanted, *wishes.guessed) if key not in before]
    unwanted = set(wishes.unwanted) | (photo.guessed & set(wishes.withdrawn))
    # A guess takes along only the parents that we brought.
    ours = photo.guessed | (photo.origins or Origins()).accepted
    bereft = orphans(photo.lists, unwanted - photo.guessed) | (orphans(photo.lists, unwanted) & ours)
    after = tags_of(changed(photo.lists, added, unwanted | bereft.difference(wishes.wanted)))
    origins = _origins(photo, wishes, branches, after.keys())
    guessed = (origins or Origins()).guessed
    did = [["guessed" if key in guessed else "added", after[key]] for key in after.keys() - before.keys()]
    did += [["confirmed", after[key]] for key in photo.guessed & after.keys() - guessed]
    for key in before.keys() - after.keys():
        is_the_model_s = key in photo.guessed and (key in wishes.withdrawn or not wishes.unwanted)
        did.append(["withdrawn" if is_the_model_s else "removed", before[key]])
    notes: dict[str, Any] = {
        "did": [[*row, photo.photo.name] for row in sorted(did)],
        "after": list(after),
        "origins": origins and list(map(sorted, origins)),
        "accepted": [key for key in wishes.wanted if wishes.is_answer or key not in before],
        "rejected": sorted(
            {*photo.refused, *(key for key in wishes.unwanted if wishes.is_answer or key in before)}
            - after.keys()
        ),
        "embedded": None,
    }
    entry = Entry(photo.photo, notes=notes)
    if did or guessed != (photo.marked or Origins()).guessed:
        notes["did"] = notes["did"] or [["noted", "", photo.photo.name]]
        marks = origins.as_lists(after) if origins else {}
        entry.changes = list(_changes(photo, added, before.keys() - after.keys(), marks, naming, encoding))
        with suppress(ValueError):  # A photo that has a sidecar need not be readable.
            notes["embedded"] = list(tags_of(read_embedded(photo.photo, encoding)))
    notes["was_written"] = bool(entry.changes)
    return entry


def _origins(
    photo: PhotoKeywords, wishes: Wishes, branches: Mapping[str, Branch], after: Set[str]
) -> Origins | None:
    """Of the keywords ``after`` the write; None if they are simply a person's, as they were before."""
    old = photo.origins or Origins()
    # A script that writes a guess again has not checked it.
    asked = [key for key in wishes.wanted if wishes.is_answer or key not in photo.tags]
    vouched = {folded_name(level) for key in asked for level in branches[key]}
    guessed = frozenset((photo.guessed | (after - photo.tags.keys())) & after) - vouched
    accepted = old.accepted | (vouched - (photo.tags.keys() - photo.guessed) if wishes.is_answer else set())
    accepted = frozenset(accepted & after) - guessed
    if not (guessed or photo.origins or (accepted and not photo.is_keyworded)):
        return None
    return Origins(guessed, accepted, frozenset(after - guessed - accepted))


def branches_for(
    found: Sequence[PhotoKeywords], names: dict[str, str], paths: Mapping[str, str]
) -> dict[str, Branch]:
    """By key, where each tag goes. ``paths``, such as "Animals|bear", are a model's; empty at the top.

    A name such as "Animals › crane" gives its own.
    """
    places = places_of(photo.lists for photo in found)
    branches = {}
    for key, name in names.items():
        known = places.get(key, [])
        if paths.get(name):
            known = [tuple(paths[name].split("|"))]
        elif name in paths and provenance_tags([name], {name: list(map("|".join, known))}):
            known = []  # A model's "cat" is not the person of that name.
        branch = known[0] if len(known) == 1 else tuple(name.split(WITHIN))
        branches[key] = branch = found[0].vocabulary.branch(branch) if found else branch
        branches.setdefault(folded_name(branch[-1]), branch)
    return branches


def checked_names(tags: Sequence[str]) -> dict[str, str]:
    """The tags by their keys, in their order."""
    names: dict[str, str] = {}
    for tag in tags:
        if cause := _fault(tag):
            raise ValueError(f"the tag {tag[:80]!r} cannot be a keyword: {cause}")
        if folded_name(tag) in names:
            raise ValueError(
                f"the tags {names[folded_name(tag)]!r} and {tag!r} would be read back as one keyword"
            )
        names[folded_name(tag)] = tag
    return names


def _changes(
    photo: PhotoKeywords, added: list[Branch], removed: set[str], marks: Lists, naming: str, encoding: str
) -> Iterator[Change]:
    owned = [path for path in photo.folder.owned_by(photo.photo) if path not in photo.raw_sidecars]
    # Every sidecar with keywords gets the change, since each may serve a different program.
    stating = [path for path in owned if path in photo.sidecars]
    for path in [*(stating or owned[:1] or [photo.folder.new_for(photo.photo, naming)]), *photo.raw_sidecars]:
        exists = path in owned or path in photo.raw_sidecars
        packet = read_sidecar(path) if exists else _new_packet(photo, path, encoding)
        lists = packet.lists
        if path in stating:
            lists = changed(lists, *photo.edits) if photo.edits else lists
        elif path not in photo.raw_sidecars:
            # A sidecar's first keywords hide those that prevailed, so it takes them over.
            lists = joined(lists, photo.lists) if exists else {prop: [] for prop in lists} | photo.lists
        is_new = not (exists and states_tags(packet.lists))
        lists = changed(photo.vocabulary.read(lists), added, removed, is_new)
        edited = Packet(packet.holding(as_written(lists) | marks), path)
        data = without_categories(edited, set(map(leaf_of, removed)) - set(map(leaf_of, tags_of(lists)))).data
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
        if folded_name(child.text or "") in removed and not len(child):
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
