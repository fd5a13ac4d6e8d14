"""The keywords within a photo's file: in its XMP, its IPTC record or Windows' field. No pixel is decoded."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, IptcImagePlugin, PngImagePlugin, TiffImagePlugin

from cmiml_numba.data.names import folded_name
from cmiml_numba.photos.keywords.lists import FLAT, Lists, joined, states_tags, tags_of
from cmiml_numba.photos.keywords.xmp import Packet
from cmiml_numba.photos.pixels.files import RAW_SUFFIXES, open_image
from cmiml_numba.runtime.messages import OptionError, option

_KEYWORDS, _CHARACTER_SET = (2, 25), (1, 90)
_WINDOWS_KEYWORDS = 0x9C9E  # EXIF's XPKeywords
_ENCODINGS = {b"\x1b%G": "utf-8", b"\x1b-A": "latin-1", b"\x1b.A": "latin-1"}  # by ISO 2022 escape
# In any other format, the packet is sought among the bytes, as the XMP specification allows.
_PILLOW_FINDS_XMP = ("JPEG", "MPO", "PNG", "TIFF", "WEBP", "AVIF", "HEIF")
_PACKET = re.compile(rb"(<(\w+:x[am]pmeta|rdf:RDF)\b.*?</\2>)", re.DOTALL)
_MOST_IPTC_BYTES = 64
_EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"


class DamagedPhoto(ValueError):
    """The file itself cannot be opened, whatever keywords it may have."""


class Metadata(NamedTuple):
    packets: list[Packet]  # the XMP, the main part first
    iptc: Any  # by record and number; or why it cannot be read
    exif: dict[int, Any]

    def decoded(self, words: list[bytes], encoding: str, path: Path) -> list[str]:
        marked = _ENCODINGS.get(self.iptc.get(_CHARACTER_SET))
        return [text for word in words if (text := _decoded(word, marked, encoding, path)).strip()]

    def iptc_words(self, field: tuple[int, int]) -> list[bytes]:
        found = self.iptc.get(field) or []
        return [word.rstrip(b"\0") for word in (found if isinstance(found, list) else [found]) if word]


def read_embedded(path: Path, encoding: str) -> Lists:
    """The photo's own lists. As in darktable, the flat one has the IPTC keywords that the XMP lacks too."""
    metadata = read_metadata(path)
    lists: Lists = {}
    for packet in metadata.packets:
        lists |= packet.lists
    if isinstance(metadata.iptc, Exception):
        if states_tags(lists):
            return lists
        raise ValueError(f"{path}: its IPTC record is damaged: {metadata.iptc}") from metadata.iptc
    others = metadata.decoded(_not_among(metadata.iptc_words(_KEYWORDS), lists), encoding, path)
    if not (others or tags_of(lists)) and isinstance(
        field := metadata.exif.get(_WINDOWS_KEYWORDS), bytes | tuple
    ):
        text = bytes(field).decode("utf-16-le", errors="replace").partition("\0")[0]
        others = list(filter(None, map(str.strip, text.split(";"))))
    return joined(lists, {FLAT: others}) if others else lists


def read_metadata(path: Path) -> Metadata:
    if path.suffix.lower() in RAW_SUFFIXES:
        return _raw_metadata(path)
    with _naming(path), path.open("rb") as file, open_image(file) as image:
        info = _png_text(path) if image.format == "PNG" else image.info
        packets = [_xmp(info), _extended_xmp(image)]
        if image.format not in _PILLOW_FINDS_XMP and not packets[0]:
            packets = [packet for packet, _ in _PACKET.findall(path.read_bytes())[:1]]
        try:
            record: Any = _iptc(image, info)
        except (SyntaxError, OSError, ValueError, struct.error) as error:
            record = error  # It matters only if the XMP has no keywords.
        exif = {}
        # A PNG's would be sought behind its pixels, and junk in it harms no keyword.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            exif = {} if image.format == "PNG" else dict(image.getexif())
    return Metadata([Packet(data, path) for data in packets if data], record, exif)


