"""Finding a data set's files on disk, and downloading those that are absent."""

import hashlib
import os
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import pooch

from cmiml_numba.runtime.progress import announce, is_quiet
from cmiml_numba.runtime.storage import cache_folder, replacing

# Seconds to connect, and to wait for more data.
TIMEOUT = (5, 60)
# Seconds before each further attempt at a download.
PAUSES = (0.5, 2.0)
Contents = Iterable[tuple[str, bytes]]  # each file's path within a data set, and its bytes
Selection = Callable[[Iterable[str]], Mapping[str, str]]  # of an archive's names, by that path


class DataUnavailableError(OSError):
    """A data set's file is absent or is not the expected one. The message says what to do.

    Examples
    --------
    >>> import data_loaders
    >>> try:
    ...     data_loaders.load("iaps")  # given out on request only
    ... except data_loaders.DataUnavailableError as error:
    ...     print(str(error).split(". ")[0])
    IAPS cannot be downloaded
    """


def data_folder(data_home: str | os.PathLike[str] | None = None) -> Path:
    """Absolute, since a worker process may have another working folder."""
    return Path(data_home or os.environ.get("CMIML_DATA") or cache_folder() / "data").expanduser().absolute()


@dataclass(frozen=True)
class Source:
    """One file of a data set."""

    path: str  # below the data folder
    url: str
    sha256: str
    credit: str
    digest: Callable[[Path], str] = lambda path: pooch.file_hash(str(path))

    def find(self, home: Path) -> Path:
        """Where the file is, or would be downloaded to: in ``home``, unless that is read-only."""
        wanted = (home / self.path).absolute()
        nearest = next(folder for folder in wanted.parents if folder.exists())
        return (
            wanted if wanted.exists() or os.access(nearest, os.W_OK) else cache_folder() / "data" / self.path
        )

    def fetch(self, home: Path) -> Path:
        """The checked file, downloaded if absent. A user's own copy is never replaced."""
        path = self.find(home)
        if path.exists():
            self.check(path)
        else:
            self.download(path)
        return path

    def unpacked(self, home: Path, contents: Callable[[Path], Contents]) -> Path:
        """A folder in the cache with the archive's ``contents``. The archive is checked once, for that."""
        folder = cache_folder() / "unpacked" / self.sha256[:16]
        if not (self.find(home).exists() and folder.exists()):
            archive = self.fetch(home)
            if not folder.exists():
                unpack(contents(archive), folder)
        return folder

    def check(self, path: Path) -> None:
        if self.digest(path) != self.sha256:
            raise DataUnavailableError(
                f"{path} is damaged or is another file: its checksum differs. "
                f"Remove it to download it again, or replace it with {self.url}"
            )

    def download(self, path: Path) -> None:
        announce(f"Downloading {self.url}\n{self.credit}")
        advice = f"Get {self.url} and save it as {path}"
        new_folders = [folder for folder in path.parents if not folder.exists()]
        try:
            with replacing(path) as draft:
                _get_with_retries(self.url, draft)
                if self.digest(draft) != self.sha256:
                    raise DataUnavailableError(
                        f"the download of {path.name} has the wrong checksum. {advice}"
                    )
        except DataUnavailableError:
            raise
        except OSError as error:
            raise DataUnavailableError(
                f"{path.name} is absent and could not be downloaded ({_cause(error)}). {advice}"
            ) from error
        finally:
            for folder in new_folders:
                if folder.is_dir() and not any(folder.iterdir()):
                    folder.rmdir()


def _get_with_retries(url: str, path: Path) -> None:
    for pause in PAUSES:
        try:
            return _get(url, path)
        except OSError as error:
            if not _may_pass(error):
                raise
            announce(f"The download failed ({_cause(error)}); trying again")
            time.sleep(pause)
    return _get(url, path)


def _get(url: str, path: Path) -> None:
    # pooch leaves the connection open when a download fails.
    responses: list[Any] = []
    hooks = {"response": lambda response, **_: responses.append(response)}
    show_bar = not is_quiet() and sys.stderr.isatty()
    try:
        pooch.HTTPDownloader(show_bar, 1 << 16, timeout=TIMEOUT, hooks=hooks)(url, str(path), None)
    finally:
        for response in responses:
            response.close()


def _may_pass(error: OSError) -> bool:
    """Whether the connection failed or the server was busy. The network's errors have a ``response``."""
    if not hasattr(error, "response"):
        return False
    return error.response is None or error.response.status_code in (408, 429, 500, 502, 503, 504)


def _cause(error: OSError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code} {response.reason or ''}".strip()
    if isinstance(error.errno, int):
        return os.strerror(error.errno)
    return type(error).__name__.replace("ChunkedEncodingError", "the connection was cut")


def all_found(*sources: Source) -> Callable[[Path], bool]:
    """A test of a data folder: whether none of these files would need downloading."""
    return lambda home: all(source.find(home).exists() for source in sources)


def files_in(names: Iterable[str], folders: Collection[str], suffix: str) -> dict[str, str]:
    """The visible files of these folders, from a short name such as ``Images/1.bmp`` to the full name."""
    paths = {name: PurePath(name) for name in names}
    return {
        f"{path.parent.name}/{path.name}": name
        for name, path in paths.items()
        if path.parent.name in folders and path.suffix == suffix and path.name[0] != "."
    }


def zip_contents(path: Path, select: Selection) -> Contents:
    """The files that ``select`` picks, sorted by their short names."""
    with zipfile.ZipFile(path) as archive:
        for short, name in sorted(select(archive.namelist()).items()):
            yield short, archive.read(name)


def folder_contents(paths: Iterable[Path], select: Selection) -> Contents:
    """As :func:`zip_contents`, for files that are unpacked."""
    return ((short, Path(name).read_bytes()) for short, name in sorted(select(map(str, paths)).items()))


def unpack(contents: Contents, folder: Path) -> None:
    with replacing(folder) as draft:
        for short, content in contents:
            (draft / short).parent.mkdir(parents=True, exist_ok=True)
            (draft / short).write_bytes(content)


def contents_digest(contents: Contents) -> str:
    """One digest over files' short names and bytes, however they were packed."""
    digest = hashlib.sha256()
    try:
        for short, content in contents:
            digest.update(short.encode() + b"\0" + hashlib.sha256(content).digest())
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return "not a zip file"
    return digest.hexdigest()
