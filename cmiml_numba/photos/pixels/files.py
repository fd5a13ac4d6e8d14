"""Which files are photos, and opening one within the limits, with errors that name it."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from cmiml_numba.runtime.extras import install_command

# Checked before decoding, so that a small file cannot claim gigabytes. A JPEG can be decoded smaller.
MAX_PIXELS, MAX_JPEG_PIXELS = 80_000_000, 250_000_000
MAX_BYTES = 1_000_000_000
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
HEIF_ADVICE = f"HEIC photos need the heic extra: {install_command('heic')}"
# Pillow knows these too, but they are icons, drawings, films and other data.
_NOT_PHOTOS = ("BUFR", "CUR", "EPS", "FLI", "GRIB", "HDF5", "ICNS", "ICO", "IPTC", "MPEG", "WMF")
HEIF_SUFFIXES = (".heic", ".heif", ".hif")
# These mean a photo and nothing else. A file with another of Pillow's suffixes is one only if it opens.
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", *HEIF_SUFFIXES),
)
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mef", ".mos", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
RAW_ADVICE = f"RAW files need the raw extra: {install_command('raw')}"
# From LibRaw's code for how the camera was held to EXIF's.
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
_SMALLEST_PREVIEW, _LONGEST_SIDE = 512, 2048
_PREVIEW_OF = b"cmiml: the preview of a RAW file of "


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


def reads_raw() -> bool:
    return find_spec("rawpy") is not None


def raw_preview(content: bytes, name: str, takes_any: bool = False) -> bytes:
    """A JPEG file of the preview, with the shot's orientation.

    A file that has no sound one is developed at half size, unless the caller ``takes_any``.
    """
    if not reads_raw():
        raise ValueError(f"{name} cannot be read as an image: {RAW_ADVICE}")
    import rawpy

    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(content))
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = _ORIENTATIONS.get(raw.sizes.flip, 1)
            # A fingerprint must stay the same, so the preview that it is taken from gets no comment.
            comment = b"" if takes_any else _PREVIEW_OF + b"%d %d" % (raw.sizes.height, raw.sizes.width)
            image = None
            with suppress(rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                preview = raw.extract_thumb().data
                image = Image.open(io.BytesIO(preview)) if isinstance(preview, bytes) else _picture(preview)
                is_tiny = max(image.size) < min(max(raw.sizes.width, raw.sizes.height) / 2, _SMALLEST_PREVIEW)
                if not takes_any and (
                    is_tiny or not (isinstance(preview, bytes) or _is_plain_bitmap(content))
                ):
                    image = None
            image = image or _picture(raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=95, exif=exif, comment=comment)
    except (rawpy.LibRawError, OSError) as error:
        raise ValueError(
            f"{name} cannot be read as an image: it is damaged, or of an unknown camera"
        ) from error
    return file.getvalue()


def original_shape(upright: Image.Image, shape: tuple[int, int]) -> tuple[int, int]:
    """The (h, w) that boxes and masks refer to. It is the picture's ``shape``, unless that is a preview."""
    comment = upright.info.get("comment")
    if not (isinstance(comment, bytes) and comment.startswith(_PREVIEW_OF)):
        return shape
    short, long = sorted(map(int, comment.removeprefix(_PREVIEW_OF).split()))
    return (long, short) if shape[0] > shape[1] else (short, long)


def _picture(pixels: Any) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def _is_plain_bitmap(content: bytes) -> bool:
    """LibRaw takes any preview's bytes for rows of 8 bits, even if they are tiles or have 16."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        tags = Image.Exif()
        tags.load_from_fp(io.BytesIO(content))
        bits = tags.get(ExifTags.Base.BitsPerSample, 8)
        return ExifTags.Base.TileWidth not in tags and (bits[0] if isinstance(bits, tuple) else bits) == 8
    return True
