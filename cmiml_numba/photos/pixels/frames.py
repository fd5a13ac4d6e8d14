"""Finding the picture within the black or white frame of a scan."""

import numpy as np

# A frame is darker or lighter than these in every channel, and its pixels lie this near its colour.
_DARK, _LIGHT, _TOLERANCE = 56, 190, 28
# This fraction of a line has the frame's colour. Dust and a slant spoil the rest.
_FRAME_LINE = 0.8
# A frame ends in a straight edge, which the margin around an object on a plain ground does not.
_PICTURE_LINE, _EDGE_LINES = 0.4, 3
_WIDEST = 0.2
# This fraction of the longer side goes too, for the frame's blur and its round corners.
_RIM = 0.012
_SMALLEST_SIDE = 48


def picture_area(pixels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a photo (h, w, 3) that lie inside its frame; all of them if it has none.

    A network takes a frame for part of the scene, and then nothing ever touches the photo's border.
    """
    height, width = pixels.shape[:2]
    whole = slice(0, height), slice(0, width)
    if min(height, width) < _SMALLEST_SIDE:
        return whole
    turned = pixels.transpose(1, 0, 2)
    depths, has_edge = np.array([_band(lines) for lines in (pixels, pixels[::-1], turned, turned[::-1])]).T
    # A white sky is a band too, but it has none opposite.
    if has_edge.sum() < 2 or not (depths[:2].all() or depths[2:].all()):
        return whole
    # Where the picture is as dark as its frame, the other sides tell how wide that is.
    depths = np.where(has_edge, depths, np.minimum(depths, depths[has_edge > 0].max()))
    top, bottom, left, right = (depths + (depths > 0) * round(_RIM * max(height, width))).tolist()
    if min(height - top - bottom, width - left - right) < _SMALLEST_SIDE // 2:
        return whole
    return slice(top, height - bottom), slice(left, width - right)


def _band(lines: np.ndarray) -> tuple[int, bool]:
    """How many of the first ``lines`` (n, length, 3) are plain black or white, and whether an edge
    ends them.
    """
    colour = np.median(lines[0], axis=0)
    if colour.max() > _DARK and colour.min() < _LIGHT:
        return 0, False
    widest = int(_WIDEST * len(lines))
    fractions = (np.abs(lines[: widest + _EDGE_LINES + 1] - colour).max(axis=2) < _TOLERANCE).mean(axis=1)
    depth = int(np.cumprod(fractions[:widest] >= _FRAME_LINE).sum())
    return depth, bool(0 < depth < widest and fractions[depth + _EDGE_LINES] < _PICTURE_LINE)
