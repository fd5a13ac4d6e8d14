"""Which files Pillow opens as photos, and opening them."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import IO

from PIL import Image, JpegImagePlugin

from cmiml_numba.runtime.extras import install_command

HEIF_ADVICE = f"HEIC photos need the heic extra: {install_command('heic')}"
# Pillow knows these too, but they are icons, drawings, films and other data.
_NOT_PHOTOS = ("BUFR", "CUR", "EPS", "FLI", "GRIB", "HDF5", "ICNS", "ICO", "IPTC", "MPEG", "WMF")


@cache
def reads_heif() -> bool:
    """Whether HEIC photos can be opened. The first call teaches Pillow to, if the extra is there."""
    with suppress(ImportError):
        if "HEIF" not in Image.OPEN:
            import pi_heif

            pi_heif.register_heif_opener()
    return "HEIF" in Image.OPEN


def pillow_suffixes() -> set[str]:
    """Those of the photo formats that Pillow can open, with the plugins that are registered now."""
    known = Image.registered_extensions().items()
    return {suffix for suffix, kind in known if kind in Image.OPEN and kind not in _NOT_PHOTOS}


def open_image(file: IO[bytes]) -> Image.Image:
    """The image in an open file, not decoded yet. The caller must check its size.

    Given a name instead, Pillow maps a plain TIFF into memory, and scrambles it if it is to be turned.
    """
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"\xff\xd8\xff"):
        # Image.open objects to a phone's largest photos, although a JPEG can be decoded small.
        return JpegImagePlugin.JpegImageFile(file)
    if start.endswith(b"ftyp"):
        reads_heif()
    return Image.open(file)
