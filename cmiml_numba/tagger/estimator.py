"""The Tagger estimator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.alignment.tag_aligner import TagAligner
from cmiml_numba.bags import Bags
from cmiml_numba.base import BagClassifier
from cmiml_numba.cmiml.estimator import CMIML
from cmiml_numba.defaults import fit_scaler
from cmiml_numba.folds import make_folds
from cmiml_numba.logistic import calibrated_logits, fit_calibration
from cmiml_numba.tagger.pooled_ridge import PooledRidge
from cmiml_numba.validation import check_choice

PARTS = ("graphs", "instances", "pooled")
# Looser than CMIML's own: the scores settle long before its objective does.
_TOL = 3e-4


class Tagger(BagClassifier):
    """Tag bags, locate each tag, and find the wrong ones, with nothing to tune.

    Three parts score each tag: :class:`CMIML`'s graph kernels, the instances as :class:`TagAligner` has
    learned to label them, and a kernel regression on pooled features. A logistic regression mixes them and
    sets each tag's threshold. It is fitted on scores that each training bag got while it was held out.

    Parameters
    ----------
    allow_none : bool
        Let ``predict_instances`` answer -1, none of the tags.
    parts : sequence of "graphs", "instances", "pooled"
        The scores that are mixed.
    cv : int or splitter
        The folds that give CMIML's held-out scores. Each bag must be held out at least once.
    scaling, random_state, n_jobs, verbose : as in :class:`CMIML`

    Attributes
    ----------
    cmiml_, aligner_, pooled_ : the fitted parts; None for one that is not needed
    mix_ : (n_sources,) weights, in the order of the parts; the instances give three sources
    biases_ : (n_labels,)
    instance_labels_ : (n_instances,) the training instances' labels
    """

    def __init__(
        self,
        allow_none: bool = False,
        *,
        parts: Sequence[str] = PARTS,
        scaling: str = "auto",
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.allow_none = allow_none
        self.parts = parts
        self.scaling = scaling
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, bags: Any, Y: Any) -> Self:
        """Learn from bags and their (n_bags, n_labels) tags."""
        given = [self.parts] if isinstance(self.parts, str) else self.parts
        self.parts_ = [check_choice("parts", part, PARTS) for part in given or [""]]
        bags, labels = self._start_fit(bags, Y)
        folds = make_folds(self.cv, labels, self.random_state)
        scaling = fit_scaler(self.scaling, bags, labels, self.n_jobs).scaling
        shared: dict[str, Any] = {
            "scaling": scaling,
            "random_state": self.random_state,
            "n_jobs": self.n_jobs,
        }

        self.aligner_ = TagAligner(self.allow_none, verbose=self.verbose, **shared).fit(bags, Y)
        self.instance_labels_, self.cmiml_, self.pooled_ = self.aligner_.instance_labels_, None, None
        held_out = {"instances": self.aligner_.left_out_evidence_}
        if "graphs" in self.parts_:
            self.cmiml_ = CMIML(tol=_TOL, verbose=self.verbose, **shared)
            held_out["graphs"] = self.cmiml_.fit_held_out(bags, Y, folds)
            if np.isnan(held_out["graphs"]).any():
                raise ValueError("cv must hold every bag out at least once")
        if "pooled" in self.parts_:
            self.pooled_ = PooledRidge(**shared).fit(bags, Y)
            held_out["pooled"] = self.pooled_.left_out_scores_
        self.mix_, self.biases_ = fit_calibration(np.dstack([held_out[part] for part in self.parts_]), labels)
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """(n_bags, n_labels) log odds; positive means present."""
        bags = self._new_bags(bags)
        return calibrated_logits(
            np.dstack([self._scores(part, bags) for part in self.parts_]), self.mix_, self.biases_
        )

    def predict_proba(self, bags: Any) -> np.ndarray:
        """(n_bags, n_labels) the calibrated probability of each tag."""
        return expit(self.decision_function(bags))

    def fit_predict(self, bags: Any, Y: Any) -> np.ndarray:
        """Fit, and return one label index for each row of ``bags.instances``."""
        return self.fit(bags, Y).instance_labels_

    def predict_instances(self, bags: Any, Y: Any = None) -> np.ndarray:
        """(n_instances,) labels: among a bag's tags if it has any, else guided by the predicted ones."""
        bags = self._new_bags(bags)
        return self.aligner_.predict_instances(bags, Y, self.predict_proba(bags))

    def predict_instance_proba(self, bags: Any, Y: Any = None) -> np.ndarray:
        """(n_instances, n_labels) the probabilities behind :meth:`predict_instances`."""
        bags = self._new_bags(bags)
        return self.aligner_.predict_instance_proba(bags, Y, self.predict_proba(bags))

    def audit(self, bag_ids: Sequence[Any] | None = None) -> pd.DataFrame:
        """The training tags, most suspect first: see :meth:`TagAligner.audit`."""
        check_is_fitted(self)
        return self.aligner_.audit(bag_ids)

    def _scores(self, part: str, bags: Bags) -> np.ndarray:
        if part == "instances":
            return self.aligner_.bag_evidence(bags)
        model: Any = self.cmiml_ if part == "graphs" else self.pooled_
        return model.decision_function(bags)
