"""Each photo's signature, which needs no network: a digest of its pixels, and a tiny high-passed thumbnail.

The digest says which picture it is, so a new name or a new keyword does not make it another. The thumbnail
finds near-duplicates. The index remembers a file's signature until the file changes.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from cmiml_numba.data.near_duplicates import alike_groups
from cmiml_numba.photos.pixels.files import file_content, is_path
from cmiml_numba.photos.pixels.reading import DECODING, decode, split_pair
from cmiml_numba.runtime.cache import digest, remembered

MAX_SIDE = 320  # of the pixels that the networks are given
_KEY_LENGTH = 32
_SIDE = 16
N_DETAILS = 3 * _SIDE**2
# The fraction of each side that is cut off, since scans have the same frame whatever they show.
_MARGIN = 0.06
# Many photos share their broad layout, such as sky above land. This blur, in pixels, is taken out.
_LAYOUT_BLUR = 2.0
_SAME_PICTURE = 0.75


class Signature(NamedTuple):
    key: str  # a digest of the pixels
    details: np.ndarray  # see ``burst_details``


def pixels_of(photo: Any, position: int) -> np.ndarray:
    """(h, w, 3) the upright photo within ``MAX_SIDE``. An error names its file, or else its ``position``."""
    source = split_pair(photo)[0]
    if is_path(source):
        return decode(file_content(source), MAX_SIDE, os.fspath(source))[0]
    return decode(source, MAX_SIDE, f"photo {position}")[0]


def photo_signatures(
    photos: Sequence[Any], n_jobs: int | None, verbose: int = 0
) -> list[Signature | OSError | ValueError]:
    """For each photo its signature, or why it cannot be read."""

    def sign(position: int) -> bytes | OSError | ValueError:
        try:
            pixels = pixels_of(photos[position], position)
        except (OSError, ValueError) as error:
            return error
        return digest(pixels).encode() + burst_details(pixels).tobytes()

    results = remembered(
        ("signature", DECODING), [split_pair(photo)[0] for photo in photos], sign, n_jobs, verbose
    )
    return [
        Signature(result[:_KEY_LENGTH].decode(), np.frombuffer(result, np.int8, offset=_KEY_LENGTH))
        if isinstance(result, bytes)
        else result
        for result in results
    ]


def checked_signatures(photos: Sequence[Any], n_jobs: int | None, verbose: int = 0) -> list[Signature]:
    """As :func:`photo_signatures`, but the first photo that cannot be read is an error."""
    results = photo_signatures(photos, n_jobs, verbose)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [result for result in results if isinstance(result, Signature)]


def unreadable_photos(photos: Sequence[Any], n_jobs: int | None = None, verbose: int = 0) -> dict[int, str]:
    """By position, a line that names each unreadable photo and the cause. Masks are not looked at."""
    lines = {}
    for position, result in enumerate(photo_signatures(photos, n_jobs, verbose)):
        if isinstance(result, OSError):
            lines[position] = f"{split_pair(photos[position])[0]} cannot be read: {result.strerror or result}"
        elif isinstance(result, ValueError):
            lines[position] = str(result)
    return lines


def photo_bursts(photos: Sequence[Any], n_jobs: int | None) -> np.ndarray | None:
    """(n_photos,) a number that near-identical photos share, or None. An unreadable photo stands alone."""
    blank = np.zeros(N_DETAILS, np.int8)
    return bursts_of([getattr(signature, "details", blank) for signature in photo_signatures(photos, n_jobs)])


def burst_details(pixels: np.ndarray) -> np.ndarray:
    """(N_DETAILS,) int8, whose direction sets a photo (h, w, 3) apart; zeros for one that has no details."""
    image = Image.fromarray(pixels)
    box = np.array([_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN]) * np.tile(image.size, 2)
    tiny = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, tuple(box)), np.float32)
    details = tiny - ndimage.gaussian_filter(tiny, (_LAYOUT_BLUR, _LAYOUT_BLUR, 0))
    # A horizon is shared by many photos too.
    details -= details.mean(axis=1, keepdims=True)
    if np.linalg.norm(details) <= _SIDE:
        return np.zeros(N_DETAILS, np.int8)
    return np.rint(127 * details.ravel() / np.abs(details).max()).astype(np.int8)


def bursts_of(details: Sequence[np.ndarray] | np.ndarray) -> np.ndarray | None:
    """(n_photos,) a number that near-identical photos share, or None, from each one's details."""
    vectors = np.array(details, np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    return alike_groups(vectors, _SAME_PICTURE)
