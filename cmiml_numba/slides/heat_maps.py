"""A picture of one tag's probabilities, at the coordinates of a slide's patches."""

from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import label, maximum_filter
from scipy.spatial import KDTree

from cmiml_numba.pages.gallery import HEAT, SPAN, View, instance_view
from cmiml_numba.pages.page import png_of
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.storage import replacing

# Fewer than the axes have, so that no patch is lost when the picture is drawn.
MOST_PIXELS = 600
# From 0 to 1. Grey is tissue without the tag, so that one hot patch stands out. The glass stays white.
HEAT_COLOURS = (211, 216, 223), (253, 174, 75), (224, 48, 30), (103, 0, 13)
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
    corners = np.full((rows.max() + size, columns.max() + size), -1.0)
    np.maximum.at(corners, (rows, columns), values)
    # A patch reaches right and down from its coordinates.
    image = maximum_filter(corners, size, mode="constant", cval=-1, origin=(size - 1) // 2)
    return np.where(image < 0, np.nan, image), pixel


def small_focus(image: np.ndarray) -> np.ndarray | None:
    """The row and column of the heaviest piece of a heat image that is above ½, if all are easy to miss."""
    is_likely = image > 0.5
    if not 0 < is_likely.mean() < _SMALL_SHARE:
        return None
    pieces = label(is_likely, np.ones((3, 3)))[0]
    heaviest = np.bincount(pieces[is_likely], image[is_likely]).argmax()
    return np.argwhere(pieces == heaviest).mean(axis=0) + 0.5


def heat_map(coordinates: np.ndarray, probabilities: np.ndarray, title: str) -> bytes:
    """A PNG whose axes are the slide's own coordinates, with y downwards as in a slide viewer."""
    image, pixel = heat_image(coordinates, probabilities, patch_side(coordinates))
    (left, top), (height, width) = coordinates.min(axis=0), image.shape

    def draw(axes: Any) -> None:
        from matplotlib.colors import LinearSegmentedColormap
        from matplotlib.ticker import MaxNLocator
        from matplotlib.transforms import Bbox

        colours = LinearSegmentedColormap.from_list("heat", np.divide(HEAT_COLOURS, 255))
        extent = left, left + width * pixel, top + height * pixel, top
        shown = axes.imshow(image, colours, vmin=0, vmax=1, extent=extent, interpolation="nearest")
        # In inches. A fixed layout keeps the axes larger than the image, and is quicker.
        figure, tall = axes.figure, max(5 * height / max(height, width), 0.6)
        figure.set_layout_engine("none")
        figure.set_size_inches(6.3, tall + 1.7)
        inches = figure.dpi_scale_trans - figure.transFigure
        axes.set_position(Bbox.from_bounds(0.85, 1.05, 5, tall).transformed(inches))
        bar = figure.add_axes(Bbox.from_bounds(0.85, 0.5, 5, 0.12).transformed(inches).bounds)
        figure.colorbar(shown, bar, label="probability", orientation="horizontal")
        axes.set_title(title, fontsize=9)
        axes.ticklabel_format(style="plain", useOffset=False)
        for axis, length in ((axes.xaxis, width), (axes.yaxis, height)):
            axis.set_major_locator(MaxNLocator(max(6 * length // max(height, width), 1), min_n_ticks=1))

    return png_of(draw)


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


def _ring(centre: np.ndarray, shape: tuple[int, ...]) -> str:
    y, x = SPAN * centre / shape
    down, across = SPAN * _RING_RADIUS * max(shape) / np.array(shape)
    arc = f"a{across:.0f},{down:.0f} 0 0 0 "
    return f"M{x - across:.0f},{y:.0f}{arc}{2 * across:.0f},0{arc}{-2 * across:.0f},0"
