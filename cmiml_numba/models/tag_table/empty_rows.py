"""Whether an empty row means "none of these tags" or "not tagged yet".

The rows that have tags show how each tag's held-out score s is distributed with and without the tag, and so
give its likelihood ratio r(s). Let π be each tag's rate among those rows. The likelihood that an empty row
hides at least one tag, over the likelihood that it has none, is

    R = (Π (1 - π + π r) - Π (1 - π)) / (1 - Π (1 - π)).

The fraction w of the empty rows that hide tags maximises Σ log(1 - w + w R). Where the features say nothing,
and where there is only one tag, R is 1, and the rows are left to mean "none".
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cmiml_numba.linear.logistic import calibrated_logits, fit_calibration

# It takes so many nats, and this fraction of the empty rows, to overturn "none".
_LEAST_GAIN, _LEAST_FRACTION = 6.0, 0.25
# A true empty row that is left out costs little, but a false one teaches the opposite of the truth.
_LEAST_DOUBT = 0.2
# From this fraction on, the rows that seem truly empty are likelier to be the first fit's mistakes.
_NEARLY_ALL = 0.8
_FEWEST_ROWS = 4
# No one tag's ratio counts for more, so that a few rows cannot decide.
_LARGEST_LOG_RATIO = 6.0
_FRACTIONS = np.linspace(0, 0.99, 100)


class HiddenTags(NamedTuple):
    fraction: float  # w, or 0 if the evidence is too weak
    rows: np.ndarray  # (n_items,) mask of the rows that may well hide tags


def hidden_tags(held_out: np.ndarray, marks: np.ndarray, is_empty: np.ndarray) -> HiddenTags:
    """``marks`` (n_items, n_labels) are 1, 0 or NaN, and ``is_empty`` (n_items,) picks the rows in doubt."""
    nothing = HiddenTags(0.0, np.zeros_like(is_empty))
    is_tagged = (marks == 1).any(axis=1) & ~is_empty
    n_with, n_without = ((marks[is_tagged] == value).sum(axis=0) for value in (1, 0))
    telling = np.minimum(n_with, n_without) >= _FEWEST_ROWS
    if is_empty.sum() < _FEWEST_ROWS or not telling.any():
        return nothing
    # Empty rows that hide tags have flattened the scores, so they are brought to one scale again.
    scores = held_out[:, telling, None]
    scores = (scores - scores[is_tagged].mean(axis=0)) / (scores[is_tagged].std(axis=0) + 1e-9)
    calibration = fit_calibration(scores[is_tagged], marks[is_tagged][:, telling])
    rates = n_with[telling] / (n_with + n_without)[telling]
    log_ratios = calibrated_logits(scores[is_empty], *calibration) - logit(rates)
    ratios = np.exp(log_ratios.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))

    log_none = np.log1p(-rates).sum()
    log_any = np.log1p(rates * (ratios - 1)).sum(axis=1)
    row_ratios = np.exp(log_any.clip(max=50)) * -np.expm1(log_none - log_any) / -np.expm1(log_none)
    gains = np.log1p(_FRACTIONS[:, None] * (row_ratios - 1)).sum(axis=1)
    fraction = _FRACTIONS[gains.argmax()]
    if gains.max() < _LEAST_GAIN or fraction < _LEAST_FRACTION:
        return nothing
    rows = np.zeros_like(is_empty)
    doubts = expit(logit(fraction) + np.log(row_ratios + 1e-300))
    rows[is_empty] = (doubts > _LEAST_DOUBT) | (fraction >= _NEARLY_ALL)
    return HiddenTags(float(fraction), rows)
