"""Which keywords each photo has, from its sidecars or else from the photo itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cmiml_numba.data.frames.grid import listed
from cmiml_numba.data.frames.tag_lists import warn_of
from cmiml_numba.data.names import tidy_name
from cmiml_numba.data.tag_choice import provenance_tags
from cmiml_numba.io.keywords.embedded import DamagedPhoto, read_embedded
from cmiml_numba.io.keywords.lists import Lists, places_of, states_tags, tags_of
from cmiml_numba.io.keywords.sidecars import Folder
from cmiml_numba.io.keywords.xmp import read_sidecar
from cmiml_numba.runtime.limits import check_dense_size
from cmiml_numba.runtime.messages import text_of, value_error


@dataclass(frozen=True)
class PhotoKeywords:
    photo: Path
    folder: Folder
    lists: Lists  # those that prevail
    sidecars: dict[Path, Lists]  # the ones that state tags, the prevailing one first
    overrules_iptc: bool = False

    @property
    def sidecars_disagree(self) -> bool:
        # One that another photo shares is expected to differ from this photo's own.
        own = self.sidecars.keys() & self.folder.owned_by(self.photo)
        return len({frozenset(tags_of(self.sidecars[path])) for path in own}) > 1


def read_keywords(photos: Sequence[Path], encoding: str, pass_damaged: bool = False) -> list[PhotoKeywords]:
    """One for each photo. An error names the other photos that fail too, to save a run for each.

    With ``pass_damaged``, a file that is no photo has no keywords. Whatever needs its pixels will name it.
    """
    folders = {parent: Folder(parent) for parent in {photo.parent for photo in photos}}
    found, errors = [], {}
    for photo in photos:
        try:
            found.append(_read_one(photo, folders[photo.parent], encoding))
        except ValueError as error:
            if pass_damaged and isinstance(error, DamagedPhoto):
                found.append(PhotoKeywords(photo, folders[photo.parent], {}, {}))
            else:
                errors[str(photo)] = text_of(error)
    if errors:
        first, *others = errors
        more = f". Other photos whose keywords cannot be read ({len(others)}): {listed(others, 5)}"
        raise value_error(errors[first] + (more if others else ""))
    return found


def _read_one(photo: Path, folder: Folder, encoding: str) -> PhotoKeywords:
    sidecars = {path: read_sidecar(path).lists for path in folder.read_for(photo)}
    sidecars = {path: lists for path, lists in sidecars.items() if states_tags(lists)}
    if sidecars:
        return PhotoKeywords(photo, folder, next(iter(sidecars.values())), sidecars)
    lists, overrules_iptc = read_embedded(photo, encoding)
    return PhotoKeywords(photo, folder, lists, {}, overrules_iptc)


def keyword_labels(folder: Path, ids: list[str], encoding: str, pass_damaged: bool) -> pd.DataFrame:
    """The 0/1 labels, with a row of NaN for a photo that has no list of keywords."""
    found = read_keywords([folder / name for name in ids], encoding, pass_damaged)
    tags = [tags_of(photo.lists) for photo in found]
    counts = Counter(pair for row in tags for pair in row.items())
    # Each tag takes its commonest spelling, exactly as it is written.
    spelling = dict(sorted(counts, key=lambda pair: (counts[pair], pair[1] == tidy_name(pair[1]), pair[1])))
    if not spelling:
        return pd.DataFrame(index=ids)
    column = {key: position for position, key in enumerate(sorted(spelling))}
    check_dense_size(folder, "the label matrix", len(ids) * len(column))
    labels = np.zeros((len(ids), len(column)))
    for photo, row in enumerate(tags):
        labels[photo, [column[key] for key in row]] = 1

    by_id = dict(zip(ids, found, strict=True))
    warn_of(
        folder,
        "photos whose sidecars disagree; the one with the photo's full name is read",
        [name for name, photo in by_id.items() if photo.sidecars_disagree],
    )
    warn_of(
        folder,
        "photos with IPTC keywords that their XMP lacks; only the XMP is read",
        [name for name, photo in by_id.items() if photo.overrules_iptc],
    )
    places = places_of(photo.lists for photo in found)
    warn_of(
        folder,
        "keywords in several branches, each read as one tag",
        [" and ".join(map("|".join, branches[:3])) for branches in places.values() if len(branches) > 1],
    )
    labels[[not states_tags(photo.lists) for photo in found]] = np.nan
    frame = pd.DataFrame(labels, ids, [spelling[key] for key in column])
    if places:
        branches = {spelling[key]: list(map("|".join, own)) for key, own in places.items()}
        frame.attrs = {"branches": branches, "withheld": provenance_tags(list(frame.columns), branches)}
    return frame
