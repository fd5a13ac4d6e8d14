"""The cells and names of the labels that a user gives: an array, a frame of any library, or a TagTable."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cmiml_numba.data.names import numbered_names


def is_frame(value: Any) -> bool:
    """Whether a value is a table with named columns."""
    return hasattr(value, "columns")


def is_one_column(Y: Any) -> bool:
    """Whether labels are 1-D."""
    return not column_names(Y) and np.ndim(Y if hasattr(Y, "shape") else np.array(Y, dtype=object)) == 1


def column_names(value: Any) -> list[Any]:
    """A frame's column names, which need not be strings, or a TagTable's; none for anything else."""
    return list(value.columns if is_frame(value) else getattr(value, "label_names", ()))


def row_ids(value: Any) -> list[Any] | None:
    """The index of a pandas frame or series, or a TagTable's ids; None for anything else."""
    return value.index.tolist() if hasattr(value, "iloc") else getattr(value, "bag_ids", None)


def row_names(value: Any) -> list[Any]:
    """As :func:`row_ids`, if no entry is repeated; otherwise none."""
    ids = row_ids(value) or []
    return ids if len(set(ids)) == len(ids) else []


def label_names_of(Y: Any, n_labels: int) -> list[str]:
    """The columns' names; ``label_0``, ``label_1``, ... if they have none."""
    return [str(name) for name in column_names(Y)] or numbered_names(n_labels, "label_")


def bag_ids_of_frame(Y: Any) -> list[str | int] | None:
    """The rows' names, if they are distinct words or distinct whole numbers."""
    ids = [str(value) if isinstance(value, str) else value for value in row_names(Y)]
    return ids if set(map(type, ids)) in ({str}, {int}) else None


def is_signed(Y: Any) -> bool:
    """Whether labels that have passed their check are coded -1/+1."""
    values = Y.tocoo().data if sparse.issparse(Y) else np.asarray(Y)
    # An object may be pandas's NA, which cannot be compared.
    return bool((values[~pd.isna(values)] == -1).any() if values.dtype == object else (values == -1).any())


def compact(marks: Any) -> np.ndarray:
    """Labels as integers, unless some are NaN."""
    marks = np.asarray(marks)
    return np.ascontiguousarray(marks, np.float64 if np.isnan(marks).any() else np.int64)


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
