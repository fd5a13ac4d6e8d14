"""Accuracy of instance labels, by region and by pixel."""

from typing import Any

import numpy as np
import pandas as pd

from cmiml_numba.metrics.matching import in_order_of

ALIGNMENT_METRICS = ("pixel_accuracy", "region_accuracy", "class_accuracy")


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
