"""Scores for instances: the accuracy of their labels, by region and by pixel, and each tag's ranking."""

from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.data.labels import check_labels
from cmiml_numba.metrics.annotation import average_precision
from cmiml_numba.metrics.matching import in_order_of

ALIGNMENT_METRICS = ("pixel_accuracy", "region_accuracy", "class_accuracy")


def instance_average_precision(truth: Any, scores: Any) -> float:
    """Rank all the instances for each tag, and take the mean over the tags of the average precision.

    Ties count against the model. A tag on no instance or on all of them has no ranking to get right, and is
    left out. Two frames are matched by their ids and names, as in :func:`annotation_scores`.

    Parameters
    ----------
    truth : array-like of shape (n_instances, n_labels), or of int and of shape (n_instances,)
        Which tags each instance truly has, as in ``Dataset.instance_tags``. Or one label index an instance,
        as in ``Dataset.instance_labels``, where an instance with -1 has no known label and is left out.
    scores : array-like of shape (n_instances, n_labels)
        As from ``predict_instance_proba``: higher is likelier.

    Returns
    -------
    float
        From 0 to 1, and higher is better. NaN if no tag remains.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> cm.instance_average_precision([[1, 1], [0, 0], [0, 0]], [[0.9, 0.4], [0.1, 0.6], [0.2, 0.0]])
    0.75
    """
    values, given = np.asarray(scores, dtype=np.float64), np.asarray(truth)
    if values.ndim != 2 or given.shape not in (values.shape, values.shape[:1]):
        raise ValueError(
            f"true labels of shape {given.shape} do not match scores of shape {values.shape}, "
            "which must be (n_instances, n_labels)"
        )
    if np.isnan(values).any():
        raise ValueError(f"instance {np.isnan(values).any(axis=1).argmax()} has a NaN score")
    values = in_order_of(truth, scores, values)
    if given.ndim == 2:
        return mean_average_precision(check_labels(given), values)
    if not np.isin(given, np.arange(-1, values.shape[1])).all():
        raise ValueError(f"a true label must be -1 or the index of one of the {values.shape[1]} labels")
    known = given >= 0
    return mean_average_precision(given[known, None] == np.arange(values.shape[1]), values[known])


def alignment_scores(instance_labels: Any, predicted: Any, pixel_counts: Any = None) -> pd.Series:
    """Score the predicted labels of instances. pandas series and frames are matched by their indexes.

    Parameters
    ----------
    instance_labels : array-like of int, of shape (n_instances,)
        The true label indices. An instance with -1 has no known label, and is left out.
    predicted : array-like of int, of shape (n_instances,)
        The predicted label indices. A -1 counts as wrong.
    pixel_counts : array-like of shape (n_instances, n_labels), optional
        How many pixels of each region truly have each label. Pixels with no known label are not counted.

    Returns
    -------
    Series of 3 floats
        ``pixel_accuracy``, which is NaN without ``pixel_counts``; ``region_accuracy``; and
        ``class_accuracy``, the mean over the classes that occur of the accuracy on their regions.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> cm.alignment_scores([0, 0, 0, 1, -1], [0, 0, 0, 0, 1]).to_dict()
    {'pixel_accuracy': nan, 'region_accuracy': 0.75, 'class_accuracy': 0.5}
    """
    truth, answers = np.asarray(instance_labels), np.asarray(predicted)
    if truth.ndim != 1 or truth.shape != answers.shape:
        raise ValueError(
            f"true labels of shape {truth.shape} do not match predictions of shape {answers.shape}"
        )
    predicted = in_order_of(instance_labels, predicted, answers, "predictions")
    right = pd.Series(predicted == truth, dtype=float)[truth >= 0]
    pixels = np.nan
    if pixel_counts is not None and np.any(pixel_counts):
        counts = in_order_of(instance_labels, pixel_counts, np.asarray(pixel_counts), "pixel counts")
        labelled = np.flatnonzero(predicted >= 0)
        pixels = counts[labelled, predicted[labelled]].sum() / counts.sum()
    values = pixels, right.mean(), right.groupby(truth[truth >= 0]).mean().mean()
    return pd.Series(values, index=ALIGNMENT_METRICS, dtype=float)


def best_pixel_accuracy(pixel_counts: np.ndarray) -> float:
    """The pixel accuracy that the regions allow: each one given its commonest true label."""
    return float(pixel_counts.max(axis=1).sum() / pixel_counts.sum())


def mean_average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean over the columns of the average precision of their rows, for arrays that are checked."""
    ranked = [
        average_precision(labels[:, [label]].astype(np.float64), scores[:, [label]])
        for label in np.flatnonzero((labels == 1).any(axis=0) & (labels == 0).any(axis=0))
    ]
    return float(np.mean(ranked)) if ranked else np.nan
