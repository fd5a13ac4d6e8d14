"""Where the package keeps files, and how it writes them: each one whole, and a command's as one set."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

_PREFIX = ".partial-"


def cache_folder() -> Path:
    """The user's cache for downloads and computed features: ``$CMIML_CACHE``, or the system's place."""
    import pooch

    return Path(os.environ.get("CMIML_CACHE") or pooch.os_cache("cmiml_numba")).expanduser()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write a file that takes ``path``'s name only once the block has ended without error.

    An earlier file's permissions are kept, and a pipe or device is written through. An output that has been
    given to :func:`claim` waits for the rest of its set.
    """
    with ExitStack() as stack:
        outputs = _set_of(Path(path)) or stack.enter_context(_OutputSet())
        target = _target(Path(path))
        with naming(path), draft_folder(outputs.staging(target)) as folder:
            draft = Path(folder, target.name)
            yield draft
            outputs.add(target, draft)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is gone after the block."""
    folder = _new_folder(parent)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _new_folder(parent: Path) -> Path:
    folder = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    # On Windows, a file that is made in a private folder stays private when it is moved out.
    folder.mkdir(0o777 if os.name == "nt" else 0o700)
    return folder


@contextmanager
def publishing() -> Iterator[None]:
    """Hold back the outputs claimed within the block. They all appear at its end, or after an error none."""
    global _current
    before, _current = _current, _OutputSet()
    try:
        with _current:
            yield
    finally:
        _current = before


def discard_drafts() -> None:
    """Delete what :func:`publishing` holds back, for a process that is about to end without unwinding."""
    if _current is not None:
        _current.discard()


def claim(path: Path) -> None:
    """Make a file, or all that is written below a folder, part of the set that is being published."""
    if _current is not None:
        _current.claimed |= {path.absolute(), path.resolve()}


def remove(path: Path) -> None:
    """Delete an earlier run's file, if there is one, when its set is published."""
    if outputs := _set_of(path):
        outputs.add(path.absolute(), None)
    else:
        path.unlink(missing_ok=True)


def latest(path: Path) -> Path:
    """Where to read what has just been written to ``path``, which may not be published yet."""
    return (_current and _current.drafts.get(_target(path))) or path


def is_there(path: Path) -> bool:
    """Whether a file or folder exists, or will once the outputs are published."""
    drafts = _current.drafts if _current else ()
    return path.exists() or any(target.is_relative_to(path.resolve()) for target in drafts)


def when_published(action: Callable[[], object]) -> None:
    """Do something, such as saying that a file is there, once the outputs have their names."""
    if _current is None:
        action()
    else:
        _current.afterwards.append(action)


def check_writable(path: Path) -> None:
    """Raise now the OSError that writing this file, or into this folder, would raise later."""
    target = _target(path)
    if _is_stream(target):
        return  # Opening a pipe would wait for its reader, and closing it would end the reader's input.
    with naming(path):
        if target.is_file():
            # Windows refuses this while a spreadsheet program has the file open.
            target.open("r+b").close()
        nearest = target if target.is_dir() else _nearest_existing(target)
        with tempfile.TemporaryDirectory(dir=nearest, prefix=_PREFIX) as folder:
            Path(folder, target.relative_to(nearest)).mkdir(parents=True, exist_ok=True)


def check_place(path: Path) -> None:
    """Refuse, in a user's words, a file or folder that cannot be written."""
    try:
        check_writable(path)
    except OSError as error:
        advice = "; close it if another program has it open" * path.is_file()
        raise ValueError(f"{path} cannot be written: {error.strerror}{advice}") from error


class _OutputSet:
    """Finished drafts, each on its target's file system, and so only a renaming away from it."""

    def __init__(self) -> None:
        self.claimed: set[Path] = set()
        self.drafts: dict[Path, Path | None] = {}  # by target; None removes it
        self.afterwards: list[Callable[[], object]] = []
        self._stagings: dict[Path | None, Path] = {}
        self._numbers, self._lock = count(), threading.Lock()

    def __enter__(self) -> _OutputSet:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            if kind is None:
                self._publish()
        finally:
            self.discard()

    def discard(self) -> None:
        for folder in list(self._stagings.values()):
            shutil.rmtree(folder, ignore_errors=True)

    def staging(self, target: Path) -> Path:
        """A hidden, private folder for the target's draft."""
        place = None if _is_stream(target) else _nearest_existing(target)
        with self._lock:
            if place not in self._stagings:
                self._stagings[place] = _new_folder(place or Path(tempfile.gettempdir()))
            return self._stagings[place]

    def add(self, target: Path, draft: Path | None) -> None:
        if draft and target.is_file():
            copy_permissions(target, draft)
        self.drafts[target] = draft and draft.replace(self._unused_name(target))

    def _unused_name(self, target: Path) -> Path:
        # Without a suffix, so that no search of the output folder takes it for a result.
        return self.staging(target) / str(next(self._numbers))

    def _spare(self, target: Path) -> Path:
        """A second name for the old file. It keeps its own until it is replaced, so it is never absent."""
        spare = self._unused_name(target)
        try:
            os.link(target, spare, follow_symlinks=False)
        except (OSError, NotImplementedError):  # FAT and many file servers have no links.
            shutil.copy2(target, spare, follow_symlinks=False)
        return spare

    def _publish(self) -> None:
        streams = {target: draft for target, draft in self.drafts.items() if draft and _is_stream(target)}
        files = {target: draft for target, draft in self.drafts.items() if target not in streams}
        with uninterrupted(len(files) > 1), ExitStack() as undo:
            for target, draft in files.items():
                with naming(target):
                    existed = target.is_file() or target.is_symlink()
                    # A lone file needs no way back.
                    spare = self._spare(target) if existed and len(files) > 1 else None
                    if draft:
                        target.parent.mkdir(parents=True, exist_ok=True)
                        draft.replace(target)
                    elif existed:
                        target.unlink()
                    if spare:
                        undo.callback(spare.replace, target)
                    elif draft and not existed:
                        undo.callback(target.unlink)
            undo.pop_all()
        for target, draft in streams.items():
            with naming(target), draft.open("rb") as source, target.open("wb") as stream:
                shutil.copyfileobj(source, stream)
        for action in self.afterwards:
            action()


# Not a context variable, since a command's threads write its outputs too.
_current: _OutputSet | None = None


def _set_of(path: Path) -> _OutputSet | None:
    path = path.absolute()
    return _current if _current and not _current.claimed.isdisjoint([path, *path.parents]) else None


def _target(path: Path) -> Path:
    # /dev/stdout leads to a pipe that has no path.
    return path.absolute() if _is_stream(path) else path.resolve()


def _is_stream(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())


def _nearest_existing(path: Path) -> Path:
    return next((folder for folder in path.parents if folder.exists()), path.parent)


def copy_permissions(old: Path, new: Path) -> None:
    state = old.stat()
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner in (-1, state.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, owner, state.st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the output in an error that names no file, as a full disk's does, or only a draft."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PREFIX in f"{error.filename}{error.filename2}"):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextmanager
def uninterrupted(is_needed: bool) -> Iterator[None]:
    """Put Ctrl-C and a request to terminate off until the block has ended."""
    received: list[int] = []
    try:
        with ExitStack() as stack:
            if is_needed and threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    before = signal.signal(number, lambda number, _: received.append(number))
                    stack.callback(signal.signal, number, before or signal.SIG_DFL)
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
