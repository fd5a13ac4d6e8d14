"""The audit's table, block by block: the given tags, and each cell's standardised evidence."""

import numpy as np

from cmiml_numba.linear.folds import even_parts
from cmiml_numba.models.training import Review

# So that a source which hardly varies is not scaled up.
_LEAST_CONTEXT_SPREAD = 0.01
# On the scatter matrix of the tags: as if each had so many more bags, that say nothing of the others.
_RIDGE = 5.0


class Cells:
    """Masks are (n_bags, n_labels).

    The faults are those of the table before its review, if that is known. So the ones that were corrected
    still count towards the rates, and the corrected end of a swap still points to the other.
    """

    def __init__(
        self,
        evidence: np.ndarray,
        tags: np.ndarray,
        review: Review,
        unknown: np.ndarray,
        groups: np.ndarray | None,
        most_cells: int,
    ) -> None:
        self.corrected = tags
        self.verified = review.verified
        self.unknown = unknown
        if review.original is None:
            self.given = tags
            self.uncounted = unknown | review.verified  # these say nothing of the rates of faults
        else:
            self.given = np.where(review.verified, review.original, tags)
            self.uncounted = unknown
        # Each block takes bags from all over the table, so that the first can stand for the rest.
        n_blocks = min(-(-tags.size // most_cells), len(tags))
        parts = even_parts(np.arange(len(tags)), n_blocks)
        self.blocks = [np.flatnonzero(parts == part) for part in np.unique(parts)]
        self.sample = self.blocks[:1]
        self.n_model_sources = evidence.shape[2]

        self._evidence = evidence
        self._n_copies = copies_in_group(tags, groups)
        first_block = evidence[self.blocks[0]].astype(np.float64)
        self._centre = first_block.mean(axis=(0, 1))
        self._spread = first_block.std(axis=(0, 1)) + 1e-9
        self._context: tuple[TagContext, np.ndarray] | None = None
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def n_sources(self) -> int:
        return len(self._centre)

    def evidence(self, rows: np.ndarray) -> np.ndarray:
        """(n_rows, n_labels, n_sources) of one block."""
        if self._last is None or self._last[0] is not rows:
            evidence = self._evidence[rows]
            if self._context is not None:
                evidence = np.dstack([evidence, self._context_evidence(rows)])
            self._last = rows, (evidence - self._centre) / self._spread
        return self._last[1]

    def add_context(self, present: np.ndarray) -> None:
        """Add two sources from each bag's other tags, given the probabilities that it has them."""
        self._context = TagContext(present), present
        self._last = None
        first_block = self._context_evidence(self.blocks[0])
        self._centre = np.r_[self._centre, first_block.mean(axis=(0, 1))]
        self._spread = np.r_[self._spread, first_block.std(axis=(0, 1)) + _LEAST_CONTEXT_SPREAD]

    def _context_evidence(self, rows: np.ndarray) -> np.ndarray:
        assert self._context is not None
        context, present = self._context
        return context.evidence(present[rows], self._n_copies[rows])


def copies_in_group(tags: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """(n_bags,) how many bags of its group, itself included, have just a bag's ``tags``."""
    if groups is None:
        return np.ones(len(tags))
    rows = np.c_[groups, np.packbits(tags, axis=1)]
    _, kinds, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return counts[kinds.ravel()]


class TagContext:
    """A ridge regression of each tag on all the others, from one matrix inverse."""

    def __init__(self, present: np.ndarray) -> None:
        """``present`` (n_bags, n_labels) is the probability that each bag has each tag."""
        self.n_bags, self.means = len(present), present.mean(axis=0, dtype=np.float64)
        scatter = present.T @ present - self.n_bags * np.outer(self.means, self.means)
        self.inverse = np.linalg.inv(scatter + _RIDGE * np.eye(len(scatter)))

    def evidence(self, present: np.ndarray, n_copies: np.ndarray | None = None) -> np.ndarray:
        """(n_rows, n_labels, 2) for some of those bags. Neither source depends on the cell itself.

        The first is the regression's score with the bag left out, and with it the other ``n_copies``
        (n_rows,) of its row in its group. The second is the probability that the bag has no other tag.
        """
        centred = present - self.means
        solved = centred @ self.inverse
        residuals = solved / self.inverse.diagonal()
        leverages = 1 / self.n_bags + (solved * centred).sum(axis=1, keepdims=True) - solved * residuals
        if n_copies is not None:
            leverages = leverages * n_copies[:, None]
        absent = np.log1p(-np.minimum(present, 0.999))
        scores = present - residuals / np.maximum(1 - leverages, 1e-6)
        return np.dstack(
            [scores - self.left_out_means(present), np.exp(absent.sum(axis=1, keepdims=True) - absent)]
        )

    def left_out_means(self, present: np.ndarray) -> np.ndarray:
        """Each tag's rate in the other bags. Left in the score, it would give the cell itself away."""
        return (self.n_bags * self.means - present) / max(self.n_bags - 1, 1)
