"""Predictions and a reviewer's decisions, written to the photos' keywords."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.fingerprints import photo_fingerprint
from cmiml_numba.data.photos import Photos
from cmiml_numba.io.decisions import applied, located, read_decision_files, settled, tags_begun
from cmiml_numba.io.keywords.journal import Entry
from cmiml_numba.io.keywords.lists import key_of, tags_of
from cmiml_numba.io.keywords.planning import branches_for, checked_names, plan_writes
from cmiml_numba.io.keywords.reading import PhotoKeywords, read_keywords
from cmiml_numba.io.keywords.writing import write_planned
from cmiml_numba.runtime.storage import when_published


def keywords_of(photos: Photos, options: Mapping[str, Any]) -> list[PhotoKeywords]:
    return read_keywords(photos.paths, options.get("encoding", "utf-8-sig"))


def add_predictions(
    photos: Photos, chosen: np.ndarray, tags: list[str], paths: Mapping[str, str], options: Mapping[str, Any]
) -> None:
    """``chosen`` is a mask (n_photos, n_tags).

    What a person has turned down or taken off is not added again.
    """
    names = checked_names(tags)
    found = keywords_of(photos, options)
    branches = [list(map(key_of, branch)) for branch in branches_for(found, names, paths).values()]
    labels = np.full(chosen.shape, np.nan)
    n_spared = 0
    for row, photo in enumerate(found):
        own = tags_of(photo.lists).keys()
        if own and "xmp_all" not in options:
            n_spared += 1
            continue
        refused = (photo.history.rejected | photo.history.unchecked) - own
        own_tags = np.flatnonzero(chosen[row])
        # A parent comes with its child, and so not if that is refused.
        parents = {key for tag in own_tags for key in branches[tag][:-1]}
        for tag in own_tags:
            if branches[tag][-1] not in parents and refused.isdisjoint(branches[tag]):
                labels[row, tag] = 1
    entries = [
        replace(entry, accepted=[], suggested=sorted(set(entry.after) - set(entry.before)))
        for entry in _planned(found, labels, names, paths, options)
        if entry.changes
    ]
    spared = f" Photos that have keywords already: {n_spared}; --xmp-all adds to those too." * bool(n_spared)
    when_published(lambda: _write(photos, entries, spared))


def apply_decisions(photos: Photos, files: Sequence[Path], options: Mapping[str, Any]) -> None:
    """Only the decided cells are written, so that whatever else has been edited since stays."""
    decisions = located(read_decision_files(files), photos)
    frame = photos.label_frame
    # A photo that has no keywords yet may be given one that no other has.
    is_bare = ~(frame == 1).any(axis=1)
    known = set(map(key_of, frame.columns))
    begun = tags_begun(decisions, list(frame.columns))
    new = {key_of(one.label): one.label for one in decisions if is_bare[one.bag_id] or one.label in begun}
    frame = frame.reindex(columns=[*frame.columns, *(new[key] for key in new if key not in known)])
    labels, verified = applied(settled(decisions, frame), frame)
    names = checked_names(list(frame.columns))
    decided: pd.DataFrame = labels.where(verified)
    entries = _planned(keywords_of(photos, options), decided.to_numpy(), names, {}, options)
    row_of = {path: row for row, path in enumerate(photos.paths)}
    for entry in entries:
        row = decided.iloc[row_of[entry.photo]]
        entry.accepted = list(map(key_of, decided.columns[row == 1]))
        entry.rejected = sorted(set(map(key_of, decided.columns[row == 0])) - set(entry.after))
        entry.fingerprint = entry.fingerprint or photo_fingerprint(entry.photo)
    when_published(lambda: _write(photos, entries, ""))


def _planned(
    found: Sequence[PhotoKeywords],
    labels: np.ndarray,
    names: dict[str, str],
    paths: Mapping[str, str],
    options: Mapping[str, Any],
) -> list[Entry]:
    return plan_writes(
        found, labels, names, paths, options.get("xmp_naming", "auto"), options.get("encoding", "utf-8-sig")
    )


def _write(photos: Photos, entries: Sequence[Entry], remark: str) -> None:
    n_written = len(write_planned([replace(entry, is_partial=True) for entry in entries]))
    n_added = sum(len(set(entry.after) - set(entry.before)) for entry in entries)
    n_removed = sum(len(set(entry.before) - set(entry.after)) for entry in entries)
    print(f"Wrote {n_written} XMP sidecar{'' if n_written == 1 else 's'} in {photos.name}")
    print(f"Tags added: {n_added}; removed: {n_removed}")
    if advice := ("cmiml undo takes that back." * bool(n_written) + remark).strip():
        print(advice)
