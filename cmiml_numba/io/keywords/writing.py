"""Tags written to XMP sidecars."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from cmiml_numba.data.frame_axes import is_frame
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.data.label_rows import check_photo_rows
from cmiml_numba.data.validation import check_choice, check_marks, label_names_of
from cmiml_numba.io.keywords.lists import Branch, Lists, changed, key_of, places_of, tags_of
from cmiml_numba.io.keywords.reading import PhotoKeywords, read_keywords
from cmiml_numba.io.keywords.xmp import EMPTY, MOST_CHARACTERS, Packet, read_sidecar
from cmiml_numba.io.options import SIDECAR_NAMINGS
from cmiml_numba.runtime.storage import replacing

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_keywords(
    paths: Iterable[str | os.PathLike[str]],
    Y: Any,
    *,
    label_names: Sequence[str] | None = None,
    mode: str = "set",
    naming: str = "auto",
    encoding: str = "utf-8-sig",
) -> list[Path]:
    """Write tags as keywords in the photos' XMP sidecars. No photo is changed.

    A sidecar keeps all its other content, and a photo keeps the keywords that are not among the labels.
    Every file is checked before the first is written, and each is written whole or not at all.

    Parameters
    ----------
    paths : list of n_photos str or path
        The photos. Give the unchanged ones too: an added tag goes under the parents that it has in any.
    Y : frame or array of shape (n_photos, n_labels)
        1 where a photo has a tag, with the rows in the order of ``paths``. A frame's columns name the tags.
    label_names : list of n_labels str, optional
        The tags, if ``Y`` is not a frame.
    mode : {"set", "add"}
        "set" also removes a tag where ``Y`` is 0, which suits corrections. The parent of a keyword that
        stays is kept, with a warning. "add" removes nothing, which suits predictions.
    naming : {"auto", "full", "stem"}
        The name of a new sidecar for ``a.jpg``: "full" is ``a.jpg.xmp`` and "stem" is ``a.xmp``. "auto"
        follows most of the folder's sidecars, and is "full" if it has none.
    encoding : str
        The encoding of IPTC keywords that name no character set. A new sidecar takes them over.

    Returns
    -------
    list of Path
        The sidecars that were written. A photo whose tags do not change has none among them.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import cmiml_numba as cm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     paths = [Path(folder, "a.jpg"), Path(folder, "b.jpg")]
    ...     for path in paths:
    ...         Image.new("RGB", (8, 8)).save(path)
    ...     written = cm.write_keywords(paths, [[1, 1], [0, 1]], label_names=["cat", "dog"])
    ...     photos = cm.read_photos(folder, keywords=True)
    >>> [path.name for path in written]
    ['a.jpg.xmp', 'b.jpg.xmp']
    >>> photos.label_frame
           cat  dog
    a.jpg    1    1
    b.jpg    0    1
    """
    check_choice("mode", mode, ("set", "add"))
    check_choice("naming", naming, SIDECAR_NAMINGS)
    photos = _checked_photos(paths)
    labels = check_marks(Y, len(photos))
    check_photo_rows(photos, Y, allow_others=False)
    names = _checked_names(Y, label_names, labels.shape[1])
    keys = list(names)
    found = read_keywords(photos, encoding)
    places = places_of(photo.lists for photo in found)
    # A tag that is in several branches cannot be given any one of them.
    branch = {key: places[key][0] if len(places.get(key, [])) == 1 else (names[key],) for key in keys}

    files: dict[Path, bytes] = {}
    parents = []
    for photo, row in zip(found, labels, strict=True):
        before, wanted = tags_of(photo.lists), dict.fromkeys(compress(keys, row == 1))
        added = [branch[key] for key in wanted if key not in before]
        removed = set(compress(keys, row == 0)) if mode == "set" else set()
        after = tags_of(changed(photo.lists, added, removed))
        parents += [f"{tag} on {photo.photo.name}" for key, tag in after.items() if key in removed]
        if after.keys() != before.keys():
            files.update(_new_contents(photo, added, before.keys() - after.keys(), naming))
    _check_targets(files)
    warn_of("keywords", "tags kept or added, being parents of a photo's other keywords", parents)
    for path, data in files.items():
        with replacing(path) as draft:
            draft.write_bytes(data)
            if path.exists():
                shutil.copymode(path, draft)
    return list(files)


def _new_contents(
    photo: PhotoKeywords, added: list[Branch], removed: set[str], naming: str
) -> Iterator[tuple[Path, bytes]]:
    own = photo.folder.owned_by(photo.photo)
    # Every sidecar with keywords gets the change, since each may serve a different program.
    stating = [path for path in own if path in photo.sidecars]
    for path in stating or own[:1] or [photo.folder.new_for(photo.photo, naming)]:
        packet = read_sidecar(path) if path in own else Packet(EMPTY, path)
        # A sidecar's first keywords hide those that prevailed, so it takes them over.
        lists: Lists = packet.lists if stating else packet.lists | photo.lists
        if (data := packet.holding(changed(lists, added, removed))) != packet.data:
            yield path, data


def _checked_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    if isinstance(paths, str | os.PathLike):
        raise ValueError("paths must be a list of photos, such as the paths that read_photos gives")
    photos, seen = [Path(path) for path in paths], set()
    for photo in photos:
        if not photo.is_file():
            raise FileNotFoundError(f"there is no photo {photo}")
        if photo.suffix.lower() == ".xmp":
            raise ValueError(f"{photo} is a sidecar: give the path of its photo")
        if (place := photo.parent.resolve() / photo.name) in seen:
            raise ValueError(f"{photo} is given twice")
        seen.add(place)
    return photos


def _checked_names(Y: Any, label_names: Sequence[str] | None, n_labels: int) -> dict[str, str]:
    """The tags by their keys, in the order of the columns."""
    if label_names is None and not is_frame(Y):
        raise ValueError("the tags need names: give Y as a frame, or give label_names")
    tags = label_names_of(Y, n_labels) if label_names is None else [str(name) for name in label_names]
    if len(tags) != n_labels:
        raise ValueError(f"there are {len(tags)} label_names, but Y has {n_labels} columns")
    names: dict[str, str] = {}
    for tag in tags:
        if cause := _fault(tag):
            raise ValueError(f"the tag {tag[:80]!r} cannot be a keyword: {cause}")
        if key_of(tag) in names:
            raise ValueError(f"the tags {names[key_of(tag)]!r} and {tag!r} would be read back as one keyword")
        names[key_of(tag)] = tag
    return names


def _fault(tag: str) -> str:
    if match := _NOT_XML.search(tag):
        return f"XML cannot hold the character U+{ord(match[0]):04X}"
    if not tag.strip():
        return "it is blank"
    if "\n" in tag or "\r" in tag:
        return "it has a line break"
    if tag.startswith("darktable|"):
        return "darktable keeps its own notes under that name"
    return f"it is longer than {MOST_CHARACTERS:,} characters" if len(tag) > MOST_CHARACTERS else ""


def _check_targets(files: dict[Path, bytes]) -> None:
    first: dict[Path, Path] = {}
    for path, data in files.items():
        real = path.resolve()
        if files[first.setdefault(real, path)] != data:
            raise ValueError(f"{first[real]} and {path} are one file, but would get different keywords")
        for place in (real.parent, real):
            if place.exists() and not os.access(place, os.W_OK):
                raise PermissionError(f"{place} is read-only, so no keywords were written")
        if len(os.fsencode(real.name)) > 255:
            raise ValueError(f"{path}: the name is too long for a file, so no keywords were written")
