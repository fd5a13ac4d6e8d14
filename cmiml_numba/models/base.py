"""What the estimators share.

A subclass declares its fitted fields, among them ``predictor_``, and writes ``_learn``, which validates the
parameters, calls the solver and returns those fields. The public methods here do the rest.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.collection import groups_of, tags_of
from cmiml_numba.data.label_rows import check_file_rows
from cmiml_numba.data.names import are_numbered, label_order
from cmiml_numba.data.validation import bag_ids_of_frame, check_bags, check_labels, label_names_of
from cmiml_numba.linear.folds import check_groups
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.models.review import Review
from cmiml_numba.state.estimator import StoredEstimator
from cmiml_numba.state.fields import MAY_BE_ABSENT


class Training(NamedTuple):
    """Checked training data."""

    bags: Any  # ``Bags``; or ``Partitions``, for the estimators that take them
    labels: np.ndarray  # (n_bags, n_labels) 0/1
    label_names: list[str]
    bag_ids: list[str | int] | None
    review: Review | None = None
    groups: np.ndarray | None = None  # (n_bags,) codes; give them to ``make_folds``
    is_signed: bool = False  # whether the labels were given as -1/+1

    @classmethod
    def checked(cls, bags: Any, Y: Any, groups: Any = None) -> Training:
        """From what a user gave to ``fit``."""
        items = bags
        bags = check_bags(items)
        Y = tags_of(items, Y)
        groups = groups_of(items, groups)
        labels = check_labels(Y, len(bags))
        check_file_rows(bags, Y)
        names, groups = label_names_of(Y, labels.shape[1]), check_groups(groups, len(bags))
        return cls(bags, labels, names, bag_ids_of_frame(Y), groups=groups, is_signed=is_signed(Y))

    def label_frame(self) -> pd.DataFrame:
        """The labels with their names and ids, to fit another estimator on."""
        return pd.DataFrame(self.labels, index=self.bag_ids, columns=self.label_names)


def either(Y: Any, y: Any) -> Any:
    """The labels, under our name for them or scikit-learn's."""
    if Y is not None and y is not None:
        raise ValueError("give the labels as Y or as y, not as both")
    return y if Y is None else Y


def is_signed(Y: Any) -> bool:
    """Whether labels that have passed their check are coded -1/+1."""
    return bool(np.any((Y.tocoo().data if sparse.issparse(Y) else np.asarray(Y)) == -1))


class _Classes:
    """``classes_``: the labels' positions, as scikit-learn has them for a multi-label classifier.

    It takes the integers [0, 1] for the two classes of one label, and then keeps one column of
    ``predict_proba``. So the positions of two labels are given as objects, which it leaves alone.
    """

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if "classes_" not in vars(model):
            raise AttributeError(f"this {type(model).__name__} has no classes_ until it is fitted")
        classes = vars(model)["classes_"]
        return np.asarray(classes, dtype=object) if len(vars(model).get("label_names_", ())) == 2 else classes

    def __set__(self, model: Any, classes: Any) -> None:
        vars(model)["classes_"] = classes


class TagClassifier(ClassifierMixin, StoredEstimator):
    """An estimator that predicts tags, of bags or of photos."""

    label_names_: list[str]
    classes_: np.ndarray = _Classes()  # type: ignore[assignment]
    signed_labels_: Annotated[bool, MAY_BE_ABSENT]

    def __init_subclass__(cls, **options: Any) -> None:
        # With metadata routing, the groups of the outer folds also go to a fit that takes them, unasked.
        takes_groups = "groups" in inspect.signature(getattr(cls, "fit", cls)).parameters
        setattr(cls, "__metadata_request__fit", {"groups": takes_groups})
        super().__init_subclass__(**options)

    @staticmethod
    def _label_fields(label_names: list[str], is_signed: bool = False) -> dict[str, Any]:
        # scikit-learn's scorers would negate the scores of an estimator with a single class.
        fields = {"label_names_": label_names, "classes_": np.arange(max(len(label_names), 2))}
        return fields | {"signed_labels_": True} if is_signed else fields

    def _present(self, scores: np.ndarray) -> np.ndarray:
        """What ``predict`` answers for these scores."""
        if self.__dict__.get("signed_labels_"):
            warnings.warn(
                "predict answers 0/1, but the training labels were -1/+1, so accuracy and the like would "
                "count every absent tag as a mistake: fit and score on Y > 0",
                stacklevel=3,
            )
        return (scores > 0).astype(np.int64)

    def _new_labels(self, Y: Any, n_bags: int) -> np.ndarray:
        """(n_bags, n_labels) 0/1 labels in the training order."""
        labels = check_labels(Y, n_bags, len(self.label_names_))
        return labels[:, label_order(label_names_of(Y, labels.shape[1]), self.label_names_)]

    def _given_tags(self, Y: Any, n_bags: int) -> np.ndarray:
        """As ``_new_labels``, but None means that no bag has been tagged."""
        if Y is None:
            return np.zeros((n_bags, len(self.label_names_)), dtype=np.int64)
        return self._new_labels(Y, n_bags)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags


