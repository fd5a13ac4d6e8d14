"""The floor for annotation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.models.base import BagClassifier
from cmiml_numba.models.training import Training


@dataclass(frozen=True, eq=False)
class Frequencies:
    frequencies: np.ndarray  # (n_labels,)

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) each label's frequency less ½."""
        return np.tile(self.frequencies - 0.5, (len(bags), 1))


class LabelFrequency(BagClassifier):
    """Every bag gets the same scores: the share of training bags that have each label, less ½.

    It reads no feature, so it has nothing to scale, tune or run in parallel.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.LabelFrequency().fit(bags, tags)
    >>> model.decision_function([[[9.0]]]).round(3).tolist()
    [[0.167, 0.167]]
    """

    predictor_: Frequencies

    search_grid: ClassVar[dict[str, tuple]] = {}

    def _learn(self, training: Training) -> dict[str, Any]:
        return {"predictor_": Frequencies(training.labels.mean(axis=0))}
