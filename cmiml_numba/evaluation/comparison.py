"""Comparing methods on the same splits."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.splits import Outcome, split_outcomes
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS, annotation_scores, label_scores
from cmiml_numba.photos.collection import Photos

REPEATS = 30
ANNOTATION_COLUMNS = ["dataset", "method", "repeat", *ANNOTATION_METRICS]


def compare(
    estimators: Mapping[str, Any] | Iterable[Any],
    data: Dataset,
    n_repeats: int = REPEATS,
    *,
    random_state: int = 0,
    n_jobs: int | None = None,
    save_to: str | os.PathLike[str] | None = None,
    verbose: int = 1,
) -> pd.DataFrame:
    """Score estimators on the same random splits, two thirds to train on and one third to test on.

    Parameters
    ----------
    estimators : dict by name, list, or one estimator
        Anything with ``fit(bags, Y)``, and ``decision_function`` or ``predict_proba``. Each is copied for
        each split, so one that tunes itself sees only that split's training bags. :class:`PhotoTagger` gets
        the photos behind the bags.
    data : Dataset
        At least 3 labelled bags. Its ``groups`` are held out whole, and go to each ``fit`` that takes them.
    n_repeats : int
        The number of splits.
    random_state : int
        The seed of the splits.
    n_jobs : int, optional
        Processes; one a core by default, but no more at once than fit into an estimator's ``memory_budget``
        together. The scores do not depend on it.
    save_to : str or path, optional
        A folder that keeps each result as it comes, so that an interrupted run resumes. Empty it after
        editing the code of an estimator of your own.
    verbose : int
        Above 0, count the fits in a progress bar on stderr.

    Returns
    -------
    DataFrame with n_methods * n_repeats rows
        ``dataset``, ``method``, ``repeat``, the five metrics and ``fit_seconds``. ``error`` is the cause
        of a failure, such as a worker's death, and otherwise empty. ``difference`` is the average precision
        less the best method's on that split; ``difference_low`` and ``difference_high`` bound its mean with
        95% confidence.
    """
    if not isinstance(data, Dataset):
        hint = "; PhotoRegions().dataset(photos) makes one" * isinstance(data, Photos)
        raise ValueError(f"compare takes the estimators and then a Dataset, not {type(data).__name__}{hint}")
    methods = estimators if isinstance(estimators, Mapping) else _named(estimators)
    if not methods:
        raise ValueError("there are no estimators to compare")
    for method in methods.values():
        if isinstance(method, type):
            raise ValueError(f"{method.__name__} is a class: give an estimator, as in {method.__name__}()")
    outcomes = split_outcomes(
        data,
        methods,
        check_count("n_repeats", n_repeats),
        check_count("random_state", random_state, least=0),
        -1 if n_jobs is None else n_jobs,
        None if save_to is None else Path(save_to),
        verbose,
    )
    return with_differences(outcome_table(data.name, outcomes))


def _named(estimators: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    # scikit-learn's ensembles are iterable too.
    is_single = isinstance(estimators, BaseEstimator) or not isinstance(estimators, Iterable)
    for position, estimator in enumerate([estimators] if is_single else estimators):
        name = type(estimator).__name__
        named[f"{name}-{position}" if name in named else name] = estimator
    return named


def outcome_table(dataset: str, outcomes: Iterable[Outcome]) -> pd.DataFrame:
    rows = []
    for method, repeat, labels, scores, seconds, error, *_ in outcomes:
        metrics = dict.fromkeys(ANNOTATION_METRICS, np.nan) if error else annotation_scores(labels, scores)
        keys = {"dataset": dataset, "method": method, "repeat": repeat}
        rows.append({**keys, **metrics, "fit_seconds": seconds, "error": error})
    return pd.DataFrame(rows)


def with_differences(results: pd.DataFrame) -> pd.DataFrame:
    """Add each row's paired difference from the best method, and an interval for each method's mean.

    The splits overlap, so their scores are correlated. Nadeau and Bengio's correction takes the variance
    of the mean of J differences as s² (1/J + n_test / n_train), and here that ratio is ½.
    """
    scores = results.pivot(index="repeat", columns="method", values="average_precision")
    # Choose the best among the methods with the most results, so that the others have pairs for an interval.
    complete = scores.loc[:, scores.count() == scores.count().max()]
    # Subtract each split's mean first, so that a method gains nothing from having failed on the hard splits.
    best = complete.sub(complete.mean(axis=1), axis=0).mean().fillna(-np.inf).idxmax()
    difference = results["average_precision"] - results["repeat"].map(scores[best])
    mean, deviation, count = (
        difference.groupby(results["method"]).transform(name) for name in ("mean", "std", "count")
    )
    margin = stats.t.ppf(0.975, count - 1) * deviation * np.sqrt(1 / count + 0.5)
    return results.assign(difference=difference, difference_low=mean - margin, difference_high=mean + margin)


def label_table(dataset: str, label_names: list[str], outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """One row for each method, repeat and label."""
    frames = []
    for method, repeat, labels, scores, *_ in outcomes:
        if scores is not None:
            keys = {"dataset": dataset, "method": method, "repeat": repeat, "label": label_names}
            frames.append(pd.DataFrame(keys).join(label_scores(labels, scores)))
    return pd.concat(frames, ignore_index=True)
