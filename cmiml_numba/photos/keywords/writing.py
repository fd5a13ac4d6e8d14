"""Tags written to XMP sidecars: a table of them, or a person's answers and a model's guesses."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.catalogue.answers import as_row
from cmiml_numba.catalogue.entries import Entry
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.catalogue.writes import carry_out, catalogues_within, new_run, take_back
from cmiml_numba.data.labels import check_marks, is_frame, label_names_of
from cmiml_numba.data.names import folded_name
from cmiml_numba.data.prediction import Guesses
from cmiml_numba.data.validation import check_choice
from cmiml_numba.photos.collection import Photos, check_photo_rows, photo_fingerprints
from cmiml_numba.photos.keywords.history import follow_moves
from cmiml_numba.photos.keywords.planning import Wishes, branches_for, checked_names, plan_writes
from cmiml_numba.photos.keywords.reading import PhotoKeywords, read_keywords
from cmiml_numba.tables.decisions import Decision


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
    :func:`undo_keywords` takes the write back.

    Parameters
    ----------
    paths : list of n_photos str or path
        The photos. Give the unchanged ones too: an added tag goes under the parents that it has in any.
    Y : frame or array of shape (n_photos, n_labels)
        1 where a photo has a tag, with the rows in the order of ``paths``. A frame's columns name the tags.
        NaN changes nothing.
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
    photos = _checked_photos(paths)
    labels = check_marks(Y, len(photos))
    check_photo_rows(photos, Y, allow_others=False)
    names = checked_names(_label_names(Y, label_names, labels.shape[1]))
    found = read_keywords(photos, encoding, tags=names)
    wishes = [
        (
            photo,
            Wishes(
                list(compress(names, row == 1)),
                list(compress(names, (row == 0) & (mode == "set"))),
                is_answer=False,
            ),
        )
        for photo, row in zip(found, labels, strict=True)
    ]
    wishes = [(photo, wished) for photo, wished in wishes if wished.wanted or wished.unwanted]
    entries = [
        entry
        for entry in plan_writes(wishes, branches_for(found, names, {}), naming, encoding)
        if entry.changes
    ]
    homes = Catalogue.by_folder(photo.parent for photo in photos)
    run = new_run()
    for catalogue in set(homes.values()):
        carry_out(catalogue, [entry for entry in entries if homes[entry.item.parent] == catalogue], run)
    return [change.path for entry in entries for change in entry.changes]


def keywords_of(photos: Photos, options: Mapping[str, Any], tags: Iterable[str] = ()) -> list[PhotoKeywords]:
    # One damaged sidecar must not hold up a library for good.
    passed = (ValueError,) if "scope" in options else ()
    return read_keywords(
        photos.paths, options.get("encoding", "utf-8-sig"), passed, options.get("catalogue"), tags
    )


def undo_keywords(folder: str | os.PathLike[str]) -> list[Path]:
    """Take back the last write to the sidecars in and below a folder, byte for byte.

    A file that has changed since is left alone, and named in a warning. Each call goes one write further
    back.

    Parameters
    ----------
    folder : str or path
        The folder of photos.

    Returns
    -------
    list of Path
        The sidecars that were restored, or deleted if the write had made them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import cmiml_numba as cm
    >>> Image.new("RGB", (8, 8)).save("a.jpg")
    >>> written = cm.write_keywords(["a.jpg"], [[1]], label_names=["cat"])
    >>> [path.name for path in cm.undo_keywords(".")], Path("a.jpg.xmp").exists()
    (['a.jpg.xmp'], False)
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    undone = take_back(catalogues_within(Path(folder)), Path(folder), follow_moves)
    restored = [change.path for entry in undone.entries for change in entry.changes]
    return [Path(folder, os.path.relpath(path, folder)) for path in restored]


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


