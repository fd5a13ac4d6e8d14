"""Passes over bags that lie in memory, in files or on a cluster, a block of bags at a time.

The blocks depend on the bags' sizes alone. So a pass adds up the same terms wherever the bags lie.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.partitions import Partitions

Source = Bags | Partitions
ROWS_AT_ONCE = 4096


class Block:
    """Some consecutive bags. Their features are read only if they are asked for."""

    def __init__(self, run: slice, offsets: np.ndarray, load: Callable[[], Bags]) -> None:
        self.run = run  # of all the bags
        self.rows = slice(int(offsets[0]), int(offsets[-1]))  # of all the instances
        self.offsets = offsets - offsets[0]
        self._load = load

    @cached_property
    def bags(self) -> Bags:
        return self._load()

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)


class Terms(NamedTuple):
    """What a pass makes of one block."""

    sums: Sequence[Any] = ()  # each is added up over the blocks
    rows: Sequence[Any] = ()  # each is stacked, one block below the other


class Blocks:
    """Each method calls ``task(block, *parts)``, where the parts are its rows of ``per_bag`` arrays."""

    def __init__(self, source: Source, n_rows: int = ROWS_AT_ONCE, n_bags: int | None = None) -> None:
        """A block has about ``n_rows`` instances, and at most ``n_bags`` bags. No bag is cut."""
        self.source, self.sizes = source, source.sizes
        self.offsets = offsets_of(self.sizes)
        costs = offsets_of(np.maximum(self.sizes, -(-n_rows // (n_bags or n_rows))))
        starts = np.unique(costs[:-1] // n_rows, return_index=True)[1].tolist()
        self.runs = [slice(first, last) for first, last in pairwise([*starts, len(self.sizes)])]

    def __iter__(self) -> Iterator[Block]:
        """For bags on this machine."""
        assert isinstance(self.source, Bags)
        for run in self.runs:
            yield Block(run, self.offsets[run.start : run.stop + 1], partial(_loaded, self.source, run))

    def collect(self, task: Callable[..., Terms], *per_bag: np.ndarray) -> Terms:
        if isinstance(self.source, Partitions):
            found = self._on_cluster(self.source, task, per_bag)
        else:
            found = _joined(
                _listed(task(block, *(values[block.run] for values in per_bag))) for block in self
            )
        return Terms(found.sums, [np.concatenate(pieces) for pieces in found.rows])

    def total(self, task: Callable[..., Sequence[Any]], *per_bag: np.ndarray) -> Sequence[Any]:
        """The sums of the task's results."""
        return self.collect(lambda *arguments: Terms(task(*arguments)), *per_bag).sums

    def stack(self, task: Callable[..., np.ndarray], *per_bag: np.ndarray) -> np.ndarray:
        """The task's results, one below the other."""
        return self.collect(lambda *arguments: Terms(rows=[task(*arguments)]), *per_bag).rows[0]

    def by_instance(self, task: Callable[..., np.ndarray], *per_bag: np.ndarray) -> np.ndarray:
        """As :meth:`stack`, for a row an instance. On this machine it holds the result only once."""
        if isinstance(self.source, Partitions):
            return self.stack(task, *per_bag)
        out = np.empty(0)
        for block in self:
            rows = task(block, *(values[block.run] for values in per_bag))
            if block.run.start == 0:
                out = np.empty((self.offsets[-1], *rows.shape[1:]), rows.dtype)
            out[block.rows] = rows
        return out

    def instances_at(self, rows: np.ndarray) -> np.ndarray:
        """(n_rows, n_features) for increasing positions among all the instances."""
        empty = np.empty((0, self.source.n_features), np.float32)

        def task(block: Block) -> np.ndarray:
            within = rows[slice(*np.searchsorted(rows, [block.rows.start, block.rows.stop]))]
            return block.bags.instances[within - block.rows.start] if len(within) else empty

        return self.stack(task)

    def bags_at(self, chosen: np.ndarray, largest: int | None = None) -> Bags:
        """The bags at increasing positions, in memory, each thinned to at most ``largest`` instances."""
        if isinstance(self.source, Bags) and len(chosen) == len(self.sizes) and largest is None:
            return self.source.loaded()
        rows, offsets = thinned_rows(self.offsets[chosen], self.sizes[chosen], largest)
        return Bags.from_instances(self.instances_at(rows), offsets)

    def _on_cluster(
        self, parts: Partitions, task: Callable[..., Terms], per_bag: Sequence[np.ndarray]
    ) -> Terms:
        """A block belongs to the part that it starts in, and borrows its last bags from the next."""
        owners = np.searchsorted(parts.offsets, [run.start for run in self.runs], side="right")
        jobs = []
        for runs in np.split(np.array(self.runs), np.flatnonzero(np.diff(owners)) + 1):
            span = slice(runs[0].start, runs[-1].stop)
            offsets, cut = self.offsets[span.start : span.stop + 1], [values[span] for values in per_bag]
            jobs.append((span, (runs.tolist(), offsets, cut)))
        return parts._reduce(partial(_work_through, task), jobs, _merged)


