"""The sums of the bag kernel (CMIML eq. 3), fused into one pass over the instance pairs.

Read :func:`bag_kernel_sums` first. It walks over blocks of bags, and cuts each into tiles of instance pairs.
A tile is worked through in strips one vector wide. Each strip is multiplied out, exponentiated and pooled
while it is in the first-level cache, so not even a tile is ever held.

Each lane takes a run of consecutive columns, one in each strip. So a lane adds up a bag's columns as the
strips go by, and lanes are never added to each other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from cmiml_numba.compiled import lanes
from cmiml_numba.compiled.distances import squared_distance
from cmiml_numba.compiled.lanes import add, broadcast, load, multiply_add, store
from cmiml_numba.compiled.launch import cached, jit
from cmiml_numba.compiled.parallel import Queue, next_chunk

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
# A part of the main loop. Compiled on its own, it would have the steps that it calls optimised once more.
_part = jit(_nrt=False, inline="always")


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


@cached
@njit(parallel=True, nogil=True)
def bag_kernel_sums(
    queue: Queue,
    n_pairs: int,
    left: Operand,
    right: Operand,
    rate: float,
    near: bool,
    pairs: int,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """out[g, A, B] = Σ_{a ∈ A} Σ_{b ∈ B} w_ga · w_gb · κ(x_a, x_b),   κ = 2^(-rate · |x_a - x_b|²).

    ``out`` is (n_graphs, left pieces, right pieces), and w is an instance's weight in that ε-graph of its
    bag. ``near`` promises that every instance is trusted and no κ is tiny, and that the left weights have
    been multiplied by 2^half. That saves three operations on each pair.
    """
    for thread in prange(queue.first_thread, queue.end_thread):
        chunk = next_chunk(queue, thread)
        while chunk < queue.end:
            row = np.int64(thread)  # prange may count in unsigned integers
            sum_blocks(chunk, queue.n_chunks, row, n_pairs, left, right, rate, near, pairs, scratch, out)
            chunk = next_chunk(queue, thread)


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
def _pack_columns(side: Operand, offsets: np.ndarray, start: int, width: int, work: Scratch) -> None:
    """Deal ``width`` instances from ``start`` to the slots. ``offsets`` are those of the block's pieces."""
    lanes.keep_small()
    d = side.instances.shape[1]
    n_lanes = lanes.lane_count(work.panels)
    n_strips = (width + n_lanes - 1) // n_lanes
    piece = 0
    for b in range(n_strips * n_lanes):
        lane = b // n_strips
        step = b % n_strips
        slot = step * n_lanes + lane
        work.finished[slot] = -1
        if b < width:
            column = start + b
            base = step * n_lanes * (d + 1) + lane
            work.panels[base] = side.halves[column]
            for feature in range(d):
                value = side.points[np.uint64(column * d + feature)]
                work.panels[np.uint64(base + (feature + 1) * n_lanes)] = value
            for graph in range(len(side.weights)):
                work.column_weights[graph * TILE + slot] = side.weights[graph, column]
            piece += column == offsets[piece + 1]
            if column + 1 == offsets[piece + 1] or step + 1 == n_strips or b + 1 == width:
                work.finished[slot] = piece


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
    lanes.never_inline()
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
    lanes.never_inline()
    # One vector at a time: with more, the polynomial's coefficients no longer stay in registers.
    for a in range(height):
        at = a * lanes.lane_count(strip)
        store(strip, at, lanes.exp2(load(strip, at)))


@_step
def _exponentiate_any(strip: np.ndarray, height: int) -> None:
    lanes.never_inline()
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
    lanes.never_inline()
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
    lanes.never_inline()
    for index in range(size):
        values[np.uint64(index)] = 0


@_part
def _pack_rows(left: Operand, rows: np.ndarray, top: int, height: int, work: Scratch) -> bool:
    """Copy a tile's row weights and the bounds of its pieces. Return whether a row may need repair."""
    for piece in range(len(rows)):
        work.bounds[piece] = min(max(rows[piece] - top, 0), height)
    needs_repair = False
    for a in range(height):
        needs_repair |= left.trusted[top + a] < np.inf
        for graph in range(len(left.weights)):
            work.row_weights[graph * TILE + a] = left.weights[graph, top + a]
    return needs_repair


