"""The Tagger estimator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.validation import check_choice
from cmiml_numba.linear.folds import make_folds
from cmiml_numba.models.aligner.estimator import TagAligner
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.base import Training
from cmiml_numba.models.cmiml.estimator import CMIML
from cmiml_numba.models.cmiml.memory import MEMORY_BUDGET
from cmiml_numba.models.finder.settings import FinderSettings
from cmiml_numba.models.finder.solver import Finding
from cmiml_numba.models.locating import ReviewedLocator
from cmiml_numba.models.tag_table.learned import Learned
from cmiml_numba.models.tagger.pooled_ridge import PooledRidge
from cmiml_numba.models.tagger.predictor import Mixing, TaggerPredictor
from cmiml_numba.models.tagger.solver import TaggerSettings, fit_tagger
from cmiml_numba.state.fields import Alias

PARTS = ("graphs", "instances", "pooled")


class Tagger(ReviewedLocator):
    """Tag bags, locate each tag, and find the wrong ones, with nothing to tune.

    Three parts score each tag: :class:`CMIML`'s graph kernels, the instances as :class:`TagAligner` has
    learned to label them, and a kernel regression on pooled features. A logistic regression mixes them and
    sets each tag's threshold. It is fitted on scores that each training bag got while it was held out.
    A bag's scores are log odds.

    A tag that covers little of its bag, or lies on another tag's instances, is found as :class:`TagFinder`
    finds it. :meth:`describe_tags` says which those are.

    Parameters
    ----------
    allow_none : bool
        Let ``predict_instances`` answer -1, none of the tags.
    parts : sequence of "graphs", "instances", "pooled"
        The scores that are mixed.
    label_context : bool
        Mix in one more score, learned from all the tags' first probabilities together.
    cv : int or splitter
        The folds that give CMIML's held-out scores. Each bag must be held out at least once.
    memory_budget : float
        Bytes that a fit may take beside the data. It streams to keep to them, and failing that takes fewer
        landmarks and warns.
    scaling : {"auto", "standard", "hellinger", "unit", "none"}
        How instances are scaled, as in :class:`CMIML`.
    shareable : bool
        Make each landmark the mean of instances from three bags, so that no training instance is kept.
        ``parts`` must then lack the graphs, which are training bags.
    random_state : int, RandomState or None
        Seeds the folds and the landmarks.
    n_jobs : int, optional
        Threads; all by default.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    cmiml_, aligner_, pooled_, context_ : the fitted parts; None for one that is not needed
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
    cmiml_: CMIML | None
    pooled_: PooledRidge | None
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
        cv: Any = 5,
        shareable: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.allow_none = allow_none
        self.parts = parts
        self.label_context = label_context
        self.scaling = scaling
        self.memory_budget = memory_budget
        self.cv = cv
        self.shareable = shareable
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn_once(self, training: Training, finding: Finding | None = None) -> Learned:
        """With TagFinder's ``finding`` on these bags, every tag is located by it."""
        bags, labels = training.bags, training.labels
        given = [self.parts] if isinstance(self.parts, str) else self.parts
        parts = [check_choice("parts", part, PARTS) for part in given or [""]]
        if self.shareable and "graphs" in parts:
            raise ValueError("the graphs are training bags: with shareable=True, leave them out of parts")
        folds = make_folds(self.cv, labels, self.random_state, training.groups)
        shared: dict[str, Any] = {
            "scaling": self.scaling,
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
        }
        common: dict[str, Any] = shared | {"memory_budget": self.memory_budget, "verbose": self.verbose}
        # Concepts add nothing to the label context, and take most of the time with many labels.
        aligner, graphs = TagAligner(self.allow_none, shareable=self.shareable, **common), CMIML(0, **common)
        locating = replace(
            aligner._settings(),
            finder=FinderSettings(shareable=bool(self.shareable), **common),
            may_overlap=True,
        )
        settings = TaggerSettings(parts, bool(self.label_context), locating, graphs._settings())

        fit = fit_tagger(training, folds, settings, finding)

        aligner._keep(training, aligner._fields(training, fit.location))
        pooled, context = PooledRidge(**shared), PooledRidge(**shared).set_params(scaling="none")
        for part in (aligner, graphs, pooled):
            part.set_params(scaling=fit.location.locator.aligner.scaling.kind)
        fields = {
            "aligner_": aligner,
            "cmiml_": fit.graphs and graphs._keep(training, graphs._fields(fit.graphs)),
            "pooled_": fit.pooled and pooled._keep(training, pooled._fields(fit.pooled)),
            "context_": fit.context
            and context._keep(training._replace(bags=fit.context_bags or bags), context._fields(fit.context)),
            "mixing_": fit.mixing,
            "audit_": None,
            "instance_labels_": aligner.instance_labels_,
        }
        model = self._copy_with(self._input_fields(training) | fields)
        return Learned(
            model, fit.evidence[..., 0], fit.evidence, fit.location.logits, first_stage=fit.plain_logits
        )

    def _predictor(self) -> TaggerPredictor:
        # Put together on demand, so that a stored model holds each part's arrays once.
        return TaggerPredictor(
            self.aligner_.predictor_,
            self.cmiml_ and self.cmiml_.predictor_,
            self.pooled_ and self.pooled_.predictor_,
            self.context_ and self.context_.predictor_,
            self.mixing_,
        )

    def _fitted_parts(self) -> list[Any]:
        return [self.__dict__.get(name) for name in ("aligner_", "cmiml_", "pooled_", "context_")]

    def _audit(self) -> Audit:
        return self.audit_ or self.aligner_._audit()

    def _locator(self) -> TagAligner:
        return self.aligner_

    def _instance_probabilities(self, bags: Bags, tags: np.ndarray) -> np.ndarray:
        return self.aligner_.predictor_.instance_probabilities(
            bags, tags, self.predict_proba(bags), self.n_jobs
        )
