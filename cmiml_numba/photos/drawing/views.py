"""A photo's view: a small picture beside the page, and outlines as SVG paths."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image
from skimage.measure import approximate_polygon, find_contours

from cmiml_numba.pages.gallery import PICTURES, SPAN, View
from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.pixels.reading import read_photo
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.storage import latest, replacing

_LARGE_SIDE, _SMALL_SIDE, _OUTLINE_SIDE = 1024, 400, 160
_MOST_PIECES, _LEAST_LEVEL = 12, 0.01


def photo_view(
    photo: Path, found: PhotoMaps | None, tags: Iterable[int], folder: Path, is_small: bool
) -> View:
    """``folder`` is the page's. A later run finds the picture there, unless the photo has changed."""
    side = _SMALL_SIDE if is_small else _LARGE_SIDE
    state = photo.stat()
    key = digest(str(photo.resolve()), state.st_size, state.st_mtime_ns, state.st_ctime_ns, side)
    name = f"{PICTURES}/{key[:20]}.jpg"
    if not latest(folder / name).exists():
        with replacing(folder / name) as draft:
            Image.fromarray(read_photo(photo, side)).save(draft, quality=85)
    with Image.open(latest(folder / name)) as picture:
        ratio = round(picture.width / picture.height, 4)
    places = {}
    if found is not None:
        small = found._scaled(_OUTLINE_SIDE)
        names = {tag: found.label_names[tag] for tag in tags}
        places = {
            tag: outline(small.probability(label)) for tag, label in names.items() if label in found.tags
        }
    return {"picture": name, "ratio": ratio, "link": _link(photo, folder), "places": places}


def outline(probability: np.ndarray) -> str:
    """The path around where ``probability`` (h, w) is above ½, or else near its peak. It may be empty."""
    level = float(np.clip(0.7 * probability.max(), _LEAST_LEVEL, 0.5))
    # The margin closes the outline of a place that touches the border.
    pieces = sorted(find_contours(np.pad(probability, 1), level), key=len, reverse=True)[:_MOST_PIECES]
    path = ""
    for piece in pieces:
        corners = (approximate_polygon(piece, 0.5) - 0.5) * SPAN / probability.shape
        path += "M" + " ".join(f"{x:.0f},{y:.0f}" for y, x in corners.clip(0, SPAN)) + "Z"
    return path


def _link(photo: Path, folder: Path) -> str:
    """From the page to the photo.

    It is empty if the way there would tell the reader this machine's folders.
    """
    photo = photo.resolve()
    folder = folder.resolve()
    shared = next((parent for parent in [folder, *folder.parents][:3] if photo.is_relative_to(parent)), None)
    if shared is None or shared == shared.parent:
        return ""
    way_down = quote(os.fsencode(photo.relative_to(shared).as_posix()))
    return "../" * len(folder.relative_to(shared).parts) + way_down