@_part
def _sum_tile(
    left: Operand,
    rows: np.ndarray,
    top: int,
    columns: np.ndarray,
    start: int,
    width: int,
    rate: float,
    near: bool,
    work: Scratch,
) -> None:
    """Add to ``work.sums`` the pairs of the rows from ``top`` with the packed columns.

    ``rows`` are the offsets of the block's pieces, and ``columns`` the instances of the other side.
    """
    n_lanes = lanes.lane_count(left.points)
    d = left.instances.shape[1]
    n_graphs = len(left.weights)
    n_rows = len(rows) - 1
    n_strips = (width + n_lanes - 1) // n_lanes
    height = min(TILE, rows[n_rows] - top)
    strip = work.strip
    needs_repair = _pack_rows(left, rows, top, height, work)
    _clear(work.running, n_rows * n_graphs * n_lanes)
    for step in range(n_strips):
        slot = step * n_lanes
        _multiply_strip(left.points, left.halves, d, top, height, work.panels[slot * (d + 1) :], near, strip)
        if needs_repair:
            in_lanes = range(start + step, start + width, n_strips)
            _repair_strip(left.instances, left.trusted, top, height, columns, in_lanes, rate, strip)
        if near:
            _exponentiate_near(strip, height)
        else:
            _exponentiate_any(strip, height)
        _pool_strip(
            strip, work.bounds, n_rows, n_graphs, work.row_weights, work.column_weights, slot, work.running
        )
        _collect_lanes(work.running, work.finished, slot, n_rows * n_graphs, work.sums)


@_part
def _of_thread(scratch: Scratch, thread: int) -> Scratch:
    return Scratch(
        scratch.panels[thread],
        scratch.column_weights[thread],
        scratch.finished[thread],
        scratch.row_weights[thread],
        scratch.bounds[thread],
        scratch.strip[thread],
        scratch.running[thread],
        scratch.sums[thread],
    )


@_step
def _first_pair(chunk: int, n_chunks: int, n_pairs: int) -> int:
    """Chunks shrink. Large ones seldom pack a column twice, and small ones let the threads end together."""
    remaining = (n_chunks - chunk) / n_chunks
    return n_pairs - int(n_pairs * remaining * remaining)


@jit(_nrt=False)
def sum_blocks(
    chunk: int,
    n_chunks: int,
    thread: int,
    n_pairs: int,
    left: Operand,
    right: Operand,
    rate: float,
    near: bool,
    pairs: int,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """One chunk's blocks of :func:`bag_kernel_sums`.

    The ``n_pairs`` instance pairs are counted down the columns of blocks, and a block belongs to the chunk
    that has its first pair.
    """
    lanes.keep_small()
    first = _first_pair(chunk, n_chunks, n_pairs)
    last = _first_pair(chunk + 1, n_chunks, n_pairs)
    work = _of_thread(scratch, thread)
    n_graphs = len(left.weights)
    n_before = 0  # the pairs in the earlier columns of blocks
    packed = -1  # the first instance of the columns that ``work`` holds
    for j in range(len(right.blocks) - 1):
        lowest = j if pairs == DIAGONAL else 0
        end = len(left.blocks) - 1 if pairs == FULL else j + 1
        columns = right.offsets[right.blocks[j] : right.blocks[j + 1] + 1]
        n_columns = len(columns) - 1
        across = columns[n_columns] - columns[0]
        # The count of a block's first pair is the origin, plus ``across`` for each row above it.
        origin = n_before - across * left.offsets[left.blocks[lowest]]
        n_before = origin + across * left.offsets[left.blocks[end]]
        for i in range(lowest, end if n_before > first else 0):
            rows = left.offsets[left.blocks[i] : left.blocks[i + 1] + 1]
            n_rows = len(rows) - 1
            position = origin + across * rows[0]
            if position >= last:
                return
            if position < first:
                continue

            _clear(work.sums, n_columns * n_rows * n_graphs)
            if pairs != DIAGONAL:
                _prefetch_block(out, left.blocks[i], n_rows, right.blocks[j], n_columns)
            if pairs == SYMMETRIC:
                _prefetch_block(out, right.blocks[j], n_columns, left.blocks[i], n_rows)
            for start in range(columns[0], columns[n_columns], TILE):
                width = min(TILE, columns[n_columns] - start)
                if packed != start:
                    _pack_columns(right, columns, start, width, work)
                    packed = start
                for top in range(rows[0], rows[n_rows], TILE):
                    _sum_tile(left, rows, top, right.instances, start, width, rate, near, work)
            _write_block(work.sums, n_graphs, left.blocks[i], n_rows, right.blocks[j], n_columns, pairs, out)


def count_pairs(left: Operand, right: Operand, pairs: int) -> int:
    """The instance pairs in the wanted blocks."""
    edges = right.offsets[right.blocks]
    heights = {FULL: len(left.instances), SYMMETRIC: edges[1:], DIAGONAL: np.diff(edges)}[pairs]
    return int((np.diff(edges) * heights).sum())
