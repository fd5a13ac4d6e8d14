"""Photos with their tags: as they are read, as users list them, and with true marks for scoring."""

from __future__ import annotations

import io
import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.collection import UNREADABLE, Collection, fingerprint_of, misplaced_row
from cmiml_numba.data.labels import is_frame, row_names
from cmiml_numba.data.near_duplicates import content_digests
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.photos.pixels.files import PHOTO_SUFFIXES, RAW_SUFFIXES, open_image, raw_preview
from cmiml_numba.runtime.cache import remembered
from cmiml_numba.runtime.messages import Text

_JPEG, _SCAN = b"\xff\xd8", b"\xff\xda"


@dataclass(frozen=True, eq=False, repr=False)
class Photos(Collection):
    """Photos and their tags, sorted by ``bag_ids``, as :func:`read_photos` returns them.

    Parameters
    ----------
    paths : list of n_photos Path
        The photos' files.
    tags : TagTable
        Its cells, names and ids are also ``labels``, ``label_names`` and ``bag_ids``. An id is the photo's
        path within the folder, with forward slashes.
    untagged : list of str
        The ids of photos without tags, whether they were kept or left out.
    missing : list of str
        The names in the tag table that match no photo.
    dropped_tags : list of str
        The tags that fewer than ``min_count`` photos have.
    path_of_row : dict of int to Path
        The photo that each row of the tag table names.
    groups : list of n_photos str, optional
        Each photo's group.
    name : str
        What reports call the photos.
    tag_source : str
        "keywords", "subfolders", or the name of a file of tags.
    why_untagged : str, optional
        Why no tags were read.
    columns : dict of str to list of n_photos str
        The columns of the table that were used for nothing, by title.
    roles : dict of str to (str, str)
        By title, what each column was taken for, and why.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import cmiml_numba as cm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for tag in ("cat", "dog"):
    ...         Path(folder, tag).mkdir()
    ...         Image.new("RGB", (8, 8)).save(Path(folder, tag, "1.png"))
    ...     photos = cm.read_photos(folder)
    >>> photos.label_frame
               cat  dog
    cat/1.png    1    0
    dog/1.png    0    1
    """

    paths: list[Path]
    tags: TagTable
    untagged: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    dropped_tags: list[str] = field(default_factory=list)
    path_of_row: dict[int, Path] = field(default_factory=dict)
    groups: list[str] | None = None
    name: str = "photos"
    tag_source: str = ""
    why_untagged: Text | None = None
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    roles: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    medium = "photos"

    def subset(self, key: Any) -> Photos:
        """Take some of the photos.

        Parameters
        ----------
        key : slice, mask of shape (n_photos,), or list of int
            The photos, in the order wanted.

        Returns
        -------
        Photos
            Those photos, with their tags, ids and groups.
        """
        rows = np.arange(len(self))[key]
        paths = [self.paths[row] for row in rows]
        groups, columns = self._groups_at(rows), self._columns_at(rows)
        return replace(self, paths=paths, tags=self.tags.subset(rows), groups=groups, columns=columns)

    def _fingerprint(self, position: int) -> str:
        return photo_fingerprint(self.paths[position])

    def _fingerprints(self, positions: Sequence[int]) -> list[str]:
        return photo_fingerprints([self.paths[position] for position in positions])

    def __repr__(self) -> str:
        return f"Photos({len(self)} photos, {len(self.label_names)} labels)"


def photo_fingerprints(paths: Sequence[Path]) -> list[str]:
    """A file is read only if it has changed since the last time."""
    found = remembered("fingerprint", paths, lambda position: _readable_fingerprint(paths[position]), None)
    return [content.decode() if content else UNREADABLE for content in found]


def photo_digests(photos: Sequence[Any]) -> np.ndarray:
    """(n_photos,) what a model keeps of its training photos, which are paths or pixels."""
    if all(isinstance(photo, str | os.PathLike) for photo in photos):
        return content_digests(photo_fingerprints(list(map(Path, photos))))
    return content_digests(fingerprint_of(np.asarray(photo).tobytes()) for photo in photos)


def _readable_fingerprint(path: Path) -> bytes | None:
    with suppress(OSError):
        return photo_fingerprint(path).encode()
    return None


def photo_fingerprint(path: Path) -> str:
    """Of the picture alone, so that an edit of its keywords does not change it."""
    content = path.read_bytes()
    if path.suffix.lower() in RAW_SUFFIXES:
        with suppress(ValueError):
            content = raw_preview(content, path.name, takes_any=True)
    if content.startswith(_JPEG):
        last_scan = fingerprint_of(content[max(content.rfind(_SCAN), 0) :])
        main = _main_scans(content)
        # A phone appends a matte or a depth map, which many photos may have in common.
        return (
            last_scan
            if content.count(_SCAN, main.stop) == 0
            else f"{last_scan}-{fingerprint_of(content[main])}"
        )
    # Pillow's decoders share no base class for a damaged file, which is known by its bytes.
    with suppress(Exception), open_image(io.BytesIO(content)) as image:
        return fingerprint_of(image.tobytes())
    return fingerprint_of(content)


