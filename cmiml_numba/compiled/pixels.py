"""Loops over a photo's pixels: superpixels, SIFT descriptors, and smoothing among like colours.

The arithmetic keeps the order of scikit-image's ``slic``, whose result it equals in a fraction of the time.
"""

import numpy as np

from cmiml_numba.compiled.launch import jit

DIRECTIONS, CELLS_ACROSS, CLIP = 8, 4, 0.2


@jit()
def assign_pixels(
    planes: np.ndarray,
    centres: np.ndarray,
    reach: np.ndarray,
    weight: np.float32,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Give each pixel of ``planes`` (3, h, w) the nearest of the ``centres`` (n, 5): row, column and colour.

    A centre competes for the pixels within ``reach`` (2,) rows and columns. ``weight`` is that of a squared
    distance in pixels. ``nearest`` (h, w) is updated, and ``distances`` (h, w) must start at infinity.
    """
    _, height, width = planes.shape
    places = np.empty(width, np.float32)
    for column in range(width):
        places[column] = column
    for index in range(len(centres)):
        y, x = centres[index, 0], centres[index, 1]
        light, a, b = centres[index, 2], centres[index, 3], centres[index, 4]
        if np.isnan(y):
            continue
        one = np.float32(1)
        top, bottom = int(max(y - reach[0], 0)), int(min(y + reach[0] + one, height))
        # Unsigned indices need no test for a negative one, which would stop the loop's vectorisation.
        left, right = np.uint64(max(x - reach[1], 0)), np.uint64(min(x + reach[1] + one, width))
        for row in range(top, bottom):
            down = (y - np.float32(row)) * (y - np.float32(row))
            for column in range(left, right):
                across = x - places[column]
                first, second, third = (
                    planes[0, row, column] - light,
                    planes[1, row, column] - a,
                    planes[2, row, column] - b,
                )
                distance = (down + across * across) * weight + (
                    first * first + second * second + third * third
                )
                before, owner = distances[row, column], nearest[row, column]
                nearest[row, column] = np.int32(index) if distance < before else owner
                distances[row, column] = distance if distance < before else before


@jit()
def add_pixels(planes: np.ndarray, nearest: np.ndarray, sums: np.ndarray) -> None:
    """Add each pixel's row, column, colour and 1 to its centre's row of ``sums`` (n, 6)."""
    for row in range(nearest.shape[0]):
        for column in range(nearest.shape[1]):
            index = np.uint64(nearest[row, column])
            sums[index, 0] += np.float32(row)
            sums[index, 1] += np.float32(column)
            for channel in range(3):
                sums[index, 2 + channel] += planes[channel, row, column]
            sums[index, 5] += np.float32(1)


@jit()
def number_pieces(nearest: np.ndarray, least: int, most: int, pieces: np.ndarray, queue: np.ndarray) -> None:
    """Number the connected pieces of ``nearest`` (h, w) in ``pieces``, which must start at -1.

    A piece stops growing at ``most`` pixels, and one of fewer than ``least`` joins a neighbour.
    ``queue`` (at least most, 2) is room to work in.
    """
    height, width = nearest.shape
    n_pieces = 0
    for top in range(height):
        for left in range(width):
            if pieces[top, left] >= 0:
                continue
            pieces[top, left], queue[0, 0], queue[0, 1] = n_pieces, top, left
            centre, neighbour, size, done = nearest[top, left], 0, 1, 0
            while done < size < most:
                for down, across in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                    row, column = queue[done, 0] + down, queue[done, 1] + across
                    if not (0 <= row < height and 0 <= column < width and size < most):
                        continue
                    piece = pieces[row, column]
                    if piece < 0 and nearest[row, column] == centre:
                        pieces[row, column], queue[size, 0], queue[size, 1] = n_pieces, row, column
                        size += 1
                    elif 0 <= piece != n_pieces:
                        neighbour = piece
                done += 1
            if size < least:
                for member in range(size):
                    pieces[queue[member, 0], queue[member, 1]] = neighbour
            else:
                n_pieces += 1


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
                amount = strength[y, x] * (turn - first if k else 1 - turn + first) / step**2
                cells[top, left, direction] += amount * (1 - down) * (1 - right)
                cells[top, left + 1, direction] += amount * (1 - down) * right
                cells[top + 1, left, direction] += amount * down * (1 - right)
                cells[top + 1, left + 1, direction] += amount * down * right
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


@jit(fastmath={"reassoc", "contract"})
def neighbour_distances(colours: np.ndarray, shifts: np.ndarray, margin: int) -> np.ndarray:
    """(n_shifts, h, w) the squared distance in colour from each pixel to that at each shift (down, across).

    ``colours`` is (3, h + 2 margin, w + 2 margin), padded by as much as the largest shift.
    """
    height, width = colours.shape[1] - 2 * margin, colours.shape[2] - 2 * margin
    distances = np.zeros((len(shifts), height, width), np.float32)
    for shift in range(len(shifts)):
        down, across = margin + shifts[shift, 0], margin + shifts[shift, 1]
        for row in range(height):
            out = distances[shift, row]
            for channel in range(len(colours)):
                here, other = colours[channel, row + margin, margin:], colours[channel, row + down, across:]
                for column in range(width):
                    out[column] += (here[column] - other[column]) ** 2
    return distances


@jit(fastmath={"reassoc", "contract"})
def weighted_neighbours(maps: np.ndarray, weights: np.ndarray, shifts: np.ndarray, margin: int) -> np.ndarray:
    """(n_maps, h, w) the sum over the shifts of ``weights`` (n_shifts, h, w) times the padded maps."""
    _, height, width = weights.shape
    sums = np.zeros((len(maps), height, width), np.float32)
    for row in range(height):
        for shift in range(len(shifts)):
            down, across, weight = (
                row + margin + shifts[shift, 0],
                margin + shifts[shift, 1],
                weights[shift, row],
            )
            for index in range(len(maps)):
                out, other = sums[index, row], maps[index, down, across:]
                for column in range(width):
                    out[column] += weight[column] * other[column]
    return sums
