"""An ordinary classifier on each bag's pooled features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

from cmiml_numba.data.bags import Bags, pool
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.training import Training
from cmiml_numba.runtime.threads import thread_count

_N_TREES = 300
# A label that every training bag has scores plus half of this; one that none has, minus half.
_CERTAIN = 1e6


@dataclass(frozen=True, eq=False)
class PooledClassifiers:
    is_forest: bool
    estimators: list[Any]  # the one forest; or a classifier for each label, with None for a constant label
    origin: np.ndarray  # (3 n_features,) subtracted from the pooled features
    frequencies: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) the classifier's own score, or its probability less ½."""
        features = pool(bags) - self.origin
        if self.is_forest:
            return self.estimators[0].predict(features).reshape(len(features), -1) - 0.5
        scores = np.empty((len(features), len(self.estimators)))
        for label, model in enumerate(self.estimators):
            if model is None:
                scores[:, label] = _CERTAIN * (self.frequencies[label] - 0.5)
            elif hasattr(model, "decision_function"):  # scikit-learn's way to ask its classifiers
                scores[:, label] = model.decision_function(features)
            else:
                scores[:, label] = model.predict_proba(features)[:, 1] - 0.5
        return scores


def fit_forest(
    features: np.ndarray, labels: np.ndarray, random_state: Any, n_jobs: int | None
) -> PooledClassifiers:
    """One forest for all the 0/1 ``labels`` (n_bags, n_labels), on pooled ``features`` (n_bags, d)."""
    # Trees work in float32, which would lose features that sit far from zero.
    origin = np.median(features, axis=0)
    # On 0/1 labels, squared error makes the same splits as Gini impurity, and is much faster.
    forest = RandomForestRegressor(
        _N_TREES, max_features="sqrt", random_state=random_state, n_jobs=thread_count(n_jobs)
    )
    forest.fit(features - origin, labels if labels.shape[1] > 1 else labels[:, 0])
    # Threads would add the trees' votes in a varying order, and so break ties at random.
    return PooledClassifiers(True, [forest.set_params(n_jobs=1)], origin, labels.mean(axis=0))


def fit_each_label(features: np.ndarray, labels: np.ndarray, estimator: Any) -> PooledClassifiers:
    """A clone of ``estimator`` for each label that varies."""
    fitted = [clone(estimator).fit(features, column) if np.ptp(column) else None for column in labels.T]
    return PooledClassifiers(False, fitted, np.zeros(features.shape[1]), labels.mean(axis=0))


class PooledFeatures(BagClassifier):
    """A scikit-learn classifier on the minimum, maximum and mean of each feature over the bag.

    Parameters
    ----------
    estimator : classifier, optional
        Cloned for each label. By default, one random forest of 300 trees serves all the labels.
    random_state : int, RandomState or None
        Seeds the default forest.
    n_jobs : int, optional
        The default forest's threads; all by default.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.PooledFeatures().fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    cmiml_numba.Tagger : Combines pooled features with a model of the instances.

    References
    ----------
    Gärtner, Flach, Kowalczyk and Smola, "Multi-Instance Kernels", ICML 2002, for minima and maxima.
    """

    predictor_: PooledClassifiers

    def __init__(self, estimator: Any = None, *, random_state: Any = 0, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> dict[str, Any]:
        features = pool(training.bags)
        if self.estimator is None:
            return {"predictor_": fit_forest(features, training.labels, self.random_state, self.n_jobs)}
        return {"predictor_": fit_each_label(features, training.labels, self.estimator)}
