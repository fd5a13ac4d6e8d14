"""Which photo each row of a file of tags is about."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from cmiml_numba.data.frames.ids import id_key
from cmiml_numba.data.frames.tag_columns import TagColumns
from cmiml_numba.data.frames.words import readings
from cmiml_numba.photos.reading.tag_sources import text_file_tags
from cmiml_numba.runtime.messages import listed
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.tags import read_tags

# A web or bucket address, or where Label Studio serves a file. It puts a random prefix on uploads.
_ADDRESS = re.compile(r"(?:.*/data/local-files/\?d=|[a-z][a-z0-9]+://|/data/(?=upload/))([^?]+).*", re.DOTALL)
_UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")
_FOLDER_NAME = re.compile("path|folder|^dir")


def photo_tags(
    folder: Path, ids: list[str], tags: Path, settings: TableSettings
) -> tuple[TagColumns, list[int | None]]:
    """The tags, and the position in ``ids`` of each row's photo."""
    index = _PhotoIndex(folder, ids)
    if tags.is_dir() and (beside := text_file_tags(tags, ids, settings.encoding, settings.tag_separator)):
        return beside, index.photo_of_each_row(beside)
    table = read_tags(tags, lambda cell: bool(index.matches(cell)), settings)
    return table, index.photo_of_each_row(_with_folders(table, index))


def _with_folders(table: TagColumns, index: _PhotoIndex) -> TagColumns:
    """Cameras reuse their files' names, so a column with each row's folder is a part of its key."""
    grid = table.grid
    keys = set(table.keys)
    has_namesakes = any(len(index.matches(key)) > 1 for key in keys)
    folders = {part for name in index.ids for part in _normal(f"{index.root}/{name}").split("/")[:-1]}
    for column in (column for column in range(grid.width) if column not in grid.taken):
        cells = [cell.strip() for cell in grid.text(column)]
        paths = [f"{cell}/{key}" if cell else key for cell, key in zip(cells, table.keys, strict=True)]
        names_folders = any(_normal(cell).rpartition("/")[2] in folders for cell in set(cells))
        is_named = _FOLDER_NAME.search(grid.plain_names[column])
        tells_apart = len(set(paths)) > len(keys)
        is_needed = names_folders and (is_named or tells_apart or has_namesakes)
        if is_needed and any(map(index.matches, set(paths) - keys)):
            grid.take([column], "folders", "with the ids, it gives the photos' paths")
            return replace(table, keys=paths)
        if is_named and tells_apart:
            raise grid.error(
                f"{grid.title(column)} tells files of one name apart, but names none of the folders"
            )
    return table


class _PhotoIndex:
    """Photos by the end of their path: as spelt, else in any letter case, else without the suffix."""

    def __init__(self, folder: Path, ids: list[str]) -> None:
        self.ids, self.root = ids, _normal(folder.resolve().name)
        self.by_id = {_normal(name): photo for photo, name in enumerate(ids)}
        self.exact: dict[str, list[int]] = {}
        self.folded: dict[str, list[int]] = {}
        self.stems: dict[str, list[int]] = {}
        for photo, name in enumerate(ids):
            parts = [self.root, *_normal(name).split("/")]
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                self.exact.setdefault(ending, []).append(photo)
                self.folded.setdefault(ending.casefold(), []).append(photo)
                self.stems.setdefault(ending.casefold().rpartition(".")[0], []).append(photo)

    def matches(self, key: str) -> list[int]:
        by_path = next(filter(None, map(self._by_path, readings(key))), None)
        return by_path or self._by_address(key)

    @cached_property
    def _as_uploaded(self) -> dict[str, list[int]]:
        """An upload's name has "_" for spaces, and no brackets or other signs."""
        names: dict[str, list[int]] = {}
        for photo, name in enumerate(self.ids):
            plain = re.sub(r"[^-\w.]", "", _normal(name).rpartition("/")[2].replace(" ", "_"))
            names.setdefault(plain, []).append(photo)
        return names

    def _by_address(self, key: str) -> list[int]:
        """An address's first folders are the server's, so the longest ending that fits decides."""
        if (address := _ADDRESS.fullmatch(key)) is None:
            return []
        parts = _normal(unquote(address[1])).split("/")[-32:]
        for start in range(len(parts)):
            if found := self._by_path("/".join(parts[start:])):
                return found
        upload = _UPLOAD.fullmatch("/".join(parts))
        return self._as_uploaded.get(upload[1], []) if upload else []

    def _by_path(self, key: str) -> list[int]:
        name = _normal(key)
        if name in self.by_id and ("/" in key or "\\" in key):
            return [self.by_id[name]]
        # A longer path, perhaps from another computer, is matched by its part from the folder's name onwards.
        _, through_root, rest = name.rpartition(f"/{self.root}/")
        for ending in [name, f"{self.root}/{rest}"] if through_root else [name]:
            folded = ending.casefold()
            if found := self.exact.get(ending) or self.folded.get(folded) or self.stems.get(folded):
                return found
        return self.stems.get(id_key(name), [])

    def photo_of_each_row(self, table: TagColumns) -> list[int | None]:
        matches = {key: self.matches(key) for key in dict.fromkeys(table.keys)}
        candidates = [matches[key] for key in table.keys]
        addresses: dict[int, str] = {}
        settled = {found[0] for found in candidates if len(found) == 1}
        photos: list[int | None] = []
        for row, (key, found) in enumerate(zip(table.keys, candidates, strict=True)):
            photo = found[0] if found else None
            if len(found) > 1:
                # In a table of relative paths, a bare name is the top folder's photo.
                photo = self.by_id.get(_normal(key))
                if photo is None or not settled.issuperset(set(found) - {photo}):
                    both = listed([self.ids[other] for other in found], 3)
                    raise table.grid.error(f"{key!r} matches {both}; give its path within the folder", row)
            if photo is not None and _ADDRESS.fullmatch(key):
                other = addresses.setdefault(photo, key)
                if other != key:
                    cause = (
                        f"{key!r} and {other!r} both match {self.ids[photo]!r}; give paths within the folder"
                    )
                    raise table.grid.error(cause, row)
            photos.append(photo)
        return photos


def _normal(name: str) -> str:
    # macOS stores accents apart from their letters.
    # A table's cells lose the spaces around them.
    return posixpath.normpath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/"))
