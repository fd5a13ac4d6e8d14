"""Fitting the audit: each tag's support and the rates of each kind of fault, by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.models.audit.context import TagContext, copies_in_group
from cmiml_numba.models.audit.findings import Audit
from cmiml_numba.models.audit.noise import Beliefs, Counts, NoiseRates, beliefs
from cmiml_numba.models.audit.support import Logistic
from cmiml_numba.models.review import Review
from cmiml_numba.runtime.threads import blas_threads

# So that a source which hardly varies is not scaled up.
_LEAST_CONTEXT_SPREAD = 0.01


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
    state = _State(evidence, tags, review, unknown, copies_in_group(tags, groups), settings)
    sample = state.blocks[:1]
    with blas_threads(1):
        for _ in range(settings.n_trusting_rounds):
            state.advance(sample, trusting=True)
        state.models = [
            model._replace(coefficients=settings.steepening * model.coefficients) for model in state.models
        ]
        for _ in range(settings.n_steep_rounds):
            state.advance(sample, learns_rates=True, learns_support=False)
        for remaining in reversed(range(settings.n_noise_rounds)):
            state.advance(sample if remaining else state.blocks, learns_rates=True)
        # Richer regressions rank better, but would take faults for base rates if the rates could yield.
        state.enrich()
        for remaining in reversed(range(settings.n_final_rounds)):
            state.advance(state.blocks if remaining < settings.n_full_rounds else sample)
        # A table that is not worked on at once keeps its results in half the memory.
        dtype = np.float64 if len(state.blocks) == 1 else np.float32
        return Audit.of(tags, review.verified, state.judged(), state.rates.noise.swaps, dtype)


class _State:
    """The regressions and the rates, between two rounds.

    The faults are those of the table before its review, if that is known. So the ones that were corrected
    still count towards the rates, and the corrected end of a swap still points to the other.
    """

    def __init__(
        self,
        evidence: np.ndarray,
        tags: np.ndarray,
        review: Review,
        unknown: np.ndarray,
        n_copies: np.ndarray,
        settings: AuditSettings,
    ) -> None:
        self.settings = settings
        self.evidence, self.corrected, self.verified = evidence, tags, review.verified
        self.tags = tags if review.original is None else np.where(review.verified, review.original, tags)
        self.uncounted = unknown | (review.verified if review.original is None else False)
        self.unknown = unknown
        self.n_copies = n_copies
        # Each block takes bags from all over the table, so that the first can stand for the rest.
        n_blocks = min(-(-tags.size // settings.most_cells), len(tags))
        self.blocks = [slice(first, None, n_blocks) for first in range(n_blocks)]
        sample = evidence[self.blocks[0]].astype(np.float64)
        self.centre, self.spread = sample.mean(axis=(0, 1)), sample.std(axis=(0, 1)) + 1e-9
        self.rates = NoiseRates(self.tags)
        self.context: TagContext | None = None
        self.present = np.empty(tags.shape, np.float32)  # what the context is made of
        self._kept: tuple[slice, np.ndarray] | None = None
        start = np.r_[
            np.zeros(evidence.shape[2]), np.full(tags.shape[1], logit((tags.sum() + 1) / (tags.size + 2)))
        ]
        self.models = [Logistic(start, 1.0)]  # The first judges absent tags, and the last given ones.

    def advance(
        self,
        blocks: list[slice],
        trusting: bool = False,
        learns_rates: bool = False,
        learns_support: bool = True,
    ) -> None:
        """One round on these blocks of bags."""
        counts: list[Counts] = []
        sums, noise = np.zeros(()), self.rates.noise
        cautious = self.rates.cautious(self.settings.cautious_share)
        for rows in blocks:
            tags, uncounted, (evidence, logits, support) = (
                self.tags[rows],
                self.uncounted[rows],
                self._scored(rows),
            )
            present = (
                self.corrected[rows] if trusting else beliefs(support, tags, uncounted, cautious).present
            )
            present = expit(self.settings.sharpening * logit(np.clip(present, 0.0, 1.0)))
            sums = sums + [
                model.sums(evidence, own, present, ~self.unknown[rows])
                for model, own in zip(self.models, logits, strict=True)
            ]
            if learns_rates:
                counts.append(Counts.of(beliefs(support, tags, uncounted, noise), tags, uncounted, noise))
                counts = [Counts(*(np.sum(terms, axis=0) for terms in zip(*counts, strict=True)))]
        if learns_support:
            self.models = [
                model.stepped(own, len(self.centre), len(self.centre) - self.evidence.shape[2])
                for model, own in zip(self.models, sums, strict=True)
            ]
        if learns_rates:
            self.rates.update(counts[0])

    def judged(self) -> Iterator[tuple[slice, np.ndarray, Beliefs]]:
        """Each block with its support and its beliefs."""
        for rows in self.blocks:
            _, logits, support = self._scored(rows)
            yield (
                rows,
                expit(logits[0]),
                beliefs(support, self.tags[rows], self.uncounted[rows], self.rates.noise),
            )

    def enrich(self) -> None:
        """Add the regression for given tags; and as evidence each bag's other tags, as corrected so far."""
        if not self.settings.uses_context:
            self.models = [self.models[0], self.models[0]._replace(negative_weight=self.settings.tail_weight)]
            return
        for rows, _, found in self.judged():
            self.present[rows] = found.present
        self.context, self._kept = TagContext(self.present), None
        start = np.insert(self.models[0].coefficients, len(self.centre), [0, 0])
        self.models = [Logistic(start, 1.0), Logistic(start, self.settings.tail_weight)]
        sample = self.context.evidence(self.present[self.blocks[0]], self.n_copies[self.blocks[0]])
        self.centre = np.r_[self.centre, sample.mean(axis=(0, 1))]
        self.spread = np.r_[self.spread, sample.std(axis=(0, 1)) + _LEAST_CONTEXT_SPREAD]

    def _scored(self, rows: slice) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """The standardised evidence, each regression's logits, and the support that judges each cell."""
        if self._kept is None or self._kept[0] != rows:
            evidence = self.evidence[rows]
            if self.context is not None:
                evidence = np.dstack(
                    [evidence, self.context.evidence(self.present[rows], self.n_copies[rows])]
                )
            self._kept = rows, (evidence - self.centre) / self.spread
        evidence, tags = self._kept[1], self.tags[rows]
        logits = [model.logits(evidence) for model in self.models]
        support = expit(np.where(tags, logits[-1], logits[0]).clip(-25, 25))
        return evidence, logits, np.where(self.verified[rows], self.corrected[rows], support)
