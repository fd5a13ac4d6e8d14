"""How well each tag is detected, as a diagnostic test is reported: with intervals, and beside chance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

MEASURES = ("auroc", "average_precision", "sensitivity", "specificity", "brier", "calibration_error")
N_RESAMPLES = 1000
_N_BINS = 10
# Large collections get fewer resamples, but never fewer than a fifth.
_MOST_CELLS = 2e8
_CELLS_AT_ONCE = 1 << 22


def diagnostic_table(
    names: Sequence[str],
    labels: np.ndarray,
    scores: np.ndarray,
    probabilities: np.ndarray | None,
    groups: np.ndarray | None,
    seed: int = 0,
) -> pd.DataFrame:
    """One row for each tag and measure, from held-out arrays (n_items, n_labels). NaN labels are left out.

    ``low`` and ``high`` hold 95% of the values when whole ``groups`` (n_items,) are drawn with replacement.
    ``chance`` is what a guess gets that knows only how often the tag is present, or is predicted.
    """
    groups = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_groups = groups.max() + 1
    n_resamples = int(np.clip(_MOST_CELLS / labels.size, N_RESAMPLES // 5, N_RESAMPLES))
    rng = np.random.default_rng(seed)
    # How often each group is drawn. The first row is the sample itself.
    draws = np.ones((1 + n_resamples, n_groups), dtype=np.uint8)
    for draw in draws[1:]:
        draw[:] = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
    n_blocks = -(-len(draws) * len(labels) // _CELLS_AT_ONCE)

    rows = []
    for tag, name in enumerate(names):
        known = np.flatnonzero(~np.isnan(labels[:, tag]))
        if not len(known):
            continue
        known = known[np.argsort(-scores[known, tag], kind="stable")]
        truth = labels[known, tag] == 1
        own = truth, scores[known, tag], None if probabilities is None else probabilities[known, tag]
        blocks = np.array_split(draws, min(n_blocks, len(draws)))
        values = pd.DataFrame(
            np.vstack([_measures(block[:, groups[known]].astype(float), *own) for block in blocks])
        )
        rate, called = truth.mean(), (own[1] > 0).mean()
        chances = 0.5, rate, called, 1 - called, rate * (1 - rate), 0.0
        low, high = values.iloc[1:].quantile([0.025, 0.975]).to_numpy()
        for measure, *figures in zip(MEASURES, values.iloc[0], low, high, chances, strict=True):
            rows.append((name, measure, *figures, truth.sum(), len(truth), len(set(groups[known]))))
    columns = ["label", "measure", "value", "low", "high", "chance", "n_with", "n_known", "n_groups"]
    return pd.DataFrame(rows, columns=columns)


def _measures(
    weights: np.ndarray, truth: np.ndarray, scores: np.ndarray, probabilities: np.ndarray | None
) -> np.ndarray:
    """(n_resamples, n_measures) for ``weights`` (n_resamples, n_items). The ``scores`` must be falling."""
    ties = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
    positives = np.add.reduceat(weights * truth, ties, axis=1)
    negatives = np.add.reduceat(weights * ~truth, ties, axis=1)
    hits, false_alarms = positives.cumsum(axis=1), negatives.cumsum(axis=1)
    n_with, n_without = hits[:, -1], false_alarms[:, -1]
    brier = error = np.full(len(weights), np.nan)
    with np.errstate(invalid="ignore"):
        auroc = (negatives * (hits - positives / 2)).sum(axis=1) / (n_with * n_without)
        precision = (positives * hits / np.maximum(hits + false_alarms, 1)).sum(axis=1) / n_with
        sensitivity = weights @ (truth & (scores > 0)) / n_with
        specificity = weights @ (~truth & (scores <= 0)) / n_without
        if probabilities is not None:
            residuals = probabilities - truth
            in_bin = np.minimum(probabilities * _N_BINS, _N_BINS - 1).astype(int)[:, None] == np.arange(
                _N_BINS
            )
            brier = weights @ residuals**2 / (n_with + n_without)
            error = np.abs(weights @ (in_bin * residuals[:, None])).sum(axis=1) / (n_with + n_without)
    return np.column_stack([auroc, precision, sensitivity, specificity, brier, error])
