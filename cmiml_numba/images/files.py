"""Opening an image file within the limits, with errors that name it."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cmiml_numba.data.photo_formats import HEIF_ADVICE, open_image, reads_heif
from cmiml_numba.data.photos import HEIF_SUFFIXES
from cmiml_numba.data.raw_files import RAW_SUFFIXES, raw_preview

# Checked before decoding, so that a small file cannot claim gigabytes. A JPEG can be decoded smaller.
MAX_PIXELS, MAX_JPEG_PIXELS = 80_000_000, 250_000_000
MAX_BYTES = 1_000_000_000

_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def file_content(path: Any) -> bytes:
    """All of an image file, so that what is hashed and what is decoded cannot differ.

    Of a RAW file, its preview.
    """
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise ValueError(f"{os.fspath(path)} has {size:,} bytes, but an image may have {MAX_BYTES:,}")
    content = Path(path).read_bytes()
    return raw_preview(content, os.fspath(path)) if Path(path).suffix.lower() in RAW_SUFFIXES else content


@contextmanager
def opened(content: bytes, name: str) -> Iterator[Image.Image]:
    """The image in a file's content. Whatever goes wrong in decoding it names the file."""
    try:
        with open_image(io.BytesIO(content)) as image:
            check_pixels(image, MAX_JPEG_PIXELS if image.format == "JPEG" else MAX_PIXELS)
            has_more = _has_more_pictures(image)
            yield image
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders share no base class for a damaged file.
        cause = _why_unknown(content, name) if isinstance(error, UnidentifiedImageError) else error
        raise ValueError(f"{name} cannot be read as an image: {cause}") from error
    if has_more:
        warnings.warn(f"{name} has several pages or frames, and only the first is read", stacklevel=1)


def check_pixels(image: Image.Image, most: int = MAX_PIXELS) -> None:
    if image.width * image.height > most:
        raise ValueError(f"its {image.width} x {image.height} pixels are more than {most:,}")


def turn_upright(image: Image.Image) -> bool:
    """Decode the image and turn it in place. The result says whether that swapped a JPEG's sides."""
    check_pixels(image)
    image.load()
    swaps = False
    # Junk in the EXIF record does not harm the pixels.
    with suppress(Exception):
        swaps = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        ImageOps.exif_transpose(image, in_place=True)
    return swaps


def tiff_tag(image: Image.Image, tag: int) -> Any:
    """A TIFF's value for its first channel; None if the tag is absent or the image is no TIFF."""
    value = getattr(image, "tag_v2", {}).get(tag)
    return value[0] if isinstance(value, tuple) else value


def _has_more_pictures(image: Image.Image) -> bool:
    # The frames of a Photoshop file are the layers of its one picture.
    return image.format != "PSD" and bool(getattr(image, "is_animated", False))


def _why_unknown(content: bytes, name: str) -> str:
    if not content:
        return "the file is empty"
    if (name.lower().endswith(HEIF_SUFFIXES) or content[4:11] == b"ftyphei") and not reads_heif():
        return HEIF_ADVICE
    return "it is damaged, or in no format that Pillow knows"
