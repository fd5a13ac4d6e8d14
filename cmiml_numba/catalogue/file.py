"""The catalogue's file: where it lies, its tables, and taking turns with other processes."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from cmiml_numba.runtime.messages import OptionError, option

FOLDER, NAME = ".cmiml", "catalogue.sqlite"
VERSION = 1
_SECONDS_TO_WAIT = 120  # for another process
# Paths are relative to the collection's root, and are bytes, since a file's name need not be text.
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS answers (item, label, given, present, fingerprint, time, source, position, layout);
CREATE TABLE IF NOT EXISTS entries (run, item, fingerprint, state, notes, answers, PRIMARY KEY (run, item));
CREATE TABLE IF NOT EXISTS changes (run, item, path, before, after, PRIMARY KEY (run, item, path));
CREATE TABLE IF NOT EXISTS vocabulary (name PRIMARY KEY, description);
CREATE TABLE IF NOT EXISTS kept (name PRIMARY KEY, value);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Catalogue:
    """Each call opens the file anew, so threads may share this object. Only a change creates the file."""

    path: Path
    root: Path  # the folder of the collection
    is_of_folder: bool = True  # and not of one table in it

    @classmethod
    def of(cls, data: Path, named: Path | None = None) -> Self:
        """That of a table, which lies beside it; or the nearest in or above a folder, or else a new one."""
        data = absolute(data)
        is_folder = not data.is_file()
        root = data if is_folder else data.parent
        if named is not None:
            return cls(absolute(named / NAME if named.is_dir() else named), root, is_folder)
        if not is_folder:
            return cls(root / FOLDER / f"{data.name}.sqlite", root, False)
        root = next((folder for folder in (root, *root.parents) if (folder / FOLDER / NAME).is_file()), root)
        return cls(root / FOLDER / NAME, root)

    @classmethod
    def by_folder(cls, folders: Iterable[Path]) -> dict[Path, Self]:
        """Those that have none share a new one in the folder above them, unless that holds everything."""
        found = {folder: cls.of(folder) for folder in set(folders)}
        homeless = {
            folder: catalogue.root for folder, catalogue in found.items() if not catalogue.path.is_file()
        }
        if len({root.anchor for root in homeless.values()}) == 1:
            top = Path(os.path.commonpath(list(homeless.values())))
            if not Path.home().is_relative_to(top) and os.access(top, os.W_OK):
                found |= dict.fromkeys(homeless, cls.of(top))
        return found

    def rows(self, query: str, arguments: Sequence[Any] = ()) -> list[Any]:
        if not self.path.is_file():
            return []
        with self._connected() as database:
            return database.execute(query, arguments).fetchall() if self._version(database) else []

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """The block's changes are all on the disk at its end, or after an error or a kill none is."""
        self._make_folder()
        with self._connected() as database:
            if not self._version(database):
                database.executescript(_TABLES)
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    @contextmanager
    def turn(self, job: str) -> Iterator[None]:
        """Wait until no other process does this job. The system frees the lock of one that dies."""
        self._make_folder()
        with FileLock(f"{self.path}.{job}.lock"):
            yield

    def get(self, name: str, default: Any = None) -> Any:
        """What :meth:`keep` was given."""
        for (value,) in self.rows("SELECT value FROM kept WHERE name = ?", [name]):
            return value if isinstance(value, bytes) else json.loads(value)
        return default

    def keep(self, **values: Any) -> None:
        """Store bytes, or anything that JSON can hold."""
        rows = [
            (name, value if isinstance(value, bytes) else json.dumps(value)) for name, value in values.items()
        ]
        with self.changing() as database:
            database.executemany("REPLACE INTO kept VALUES (?, ?)", rows)

    def vocabulary(self) -> dict[str, str]:
        """The tags that were begun from their names, each with its description, which may be empty."""
        return dict(self.rows("SELECT * FROM vocabulary ORDER BY rowid"))

    def add_words(self, words: dict[str, str]) -> None:
        with self.changing() as database:
            database.executemany("REPLACE INTO vocabulary VALUES (?, ?)", words.items())

    def _make_folder(self) -> None:
        try:
            self.path.parent.mkdir(exist_ok=True)
            if not os.access(self.path.parent, os.W_OK):
                raise PermissionError(0, "it is read-only")
        except OSError as error:
            raise self._unusable(error.strerror) from error

    def _version(self, database: sqlite3.Connection) -> int:
        """0 for a file that has no tables yet."""
        [(version,)] = database.execute("PRAGMA user_version")
        if version > VERSION:
            raise ValueError(f"a later release wrote the catalogue {self.path}: upgrade cmiml_numba")
        return version

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, _SECONDS_TO_WAIT, isolation_level=None)) as database:
                yield database
        except sqlite3.OperationalError as error:
            raise self._unusable(error) from error
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"the catalogue {self.path} is damaged ({error}). Restore it from a backup, or move it "
                "away: that loses the undo and the answers that are not written yet, but no tag"
            ) from error

    def _unusable(self, cause: object) -> OptionError:
        return OptionError(
            f"the catalogue {self.path} cannot be written ({cause}); name another place for it with "
            + option("catalogue")
        )


def absolute(path: Path) -> Path:
    """With its links as they are, so that a linked folder belongs to the collection that links it."""
    return Path(os.path.abspath(path))  # noqa: PTH100
