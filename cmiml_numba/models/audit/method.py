"""The audit: which cells of a tag table are wrong, by expectation-maximisation.

Bag b truly has tag l (t_bl = 1) with a probability that follows from held-out evidence e_bl, its *support*:

    p_bl = σ(w · e_bl + bias_l)

The given table y is the true one with faults: tags go missing, are added, or are swapped (noise.py).

    E step   q_bl = P(t_bl = 1 | p_b, y_b, the rates of faults)      by Bayes' rule
    M step   w, bias ← one Newton step of the logistic regression of q on e
             each rate ← its expected faults / the cells where they could have happened

A cell's suspicion is |y_bl - q_bl|. A flat support with no faults can fit as well as a steep one with some.
To favour the steep one, the regression's targets are q under cautiously high rates, and sharpened; and the
rounds go in four phases.

1. Regress on the tags as given, and make the result steeper.
2. Learn the rates alone.
3. Learn both.
4. Keep the rates. Add the bag's other tags to e, and give the cells that have their tag a second regression,
   which attends to the low end of the evidence, where a false tag lies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.models.audit.cells import Cells
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.audit.noise import Beliefs, Counts, Noise, NoiseRates, beliefs
from cmiml_numba.models.training import Review
from cmiml_numba.runtime.threads import blas_threads

_LARGEST_LOGIT = 25
# Ridge penalties on the weights of standardised evidence, and on each bias's distance from their mean.
_WEIGHT_PULL, _BIAS_PULL = 0.05, 1.0
# The two sources from the bag's other tags can be nearly the same. Their difference would give the cell away.
_CONTEXT_PULL = 2.0
_LARGEST_STEP = 2.0


class Support(NamedTuple):
    """Two regressions, which are one and the same until the last phase."""

    of_absent: Logistic  # for the cells without their tag
    of_given: Logistic


def fit_audit(
    evidence: np.ndarray,
    tags: np.ndarray,
    review: Review | None,
    unknown: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    settings: AuditSettings | None = None,
) -> Audit:
    """From held-out ``evidence`` (n_bags, n_labels, n_sources) and the mask ``tags``, as corrected.

    The ``unknown`` cells hold guesses, which serve only as the context of the others.
    """
    settings = settings or AuditSettings()
    review = review or Review(np.zeros_like(tags), None)
    unknown = np.zeros_like(tags) if unknown is None else unknown
    cells = Cells(evidence, tags, review, unknown, groups, settings.most_cells)
    rates = NoiseRates(cells.given)
    with blas_threads(1):
        support = _first_support(cells, settings)
        for _ in range(settings.n_steep_rounds):
            rates.update(_expected_faults(cells, cells.sample, support, rates.noise))

        for remaining in reversed(range(settings.n_noise_rounds)):
            blocks = cells.sample if remaining else cells.blocks
            faults = _expected_faults(cells, blocks, support, rates.noise)
            support = _newton_step(cells, blocks, support, rates, settings)
            rates.update(faults)

        # Richer regressions rank better, but would take faults for base rates if the rates could yield.
        support = _enriched(cells, support, rates.noise, settings)
        for remaining in reversed(range(settings.n_final_rounds)):
            blocks = cells.blocks if remaining < settings.n_full_rounds else cells.sample
            support = _newton_step(cells, blocks, support, rates, settings)

        # A table that is not worked on at once keeps its results in half the memory.
        dtype = np.float64 if len(cells.blocks) == 1 else np.float32
        return Audit.of(
            tags, review.verified, _results(cells, support, rates.noise), rates.noise.swaps, dtype
        )


def _first_support(cells: Cells, settings: AuditSettings) -> Support:
    """The regression of the tags as they are given, made steeper."""
    tags = cells.corrected
    base_rate = (tags.sum() + 1) / (tags.size + 2)
    flat = Logistic(np.r_[np.zeros(cells.n_sources), np.full(tags.shape[1], logit(base_rate))], 1.0)
    support = Support(flat, flat)
    for _ in range(settings.n_trusting_rounds):
        support = _newton_step(cells, cells.sample, support, None, settings)
    steep = Logistic(settings.steepening * support.of_absent.coefficients, 1.0)
    return Support(steep, steep)


def _posterior(cells: Cells, rows: np.ndarray, support: Support, noise: Noise) -> Beliefs:
    """The E step for one block."""
    evidence = cells.evidence(rows)
    logits = support.of_absent.logits(evidence)
    if support.of_given is not support.of_absent:
        logits = np.where(cells.given[rows], support.of_given.logits(evidence), logits)
    prior = expit(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
    prior = np.where(cells.verified[rows], cells.corrected[rows], prior)
    return beliefs(prior, cells.given[rows], cells.uncounted[rows], noise)


def _expected_faults(cells: Cells, blocks: list[np.ndarray], support: Support, noise: Noise) -> Counts:
    by_block = (
        Counts.of(_posterior(cells, rows, support, noise), cells.given[rows], cells.uncounted[rows], noise)
        for rows in blocks
    )
    return reduce(Counts.plus, by_block)


def _newton_step(
    cells: Cells,
    blocks: list[np.ndarray],
    support: Support,
    rates: NoiseRates | None,
    settings: AuditSettings,
) -> Support:
    """The M step of the regressions. With no ``rates``, the tags are taken as given."""
    models = support[:1] if support.of_given is support.of_absent else support
    sums = np.zeros(())
    for rows in blocks:
        targets = cells.corrected[rows]
        if rates is not None:
            targets = _posterior(cells, rows, support, rates.cautious(settings.cautious_share)).present
        targets = expit(settings.sharpening * logit(np.clip(targets, 0.0, 1.0)))
        evidence = cells.evidence(rows)
        is_known = ~cells.unknown[rows]
        sums = sums + [model.sums(evidence, model.logits(evidence), targets, is_known) for model in models]
    n_context = cells.n_sources - cells.n_model_sources
    stepped = [
        model.stepped(total, cells.n_sources, n_context) for model, total in zip(models, sums, strict=True)
    ]
    return Support(stepped[0], stepped[-1])


def _enriched(cells: Cells, support: Support, noise: Noise, settings: AuditSettings) -> Support:
    """With each bag's other tags as evidence too, and a regression of their own for the given tags."""
    coefficients = support.of_absent.coefficients
    if settings.uses_context:
        present = np.empty(cells.given.shape, np.float32)
        for rows in cells.blocks:
            present[rows] = _posterior(cells, rows, support, noise).present
        coefficients = np.insert(coefficients, cells.n_sources, [0, 0])
        cells.add_context(present)
    return Support(Logistic(coefficients, 1.0), Logistic(coefficients, settings.tail_weight))


