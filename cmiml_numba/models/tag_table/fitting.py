"""Fitting any of our models on a table of tags as it really is.

1. Fit on the items that have a known tag, and get each one's held-out logits.
2. From those, find the tags that cannot be seen, the class that is only a background, and the empty rows that
   are not tagged yet. Guess the unknown cells.
3. If that has changed the table, fit once more.
4. Calibrate the classes, and audit the known cells.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from cmiml_numba.data.keyword_tree import descendants, implied
from cmiml_numba.models.audit.audited import Audited
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.tag_table.auditing import table_audit
from cmiml_numba.models.tag_table.empty_rows import hidden_tags
from cmiml_numba.models.tag_table.learned import Fit, Learned, Signal
from cmiml_numba.models.tag_table.rules import TagRules, fit_classes, named_backgrounds, rules_of
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.messages import item_noun
from cmiml_numba.state.fields import MAY_BE_ABSENT, declared_fields

# A class is a background if the absence of the others ranks its items better, by this much AUROC.
_BACKGROUND_MARGIN = 0.08
# A tag may be a mark of "not tagged yet" if it stands alone on this fraction of at least so many items, in a
# table whose other items have on average this many tags.
_ALONE_FRACTION, _FEWEST_MARKED, _TAGS_OF_OTHERS = 0.9, 5, 1.3
# With this AUROC, it is a subject of its own.
_PLAIN_TO_SEE = 0.95


class TableLearner(Audited):
    """An estimator that learns through :func:`fit_tag_table`.

    A subclass writes ``_learn_once``, and gives its log odds to ``_scores``.
    """

    rules_: Annotated[TagRules, MAY_BE_ABSENT]  # Models of releases 0.1.0 and 0.2.0 have none.

    def _learn_once(self, training: Training) -> Learned:
        """A fitted copy, with its held-out scores. It must not change this estimator."""
        raise NotImplementedError

    def _fit_table(self, training: Training, learn: Callable[[Training], Learned] | None = None) -> Self:
        fitted = vars(fit_tag_table(learn or self._learn_once, training))
        names = [field.attribute for field in declared_fields(type(self))]
        return self._replace_fit({name: fitted[name] for name in names if name in fitted})

    def _copy_with(self, fields: Mapping[str, Any]) -> Self:
        return copy(self)._replace_fit(fields)

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        """Complete a copy that was fitted on these ``rows`` of the ``given`` table."""
        self.__dict__.update(rules_=rules, audit_=audit)
        return self

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        return rules_of(self).scores(logits)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return rules_of(self).probabilities(scores)

    def _described(self, count: str, columns: Mapping[str, Any]) -> pd.DataFrame:
        """The frame of ``describe_tags``: the number of items under ``count``, the ``columns``, and notes."""
        rules = rules_of(self)
        notes = [f"not predicted: {why}" if why else "" for why in rules.why_withheld]
        for tag in np.flatnonzero(rules.only_groups):
            notes[tag] = notes[tag] or "follows from the keywords below it"
        for tag in np.flatnonzero(rules.class_column >= 0):
            notes[tag] = "a class" if rules.has_map[tag] else "the default class, which gets no map"
        n_tagged = rules.n_tagged if "rules_" in vars(self) else self._audit().tags.sum(axis=0)
        frame = {count: n_tagged, **columns, "note": notes}
        return pd.DataFrame(frame, index=pd.Index(self.label_names_, name="label"))


def fit_tag_table(learn: Callable[[Training], Learned], given: Training) -> Any:
    """The fitted estimator, with its rules and its audit."""
    why_withheld = [given.withheld.get(tag, "") for tag in range(len(given.label_names))]
    is_background = named_backgrounds(given.label_names, given.classes)
    is_taught = ~is_background & ~np.array(list(map(bool, why_withheld)))
    seeded = _with_seeds(given)
    known = _with_negatives(given, seeded)
    fit = _fit_known(learn, given, seeded * is_taught, known)

    first_signal = fit.learned_signal()
    is_unseen = first_signal.is_unseen
    hidden_background = _backgrounds(fit, is_background)
    is_background |= hidden_background
    marks_untagged, untagged = _untagged_rows(fit, given, is_taught & ~is_unseen, first_signal)
    is_taught &= ~is_background & ~marks_untagged
    labels = _guessed(fit, given._replace(labels=seeded), first_signal) * is_taught
    known[untagged] = False
    if len(untagged) or not np.array_equal(labels[fit.rows], fit.training.labels):
        del fit  # Its held-out scores may be large.
        fit = _fit_known(learn, given, labels, known)
        is_unseen |= fit.learned_signal().is_unseen

    is_unseen[list(given.seeds)] = False  # The user asked for them.
    for tag in np.flatnonzero(is_unseen & is_taught):
        why_withheld[tag] = f"held-out {item_noun()}s show it no better than chance"
    for tag in np.flatnonzero(marks_untagged):
        why_withheld[tag] = f"it only marks the {item_noun()}s that are not tagged yet"
    rules = _rules(fit, given, why_withheld, is_background)
    audit = table_audit(fit, given, rules, untagged)
    return fit.learned.model._with_table(given, fit.rows, rules, audit)


def rows_to_learn_from(given: Training) -> np.ndarray:
    """The items that :func:`fit_tag_table` may fit on. Of the others nothing is known."""
    return np.flatnonzero(_with_negatives(given, _with_seeds(given)).any(axis=1))


def _with_seeds(given: Training) -> np.ndarray:
    """(n_items, n_labels) the 0/1 tags, and each new tag's seeds."""
    labels = given.labels.copy() if given.seeds else given.labels
    for tag, rows in given.seeds.items():
        labels[rows, tag] = 1
    return labels


