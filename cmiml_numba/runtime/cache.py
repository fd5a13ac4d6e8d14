"""What is kept on disk so that it is computed once, under a digest of all that it was computed from.

Two SQLite files hold it, so a kill or a second writer loses nothing. The index has what is small and slow to
compute for each photo, and no limit. The features' cache has larger arrays, within a limit.
"""

from __future__ import annotations

import hashlib
import io
import math
import os
import re
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import cache_folder, replacing
from cmiml_numba.runtime.threads import map_on_threads

Arrays = dict[str, np.ndarray]
Result = TypeVar("Result")
# Raise this whenever the same inputs would give other arrays, as after a change to regions or descriptors.
VERSION = 1
LIMIT_VARIABLE, DEFAULT_LIMIT = "CMIML_CACHE_LIMIT", "10GB"
_UNITS = {"kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_INDEX_TABLE = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
# These are written one at a time and can be computed again, so no write waits for the disk.
_FEATURES_TABLE = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, used INTEGER, arrays BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""
_SECONDS_TO_WAIT = 120  # for another writer
_STORED_AT_ONCE = 256
# A file could change again within one tick of a coarse clock, and look unchanged.
_SETTLING_NANOSECONDS = 2 * 10**9
_RUN_START = time.time_ns()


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


@dataclass(frozen=True)
class FeatureCache:
    """Arrays by key. Past the limit, the least recently used go. One that cannot be written only costs time.

    It is passed along to workers, since a worker process may have an older environment.
    """

    path: Path
    limit: float  # in bytes

    @classmethod
    def of_user(cls) -> FeatureCache:
        limit = _parsed_limit(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT)
        return cls(cache_folder().absolute() / "features.sqlite", limit)

    def get(self, key: str) -> Arrays | None:
        """The arrays under ``key``, or None if they are absent or damaged."""
        row = None
        with suppress(OSError, sqlite3.DatabaseError), _opened(self.path, _FEATURES_TABLE) as database:
            if row := database.execute("SELECT arrays FROM features WHERE key = ?", [key]).fetchone():
                database.execute("UPDATE features SET used = ? WHERE key = ?", [time.time_ns(), key])
        return row and _unpacked(row[0])

    def put(self, key: str, arrays: Arrays, *, compress: bool = True) -> None:
        content, last_evicted = _packed(arrays, compress), 0
        oldest = "SELECT key, used FROM features ORDER BY used LIMIT 1"
        with suppress(OSError, sqlite3.DatabaseError), _opened(self.path, _FEATURES_TABLE) as database:
            database.execute("REPLACE INTO features VALUES (?, ?, ?)", [key, time.time_ns(), content])
            while _bytes_in_use(database) > self.limit and (row := database.execute(oldest).fetchone()):
                database.execute("DELETE FROM features WHERE key = ?", row[:1])
                last_evicted = row[1]
        if last_evicted >= _RUN_START:
            _warn_once_of_limit(self)

    def cached(self, key: str, compute: Callable[[], Arrays], *, compress: bool = True) -> Arrays:
        """The arrays under ``key``, or those of ``compute()``, which are then kept."""
        arrays = self.get(key)
        if arrays is None:
            arrays = compute()
            self.put(key, arrays, compress=compress)
        return arrays


@cache
def _warn_once_of_limit(features: FeatureCache) -> None:
    warnings.warn(
        f"this run's features do not fit the cache's limit of {size_text(features.limit)}. Some must be "
        f"computed again whenever they are needed. To keep them, raise {LIMIT_VARIABLE}",
        stacklevel=1,
    )


def cached(folder: Path, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """As :meth:`FeatureCache.cached`, with a file for each key, which suits a folder that machines share."""
    path = folder / key[:2] / f"{key}.npz"
    with suppress(OSError):
        if (arrays := _unpacked(path.read_bytes())) is not None:
            return arrays
    arrays = compute()
    with suppress(OSError), replacing(path) as draft:
        draft.write_bytes(_packed(arrays, compress=True))
    return arrays


def _packed(arrays: Arrays, compress: bool) -> bytes:
    save: Callable[..., None] = np.savez_compressed if compress else np.savez
    # The zip format's checksums cover the arrays but not the list of them.
    save(file := io.BytesIO(), names=list(arrays), **arrays)
    return file.getvalue()


def _unpacked(content: bytes) -> Arrays | None:
    # Damage shows as any of a dozen errors from zipfile, zlib and NumPy. Each only means a miss.
    with suppress(Exception), np.load(io.BytesIO(content), allow_pickle=False) as npz:
        arrays = dict(npz)
        if sorted(arrays.pop("names")) == sorted(arrays):
            return arrays
    return None


class IndexFile:
    """Bytes by key. Each call opens the file anew, so threads and forked children may share this object."""

    def __init__(self) -> None:
        self.path = cache_folder().absolute() / "photos" / "index.sqlite"
        self.full: Path | None = None  # the file that could not be written, which is still read

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        """The value under each key, or None."""
        return self._look_up("value", keys)

    def has(self, keys: Sequence[str]) -> list[bool]:
        return [found is not None for found in self._look_up("1", keys)]

    def _look_up(self, column: str, keys: Sequence[str]) -> list[Any]:
        def work(database: sqlite3.Connection) -> list[Any]:
            query = f"SELECT (SELECT {column} FROM entries WHERE key = ?)"
            return [database.execute(query, [key]).fetchone()[0] for key in keys]

        found = self._run(work)
        if self.full is not None and None in found:
            with (
                suppress(sqlite3.DatabaseError),
                closing(sqlite3.connect(f"{self.full.as_uri()}?mode=ro", uri=True)) as database,
            ):
                return [old if new is None else new for new, old in zip(found, work(database), strict=True)]
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        """Store them all, or none."""
        if values:
            self._run(
                lambda database: database.executemany("REPLACE INTO entries VALUES (?, ?)", values.items())
            )

    def _run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """A damaged file is begun again, and one that cannot be written gives way to a temporary one."""
        try:
            with _opened(self.path, _INDEX_TABLE) as database:
                return work(database)
        except (OSError, sqlite3.DatabaseError) as error:
            if not _is_damage(error):
                warnings.warn(
                    f"the index in {self.path.parent} cannot be written ({error}), so the next run must "
                    "look at these photos again; CMIML_CACHE names another folder",
                    stacklevel=1,
                )
                self.full = self.full or self.path
                self.path = Path(_temporary_folder().name, self.path.name)
        with _opened(self.path, _INDEX_TABLE) as database:
            return work(database)


@cache
def _temporary_folder() -> TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return TemporaryDirectory(prefix="cmiml-index-")


def remembered(
    kind: Any, sources: Sequence[Any], compute: Callable[[int], Any], n_jobs: int | None, verbose: int = 0
) -> list[Any]:
    """``compute`` of each position. If that gives bytes, they are kept until the source, a file, changes."""
    index = IndexFile()
    keys, states = (
        zip(*(_file_state(kind, source) for source in sources), strict=True) if sources else ((), ())
    )
    stored = index.get(keys) if any(keys) else [None] * len(sources)
    results: list[Any] = [
        entry.removeprefix(state) if entry and entry.startswith(state) else None
        for entry, state in zip(stored, states, strict=True)
    ]
    absent = [position for position, result in enumerate(results) if result is None]
    computed = map_on_threads(compute, absent, n_jobs)
    shown = progress(computed, "checking", verbose * bool(absent), total=len(absent), unit="photo")
    waiting = {}
    for position, result in zip(absent, shown, strict=True):
        results[position] = result
        if keys[position] and isinstance(result, bytes):
            waiting[keys[position]] = states[position] + result
        if len(waiting) == _STORED_AT_ONCE:
            index.put(waiting)
            waiting = {}
    index.put(waiting)
    return results


def _file_state(kind: Any, source: Any) -> tuple[str, bytes]:
    """Digests of a file's path, and of all that changes with its content; empty if it is not to be kept."""
    try:
        # A Path for each of 100,000 photos is slow.
        path = os.path.abspath(source)  # noqa: PTH100
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError, TypeError):
        return "", b""
    # On Windows the second is the time of creation.
    times = status.st_mtime_ns, status.st_ctime_ns
    if any(abs(time.time_ns() - moment) < _SETTLING_NANOSECONDS for moment in times):
        return "", b""
    return digest(kind, path), digest(status.st_size, times, status.st_ino).encode()


@contextmanager
def _opened(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction. A file that proves damaged is deleted, so that the next one begins it again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, _SECONDS_TO_WAIT)) as database, database:
            if not _pragma(database, "page_count"):
                database.execute("PRAGMA auto_vacuum = FULL")  # The file shrinks as entries go.
            database.executescript(schema)
            yield database
    except sqlite3.DatabaseError as error:
        if _is_damage(error):
            delete_database(path)
        raise


def delete_database(path: Path) -> None:
    for file in (path, path.with_name(path.name + "-journal")):
        file.unlink(missing_ok=True)


def _is_damage(error: Exception) -> bool:
    # The low byte is the kind of error, of which there are many variants.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _bytes_in_use(database: sqlite3.Connection) -> int:
    n_pages = _pragma(database, "page_count") - _pragma(database, "freelist_count")
    return n_pages * _pragma(database, "page_size")


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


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
