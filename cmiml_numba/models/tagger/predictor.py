"""What Tagger needs to score new bags and label their instances."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.blocks import thinned
from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration
from cmiml_numba.models.aligner.accounts import SHARED
from cmiml_numba.models.aligner.locator import Locator
from cmiml_numba.models.cmiml.kernel import CMIMLPredictor
from cmiml_numba.models.tagger.pooled_ridge import PooledPredictor


@dataclass(frozen=True, eq=False)
class Mix:
    """A logistic regression on each tag's scores from several sources.

    The tags that share out their bags have one set of weights, and the other tags another.
    """

    weights: np.ndarray  # (n_sources,)
    own_weights: np.ndarray | None  # (n_sources,); None if every tag is shared
    biases: np.ndarray  # (n_labels,)

    @classmethod
    def of(cls, evidence: np.ndarray, labels: np.ndarray, is_shared: np.ndarray) -> Mix:
        """Fit on held-out ``evidence`` (n_bags, n_labels, n_sources) and the 0/1 ``labels``."""
        weights, own_weights, biases = np.zeros(evidence.shape[2]), None, np.empty(labels.shape[1])
        if is_shared.any():
            weights, biases[is_shared] = fit_calibration(evidence[:, is_shared], labels[:, is_shared])
        if not is_shared.all():
            own_weights, biases[~is_shared] = fit_calibration(evidence[:, ~is_shared], labels[:, ~is_shared])
        return cls(weights, own_weights, biases)

    def logits(self, evidence: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) from ``evidence`` (n_bags, n_labels, n_sources)."""
        logits = calibrated_logits(evidence, self.weights, self.biases)
        if self.own_weights is None:
            return logits
        return np.where(is_shared, logits, calibrated_logits(evidence, self.own_weights, self.biases))

    def as_bags(self, evidence: np.ndarray, is_shared: np.ndarray) -> Bags:
        """Each bag as one instance, whose features are its tags' probabilities: the label context's input."""
        return Bags.from_instances(expit(self.logits(evidence, is_shared)), np.arange(len(evidence) + 1))


def instance_evidence(evidence: np.ndarray, logits: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """(n_bags, n_labels, 3) the aligner's ``evidence`` for the shared tags, and the others' ``logits``."""
    return np.where(is_shared[:, None], evidence, logits[..., None] * [1, 0, 0])


@dataclass(frozen=True, eq=False)
class Mixing:
    """How the parts' scores become one."""

    parts: list[str]
    first: Mix | None  # of the parts alone, where there is a label context
    final: Mix  # of the parts and then the context
    largest_bag: int | None  # the graphs of an older release's model see a bag thinned to this many instances


@dataclass(frozen=True, eq=False)
class TaggerPredictor:
    locator: Locator
    graphs: CMIMLPredictor | None
    pooled: PooledPredictor | None
    embedded: PooledPredictor | None
    context: PooledPredictor | None
    mixing: Mixing

    def bag_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) log odds."""
        evidence = np.dstack([self._part_scores(part, bags, n_jobs) for part in self.mixing.parts])
        is_shared = self.locator.having(SHARED)
        if self.context is not None and self.mixing.first is not None:
            first_guess = self.mixing.first.as_bags(evidence, is_shared)
            evidence = np.dstack([evidence, self.context.bag_scores(first_guess, n_jobs)])
        return self.mixing.final.logits(evidence, is_shared)

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) scores that take no account of the rest of the bag."""
        return self.locator.instance_scores(bags, n_jobs)

    def likeliest(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        """(n_instances,) see :meth:`Locator.likeliest`."""
        return self.locator.likeliest(probabilities, bags, tags)

    def _part_scores(self, part: str, bags: Bags, n_jobs: int | None) -> np.ndarray:
        if part == "instances":
            evidence = self.locator.aligner.evidence(bags, n_jobs)
            logits = self.locator.bag_logits(bags, evidence, n_jobs)
            return instance_evidence(evidence, logits, self.locator.having(SHARED))
        if part == "finder" and self.locator.finder is not None:
            return self.locator.finder.bag_scores(bags, n_jobs)
        predictor = {"graphs": self.graphs, "pooled": self.pooled, "embedding": self.embedded}[part]
        assert predictor is not None
        return predictor.bag_scores(
            thinned(bags, self.mixing.largest_bag) if part == "graphs" else bags, n_jobs
        )
