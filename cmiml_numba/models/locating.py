"""What the models share that say where each tag is, and which given tags are wrong."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Block, Blocks, bag_digests
from cmiml_numba.data.collection import check_file_rows, layout_fingerprint, tags_of
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.tag_table import show_answers
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import InstanceClassifier, either, score_table
from cmiml_numba.models.refining import Refinement, refined
from cmiml_numba.models.tag_table.estimator import TableLearner
from cmiml_numba.models.tag_table.rules import TagRules, rules_of
from cmiml_numba.models.training import Training
from cmiml_numba.registry import Can, entry_of
from cmiml_numba.state.fields import MAY_BE_ABSENT


class TagLocator(InstanceClassifier, TableLearner):
    """An estimator whose bag scores are log odds, and which gives each instance a probability for each tag.

    Its predictor also has ``instance_probabilities(bags, tags, support, n_jobs)`` and
    ``likeliest(probabilities, bags, tags)``. It works on a block of bags at a time, so the bags may lie in a
    memory map, in files, or in ``Partitions`` on a cluster.
    """

    refinement_: Annotated[Refinement, MAY_BE_ABSENT]
    # By a bag's ``layout_fingerprint`` and then by tag, the pairs of a position and a person's answer.
    answers_: Annotated[dict[str, dict[str, list[Any]]], MAY_BE_ABSENT]

    def fit(
        self, bags: Any, Y: Any = None, *, y: Any = None, groups: Any = None, evidence: Any = None
    ) -> Self:
        """Learn from bags and their tags. A fit that fails leaves the model as it was.

        Parameters
        ----------
        bags, Y, y, groups, evidence : as in :meth:`TagFinder.fit`
            The training bags, their tags, and any answers about single instances.

        Returns
        -------
        self
        """
        return self._fit(checked_training(bags, either(Y, y), groups, evidence=evidence))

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
        return self._as_asked(self._scores(self._by_bag(self._refined_scores, bags)))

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

        def scores(block: Bags, *_: Any) -> np.ndarray:
            first = self._predictor().instance_scores(block, self.n_jobs)
            if stage := self._refinement(block):
                first[:, stage.tags] = stage.instance_logits(block)
            return first

        return self._by_instance(scores, bags)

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
        self._fit_table(training, lambda own: refined(self._learn_once(own), own))
        return self._having_seen(digests, training.known_cells)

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
        if given.evidence:
            self.answers_ = {}
            for row, part in enumerate(np.split(probabilities, given.bags.offsets[1:-1])):
                if evidence := given.evidence[row]:
                    show_answers(part, evidence, self.label_names_)
                    pairs = {name: list(map(list, answers.items())) for name, answers in evidence.items()}
                    self.answers_[_fingerprint(given.bags, row)] = pairs
        if "refinement_" in vars(self) or given.evidence:
            labels = self._likeliest(self._exclusive(probabilities), given.bags, given.labels)
        own.instance_probabilities_ = probabilities
        own.instance_labels_ = self.instance_labels_ = labels
        return self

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
        return self._revised(self._instance_probabilities(bags, tags), bags, tags)

    def _refinement(self, bags: Bags) -> Refinement | None:
        return self.refinement_ if "refinement_" in vars(self) and self.refinement_.suits(bags) else None

    def _refined_scores(self, bags: Bags) -> np.ndarray:
        first, stage = self._bag_scores(bags), self._refinement(bags)
        return stage.bag_logits(first, stage.instance_logits(bags), bags.offsets) if stage else first

    def _revised(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        """The first stage's ``probabilities``, after the second stage, the rules and the answers."""
        if stage := self._refinement(bags):
            logits = stage.instance_logits(bags)
            odds = stage.bag_logits(self._bag_scores(bags), logits, bags.offsets)
            stage.revise(probabilities, logits, bags, rules_of(self).log_odds(odds), tags)
        probabilities = probabilities * rules_of(self).has_map
        for row, part in enumerate(
            np.split(probabilities, bags.offsets[1:-1]) if "answers_" in vars(self) else ()
        ):
            pairs = self.answers_.get(_fingerprint(bags, row), {})
            show_answers(part, {name: dict(own) for name, own in pairs.items()}, self.label_names_)
        return self._exclusive(probabilities) if stage else probabilities

    def _exclusive(self, probabilities: np.ndarray) -> np.ndarray:
        """Where tags cannot overlap, a row sums to at most 1, and a sure tag leaves the others nothing."""
        if (entry := entry_of(self)) and not entry.can(Can.OVERLAP):
            probabilities *= (probabilities == 1) | (probabilities < 1).all(axis=1, keepdims=True)
            probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1)
        return probabilities

    def _label_instances(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self._likeliest(self._mapped_probabilities(bags, tags), bags, tags)

    def _likeliest(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        labels = self._predictor().likeliest(probabilities, bags, tags)
        if "answers_" in vars(self):
            # Even a model that always gives a tag gives none that was denied.
            labels[probabilities[np.arange(len(labels)), labels] == 0] = -1
        return labels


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
        evidence: Any = None,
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
        evidence : DataFrame, optional
            Answers about single instances: ``bag_id``, ``position`` from 0, ``label``, and ``present`` as yes
            or no. A yes gives its bag the tag, and a no takes none away.

        Returns
        -------
        self
        """
        return self._fit(checked_training(bags, either(Y, y), groups, verified, original, evidence))


def _fingerprint(bags: Bags, row: int) -> str:
    return layout_fingerprint(bags.passages[row] if bags.passages else bags[row])


def checked_training(
    bags: Any, Y: Any, groups: Any, verified: Any = None, original: Any = None, evidence: Any = None
) -> Training:
    """From the arguments of ``fit``, where the bags may be ``Partitions``."""
    if not isinstance(bags, Partitions):
        return Training.checked(bags, Y, groups, verified, original, evidence)
    if evidence is not None:
        raise ValueError("evidence needs the bags on this machine, and not in partitions")
    if Y is not None or not bags.label_names:
        raise ValueError("partitions must carry their own labels, and take no Y")
    tags, own_groups = bags._tags()
    return Training.of(
        bags, tags_of(bags, tags, verified, original), own_groups if groups is None else groups
    )
