"""What the estimators have in common.

A subclass declares its fitted fields, among them ``predictor_``, and writes ``_learn``, which validates the
parameters, calls the solver and returns those fields. The public methods here do the rest.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import bag_digests
from cmiml_numba.data.collection import check_file_rows, tags_of
from cmiml_numba.data.labels import is_one_column
from cmiml_numba.data.names import are_numbered, label_order
from cmiml_numba.data.tag_table import TagTable, as_tag_table, one_column_a_class
from cmiml_numba.data.validation import check_bags
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.models.training import Training
from cmiml_numba.state.estimator import StoredEstimator
from cmiml_numba.state.fields import MAY_BE_ABSENT, OF_TRAINING_ITEMS


def score_table(model: Any, items: Any) -> np.ndarray:
    """(n_items, n_labels) a model's ``decision_function``, also where that is 1-D for two classes."""
    scores = model.decision_function(items)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def either(Y: Any, y: Any) -> Any:
    """The labels, under our name for them or scikit-learn's."""
    if Y is not None and y is not None:
        raise ValueError("give the labels as Y or as y, not as both")
    return y if Y is None else Y


class _Classes:
    """``classes_``: the labels' positions, as scikit-learn has them for a multi-label classifier; or the
    values of ``y``, if that was one column of classes.

    It takes the integers [0, 1] for the two classes of one label, and then keeps one column of
    ``predict_proba``. So the positions of two labels are given as objects, which it leaves alone.
    """

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if "classes_" not in vars(model):
            raise AttributeError(f"this {type(model).__name__} has no classes_ until it is fitted")
        classes = vars(model)["classes_"]
        are_two_tags = len(vars(model).get("label_names_", ())) == 2 and "answers_classes_" not in vars(model)
        return np.asarray(classes, dtype=object) if are_two_tags else classes

    def __set__(self, model: Any, classes: Any) -> None:
        vars(model)["classes_"] = classes


