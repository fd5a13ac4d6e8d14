"""The views of photos and slides: a small picture beside the page, and outlines as SVG paths."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image
from skimage.measure import approximate_polygon, find_contours

from cmiml_numba.images.maps import PhotoMaps
from cmiml_numba.images.reading import read_photo
from cmiml_numba.report.heat_maps import HEAT_COLOURS, heat_image, patch_side, small_focus
from cmiml_numba.report.views import HEAT, PICTURES, View, instance_view
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.storage import latest, replacing

_LARGE_SIDE, _SMALL_SIDE, _OUTLINE_SIDE = 1024, 400, 160
# An outline's coordinates run to this across the picture and down it, as the page's viewBox says.
_SPAN = 1000
_MOST_PIECES, _LEAST_LEVEL = 12, 0.01
_RING_RADIUS = 0.06  # of the picture's longer side


def photo_view(
    photo: Path, found: PhotoMaps | None, tags: Iterable[int], folder: Path, is_small: bool
) -> View:
    """``folder`` is the page's. A later run finds the picture there, unless the photo has changed."""
    side = _SMALL_SIDE if is_small else _LARGE_SIDE
    state = photo.stat()
    name = f"{PICTURES}/{digest(str(photo.resolve()), state.st_size, state.st_ctime_ns, side)[:20]}.jpg"
    if not latest(folder / name).exists():
        with replacing(folder / name) as draft:
            Image.fromarray(read_photo(photo, side)).save(draft, quality=85)
    with Image.open(latest(folder / name)) as picture:
        ratio = round(picture.width / picture.height, 4)
    places = {}
    if found is not None:
        small = found._scaled(_OUTLINE_SIDE)
        names = {tag: found.label_names[tag] for tag in tags}
        places = {tag: outline(small.probability(own)) for tag, own in names.items() if own in found.tags}
    return {"picture": name, "ratio": ratio, "link": _link(photo, folder), "places": places}


def slide_view(
    coordinates: np.ndarray | None, probabilities: np.ndarray, tags: Iterable[int], folder: Path
) -> View:
    """From a slide's (n_patches, 2) coordinates and (n_patches, n_labels) probabilities."""
    if coordinates is None:
        return instance_view(probabilities, tags)
    view: View = {"size": len(coordinates), "heat": {}, "places": {}}
    side = patch_side(coordinates)
    palette = np.transpose(
        [np.interp(np.linspace(0, 3, 255), range(4), own) for own in zip(*HEAT_COLOURS, strict=True)]
    )
    for tag in tags:
        image = heat_image(coordinates, probabilities[:, tag], side)[0]
        levels = np.where(np.isnan(image), 255, np.rint(254 * image)).astype(np.uint8)
        picture = Image.fromarray(levels)
        picture.putpalette(bytes(np.rint(palette).astype(np.uint8)) + b"\xff" * 3)
        view["heat"][tag] = f"{HEAT}/{digest(levels)[:20]}.svg"
        with replacing(folder / view["heat"][tag]) as draft:
            draft.write_text(_as_svg(picture), "utf-8")
        view["ratio"] = round(picture.width / picture.height, 4)
        focus = small_focus(image)
        view["places"][tag] = "" if focus is None else _ring(focus, image.shape)
    return view


def _as_svg(picture: Image.Image) -> str:
    """A review may lie among the slides' feature files, where a PNG would be taken for a photo."""
    png = BytesIO()
    picture.save(png, "PNG")
    size = f'width="{picture.width}" height="{picture.height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {picture.width} {picture.height}">'
        f'<image {size} style="image-rendering: pixelated" '
        f'href="data:image/png;base64,{b64encode(png.getvalue()).decode()}"/></svg>'
    )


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


def _ring(centre: np.ndarray, shape: tuple[int, ...]) -> str:
    y, x = _SPAN * centre / shape
    down, across = _SPAN * _RING_RADIUS * max(shape) / np.array(shape)
    arc = f"a{across:.0f},{down:.0f} 0 0 0 "
    return f"M{x - across:.0f},{y:.0f}{arc}{2 * across:.0f},0{arc}{-2 * across:.0f},0"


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
