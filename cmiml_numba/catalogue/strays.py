"""Records that lie below a catalogue's root: the journals of release 0.3.0, and the catalogues of subfolders.

The next write moves them into the catalogue. Until then, reading sees them in a copy of it.
"""

import base64
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cmiml_numba.catalogue.entries import DONE, LEFT, PLANNED, Change, Entry, entries_where, record
from cmiml_numba.catalogue.file import FOLDER, NAME, Catalogue

JOURNAL = ".cmiml-journal"


def strays_of(catalogue: Catalogue) -> list[Path]:
    """Each journal's folder, and each other catalogue's file."""
    found, seen = [], set()
    for place, folders, _ in os.walk(catalogue.root, followlinks=True) if catalogue.is_of_folder else ():
        if (real := Path(place).resolve()) in seen:
            folders.clear()
        seen.add(real)
        if JOURNAL in folders:
            found.append(Path(place, JOURNAL))
        if FOLDER in folders and (file := Path(place, FOLDER, NAME)).is_file() and file != catalogue.path:
            found.append(file)
        folders[:] = [name for name in folders if not name.startswith(".")]
    return found


def adopt_strays(catalogue: Catalogue) -> None:
    """Each is deleted only once the catalogue has it, and taking one in twice changes nothing."""
    for stray in strays_of(catalogue):
        _take_in(catalogue, stray)
        with suppress(OSError):
            if stray.name == JOURNAL:
                shutil.rmtree(stray)
            else:
                for file in stray.parent.glob(f"{NAME}*"):
                    file.unlink()
                stray.parent.rmdir()


@contextmanager
def with_strays(catalogue: Catalogue) -> Iterator[Catalogue]:
    """To read from. Nothing in the collection is changed."""
    if not (strays := strays_of(catalogue)):
        yield catalogue
        return
    with TemporaryDirectory() as folder:
        copy = replace(catalogue, path=Path(folder, NAME))
        if catalogue.path.is_file():
            shutil.copyfile(catalogue.path, copy.path)
        for stray in strays:
            _take_in(copy, stray)
        yield copy


def _take_in(catalogue: Catalogue, stray: Path) -> None:
    inner = Catalogue(stray, stray.parent.parent)
    if stray.name == JOURNAL:
        records = sorted([*stray.glob("*.json"), *stray.glob("*.kept")])
        entries = [entry for path in records for entry in _journal_entries(path)]
    else:
        entries = entries_where(inner, "1")
    with catalogue.changing() as database:
        record(catalogue, database, entries)
        database.executemany(
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", inner.rows("SELECT * FROM answers")
        )
        database.executemany("INSERT OR IGNORE INTO vocabulary VALUES (?, ?)", inner.vocabulary().items())


def _journal_entries(path: Path) -> list[Entry]:
    """Of journal format 1: one JSON file a run, in each folder that the run wrote to."""
    folder = path.parent.parent
    state = LEFT if path.suffix == ".kept" else PLANNED if path.with_suffix(".unfinished").exists() else DONE

    def beside(name: str) -> Path:
        if Path(name).name != name:
            raise ValueError(f"{name!r} is not a file's name")
        return folder / name

    def change(path: str, before: str | None, after: str | None) -> Change:
        if not path.lower().endswith(".xmp"):
            raise ValueError(f"{path!r} is no sidecar")
        old, new = (None if text is None else base64.b64decode(text) for text in (before, after))
        return Change(beside(path), old, new)

    def entry(photo: str, changes: list[dict], fingerprint: str, **notes: list[str]) -> Entry:
        before, after = set(notes["before"]), set(notes["after"])
        did = [["guessed" if key in notes["suggested"] else "added", key, photo] for key in after - before]
        did += [["removed", key, photo] for key in before - after]
        # The other entries are those of a script, which decided nothing.
        decided = [*notes["accepted"], *notes["rejected"]] if notes["is_partial"] else []
        seconds = int(path.stem.partition("-")[0]) / 1e9
        answers = [
            [photo, key, key in before, key in notes["accepted"], fingerprint, seconds] for key in decided
        ]
        noted = notes | {"did": sorted(did), "was_written": bool(changes)}
        return Entry(
            beside(photo),
            [change(**fields) for fields in changes],
            fingerprint,
            noted,
            answers,
            path.stem,
            state,
        )

    try:
        content = json.loads(path.read_bytes())
        if content["version"] != 1:
            raise ValueError("it is of an unknown format")
        return [entry(**fields) for fields in content["entries"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: this record of changes to sidecars cannot be read: {error}") from error
