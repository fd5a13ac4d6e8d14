"""A first look at each photo, which needs no network: can it be read, and which picture is it?

The index remembers the look at a file until the file changes. A picture is known by its pixels, so a new name
or a new keyword does not make it another.
"""

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from cmiml_numba.data.near_duplicates import alike_groups
from cmiml_numba.photos.pixels.files import file_content, is_path
from cmiml_numba.photos.pixels.reading import DECODING, decode, split_pair
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.index_file import IndexFile
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import map_on_threads

MAX_SIDE = 320  # of the pixels that the networks are given
_KEY_LENGTH = 32
_STORED_AT_ONCE = 256
# A file could change again within one tick of a coarse clock, and look unchanged.
_SETTLING_NANOSECONDS = 2 * 10**9
_SIDE = 16
N_DETAILS = 3 * _SIDE**2
# The share of each side that is cut off, since scans have the same frame whatever they show.
_MARGIN = 0.06
# Many photos share their broad layout, such as sky above land. This blur, in pixels, is taken out.
_LAYOUT_BLUR = 2.0
_SAME_PICTURE = 0.75


class Glance(NamedTuple):
    key: str  # a digest of the pixels
    details: np.ndarray  # see ``burst_details``


def pixels_of(photo: Any, position: int) -> np.ndarray:
    """(h, w, 3) the upright photo within ``MAX_SIDE``. An error names its file, or else its ``position``."""
    source = split_pair(photo)[0]
    if is_path(source):
        return decode(file_content(source), MAX_SIDE, os.fspath(source))[0]
    return decode(source, MAX_SIDE, f"photo {position}")[0]


def glances(
    photos: Sequence[Any], n_jobs: int | None, verbose: int = 0
) -> list[Glance | OSError | ValueError]:
    """For each photo its glance, or why it cannot be read."""
    index = IndexFile()
    states = [_file_state(split_pair(photo)[0]) for photo in photos]
    stored = (
        index.get([path for path, _ in states]) if any(path for path, _ in states) else [None] * len(photos)
    )
    results: list[Any] = [_recalled(entry, state) for entry, (_, state) in zip(stored, states, strict=True)]

    def look(position: int) -> Glance | OSError | ValueError:
        try:
            pixels = pixels_of(photos[position], position)
        except (OSError, ValueError) as error:
            return error
        return Glance(digest(pixels), burst_details(pixels))

    absent = [position for position, result in enumerate(results) if result is None]
    looks = map_on_threads(look, absent, n_jobs)
    shown = progress(looks, "checking", verbose * bool(absent), total=len(absent), unit="photo")
    waiting = {}
    for position, glance in zip(absent, shown, strict=True):
        results[position] = glance
        path, state = states[position]
        if path and isinstance(glance, Glance):
            waiting[path] = (state + glance.key).encode() + glance.details.tobytes()
        if len(waiting) == _STORED_AT_ONCE:
            index.put(waiting)
            waiting = {}
    index.put(waiting)
    return results


def checked_glances(photos: Sequence[Any], n_jobs: int | None, verbose: int = 0) -> list[Glance]:
    """As :func:`glances`, but the first photo that cannot be read is an error."""
    results = glances(photos, n_jobs, verbose)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [result for result in results if isinstance(result, Glance)]


def unreadable_photos(photos: Sequence[Any], n_jobs: int | None = None, verbose: int = 0) -> dict[int, str]:
    """By position, a line that names each unreadable photo and the cause. Masks are not looked at."""
    lines = {}
    for position, result in enumerate(glances(photos, n_jobs, verbose)):
        if isinstance(result, OSError):
            lines[position] = f"{split_pair(photos[position])[0]} cannot be read: {result.strerror or result}"
        elif isinstance(result, ValueError):
            lines[position] = str(result)
    return lines


def photo_bursts(photos: Sequence[Any], n_jobs: int | None) -> np.ndarray | None:
    """(n_photos,) a number that near-identical photos share, or None. An unreadable photo stands alone."""
    blank = np.zeros(N_DETAILS, np.int8)
    return bursts_of([getattr(glance, "details", blank) for glance in glances(photos, n_jobs)])


def _file_state(source: Any) -> tuple[str, str]:
    """Digests of a file's path, and of all that changes with its content; empty if it is not to be kept."""
    if not is_path(source):
        return "", ""
    try:
        status = os.stat(source)  # noqa: PTH116  A Path for each of 100,000 photos is slow.
    except (OSError, ValueError):
        return "", ""
    if abs(time.time_ns() - status.st_ctime_ns) < _SETTLING_NANOSECONDS:
        return "", ""
    state = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, DECODING
    return digest("file", os.path.abspath(source)), digest(state)  # noqa: PTH100


def _recalled(entry: bytes | None, state: str) -> Glance | None:
    if entry is None or entry[:_KEY_LENGTH] != state.encode():
        return None
    key = entry[_KEY_LENGTH : 2 * _KEY_LENGTH].decode()
    return Glance(key, np.frombuffer(entry, np.int8, offset=2 * _KEY_LENGTH))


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
