"""The Tagger estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import thinned
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.data.validation import check_choice
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.aligner.fitting import locate, located_by
from cmiml_numba.models.aligner.strategies import JOINT
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.defaults import MEMORY_BUDGET
from cmiml_numba.models.finder.fitting import Finding, find_tags
from cmiml_numba.models.locating import TagLocator
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tagger.method import (
    Mix,
    Mixing,
    embedding_features,
    instance_evidence,
    within_budget,
)
from cmiml_numba.models.tagger.pooled_ridge import PooledRidge, fit_pooled
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import MAY_BE_ABSENT, Alias

PARTS = ("instances", "pooled", "embedding")
ALL_PARTS = (*PARTS, "finder")
# The label context has only one feature for each label, and needs fewer landmarks.
_CONTEXT_LANDMARKS, _CONTEXT_LANDMARKS_A_LABEL = 400, 4


class Tagger(TagLocator):
    """Choose this when the tags of new bags matter most, and they cover much of each bag between them.

    It tags bags, locates each tag and finds the wrong ones, with nothing to tune. Three parts score each tag:
    the instances as :class:`TagAligner` has learned to label them, and kernel regressions on the bag's pooled
    features and on its kernel mean embedding. A logistic regression mixes them and sets each tag's threshold.
    It is fitted on scores that each training bag got while it was held out. A bag's scores are log odds.

    A tag that covers little of its bag, or lies on another tag's instances, is found as :class:`TagFinder`
    finds it. :meth:`describe_tags` says which those are.

    Parameters
    ----------
    allow_none : bool
        Let ``predict_instances`` answer -1, none of the tags.
    parts : sequence of "instances", "pooled", "embedding", "finder"
        The scores that are mixed. ``"finder"`` adds :class:`TagFinder` for every tag, for the bags and for
        their instances. It takes longer, and helps where many instances have no tag, or several.
    label_context : bool
        Mix in one more score, learned from all the tags' first probabilities together.
    memory_budget : float
        Bytes that a fit may take beside the data. It streams to keep to them, and failing that takes fewer
        landmarks and warns.
    scaling : {"auto", "standard", "hellinger", "unit", "none", "whiten"}
        How instances are scaled, as in :class:`CMIML`.
    shareable : bool
        Make each landmark the mean of instances from three bags, so that no training instance is kept. False
        keeps training instances, which is quicker on small data.
    random_state : int, RandomState or None
        Seeds the landmarks.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    aligner_, pooled_, embedded_, context_ : the fitted parts; None for one that is not needed
    mix_ : (n_sources,) weights of the parts and the context, for jointly located tags; the instances have 3
    biases_ : (n_labels,)
    instance_labels_ : (n_instances,) the training instances' labels
    instance_probabilities_ : (n_instances, n_labels) and their probabilities
    shares_ : (n_labels,) how much of its bag each tag covers
    support_ : (n_bags, n_labels) the probability of each tag, whether it was given or not
    suspicion_ : (n_bags, n_labels) the probability that a cell of the training tags is wrong

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.0], [0.1]], [[5.0], [5.1]], [[0.2], [5.2]]] * 8
    >>> tags = [[1, 0], [0, 1], [1, 1]] * 8
    >>> model = cm.Tagger().fit(bags, tags)
    >>> model.predict_instances([[[5.1], [0.1]]]).tolist()
    [1, 0]

    See Also
    --------
    AutoTagger : Chooses between this and :class:`TagFinder`.
    TagAligner : The part that labels the instances.

    References
    ----------
    Wolpert, "Stacked Generalization", Neural Networks, 1992.
    Gärtner, Flach, Kowalczyk and Smola, "Multi-Instance Kernels", ICML, 2002.
    Zhou, Zhang, Huang and Li, "Multi-Instance Multi-Label Learning", Artificial Intelligence, 2012.
    """

    aligner_: TagAligner
    cmiml_: CMIML | None  # a third part, which only the models of releases before 0.3.0 have
    pooled_: PooledRidge | None
    embedded_: Annotated[PooledRidge | None, MAY_BE_ABSENT]
    context_: PooledRidge | None
    mixing_: Mixing
    audit_: Audit | None  # None in a model of release 0.1.0
    instance_probabilities_ = Alias("aligner_.instance_probabilities_")
    shares_ = Alias("aligner_.shares_")
    support_ = Alias("audit_.support")
    suspicion_ = Alias("audit_.suspicion")
    mix_ = Alias("mixing_.final.weights")
    biases_ = Alias("mixing_.final.biases")

    def __init__(
        self,
        allow_none: bool = False,
        *,
        parts: Sequence[str] = PARTS,
        label_context: bool = True,
        scaling: str = "auto",
        memory_budget: float = MEMORY_BUDGET,
        shareable: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.allow_none = allow_none
        self.parts = parts
        self.label_context = label_context
        self.scaling = scaling
        self.memory_budget = memory_budget
        self.shareable = shareable
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn_once(self, training: Training, finding: Finding | None = None) -> Learned:
        """With TagFinder's ``finding`` on these bags, every tag is located by it."""
        aligner = TagAligner(
            self.allow_none,
            scaling=self.scaling,
            memory_budget=self.memory_budget,
            shareable=self.shareable,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        settings = replace(aligner._settings(), may_overlap=True)
        given = [self.parts] if isinstance(self.parts, str) else self.parts
        parts = [check_choice("parts", part, ALL_PARTS) for part in given or [""]]
        bags, groups = training.bags, training.groups
        labels = training.labels  # with guesses in the unknown cells; ``training.marks`` has NaN there
        n_landmarks, kept_bytes = within_budget(bags, labels.shape[1], settings.memory_budget)

        views = {}
        if finding is not None:
            location = located_by(finding, bags, labels, settings)
        else:
            if "finder" in parts:
                finding = find_tags(bags, training.marks, settings.finder, groups=groups)
                views["finder"] = finding.logits
            location = locate(bags, labels, settings, groups, finding)
        is_joint = location.locator.having(JOINT)
        scaling = location.locator.aligner.scaling
        views["instances"] = instance_evidence(location.evidence, location.logits, is_joint)
        pooled = embedded = None
        if "pooled" in parts:
            pooled = fit_pooled(training, scaling, n_landmarks, kept_bytes, settings)
            views["pooled"] = pooled.left_out_scores_
        if "embedding" in parts:
            embedding = embedding_features(location.locator.aligner.landmarks, n_landmarks, settings)
            embedded = fit_pooled(training, scaling, n_landmarks, kept_bytes, settings, embedding)
            views["embedding"] = embedded.left_out_scores_
        evidence = np.dstack([views[part] for part in parts])

        first = first_logits = context = None
        if self.label_context:
            first = Mix.of(evidence, training.marks, is_joint)
            first_logits = first.logits(evidence, is_joint)
            on_first_guess = training._replace(bags=first.as_bags(evidence, is_joint))
            fewer = min(n_landmarks, _CONTEXT_LANDMARKS + _CONTEXT_LANDMARKS_A_LABEL * labels.shape[1])
            context = fit_pooled(on_first_guess, Scaling("none"), fewer, kept_bytes, settings)
            evidence = np.dstack([evidence, context.left_out_scores_])
        final = Mix.of(evidence, training.marks, is_joint)
        logits = final.logits(evidence, is_joint)

        aligner = aligner.set_params(scaling=scaling.kind)._fitted_as(training, location)
        fields = {
            "aligner_": aligner,
            "cmiml_": None,
            "pooled_": pooled,
            "embedded_": embedded,
            "context_": context,
            "mixing_": Mixing(parts, first, final, largest_bag=None),
            "audit_": None,
            "instance_labels_": aligner.instance_labels_,
        }
        model = self._copy_with(self._input_fields(training) | fields)
        for_audit = np.dstack([logits, location.logits])
        return Learned(model, logits, for_audit, location.logits, first_stage=first_logits)

    def _bag_scores(self, bags: Bags) -> np.ndarray:
        evidence = np.dstack([self._part_scores(part, bags) for part in self.mixing_.parts])
        is_joint = self._predictor().having(JOINT)
        if self.context_ is not None and self.mixing_.first is not None:
            first_guess = self.mixing_.first.as_bags(evidence, is_joint)
            evidence = np.dstack([evidence, self.context_.predictor_.bag_scores(first_guess, self.n_jobs)])
        return self.mixing_.final.logits(evidence, is_joint)

    def _part_scores(self, part: str, bags: Bags) -> np.ndarray:
        locator = self._predictor()
        if part == "instances":
            evidence = locator.aligner.evidence(bags, self.n_jobs)
            logits = locator.bag_logits(bags, evidence, self.n_jobs)
            return instance_evidence(evidence, logits, locator.having(JOINT))
        if part == "finder":
            return locator.finder.bag_scores(bags, self.n_jobs)
        if part == "graphs":
            bags = thinned(bags, self.mixing_.largest_bag)
        estimator = getattr(self, {"graphs": "cmiml_", "pooled": "pooled_", "embedding": "embedded_"}[part])
        return estimator.predictor_.bag_scores(bags, self.n_jobs)

    def _predictor(self) -> Any:
        """Of the instances."""
        return self.aligner_.predictor_

    def _fitted_parts(self) -> list[Any]:
        return [
            self.__dict__.get(name) for name in ("aligner_", "cmiml_", "pooled_", "embedded_", "context_")
        ]

    def _audit(self) -> Audit:
        return self.audit_ or self.aligner_._audit()

    def _locator(self) -> TagAligner:
        return self.aligner_

    def _instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None = None
    ) -> np.ndarray:
        return super()._instance_probabilities(bags, tags, self.predict_proba(bags))
