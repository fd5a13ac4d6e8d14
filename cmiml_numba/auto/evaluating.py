"""Scoring models on a user's collection: on held-out parts of it, or on a second collection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cmiml_numba.auto.tagger import AutoTagger
from cmiml_numba.data.blocks import bag_digests
from cmiml_numba.data.collection import Collection, with_fields
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.labels import compact
from cmiml_numba.data.names import match_names
from cmiml_numba.data.near_duplicates import copy_groups, named_groups
from cmiml_numba.data.tag_choice import without_tags
from cmiml_numba.data.validation import check_bags
from cmiml_numba.evaluation.comparison import ANNOTATION_COLUMNS, outcome_table
from cmiml_numba.evaluation.held_out import HeldOut
from cmiml_numba.evaluation.report import FOR_SPECIALISTS, Findings
from cmiml_numba.evaluation.sites import NO_SITES, find_sites, group_plural, patients_of, site_splits
from cmiml_numba.evaluation.splits import (
    Outcome,
    attempt,
    fit_and_score,
    random_splits,
    scores_of,
    split_outcomes,
)
from cmiml_numba.evaluation.summaries import failure_notes
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.media.chain import takes
from cmiml_numba.media.reading import medium_of
from cmiml_numba.models.tag_table.rules import rules_of
from cmiml_numba.pages.page import Section
from cmiml_numba.pages.writer import Report
from cmiml_numba.runtime.messages import OptionError, listed, option, warn_of
from cmiml_numba.runtime.progress import announce

FILES = "annotation.csv", "per_label.csv", "diagnostic.csv", "predictions.csv", "report.html"


class Cohort:
    """The items that have a known tag, with their patients and sites, and without withheld tags."""

    def __init__(self, items: Any, site_column: str | None, n_jobs: int | None) -> None:
        items = without_tags(items, set(items.tags.withheld))
        items = items.subset(np.flatnonzero(~np.isnan(items.labels).all(axis=1)))
        self.medium = medium_of(items)
        self.digests = self.medium.encoding.digests(items)
        alike = self.medium.encoding.near_duplicates(items, n_jobs)
        alike = copy_groups(self.digests) if alike is None else alike
        self.given_groups = items.groups or []
        title, patients = patients_of(items)
        self.groups = named_groups(patients, alike, items.bag_ids)
        self.patients = np.array(self.groups or items.bag_ids)
        self.sites = find_sites(items, self.patients, site_column)
        self.items = with_fields(items, groups=named_groups(items.groups, alike, items.bag_ids))
        self.group_plural = f"distinct {self.medium.plural}"
        self.has_patients = bool(patients)  # Otherwise any groups are near copies.
        if patients:
            self.group_plural = group_plural(title, self.medium.noun)

    def __str__(self) -> str:
        n_groups = len(set(self.patients))
        groups = f" of {n_groups} {self.group_plural}" if self.has_patients else f" ({n_groups} distinct)"
        return f"{len(self.items)} {self.medium.plural}" + groups * bool(self.groups)

    def to_frame(self) -> pd.DataFrame:
        columns = {"bag_id": self.items.bag_ids, "group": self.groups}
        frame = pd.DataFrame({title: cells for title, cells in columns.items() if cells})
        return frame.assign(site=self.sites.names, stratum=self.sites.strata) if self.sites else frame


@dataclass
class Evaluation:
    outcomes: list[Outcome]
    tested: Cohort
    label_names: list[str]
    classes: Sequence[list[str]]
    protocol: str  # what was done
    are_sites_held_out: bool = False

    def write(self, name: str, folder: Path, verbose: bool = False) -> None:
        """Unless it is ``verbose``, the measures for specialists are in the page alone."""
        if all(outcome.error for outcome in self.outcomes):
            raise ValueError(f"every fit failed: {self.outcomes[0].error}")
        outcomes = list(map(self._with_one_class, self.outcomes))
        overall = outcome_table(name, outcomes)
        held_out = HeldOut.of(outcomes, self.label_names, self.tested.to_frame())
        by_label = held_out.measures("method", "repeat").rename(columns={"n_with": "n_bags"})

        medium = self.tested.medium
        classes = [self.label_names] if len(self.label_names) == 1 else self.classes
        words = medium.noun, self.tested.group_plural if self.tested.groups else medium.plural
        findings = [
            Findings(str(keys["method"]), rows, classes, *words, self.are_sites_held_out)
            for keys, rows in held_out.by("method")
        ]
        diagnostic = pd.concat(found.diagnostic for found in findings)
        report = Report(f"Evaluation on {name}", folder)
        notes = [self.protocol, *failure_notes(overall)]
        for found in findings:
            notes += [f"The verdict on {found.method}:"] * (len(findings) > 1) + [*found.summary()]
        advice = list(findings[0].advice()) if len(findings) == 1 else []
        tables = {"annotation": overall[ANNOTATION_COLUMNS], "per_label": by_label.assign(dataset=name)}
        report.add(
            Section("In short", notes + self._site_notes() + advice),
            diagnostic=diagnostic,
            predictions=held_out.table,
            **tables,
        )
        for found in findings:
            for section in found.sections():
                is_printed = verbose or section.title not in FOR_SPECIALISTS
                section.title += f": {found.method}" * (len(findings) > 1)
                (report.add if is_printed else report.parts.append)(section)
        report.close()

    def _with_one_class(self, outcome: Outcome) -> Outcome:
        """A rival knows nothing of class columns, and is taken to give each item its likeliest class."""
        if outcome.scores is None or outcome.decisions is None:
            return outcome
        decisions = outcome.decisions.astype(np.int64)
        for names in self.classes:
            tags = list(map(self.label_names.index, names))
            decisions[:, tags] = np.eye(len(tags))[outcome.scores[:, tags].argmax(axis=1)]
        return outcome._replace(decisions=decisions)

    def _site_notes(self) -> list[str]:
        if not (sites := self.tested.sites):
            return []
        values = sorted(set(sites.names))
        return [
            f"The sites are the {len(values)} values of {sites.titles[0]!r}: {listed(values)}. A model may "
            f"learn those in place of the tags, so it must also tell apart {self.tested.medium.plural} that "
            f"agree in {listed(sites.titles)}. If these are no sites, but follow from the tags, give "
            f"--site-column with the right column or {NO_SITES!r}."
        ]


def on_splits(
    taggers: Mapping[str, AutoTagger], cohort: Cohort, repeats: int, seed: int, n_jobs: int
) -> Evaluation:
    """Every model on the same splits: by site, or else at random. Three of those test each item once."""
    items, medium = cohort.items, cohort.medium
    if len(items) < 3:
        raise ValueError(f"at least 3 {medium.plural} are needed to split them for an evaluation")
    by_site = site_splits(cohort.sites, items.labels, cohort.patients) if cohort.sites else []
    splits = by_site or random_splits(len(items), seed, repeats, check_groups(items.groups, len(items)), True)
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
        for repeat, (train, test) in enumerate(splits):
            announce(f"Fitting {name} on split {repeat + 1} of {len(splits)}")
            outcome = _tested(name, tagger, items.subset(train), items.subset(test), items.labels[test])
            outcomes.append(outcome._replace(repeat=repeat, rows=test))
    if on_bags:
        bags = medium.encoding.as_bags(items, encoder)
        data = with_fields(bags, groups=items.groups, instance_labels=None, instance_tags=None)
        outcomes += split_outcomes(data, on_bags, splits, n_jobs)
    order = list(taggers)
    outcomes.sort(key=lambda outcome: (outcome.repeat, order.index(outcome.method)))

    protocol = f"{cohort}, each tested by a model that saw nothing of its site."
    if not by_site:
        protocol = f"{cohort}. A model learned from two thirds of them, and was tested on the rest."
        protocol += f" That was done {repeats} times, on different thirds." * (repeats > 1)
        if cohort.has_patients:
            protocol += f" None of the {cohort.group_plural} was on both sides."
        elif cohort.groups:
            protocol += " Near copies stayed on one side."
        protocol += f" A {medium.noun} counts as often as it is tested." * (repeats > 3)
    return Evaluation(outcomes, cohort, items.label_names, items.tags.classes, protocol, bool(by_site))


def on_test_items(taggers: Mapping[str, AutoTagger], train: Cohort, test: Cohort, path: Path) -> Evaluation:
    """Every model fitted on all of ``train``, and scored on ``test``, which was read from ``path``."""
    names = train.items.label_names
    truth = in_label_order(test.items, names, train.items.tags.classes, path, "test_tags")
    outcomes = [_tested(name, tagger, train.items, test.items, truth) for name, tagger in taggers.items()]
    protocol = f"Trained on {train}, and tested on {test} in {path.name} that are new to the model."
    return Evaluation(outcomes, test, names, train.items.tags.classes, protocol)


def of_saved_model(model: AutoTagger, file: Path, test: Cohort, path: Path) -> Evaluation:
    names, estimator = model.label_names_, model._estimator()
    columns = rules_of(estimator).class_column
    classes = [np.array(names)[columns == column].tolist() for column in range(columns.max() + 1)]
    classes = classes or [column for column in test.items.tags.classes if set(column) == set(names)]
    truth = in_label_order(test.items, names, classes, path, "tags")
    outcome = Outcome(model._chain().method, 0, truth, **scores_of(model, test.items, len(names)))
    protocol = f"{file.name}, tested on {test} that it was not fitted on."
    if not hasattr(estimator, "seen_"):
        protocol = (
            f"{file.name}, tested on {test}. An earlier release saved it, with no record of what it was "
            "fitted on. If that was any of these, the figures are too good: fit it again to find out."
        )
    return Evaluation([outcome], test, names, classes, protocol)


def new_to_training(test: Any, train: Cohort, path: Path, n_jobs: int | None) -> Collection:
    """The test items that are no copy of a training item, however near, and share no group with one."""
    encoding, items = train.medium.encoding, train.items
    if isinstance(test, Dataset):
        in_training_order = check_bags(test, items.bags.n_features, items.bags.feature_names)
        is_seen = np.isin(bag_digests(in_training_order), train.digests)
    else:
        is_seen = np.isin(encoding.digests(test), train.digests)
        both = [*items.paths, *test.paths] if hasattr(test, "paths") else [*items.passages, *test.passages]
        alike = encoding.near_duplicates(both, n_jobs)
        if alike is not None:
            is_seen |= np.isin(alike[len(items) :], alike[: len(items)])
    # An item that is a group by itself may have any name.
    trained = {group.casefold() for group in train.given_groups if not group.startswith("(")}
    is_seen |= [group.casefold() in trained for group in test.groups or [""] * len(test)]
    return _unseen(test, is_seen, path)


def new_to_model(test: Any, model: AutoTagger, path: Path) -> Collection:
    """The test items whose digests the saved model lacks."""
    chain = model._chain()
    seen = getattr(chain.estimator, "seen_", np.empty(0, np.uint64))
    is_seen = np.isin(medium_of(test).encoding.digests(test), seen)
    if takes(chain.estimator) == "bags":
        # A model that was fitted by itself knows only the bags that it was given, in its order of features.
        is_seen |= np.isin(bag_digests(chain.estimator._new_bags(chain.encoded(test))), seen)
    return _unseen(test, is_seen, path)


def _unseen(test: Collection, is_seen: np.ndarray, path: Path) -> Collection:
    """A patient with one training item is known to the model, and all their items are left out."""
    medium, ids = medium_of(test), np.array(test.bag_ids)
    if test.groups:
        is_seen = np.isin(test.groups, np.array(test.groups)[is_seen])
    why = f"the model is fitted on them, or on {medium.plural} of their group"
    if is_seen.all():
        raise ValueError(f"none of the {medium.plural} of {path} is new: {why}")
    warn_of(path, f"{medium.plural} left out, as {why}", ids[is_seen].tolist())
    return test.subset(~is_seen)


def _tested(name: str, tagger: AutoTagger, train: Collection, test: Collection, truth: np.ndarray) -> Outcome:
    return attempt(name, 0, truth, partial(fit_and_score, tagger, train, train.tags, test))


def in_label_order(
    test: Collection, names: list[str], classes: Sequence[list[str]], path: Path, flag: str
) -> np.ndarray:
    """(n_test, n_labels) under the training names: as spelt, else in any letter case and spacing.

    A tag that the test items' table lacks may not have been looked for, and is unknown. But an item
    that has one of the ``classes`` lacks the others.
    """
    matches = match_names(test.label_names, names)
    spelt = [
        name if match is None else names[match] for name, match in zip(test.label_names, matches, strict=True)
    ]
    if not set(spelt) & set(names):
        raise OptionError(
            f"{path} has none of the training labels, such as {names[0]!r}: name its tags with "
            + option(flag)
        )
    warn_of(path, "labels left out, as they are unknown in training", sorted(set(spelt) - set(names)))
    is_same = np.equal.outer(spelt, names)
    present = (test.labels == 1) @ is_same
    marks = np.where((np.isnan(test.labels) @ is_same & ~present) | ~is_same.any(axis=0), np.nan, present)
    for column in classes:
        cells = np.ix_(present[:, np.isin(names, column)].any(axis=1), np.isin(names, column))
        marks[cells] = present[cells]
    unscored = np.array(names)[np.isnan(marks).all(axis=0)].tolist()
    warn_of(path, "tags that it lacks, which are not scored", unscored)
    return compact(marks)
