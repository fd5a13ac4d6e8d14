"""A photo with each tag's mask outlined and named, so that masks that overlap stay legible."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from cmiml_numba.photos.pixels.maps import PhotoMaps
from cmiml_numba.photos.pixels.masks import resized
from cmiml_numba.photos.pixels.reading import read_photo

LINE, TINT, FONT_SIZE, LONGEST_NAME = 2, 0.3, 13, 28

Colour = tuple[int, ...]


def label_colours(n_labels: int) -> np.ndarray:
    """(n_labels, 3) uint8; neighbours in the list are far apart in hue."""
    from matplotlib.colors import hsv_to_rgb

    index = np.arange(n_labels)
    hsv = np.c_[index * 0.618034 % 1, 0.9 - 0.3 * (index % 2), 1 - 0.2 * (index % 3)]
    return (255 * hsv_to_rgb(hsv)).astype(np.uint8)


def outlined(photo: Any, found: PhotoMaps, side: int) -> Image.Image:
    """The photo, with a longer side of ``side`` pixels, under the masks of its located tags."""
    pixels = fitted(photo, side)
    small = found._scaled(side)
    masks = {found.label_names.index(tag): resized(small.mask(tag), pixels.shape[:2]) for tag in found.tags}
    return draw_masks(pixels, masks, found.label_names)


def fitted(photo: Any, side: int) -> np.ndarray:
    """(h, w, 3) the upright photo, scaled up or down to a longer side of ``side``."""
    image = Image.fromarray(read_photo(photo, side))
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return np.array(image.resize((width, height), Image.Resampling.BICUBIC))


def draw_labels(pixels: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Image.Image:
    """``pixels`` (h, w, 3) under one label index a pixel, at any size; -1 is left as it is."""
    small = resized(labels, pixels.shape[:2])
    return draw_masks(pixels, {int(label): small == label for label in np.unique(small[small >= 0])}, names)


def draw_masks(pixels: np.ndarray, masks: Mapping[int, np.ndarray], names: Sequence[str]) -> Image.Image:
    """``pixels`` (h, w, 3) under ``masks`` (h, w) by label index."""
    colours = label_colours(len(names))
    masks = {label: mask for label, mask in masks.items() if mask.any()}
    depths = {label: ndimage.distance_transform_edt(np.pad(m, 1))[1:-1, 1:-1] for label, m in masks.items()}
    count, total = np.zeros((*pixels.shape[:2], 1)), np.zeros(pixels.shape)
    for label, mask in masks.items():
        count[mask] += 1
        total[mask] += colours[label]
    canvas = np.where(count > 0, (1 - TINT) * pixels + TINT * total / count.clip(1), pixels).astype(np.uint8)
    taken = np.zeros(pixels.shape[:2], dtype=bool)
    for label, depth in depths.items():
        # Two names of one thing have the same outline, so the second is drawn just inside the first.
        for inset in range(0, LINE * len(masks), LINE):
            ring = (depth > inset) & (depth <= inset + LINE)
            if np.sum(ring & taken) <= 0.3 * ring.sum() or depth.max() <= inset + LINE:
                break
        canvas[ring] = colours[label]
        taken |= ring
    image = Image.fromarray(canvas)
    used: list[tuple[float, ...]] = []
    # Small masks have the least room, so their names are placed first.
    for label in sorted(depths, key=lambda label: depths[label].max()):
        down, across = map(int, np.unravel_index(depths[label].argmax(), pixels.shape[:2]))
        _write(image, drawn_name(names, label), (across, down), tuple(colours[label].tolist()), used)
    return image


def draw_boxes(image: Image.Image, boxes: Any, names: Sequence[str], scale: float) -> None:
    """Add a frame's boxes, whose pixels ``scale`` turns into the image's."""
    colours, pen = label_colours(len(names)), ImageDraw.Draw(image)
    anchors: dict[int, tuple[float, float]] = {}
    for box in boxes.itertuples():
        label = names.index(box.label)
        left, top, width, height = (scale * value for value in (box.x, box.y, box.width, box.height))
        corners = left, top, left + max(width - 1, 0), top + max(height - 1, 0)
        pen.rectangle(corners, outline="black", width=LINE + 1)
        pen.rectangle(corners, outline=tuple(colours[label].tolist()), width=LINE)
        anchors.setdefault(label, (left + width / 2, top))
    # The names come last, so that no box crosses one.
    used: list[tuple[float, ...]] = []
    for label, anchor in anchors.items():
        _write(image, drawn_name(names, label), anchor, tuple(colours[label].tolist()), used)


def drawn_name(names: Sequence[str], label: int) -> str:
    """What a picture calls a tag: its name, or its number from 1 if the font cannot write that."""
    name = " ".join(names[label].split())
    is_drawable = all(
        ord(letter) in _letters() and unicodedata.bidirectional(letter) not in ("R", "AL") for letter in name
    )
    if not (name and is_drawable):
        return f"#{label + 1}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 6]}… #{label + 1}"


def _write(
    image: Image.Image, text: str, centre: tuple[float, float], colour: Colour, used: list[tuple[float, ...]]
) -> None:
    """Write within the image, as near to ``centre`` as the ``used`` rectangles allow, and add to those."""
    width, height = _font().getlength(text) + 8, FONT_SIZE + 5
    left = max(0, min(centre[0] - width / 2, image.width - width))
    for rows in sorted(range(-len(used), len(used) + 1), key=abs):
        top = max(0, min(centre[1] - height / 2 + rows * (height + 1), image.height - height))
        if not any(
            left < x1 and x0 < left + width and top < y1 and y0 < top + height for x0, y0, x1, y1 in used
        ):
            break
    used.append((left, top, left + width, top + height))
    pen, is_light = ImageDraw.Draw(image), np.dot(colour, [0.299, 0.587, 0.114]) > 135
    pen.rounded_rectangle(used[-1], 3, fill=colour, outline="black")
    pen.text((left + width / 2, top + height / 2), text, "black" if is_light else "white", _font(), "mm")


def _font_file() -> str:
    import matplotlib

    return str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_font_file(), FONT_SIZE)


@cache
def _letters() -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(_font_file()).get_charmap())
