"""What chance gives: the floors for annotation and for alignment."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from cmiml_numba.data.bags import Bags
from cmiml_numba.models.base import (
    BagClassifier,
    InstanceClassifier,
    allowed_labels,
    best_allowed,
    greatest_leads,
)
from cmiml_numba.models.training import Training


@dataclass(frozen=True, eq=False)
class Frequencies:
    frequencies: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) each label's frequency less ½."""
        return np.tile(self.frequencies - 0.5, (len(bags), 1))


class LabelFrequency(BagClassifier):
    """Every bag gets the same scores: the fraction of training bags that have each label, less ½.

    It reads no feature, so it has nothing to scale, tune or run in parallel.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.LabelFrequency().fit(bags, tags)
    >>> model.decision_function([[[9.0]]]).round(3).tolist()
    [[0.167, 0.167]]

    See Also
    --------
    RandomTag : The floor for the labels of instances.

    References
    ----------
    Zhang and Zhou, "A Review on Multi-Label Learning Algorithms", IEEE TKDE 2014, for the measures.
    """

    predictor_: Frequencies

    search_grid: ClassVar[dict[str, tuple]] = {}

    def _learn(self, training: Training) -> dict[str, Any]:
        return {"predictor_": Frequencies(training.labels.mean(axis=0))}


@dataclass(frozen=True)
class RandomScores:
    n_labels: int
    random_state: Any

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) uniform random numbers."""
        return check_random_state(self.random_state).random_sample((len(bags.instances), self.n_labels))


class RandomTag(InstanceClassifier):
    """Every instance takes one of its bag's tags at random.

    Parameters
    ----------
    random_state : int, RandomState or None
        Seeds the draws.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.RandomTag().fit(bags, tags)
    >>> model.instance_labels_[:4].tolist()
    [0, 0, 1, 1]

    See Also
    --------
    LabelFrequency : The floor for the tags of bags.

    References
    ----------
    Liu, Liu, Li and Lu, "Noisy Tag Alignment with Image Regions", for the task.
    """

    predictor_: RandomScores

    def __init__(self, *, random_state: Any = 0) -> None:
        self.random_state = random_state

    def _learn(self, training: Training) -> dict[str, Any]:
        predictor = RandomScores(len(training.label_names), self.random_state)
        allowed = allowed_labels(training.bags, training.labels)
        found = best_allowed(predictor.instance_scores(training.bags, None), allowed)
        return {"predictor_": predictor, "instance_labels_": found}

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return greatest_leads(self.instance_scores(bags), bags)
