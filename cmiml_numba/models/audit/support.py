"""A logistic regression with shared weights and a bias for each tag, fitted by Newton steps from sums."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

# Ridge penalties on the weights of standardised evidence, and on each bias's distance from their mean.
_WEIGHT_PULL, _BIAS_PULL = 0.05, 1.0
# The two sources from the bag's other tags can be nearly the same. Their difference would give the cell away.
_CONTEXT_PULL = 2.0
_LARGEST_STEP = 2.0


class Logistic(NamedTuple):
    coefficients: np.ndarray  # (n_sources + n_labels,) the weights, then the biases
    negative_weight: float  # of a bag without the tag, against one with it

    def logits(self, evidence: np.ndarray) -> np.ndarray:
        """(n_bags, n_labels) log odds, as if both kinds of bag weighed the same."""
        weights, biases = np.split(self.coefficients, [evidence.shape[2]])
        return (evidence.reshape(-1, len(weights)) @ weights).reshape(evidence.shape[:2]) + biases

    def sums(
        self, evidence: np.ndarray, logits: np.ndarray, present: np.ndarray, known: Any = True
    ) -> np.ndarray:
        """(n, n + 1) the Hessian of the weighted log loss for targets ``present``, beside its gradient."""
        chances = expit(logits - np.log(self.negative_weight))
        counts = known * (present + self.negative_weight * (1 - present))
        residuals, curvatures = counts * chances - known * present, counts * chances * (1 - chances)
        rows, weighted = evidence.reshape(-1, evidence.shape[2]), evidence * curvatures[..., None]
        crossed = weighted.sum(axis=0)
        return np.block(
            [
                [weighted.reshape(rows.shape).T @ rows, crossed.T, (residuals.ravel() @ rows)[:, None]],
                [crossed, np.diag(curvatures.sum(axis=0)), residuals.sum(axis=0)[:, None]],
            ]
        )

    def stepped(self, sums: np.ndarray, n_sources: int, n_context: int) -> Logistic:
        """After one Newton step. The last ``n_context`` sources are the context's."""
        n_labels = len(sums) - n_sources
        pull = np.diag(
            np.r_[
                np.repeat([_WEIGHT_PULL, _CONTEXT_PULL], [n_sources - n_context, n_context]),
                np.full(n_labels, _BIAS_PULL + 1e-3),
            ]
        )
        pull[n_sources:, n_sources:] -= _BIAS_PULL / n_labels
        step = np.linalg.solve(sums[:, :-1] + pull, sums[:, -1] + pull @ self.coefficients)
        return self._replace(
            coefficients=self.coefficients - step / max(np.abs(step).max() / _LARGEST_STEP, 1)
        )
