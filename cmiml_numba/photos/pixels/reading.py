"""Photos of any common kind as upright 8-bit RGB, with errors that name the file."""

import io
import os
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from cmiml_numba.data.validation import check_count
from cmiml_numba.photos.pixels.files import (
    MAX_PIXELS,
    check_pixels,
    file_content,
    is_path,
    opened,
    original_shape,
    tiff_tag,
    turn_upright,
)

# Raise this whenever the same file would give other pixels.
DECODING = 2
_TAGS = ExifTags.Base
_UNSIGNED, _SIGNED, _WHITE_IS_ZERO = 1, 2, 0
# Cameras and scanners often put 10 or 12 bits into a file of 16.
_WHITE_OF_12_BITS = 4095


def split_pair(photo: Any) -> tuple[Any, Any]:
    """The path or array of a photo, and the mask that comes with it or None."""
    return photo if isinstance(photo, tuple) and len(photo) == 2 else (photo, None)


def read_photo(photo: Any, max_side: int | None = None) -> np.ndarray:
    """(h, w, 3) uint8, upright, from a path, an array, a Pillow image or a ``(photo, mask)`` pair.

    A photo longer than ``max_side`` is scaled down to it. Transparent parts become white.
    """
    if max_side is not None:
        check_count("max_side", max_side)
    source = split_pair(photo)[0]
    if is_path(source):
        return decode(file_content(source), max_side, os.fspath(source))[0]
    return decode(source, max_side)[0]


def decode(source: Any, max_side: int | None, name: str = "the photo") -> tuple[np.ndarray, tuple[int, int]]:
    """The scaled pixels, and the (h, w) of the upright photo before scaling."""
    upright, shape = unscaled(source, max_side, name)
    scaled = upright.resize(scaled_shape(shape, max_side)[::-1], Image.Resampling.LANCZOS)
    return np.array(scaled), original_shape(upright, shape)


def unscaled(source: Any, max_side: int | None, name: str) -> tuple[Image.Image, tuple[int, int]]:
    """The upright photo in RGB, and its full (h, w), from a file's bytes, a Pillow image or an array.

    A JPEG file comes at the smallest fraction of its size that ``max_side`` allows, which is much faster.
    """
    is_dark = False
    if getattr(source, "format", None) == "TIFF" and source.tile and source.filename and not source.tell():
        # Pillow scrambles a turned TIFF that it maps from a file, and this one has not been read yet.
        source = file_content(source.filename)
    if isinstance(source, bytes):
        with opened(source, name) as image:
            width, height = image.size
            image.draft(None, scaled_shape((height, width), max_side)[::-1])
            drafted = image.size != (width, height)
            full = (width, height) if turn_upright(image) else (height, width)
            upright, is_dark = _in_rgb(image, image)
        shape = full if drafted else (upright.height, upright.width)
    else:
        if isinstance(source, Image.Image):
            upright, is_dark = _from_image(source, name)
        else:
            upright = _from_array(source, name)
        shape = upright.height, upright.width
    if is_dark:
        warnings.warn(
            f"{name} is nearly black, as its values fill under a sixteenth of their range; "
            "if it has fewer bits than it says, scale it up",
            stacklevel=1,
        )
    return upright, shape


def scaled_shape(shape: tuple[int, ...], max_side: int | None) -> tuple[int, int]:
    """``shape`` (h, w) with its longer side at most ``max_side``."""
    scale = 1 if max_side is None else min(1, max_side / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def _from_image(image: Image.Image, name: str) -> tuple[Image.Image, bool]:
    try:
        check_pixels(image)
        turn_upright(upright := image.copy())
        return _in_rgb(upright, image)
    except (OSError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as an image: {error}") from error


def _in_rgb(upright: Image.Image, original: Image.Image) -> tuple[Image.Image, bool]:
    """Also whether it is suspiciously dark. ``original`` has the file's tags, which a copy loses."""
    if not is_deep_grey(original):
        return deep_colours(_in_srgb(_over_white(upright), original), original)
    greys, is_dark = eight_bits(original, np.asarray(upright))
    return Image.fromarray(greys).convert("RGB"), is_dark


def _in_srgb(rgb: Image.Image, original: Image.Image) -> Image.Image:
    """A wide gamut, such as ProPhoto's, would look dull if its numbers were taken for sRGB's."""
    if profile := original.info.get("icc_profile"):
        # Like a browser, pass over a profile that is damaged or is not for these channels.
        with suppress(OSError, ImageCms.PyCMSError):
            embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "srgb" not in ImageCms.getProfileDescription(embedded).lower():
                return ImageCms.profileToProfile(rgb, embedded, ImageCms.createProfile("sRGB")) or rgb
    return rgb


def _over_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _from_array(array: Any, name: str) -> Image.Image:
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise ValueError(f"{name} is not a path, an array or a tuple (photo, mask)") from error
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.size == 0 or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)):
        raise ValueError(
            f"{name} must be a path, or an array of shape (h, w) or (h, w, 1 to 4), not {values.shape}"
        )
    if values.shape[0] * values.shape[1] > MAX_PIXELS:
        raise ValueError(f"{name} has more than {MAX_PIXELS:,} pixels")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {values.dtype.name} values")
    white = 1 if values.dtype.kind in "bf" else 65535 if values.dtype.name == "uint16" else 255
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(
            f"{name} has {values.dtype.name} values from {values.min()} to {values.max()}, "
            f"but they must lie between 0 and {white}"
        )
    if values.dtype != np.uint8:
        values = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    return _over_white(Image.fromarray(values))


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) or (
        image.mode == "L" and tiff_tag(image, _TAGS.SampleFormat) == _SIGNED
    )