def _raw_metadata(path: Path) -> Metadata:
    """Programs keep a RAW file's keywords in its sidecar, except that they write into a DNG, which
    is a TIFF.
    """
    with _naming(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = file.read(8)
        if header[:4] not in (b"II*\0", b"MM\0*"):
            return Metadata([], {}, {})
        directory = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(directory.next)
        directory.load(file)
        xmp = directory.get(TiffImagePlugin.XMP)
    return Metadata([Packet(bytes(xmp), path)] if xmp else [], {}, {})


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # No pixel is decoded.
            yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers share no base class for a damaged file.
        raise DamagedPhoto(f"{path}: its keywords cannot be read: {error}") from error


def _png_text(path: Path) -> dict[Any, Any]:
    """The text chunks. Pillow's own ``text`` decodes the pixels to reach those that follow them."""
    with path.open("rb") as file:
        file.seek(8)
        stream = PngImagePlugin.PngStream(file)
        while (chunk := stream.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in (b"tEXt", b"zTXt", b"iTXt"):
                stream.crc(kind, stream.call(kind, start, length))
            file.seek(start + length + 4)
        return stream.im_info


def _raw_profile(info: dict[Any, Any], kind: str) -> bytes:
    """What ImageMagick's kind of PNG chunk holds: a name, a length, then hexadecimal digits."""
    return bytes.fromhex("".join(info.get(f"Raw profile type {kind}", "").split("\n")[3:]))


def _xmp(info: dict[Any, Any]) -> bytes:
    data = info.get("xmp") or info.get("XML:com.adobe.xmp") or _raw_profile(info, "xmp")
    # Pillow gives a field that is marked as text as Latin-1, which maps each byte to a character.
    return (data.encode("latin-1") if isinstance(data, str) else bytes(data)).rstrip(b"\0 \r\n")


def _extended_xmp(image: Image.Image) -> bytes:
    """The XMP that did not fit in one JPEG segment, if it has keywords. Mostly it is a depth map."""
    parts = [
        data[len(_EXTENSION) :] for _, data in getattr(image, "applist", []) if data.startswith(_EXTENSION)
    ]
    # Each part has the digest that the main packet names, the whole length, and its own offset.
    ours = sorted(part[36:] for part in parts if part[:32] in image.info.get("xmp", b""))
    data = b"".join(part[4:] for part in ours)
    return data if any(name in data for name in (b":subject", b":hierarchicalSubject", b":TagsList")) else b""


def _iptc(image: Any, info: dict[Any, Any]) -> dict[tuple[int, int], Any]:
    in_tiff = image.tag.tagdata.get(TiffImagePlugin.IPTC_NAA_CHUNK) if image.format == "TIFF" else None
    if block := in_tiff or _raw_profile(info, "iptc") or _raw_profile(info, "8bim"):
        # Pillow reads no IPTC from a PNG, and 11.0 misreads a TIFF's, so the record is put in an empty JPEG.
        if not block.startswith(b"8BIM"):
            block = b"8BIM\x04\x04\0\0" + struct.pack(">I", len(block)) + block
        segment, jpeg = b"Photoshop 3.0\0" + block, io.BytesIO()
        Image.new("L", (1, 1)).save(jpeg, "JPEG")
        header = b"\xff\xd8\xff\xed" + struct.pack(">H", len(segment) + 2)
        image = Image.open(io.BytesIO(header + segment + jpeg.getvalue()[2:]))
    return IptcImagePlugin.getiptcinfo(image) or {}


def _not_among(words: list[bytes], lists: Lists) -> list[bytes]:
    known = {*tags_of(lists), *(folded_name(entry) for entries in lists.values() for entry in entries)}

    def is_known(word: bytes) -> bool:
        # IPTC's copy of a keyword may be cut short, or have lost the letters that its character set lacks.
        letters = re.split("[?\ufffd]", folded_name(word.decode(errors="replace")))
        pattern = re.compile(".?".join(map(re.escape, letters)) + ".*" * (len(word) > _MOST_IPTC_BYTES - 4))
        return any(map(pattern.fullmatch, known))

    return [word for word in words if not is_known(word)]


def _decoded(word: bytes, marked: str | None, encoding: str, path: Path) -> str:
    """Where no character set is ``marked``, UTF-8 goes first, as in darktable and digiKam."""
    if marked is None and not word.isascii():
        with suppress(UnicodeDecodeError):
            return word.decode()
    try:
        return word.decode(marked or encoding)
    except LookupError as error:
        raise OptionError(option("encoding") + f" names no known text encoding: {encoding!r}") from error
    except UnicodeDecodeError as error:
        raise OptionError(
            f"{path}: the IPTC keyword {word!r} is not {error.encoding} text; where a photo names no "
            "character set, give one, such as " + option("encoding", "cp1252")
        ) from error
