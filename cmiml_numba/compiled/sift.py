"""Upright SIFT descriptors of one size, on a regular grid."""

from __future__ import annotations

import numpy as np

from cmiml_numba.compiled.launch import jit

DIRECTIONS, CELLS_ACROSS, CLIP = 8, 4, 0.2


@jit()
def direction_cells(strength: np.ndarray, angle: np.ndarray, step: int) -> np.ndarray:
    """(ceil(h / step) + 3, ceil(w / step) + 3, 8) mean gradient strength by direction, from (h, w) maps.

    Cell (i, j) is centred on the top left corner of square (i - 1, j - 1). Each pixel is shared linearly
    among its two nearest directions and its four nearest cells.
    """
    height, width = strength.shape
    cells = np.zeros(((height + step - 1) // step + 3, (width + step - 1) // step + 3, DIRECTIONS))
    for y in range(height):
        top, down = y // step + 1, (y % step + 0.5) / step
        for x in range(width):
            left, right = x // step + 1, (x % step + 0.5) / step
            turn = angle[y, x] * (DIRECTIONS / (2 * np.pi)) + DIRECTIONS
            first = int(turn)
            for k in range(2):
                direction = (first + k) % DIRECTIONS
                share = strength[y, x] * (turn - first if k else 1 - turn + first) / step**2
                cells[top, left, direction] += share * (1 - down) * (1 - right)
                cells[top, left + 1, direction] += share * (1 - down) * right
                cells[top + 1, left, direction] += share * down * (1 - right)
                cells[top + 1, left + 1, direction] += share * down * right
    return cells


@jit(fastmath={"reassoc", "contract"})
def window_descriptors(cells: np.ndarray, full_contrast: float) -> np.ndarray:
    """(rows - 3, columns - 3, 128) float32: each 4 x 4 window of cells, normalised, clipped and normalised.

    A window whose norm is below ``full_contrast`` comes out shorter in proportion, so that the noise in a
    flat area is not blown up into a texture.
    """
    rows, columns, run = cells.shape[0] - 3, cells.shape[1] - 3, CELLS_ACROSS * DIRECTIONS
    lines = cells.reshape(cells.shape[0], -1)
    out = np.zeros((rows, columns, CELLS_ACROSS * run), dtype=np.float32)
    window = np.empty(CELLS_ACROSS * run)
    for i in range(rows):
        for j in range(columns):
            squares = 0.0
            for line in range(CELLS_ACROSS):
                values = lines[i + line, j * DIRECTIONS :]
                for k in range(run):
                    window[line * run + k] = values[k]
                    squares += values[k] * values[k]
            if squares == 0:
                continue
            norm, squares = np.sqrt(squares), 0.0
            for k in range(len(window)):
                window[k] = min(window[k], CLIP * norm)
                squares += window[k] * window[k]
            scale = min(1.0, norm / full_contrast) / np.sqrt(squares)
            for k in range(len(window)):
                out[i, j, k] = window[k] * scale
    return out
