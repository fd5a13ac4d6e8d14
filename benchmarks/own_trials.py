"""The alignment paper's protocol, with tags that are false, hidden or withheld."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.evaluation.splits import Split, bags_learned_from, random_split
from cmiml_numba.evaluation.trials import Trial
from cmiml_numba.metrics.instances import alignment_scores
from cmiml_numba.models.vsc.margin import top_candidates
from cmiml_numba.registry import Can, entry_of

BACKGROUND_METRICS = ("hidden_unlabelled", "others_unlabelled", "others_accuracy")
Given = tuple[np.ndarray, dict[str, Any]]


class NoisyTrial(Trial):
    """The ``noisy_share`` of the bags, which is one of its columns, each get some ``false_tags``."""

    def given(self, data: Dataset, rng: np.random.Generator) -> Given:
        return add_false_tags(data.labels, self.columns["noisy_share"], self.columns["false_tags"], rng), {}

    def scores(self, data: Dataset, repeat: int, seed: int, is_test: np.ndarray | None) -> pd.Series:
        model, labels = self.fit(data, repeat, seed)
        scores = alignment_scores(data.instance_labels, model.instance_labels_, data.pixel_counts)
        is_false = (labels > data.labels)[labels > 0]
        entry = entry_of(model)
        if is_false.any() and entry is not None and entry.can(Can.AUDIT):
            scores["suspicion_auc"] = roc_auc_score(is_false, model.suspicion_[labels > 0])
            scores["support_auc"] = roc_auc_score(is_false, -model.support_[labels > 0])
        return scores


class HeuristicTrial(Trial):
    """The candidate sets are drawn from the ground truth."""

    def given(self, data: Dataset, rng: np.random.Generator) -> Given:
        rng.permutation(len(data))  # The recorded results were drawn after this.
        candidates = heuristic_candidates(data.instance_labels, len(data.label_names), rng)
        return data.labels, {"candidates": candidates}


class HidingTrial(Trial):
    """The label in its column ``hidden`` is taken out of the tags."""

    def given(self, data: Dataset, rng: np.random.Generator) -> Given:
        return data.labels * np.not_equal(data.label_names, self.columns["hidden"]), {}

    def scores(self, data: Dataset, repeat: int, seed: int, is_test: np.ndarray | None) -> pd.Series:
        model, _ = self.fit(data, repeat, seed)
        hidden = data.label_names.index(self.columns["hidden"])
        return background_scores(data.instance_labels, model.instance_labels_, hidden, data.pixel_counts)


class UnseenTrial(Trial):
    """The estimator labels test bags, and is given none of their tags."""

    def scores(self, data: Dataset, repeat: int, seed: int, is_test: np.ndarray | None) -> pd.Series:
        train, test = fixed_or_random_split(len(data), seed, repeat, is_test)
        bags, truth = bags_learned_from(data, train), data.subset(test)
        model, _ = self.fit(Dataset(bags[train], data.labels[train]), repeat, seed)
        return alignment_scores(
            truth.instance_labels, model.predict_instances(bags[test]), truth.pixel_counts
        )


def add_false_tags(labels: np.ndarray, share: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """A copy in which ``share`` of the bags have ``count`` more tags, or as many as they lacked."""
    noisy = labels.copy()
    for bag in rng.permutation(len(labels))[: round(share * len(labels))]:
        noisy[bag, rng.permutation(np.flatnonzero(labels[bag] == 0))[:count]] = 1
    return noisy


def heuristic_candidates(instance_labels: Any, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """(K, L) each region's TRUE label and three others at random; four at random for a void region."""
    priority = rng.random((len(instance_labels), n_labels)) + (
        instance_labels[:, None] == np.arange(n_labels)
    )
    return top_candidates(priority, np.ones(priority.shape, dtype=bool), 4)


def background_scores(
    instance_labels: Any, predicted: np.ndarray, hidden: int, pixel_counts: Any = None
) -> pd.Series:
    """With the label ``hidden`` removed from the tags: how much of it, and of the rest, stays unlabelled.

    The third value is the accuracy on the rest. All are shares of pixels if known, and otherwise of regions.
    """
    counts = pixel_counts
    if counts is None:
        counts = np.asarray(instance_labels)[:, None] == np.arange(
            max(hidden, predicted.max(), max(instance_labels)) + 1
        )
    of_hidden, of_others = counts[:, hidden], counts.sum(axis=1) - counts[:, hidden]
    answered = np.flatnonzero((predicted >= 0) & (predicted != hidden))
    values = (
        of_hidden[predicted < 0].sum() / of_hidden.sum(),
        of_others[predicted < 0].sum() / of_others.sum(),
        counts[answered, predicted[answered]].sum() / of_others.sum(),
    )
    return pd.Series(values, index=BACKGROUND_METRICS, dtype=float)


def fixed_or_random_split(n_bags: int, seed: int, repeat: int, is_test: np.ndarray | None) -> Split:
    """The training and test bags of a data set's own split, ``is_test`` (n_bags,), if it has one."""
    if is_test is None:
        return random_split(n_bags, seed, repeat)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
