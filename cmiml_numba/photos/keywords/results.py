"""A person's answers and a model's guesses, as changes to the photos' keywords."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from cmiml_numba.catalogue.answers import as_row
from cmiml_numba.catalogue.entries import Entry
from cmiml_numba.data.names import folded_name
from cmiml_numba.data.prediction import Guesses
from cmiml_numba.photos.collection import Photos, photo_fingerprints
from cmiml_numba.photos.keywords.planning import Wishes, branches_for, checked_names, plan_writes
from cmiml_numba.photos.keywords.reading import PhotoKeywords, read_keywords
from cmiml_numba.tables.decisions import Decision


def keywords_of(photos: Photos, options: Mapping[str, Any], tags: Iterable[str] = ()) -> list[PhotoKeywords]:
    # One damaged sidecar must not hold up a library for good.
    passed = (ValueError,) if "scope" in options else ()
    return read_keywords(
        photos.paths, options.get("encoding", "utf-8-sig"), passed, options.get("catalogue"), tags
    )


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
        own = by_photo.get(photos.bag_ids[row], [])
        is_marked_well = photo.guessed == (photo.marked.guessed if photo.marked else set())
        # Only in the whole library can a renaming be told from a person's corrections.
        is_in_doubt = photo.marked and photo.origins != photo.marked and not own
        if photo.is_damaged or (not options["scope"][row] if "scope" in options else is_in_doubt):
            continue
        wanted, unwanted = (
            [folded_name(one.label) for one in own if one.present == side] for side in (True, False)
        )
        wanted = [key for key in wanted if not _was_taken_off_since(photo, key, own)]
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
        if own or withdrawn or set(sure) - photo.tags.keys() or not is_marked_well:
            wishes.append((photo, Wishes(wanted, unwanted, sure, withdrawn)))
            carried.append((photos.bag_ids[row], [one for one in own if not one.is_done]))

    naming, encoding = options.get("xmp_naming", "auto"), options.get("encoding", "utf-8-sig")
    entries = plan_writes(wishes, branches, naming, encoding)
    for entry, (bag_id, own) in zip(entries, carried, strict=True):
        entry.notes["did"] = [[action, tag, bag_id] for action, tag, _ in entry.notes["did"]]
        entry.fingerprint = entry.fingerprint or next(filter(None, (one.item for one in own)), "")
        entry.fingerprint = entry.fingerprint or photo_fingerprints([entry.item])[0]
        entry.answers = [as_row(replace(one, item=entry.fingerprint)) for one in own]
    return [entry for entry in entries if entry.changes or entry.answers]


def _was_taken_off_since(photo: PhotoKeywords, key: str, answers: Sequence[Decision]) -> bool:
    """Whether a person has removed a guess from the sidecar after saying yes to it."""
    if key in photo.tags or not (photo.origins and key in photo.origins.guessed):
        return False
    edited = max((path.stat().st_mtime for path in photo.folder.read_for(photo.photo)), default=0)
    return all(one.time < edited for one in answers if folded_name(one.label) == key)
