"""Images of more than 8 bits, or greys with a sign, which Pillow's own conversion clips or misreads."""

from __future__ import annotations

import numpy as np
from PIL import ExifTags, Image

from cmiml_numba.images.files import tiff_tag

_TAGS = ExifTags.Base
_UNSIGNED, _SIGNED, _WHITE_IS_ZERO = 1, 2, 0
# Cameras and scanners often put 10 or 12 bits into a file of 16.
_WHITE_OF_12_BITS = 4095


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
