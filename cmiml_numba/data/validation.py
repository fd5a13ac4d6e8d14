"""Checks that turn what users pass into the package's own types, or say what is wrong with it."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cmiml_numba.data import collection
from cmiml_numba.data.bags import Bags, with_feature_names
from cmiml_numba.data.frame_axes import column_names, is_frame, row_names
from cmiml_numba.data.names import are_numbered, numbered_names, order_by_name
from cmiml_numba.runtime.messages import (
    Text,
    value_error,
)


def check_bags(bags: Any, n_features: int | None = None, feature_names: list[str] | None = None) -> Bags:
    """``Bags`` from a ``Dataset``, a list of 2-D arrays or a 3-D array, of the given width if there is one.

    Features that have names are put in the order of ``feature_names``.
    """
    if isinstance(bags, collection.Collection):
        if not hasattr(bags, "bags"):
            raise ValueError(
                f"this takes bags of features, not {type(bags).__name__}; AutoTagger takes those"
            )
        bags = bags.bags
    checked = bags if isinstance(bags, Bags) else Bags(bags)
    if len(checked) == 0:
        raise ValueError("there are no bags")
    if n_features is not None and checked.n_features != n_features:
        raise ValueError(f"the bags have {checked.n_features} features, but {n_features} are expected")
    names = checked.feature_names
    if not (names and feature_names) or names == feature_names:
        return checked
    if set(names) != set(feature_names) and (are_numbered(names) or are_numbered(feature_names)):
        return with_feature_names(checked, feature_names)  # x0, x1, ... only stand in for names.
    order = order_by_name(names, feature_names, "feature")
    ordered = Bags.from_instances(checked.instances[:, order], checked.offsets)
    return with_feature_names(ordered, feature_names)


def check_labels(Y: Any, n_bags: int | None = None, n_labels: int | None = None) -> np.ndarray:
    """(n_bags, n_labels) 0/1 integers from 0/1, -1/+1 or boolean labels: dense, sparse or a frame.

    A 1-D ``Y`` is one label.
    """
    marks = check_marks(Y, n_bags, n_labels)
    for bag, label in np.argwhere(np.isnan(marks))[:1]:
        raise ValueError(f"bag {bag} has no value for label {label}, but here every label must be known")
    return marks


def check_marks(Y: Any, n_bags: int | None = None, n_labels: int | None = None) -> np.ndarray:
    """As :func:`check_labels`, but a cell may be unknown. The result is then floats, with NaN there."""
    present, is_unknown = decoded_marks(Y, n_bags, n_labels)
    return np.where(is_unknown, np.nan, present) if is_unknown.any() else present.astype(np.int64)


def decoded_marks(
    Y: Any, n_bags: int | None = None, n_labels: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As :func:`check_marks`, in an eighth of the memory: the masks of the present and the unknown cells."""
    if Y is None:
        raise ValueError("labels are needed, but Y is None")
    try:
        values = np.asarray(Y.toarray() if sparse.issparse(Y) else Y)
    except ValueError as error:
        raise ValueError("the label rows differ in length: give one 0/1 column for each label") from error
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(f"labels must have shape (n_bags, n_labels), not {values.shape}")
    if n_bags is not None and len(values) != n_bags:
        hint = "; they may need transposing" if values.shape[1] == n_bags else ""
        raise ValueError(f"there are {n_bags} bags but {len(values)} rows of labels{hint}")
    if n_labels is not None and values.shape[1] != n_labels:
        raise ValueError(f"there are {values.shape[1]} labels, but {n_labels} are expected")
    return _decode(values)


def _decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = values
    if values.dtype.kind not in "biuf":
        numbers = np.vectorize(lambda v: v if isinstance(v, Real | np.bool_) else np.nan, otypes=[float])(
            values
        )
    is_unknown = pd.isna(values)
    is_odd = ~((numbers == 0) | (numbers == 1) | (numbers == -1) | is_unknown)
    if is_odd.any():
        bag, label = np.argwhere(is_odd)[0]
        raise ValueError(
            f"unknown label coding: bag {bag} has {values.item(bag, label)!r} for label {label}; "
            "give one column for each label, coded 0/1, -1/+1 or False/True"
        )
    negative, zero = (numbers < 0).any(axis=1), (numbers == 0).any(axis=1)
    if negative.any() and zero.any():
        raise ValueError(
            f"unknown label coding: bag {negative.argmax()} has -1 and bag {zero.argmax()} has 0; "
            "code the labels 0/1 or -1/+1, not both"
        )
    return np.ascontiguousarray(numbers > 0), np.ascontiguousarray(is_unknown)


def label_names_of(Y: Any, n_labels: int) -> list[str]:
    """The column names of a frame; ``label_0``, ``label_1``, ... for anything else."""
    if is_frame(Y):
        return [str(name) for name in column_names(Y)]
    return numbered_names(n_labels, "label_")


def with_classes(Y: Any) -> Any:
    """One column of classes' names as a frame with a 0/1 column for each. Other labels stay as they are."""
    if is_frame(Y) or np.ndim(Y if hasattr(Y, "shape") else np.array(Y, dtype=object)) != 1:
        return Y
    classes = Y if isinstance(Y, pd.Series) else pd.Series(list(Y), dtype=object)
    names = sorted(set(classes.dropna()), key=str)
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        return Y
    frame = pd.DataFrame({name: (classes == name).astype(float).where(classes.notna()) for name in names})
    frame.attrs["classes"] = [names]
    return frame


def bag_ids_of_frame(Y: Any) -> list[str | int] | None:
    """The index of a frame of labels, if it is distinct words or distinct whole numbers."""
    ids = [str(value) if isinstance(value, str) else value for value in row_names(Y)]
    return ids if set(map(type, ids)) in ({str}, {int}) else None


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """``value``, if it is one of the words in ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_count(name: Text, value: Any, least: int = 1) -> int:
    """``value``, if it is a whole number no smaller than ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise value_error(name + f" must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """``value``, if it is a finite number above zero, or equal to zero where that is allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        raise ValueError(
            f"{name} must be a {'non-negative' if or_zero else 'positive'} number, not {value!r}"
        )
    return number


def check_fraction(name: str, value: Any) -> float:
    if check_positive(name, value, or_zero=True) > 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}")
    return float(value)


def is_auto(value: Any) -> bool:
    """Whether a parameter is left to the data."""
    return isinstance(value, str) and value == "auto"
