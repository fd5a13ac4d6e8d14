"""Which pretrained model a name or folder stands for, exactly. This does not import torch."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.extras import check_deep, needing

_COMMIT, _FILES = "commit:", "files:"
_WITH_LATER_FILES = "+"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class Role:
    """What a model is used as."""

    name: str  # such as "backbone"
    purpose: str  # what needs the extra
    files: tuple[str, ...]  # patterns of those in a folder that decide its output
    advice: str  # for when it cannot be loaded
    # Files that also decide it, but that models fitted by release 0.2.0 did not read, and must not.
    later_files: tuple[str, ...] = ()

    def failure(self, source: str, cause: object) -> OSError:
        return OSError(f"the {self.name} {source} could not be loaded ({first_line(cause)}). {self.advice}")


@dataclass(frozen=True)
class ModelSource:
    role: Role
    location: str  # a name on the Hub, or a folder's absolute path
    version: str  # the Hub's commit, or a digest of the folder's files

    @property
    def commit(self) -> str | None:
        """None for a folder."""
        return self.version.removeprefix(_COMMIT) if self.version.startswith(_COMMIT) else None

    @property
    def reads_later_files(self) -> bool:
        return _WITH_LATER_FILES in self.version

    def check_unchanged(self) -> None:
        find_model(self.role, self.location, self.version)


def find_model(role: Role, source: str, version: str | None = None) -> ModelSource:
    """The model of that name or folder as it is now, or at the ``version`` that a fit recorded."""
    if version is not None and version.startswith(_COMMIT):
        return ModelSource(role, source, version)
    folder = Path(os.path.expanduser(source))  # noqa: PTH111  Path's own raises for an unknown user.
    if folder.is_dir():
        found = _FILES + _folder_digest(folder, role.files)
        if any((folder / name).exists() for name in role.later_files) and version != found:
            found += _WITH_LATER_FILES + _folder_digest(folder, role.later_files)
        if version not in (None, found):
            raise ValueError(
                f"the {role.name} in {source} has changed since this model was fitted, so the answers "
                "would be wrong: restore its files, or fit the model again"
            )
        return ModelSource(role, str(folder.absolute()), found)
    if version is not None or not _HUB_NAME.fullmatch(source):
        raise role.failure(source, f"the folder is missing: there is no {folder.absolute()}")
    return ModelSource(role, source, _COMMIT + hub_commit(role, source))


def is_folder_version(version: str | None) -> bool:
    return version is not None and version.startswith(_FILES)


def hub_commit(role: Role, name: str) -> str:
    """That of the copy on this machine. The Hub is asked only if there is none."""
    with needing("deep", role.purpose):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    try:
        config = try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            check_deep(role.purpose)
            config = hf_hub_download(name, "config.json")
    except ImportError:
        raise
    except Exception as error:  # The Hub's client and its HTTP library share no base class.
        cause = f"the folder is missing, or if that is a name on the Hub: {first_line(error)}"
        raise role.failure(name, cause) from error
    return Path(config).parent.name


def first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0].rstrip(".")


def _folder_digest(folder: Path, patterns: tuple[str, ...]) -> str:
    files = sorted({path for pattern in patterns for path in folder.glob(pattern) if path.name[0] != "."})
    states = [
        (path.resolve(), path.stat().st_size, path.stat().st_ctime_ns, path.stat().st_mtime_ns)
        for path in files
    ]
    return digest([path.name for path in files], [_file_digest(*state) for state in states])


@lru_cache(maxsize=64)
def _file_digest(path: Path, *state: int) -> str:
    """``state`` makes an edited file be read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