def _with_negatives(given: Training, seeded: np.ndarray) -> np.ndarray:
    """The cells to learn from.

    A new tag, or one that has only positives, is contrasted with its unknown cells.
    """
    known = given.known_cells | (seeded > given.labels)
    has_negatives = (known & (seeded == 0)).any(axis=0)
    has_negatives[list(given.seeds)] = False
    # Items of which nothing is known serve for that only if no others can.
    rows = known.any(axis=1) | ~has_negatives.any()
    return known | np.outer(rows, ~has_negatives)


def _fit_known(
    learn: Callable[[Training], Learned], given: Training, labels: np.ndarray, known: np.ndarray
) -> Fit:
    rows = np.flatnonzero(known.any(axis=1))
    training = given._replace(labels=labels, known=known).rows(rows)
    return Fit(learn(training), rows, training)


def _backgrounds(fit: Fit, is_named: np.ndarray) -> np.ndarray:
    """(n_labels,) mask of the classes that no instance shows, in the columns that have no "normal"."""
    is_background = np.zeros_like(is_named)
    located = fit.learned.located
    for tags in map(np.array, fit.training.classes):
        if is_named[tags].any():
            continue
        by_absence = located.copy()
        for tag in tags:
            by_absence[:, tag] = -logsumexp(located[:, tags[tags != tag]], axis=1)
        gains = (fit.signal(by_absence).auc - fit.signal(located).auc)[tags]
        is_background[tags[gains.argmax()]] = gains.max() > _BACKGROUND_MARGIN
    return is_background


