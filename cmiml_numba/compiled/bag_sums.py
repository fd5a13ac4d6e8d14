"""The fused sums of the bag kernel (CMIML eq. 3).

A tile of instance pairs is worked through in strips one vector wide. Each strip is multiplied out,
exponentiated and pooled while it is in the first-level cache, so not even a tile is ever held.

Each lane takes a run of consecutive columns, one in each strip. So a lane adds up a bag's columns as the
strips go by, and lanes are never added to each other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cmiml_numba.compiled import lanes
from cmiml_numba.compiled.distances import squared_distance
from cmiml_numba.compiled.lanes import add, broadcast, load, multiply_add, store
from cmiml_numba.compiled.launch import jit, share_kernel
from cmiml_numba.compiled.parallel import Share

# A multiple of ROWS and of every lane count.
TILE = 288
# Rows that are multiplied at once. Their sums take two registers each: 12 of the 16 that AVX2 has.
ROWS = 6
# Graphs pooled in one pass over a strip.
GRAPHS = 3
# Which pairs of pieces are wanted. For the diagonal, the output has a single row.
FULL, SYMMETRIC, DIAGONAL = range(3)
_CACHE_LINE = 64
_PAGE = 4096

# Nothing here allocates. Without reference counts, the threads do not fight over the arrays' counters.
_step = jit(_nrt=False)


class Operand(NamedTuple):
    """One side of a bag kernel. A piece is a bag, or a part of a very large one.

    Rows are multiplied ROWS at a time, so ``points`` and ``halves`` end in spare zeros.
    """

    instances: np.ndarray  # (n_instances, d) float64, as given
    points: np.ndarray  # ((n_instances + ROWS) · d,) z, centred and scaled so that κ = 2^(-|z - z'|² / 2)
    halves: np.ndarray  # (n_instances + ROWS,) -|z|² / 2, so that log2 κ = z·z' + half + half'
    trusted: np.ndarray  # (n_instances,) the log2 κ below which that form has enough digits left
    weights: np.ndarray  # (n_graphs rounded up to GRAPHS, n_instances), summing to 1 over each bag
    offsets: np.ndarray  # (n_pieces + 1,) into the instances
    blocks: np.ndarray  # (n_blocks + 1,) into the pieces; at most TILE instances, or one piece


class Scratch(NamedTuple):
    """Working memory, with a row of each array for each thread. A slot is a lane of a strip."""

    panels: np.ndarray  # for each strip, a vector of halves and then a vector for each feature
    column_weights: np.ndarray  # (n_graphs · TILE,) by slot
    finished: np.ndarray  # (TILE,) by slot, the piece whose columns in this lane end here, or -1
    row_weights: np.ndarray  # (n_graphs · TILE,)
    bounds: np.ndarray  # (TILE + 1,) of the row pieces within the tile
    strip: np.ndarray  # a vector for each row
    running: np.ndarray  # a vector for each row piece and graph
    sums: np.ndarray  # (column pieces · row pieces · n_graphs,)

    @classmethod
    def of(cls, left: Operand, right: Operand, n_threads: int) -> Scratch:
        dtype = left.points.dtype
        n_graphs = len(left.weights)
        n_lanes = lanes.VECTOR_BYTES // dtype.itemsize
        n_rows, n_columns = (min(len(side.offsets) - 1, TILE) for side in (left, right))

        def rows(size: int, dtype: np.dtype = dtype) -> np.ndarray:
            # Each row starts a page, and a spare one follows. So no vector straddles two cache lines, and
            # the processor never reads ahead into another thread's row.
            a_page = _PAGE // dtype.itemsize
            size += -size % a_page + a_page
            spare = np.zeros(n_threads * size + a_page, dtype)
            start = -spare.ctypes.data % _PAGE // dtype.itemsize
            return spare[start : start + n_threads * size].reshape(n_threads, size)

        return cls(
            panels=rows(TILE * (left.instances.shape[1] + 1)),
            column_weights=rows(n_graphs * TILE),
            finished=rows(TILE, np.dtype(np.int64)),
            row_weights=rows(n_graphs * TILE),
            bounds=rows(TILE + 1, np.dtype(np.int64)),
            strip=rows(TILE * n_lanes),
            running=rows(n_rows * n_graphs * n_lanes),
            sums=rows(n_columns * n_rows * n_graphs),
        )


@jit(fastmath={"reassoc", "contract"})
def place_points(
    instances: np.ndarray, centre: np.ndarray, scale: float, points: np.ndarray, halves: np.ndarray
) -> None:
    """Fill ``points`` with scale · (instances - centre), and ``halves`` with -|point|² / 2 in float64."""
    for a in range(len(instances)):
        total = 0.0
        for feature in range(len(centre)):
            value = scale * (instances[a, feature] - centre[feature])
            points[a, feature] = value
            total += value * value
        halves[a] = -0.5 * total


@_step
def _pack_columns(
    points: np.ndarray,
    halves: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    d: int,
    start: int,
    width: int,
    panels: np.ndarray,
    column_weights: np.ndarray,
    finished: np.ndarray,
) -> None:
    """Deal ``width`` instances from ``start`` to the slots. ``offsets`` are those of the block's pieces."""
    lanes.keep_small()
    n_lanes, piece = lanes.lane_count(panels), 0
    n_strips = (width + n_lanes - 1) // n_lanes
    for b in range(n_strips * n_lanes):
        lane, step, column = b // n_strips, b % n_strips, start + b
        slot, base = step * n_lanes + lane, step * n_lanes * (d + 1) + lane
        finished[slot] = -1
        if b < width:
            panels[base] = halves[column]
            for feature in range(d):
                panels[np.uint64(base + (feature + 1) * n_lanes)] = points[np.uint64(column * d + feature)]
            for graph in range(len(weights)):
                column_weights[graph * TILE + slot] = weights[graph, column]
            piece += column == offsets[piece + 1]
            if column + 1 == offsets[piece + 1] or step + 1 == n_strips or b + 1 == width:
                finished[slot] = piece


