"""The same inner cross-validation for every rival."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from cmiml_numba.linear.folds import make_folds, mean_over_folds
from cmiml_numba.models.base import SearchedClassifier
from cmiml_numba.models.defaults import fit_scaling
from cmiml_numba.models.training import Training


class Tuned(SearchedClassifier):
    """An estimator tuned as :class:`CMIMLCV` is: one setting at a time, by average precision on 3 folds.

    Parameters
    ----------
    estimator : classifier of bags
        It is cloned for each fit.
    grid : dict of candidates by parameter, optional
        By default the estimator's ``search_grid``.
    cv : int or splitter
        The number of shuffled folds, or a scikit-learn splitter.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, cv_results_ : as in :class:`CMIMLCV`

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.baselines.Tuned(cm.CMIML(), {"penalty": (1, 3)}).fit(bags, tags)
    >>> model.predict([[[0.1], [0.0]], [[5.1], [5.0]]]).tolist()
    [[1, 0], [0, 1]]

    See Also
    --------
    sklearn.model_selection.GridSearchCV : Tries every combination of settings.

    References
    ----------
    Cawley and Talbot, "On Over-fitting in Model Selection and Subsequent Selection Bias in Performance
    Evaluation", JMLR 2010, for why each split is tuned anew.
    """

    def __init__(
        self,
        estimator: Any,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        cv: Any = 3,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv
        self.random_state = random_state

    def _learn(self, training: Training) -> dict[str, Any]:
        bags, labels = training.bags, training.labels
        folds = make_folds(self.cv, labels, self.random_state, training.groups)
        defaults = self.estimator.get_params()
        grid = getattr(self.estimator, "search_grid", None) if self.grid is None else self.grid
        if grid is None:
            raise ValueError(f"{type(self.estimator).__name__} has no search_grid: give grid=")
        rows = []

        def groups_of(chosen: Any) -> dict[str, Any]:
            if training.groups is None or not has_fit_parameter(self.estimator, "groups"):
                return {}
            return {"groups": training.groups[chosen]}

        def score(settings: dict[str, Any]) -> float:
            model = clone(self.estimator).set_params(**settings)
            scores = [
                model.fit(bags[fit], labels[fit], **groups_of(fit)).score(bags[out], labels[out])
                for fit, out in folds
            ]
            rows.append({**settings, "mean_test_score": mean_over_folds(scores)})
            return rows[-1]["mean_test_score"]

        best = {name: defaults[name] for name in grid}
        if defaults.get("scaling") == "auto":
            best["scaling"] = fit_scaling("auto", bags, labels).kind
        best_score = score(best)
        for name, values in grid.items():
            for value in [value for value in values if value != best[name]]:
                if (found := score(best | {name: value})) > best_score:
                    best, best_score = best | {name: value}, found
        winner = clone(self.estimator).set_params(**best)
        return {
            "best_estimator_": winner.fit(bags, training.tags(), **groups_of(slice(None))),
            "best_params_": best,
            "best_score_": best_score,
            "cv_results_": pd.DataFrame(rows),
        }
