"""A list of photos with their tags."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.collection import Collection
from cmiml_numba.data.fingerprints import photo_fingerprint
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.runtime.messages import Text

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
# These mean a photo and nothing else. A file with another of Pillow's suffixes is one only if it opens.
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", *HEIF_SUFFIXES),
)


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
        return replace(self, paths=paths, tags=self.tags.subset(rows), groups=self._groups_at(rows))

    def _fingerprint(self, position: int) -> str:
        return photo_fingerprint(self.paths[position])

    def __repr__(self) -> str:
        return f"Photos({len(self)} photos, {len(self.label_names)} labels)"
