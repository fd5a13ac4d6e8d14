"""Comparing methods on the same splits."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.validation import check_count
from cmiml_numba.evaluation.splits import (
    INSTANCE_METRICS,
    Outcome,
    Split,
    apart_from_test,
    random_splits,
    split_outcomes,
)
from cmiml_numba.linear.folds import check_groups, make_folds
from cmiml_numba.metrics.annotation import ANNOTATION_METRICS, decided_scores
from cmiml_numba.photos.collection import Photos
from cmiml_numba.runtime.messages import warn_of

REPEATS = 30
ANNOTATION_COLUMNS = ["dataset", "method", "repeat", *ANNOTATION_METRICS]


def compare(
    estimators: Mapping[str, Any] | Iterable[Any],
    data: Dataset,
    n_repeats: int = REPEATS,
    *,
    cv: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    save_to: str | os.PathLike[str] | None = None,
    verbose: int = 1,
) -> pd.DataFrame:
    """Score estimators on the same splits: your own, or random ones with a third to test on.

    Parameters
    ----------
    estimators : dict by name, list, or one estimator
        Anything with ``fit(bags, Y)``, and ``decision_function``, ``predict_proba`` or ``predict``; or an
        aligner, with ``predict_instances`` or ``predict_instance_proba``. Each is copied for each split, so
        one that tunes itself sees only that split's training bags. :class:`PhotoTagger` gets the photos.
    data : Dataset
        At least 3 labelled bags. Its ``groups`` are held out whole, and go to each ``fit`` that takes them.
    n_repeats : int
        The number of random splits.
    cv : scikit-learn splitter, number of folds, or list of (train, test) pairs, optional
        Your own splits, in place of those. Each part is an array of positions, or a mask.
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
        95% confidence. If the data have instance labels, aligners also get the measures of
        :func:`alignment_scores`, given the test bags' tags, and ``instance_average_precision``, given none.
        Where some method scores only instances, the differences are in the first of these that all have.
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
    if len(data) < 3 or not data.label_names:
        raise ValueError(f"{data.name} needs labels and at least 3 bags to be split for an evaluation")
    groups, seed = check_groups(data.groups, len(data)), check_count("random_state", random_state, least=0)
    if cv is None:
        splits = random_splits(len(data), seed, check_count("n_repeats", n_repeats), groups)
    else:
        splits = [_checked_split(fold, data) for fold in make_folds(cv, data.labels, seed, groups)]
    saved = None if save_to is None else Path(save_to)
    outcomes = split_outcomes(data, methods, splits, -1 if n_jobs is None else n_jobs, saved, verbose)
    test_ratio = 0.5 if cv is None else float(np.mean([len(test) / len(train) for train, test in splits]))
    results = with_differences(outcome_table(data.name, outcomes), test_ratio)
    failures = results[results["error"] != ""].drop_duplicates("method")
    for method, error in zip(failures["method"], failures["error"], strict=True):
        warnings.warn(f"{method} failed, so it has NaN for some scores: {error}", stacklevel=2)
    return results


def _checked_split(fold: Split, data: Dataset) -> Split:
    given, test = (np.arange(len(data))[part] for part in fold)
    if len(shared := np.intersect1d(given, test)):
        raise ValueError(f"a split of cv both trains and tests on the bag {data.bag_ids[shared[0]]!r}")
    train, test = apart_from_test(given, test, np.array(data.groups or data.bag_ids))
    if not (len(train) and len(test)):
        raise ValueError("a split of cv needs bags to test on, and bags of other groups to train on")
    left_out = [data.bag_ids[bag] for bag in np.setdiff1d(given, train)]
    warn_of("cv", "training bags left out of a split that tests their group", left_out)
    return train, test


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
    for outcome in outcomes:
        row = {"dataset": dataset, "method": outcome.method, "repeat": outcome.repeat}
        row |= dict.fromkeys(ANNOTATION_METRICS, np.nan)
        if outcome.scores is not None and outcome.decisions is not None:
            row |= dict(decided_scores(outcome.labels, outcome.scores, outcome.decisions))
        if outcome.of_instances is not None:
            row |= dict(pd.Series(outcome.of_instances, INSTANCE_METRICS).dropna())
        rows.append(row | {"fit_seconds": float(outcome.fit_seconds), "error": outcome.error})
    return pd.DataFrame(rows)


def with_differences(results: pd.DataFrame, test_ratio: float = 0.5) -> pd.DataFrame:
    """Add each row's paired difference from the best method, and an interval for each method's mean.

    The splits overlap, so their scores are correlated. Nadeau and Bengio's correction takes the variance
    of the mean of J differences as s² (1/J + n_test / n_train), with the ``test_ratio`` for the last term.
    """
    measures = results.reindex(columns=["average_precision", "region_accuracy", "instance_average_precision"])
    measure = measures.notna().groupby(results["method"]).any().sum().idxmax()
    scores = results.pivot(index="repeat", columns="method", values=measure)
    # Choose the best among the methods with the most results, so that the others have pairs for an interval.
    complete = scores.loc[:, scores.count() == scores.count().max()]
    # Subtract each split's mean first, so that a method gains nothing from having failed on the hard splits.
    best = complete.sub(complete.mean(axis=1), axis=0).mean().fillna(-np.inf).idxmax()
    difference = results[measure] - results["repeat"].map(scores[best])
    mean, deviation, count = (
        difference.groupby(results["method"]).transform(name) for name in ("mean", "std", "count")
    )
    margin = stats.t.ppf(0.975, count - 1) * deviation * np.sqrt(1 / count + test_ratio)
    return results.assign(difference=difference, difference_low=mean - margin, difference_high=mean + margin)
