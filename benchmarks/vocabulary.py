"""The protocol for large vocabularies: tag a set's test photos, and begin new tags from three examples."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold

from cmiml_numba.evaluation.experiment import Experiment, RunSettings
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.metrics.instances import mean_average_precision
from cmiml_numba.models.tag_problems import ignoring_tag_warnings
from cmiml_numba.photos.collection import MarkedPhotos
from cmiml_numba.photos.tagger.estimator import PhotoTagger

VOCABULARY_METHODS = {"PhotoTagger": False, "PhotoTagger-quick": True}
VOCABULARY_METRICS = (
    *("f1_five_words", "mean_average_precision", "average_precision"),
    *("f1_predict", "share_right", "f1_thresholds", "new_tags"),
)
_N_WORDS, _N_FOLDS, _N_EXAMPLES = 5, 5, 3
_NEW_TAG_COUNTS = 20, 200


def run_vocabulary(method: str, data: MarkedPhotos, seed: int, n_jobs: int) -> dict[str, float]:
    """The ``VOCABULARY_METRICS`` of one of the ``VOCABULARY_METHODS``."""
    train = data.subset(~data.is_test)
    test = data.subset(data.is_test)
    truth = test.label_frame.to_numpy()
    model = PhotoTagger(quick=VOCABULARY_METHODS[method], random_state=seed, n_jobs=n_jobs, verbose=1)
    with ignoring_tag_warnings():
        probabilities = model.fit(train.paths, train.label_frame).predict_proba(test.paths)
        thresholds = _thresholds(model, train, seed)
        new_tags = new_tag_precision(model, data, seed)
    ranks = np.argsort(np.argsort(-probabilities, axis=1, kind="stable"), axis=1)
    figures = (
        word_f1(truth, ranks < _N_WORDS),
        mean_average_precision(truth, probabilities),
        average_precision(truth, probabilities),
        word_f1(truth, probabilities > 0.5),
        truth[probabilities > 0.5].sum() / max(np.count_nonzero(probabilities > 0.5), 1),
        word_f1(truth, probabilities > thresholds),
        new_tags,
    )
    return dict(zip(VOCABULARY_METRICS, map(float, figures), strict=True))


def word_f1(truth: np.ndarray, given: np.ndarray) -> float:
    """The harmonic mean of the words' mean precision and mean recall. A word that is never given has 0."""
    hits = (given & (truth == 1)).sum(axis=0)
    precision = np.mean(hits / np.maximum(given.sum(axis=0), 1))
    recall = np.mean(hits / np.maximum(truth.sum(axis=0), 1))
    return float(2 * precision * recall / max(precision + recall, 1e-12))


def new_tag_precision(model: Any, data: MarkedPhotos, seed: int) -> float:
    """The mean average precision over the other photos, of words that are known by name and three photos."""
    counts = data.label_frame.sum()
    truth = data.label_frame.loc[:, counts.between(*_NEW_TAG_COUNTS)]
    if truth.empty:
        return np.nan
    rng = np.random.default_rng(seed)
    known = pd.DataFrame(np.nan, truth.index, truth.columns)
    for word in truth:
        known.loc[rng.choice(truth.index[truth[word] == 1], _N_EXAMPLES, replace=False), word] = 1
    scores = clone(model).fit(data.paths, known).decision_function(data.paths)
    return mean_average_precision(truth.mask(known == 1).to_numpy(), scores)


def _thresholds(model: Any, train: MarkedPhotos, seed: int) -> np.ndarray:
    """(n_labels,) c · (a word's count / the largest)^a, with the c and a of the best cross-validated F1."""
    truth = train.label_frame.to_numpy()
    held_out = np.empty(truth.shape)
    for inner, rows in KFold(_N_FOLDS, shuffle=True, random_state=seed).split(truth):
        fold = clone(model).fit(train.subset(inner).paths, train.label_frame.iloc[inner])
        held_out[rows] = fold.predict_proba(train.subset(rows).paths)
    frequencies = truth.sum(axis=0) / truth.sum(axis=0).max()
    candidates = [
        c * frequencies**a for c, a in product(np.arange(0.1, 0.75, 0.05), np.arange(0, 0.55, 0.05))
    ]
    return max(candidates, key=lambda thresholds: word_f1(truth, held_out > thresholds))


class VocabularyExperiment(Experiment[MarkedPhotos]):
    """Which of many words unseen photos have."""

    task = "vocabulary"

    def method_names(self, data: MarkedPhotos) -> list[str]:
        return list(VOCABULARY_METHODS)

    def run(self, data: MarkedPhotos, settings: RunSettings) -> pd.DataFrame:
        return pd.DataFrame(
            {"dataset": data.name, "method": method, "repeat": repeat}
            | run_vocabulary(method, data, settings.seed + repeat, settings.n_jobs)
            for method in self.chosen(data, settings)
            for repeat in range(settings.repeats or 1)
        )