def thinned_rows(starts: np.ndarray, sizes: np.ndarray, largest: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows left of bags that are thinned evenly to at most ``largest`` instances, and their offsets."""
    kept = sizes if largest is None else np.minimum(sizes, largest)
    offsets, bag = offsets_of(kept), np.repeat(np.arange(len(kept)), kept)
    return starts[bag] + (np.arange(offsets[-1]) - offsets[bag]) * sizes[bag] // kept[bag], offsets


def thinned(bags: Bags, largest: int | None) -> Bags:
    """The bags, each with at most ``largest`` instances."""
    if largest is None or bags.sizes.max() <= largest:
        return bags
    rows, offsets = thinned_rows(bags.offsets[:-1], bags.sizes, largest)
    return Bags.from_instances(bags.instances[rows], offsets)


def _loaded(bags: Bags, run: slice) -> Bags:
    return bags[run].loaded()


def _listed(terms: Terms) -> Terms:
    return Terms(terms.sums, [[rows] for rows in terms.rows])


def _merged(first: Terms, second: Terms) -> Terms:
    return Terms(*([a + b for a, b in zip(*pair, strict=True)] for pair in zip(first, second, strict=True)))


def _joined(terms: Iterable[Terms]) -> Terms:
    return reduce(_merged, terms)


def _work_through(
    task: Callable[..., Terms], pieces: list[Bags], job: tuple[list[slice], np.ndarray, list[np.ndarray]]
) -> Terms:
    """A worker's blocks, whose bags are those of the ``pieces`` in order."""
    (runs, offsets, per_bag), starts = job, offsets_of([len(piece) for piece in pieces])

    def load(span: slice) -> Bags:
        cuts = [
            piece[max(span.start - first, 0) : max(span.stop - first, 0)]
            for piece, first in zip(pieces, starts, strict=False)
        ]
        held = [cut.loaded() for cut in cuts if len(cut)]
        joined = held[0] if len(held) == 1 else Bags([bag for cut in held for bag in cut])
        joined.feature_names = held[0].feature_names
        return joined

    def terms(run: slice) -> Terms:
        span = slice(run.start - runs[0].start, run.stop - runs[0].start)
        block = Block(run, offsets[span.start : span.stop + 1], partial(load, span))
        return _listed(task(block, *(values[span] for values in per_bag)))

    return _joined(map(terms, runs))


def bag_digests(bags: Any) -> np.ndarray:
    """(n_bags,) 64 bits from each bag's features as float32, whatever the order of its instances.

    Model files hold these, so the rule must never change.
    """
    return Blocks(bags).stack(_block_digests)


def _block_digests(block: Block) -> np.ndarray:
    with np.errstate(over="ignore"):
        bits = block.bags.instances.astype(np.float32, copy=False).view(np.uint32)
    factors = np.frombuffer(hashlib.shake_128(b"features").digest(8 * bits.shape[1]), "<u8")
    rows = np.einsum("ij,j->i", bits, factors) + np.uint64(1)
    # Without this scrambling, two bags with the same column sums could share a digest.
    rows = (rows ^ (rows >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.add.reduceat(rows ^ (rows >> np.uint64(29)), block.bags.offsets[:-1])
