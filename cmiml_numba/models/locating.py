"""What the models share that say where each tag is, and which given tags are wrong."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, bag_digests
from cmiml_numba.data.collection import check_file_rows, tags_of
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import InstanceClassifier, either, score_table
from cmiml_numba.models.tag_table.estimator import TableLearner
from cmiml_numba.models.tag_table.rules import TagRules, rules_of
from cmiml_numba.models.training import Training


class TagLocator(InstanceClassifier, TableLearner):
    """An estimator whose bag scores are log odds, and which gives each instance a probability for each tag.

    Its predictor also has ``instance_probabilities(bags, tags, support, n_jobs)`` and
    ``likeliest(probabilities, bags, tags)``. It works on a block of bags at a time, so the bags may lie in a
    memory map, in files, or in ``Partitions`` on a cluster.
    """

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score each tag for each bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels) array
            Log odds; positive means present. A class's are against its best rival.
        """
        return self._as_asked(self._scores(self._by_bag(self._bag_scores, bags)))

    def instance_scores(self, bags: Any) -> np.ndarray:
        """Score each tag for each instance, taking no account of the rest of its bag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.

        Returns
        -------
        (n_instances, n_labels) array
            Higher is likelier. The rows are the instances, bag after bag.
        """
        return self._by_instance(
            lambda block, *_: self._predictor().instance_scores(block, self.n_jobs), bags
        )

    def predict_instances(self, bags: Any, Y: Any = None) -> np.ndarray:
        """Label each instance of new bags.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get one of its tags; the others may get any.

        Returns
        -------
        (n_instances,) array
            A label index for each instance, bag after bag; -1 where the model can answer "none" and does.
        """
        return self._by_instance(lambda block, tags, _: self._label_instances(block, tags), bags, Y)

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Give each bag a probability for each tag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.

        Returns
        -------
        (n_bags, n_labels) array
            Calibrated on the training bags' held-out scores.
        """
        return self._probabilities(score_table(self, bags))

    def predict_instance_proba(self, bags: Any, Y: Any = None) -> np.ndarray:
        """Give each instance of new bags a probability for each tag.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays, a 3-D array or Partitions
            Bags with the training features.
        Y : (n_bags, n_labels) array or DataFrame, optional
            Their tags. The instances of a tagged bag get only its tags; the others follow the predicted ones.

        Returns
        -------
        (n_instances, n_labels) array
            Where tags may overlap, a row may sum to more than 1.
        """
        return self._by_instance(lambda block, tags, _: self._mapped_probabilities(block, tags), bags, Y)

    def describe_tags(self) -> pd.DataFrame:
        """Say how each tag was understood, from the training bags' tags alone.

        Returns
        -------
        DataFrame
            One row a tag, indexed by its name. ``n_bags`` have it, and it covers an estimated ``share`` of
            their instances. Its ``account`` is ``"shared"`` if it shares out its bags with their other tags,
            ``"own"`` if it is found on its own, ``"overlapping"`` if it is found on its own because it lies
            on another tag's instances, and ``"everywhere"`` if it is on too many bags to be located. A
            ``note`` names the classes, and says why a tag is not predicted.
        """
        check_is_fitted(self)
        own = self._locator()
        return self._described("n_bags", {"account": own.accounts_, "share": own.shares_})

    def _fit(self, training: Training, **arguments: Any) -> Self:
        digests = bag_digests(training.bags)
        return self._fit_table(training)._having_seen(digests, training.known_cells)

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        """The instances of the bags that the fit left out are labelled as those of new bags are."""
        super()._with_table(given, rows, rules, audit)
        own = self._locator()
        own.bag_ids_ = given.bag_ids
        if isinstance(given.bags, Partitions):
            return self
        probabilities, labels = own.instance_probabilities_, own.instance_labels_
        probabilities *= rules.has_map
        if len(others := np.setdiff1d(np.arange(len(given.labels)), rows)):
            new, tags = given.bags[others], given.labels[others]
            order = np.r_[given.bags.rows_of(rows), given.bags.rows_of(others)].argsort()
            probabilities = np.vstack([probabilities, self.predict_instance_proba(new, tags)])[order]
            labels = np.r_[labels, self.predict_instances(new, tags)][order]
        own.instance_probabilities_ = probabilities
        own.instance_labels_ = self.instance_labels_ = labels
        return self

    def _training(self, bags: Any, Y: Any, groups: Any) -> Training:
        return checked_training(bags, Y, groups)

    def _blocks(self, bags: Any) -> Blocks:
        check_is_fitted(self)
        return Blocks(bags if isinstance(bags, Partitions) else self._new_bags(bags))

    def _by_bag(self, function: Callable[[Bags], np.ndarray], bags: Any) -> np.ndarray:
        return self._blocks(bags).stack(lambda block: function(self._new_bags(block.bags)))

    def _by_instance(
        self, function: Callable[..., np.ndarray], bags: Any, Y: Any = None, support: Any = None
    ) -> np.ndarray:
        """``function`` takes a block's bags, their given tags, and their rows of ``support`` or None."""
        blocks = self._blocks(bags)
        check_file_rows(bags, Y)
        tags = self._given_tags(Y, len(blocks.sizes))

        def task(block: Block, tags: np.ndarray, support: np.ndarray | None = None) -> np.ndarray:
            return function(self._new_bags(block.bags), tags, support)

        return blocks.by_instance(
            task, tags, *([] if support is None else [np.broadcast_to(support, tags.shape)])
        )

    def _locator(self) -> Any:
        """The estimator that holds the results on the training bags."""
        return self

    def _bag_ids(self) -> list[str | int] | None:
        return self._locator().bag_ids_

    def _instance_probabilities(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self._predictor().instance_probabilities(bags, tags, None, self.n_jobs)

    def _mapped_probabilities(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self._instance_probabilities(bags, tags) * rules_of(self).has_map

    def _label_instances(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self._predictor().likeliest(self._mapped_probabilities(bags, tags), bags, tags)


class ReviewedLocator(TagLocator):
    """A locator that audits every cell of its tags, and learns from those that a person has checked."""

    def fit(
        self,
        bags: Any,
        Y: Any = None,
        verified: Any = None,
        *,
        original: Any = None,
        y: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags : Dataset, Bags, a list of 2-D arrays or frames, a 3-D array or Partitions
            The training bags. Partitions carry their own tags.
        Y : (n_bags, n_labels) array, sparse matrix or DataFrame
            Their tags, as 0/1, -1/+1 or booleans. A frame's columns name the labels. NaN is unknown.
            1-D means one label, or a class for each bag if it holds names.
        verified : (n_bags, n_labels) mask, optional
            The cells of ``Y`` that a person has checked. They are taken as true, and leave the audit.
        original : as ``Y``, optional
            The tags before they were checked. The faults that were found then tell the audit how many remain.
        y : as ``Y``, optional
            scikit-learn's name for it.
        groups : (n_bags,) array, optional
            Each bag's patient, site or the like. A group is always held out whole.

        Returns
        -------
        self
        """
        return self._fit(checked_training(bags, either(Y, y), groups, verified, original))


def checked_training(bags: Any, Y: Any, groups: Any, verified: Any = None, original: Any = None) -> Training:
    """From the arguments of ``fit``, where the bags may be ``Partitions``."""
    if not isinstance(bags, Partitions):
        return Training.checked(bags, Y, groups, verified, original)
    if Y is not None or not bags.label_names:
        raise ValueError("partitions must carry their own labels, and take no Y")
    tags, own_groups = bags._tags()
    return Training.of(
        bags, tags_of(bags, tags, verified, original), own_groups if groups is None else groups
    )
