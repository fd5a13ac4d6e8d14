"""The borders of a mask, along the edges of its cells."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

Corner = tuple[int, int]  # x and y


def parts_of(mask: np.ndarray) -> Iterator[list[list[Corner]]]:
    """For each connected part of ``mask`` (h, w), its outer ring and then those of its holes.

    Each is closed.
    """
    parts = ndimage.label(mask)[0]
    for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
        rings = _rings(parts[rows, columns] == number)
        yield [[(columns.start + x, rows.start + y) for x, y in ring] for ring in rings]


def _rings(part: np.ndarray) -> Iterator[list[Corner]]:
    """Walk along the border of a connected mask, with the inside on the right. The outer ring is first."""
    padded = np.pad(part, 1)
    # A cell's side is a step if the cell beyond it is empty: by direction, that cell and the start.
    sides = {
        (1, 0): (padded[:-2, 1:-1], (0, 0)),
        (0, 1): (padded[1:-1, 2:], (1, 0)),
        (-1, 0): (padded[2:, 1:-1], (1, 1)),
        (0, -1): (padded[1:-1, :-2], (0, 1)),
    }
    steps = {
        ((x + right, y + down), direction): True
        for direction, (beyond, (right, down)) in sides.items()
        for y, x in np.argwhere(part & ~beyond).tolist()
    }
    for first in list(steps):
        ring = []
        step = first
        while steps[step]:
            steps[step] = False
            (x, y), (dx, dy) = step
            end = x + dx, y + dy
            # Where two corners touch, a left turn keeps the ring from touching itself.
            step = next((end, turn) for turn in ((dy, -dx), (dx, dy), (-dy, dx)) if (end, turn) in steps)
            if step[1] != (dx, dy):
                ring.append(end)
        if ring:
            yield [*ring, ring[0]]
