"""The answers for the tags that are located jointly, together with those for the other tags."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.models.aligner.predictor import AlignerPredictor
from cmiml_numba.models.aligner.strategies import ALONE, EVERYWHERE, JOINT, OVERLAPPING
from cmiml_numba.models.base import allowed_labels, best_allowed
from cmiml_numba.models.finder.predictor import FinderPredictor
from cmiml_numba.state.fields import MAY_BE_ABSENT, StoredAs


@dataclass(frozen=True, eq=False)
class Locator:
    aligner: AlignerPredictor  # it was never given the tags that are not joint
    finder: FinderPredictor | None  # None if no tag is located on its own
    strategies: Annotated[list[str], StoredAs("accounts")]  # for each tag
    base_logits: np.ndarray  # (n_labels,) the log odds of a tag that is everywhere
    may_overlap: bool
    # The finder's part in the probabilities of the joint tags' instances.
    finder_weight: Annotated[float, MAY_BE_ABSENT] = 0.0

    def having(self, *strategies: str) -> np.ndarray:
        """(n_labels,) mask of the tags with one of these strategies."""
        return np.isin(self.strategies, strategies)

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) from about 0 to about 1."""
        scores = self.aligner.instance_scores(bags, n_jobs)
        if self.finder is None:
            return scores
        alone = expit(self.finder.calibration.instance_logits(self.finder.instance_scores(bags, n_jobs)))
        return np.where(self.having(ALONE, OVERLAPPING), alone, scores)

    def bag_logits(self, bags: Bags, evidence: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) log odds, given the aligner's ``evidence`` on these bags."""
        alone = None if self.finder is None else self.finder.bag_scores(bags, n_jobs)
        return self.combined_logits(self.aligner.noise.logits(evidence), alone)

    def combined_logits(self, joint: np.ndarray, alone: np.ndarray | None) -> np.ndarray:
        """(n_bags, n_labels) each tag's log odds by its strategy."""
        logits = np.where(self.having(EVERYWHERE), self.base_logits, joint)
        return logits if alone is None else np.where(self.having(ALONE, OVERLAPPING), alone, logits)

    def instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """(n_instances, n_labels) given 0/1 ``tags``, and each tag's probability if it is known better."""
        is_joint = self.having(JOINT)
        of_joint = None if support is None else np.asarray(support) * is_joint
        joint = self.aligner.instance_probabilities(bags, tags * is_joint, of_joint, n_jobs)
        alone = None
        if self.finder is not None:
            alone = self.finder.instance_probabilities(bags, tags, support, n_jobs)
        return self.combined_probabilities(joint, alone, bags, tags)

    def combined_probabilities(
        self, joint: np.ndarray, alone: np.ndarray | None, bags: Bags, tags: np.ndarray
    ) -> np.ndarray:
        """(n_instances, n_labels) from the aligner's probabilities and the finder's."""
        if self.having(JOINT).all():
            return self._mixed(joint, alone)
        allowed = allowed_labels(bags, tags)
        joint = joint * (allowed & self.having(JOINT))
        if not self.aligner.allows_none:
            # A tag that is everywhere gets only the bags that have no other.
            fallback = allowed & self.having(EVERYWHERE) & ~joint.any(axis=1, keepdims=True)
            joint += fallback
            joint /= np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        if alone is None:
            return joint
        joint = self._mixed(joint, alone)
        alone = alone * self.having(ALONE, OVERLAPPING)
        # A tag that is located on its own takes its instances from the joint ones, unless it overlaps them.
        taken = (alone * self.having(ALONE)).sum(axis=1, keepdims=True)
        if not self.may_overlap:
            alone = alone / np.maximum(taken, 1)
        return joint * np.maximum(1 - taken, 0) + alone

    def _mixed(self, joint: np.ndarray, alone: np.ndarray | None) -> np.ndarray:
        if alone is None or not self.finder_weight:
            return joint
        return (1 - self.finder_weight) * joint + self.finder_weight * alone * self.having(JOINT)

    def likeliest(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        """(n_instances,) each instance's likeliest tag; -1 if that is allowed, and none is likelier."""
        best = best_allowed(probabilities, allowed_labels(bags, tags))
        if not self.aligner.allows_none:
            return best
        return np.where(probabilities.max(axis=1) >= 1 - probabilities.sum(axis=1), best, -1)