@_step
def _multiply_strip(
    points: np.ndarray,
    halves: np.ndarray,
    d: int,
    top: int,
    height: int,
    panel: np.ndarray,
    near: bool,
    strip: np.ndarray,
) -> None:
    """strip[a] = log2 κ between row top + a and the panel's columns; if ``near``, less the row's half."""
    lanes.own_registers()
    n_lanes = lanes.lane_count(strip)
    for a in range(top, top + height, ROWS):
        t0 = t1 = t2 = t3 = t4 = t5 = load(panel, 0)
        if not near:
            t0, t1 = add(t0, broadcast(halves, a)), add(t1, broadcast(halves, a + 1))
            t2, t3 = add(t2, broadcast(halves, a + 2)), add(t3, broadcast(halves, a + 3))
            t4, t5 = add(t4, broadcast(halves, a + 4)), add(t5, broadcast(halves, a + 5))
        for feature in range(d):
            column = load(panel, (feature + 1) * n_lanes)
            t0 = multiply_add(broadcast(points, a * d + feature), column, t0)
            t1 = multiply_add(broadcast(points, (a + 1) * d + feature), column, t1)
            t2 = multiply_add(broadcast(points, (a + 2) * d + feature), column, t2)
            t3 = multiply_add(broadcast(points, (a + 3) * d + feature), column, t3)
            t4 = multiply_add(broadcast(points, (a + 4) * d + feature), column, t4)
            t5 = multiply_add(broadcast(points, (a + 5) * d + feature), column, t5)
        at = (a - top) * n_lanes
        store(strip, at, t0)
        store(strip, at + n_lanes, t1)
        store(strip, at + 2 * n_lanes, t2)
        store(strip, at + 3 * n_lanes, t3)
        store(strip, at + 4 * n_lanes, t4)
        store(strip, at + 5 * n_lanes, t5)


@_step
def _repair_strip(
    rows: np.ndarray,
    trusted: np.ndarray,
    top: int,
    height: int,
    columns: np.ndarray,
    in_lanes: range,
    rate: float,
    strip: np.ndarray,
) -> None:
    """Recompute from differences the close pairs that lie far from the centre."""
    lanes.keep_small()
    n_lanes = lanes.lane_count(strip)
    for a in range(height):
        if not lanes.all_below(load(strip, a * n_lanes), broadcast(trusted, top + a)):
            at = a * n_lanes
            for column in in_lanes:
                if not strip[at] < trusted[top + a]:
                    strip[at] = -rate * squared_distance(rows, top + a, columns, column)
                at += 1


@_step
def _exponentiate_near(strip: np.ndarray, height: int) -> None:
    lanes.own_registers()
    # One vector at a time: with more, the polynomial's coefficients no longer stay in registers.
    for a in range(height):
        at = a * lanes.lane_count(strip)
        store(strip, at, lanes.exp2(load(strip, at)))