class BagClassifier(TagClassifier):
    """An estimator that says which labels a bag has.

    Its predictor has ``bag_scores(bags, n_jobs)``, unless the estimator overrides ``_bag_scores``. It does so
    to build on one of its own public methods, which a user's subclass may have changed.
    """

    n_features_in_: int

    # For the estimators that have no such parameter.
    n_jobs: int | None = None

    def fit(self, bags: Any, Y: Any = None, *, y: Any = None, groups: Any = None) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or frames, or a 3-D array
            The training bags.
        Y : (n_bags, n_labels) array, sparse matrix or DataFrame
            Their tags, as 0/1, -1/+1 or booleans; by default a ``Dataset``'s own. A frame's columns name the
            labels. 1-D means one label.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Each bag's patient, site or the like. The folds of a model with a ``cv`` keep each group whole.

        Returns
        -------
        self
        """
        training = self._training(bags, either(Y, y), groups)
        return self._keep(training, self._learn(training))

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score each tag for each bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels) array
            Positive means present. The class's description says what else a score means.
        """
        return self._bag_scores(self._new_bags(bags))

    def predict(self, bags: Any) -> np.ndarray:
        """Say which tags each bag has.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels) array
            1 where :meth:`decision_function` is positive, else 0; with a warning if ``fit`` was given -1/+1.
        """
        return self._present(self.decision_function(bags))

    def score(self, bags: Any, Y: Any = None, *, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the bags' tags are ranked.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame
            Their true tags. A frame's columns are matched by name.
        y : as ``Y``, optional
            scikit-learn's name for it.
        sample_weight : (n_bags,) array, optional
            How much each counts.

        Returns
        -------
        float
            Average precision, as in :func:`annotation_scores`.
        """
        Y = tags_of(bags, either(Y, y))
        check_file_rows(bags, Y)
        scores = self.decision_function(bags)
        return average_precision(self._new_labels(Y, len(scores)), scores, sample_weight)

    def _training(self, bags: Any, Y: Any, groups: Any) -> Training:
        return Training.checked(bags, Y, groups)

    def _learn(self, training: Training) -> Mapping[str, Any]:
        """The fitted fields by attribute. It must not change the estimator."""
        raise NotImplementedError

    def _keep(self, training: Training, fields: Mapping[str, Any]) -> Self:
        shared = self._label_fields(training.label_names, training.is_signed)
        shared["n_features_in_"] = training.bags.n_features
        names = training.bags.feature_names
        # Partitions number the features that have no names.
        if names and (isinstance(training.bags, Bags) or not are_numbered(names)):
            shared["feature_names_in_"] = names
        return self._replace_fit({**shared, **fields})

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return self._predictor().bag_scores(bags, self.n_jobs)

    def _predictor(self) -> Any:
        # Each subclass declares it with its own type.
        return self.predictor_

    def _new_bags(self, bags: Any) -> Bags:
        check_is_fitted(self)
        return check_bags(bags, self.n_features_in_, self.__dict__.get("feature_names_in_"))


class SearchedClassifier(BagClassifier):
    """An estimator that tunes another, and then answers with the winner."""

    best_estimator_: Any
    best_params_: dict[str, Any]
    best_score_: float
    cv_results_: pd.DataFrame

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        return self.best_estimator_.decision_function(bags)

    def _fitted_parts(self) -> list[Any]:
        return [self.__dict__.get("best_estimator_")]


class InstanceClassifier(BagClassifier):
    """An estimator that also labels instances. Its predictor has ``instance_scores(bags, n_jobs)`` too."""

    instance_labels_: np.ndarray

    def instance_scores(self, bags: Any) -> np.ndarray:
        """Score each tag for each instance, taking no account of the rest of its bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.

        Returns
        -------
        (n_instances, n_labels) array
            Higher is likelier. The rows are the instances, bag after bag.
        """
        bags = self._new_bags(bags)
        return self._predictor().instance_scores(bags, self.n_jobs)

    def fit_predict(self, bags: Any, Y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, and label the training instances.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            The training bags.
        Y : (n_bags, n_labels) array or DataFrame
            Their tags.
        **fit_params : values by name
            Further arguments of ``fit``.

        Returns
        -------
        (n_instances,) array
            A label index for each instance, bag after bag; -1 where the model can answer "none" and does.
        """
        return self.fit(bags, Y, **fit_params).instance_labels_

    def predict_instances(self, bags: Any, Y: Any = None) -> np.ndarray:
        """Label each instance of new bags.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get one of its tags; the others may get any.

        Returns
        -------
        (n_instances,) array
            A label index for each instance, bag after bag; -1 where the model can answer "none" and does.
        """
        check_file_rows(bags, Y)
        bags = self._new_bags(bags)
        return self._label_instances(bags, self._given_tags(Y, len(bags)))

    def _label_instances(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return best_allowed(self.instance_scores(bags), allowed_labels(bags, tags))


def allowed_labels(bags: Bags, labels: np.ndarray) -> np.ndarray:
    """(n_instances, n_labels) mask of each instance's bag's tags; of every label, if the bag has none."""
    return ((labels > 0) | ~labels.any(axis=1, keepdims=True))[bags.bag_index]


def best_allowed(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(n_instances,) the allowed label with the highest score."""
    return np.where(allowed, scores, -np.inf).argmax(axis=1)


def greatest_leads(scores: np.ndarray, bags: Bags) -> np.ndarray:
    """(n_bags, n_labels) from instances' scores: a label's greatest lead over the others at any instance."""
    if scores.shape[1] > 1:
        second, first = np.hsplit(np.partition(scores, -2, axis=1)[:, -2:], 2)
        scores = scores - np.where(scores == first, second, first)
    return np.maximum.reduceat(scores, bags.offsets[:-1])
