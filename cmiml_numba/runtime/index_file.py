"""The index's file: bytes by key in SQLite, so that a kill or a second writer loses nothing stored."""

import sqlite3
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from cmiml_numba.runtime.storage import cache_folder

Result = TypeVar("Result")
NAME = "photos/index.sqlite"
_SECONDS_TO_WAIT = 120  # for another writer
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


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
            if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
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
