"""What is needed to share out new bags among their tags."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.scaling import Scaling
from cmiml_numba.kernels.landmarks import LandmarkFeatures
from cmiml_numba.models.aligner.judge import TagJudge, bag_evidence
from cmiml_numba.models.assignment import Cohesion, Sharing, share_out
from cmiml_numba.runtime.threads import blas_threads


@dataclass(frozen=True, eq=False)
class AlignerPredictor:
    scaling: Scaling
    landmarks: LandmarkFeatures
    weights: np.ndarray  # (rank, n_labels), with one more column for "none" where that is allowed
    sharpness: float  # turns scores into logits
    judge: TagJudge
    sharing: Sharing

    @property
    def n_labels(self) -> int:
        return len(self.judge.biases)

    @property
    def allows_none(self) -> bool:
        return self.weights.shape[1] > self.n_labels

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) the regression's scores."""
        return self._scored(bags, n_jobs)[1][:, : self.n_labels]

    def evidence(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels, 3) see :func:`bag_evidence`."""
        return bag_evidence(*self._scored(bags, n_jobs), self.sharpness, self.n_labels)

    def instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """(n_instances, n_labels) given 0/1 ``tags``, and each tag's probability if it is known better."""
        scaled, scores = self._scored(bags, n_jobs)
        if support is None:
            support = expit(self.judge.logits(bag_evidence(scaled, scores, self.sharpness, self.n_labels)))
        return self.shared_out(scaled, scores, tags, support)

    def shared_out(
        self, scaled: Bags, scores: np.ndarray, tags: np.ndarray, support: np.ndarray
    ) -> np.ndarray:
        """(n_instances, n_labels) probabilities from the regression's ``scores``."""
        trust = self.judge.trust(support, tags, self.sharing)
        cohesion = Cohesion(scaled, self.landmarks.gamma, self.sharing)
        if scores.shape[1] > self.n_labels:
            # An instance that looks like a tag which its bag lacks counts towards "none".
            elsewhere = (np.maximum(scores[:, :-1], 0) * (trust == 0)[scaled.bag_index]).sum(axis=1)
            scores = np.c_[scores[:, :-1], scores[:, -1] + elsewhere]
        probabilities, tagged = np.zeros_like(scores), tags.sum(axis=1, keepdims=True) > 0
        for step in range(self.sharing.n_smoothing_rounds):
            logits = self.sharpness * (cohesion.added(scores, probabilities) if step else scores)
            probabilities = share_out(scaled, logits, trust, tagged, self.sharing)
        return probabilities[:, : self.n_labels]

    def _scored(self, bags: Bags, n_jobs: int | None) -> tuple[Bags, np.ndarray]:
        scaled = self.scaling.apply(bags)
        with blas_threads(n_jobs):
            return scaled, self.landmarks.transform(scaled.instances, self.weights, n_jobs)
