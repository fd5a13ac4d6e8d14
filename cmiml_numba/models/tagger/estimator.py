"""The Tagger estimator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_choice
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.aligner.settings import AlignerSettings
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.fitting import MEMORY_BUDGET
from cmiml_numba.models.finder.fitting import Finding
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.locating import ReviewedLocator
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tagger.method import TaggerSettings, fit_tagger
from cmiml_numba.models.tagger.pooled_ridge import PooledRidge
from cmiml_numba.models.tagger.predictor import Mixing, TaggerPredictor
from cmiml_numba.models.training import Training
from cmiml_numba.state.fields import MAY_BE_ABSENT, Alias

PARTS = ("instances", "pooled", "embedding")
ALL_PARTS = (*PARTS, "finder")


class Tagger(ReviewedLocator):
    """Tag bags, locate each tag, and find the wrong ones, with nothing to tune.

    Three parts score each tag: the instances as :class:`TagAligner` has learned to label them, and kernel
    regressions on the bag's pooled features and on its kernel mean embedding. A logistic regression mixes
    them and sets each tag's threshold. It is fitted on scores that each training bag got while it was held
    out. A bag's scores are log odds.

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
    mix_ : (n_sources,) the shared tags' weights of the parts, then of the context; the instances have three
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
        fit = fit_tagger(training, self._settings(aligner._settings()), finding)

        aligner.set_params(scaling=fit.location.locator.aligner.scaling.kind)
        aligner = aligner._fitted_as(training, fit.location)
        as_part = partial(PooledRidge.holding, random_state=self.random_state, n_jobs=self.n_jobs)
        context_training = training._replace(bags=fit.context_bags or training.bags)
        fields = {
            "aligner_": aligner,
            "cmiml_": None,
            "pooled_": fit.pooled and as_part(fit.pooled, training),
            "embedded_": fit.embedded and as_part(fit.embedded, training),
            "context_": fit.context and as_part(fit.context, context_training),
            "mixing_": fit.mixing,
            "audit_": None,
            "instance_labels_": aligner.instance_labels_,
        }
        model = self._copy_with(self._input_fields(training) | fields)
        evidence = np.dstack([fit.logits, fit.location.logits])
        return Learned(model, fit.logits, evidence, fit.location.logits, first_stage=fit.first_logits)

    def _settings(self, aligner: AlignerSettings) -> TaggerSettings:
        given = [self.parts] if isinstance(self.parts, str) else self.parts
        parts = [check_choice("parts", part, ALL_PARTS) for part in given or [""]]
        finder = FinderSettings(
            scaling=self.scaling,
            memory_budget=self.memory_budget,
            shareable=bool(self.shareable),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        return TaggerSettings(
            parts, bool(self.label_context), replace(aligner, finder=finder, may_overlap=True)
        )

    def _predictor(self) -> TaggerPredictor:
        # Put together on demand, so that a stored model holds each part's arrays once.
        embedded = vars(self).get("embedded_")  # which models before release 0.4.0 lack
        return TaggerPredictor(
            self.aligner_.predictor_,
            self.cmiml_ and self.cmiml_.predictor_,
            self.pooled_ and self.pooled_.predictor_,
            embedded and embedded.predictor_,
            self.context_ and self.context_.predictor_,
            self.mixing_,
        )

    def _fitted_parts(self) -> list[Any]:
        return [
            self.__dict__.get(name) for name in ("aligner_", "cmiml_", "pooled_", "embedded_", "context_")
        ]

    def _audit(self) -> Audit:
        return self.audit_ or self.aligner_._audit()

    def _locator(self) -> TagAligner:
        return self.aligner_

    def _instance_probabilities(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self.aligner_.predictor_.instance_probabilities(
            bags, tags, self.predict_proba(bags), self.n_jobs
        )
