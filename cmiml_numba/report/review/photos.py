"""What the page shows of photos: a small copy of each, and each doubtful tag's outline as an SVG path."""

from __future__ import annotations

import os
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image
from skimage.measure import approximate_polygon, find_contours

from cmiml_numba.data.photos import Photos
from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.images.reading import read_photo, scaled_shape
from cmiml_numba.report.review.evidence import Evidence
from cmiml_numba.report.review.questions import Questions
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import replacing
from cmiml_numba.runtime.threads import map_on_threads

PICTURES = "pictures"
_PHOTO_SIDE, _EXAMPLE_SIDE, _OUTLINE_SIDE = 1024, 320, 128
# An outline's coordinates run to this across the photo and down it, as the page's viewBox says.
_SPAN = 1000
_MOST_PIECES, _LEAST_LEVEL = 12, 0.01


def photo_evidence(
    questions: Questions, photos: Photos, maps: Iterable[PhotoMaps], folder: Path, n_jobs: int | None
) -> Evidence:
    """``maps`` has one for each of ``questions.bags``. The pictures are written below ``folder``."""
    evidence = Evidence("photo")
    located = progress(maps, "places", total=len(questions.bags), unit="photo")
    for (bag, asked), found in zip(questions.by_bag.items(), located, strict=True):
        evidence.bags[bag] = {"ratio": round(found.shape[1] / found.shape[0], 4)}
        small = copy(found)
        small.shape = scaled_shape(found.shape, _OUTLINE_SIDE)  # A map is enlarged to this when asked for.
        for question in asked:
            evidence.places[bag, question.tag] = outline(small.probability(photos.label_names[question.tag]))

    examples = [(bag, tag) for tag, bags in questions.examples.items() for bag in bags]
    sides = {bag: _EXAMPLE_SIDE for bag, _ in examples} | dict.fromkeys(questions.bags, _PHOTO_SIDE)
    written = map_on_threads(lambda bag: _picture(photos.paths[bag], sides[bag], folder), sides, n_jobs)
    pictures = dict(zip(sides, progress(written, "pictures", total=len(sides), unit="photo"), strict=True))
    for bag in questions.bags:
        evidence.bags[bag] |= {"picture": pictures[bag], "original": _link(photos.paths[bag], folder)}
    evidence.examples = {(bag, tag): pictures[bag] for bag, tag in examples}
    return evidence


def outline(probability: np.ndarray) -> str:
    """The path around where ``probability`` (h, w) is above ½, or else near its peak. It may be empty."""
    level = float(np.clip(0.7 * probability.max(), _LEAST_LEVEL, 0.5))
    # The margin closes the outline of a place that touches the border.
    pieces = sorted(find_contours(np.pad(probability, 1), level), key=len, reverse=True)[:_MOST_PIECES]
    path = ""
    for piece in pieces:
        corners = (approximate_polygon(piece, 0.5) - 0.5) * _SPAN / probability.shape
        path += "M" + " ".join(f"{x:.0f},{y:.0f}" for y, x in corners.clip(0, _SPAN)) + "Z"
    return path


def _picture(photo: Path, side: int, folder: Path) -> str:
    """The copy's path within ``folder``. A later round finds it there, unless the photo has changed."""
    state = photo.stat()
    name = f"{PICTURES}/{digest(str(photo.resolve()), state.st_size, state.st_ctime_ns, side)[:20]}.jpg"
    if not (folder / name).exists():
        with replacing(folder / name) as draft:
            Image.fromarray(read_photo(photo, side)).save(draft, quality=85)
    return name


def _link(photo: Path, folder: Path) -> str:
    """From the page to the photo.

    It is empty if the way there would tell the reader this machine's folders.
    """
    photo, folder = photo.resolve(), folder.resolve()
    shared = next((parent for parent in [folder, *folder.parents][:3] if photo.is_relative_to(parent)), None)
    if shared is None or shared == shared.parent:
        return ""
    return "../" * len(folder.relative_to(shared).parts) + quote(
        os.fsencode(photo.relative_to(shared).as_posix())
    )
