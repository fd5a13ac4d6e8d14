"""The folds of the inner cross-validation, shared by every model that tunes itself."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, check_cv

from cmiml_numba.data.validation import check_count
from cmiml_numba.runtime.messages import item_noun

Fold = tuple[np.ndarray, np.ndarray]


def check_groups(groups: Any, n_bags: int) -> np.ndarray | None:
    """(n_bags,) a number for each bag's group, from values of any one kind; None for None."""
    if groups is None:
        return None
    values = np.asarray(groups, dtype=object)
    if values.shape not in ((n_bags,), (n_bags, 1)):
        raise ValueError(
            f"groups must have one value for each of {n_bags} {item_noun()}s, not shape {values.shape}"
        )
    codes = pd.factorize(values.ravel(), sort=True)[0]
    if (codes < 0).any():
        raise ValueError(f"{item_noun()} {codes.argmin()} has no group")
    return codes


def make_folds(
    cv: Any, labels: np.ndarray, random_state: Any, groups: np.ndarray | None = None
) -> list[Fold]:
    """Training and held-out bags for a number of shuffled folds, a scikit-learn splitter, or given splits.

    With ``groups`` from :func:`check_groups`, a number of folds keeps each group whole.
    """
    if len(labels) < 2:
        raise ValueError(f"cross-validation needs at least 2 {item_noun()}s")
    if isinstance(cv, Integral):
        n_units = len(labels) if groups is None else len(np.unique(groups))
        if n_units < 2:
            raise ValueError("cross-validation needs at least 2 groups")
        # Shuffled, because data files are often sorted by class.
        kind = KFold if groups is None else GroupKFold
        cv = kind(min(check_count("cv", cv, least=2), n_units), shuffle=True, random_state=random_state)
    splitter = check_cv(cv)
    routing = getattr(splitter, "get_metadata_routing", None)
    if groups is None and routing and routing().consumes("split", ["groups"]):
        raise ValueError(f"cv={type(cv).__name__}() needs each bag's group: call fit(..., groups=)")
    return list(splitter.split(labels, labels, *([] if groups is None else [groups])))


def dealt_folds(order: np.ndarray, groups: np.ndarray | None, n_folds: int) -> np.ndarray:
    """(n_bags,) each bag's fold, when the bags are dealt out in this ``order``. A group follows its first."""
    if groups is None:
        return order.argsort() % n_folds
    return (pd.factorize(groups[order])[0] % n_folds)[order.argsort()]


def mean_over_folds(scores: Any) -> float:
    """The mean of the folds that have a score, or NaN. A fold with nothing to rank has none."""
    known = [score for score in scores if not np.isnan(score)]
    return float(np.mean(known)) if known else np.nan


def even_parts(numbers: np.ndarray, n_parts: int) -> np.ndarray:
    """Each whole number's part, from 0. Unlike a stride, this follows no period that the rows' order has."""
    golden_ratio = 0.6180339887498949
    return (numbers * golden_ratio % 1 * n_parts).astype(np.int64)
