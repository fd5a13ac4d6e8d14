"""What a sidecar must hold beside its lists of keywords, so that other programs see the photo rightly."""

from __future__ import annotations

from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, tostring
from xml.sax.saxutils import escape

from defusedxml.ElementTree import fromstring

from cmiml_numba.io.keywords.embedded import read_metadata
from cmiml_numba.io.keywords.lists import FLAT, key_of
from cmiml_numba.io.keywords.xmp import EMPTY, NOT_XML, Packet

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
