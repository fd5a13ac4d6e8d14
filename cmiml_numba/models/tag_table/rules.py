"""What a model keeps of its tag table, to turn each tag's log odds into answers.

The tags of one class column exclude each other. Their probabilities are softmax(a · logit + b), with a ≥ 0
and b fitted on held-out logits. A background class, such as "normal", has the logit 0: it is what is left
when no other class is found.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax

_BACKGROUND = re.compile(
    r"normal.*|benign|healthy|neg(ative)?|control|absent|clean|background|other"
    r"|wild[ _-]?type|(no|non|not)\b.*|none",
    re.IGNORECASE,
)
# Pulls each slope towards 1 and each bias towards 0, which keeps them finite on separable data.
_PULL = 0.5
# The highest score of a tag that is not to be predicted. Lower ones keep their order.
_WITHHELD_SCORE = -0.01


@dataclass(frozen=True, eq=False)
class TagRules:
    """The arrays are (n_labels,), unless it says otherwise."""

    n_tagged: np.ndarray
    why_withheld: list[str]  # empty for a tag that is predicted
    has_map: np.ndarray  # mask
    class_column: np.ndarray  # which class column a tag belongs to, or -1
    slopes: np.ndarray
    biases: np.ndarray
    paths: list[str]  # such as "Animals|bear"; empty for a tag at the top
    parents: np.ndarray  # (n_pairs, 2) a tag, and one below it
    only_groups: np.ndarray  # mask of the parents that never stand without a keyword below them

    @property
    def is_withheld(self) -> np.ndarray:
        return np.array(list(map(bool, self.why_withheld)))

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) positive for present. A class's is its log odds against its best rival."""
        is_withheld = self.is_withheld & (self.class_column < 0)
        scores = np.where(is_withheld, np.minimum(logits, _WITHHELD_SCORE), logits)
        for tags in self._class_columns():
            class_logits = self.slopes[tags] * logits[:, tags] + self.biases[tags]
            is_best = np.arange(len(tags)) == class_logits.argmax(axis=1, keepdims=True)
            second, best = np.hsplit(np.sort(class_logits, axis=1)[:, -2:], 2)
            # Even a tie gives one class.
            scores[:, tags] = np.where(is_best, np.maximum(best - second, 1e-12), class_logits - best)
        return self._with_parents(scores, -np.inf)

    def chosen(self, scores: np.ndarray, threshold: float | None, rejected: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) mask of the likely tags that are not ``rejected``, or below one that is."""
        chosen = scores > 0
        above, below = self.parents.T
        if threshold is not None:
            # Below ½, a parent's score may be that of a withheld keyword.
            is_free = ~self.is_withheld & (self.class_column < 0)
            is_free[above] = False
            chosen = (chosen | is_free) & (self.probabilities(scores) > threshold)
        barred = rejected.copy()
        np.logical_or.at(barred.T, below, rejected.T[above])
        return self._with_parents(chosen & ~barred, False)

    def _with_parents(self, values: np.ndarray, least: float) -> np.ndarray:
        """A parent's value is at least that of any keyword below it; just that, if it only groups them."""
        raised = np.where(self.only_groups, least, values)
        np.maximum.at(raised.T, self.parents[:, 0], raised.T[self.parents[:, 1]])
        return raised

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) from :meth:`scores`."""
        probabilities = expit(scores)
        for tags in self._class_columns():
            probabilities[:, tags] = softmax(np.minimum(scores[:, tags], 0), axis=1)
        return probabilities

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) the ``logits``, with each class's against all the others of its column."""
        in_classes = logit(self.probabilities(self.scores(logits)).clip(1e-9, 1 - 1e-9))
        return np.where(self.class_column >= 0, in_classes, logits)

    def _class_columns(self) -> Iterator[np.ndarray]:
        for column in range(self.class_column.max() + 1):
            yield np.flatnonzero(self.class_column == column)


def rules_of(model: Any) -> TagRules:
    """A fitted model's rules. One that has none, such as a rival, treats every tag alike and on its own."""
    if "rules_" in vars(model):
        return model.rules_
    n_labels = len(model.label_names_)
    ones = np.ones(n_labels)
    return TagRules(
        n_tagged=np.zeros(n_labels, dtype=np.int64),
        why_withheld=[""] * n_labels,
        has_map=ones > 0,
        class_column=np.full(n_labels, -1),
        slopes=ones,
        biases=np.zeros(n_labels),
        paths=[""] * n_labels,
        parents=np.empty((0, 2), dtype=np.int64),
        only_groups=ones < 0,
    )


def named_backgrounds(label_names: Sequence[str], classes: Sequence[Sequence[int]]) -> np.ndarray:
    """(n_labels,) mask of the one class of each column, if there is just one, that is named like "normal"."""
    is_background = np.zeros(len(label_names), dtype=bool)
    for tags in classes:
        names = {tag: label_names[tag].rpartition("=")[2].replace("_", " ") for tag in tags}
        named = [tag for tag, name in names.items() if _BACKGROUND.fullmatch(name)]
        is_background[named] = len(named) == 1
    return is_background


def fit_classes(logits: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a and b of one class column, from held-out ``logits`` and ``marks`` (n_items, n_classes)."""
    is_known = (marks == 1).sum(axis=1) == 1
    logits = logits[is_known]
    truth = marks[is_known] == 1
    n_classes = marks.shape[1]
    start = np.r_[np.ones(n_classes), np.zeros(n_classes)]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, biases = np.split(point, 2)
        log_probabilities = log_softmax(slopes * logits + biases, axis=1)
        residuals = np.exp(log_probabilities) - truth
        gradient = np.r_[(residuals * logits).sum(axis=0), residuals.sum(axis=0)]
        drift = point - start
        return _PULL * drift @ drift / 2 - log_probabilities[truth].sum(), gradient + _PULL * drift

    bounds = [(0, None)] * n_classes + [(None, None)] * n_classes
    slopes, biases = np.split(minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-13}).x, 2)
    return slopes, biases
