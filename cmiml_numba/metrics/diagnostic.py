"""How well each tag is detected, as a diagnostic test is reported: with intervals, and beside chance.

The intervals are a Bayesian bootstrap's, in which every group gets a random weight. Half an imagined group
of each kind, right and wrong, is weighed in too. For a proportion that is Jeffreys' interval, so 12 right of
12 is known only to be above .8.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cmiml_numba.metrics.annotation import chance_precision

N_RESAMPLES = 1000
_N_BINS = 10
# Large collections get fewer resamples, but never fewer than a fifth.
_MOST_CELLS = 2e8
_CELLS_AT_ONCE = 1 << 22
# One row for each item of one tag. These are a hit, a false alarm, a miss and a right refusal.
_IMAGINED = pd.DataFrame(
    {
        "truth": [True, False, True, False],
        "score": [np.inf, np.inf, -np.inf, -np.inf],
        "called": [True, True, False, False],
        "probability": [1.0, 1.0, 0.0, 0.0],
    }
)


def diagnostic_table(
    names: Sequence[str],
    labels: np.ndarray,
    scores: np.ndarray,
    decisions: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    sites: np.ndarray | None = None,
    with_intervals: bool = True,
) -> pd.DataFrame:
    """One row for each tag and measure, from held-out arrays (n_items, n_labels). NaN labels are left out.

    ``low`` and ``high`` bound a 95% interval over the ``groups`` (n_items,). ``chance`` is what a guess gets
    that knows only how often the tag is present, or is predicted. With ``sites`` (n_items,), one more measure
    compares only the items of one site.
    """
    n_resamples = int(np.clip(_MOST_CELLS / labels.size, N_RESAMPLES // 5, N_RESAMPLES)) * with_intervals
    groups = pd.factorize(groups)[0]
    weights = _weights(groups.max() + 1, n_resamples)
    n_blocks = min(-(-len(weights) * len(labels) // _CELLS_AT_ONCE), len(weights))
    places = np.zeros(len(labels), int) if sites is None else pd.factorize(sites)[0]

    rows = []
    for tag, name in enumerate(names):
        columns = labels[:, tag] == 1, scores[:, tag], decisions[:, tag] > 0, probabilities[:, tag]
        items = pd.DataFrame(dict(zip(_IMAGINED, columns, strict=True)))
        items = items.assign(group=groups, site=places, size=1.0)[~np.isnan(labels[:, tag])]
        if items.empty:
            continue
        ranked = pd.concat([items, _imagined(items)]).sort_values("score", ascending=False, kind="stable")
        values = pd.concat(_measures(block, ranked) for block in np.array_split(weights, n_blocks))
        n_with, rate, called = items["truth"].sum(), items["truth"].mean(), items["called"].mean()
        chances = {
            "auroc": 0.5,
            **({} if sites is None else {"auroc_within_sites": 0.5}),
            "ap_by_tag": chance_precision(n_with, len(items)),
            "sensitivity": called,
            "specificity": 1 - called,
            "precision": rate,
            "brier": rate * (1 - rate),
            "calibration_error": 0.0,
        }
        for measure, chance in chances.items():
            counts = n_with, len(items), items["group"].nunique()
            value, low, high = _interval(values[measure].to_numpy())
            if measure == "calibration_error":
                low = min(low, max(2 * value - high, 0))  # Noise only ever adds to it.
            rows.append((name, measure, value, low, high, chance, *counts))
    titles = ["label", "measure", "value", "low", "high", "chance", "n_with", "n_known", "n_groups"]
    return pd.DataFrame(rows, columns=titles)


def balanced_accuracy(truth: pd.Series, called: pd.Series, groups: pd.Series) -> tuple[float, float, float]:
    """The mean over the classes of each one's recall, and its 95% interval."""
    codes = pd.factorize(groups)[0]
    weights = _weights(codes.max() + 1, N_RESAMPLES, n_imagined=2 * truth.nunique())
    recalls = []
    for position, name in enumerate(truth.unique()):
        members = codes[truth == name]
        real = weights[:, members]
        imagined = weights[:, [-2 * position - 1, -2 * position - 2]] * len(members) / len(set(members))
        right = real @ (called[truth == name] == name).to_numpy(float) + imagined[:, 0]
        recalls.append(right / (real.sum(axis=1) + imagined.sum(axis=1)))
    return _interval(np.mean(recalls, axis=0))


