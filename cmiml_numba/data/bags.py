"""Ragged collections of instances, stored as one matrix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, overload

import numpy as np
from scipy import sparse

from cmiml_numba.data.labels import column_names, is_frame

# Squared distances between larger values would overflow.
LARGEST_FEATURE = 1e150


class Bags:
    """Bags of instances, each a matrix with one row an instance.

    ``bags[i]`` is one bag's matrix. A slice, a mask or a list of positions gives ``Bags``.

    Parameters
    ----------
    bags : list of arrays of shape (n_instances_i, n_features), or one 3-D array
        Checked and copied. float32 stays float32; anything else becomes float64.

    Attributes
    ----------
    instances : ndarray of shape (n_instances, n_features)
        The rows of every bag, bag after bag.
    offsets : ndarray of shape (n_bags + 1,)
        Bag ``i`` is ``instances[offsets[i]:offsets[i + 1]]``.
    feature_names : list of str or None
        The column names, if every bag was a DataFrame or the bags are a ``Dataset``'s that has names.
        Estimators match features by them.
    passages : list of n_bags lists of str, or None
        The instances' text, if :class:`TextPassages` made the bags.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = cm.Bags([[[0, 1], [2, 3]], [[4, 5]]])
    >>> bags
    Bags(2 bags, 3 instances, 2 features)
    >>> bags[1]
    array([[4., 5.]])
    >>> bags.bag_index.tolist()
    [0, 0, 1]
    """

    instances: np.ndarray
    offsets: np.ndarray
    feature_names: list[str] | None = None
    passages: list[list[str]] | None = None

    def __init__(self, bags: Iterable[Any]) -> None:
        if isinstance(bags, str | Mapping) or sparse.issparse(bags) or not isinstance(bags, Iterable):
            raise ValueError(f"bags must be a list of 2-D arrays or a 3-D array, not {type(bags).__name__}")
        if is_frame(bags):
            raise ValueError("bags must be a list of 2-D arrays or a 3-D array, not one table")
        bags = list(bags)
        matrices = [_as_matrix(bag, f"bag {index}") for index, bag in enumerate(bags)]
        if not matrices:
            raise ValueError("there are no bags")
        for index, matrix in enumerate(matrices):
            if matrix.shape[1] != matrices[0].shape[1]:
                raise ValueError(
                    f"bag {index} has {matrix.shape[1]} features, but bag 0 has {matrices[0].shape[1]}"
                )
        names = [_feature_names(bag) for bag in bags]
        named = [index for index, columns in enumerate(names) if columns]
        for index in named:
            if names[index] != names[named[0]]:
                raise ValueError(f"bag {index} has other column names than bag {named[0]}, or another order")
        self.feature_names = names[0] if all(names) else None
        self.instances = np.ascontiguousarray(np.concatenate(matrices))
        self.offsets = offsets_of([len(matrix) for matrix in matrices])
        self._check_values()

    @classmethod
    def from_instances(cls, instances: Any, offsets: Any) -> Bags:
        """Make bags from one matrix that holds them all, bag after bag.

        Parameters
        ----------
        instances : array-like of shape (n_instances, n_features)
            The rows of every bag. A C-ordered float matrix is not copied.
        offsets : array-like of int, of shape (n_bags + 1,)
            The row at which each bag starts, and then ``n_instances``. They must increase from 0.

        Returns
        -------
        Bags
            Bag ``i`` is ``instances[offsets[i]:offsets[i + 1]]``.
        """
        matrix = np.ascontiguousarray(_as_matrix(instances, "the instance matrix"))
        bounds = np.asarray(offsets)
        if bounds.ndim != 1 or bounds.dtype.kind not in "iu" or len(bounds) < 2:
            raise ValueError("offsets must be n_bags + 1 whole numbers")
        if bounds[0] != 0 or bounds[-1] != len(matrix):
            raise ValueError(f"offsets must run from 0 to the number of instances, {len(matrix)}")
        bags = cls._unchecked(matrix, bounds.astype(np.int64))
        if (bags.sizes < 1).any():
            raise ValueError(f"bag {np.argmax(bags.sizes < 1)} is empty: offsets must increase")
        bags._check_values()
        return bags

    @classmethod
    def _unchecked(cls, instances: np.ndarray, offsets: np.ndarray) -> Bags:
        bags = cls.__new__(cls)
        bags.instances, bags.offsets = instances, offsets
        return bags

    def _check_values(self) -> None:
        # The minimum and maximum reveal NaN and infinity, with no temporary array as large as the data.
        if float(self.instances.min()) >= -LARGEST_FEATURE and float(self.instances.max()) <= LARGEST_FEATURE:
            return
        row, column = np.argwhere(~(np.abs(self.instances) <= np.float64(LARGEST_FEATURE)))[0]
        bag, value = self.bag_index[row], self.instances[row, column]
        cause = (
            "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}, too large a value,"
        )
        raise ValueError(f"bag {bag} has {cause} in instance {row - self.offsets[bag]}, feature {column}")

    @property
    def n_features(self) -> int:
        """The number of features of each instance."""
        return self.instances.shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        """(n_bags, n_features). scikit-learn keeps the type of a split only if it has a shape."""
        return len(self), self.n_features

    @property
    def sizes(self) -> np.ndarray:
        """(n_bags,) the number of instances in each bag."""
        return np.diff(self.offsets)

    @property
    def bag_index(self) -> np.ndarray:
        """(n_instances,) the bag of each instance."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def rows_of(self, key: Any) -> np.ndarray:
        """Find the rows of ``instances`` that belong to some bags.

        Parameters
        ----------
        key : slice, mask of shape (n_bags,), or list of int
            The bags.

        Returns
        -------
        ndarray of int, of shape (n_chosen_instances,)
            The rows that make up ``self[key]``, in its order.
        """
        starts, sizes = self.offsets[:-1][key], self.sizes[key]
        return np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())

    def loaded(self) -> Bags:
        """Have the instances in memory.

        Returns
        -------
        Bags
            These bags themselves. Bags that lie in files are read.
        """
        return self

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice | Sequence[Any] | np.ndarray) -> Bags: ...
    def __getitem__(self, key: Any) -> np.ndarray | Bags:
        """One bag's matrix for a number; ``Bags`` for a slice, a mask or a list of numbers."""
        key = bag_key(key)
        if isinstance(key, int | np.integer):
            return self.instances[self.offsets[:-1][key] : self.offsets[1:][key]]
        if isinstance(key, slice) and key.step in (None, 1):
            first, last, _ = key.indices(len(self))
            bounds = self.offsets[first : max(first, last) + 1]
            part = self._unchecked(self.instances[bounds[0] : bounds[-1]], bounds - bounds[0])
        else:
            part = self._unchecked(self.instances[self.rows_of(key)], offsets_of(self.sizes[key]))
        part.feature_names = self.feature_names
        part.passages = self.passages and [self.passages[bag] for bag in np.arange(len(self))[key]]
        return part

    def __repr__(self) -> str:
        sizes = f"{len(self)} bags, {self.offsets[-1]} instances, {self.n_features} features"
        return f"{type(self).__name__}({sizes})"