def stored_values(image: Image.Image, pixels: np.ndarray) -> np.ndarray:
    """An image's one channel with the sign that its file gives it. Pillow has no int8 or uint32."""
    kind = tiff_tag(image, _TAGS.SampleFormat) or _UNSIGNED
    if pixels.dtype == np.uint8 and kind == _SIGNED:
        return pixels.view(np.int8)
    if pixels.dtype == np.int32 and image.format == "TIFF" and kind == _UNSIGNED:
        return pixels.view(np.uint32)
    return pixels


def eight_bits(image: Image.Image, pixels: np.ndarray) -> tuple[np.ndarray, bool]:
    """(h, w) uint8 from a deep grey image's pixels, and whether they seem to use too few of their bits."""
    values = stored_values(image, pixels)
    black, white = _range(image, values)
    if not (values.min() >= black and values.max() <= white):
        raise ValueError(f"{_values(values)}, but they must lie between {black} and {white}")
    greys = np.rint((values - np.float64(black) if black else values) * np.float32(255 / (white - black)))
    if tiff_tag(image, _TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO:
        greys = 255 - greys
    if "transparency" in image.info:
        greys[values == image.info["transparency"]] = 255
    return greys.astype(np.uint8), bool(white > _WHITE_OF_12_BITS and 0 < values.max() <= white // 16)


def deep_colours(rgb: Image.Image, original: Image.Image) -> tuple[Image.Image, bool]:
    """As :func:`eight_bits`, for a colour TIFF of 16 bits. Pillow has kept only each sample's top byte."""
    if tiff_tag(original, _TAGS.BitsPerSample) != 16:
        return rgb, False
    most, brightest = tiff_tag(original, _TAGS.MaxSampleValue), int(np.asarray(rgb).max())
    if most in (2**10 - 1, 2**12 - 1, 2**14 - 1) and brightest <= most >> 8:
        return rgb.point(lambda value: min(round(255 * value / (most >> 8)), 255)), False
    return rgb, 0 < brightest < 16


def _range(image: Image.Image, values: np.ndarray) -> tuple[float, float]:
    """The values of black and white."""
    if values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
        return 0, 1
    if values.dtype.name == "uint16":
        most = tiff_tag(image, _TAGS.MaxSampleValue)
        # Some programs put the brightest pixel there, and others the white of their sensor's bits.
        if most in (2**10 - 1, 2**12 - 1, 2**14 - 1) and values.max() <= most:
            return 0, most
        return 0, 2 ** (tiff_tag(image, _TAGS.BitsPerSample) or 16) - 1
    least, most = tiff_tag(image, _TAGS.SMinSampleValue), tiff_tag(image, _TAGS.SMaxSampleValue)
    if least is not None and most is not None and least < most:
        return least, most
    if values.dtype.kind == "f":
        return 0, 1
    # Pillow holds a 16-bit PGM in 32 bits, and writes it to a TIFF so.
    was_widened = tiff_tag(image, _TAGS.BitsPerSample) == 32 and _WHITE_OF_12_BITS < values.max() <= 65535
    if image.format == "PPM" or (was_widened and values.min() >= 0):
        return 0, 65535
    if image.format is None:
        return 0, 255  # as for an array
    raise ValueError(
        f"{_values(values)}, and does not say which are black and white; "
        "save it with 8 or 16 unsigned bits, or pass an array from 0 to 1"
    )


def _values(values: np.ndarray) -> str:
    return f"it has values from {values.min()} to {values.max()}"