class TagClassifier(ClassifierMixin, StoredEstimator):
    """An estimator that predicts tags, of bags or of photos."""

    label_names_: list[str]
    classes_: np.ndarray = _Classes()  # type: ignore[assignment]
    signed_labels_: Annotated[bool, MAY_BE_ABSENT]
    answers_classes_: Annotated[bool, MAY_BE_ABSENT]  # whether ``predict`` gives one of ``classes_`` an item
    # The training items' digests, sorted. They name no item, but let an evaluation know one again.
    seen_: Annotated[np.ndarray, MAY_BE_ABSENT]

    def __init_subclass__(cls, **options: Any) -> None:
        # With metadata routing, the groups of the outer folds also go to a fit that takes them, unasked.
        takes_groups = "groups" in inspect.signature(getattr(cls, "fit", cls)).parameters
        setattr(cls, "__metadata_request__fit", {"groups": takes_groups})
        super().__init_subclass__(**options)

    @staticmethod
    def _label_fields(
        label_names: list[str], is_signed: bool = False, class_values: np.ndarray | None = None
    ) -> dict[str, Any]:
        if class_values is not None:
            return {"label_names_": label_names, "classes_": class_values, "answers_classes_": True}
        # scikit-learn's scorers would negate the scores of an estimator with a single class.
        fields = {"label_names_": label_names, "classes_": np.arange(max(len(label_names), 2))}
        return fields | {"signed_labels_": True} if is_signed else fields

    def _having_seen(self, digests: np.ndarray, known: np.ndarray) -> Self:
        """Keep the ``digests`` (n_items,) of the items with any cell in the mask ``known``."""
        self.seen_ = np.unique(digests[known.any(axis=1)])
        return self

    def _as_asked(self, scores: np.ndarray) -> np.ndarray:
        """What ``decision_function`` answers. Of two classes, scikit-learn wants the second one's lead."""
        is_binary = "answers_classes_" in vars(self) and len(self.classes_) == 2
        return (scores[:, 1] - scores[:, 0]) / 2 if is_binary else scores

    def _present(self, scores: np.ndarray) -> np.ndarray:
        """What ``predict`` answers for these (n_items, n_labels) scores."""
        if "answers_classes_" in vars(self):
            return self.classes_[scores.argmax(axis=1)]
        if self.__dict__.get("signed_labels_"):
            warnings.warn(
                "predict answers 0/1, but the training labels were -1/+1, so accuracy and the like would "
                "count every absent tag as a mistake: fit and score on Y > 0",
                stacklevel=3,
            )
        return (scores > 0).astype(np.int64)

    def _new_labels(self, Y: Any, n_bags: int) -> np.ndarray:
        """(n_bags, n_labels) 0/1 labels in the training order, with NaN where they are unknown."""
        tags = as_tag_table(self._by_column(Y), n_bags, len(self.label_names_))
        return tags.cells[:, label_order(tags.label_names, self.label_names_)]

    def _average_precision(self, items: Any, tags: TagTable, sample_weight: Any) -> float:
        """What ``score`` answers."""
        scores = score_table(self, items)
        return average_precision(self._new_labels(tags, len(scores)), scores, sample_weight)

    def _true_tags(self, items: Any, Y: Any) -> TagTable:
        """The table that the arguments of ``score`` stand for."""
        return tags_of(items, self._by_column(Y))

    def _by_column(self, Y: Any) -> Any:
        # A few items need not show every class, so the model's own make the columns.
        is_classes = "answers_classes_" in vars(self) and is_one_column(Y)
        return one_column_a_class(Y, self.classes_) if is_classes else Y

    def _given_tags(self, Y: Any, n_bags: int) -> np.ndarray:
        """As ``_new_labels``, but an unknown tag is not given, and None means that no tag is."""
        if Y is None:
            return np.zeros((n_bags, len(self.label_names_)), dtype=np.int64)
        return (self._new_labels(Y, n_bags) == 1).astype(np.int64)

    def _given_or_predicted(self, items: Any, given: np.ndarray) -> np.ndarray:
        """(n_items, n_labels) mask of the ``given`` tags, or else of an item's predicted ones."""
        return np.where(given.any(axis=1, keepdims=True), given, score_table(self, items)) > 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, True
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
            labels. 1-D means one label, or a class for each bag if it holds names. NaN is unknown.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Each bag's patient, site or the like. A group is always held out whole.

        Returns
        -------
        self
        """
        return self._fit(Training.checked(bags, either(Y, y), groups))

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score each tag for each bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features; or ``Partitions``, if ``fit`` takes those.

        Returns
        -------
        (n_bags, n_labels) array
            Positive means present. The estimator's description says what else a score means. A class's log
            odds are against its best rival. For two classes it is (n_bags,), and positive for the second.
        """
        return self._as_asked(self._decisions(bags))

    def predict(self, bags: Any) -> np.ndarray:
        """Say which tags each bag has.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features; or ``Partitions``, if ``fit`` takes those.

        Returns
        -------
        (n_bags, n_labels) array
            1 where :meth:`decision_function` is positive, else 0; with a warning if ``fit`` was given -1/+1.
            If it was given one column of classes, (n_bags,) each bag's class.
        """
        return self._present(score_table(self, bags))

    def score(self, bags: Any, Y: Any = None, *, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the bags' tags are ranked.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features; or ``Partitions``, if ``fit`` takes those.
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
        Y = self._true_tags(bags, either(Y, y))
        check_file_rows(bags, Y)
        return self._average_precision(bags, Y, sample_weight)

    def _fit(self, training: Training, **arguments: Any) -> Self:
        complete = training.complete()
        digests = bag_digests(complete.bags)
        return self._keep(complete, self._learn(complete, **arguments))._having_seen(
            digests, complete.known_cells
        )

    def _learn(self, training: Training) -> Mapping[str, Any]:
        """The fitted fields by attribute. It must not change the estimator."""
        raise NotImplementedError

    def _keep(self, training: Training, fields: Mapping[str, Any]) -> Self:
        return self._replace_fit({**self._input_fields(training), **fields})

    def _input_fields(self, training: Training) -> dict[str, Any]:
        fields = self._label_fields(training.label_names, training.is_signed, training.class_values)
        fields["n_features_in_"] = training.bags.n_features
        names = training.bags.feature_names
        # Partitions number the features that have no names.
        if names and (isinstance(training.bags, Bags) or not are_numbered(names)):
            fields["feature_names_in_"] = names
        return fields

    def _decisions(self, bags: Any) -> np.ndarray:
        """(n_bags, n_labels) from bags in any form that the estimator takes."""
        return self._bag_scores(self._new_bags(bags))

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

    instance_labels_: Annotated[np.ndarray, OF_TRAINING_ITEMS]

    def instance_scores(self, bags: Any) -> np.ndarray:
        """Score each tag for each instance, taking no account of the rest of its bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or a 3-D array
            Bags with the training features; or ``Partitions``, if ``fit`` takes those.

        Returns
        -------
        (n_instances, n_labels) array
            Higher is likelier. The rows are the instances, bag after bag.
        """
        return self._by_instance(lambda checked, _: self._instance_scores(checked), bags)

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
            Bags with the training features; or ``Partitions``, if ``fit`` takes those.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get one of its tags; the others may get any.

        Returns
        -------
        (n_instances,) array
            A label index for each instance, bag after bag; -1 where the model can answer "none" and does.
        """
        return self._by_instance(self._label_instances, bags, Y)

    def _by_instance(self, function: Callable[..., np.ndarray], bags: Any, Y: Any = None) -> np.ndarray:
        """``function`` of the checked bags and their given tags."""
        check_file_rows(bags, Y)
        bags = self._new_bags(bags)
        return function(bags, self._given_tags(Y, len(bags)))

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self._predictor().instance_scores(bags, self.n_jobs)

    def _fit(self, training: Training, **arguments: Any) -> Self:
        super()._fit(training, **arguments)
        is_left_out = np.asarray(~training.known_cells.all(axis=1))
        if is_left_out.any():
            labels = self._label_instances(training.bags.loaded(), training.labels)
            labels[~is_left_out[training.bags.bag_index]] = self.instance_labels_
            self.instance_labels_ = labels
        return self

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
