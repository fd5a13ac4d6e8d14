"""The answers for the tags that share out their bags, joined with those for the other tags."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit

from cmiml_numba.data.bags import Bags
from cmiml_numba.models.aligner.accounts import EVERYWHERE, OVERLAPPING, OWN, SHARED
from cmiml_numba.models.aligner.predictor import AlignerPredictor
from cmiml_numba.models.base import allowed_labels, best_allowed
from cmiml_numba.models.finder.predictor import FinderPredictor
from cmiml_numba.state.fields import MAY_BE_ABSENT


@dataclass(frozen=True, eq=False)
class Locator:
    aligner: AlignerPredictor  # it was never given the tags that are not shared
    finder: FinderPredictor | None  # None if no tag is found on its own
    accounts: list[str]  # for each tag
    base_logits: np.ndarray  # (n_labels,) the log odds of a tag that is everywhere
    may_overlap: bool
    # The finder's part in the probabilities of the shared tags' instances.
    finder_weight: Annotated[float, MAY_BE_ABSENT] = 0.0

    def having(self, *accounts: str) -> np.ndarray:
        """(n_labels,) mask of the tags with one of these accounts."""
        return np.isin(self.accounts, accounts)

    def instance_scores(self, bags: Bags, n_jobs: int | None) -> np.ndarray:
        """(n_instances, n_labels) from about 0 to about 1."""
        scores = self.aligner.instance_scores(bags, n_jobs)
        if self.finder is None:
            return scores
        own = expit(self.finder.calibration.instance_logits(self.finder.instance_scores(bags, n_jobs)))
        return np.where(self.having(OWN, OVERLAPPING), own, scores)

    def bag_logits(self, bags: Bags, evidence: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(n_bags, n_labels) log odds, given the aligner's ``evidence`` on these bags."""
        own = None if self.finder is None else self.finder.bag_scores(bags, n_jobs)
        return self.joined_logits(self.aligner.judge.logits(evidence), own)

    def joined_logits(self, shared: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """(n_bags, n_labels) each tag's log odds by its account."""
        logits = np.where(self.having(EVERYWHERE), self.base_logits, shared)
        return logits if own is None else np.where(self.having(OWN, OVERLAPPING), own, logits)

    def instance_probabilities(
        self, bags: Bags, tags: np.ndarray, support: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """(n_instances, n_labels) given 0/1 ``tags``, and each tag's probability if it is known better."""
        is_shared = self.having(SHARED)
        of_shared = None if support is None else np.asarray(support) * is_shared
        shared = self.aligner.instance_probabilities(bags, tags * is_shared, of_shared, n_jobs)
        own = None if self.finder is None else self.finder.instance_probabilities(bags, tags, support, n_jobs)
        return self.joined_probabilities(shared, own, bags, tags)

    def joined_probabilities(
        self, shared: np.ndarray, own: np.ndarray | None, bags: Bags, tags: np.ndarray
    ) -> np.ndarray:
        """(n_instances, n_labels) from the aligner's probabilities and the finder's."""
        if self.having(SHARED).all():
            return self._mixed(shared, own)
        allowed = allowed_labels(bags, tags)
        shared = shared * (allowed & self.having(SHARED))
        if not self.aligner.allows_none:
            # A tag that is everywhere gets only the bags that have no other.
            fallback = allowed & self.having(EVERYWHERE) & ~shared.any(axis=1, keepdims=True)
            shared += fallback
            shared /= np.maximum(shared.sum(axis=1, keepdims=True), 1e-300)
        if own is None:
            return shared
        shared = self._mixed(shared, own)
        own = own * self.having(OWN, OVERLAPPING)
        # A tag that is found on its own takes its instances from the shared ones, unless it overlaps them.
        taken = (own * self.having(OWN)).sum(axis=1, keepdims=True)
        return shared * np.maximum(1 - taken, 0) + (own if self.may_overlap else own / np.maximum(taken, 1))

    def _mixed(self, shared: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        if own is None or not self.finder_weight:
            return shared
        return (1 - self.finder_weight) * shared + self.finder_weight * own * self.having(SHARED)

    def likeliest(self, probabilities: np.ndarray, bags: Bags, tags: np.ndarray) -> np.ndarray:
        """(n_instances,) each instance's likeliest tag; -1 if that is allowed, and none is likelier."""
        best = best_allowed(probabilities, allowed_labels(bags, tags))
        if not self.aligner.allows_none:
            return best
        return np.where(probabilities.max(axis=1) >= 1 - probabilities.sum(axis=1), best, -1)
