"""Arrays kept on disk under a digest of everything that they were computed from, within a size limit."""

from __future__ import annotations

import hashlib
import math
import os
import re
import stat
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.runtime.storage import cache_folder, replacing

# Raise this whenever the same inputs would give other arrays, as after a change to regions or descriptors.
VERSION = 1
LIMIT_VARIABLE, DEFAULT_LIMIT = "CMIML_CACHE_LIMIT", "10GB"
PATCHES, OBJECTS, REGIONS, BAGS, CODEBOOKS, PASSAGES = SECTIONS = (
    "photos/patches",
    "photos/objects",
    "photos/regions",
    "photos/bags",
    "photos/codebooks",
    "passages",
)
_UNITS = {"kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
# Listing the cache is slow. So it is listed again only after this share of the limit has been written.
_SLACK = 0.1
Arrays = dict[str, np.ndarray]
_ledgers: dict[FeatureCache, _Ledger] = {}


def digest(*parts: Any) -> str:
    """One digest over arrays, by type, shape and values, and over plain values, by their ``repr``."""
    total = hashlib.sha256(str(VERSION).encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(repr((part.dtype.str, part.shape)).encode())
            total.update(part.tobytes())
        else:
            total.update(repr(part).encode() + b"\0")
    return total.hexdigest()[:32]


def cached(folder: Path, key: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays stored under ``key``, or those of ``compute()``, which are then stored if possible."""
    arrays = stored(folder, key)
    if arrays is None:
        arrays = compute()
        store(folder, key, arrays)
    return arrays


def stored(folder: Path, key: str) -> dict[str, np.ndarray] | None:
    """The arrays under ``key``, or None if they are absent or damaged."""
    # Damage shows as any of a dozen errors from zipfile, zlib and NumPy. Each only means a miss.
    with (
        suppress(Exception),
        entry_path(folder, key).open("rb") as file,
        np.load(file, allow_pickle=False) as npz,
    ):
        arrays = dict(npz)
        if sorted(arrays.pop("names")) == sorted(arrays):
            return arrays
    return None


def store(folder: Path, key: str, arrays: dict[str, np.ndarray], *, compress: bool = True) -> None:
    """Keep ``arrays`` under ``key``, if the folder can be written."""
    save: Callable[..., None] = np.savez_compressed if compress else np.savez
    with suppress(OSError), replacing(entry_path(folder, key)) as draft:
        # The zip format's checksums cover the arrays but not the list of them.
        save(draft, names=list(arrays), **arrays)


def entry_path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.npz"


class Entry(NamedTuple):
    used: int  # when, in nanoseconds
    size: int
    path: Path


@dataclass
class _Ledger:
    """What this process knows of one cache. Threads may race on it, which only moves the next listing."""

    since: int = field(default_factory=time.time_ns)
    room: float = 0  # bytes that may be written before the next listing
    holds: list[int] = field(default_factory=list)  # since when each running fit keeps its entries
    has_warned: bool = False


@dataclass(frozen=True)
class FeatureCache:
    """It is passed along to workers, since a worker process may have an older environment."""

    root: Path
    limit: float  # in bytes

    @classmethod
    def of_user(cls) -> FeatureCache:
        return cls(cache_folder().absolute(), _parsed_limit(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT))

    def get(self, section: str, key: str) -> Arrays | None:
        """The arrays under ``key``, or None if they are absent or damaged."""
        arrays = stored(self.root / section, key)
        if arrays is not None:
            self._mark_used(section, key)
        return arrays

    def put(self, section: str, key: str, arrays: Arrays, *, compress: bool = True) -> None:
        """Keep ``arrays`` under ``key``, if the cache can be written."""
        store(self.root / section, key, arrays, compress=compress)
        size, ledger = self._mark_used(section, key), self._ledger()
        ledger.room -= size
        if ledger.room < 0:
            self._trim()

    def cached(
        self, section: str, key: str, compute: Callable[[], Arrays], *, compress: bool = True
    ) -> Arrays:
        """The arrays under ``key``, or those of ``compute()``, which are then kept."""
        arrays = self.get(section, key)
        if arrays is None:
            arrays = compute()
            self.put(section, key, arrays, compress=compress)
        return arrays

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Delete nothing that is used within the block, even past the limit, until it has ended.

        Many passes over more entries than fit would otherwise find none of them, each time.
        """
        ledger, start = self._ledger(), time.time_ns()
        ledger.holds.append(start)
        ledger.has_warned = False
        try:
            yield
        finally:
            ledger.holds.remove(start)
            if ledger.has_warned:
                self._trim()

    def entries(self, section: str) -> list[Entry]:
        """Only files that are named and placed as ours are, with the drafts that a killed run left."""
        found = []
        for path in (self.root / section).glob("[0-9a-f][0-9a-f]/*"):
            shard = path.parent
            for file in path.glob("*") if path.name.startswith(".partial-") else [path]:
                if re.fullmatch(shard.name + r"[0-9a-f]{30}\.npz", file.name):
                    with suppress(OSError):  # Another process may have deleted it.
                        if stat.S_ISREG((state := file.lstat()).st_mode):
                            found.append(Entry(state.st_mtime_ns, state.st_size, file))
        return found

    def clear(self) -> list[Entry]:
        """Delete every entry, and return them."""
        entries = [entry for section in SECTIONS for entry in self.entries(section)]
        for entry in entries:
            entry.path.unlink(missing_ok=True)
        for folder in sorted({entry.path.parent for entry in entries}, reverse=True):
            with suppress(OSError):  # It holds something else.
                folder.rmdir()
        return entries

    def _ledger(self) -> _Ledger:
        return _ledgers.setdefault(self, _Ledger())

    def _mark_used(self, section: str, key: str) -> int:
        """The entry's size. Its time of change stands for that of use, which many disks do not record."""
        self._ledger()  # A run begins with its first use.
        path, now = entry_path(self.root / section, key), time.time_ns()
        with suppress(OSError):
            os.utime(path, ns=(now, now))
            return path.stat().st_size
        return 0

    def _trim(self) -> None:
        ledger = self._ledger()
        ledger.room = _SLACK * self.limit
        if self.limit == math.inf:
            return
        entries = sorted(entry for section in SECTIONS for entry in self.entries(section))
        total, held_since = sum(entry.size for entry in entries), min(ledger.holds, default=math.inf)
        if total <= self.limit:
            ledger.room = min(ledger.room, self.limit - total)
            return
        run_start = held_since if ledger.holds else ledger.since
        needed = sum(entry.size for entry in entries if entry.used >= run_start)
        for entry in entries:
            if total <= (1 - _SLACK) * self.limit or entry.used >= held_since:
                break
            with suppress(OSError):
                entry.path.unlink(missing_ok=True)
            total -= entry.size
        # What could not be freed must not cause a listing for every few entries.
        ledger.room = max(ledger.room, _SLACK * total)
        if needed > (1 - _SLACK) * self.limit and not ledger.has_warned:
            ledger.has_warned = True
            meanwhile = (
                "The cache grows past it until this fit ends. After that, some" if ledger.holds else "Some"
            )
            warnings.warn(
                f"this run's features do not fit the cache's limit of {size_text(self.limit)}. {meanwhile} "
                f"must be computed again whenever they are needed. To keep them, raise {LIMIT_VARIABLE}",
                stacklevel=1,
            )


def size_text(size: float) -> str:
    """Bytes in the largest unit that suits them."""
    unit = max((unit for unit in _UNITS if _UNITS[unit] <= size), key=_UNITS.__getitem__, default="kB")
    return f"{size / _UNITS[unit]:.1f} {unit}"


def _parsed_limit(text: str) -> float:
    if text.strip().lower() == "none":
        return math.inf
    units = {unit.lower(): size for unit, size in _UNITS.items()}
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]b)", text.strip().lower())
    if not found:
        raise ValueError(f"{LIMIT_VARIABLE} must be a size such as 500MB or 20GB, or none, not {text!r}")
    return float(found[1]) * units[found[2]]
