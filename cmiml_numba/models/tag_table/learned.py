"""What one fit on a table of tags hands back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmiml_numba.models.base import Training
from cmiml_numba.models.tag_table.signal import Signal


class Learned(NamedTuple):
    """One fit. The arrays have a row for each item that it was given."""

    model: Any  # a fitted estimator
    held_out: np.ndarray  # (n_items, n_labels) log odds
    evidence: np.ndarray | None  # (n_items, n_labels, n_sources) for the audit; None if the model has its own
    located: np.ndarray  # as ``held_out``, but from the instances alone
    masks_unknown: bool = False  # whether it ignores an unknown cell, and so needs no guess for it
    # A second stage, fitted on held-out scores, can make noise look learned. These are from before it.
    first_stage: np.ndarray | None = None
    # The log odds of more items, as ``Training.bags`` holds them; None if the model itself takes those.
    logits_of: Callable[[Any], np.ndarray] | None = None


class Fit(NamedTuple):
    learned: Learned
    rows: np.ndarray  # of the table
    training: Training  # of those rows

    def signal(self, scores: np.ndarray) -> Signal:
        return Signal.of(scores, self.training.labels, self.training.known_cells, self.training.group_codes)

    def learned_signal(self) -> Signal:
        first_stage = self.learned.first_stage
        return self.signal(self.learned.held_out if first_stage is None else first_stage)