def _weights(n_groups: int, n_resamples: int, n_imagined: int = len(_IMAGINED)) -> np.ndarray:
    """(1 + n_resamples, n_groups + n_imagined) each group's weight. The first row is the sample itself."""
    shapes = np.repeat([1.0, 0.5], [n_groups, n_imagined])
    drawn = np.random.default_rng(0).standard_gamma(shapes, (n_resamples, len(shapes)), np.float32)
    return np.vstack([shapes == 1, drawn])


def _interval(values: np.ndarray) -> tuple[float, float, float]:
    """The sample's value, which comes first, and bounds from the resamples that take it in."""
    low, high = np.quantile(values, [0.025, 0.975])
    return float(values[0]), float(np.minimum(values[0], low)), float(np.maximum(values[0], high))


def _imagined(items: pd.DataFrame) -> pd.DataFrame:
    """Each is as large as a mean group of its kind, and lies at the site with the most pairs to compare."""
    by_kind, by_site = items.groupby("truth")["group"], items.groupby("site")["truth"]
    sizes = _IMAGINED["truth"].map(by_kind.size() / by_kind.nunique()).fillna(1)
    site = (by_site.sum() * (by_site.size() - by_site.sum())).idxmax()
    return _IMAGINED.assign(group=np.arange(-len(_IMAGINED), 0), site=site, size=sizes)


def _measures(by_group: np.ndarray, ranked: pd.DataFrame) -> pd.DataFrame:
    """A row of measures for each row of the groups' weights. The items' scores must be falling."""
    truth, scores, called, probabilities, groups, sites, sizes = (ranked[name].to_numpy() for name in ranked)
    weights = by_group[:, groups] * sizes
    with_tag, without = weights * truth, weights * ~truth
    residuals = probabilities - truth
    in_bin = np.floor(np.minimum(probabilities * _N_BINS, _N_BINS - 1))[:, None] == np.arange(_N_BINS)
    at_sites = [sites == site for site in np.unique(sites)]
    ordered, pairs, precision = _ranking(with_tag, without, scores)
    within = np.sum([_ranking(with_tag[:, at], without[:, at], scores[at]) for at in at_sites], axis=0)
    with np.errstate(invalid="ignore"):
        return pd.DataFrame(
            {
                "auroc": ordered / pairs,
                "auroc_within_sites": within[0] / within[1],
                "ap_by_tag": precision / np.where(pairs > 0, with_tag.sum(axis=1), np.nan),
                "sensitivity": with_tag @ called / with_tag.sum(axis=1),
                "specificity": without @ ~called / without.sum(axis=1),
                "precision": with_tag @ called / (weights @ called),
                "brier": weights @ residuals**2 / weights.sum(axis=1),
                "calibration_error": np.abs(weights @ (in_bin * residuals[:, None])).sum(axis=1)
                / weights.sum(axis=1),
            }
        )


def _ranking(with_tag: np.ndarray, without: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(3, n_resamples) the pairs in the right order, all the pairs, and the sum of each hit's precision."""
    ties = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
    positives, negatives = np.add.reduceat(with_tag, ties, axis=1), np.add.reduceat(without, ties, axis=1)
    hits, false_alarms = positives.cumsum(axis=1), negatives.cumsum(axis=1)
    ordered = (negatives * (hits - positives / 2)).sum(axis=1)
    precision = (positives * hits / np.maximum(hits + false_alarms, 1e-300)).sum(axis=1)
    return np.array([ordered, hits[:, -1] * false_alarms[:, -1], precision])
