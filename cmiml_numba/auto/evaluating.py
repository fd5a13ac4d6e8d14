"""Scoring models on a user's collection: on random splits, or on a second collection."""

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.data.collection import Collection, with_fields
from cmiml_numba.data.labels import compact
from cmiml_numba.data.names import match_names
from cmiml_numba.data.near_duplicates import named_groups
from cmiml_numba.data.tag_choice import without_tags
from cmiml_numba.evaluation.comparison import ANNOTATION_COLUMNS, label_table, outcome_table
from cmiml_numba.evaluation.held_out import held_out_tables
from cmiml_numba.evaluation.report import evaluations as sections
from cmiml_numba.evaluation.splits import Outcome, Splits, attempt, fit_and_score, scores_of, split_outcomes
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.media.chain import takes
from cmiml_numba.media.reading import medium_of
from cmiml_numba.metrics.annotation import annotation_scores
from cmiml_numba.pages.writer import Report
from cmiml_numba.runtime.messages import OptionError, option, warn_of
from cmiml_numba.runtime.progress import announce

FILES = "annotation.csv", "per_label.csv", "diagnostic.csv", "predictions.csv", "report.html"


def for_evaluation(items: Any, n_jobs: int | None) -> Any:
    """The items that have a known tag, with near-identical ones in one group, and without withheld tags."""
    items = without_tags(items, set(items.tags.withheld))
    items = items.subset(np.flatnonzero(~np.isnan(items.labels).all(axis=1)))
    alike = medium_of(items).encoding.near_duplicates(items, n_jobs)
    return with_fields(items, groups=named_groups(items.groups, alike, items.bag_ids))


def on_random_splits(
    taggers: Mapping[str, AutoTagger], items: Collection, repeats: int, seed: int, n_jobs: int
) -> list[Outcome]:
    """Every model on the same splits. Three in a row test each item once."""
    medium = medium_of(items)
    if len(items) < 3:
        raise ValueError(f"at least 3 {medium.plural} are needed to split them for an evaluation")
    splits = Splits(len(items), seed, check_groups(items.groups, len(items)), rotates=True)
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
            train, test = splits.at(repeat)
            outcome = _tested(
                name, repeat, tagger, items.subset(train), items.subset(test), items.labels[test]
            )
            outcomes.append(outcome._replace(rows=test))
    if on_bags:
        outcomes += split_outcomes(
            medium.encoding.as_bags(items, encoder), on_bags, repeats, seed, n_jobs, splits=splits
        )
    order = list(taggers)
    return sorted(outcomes, key=lambda outcome: (outcome.repeat, order.index(outcome.method)))


def on_test_items(
    taggers: Mapping[str, AutoTagger], train: Collection, test: Collection, path: Path
) -> list[Outcome]:
    """Every model fitted on all of ``train``, and scored on ``test``, which was read from ``path``."""
    truth = in_label_order(test, train.label_names, path)
    return [_tested(name, 0, tagger, train, test, truth) for name, tagger in taggers.items()]


def of_saved_model(model: AutoTagger, name: str, test: Collection, path: Path) -> list[Outcome]:
    # A tag that this cohort's table lacks may not have been looked for.
    truth = in_label_order(test, model.label_names_, path, missing=np.nan)
    found = scores_of(model, test, truth.shape[1])
    return [Outcome(name, 0, truth, found["scores"], probabilities=found.get("probabilities"))]


def apart_from(test: Collection, train: Collection, path: Path) -> Collection:
    """The test items that share no group with a training item."""
    if not (test.groups and train.groups):
        return test
    # An item that is a group by itself may have any name.
    trained = {group.casefold() for group in train.groups if not group.startswith("(")}
    shared = {group for group in test.groups if group.casefold() in trained}
    is_new = np.array([group not in shared for group in test.groups])
    if not is_new.any():
        raise ValueError(f"every group of {path}, such as {min(shared)!r}, is also among the training items")
    warn_of(path, "groups left out, as they are also among the training items", sorted(shared))
    return test.subset(is_new)


def _tested(
    name: str, repeat: int, tagger: AutoTagger, train: Collection, test: Collection, truth: np.ndarray
) -> Outcome:
    return attempt(name, repeat, truth, partial(fit_and_score, tagger, train, train.tags, test))


def in_label_order(test: Collection, names: list[str], path: Path, missing: float = 0) -> np.ndarray:
    """(n_test, n_labels) under the training names: as spelt, else in any letter case and spacing."""
    matches = match_names(test.label_names, names)
    spelt = [
        own if match is None else names[match] for own, match in zip(test.label_names, matches, strict=True)
    ]
    if not set(spelt) & set(names):
        raise OptionError(
            f"{path} has none of the training labels, such as {names[0]!r}: name its tags with "
            + option("tags" if missing else "test_tags")
        )
    for odd, fate in (
        (set(spelt) - set(names), "unknown in training, and are left out"),
        (set(names) - set(spelt), f"not in {path}, and count as {'unknown' if missing else 'absent'} there"),
    ):
        if odd:
            warnings.warn(f"{len(odd)} labels, such as {min(odd)!r}, are {fate}", stacklevel=1)
    is_same = np.equal.outer(spelt, names)
    present = (test.labels == 1) @ is_same
    marks = np.where(np.isnan(test.labels) @ is_same & ~present, np.nan, present)
    return compact(np.where(is_same.any(axis=0), marks, missing))


def write_evaluation(
    outcomes: list[Outcome],
    name: str,
    label_names: list[str],
    tested: Collection,
    protocol: str,
    folder: Path,
) -> None:
    """``tested`` holds the items that the outcomes are about."""
    if all(outcome.error for outcome in outcomes):
        raise ValueError(f"every fit failed: {outcomes[0].error}")
    medium = medium_of(tested)
    overall = outcome_table(name, outcomes)
    by_label = label_table(name, label_names, outcomes)
    predictions, diagnostic = held_out_tables(outcomes, label_names, tested.bag_ids, tested.groups)
    verdicts = sections.tag_verdicts(diagnostic, by_label)
    report = Report(f"Evaluation on {name}", folder)
    report.add(sections.summary_section(verdicts, protocol, medium.noun))
    report.add(sections.label_section(verdicts, medium.noun), per_label=by_label)
    together = sections.overall_section(overall, _guessing(outcomes), medium.noun)
    report.add(together, annotation=overall[ANNOTATION_COLUMNS])
    resampled = "groups" if tested.groups else medium.plural
    as_tests = sections.diagnostic_section(diagnostic, verdicts, resampled, medium.noun)
    report.add(as_tests, diagnostic=diagnostic, predictions=predictions)
    report.close()


def _guessing(outcomes: list[Outcome]) -> dict[str, float]:
    """The measures of giving every test item each tag's rate among them."""
    truth = np.vstack(list({outcome.repeat: outcome.labels for outcome in outcomes}.values()))
    rates = (truth == 1).sum(axis=0) / np.maximum((~np.isnan(truth)).sum(axis=0), 1)
    scores = dict(annotation_scores(truth, np.broadcast_to(rates - 0.5, truth.shape)))
    # With one tag the items are ranked, and a tie would count against every one of them.
    return scores | {"average_precision": rates[0]} if len(rates) == 1 else scores
