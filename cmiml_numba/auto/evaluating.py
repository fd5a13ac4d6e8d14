"""Scoring models on a user's collection: on random splits, or on a second collection."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.data.collection import Collection
from cmiml_numba.data.names import match_names
from cmiml_numba.evaluation.comparison import ANNOTATION_COLUMNS, label_table, outcome_table
from cmiml_numba.evaluation.splits import Outcome, attempt, fit_and_score, random_split, split_outcomes
from cmiml_numba.media.chain import takes
from cmiml_numba.media.reading import medium_of
from cmiml_numba.report.sections import evaluation_section, label_section
from cmiml_numba.report.writer import Report
from cmiml_numba.runtime.messages import OptionError, option
from cmiml_numba.runtime.progress import announce

FILES = "annotation.csv", "per_label.csv", "report.html"


def on_random_splits(
    taggers: Mapping[str, AutoTagger], items: Collection, repeats: int, seed: int, n_jobs: int
) -> list[Outcome]:
    """Every model on the same splits."""
    medium = medium_of(items)
    if len(items) < 3:
        raise ValueError(f"at least 3 {medium.plural} are needed to split them for an evaluation")
    outcomes: list[Outcome] = []
    on_bags: dict[str, Any] = {}
    encoder = None
    for name, tagger in taggers.items():
        parts = tagger._parts(medium)
        if takes(parts.model) == "bags":
            encoder = parts.encoder
            on_bags[name] = parts.model or clone(tagger).set_params(encoder=None, verbose=0)
            continue
        # These models share one network, so they take turns.
        for repeat in range(repeats):
            announce(f"Fitting {name} on split {repeat + 1} of {repeats}")
            train, test = map(items.subset, random_split(len(items), seed, repeat))
            outcomes.append(_tested(name, repeat, tagger, train, test, test.labels))
    if on_bags:
        outcomes += split_outcomes(medium.as_bags(items, encoder), on_bags, repeats, seed, n_jobs)
    order = list(taggers)
    return sorted(outcomes, key=lambda outcome: (outcome.repeat, order.index(outcome.method)))


def on_test_items(
    taggers: Mapping[str, AutoTagger], train: Collection, test: Collection, path: Path
) -> list[Outcome]:
    """Every model fitted on all of ``train``, and scored on ``test``, which was read from ``path``."""
    truth = in_label_order(test, train.label_names, path)
    return [_tested(name, 0, tagger, train, test, truth) for name, tagger in taggers.items()]


def _tested(
    name: str, repeat: int, tagger: AutoTagger, train: Collection, test: Collection, truth: np.ndarray
) -> Outcome:
    return attempt(name, repeat, truth, partial(fit_and_score, tagger, train, train.label_frame, test))


def in_label_order(test: Collection, names: list[str], path: Path) -> np.ndarray:
    """(n_test, n_labels) under the training names: as spelt, else in any letter case and spacing."""
    matches = match_names(test.label_names, names)
    spelt = [
        own if match is None else names[match] for own, match in zip(test.label_names, matches, strict=True)
    ]
    if not set(spelt) & set(names):
        raise OptionError(
            f"{path} has none of the training labels: name its tags with " + option("test_tags")
        )
    for odd, fate in (
        (set(spelt) - set(names), "unknown in training, and are left out"),
        (set(names) - set(spelt), f"not in {path}, and count as absent there"),
    ):
        if odd:
            warnings.warn(f"{len(odd)} labels, such as {min(odd)!r}, are {fate}", stacklevel=1)
    return np.minimum(test.labels @ np.equal.outer(spelt, names), 1)


def write_evaluation(outcomes: list[Outcome], items: Collection, protocol: str, folder: Path) -> None:
    if all(outcome.error for outcome in outcomes):
        raise ValueError(f"every fit failed: {outcomes[0].error}")
    overall = outcome_table(items.name, outcomes)
    by_label = label_table(items.name, items.label_names, outcomes)
    report = Report(f"Evaluation on {items.name}", folder)
    report.add(evaluation_section(overall, protocol), annotation=overall[ANNOTATION_COLUMNS])
    report.add(label_section(by_label, medium_of(items).plural), per_label=by_label)
    report.close()