def _main_scans(jpeg: bytes) -> slice:
    """Where the first picture's coded pixels lie. A thumbnail within a segment before them is passed over."""
    start = len(_JPEG)
    while start < len(jpeg) and not jpeg.startswith(_SCAN, start):
        start += 2 + int.from_bytes(jpeg[start + 2 : start + 4])
    end = jpeg.find(b"\xff\xd9", start)
    return slice(start, len(jpeg) if end < 0 else end)


def check_photo_rows(photos: Sequence[Any], Y: Any, *, allow_others: bool = True) -> None:
    """Refuse a frame in which one photo's row has the path, or the end of the path, of another.

    With ``allow_others``, a row may name a photo that is not among these, such as a crop's original.
    """
    rows = row_names(Y)
    if len(rows) != len(photos):
        return
    sources = [photo[0] if isinstance(photo, tuple) and photo else photo for photo in photos]
    names = [_names_of(source) for source in sources]
    known = set[str]().union(*names)
    for row, source, endings in zip(rows, sources, names, strict=True):
        if endings and isinstance(row, str | os.PathLike):
            name = _plain(row)
            spellings = {name, _plain(Path(row).absolute())}
            is_photo = spellings & known or (not allow_others and name.lower().endswith(PHOTO_SUFFIXES))
            if is_photo and not spellings & endings:
                raise misplaced_row("photos", os.fspath(row), os.fspath(source))


def _names_of(source: Any) -> set[str]:
    """A file's whole path, and each ending of it. An array has none."""
    if not isinstance(source, str | os.PathLike):
        return set()
    parts = _plain(Path(source).absolute()).split("/")
    return {"/".join(parts[start:]) for start in range(len(parts))}


def _plain(path: str | os.PathLike[str]) -> str:
    return unicodedata.normalize("NFC", os.fspath(path)).replace(os.sep, "/")


def listed_photos(photos: Any) -> list[Any]:
    """The entries of any iterable of photos, or an error for what is often passed by mistake."""
    if isinstance(photos, Photos):
        photos = photos.paths
    if isinstance(photos, str | os.PathLike | Mapping | Bags) or not isinstance(photos, Iterable):
        raise ValueError(f"photos must be a list of paths or arrays, not {type(photos).__name__}")
    if is_frame(photos):
        raise ValueError("photos must be a list of paths or arrays: pass one column, not the table")
    if isinstance(photos, np.ndarray) and photos.ndim == 3 and photos.shape[2] in (3, 4):
        raise ValueError(f"photos must be a list, but shape {photos.shape} is one photo: pass [photo]")
    entries = list(photos)
    if not entries:
        raise ValueError("there are no photos")
    return entries


@dataclass(frozen=True, eq=False, repr=False)
class MarkedPhotos:
    """Photos and their tags, with a fixed split, and perhaps boxes or pixel labels.

    Those are for scoring only.
    """

    name: str
    paths: list[Path]
    label_frame: pd.DataFrame  # (n_photos, n_labels) 0/1, by id and name
    is_test: np.ndarray  # (n_photos,) the set's fixed split
    is_scored: np.ndarray  # (n_photos, n_labels) False where a tag is learned from, but not scored
    boxes: Mapping[Path, pd.DataFrame] | None = None  # of scored tags: label, x, y, width, height
    true_map: Callable[[Path], np.ndarray] | None = None  # a photo's (h, w) label indices, -1 for void
    outlines: Mapping[Path, np.ndarray] = field(default_factory=dict)  # such maps, exact at the edges

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def label_names(self) -> list[str]:
        return list(self.label_frame.columns)

    def subset(self, key: Any) -> MarkedPhotos:
        """The photos of a slice, a mask (n_photos,) or a list of positions."""
        chosen = np.arange(len(self))[key]
        paths = [self.paths[index] for index in chosen]
        return replace(
            self,
            paths=paths,
            label_frame=self.label_frame.iloc[chosen],
            is_test=self.is_test[chosen],
            is_scored=self.is_scored[chosen],
            outlines={path: self.outlines[path] for path in paths if path in self.outlines},
        )

    def __repr__(self) -> str:
        return f"MarkedPhotos({self.name!r}, {len(self)} photos, {len(self.label_names)} labels)"
