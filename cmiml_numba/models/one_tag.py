"""A model of one tag, as scikit-learn's binary classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d


class OneTag(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Choose this to use a model of one tag with scikit-learn's tools that need a binary classifier.

    Our models answer with one column a tag. ``neg_log_loss``, ``TunedThresholdClassifierCV`` and
    ``CalibratedClassifierCV`` expect one column a class, and predictions in the coding of ``y``.

    Parameters
    ----------
    estimator : classifier of bags or of photos
        It is cloned for the fit.

    Attributes
    ----------
    estimator_ : the fitted model, to locate the tag with or to save
    classes_ : (2,) the values of ``y``, sorted; the second means that the tag is present

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]]] * 8
    >>> model = cm.OneTag(cm.CMIML()).fit(bags, ["normal", "tumour"] * 8)
    >>> model.predict([[[5.1], [5.0]]]).tolist()
    ['tumour']

    See Also
    --------
    TagFinder : Takes one tag, or one column of classes, without this wrapper.

    References
    ----------
    Dietterich, Lathrop and Lozano-Pérez, "Solving the Multiple Instance Problem with Axis-Parallel
    Rectangles", Artificial Intelligence, 1997.
    Pedregosa et al., "Scikit-learn: Machine Learning in Python", JMLR, 2011.
    """

    # With metadata routing, ask for the groups as our other models do.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, bags: Any, y: Any, groups: Any = None) -> Self:
        """Learn from bags and their classes.

        Parameters
        ----------
        bags : as the estimator takes them
            The training bags or photos.
        y : (n_bags,) array
            Any two values.
        groups : (n_bags,) array, optional
            Passed on to the estimator's ``fit``.

        Returns
        -------
        self
        """
        classes, present = np.unique(column_or_1d(y), return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"y must hold two different values, not {len(classes)}")
        given = {} if groups is None else {"groups": groups}
        self.estimator_, self.classes_ = clone(self.estimator).fit(bags, present, **given), classes
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score the tag for each bag.

        Parameters
        ----------
        bags : as the estimator takes them
            New bags or photos.

        Returns
        -------
        (n_bags,) array
            Positive means the second class.
        """
        check_is_fitted(self)
        return self.estimator_.decision_function(bags)[:, 0]

    def predict(self, bags: Any) -> np.ndarray:
        """Give each bag its class.

        Parameters
        ----------
        bags : as the estimator takes them
            New bags or photos.

        Returns
        -------
        (n_bags,) array
            Values of ``classes_``.
        """
        present = self.decision_function(bags) > 0
        return self.classes_[present.astype(np.intp)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, bags: Any) -> np.ndarray:
        """Give each bag a probability for each class, if the estimator has probabilities.

        Parameters
        ----------
        bags : as the estimator takes them
            New bags or photos.

        Returns
        -------
        (n_bags, 2) array
            In the order of ``classes_``.
        """
        check_is_fitted(self)
        present = self.estimator_.predict_proba(bags)
        return np.hstack([1 - present, present])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags, tags.classifier_tags.multi_class = get_tags(self.estimator).input_tags, False
        return tags