@_step
def _exponentiate_any(strip: np.ndarray, height: int) -> None:
    lanes.own_registers()
    for a in range(height):
        at = a * lanes.lane_count(strip)
        exponents = load(strip, at)
        store(strip, at, lanes.zero_if_tiny(lanes.exp2(exponents), exponents))


@_step
def _pool_strip(
    strip: np.ndarray,
    bounds: np.ndarray,
    n_rows: int,
    n_graphs: int,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
    slot: int,
    running: np.ndarray,
) -> None:
    """Add to running[piece, graph] the weighted sum of the piece's rows, times the columns' weights."""
    lanes.own_registers()
    n_lanes = lanes.lane_count(strip)
    for graph in range(0, n_graphs, GRAPHS):
        first = graph * TILE
        w0, w1 = load(column_weights, first + slot), load(column_weights, first + TILE + slot)
        w2 = load(column_weights, first + 2 * TILE + slot)
        for piece in range(n_rows):
            s0 = s1 = s2 = lanes.zeros(strip)
            for a in range(bounds[piece], bounds[piece + 1]):
                values = load(strip, a * n_lanes)
                s0 = multiply_add(broadcast(row_weights, first + a), values, s0)
                s1 = multiply_add(broadcast(row_weights, first + TILE + a), values, s1)
                s2 = multiply_add(broadcast(row_weights, first + 2 * TILE + a), values, s2)
            at = (piece * n_graphs + graph) * n_lanes
            store(running, at, multiply_add(s0, w0, load(running, at)))
            store(running, at + n_lanes, multiply_add(s1, w1, load(running, at + n_lanes)))
            store(running, at + 2 * n_lanes, multiply_add(s2, w2, load(running, at + 2 * n_lanes)))


@_step
def _collect_lanes(running: np.ndarray, finished: np.ndarray, slot: int, size: int, sums: np.ndarray) -> None:
    """Move to ``sums`` the ``size`` running sums of each lane whose piece ends in this strip."""
    lanes.keep_small()
    n_lanes = lanes.lane_count(running)
    for lane in range(n_lanes):
        piece = finished[slot + lane]
        for index in range(size if piece >= 0 else 0):
            # With unsigned indices, Numba omits its check for negative ones.
            at = np.uint64(index * n_lanes + lane)
            sums[np.uint64(piece * size + index)] += running[at]
            running[at] = 0


@_step
def _write_block(
    sums: np.ndarray,
    n_graphs: int,
    top: int,
    n_rows: int,
    start: int,
    n_columns: int,
    pairs: int,
    out: np.ndarray,
) -> None:
    lanes.keep_small()
    for graph in range(len(out)):
        for row in range(n_rows):
            if pairs == DIAGONAL:
                out[graph, 0, top + row] = sums[(row * n_rows + row) * n_graphs + graph]
                continue
            for column in range(n_columns):
                at = np.uint64((column * n_rows + row) * n_graphs + graph)
                out[graph, top + row, np.uint64(start + column)] = sums[at]
        for column in range(n_columns if pairs == SYMMETRIC else 0):
            for row in range(min(n_rows, start + column - top)):
                at = np.uint64((column * n_rows + row) * n_graphs + graph)
                out[graph, start + column, np.uint64(top + row)] = sums[at]


