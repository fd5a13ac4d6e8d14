"""Predictions and a reviewer's decisions, written to the photos' keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.prediction import Prediction
from cmiml_numba.data.tag_table import Source
from cmiml_numba.photos.collection import Photos, photo_fingerprint
from cmiml_numba.photos.keywords.journal import Entry
from cmiml_numba.photos.keywords.lists import key_of, tags_of
from cmiml_numba.photos.keywords.planning import branches_for, checked_names, plan_writes
from cmiml_numba.photos.keywords.reading import PhotoKeywords, read_keywords
from cmiml_numba.photos.keywords.writing import write_planned
from cmiml_numba.runtime.messages import warn_of
from cmiml_numba.runtime.storage import when_published
from cmiml_numba.tables.decisions import Decision, applied, located, read_decision_files, settled, tags_begun


def keywords_of(photos: Photos, options: Mapping[str, Any]) -> list[PhotoKeywords]:
    return read_keywords(photos.paths, options.get("encoding", "utf-8-sig"))


def add_predictions(photos: Photos, prediction: Prediction, options: Mapping[str, Any]) -> None:
    """What a person has turned down or taken off is not added again."""
    chosen = prediction.is_given
    paths = dict(zip(prediction.label_names, prediction.paths, strict=True))
    names = checked_names(prediction.label_names)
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
    found = keywords_of(photos, options)
    decisions = _not_overruled(located(read_decision_files(files), photos), photos, found)
    tags = photos.tags
    # A photo that has no keywords yet may be given one that no other has.
    has_keywords = ((tags.cells == 1) | tags.having(Source.GUESSED)).any(axis=1)
    bare = set(compress(photos.bag_ids, ~has_keywords))
    known = set(map(key_of, tags.label_names))
    begun = tags_begun(decisions, tags.label_names)
    new = {key_of(one.label): one.label for one in decisions if one.bag_id in bare or one.label in begun}
    tags = tags.with_labels([*tags.label_names, *(new[key] for key in new if key not in known)])
    corrected = applied(settled(decisions, tags, photos.bag_ids), tags)
    names = checked_names(tags.label_names)
    decided = corrected.to_frame().where(corrected.having(Source.CONFIRMED))
    entries = _planned(found, decided.to_numpy(), names, {}, options)
    row_of = {path: row for row, path in enumerate(photos.paths)}
    news = []
    for entry in entries:
        row = decided.iloc[row_of[entry.photo]]
        entry.accepted = list(map(key_of, decided.columns[row == 1]))
        entry.rejected = sorted(set(map(key_of, decided.columns[row == 0])) - set(entry.after))
        entry.fingerprint = entry.fingerprint or photo_fingerprint(entry.photo)
        # A run that only repeats itself is not recorded, or undo would take back that one.
        if entry.changes or not entry.answers.items() <= found[row_of[entry.photo]].history.decided.items():
            news.append(entry)
    when_published(lambda: _write(photos, news, ""))


def _not_overruled(
    decisions: list[Decision], photos: Photos, found: Sequence[PhotoKeywords]
) -> list[Decision]:
    """A decision is carried out once. If its keyword has been edited since, that edit wins."""
    by_id = dict(zip(photos.bag_ids, found, strict=True))

    def is_overruled(one: Decision) -> bool:
        photo, key = by_id[one.bag_id], key_of(one.label)
        return photo.history.decided.get(key) == one.present and (key in tags_of(photo.lists)) != one.present

    overruled = [f"{one.bag_id}, {one.label}" for one in filter(is_overruled, decisions)]
    warn_of("the decisions", "skipped, as they were carried out and these tags edited since", overruled)
    return [one for one in decisions if not is_overruled(one)]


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
