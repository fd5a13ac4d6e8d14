"""The base of the models that say where each tag is, and which given tags are wrong."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import Blocks, bag_digests
from cmiml_numba.data.collection import check_file_rows, groups_of, tags_of
from cmiml_numba.data.partitions import Partitions
from cmiml_numba.data.tag_table import Evidence
from cmiml_numba.data.validation import check_bags
from cmiml_numba.models.answers import (
    KeptAnswers,
    check_positions,
    kept_answers,
    recalled_answers,
    show_by_bag,
    with_evidence,
)
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import InstanceClassifier, either, score_table
from cmiml_numba.models.refining import Refinement, refined
from cmiml_numba.models.tag_table.fitting import TableLearner
from cmiml_numba.models.tag_table.rules import TagRules, rules_of
from cmiml_numba.models.training import Training
from cmiml_numba.registry import Can, entry_of
from cmiml_numba.state.fields import MAY_BE_ABSENT

_ANSWERED_LOG_ODDS = 20.0  # of a tag, for a bag in which a person has found it


class TagLocator(InstanceClassifier, TableLearner):
    """An estimator whose bag scores are log odds, and which gives each instance a probability for each tag.

    Its predictor also has ``instance_probabilities(bags, tags, support, n_jobs)`` and
    ``likeliest(probabilities, bags, tags)``. It works on a block of bags at a time, so the bags may lie in a
    memory map, in files, or in ``Partitions`` on a cluster.
    """

    refinement_: Annotated[Refinement, MAY_BE_ABSENT]
    answers_: Annotated[KeptAnswers, MAY_BE_ABSENT]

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
            or no. A yes gives its bag the tag, and a no takes none away. A yes to a class such as
            "normal" says only that the instance has no other class.

        Returns
        -------
        self
        """
        return self._fit(checked_training(bags, either(Y, y), groups, verified, original, evidence))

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
        return self._by_instance(self._instance_probabilities, bags, Y)

    def describe_tags(self) -> pd.DataFrame:
        """Say how each tag was understood, from the training bags' tags alone.

        Returns
        -------
        DataFrame
            One row a tag, indexed by its name. ``n_bags`` have it, and it covers an estimated ``share`` of
            their instances. ``account`` says how it is located: ``"shared"``, by dividing each bag among its
            tags; ``"own"``, on its own; ``"overlapping"``, on its own because it lies on another tag's
            instances; or ``"everywhere"``, not at all because nearly all bags have it. A ``note`` names the
            classes, and says why a tag is not predicted.
        """
        check_is_fitted(self)
        locator = self._locator()
        return self._described("n_bags", {"account": locator.strategies_, "share": locator.shares_})

    def _fit(self, training: Training, **arguments: Any) -> Self:
        digests = bag_digests(training.bags)
        self._fit_table(training, lambda known: refined(self._learn_once(known), known))
        return self._having_seen(digests, training.known_cells)

    def _with_table(self, given: Training, rows: np.ndarray, rules: TagRules, audit: Audit) -> Self:
        """The instances of the bags that the fit left out are labelled as those of new bags are."""
        super()._with_table(given, rows, rules, audit)
        locator = self._locator()
        locator.bag_ids_ = given.bag_ids
        if isinstance(given.bags, Partitions):
            return self
        probabilities, labels = locator.instance_probabilities_, locator.instance_labels_
        probabilities *= rules.has_map
        if len(others := np.setdiff1d(np.arange(len(given.labels)), rows)):
            new, tags = given.bags[others], given.labels[others]
            order = np.r_[given.bags.rows_of(rows), given.bags.rows_of(others)].argsort()
            probabilities = np.vstack([probabilities, self.predict_instance_proba(new, tags)])[order]
            labels = np.r_[labels, self.predict_instances(new, tags)][order]
        if given.evidence:
            self.answers_ = kept_answers(given)
            show_by_bag(probabilities, given.bags, given.evidence, self.label_names_)
        if "refinement_" in vars(self) or given.evidence:
            labels = self._likeliest(self._exclusive(probabilities), given.bags, given.labels)
        locator.instance_probabilities_ = probabilities
        locator.instance_labels_ = self.instance_labels_ = labels
        return self

    def _blocks(self, bags: Any) -> Blocks:
        check_is_fitted(self)
        return Blocks(bags if isinstance(bags, Partitions) else self._new_bags(bags))

    def _by_bag(self, function: Callable[[Bags], np.ndarray], bags: Any) -> np.ndarray:
        return self._blocks(bags).stack(lambda block: function(self._new_bags(block.bags)))

    def _by_instance(
        self, function: Callable[..., np.ndarray], bags: Any, Y: Any = None, support: Any = None
    ) -> np.ndarray:
        """``function`` takes a block's bags, their given tags, and their rows of any ``support``."""
        blocks = self._blocks(bags)
        check_file_rows(bags, Y)
        tags = self._given_tags(Y, len(blocks.sizes))
        tables = [tags] if support is None else [tags, np.broadcast_to(support, tags.shape)]
        return blocks.by_instance(lambda block, *rows: function(self._new_bags(block.bags), *rows), *tables)

    def _locator(self) -> Any:
        """The estimator that holds the results on the training bags."""
        return self

    def _bag_ids(self) -> list[str | int] | None:
        return self._locator().bag_ids_

    def _refinement(self, bags: Bags) -> Refinement | None:
        return self.refinement_ if "refinement_" in vars(self) and self.refinement_.suits(bags) else None

    def _answers(self, bags: Bags) -> list[Evidence]:
        return recalled_answers(self.answers_, bags) if "answers_" in vars(self) else []

    def _decisions(self, bags: Any) -> np.ndarray:
        return self._scores(self._by_bag(self._bag_logits, bags))

    def _bag_logits(self, bags: Bags) -> np.ndarray:
        """The first stage's, after the second stage and the answers."""
        logits = self._bag_scores(bags)
        if stage := self._refinement(bags):
            logits = stage.bag_logits(logits, stage.instance_logits(bags), bags.offsets)
        for row, evidence in enumerate(self._answers(bags)):
            has_a_yes = [any(evidence.get(name, {}).values()) for name in self.label_names_]
            logits[row, has_a_yes] = np.maximum(logits[row, has_a_yes], _ANSWERED_LOG_ODDS)
        return logits

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        scores = super()._instance_scores(bags)
        if stage := self._refinement(bags):
            scores[:, stage.tags] = stage.instance_logits(bags)
        return scores

    def _instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None = None
    ) -> np.ndarray:
        """The first stage's, after the second stage, the rules and the answers."""
        probabilities = self._predictor().instance_probabilities(bags, tags, support, self.n_jobs)
        rules = rules_of(self)
        if stage := self._refinement(bags):
            logits = stage.instance_logits(bags)
            bag_logits = stage.bag_logits(self._bag_scores(bags), logits, bags.offsets)
            stage.revise(probabilities, logits, bags, rules.log_odds(bag_logits), tags)
        probabilities = probabilities * rules.has_map
        show_by_bag(probabilities, bags, self._answers(bags), self.label_names_)
        return self._exclusive(probabilities) if stage else probabilities

    def _exclusive(self, probabilities: np.ndarray) -> np.ndarray:
        """Where tags cannot overlap, a row sums to at most 1, and a sure tag leaves the others nothing."""
        if (entry := entry_of(self)) and not entry.can(Can.OVERLAP):
            probabilities *= (probabilities == 1) | (probabilities < 1).all(axis=1, keepdims=True)
            probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1)
        return probabilities

    def _label_instances(self, bags: Bags, tags: np.ndarray, support: np.ndarray | None = None) -> np.ndarray:
        return self._likeliest(self._instance_probabilities(bags, tags, support), bags, tags)

    def _likeliest(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        labels = self._predictor().likeliest(probabilities, bags, tags)
        if "answers_" in vars(self):
            # Even a model that always gives a tag gives none that was denied.
            labels[probabilities[np.arange(len(labels)), labels] == 0] = -1
        return labels


def checked_training(
    bags: Any, Y: Any, groups: Any, verified: Any = None, original: Any = None, evidence: Any = None
) -> Training:
    """From the arguments of ``fit``, where the bags may be ``Partitions``."""
    if not isinstance(bags, Partitions):
        checked = check_bags(bags)
        tags = with_evidence(tags_of(bags, Y, verified, original), evidence, getattr(bags, "bag_ids", None))
        check_file_rows(checked, tags)
        training = Training.of(checked, tags, groups_of(bags, groups))
        check_positions(training)
        return training
    if evidence is not None:
        raise ValueError("evidence needs the bags on this machine, and not in partitions")
    return Training.of_partitions(bags, Y, groups, verified, original)