def _label_names(Y: Any, label_names: Sequence[str] | None, n_labels: int) -> list[str]:
    if label_names is None and not is_frame(Y):
        raise ValueError("the tags need names: give Y as a frame, or give label_names")
    tags = label_names_of(Y, n_labels) if label_names is None else [str(name) for name in label_names]
    if len(tags) != n_labels:
        raise ValueError(f"there are {len(tags)} label_names, but Y has {n_labels} columns")
    return tags


def plan_keywords(
    photos: Photos, answers: Sequence[Decision], guesses: Guesses | None, options: Mapping[str, Any]
) -> list[Entry]:
    """Only the answered and the guessed cells are written, so whatever else has been edited stays.

    If the ``photos`` are a whole library, the option ``scope`` is the mask of those to write to.
    """
    guessed_names = guesses.label_names if guesses else []
    names = {folded_name(one.label): one.label for one in answers} | checked_names(guessed_names)
    found = keywords_of(photos, options, names)
    paths = dict(zip(guesses.label_names, guesses.paths, strict=True)) if guesses else {}
    branches = branches_for(found, checked_names(list(names.values())), paths)
    keys = list(map(folded_name, guessed_names))
    by_photo: dict[str, list[Decision]] = {}
    for one in answers:
        by_photo.setdefault(one.bag_id, []).append(one)

    wishes, carried = [], []
    for row, photo in enumerate(found):
        answered = by_photo.get(photos.bag_ids[row], [])
        is_marked_well = photo.guessed == (photo.marked.guessed if photo.marked else set())
        # Only in the whole library can a renaming be told from a person's corrections.
        is_in_doubt = photo.marked and photo.origins != photo.marked and not answered
        if photo.is_damaged or (not options["scope"][row] if "scope" in options else is_in_doubt):
            continue
        wanted, unwanted = (
            [folded_name(one.label) for one in answered if one.present == side] for side in (True, False)
        )
        wanted = [key for key in wanted if not _was_taken_off_since(photo, key, answered)]
        sure, withdrawn = [], []
        if guesses is not None and (guesses.adds_to_keyworded or not (photo.is_keyworded and photo.tags)):
            levels = [
                list(map(folded_name, branches[keys[tag]])) for tag in np.flatnonzero(guesses.is_sure[row])
            ]
            # A parent comes with its child, and so not if that is refused.
            barred = {key for branch in levels for key in branch[:-1]} | photo.refused
            sure = [
                branch[-1]
                for branch in levels
                if branch[-1] not in barred and set(unwanted).isdisjoint(branch)
            ]
            withdrawn = list(photo.guessed & set(compress(keys, guesses.is_doubted[row])) - set(wanted))
        if answered or withdrawn or set(sure) - photo.tags.keys() or not is_marked_well:
            wishes.append((photo, Wishes(wanted, unwanted, sure, withdrawn)))
            carried.append((photos.bag_ids[row], [one for one in answered if not one.is_done]))

    naming, encoding = options.get("xmp_naming", "auto"), options.get("encoding", "utf-8-sig")
    entries = plan_writes(wishes, branches, naming, encoding)
    for entry, (bag_id, answered) in zip(entries, carried, strict=True):
        entry.notes["did"] = [[action, tag, bag_id] for action, tag, _ in entry.notes["did"]]
        entry.fingerprint = entry.fingerprint or next(filter(None, (one.item for one in answered)), "")
        entry.fingerprint = entry.fingerprint or photo_fingerprints([entry.item])[0]
        entry.answers = [as_row(replace(one, item=entry.fingerprint)) for one in answered]
    return [entry for entry in entries if entry.changes or entry.answers]


def _was_taken_off_since(photo: PhotoKeywords, key: str, answers: Sequence[Decision]) -> bool:
    """Whether a person has removed a guess from the sidecar after saying yes to it."""
    if key in photo.tags or not (photo.origins and key in photo.origins.guessed):
        return False
    edited = max((path.stat().st_mtime for path in photo.folder.read_for(photo.photo)), default=0)
    return all(one.time < edited for one in answers if folded_name(one.label) == key)