def bag_key(key: Any) -> Any:
    """The bags' part of an index: scikit-learn writes ``bags[key, ...]``."""
    if not isinstance(key, tuple):
        return key
    if len(key) != 2 or not (key[1] is Ellipsis or key[1] == slice(None)):
        raise IndexError("Bags are indexed by bag only")
    return key[0]


def with_feature_names(bags: Bags, names: list[str] | None) -> Bags:
    """The same instances under these names. The given bags may be the user's, so they stay as they are."""
    if bags.feature_names != names:
        bags = copy(bags)
        bags.feature_names = names
    return bags


def _feature_names(bag: Any) -> list[str] | None:
    """A frame's column names, if they are distinct words."""
    names = column_names(bag)
    return names if names and len({name for name in names if isinstance(name, str)}) == len(names) else None


def offsets_of(sizes: Any) -> np.ndarray:
    """(n + 1,) where each of n runs of the given sizes starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _as_matrix(values: Any, what: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{what} has masked values")
    try:
        matrix = np.asarray(values.toarray() if sparse.issparse(values) else values)
        if matrix.dtype.kind not in "biufO":
            raise TypeError(f"it holds {matrix.dtype.name} values")
        if matrix.dtype != np.float32:
            matrix = matrix.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not a matrix of real numbers: {error}") from error
    if matrix.size == 0:
        raise ValueError(f"{what} is empty: its shape is {matrix.shape}")
    if matrix.ndim != 2:
        raise ValueError(
            f"{what} has shape {matrix.shape}, but must be 2-D, (n_instances, n_features); "
            "a single instance has shape (1, n_features)"
        )
    return matrix


def pool(bags: Bags) -> np.ndarray:
    """(n_bags, 3 n_features) each feature's minimum, maximum and mean over a bag."""
    instances, starts = np.asarray(bags.instances, dtype=np.float64), bags.offsets[:-1]
    low, high, total = (rule.reduceat(instances, starts) for rule in (np.minimum, np.maximum, np.add))
    return np.hstack([low, high, total / bags.sizes[:, None]])
