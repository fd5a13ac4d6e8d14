"""The five metrics of the CMIML paper (section VI-A)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma

from cmiml_numba.data.labels import check_marks
from cmiml_numba.metrics.matching import in_order_of

ANNOTATION_METRICS = ("hamming_loss", "one_error", "coverage", "ranking_loss", "average_precision")


def annotation_scores(Y: Any, scores: Any) -> pd.Series:
    """Score the predicted tags of bags.

    Coverage is (deepest true rank - 1) / n_labels. Ties count against the model, so nothing depends on
    the order of the labels. Bags with no label or with all of them have no ranking to get right: the
    four ranking metrics leave them out, and are NaN if no bag remains. With a single label, average
    precision ranks the bags instead.

    If both arguments are frames, columns are matched by name, in any letter case and spacing, and also
    as ``score_<tag>``. Unnamed columns go by position. So do names that cannot all be matched, with a
    warning, unless those that do match show another order: that is an error. Rows are matched likewise,
    by the frames' indexes; scores whose rows are just numbered from 0 go by position.

    Parameters
    ----------
    Y : array-like of shape (n_bags, n_labels)
        The true labels, coded 0/1, -1/+1 or False/True. Cells that are NaN are left out.
    scores : array-like of shape (n_bags, n_labels)
        As from ``decision_function``: a positive score means that the label is present.

    Returns
    -------
    Series of 5 floats
        ``hamming_loss``, ``one_error``, ``coverage`` and ``ranking_loss``, for which lower is better, and
        ``average_precision``, for which higher is.

    Examples
    --------
    >>> import pandas as pd
    >>> import cmiml_numba as cm
    >>> Y = pd.DataFrame({"Dog": [1, 0], "Cat": [0, 1]})
    >>> scores = pd.DataFrame({"cat": [-2.0, 0.5], "dog": [1.0, 0.2]})
    >>> cm.annotation_scores(Y, scores)[["hamming_loss", "average_precision"]].tolist()
    [0.25, 1.0]
    """
    labels, scores = _checked(Y, scores)
    values = dict.fromkeys(ANNOTATION_METRICS, np.nan)
    known = ~np.isnan(labels)
    values["hamming_loss"] = np.mean(((scores > 0) != labels)[known]) if known.any() else np.nan
    values["average_precision"] = average_precision(labels, scores)
    ranked = _ranked(labels, scores)
    if len(ranked):
        n_labels = known[_is_mixed(labels)].sum(axis=1)
        n_true = ranked.sum(axis=1)
        wrong_pairs = (np.cumsum(1 - ranked, axis=1) * ranked).sum(axis=1)
        values["one_error"] = 1 - ranked[:, 0].mean()
        values["coverage"] = ((ranked.shape[1] - 1 - ranked[:, ::-1].argmax(axis=1)) / n_labels).mean()
        values["ranking_loss"] = (wrong_pairs / (n_true * (n_labels - n_true))).mean()
    return pd.Series(values, dtype=float)


def average_precision(labels: np.ndarray, scores: np.ndarray, weights: Any = None) -> float:
    """That one metric of :func:`annotation_scores`, for 0/1 labels and scores that are already checked.

    ``weights`` (n_bags,) say how much each bag counts.
    """
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, dtype=np.float64)
    if weights.shape != (len(labels),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight must be {len(labels)} numbers, none of them negative")
    counted = (weights > 0) & ~np.isnan(labels).all(axis=1)
    labels, scores, weights = labels[counted], scores[counted], weights[counted]
    if labels.shape[1] == 1:
        if len(np.unique(labels)) < 2:
            return np.nan
        order = np.lexsort((labels[:, 0], -scores[:, 0]))
        hits = (labels[:, 0] * weights)[order]
        return float((np.cumsum(hits) / np.cumsum(weights[order]) * hits).sum() / hits.sum())
    ranked = _ranked(labels, scores)
    if not len(ranked):
        return np.nan
    precision = np.cumsum(ranked, axis=1) / np.arange(1, ranked.shape[1] + 1)
    by_bag = (precision * ranked).sum(axis=1) / ranked.sum(axis=1)
    return float(np.average(by_bag, weights=weights[_is_mixed(labels)]))


def _is_mixed(labels: np.ndarray) -> np.ndarray:
    return (labels == 1).any(axis=1) & (labels == 0).any(axis=1)


def _ranked(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rows that hold both 0 and 1, each sorted from the highest score down, 0 first within a tie.

    Unknown cells come last, as 0.
    """
    mixed = _is_mixed(labels)
    labels, scores = labels[mixed], scores[mixed]
    order = np.lexsort((labels, -scores, np.isnan(labels)), axis=1)
    return np.take_along_axis(labels == 1, order, axis=1).astype(np.int64)


def _checked(Y: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = check_marks(Y)
    values = np.asarray(scores, dtype=np.float64)
    if values.ndim == 1:
        # A model of two classes gives the second one's lead.
        values = np.c_[-values, values] if labels.shape[1] == 2 else values[:, None]
    if values.shape != labels.shape:
        raise ValueError(f"the scores have shape {values.shape}, but the labels {labels.shape}")
    if np.isnan(values).any():
        raise ValueError(f"bag {np.isnan(values).any(axis=1).argmax()} has a NaN score")
    return labels, in_order_of(Y, scores, values)


def decided_scores(labels: np.ndarray, scores: np.ndarray, decisions: np.ndarray) -> pd.Series:
    """As :func:`annotation_scores`, but the hamming loss is that of the 0/1 ``decisions``."""
    values = annotation_scores(labels, scores)
    values["hamming_loss"] = annotation_scores(labels, decisions - 0.5)["hamming_loss"]
    return values


def chance_scores(labels: np.ndarray) -> pd.Series:
    """The expected :func:`annotation_scores` of random scores, for two labels or more."""
    mixed = labels[_is_mixed(labels)]
    n_true, n_known = (mixed == 1).sum(axis=1), (~np.isnan(mixed)).sum(axis=1)
    deepest_rank = n_true * (n_known + 1) / (n_true + 1)
    values = 0.5, 1 - n_true / n_known, (deepest_rank - 1) / n_known, 0.5, chance_precision(n_true, n_known)
    return pd.DataFrame(dict(zip(ANNOTATION_METRICS, values, strict=True))).mean()


def chance_precision(n_true: Any, n_ranked: Any) -> Any:
    """The expected average precision of k true among n in random order: (H + (n - H)(k - 1)/(n - 1)) / n.

    H is the nth harmonic number.
    """
    harmonic = digamma(n_ranked + 1) + np.euler_gamma
    return (harmonic + (n_ranked - harmonic) * (n_true - 1) / np.maximum(n_ranked - 1, 1)) / n_ranked