@_step
def _prefetch_block(out: np.ndarray, top: int, n_rows: int, start: int, n_columns: int) -> None:
    """A block's rows lie far apart in ``out``. Fetched ahead, they are at hand when its sums are ready."""
    lanes.keep_small()
    for graph in range(len(out)):
        for row in range(top, top + n_rows):
            first = (graph * out.shape[1] + row) * out.shape[2] + start
            for column in range(0, n_columns, _CACHE_LINE // out.itemsize):
                lanes.prefetch(out, first + column)
            lanes.prefetch(out, first + n_columns - 1)


@_step
def _clear(values: np.ndarray, size: int) -> None:
    lanes.own_registers()
    for index in range(size):
        values[np.uint64(index)] = 0


@_step
def _first_pair(share: int, n_shares: int, n_pairs: int) -> int:
    """Shares shrink. Large ones seldom pack a column twice, and small ones let the threads end together."""
    remaining = (n_shares - share) / n_shares
    return n_pairs - int(n_pairs * remaining * remaining)


@share_kernel(_nrt=False)
def bag_sums(
    share: Share,
    n_pairs: int,
    left: Operand,
    right: Operand,
    rate: float,
    near: bool,
    pairs: int,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """Fill this share's blocks of ``out`` (n_graphs, left pieces, right pieces), with κ = 2^(-rate·d²).

    The ``n_pairs`` instance pairs are counted down the columns of blocks. A block belongs to the share that
    has its first pair.

    ``near`` promises that every instance is trusted and no κ is tiny, and that the left weights have been
    multiplied by 2^half. That saves three operations on each pair.
    """
    lanes.keep_small()
    first = _first_pair(share.number, share.total, n_pairs)
    last = _first_pair(share.number + 1, share.total, n_pairs)
    panels = scratch.panels[share.thread]
    column_weights = scratch.column_weights[share.thread]
    finished = scratch.finished[share.thread]
    row_weights = scratch.row_weights[share.thread]
    bounds = scratch.bounds[share.thread]
    strip = scratch.strip[share.thread]
    running = scratch.running[share.thread]
    sums = scratch.sums[share.thread]
    instances, points, halves, trusted, weights, offsets, blocks = left
    n_lanes, d, n_graphs = lanes.lane_count(points), instances.shape[1], len(weights)
    n_before, packed = 0, -1
    for j in range(len(right.blocks) - 1):
        lowest, end = j if pairs == DIAGONAL else 0, len(blocks) - 1 if pairs == FULL else j + 1
        columns = right.offsets[right.blocks[j] : right.blocks[j + 1] + 1]
        n_columns = len(columns) - 1
        across = columns[n_columns] - columns[0]
        origin = n_before - across * offsets[blocks[lowest]]
        n_before = origin + across * offsets[blocks[end]]
        for i in range(lowest, end if n_before > first else 0):
            position = origin + across * offsets[blocks[i]]
            if position >= last:
                return
            if position < first:
                continue
            n_rows = blocks[i + 1] - blocks[i]
            _clear(sums, n_columns * n_rows * n_graphs)
            if pairs != DIAGONAL:
                _prefetch_block(out, blocks[i], n_rows, right.blocks[j], n_columns)
            if pairs == SYMMETRIC:
                _prefetch_block(out, right.blocks[j], n_columns, blocks[i], n_rows)
            for start in range(columns[0], columns[n_columns], TILE):
                width = min(TILE, columns[n_columns] - start)
                n_strips = (width + n_lanes - 1) // n_lanes
                if packed != start:
                    _pack_columns(
                        right.points,
                        right.halves,
                        right.weights,
                        columns,
                        d,
                        start,
                        width,
                        panels,
                        column_weights,
                        finished,
                    )
                    packed = start
                for top in range(offsets[blocks[i]], offsets[blocks[i + 1]], TILE):
                    height, doubtful = min(TILE, offsets[blocks[i + 1]] - top), False
                    for piece in range(n_rows + 1):
                        bounds[piece] = min(max(offsets[blocks[i] + piece] - top, 0), height)
                    for a in range(height):
                        doubtful |= trusted[top + a] < np.inf
                        for graph in range(n_graphs):
                            row_weights[graph * TILE + a] = weights[graph, top + a]
                    _clear(running, n_rows * n_graphs * n_lanes)
                    for step in range(n_strips):
                        slot = step * n_lanes
                        _multiply_strip(points, halves, d, top, height, panels[slot * (d + 1) :], near, strip)
                        if doubtful:
                            in_lanes = range(start + step, start + width, n_strips)
                            _repair_strip(
                                instances, trusted, top, height, right.instances, in_lanes, rate, strip
                            )
                        if near:
                            _exponentiate_near(strip, height)
                        else:
                            _exponentiate_any(strip, height)
                        _pool_strip(
                            strip, bounds, n_rows, n_graphs, row_weights, column_weights, slot, running
                        )
                        _collect_lanes(running, finished, slot, n_rows * n_graphs, sums)
            _write_block(sums, n_graphs, blocks[i], n_rows, right.blocks[j], n_columns, pairs, out)


def count_pairs(left: Operand, right: Operand, pairs: int) -> int:
    """The instance pairs in the wanted blocks."""
    edges = right.offsets[right.blocks]
    heights = {FULL: len(left.instances), SYMMETRIC: edges[1:], DIAGONAL: np.diff(edges)}[pairs]
    return int((np.diff(edges) * heights).sum())
