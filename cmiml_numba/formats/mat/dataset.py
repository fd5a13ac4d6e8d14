"""Data sets in MAT files: a cell array of bags, or an instance matrix with a bag index."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from cmiml_numba.data.bags import Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.labels import check_labels
from cmiml_numba.formats.mat.roles import (
    Variables,
    beside,
    find_bags,
    find_labels,
    is_cell_list,
    is_matrix,
    named,
)
from cmiml_numba.formats.mat.variables import check_layout, read_variables, why_unreadable
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.runtime.messages import OptionError, Text, option, text_of, value_error

_LABEL_NAMES = ("label_names", "class_names", "class_name")
# Says "rows" or "columns", since square labels do not show which of the two are the bags.
_BAG_AXIS = "bags_are"
# MATLAB loads no larger variable from a v5 file, though SciPy writes up to twice that.
MOST_VARIABLE_BYTES = 2**31 - 1
_CELL_HEADER_BYTES = 64


def read_mat(
    path: Path,
    labels: Path | None = None,
    *,
    bags_variable: str | None = None,
    labels_variable: str | None = None,
    index_variable: str | None = None,
    pad: bool = False,
    labelled: bool = True,
) -> Dataset:
    variables = read_variables(path)
    name, index_name = find_bags(variables, bags_variable, index_variable)
    if index_name is None:
        index, bags = None, _cell_bags(path, name, list(variables[name].flat), pad)
        bag_ids = _names(path, variables, beside(variables, name, "bag_ids", "bag_names"), len(bags))
    else:
        index = _dense(path, index_name, variables[index_name]).ravel()
        bags, bag_ids = _indexed_bags(_dense(path, name, variables[name]), name, index, index_name)
    feature_names = _names(path, variables, beside(variables, name, "feature_names"), bags.n_features)
    unlabelled = Dataset(bags, bag_ids=bag_ids, feature_names=feature_names)
    if not labelled:
        return unlabelled

    source = variables if labels is None else read_variables(labels)
    taken = {name, index_name or name} if labels is None else set()
    try:
        wanted, _, axis = (labels_variable or "").partition(":")
        if wanted:
            target: str | None = named(source, wanted, "labels_variable")
        else:
            target = find_labels(source, name, len(bags), taken, is_labels_file=labels is not None)
        if target is None:
            _warn_if_unreadable(path, source, list(source), "no labels were found")
            return unlabelled
        axis = axis or "".join(_names(labels or path, source, beside(source, target, _BAG_AXIS), 1) or [])
        Y = _bag_labels(_dense(labels or path, target, source[target]), target, axis, bags, index)
        label_names = _names(labels or path, source, beside(source, target, *_LABEL_NAMES), Y.shape[1])
    except ValueError as error:
        if labels is None:
            raise
        raise value_error(f"in the labels file {labels}: " + text_of(error)) from error
    truth = _instance_labels(path, variables, name, (len(bags.instances), Y.shape[1]), index)
    return Dataset(bags, Y, label_names, bag_ids, truth, feature_names)


def _warn_if_unreadable(path: Path, variables: Variables, names: Sequence[str | None], loss: str) -> None:
    if causes := [cause for name in names if name and (cause := why_unreadable(name, variables[name]))]:
        warnings.warn(f"{path}: {loss}: {'; '.join(causes[:3])}", stacklevel=4)


def _dense(path: Path, name: str, value: Any) -> np.ndarray:
    if not is_matrix(value):
        raise ValueError(why_unreadable(name, value) or f"{name!r} is not a matrix of real numbers")
    check_dense_size(path, repr(name), math.prod(value.shape))
    return value.toarray() if sparse.issparse(value) else value


def _cell_bags(path: Path, name: str, cells: list[Any], pad: bool) -> Bags:
    for number, cell in enumerate(cells, start=1):
        if not is_matrix(cell) or cell.shape[0] == 0:
            cause = "empty" if is_matrix(cell) else "not a matrix of real numbers"
            raise ValueError(why_unreadable(name, cell) or f"cell {number} of {name!r} is {cause}")
    widths = [cell.shape[1] for cell in cells]
    width = max(widths)
    narrow = [cell for cell in cells if cell.shape[1] < width]
    paddable = all(sparse.issparse(cell) for cell in narrow)
    if narrow and not (pad and paddable):
        hint: Text = (
            option("pad") + " widens sparse bags with zeros"
            if paddable
            else "a bag needs one row for each instance"
        )
        if pad:
            hint += ", and only sparse bags can be padded"
        raise value_error(f"the bags in {name!r} have from {min(widths)} to {width} features; " + hint)
    offsets = offsets_of([cell.shape[0] for cell in cells])
    check_dense_size(path, repr(name), int(offsets[-1]) * width)
    single = all(cell.dtype == np.float32 for cell in cells)
    instances = np.zeros((offsets[-1], width), dtype=np.float32 if single else np.float64)
    for start, cell in zip(offsets, cells, strict=False):
        instances[start : start + cell.shape[0], : cell.shape[1]] = _dense(path, name, cell)
    return Bags.from_instances(instances, offsets)


def _indexed_bags(
    matrix: np.ndarray, name: str, index: np.ndarray, index_name: str
) -> tuple[Bags, list[str]]:
    if len(index) not in matrix.shape:
        raise ValueError(
            f"{index_name!r} has {len(index)} bag numbers, but {name!r} has shape {matrix.shape}"
        )
    if not np.isfinite(index).all() or (index != np.floor(index)).any():
        raise OptionError(
            f"the bag numbers in {index_name!r} must be whole; "
            + option("index_variable")
            + " chooses others"
        )
    numbers, sizes = np.unique(index, return_counts=True)
    rows = matrix if len(matrix) == len(index) else matrix.T
    bags = Bags.from_instances(rows[np.argsort(index, kind="stable")], offsets_of(sizes))
    return bags, [str(int(number)) for number in numbers]


def _bag_labels(matrix: np.ndarray, name: str, axis: str, bags: Bags, index: np.ndarray | None) -> np.ndarray:
    """(n_bags, n_labels) from labels of the bags or, with a bag index, of their rows, either way round."""
    readings = {"rows": matrix, "columns": matrix.T}
    if axis and axis not in readings:
        raise OptionError(option("labels_variable") + f" may end in :rows or :columns, not :{axis}")
    allowed = [readings[axis]] if axis else list(readings.values())
    fitting = [Y for Y in allowed if len(Y) == len(bags)]
    if index is not None and not fitting:
        fitting = [Y for Y in allowed if len(Y) == len(index)]
    if not fitting:
        raise OptionError(
            f"there are {len(bags)} bags, but {name!r} has shape {matrix.shape}; "
            + option("labels_variable")
            + " chooses other labels"
        )
    Y = check_labels(fitting[0])
    if len(fitting) == 2 and (Y != Y.T).any():
        raise OptionError(
            f"{name!r} is square, so its rows or its columns could be the bags; set "
            + option("labels_variable")
            + f" to '{name}:rows' or '{name}:columns'"
        )
    if index is None:
        return Y
    if len(Y) != len(bags):
        return _agreed(Y[np.argsort(index, kind="stable")], name, bags, np.unique(index))
    numbers, firsts = np.unique(index, return_index=True)
    are_positions = numbers[0] in (0, 1) and int(numbers[-1]) - int(numbers[0]) == len(bags) - 1
    if (np.diff(firsts) < 0).any() and (not are_positions or len(index) == len(bags)):
        raise ValueError(
            f"{name!r} could follow the bag numbers or the order of the rows; sort the rows by bag"
        )
    return Y


def _agreed(row_labels: np.ndarray, name: str, bags: Bags, numbers: np.ndarray) -> np.ndarray:
    Y = row_labels[bags.offsets[:-1]]
    differing = (row_labels != Y[bags.bag_index]).any(axis=1)
    if differing.any():
        number = int(numbers[bags.bag_index[differing.argmax()]])
        raise ValueError(f"the rows of bag {number} disagree on its labels in {name!r}")
    return Y


def _instance_labels(
    path: Path, variables: Variables, bags: str, shape: tuple[int, int], index: np.ndarray | None
) -> np.ndarray | None:
    """From 0/1 rows only: a vector of label numbers would not show whether it counts from 0 or from 1."""
    name = beside(variables, bags, "instance_labels", "yr")
    _warn_if_unreadable(path, variables, [name], "the instance labels are left out")
    if name is None or not is_matrix(variables[name]) or variables[name].shape != shape:
        return None
    marked = _dense(path, name, variables[name]) > 0
    truth = np.where(marked.sum(axis=1) == 1, marked.argmax(axis=1), -1)
    return truth if index is None else truth[np.argsort(index, kind="stable")]


def _names(path: Path, variables: Variables, name: str | None, count: int) -> list[str] | None:
    """The strings of a cell array or a padded character matrix, or a vector's whole numbers."""
    value = variables.get(name or "")
    _warn_if_unreadable(path, variables, [name], "names are left out")
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.kind == "U":
        names = [str(row).rstrip(" ") for row in value.flat]
    elif is_cell_list(value) and all(_is_text(cell) for cell in value.flat):
        names = ["".join(cell.flat) for cell in value.flat]
    elif is_matrix(value) and np.isfinite(value).all() and (value == np.floor(value)).all():
        names = [str(int(number)) for number in value.flat]
    else:
        return None
    if len(names) != count:
        raise ValueError(f"{name!r} holds {len(names)} names, but {count} are needed")
    return names


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "U" and value.size <= 1