def _untagged_rows(
    fit: Fit, given: Training, is_seen: np.ndarray, signal: Signal
) -> tuple[np.ndarray, np.ndarray]:
    """(n_labels,) mask of the tags that only mark untagged items; and the rows of all untagged items."""
    held_out = fit.learned.held_out
    marks = fit.training.marks
    present = (marks == 1) & is_seen
    # An item with a class, or with a verified cell, has been looked at.
    in_classes = [tag for tags in given.classes for tag in tags]
    was_seen = given.labels[fit.rows][:, in_classes].any(axis=1)
    # Nor is a row empty if only new tags are in question.
    was_seen |= given.seeds.keys() >= set(np.flatnonzero(is_seen))
    if fit.training.review is not None:
        was_seen |= fit.training.review.verified.any(axis=1)

    is_marker = np.zeros_like(is_seen)
    n_tags = present.sum(axis=1)
    n_alone = present[n_tags == 1].sum(axis=0)
    stands_alone = n_alone >= np.maximum(_ALONE_FRACTION * present.sum(axis=0), _FEWEST_MARKED)
    for tag in np.flatnonzero(stands_alone & (signal.auc < _PLAIN_TO_SEE)):
        of_others = n_tags[(n_tags > 0) & ~present[:, tag]]
        if tag not in in_classes and len(of_others) and of_others.mean() >= _TAGS_OF_OTHERS:
            others = is_seen & (np.arange(len(is_seen)) != tag)
            marked = present[:, tag] & (n_tags == 1)
            is_marker[tag] = hidden_tags(held_out[:, others], marks[:, others], marked).fraction > 0.5

    telling = is_seen & ~is_marker
    is_empty = ~present[:, telling].any(axis=1) & ~was_seen
    if not is_empty.any():
        return is_marker, fit.rows[is_empty]
    return is_marker, fit.rows[hidden_tags(held_out[:, telling], marks[:, telling], is_empty).rows]


def _guessed(fit: Fit, given: Training, signal: Signal) -> np.ndarray:
    """(n_items, n_labels) the 0/1 tags, with the likelier value in the unknown cells of the fitted rows."""
    is_unknown = ~given.known_cells[fit.rows]
    if not is_unknown.any():
        return given.labels
    probabilities = expit(fit.learned.held_out)
    likely = (probabilities > 0.5) & (not fit.learned.masks_unknown)
    for tag in np.flatnonzero((is_unknown & fit.training.known_cells).any(axis=0)):
        # Only positives were known, so the fit gives the probability of being *marked*. That is c times the
        # probability of the tag, where c is its value on the known positives (Elkan and Noto, 2008).
        positives = probabilities[fit.training.labels[:, tag] > 0, tag]
        c = positives.mean() if len(positives) else 1.0
        stands_out = signal.is_learned[tag] and c > 1.2 * probabilities[:, tag].mean()
        likely[:, tag] = stands_out & (probabilities[:, tag] > c / 2)
    likely[:, list(given.seeds)] = False  # Those have had their guess.
    labels = given.labels.copy()
    labels[fit.rows] |= likely & is_unknown
    return labels


def _rules(fit: Fit, given: Training, why_withheld: list[str], is_background: np.ndarray) -> TagRules:
    n_labels = len(why_withheld)
    class_column = np.full(n_labels, -1)
    slopes = np.ones(n_labels)
    biases = np.zeros(n_labels)
    for column, tags in enumerate(given.classes):
        class_column[tags] = column
        logits = fit.learned.held_out[:, tags] * ~is_background[tags]
        slopes[tags], biases[tags] = fit_classes(logits, given.marks[fit.rows][:, tags])
    slopes[is_background] = 0
    paths = list(given.paths or [""] * n_labels)
    below = descendants(given.label_names, paths)
    parents = np.array([(parent, tag) for parent in below for tag in below[parent]], dtype=np.int64).reshape(
        -1, 2
    )
    present = given.labels > 0
    only_groups = np.isin(np.arange(n_labels), list(below)) & ~(present & ~implied(present, below)).any(
        axis=0
    )
    only_groups &= present.any(axis=0)
    # What a mere parent shows by itself does not matter.
    why_withheld = [
        given.withheld.get(tag, "") if only_groups[tag] else why for tag, why in enumerate(why_withheld)
    ]
    n_tagged = present.sum(axis=0)
    return TagRules(
        n_tagged, why_withheld, ~is_background, class_column, slopes, biases, paths, parents, only_groups
    )