def _results(
    cells: Cells, support: Support, noise: Noise
) -> Iterator[tuple[np.ndarray, np.ndarray, Beliefs]]:
    """Each block with its p and its posterior."""
    for rows in cells.blocks:
        yield (
            rows,
            expit(support.of_absent.logits(cells.evidence(rows))),
            _posterior(cells, rows, support, noise),
        )


@dataclass(frozen=True)
class AuditSettings:
    n_trusting_rounds: int = 7  # in which the tags are taken as given
    # Where the evidence has only two levels, a flat support with no faults fits as well as a steep one with
    # some. To favour the steep one, the first support is made this much steeper, and each round's targets
    # have their log odds multiplied by the next number.
    steepening: float = 1.5
    sharpening: float = 1.2
    n_steep_rounds: int = 5
    n_noise_rounds: int = 20  # which learn the rates of faults
    n_final_rounds: int = 10  # with the bags' other tags as evidence too
    # A given tag is in doubt only far down among the bags without it. So the final rounds judge given tags by
    # a second regression, in which those bags weigh this little.
    tail_weight: float = 0.02
    # The support is fitted as if at least this share of the tags were false. Where the evidence is flat it
    # would otherwise take them for a base rate, and they would never be doubted.
    cautious_share: float = 0.07
    # Past so many cells the rounds work on a sample of the bags, but for the last few.
    most_cells: int = 150_000
    n_full_rounds: int = 2
    uses_context: bool = True  # whether a bag's other tags are evidence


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
