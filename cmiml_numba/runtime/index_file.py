"""The index's file: bytes by key in SQLite, so that a kill or a second writer loses nothing stored."""

import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.storage import cache_folder
from cmiml_numba.runtime.threads import map_on_threads

Result = TypeVar("Result")
NAME = "photos/index.sqlite"
_SECONDS_TO_WAIT = 120  # for another writer
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_STORED_AT_ONCE = 256
# A file could change again within one tick of a coarse clock, and look unchanged.
_SETTLING_NANOSECONDS = 2 * 10**9


class IndexFile:
    """Each call opens the file anew, so threads and forked children may share this object."""

    def __init__(self) -> None:
        self.path = cache_folder().absolute() / NAME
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

    def size(self) -> int:
        return self.path.stat().st_size if self.path.is_file() else 0

    def delete(self) -> None:
        for path in (self.path, self.path.with_name(self.path.name + "-journal")):
            path.unlink(missing_ok=True)

    def _run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """A damaged file is begun again, and one that cannot be written gives way to a temporary one."""
        try:
            return self._transaction(work)
        except (OSError, sqlite3.DatabaseError) as error:
            # The low byte is the kind of error, of which there are many variants.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                self.delete()
            else:
                warnings.warn(
                    f"the index in {self.path.parent} cannot be written ({error}), so the next run must "
                    "look at these photos again; CMIML_CACHE names another folder",
                    stacklevel=1,
                )
                self.full = self.full or self.path
                self.path = Path(_temporary_folder().name, NAME)
        return self._transaction(work)

    def _transaction(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, _SECONDS_TO_WAIT)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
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
    if any(abs(time.time_ns() - own) < _SETTLING_NANOSECONDS for own in times):
        return "", b""
    return digest(kind, path), digest(status.st_size, times, status.st_ino).encode()