def write_mat(data: Dataset, path: Path) -> None:
    """A v5 file as the field's MATLAB code expects it: a column of cells, and -1/+1 with one column a bag."""
    for name in (*data.label_names, *data.bag_ids, *data.feature_names):
        if "\0" in name:
            raise ValueError(f"a MAT file cannot hold the NUL character in the name {name!r}; write .npz")
    variables = {
        "bags": _cells(list(data.bags)),
        "bag_ids": _cells(data.bag_ids),
        "feature_names": _cells(data.feature_names),
    }
    if data.label_names:
        variables["targets"] = 2.0 * data.labels.T - 1
        variables["label_names"] = _cells(data.label_names)
        variables[_BAG_AXIS] = np.array("columns")
        if data.instance_labels is not None:
            variables["instance_labels"] = data.instance_labels[:, None] == np.arange(len(data.label_names))
    for name, value in variables.items():
        cells = value.flat if value.dtype == object else [value]
        if sum(np.asarray(cell).nbytes + _CELL_HEADER_BYTES for cell in cells) > MOST_VARIABLE_BYTES:
            raise ValueError(
                f"{name!r} would pass the 2 GB that a variable of a v5 MAT file may have; write .npz"
            )
    with path.open("wb") as file:
        try:
            scipy.io.savemat(file, variables, do_compression=True)
        except (scipy.io.matlab.MatWriteError, OverflowError) as error:
            raise ValueError(f"the data are too large for a v5 MAT file; write .npz ({error})") from error
    check_layout(path)  # It has the reader's limits.


def _cells(items: list[Any]) -> np.ndarray:
    cells = np.empty((len(items), 1), dtype=object)
    for row, item in enumerate(items):
        cells[row, 0] = item
    return cells
