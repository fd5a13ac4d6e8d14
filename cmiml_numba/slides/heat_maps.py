"""A picture of one tag's probabilities, at the coordinates of a slide's patches."""

from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import label, maximum_filter
from scipy.spatial import KDTree

from cmiml_numba.pages.gallery import HEAT, SPAN, View, instance_view
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.storage import replacing

MOST_PIXELS = 600
# From 0 to 1. Grey is tissue without the tag, so that one hot patch stands out. The glass stays white.
HEAT_COLOURS = (211, 216, 223), (253, 174, 75), (224, 48, 30), (103, 0, 13)
# A picture's palette has so many steps of heat, and then greys from black to white for the text.
_STEPS, _WHITE = 200, 255
_MARGIN = 70  # pixels
_SMALL_SHARE = 0.02  # of the picture
_RING_RADIUS = 0.06  # of the picture's longer side


def patch_side(coordinates: np.ndarray) -> float:
    """The usual step between neighbours. Each piece of tissue may have a grid of its own."""
    points = np.unique(coordinates, axis=0).astype(float)
    if len(points) < 2:
        return 1.0
    steps = KDTree(points).query(points[:: len(points) // 1000 + 1], [2], p=np.inf)[0]
    return float(np.quantile(steps, 0.25, method="lower"))


def heat_image(coordinates: np.ndarray, values: np.ndarray, side: float) -> tuple[np.ndarray, float]:
    """(h, w) each pixel's highest value, NaN where no patch is; and a pixel's side in coordinates."""
    places = coordinates - coordinates.min(axis=0)
    per_patch = MOST_PIXELS * side / (places.max() + side)
    size = max(int(per_patch), 1)
    pixel = side / min(per_patch, size)
    columns, rows = np.rint(places / pixel).astype(int).T
    # On a regular grid, one value a patch is enough until the end.
    zoom = np.gcd.reduce([size, *np.gcd(rows, columns)])
    columns, rows, size = columns // zoom, rows // zoom, size // zoom
    corners = np.full((rows.max() + size, columns.max() + size), -1.0)
    np.maximum.at(corners, (rows, columns), values)
    # A patch reaches right and down from its coordinates.
    image = maximum_filter(corners, size, mode="constant", cval=-1, origin=(size - 1) // 2)
    return np.where(image < 0, np.nan, image).repeat(zoom, axis=1).repeat(zoom, axis=0), pixel


def small_focus(image: np.ndarray) -> np.ndarray | None:
    """The row and column of the heaviest piece of a heat image that is above ½, if all are easy to miss."""
    is_likely = image > 0.5
    if not 0 < is_likely.mean() < _SMALL_SHARE:
        return None
    pieces = label(is_likely, np.ones((3, 3)))[0]
    heaviest = np.bincount(pieces[is_likely], image[is_likely]).argmax()
    return np.argwhere(pieces == heaviest).mean(axis=0) + 0.5


def heat_map(coordinates: np.ndarray, probabilities: np.ndarray, side: float, title: str) -> bytes:
    """A PNG with its corners' coordinates and a scale, and with y downwards as in a slide viewer."""
    image, pixel = heat_image(coordinates, probabilities, side)
    (left, top), (height, width) = coordinates.min(axis=0), image.shape
    far = left + width * pixel, top + height * pixel
    bottom, right = _MARGIN + height, _MARGIN + MOST_PIXELS
    page = Image.new("L", (right + _MARGIN, bottom + _MARGIN), _WHITE)
    page.paste(_levels(image), (_MARGIN, _MARGIN))
    page.paste(_levels(np.linspace([0] * 12, 1, MOST_PIXELS, axis=1)), (_MARGIN, bottom + 30))
    for place, anchor, text in (
        ((_MARGIN, 8), "la", title),
        ((_MARGIN, _MARGIN - 4), "ld", f"x = {left:.0f}, y = {top:.0f}"),
        ((max(_MARGIN + width, 250), bottom + 4), "ra", "x = {:.0f}, y = {:.0f}".format(*far)),
        ((_MARGIN, bottom + 46), "la", "0"),
        (((_MARGIN + right) // 2, bottom + 46), "ma", "probability"),
        ((right, bottom + 46), "ra", "1"),
    ):
        ImageDraw.Draw(page).text(place, text, _STEPS + 1, _font(), anchor)
    return _png(page)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Pillow's own has few letters."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 14)


def _levels(image: np.ndarray) -> Image.Image:
    return Image.fromarray(np.fmin(image * _STEPS + 0.5, _WHITE).astype(np.uint8))


def _png(levels: Image.Image) -> bytes:
    stops = [*np.linspace(0, _STEPS, len(HEAT_COLOURS)), _STEPS + 1, _WHITE]
    channels = [
        np.interp(range(256), stops, [*channel, 0, 255]) for channel in zip(*HEAT_COLOURS, strict=True)
    ]
    levels.putpalette(np.rint(channels).T.astype(np.uint8).tobytes())
    png = BytesIO()
    levels.save(png, "PNG")
    return png.getvalue()


def slide_view(
    coordinates: np.ndarray | None, probabilities: np.ndarray, tags: Iterable[int], folder: Path
) -> View:
    """From a slide's (n_patches, 2) coordinates and (n_patches, n_labels) probabilities."""
    if coordinates is None:
        return instance_view(probabilities, tags)
    view: View = {"size": len(coordinates), "heat": {}, "places": {}}
    side = patch_side(coordinates)
    for tag in tags:
        image = heat_image(coordinates, probabilities[:, tag], side)[0]
        picture = _levels(image)
        view["heat"][tag] = f"{HEAT}/{digest(np.asarray(picture))[:20]}.svg"
        with replacing(folder / view["heat"][tag]) as draft:
            draft.write_text(_as_svg(picture), "utf-8")
        view["ratio"] = round(picture.width / picture.height, 4)
        focus = small_focus(image)
        view["places"][tag] = "" if focus is None else _ring(focus, image.shape)
    return view


def _as_svg(picture: Image.Image) -> str:
    """A review may lie among the slides' feature files, where a PNG would be taken for a photo."""
    size = f'width="{picture.width}" height="{picture.height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {picture.width} {picture.height}">'
        f'<image {size} style="image-rendering: pixelated" '
        f'href="data:image/png;base64,{b64encode(_png(picture)).decode()}"/></svg>'
    )


def _ring(centre: np.ndarray, shape: tuple[int, ...]) -> str:
    y, x = SPAN * centre / shape
    down, across = SPAN * _RING_RADIUS * max(shape) / np.array(shape)
    arc = f"a{across:.0f},{down:.0f} 0 0 0 "
    return f"M{x - across:.0f},{y:.0f}{arc}{2 * across:.0f},0{arc}{-2 * across:.0f},0"
