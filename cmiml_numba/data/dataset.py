"""Bags together with their labels and names."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cmiml_numba.data.bags import with_feature_names
from cmiml_numba.data.collection import Collection, bag_fingerprint
from cmiml_numba.data.file_bags import FileBags
from cmiml_numba.data.frames.convert import bag_ids_of, frame_of, gather, grid_of
from cmiml_numba.data.frames.grid import Column, Columns
from cmiml_numba.data.frames.groups import with_tables
from cmiml_numba.data.frames.roles import find_roles
from cmiml_numba.data.labels import bag_ids_of_frame, check_labels, compact
from cmiml_numba.data.names import are_numbered, numbered_names
from cmiml_numba.data.tag_table import TagTable, as_tag_table, renamed, untagged
from cmiml_numba.data.validation import check_bags

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class PhotoOrigin:
    """The photos behind a data set: for drawing overlays, and for learning codebooks anew on each split."""

    photos: Sequence[Any]  # one a bag, as ``regions`` takes them
    regions: Any  # the fitted PhotoRegions that made the bags
    true_map: Callable[[Any], np.ndarray] | None = None  # a photo's (h, w) label indices, -1 for void


class Dataset(Collection):
    """Labelled bags. Each argument is kept, checked, as the attribute of the same name.

    Parameters
    ----------
    bags : Bags, list of arrays of shape (n_instances_i, n_features), or one 3-D array
        The instances of each bag.
    labels : TagTable, or array-like of shape (n_bags, n_labels), optional
        Coded 0/1, -1/+1 or False/True, and stored as 0/1, with NaN for unknown. Unlabelled bags get an
        array with no columns. The attribute ``tags`` has them as a :class:`TagTable`.
    label_names : n_labels distinct strings, optional
        By default the columns of a frame of labels, or else ``label_0``, ``label_1``, ...
    bag_ids : n_bags distinct strings, optional
        By default the index of a frame of labels, or else ``0``, ``1``, ...
    instance_labels : array-like of int, of shape (n_instances,), optional
        The true label index of each row of ``bags.instances``, or -1 where unknown. For scoring only.
    feature_names : n_features distinct strings, optional
        By default the columns of bags that are frames, or else ``x0``, ``x1``, ...
        Given names also go with ``bags``, so that estimators match features by them.
    name : str
        What result tables call the data.
    pixel_counts : array-like of shape (n_instances, n_labels), optional
        How many pixels of each region truly have each label. For scoring only.
    origin : PhotoOrigin, optional
        The photos that the bags were made from. ``PhotoRegions.dataset`` sets it.
    instance_tags : array-like of shape (n_instances, n_labels), optional
        Which tags each instance truly has, where it may have none or several. Coded as ``labels``, and
        stored as booleans. For scoring only.
    groups : n_bags values, optional
        Each bag's patient, site or the like. Stored as strings.
    columns : dict of str to list of n_bags str, optional
        The columns of a table that were used for nothing, by title. An NPZ file does not keep them.

    Examples
    --------
    >>> import cmiml_numba as cm
    >>> bags = [[[0.1, 1.0], [2.0, 3.5]], [[4.0, 5.5]]]
    >>> data = cm.Dataset(bags, [[1, 1], [0, 1]], ["cat", "grass"], ["a.jpg", "b.jpg"])
    >>> data.label_frame
           cat  grass
    a.jpg    1      1
    b.jpg    0      1
    >>> data.subset([1])
    Dataset('data', Bags(1 bags, 1 instances, 2 features), 2 labels)
    """

    # Pickles of release 0.1.0 lack it.
    instance_tags: np.ndarray | None = None
    _medium: str | None = None

    def __init__(
        self,
        bags: Any,
        labels: Any = None,
        label_names: Iterable[Any] | None = None,
        bag_ids: Iterable[Any] | None = None,
        instance_labels: Any = None,
        feature_names: Iterable[Any] | None = None,
        name: str = "data",
        pixel_counts: Any = None,
        origin: PhotoOrigin | None = None,
        instance_tags: Any = None,
        groups: Iterable[Any] | None = None,
        columns: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.bags = check_bags(bags)
        (n_bags, n_features), n_instances = self.bags.shape, int(self.bags.offsets[-1])
        self.tags = _checked_table(labels, label_names, bag_ids, n_bags)
        self.feature_names = _names(
            "feature names", feature_names, self.bags.feature_names or numbered_names(n_features)
        )
        if feature_names is not None:
            self.bags = with_feature_names(self.bags, self.feature_names)
        self.instance_labels = None if instance_labels is None else self._checked_truth(instance_labels)
        self.name = name
        self.pixel_counts = None if pixel_counts is None else np.asarray(pixel_counts, dtype=np.int64)
        expected = (n_instances, len(self.label_names))
        if self.pixel_counts is not None and self.pixel_counts.shape != expected:
            raise ValueError(f"pixel_counts must have shape {expected}, not {self.pixel_counts.shape}")
        if origin is not None and len(origin.photos) != n_bags:
            raise ValueError(f"there are {n_bags} bags but {len(origin.photos)} photos")
        self.origin = origin
        if instance_tags is not None and np.shape(instance_tags) != expected:
            raise ValueError(f"instance_tags must have shape {expected}, not {np.shape(instance_tags)}")
        self.instance_tags = None if instance_tags is None else _checked_tags(instance_tags)
        self.groups = None if groups is None else [str(group) for group in groups]
        if self.groups is not None and len(self.groups) != n_bags:
            raise ValueError(f"there are {n_bags} bags but {len(self.groups)} groups")
        self.columns = dict(columns or {})

    @property
    def medium(self) -> str:
        """ "slides" if each bag lies in a file of its own, and otherwise "table", unless it has been set."""
        return self._medium or ("slides" if isinstance(self.bags, FileBags) else "table")

    @medium.setter
    def medium(self, name: str) -> None:
        self._medium = name

    def _checked_truth(self, instance_labels: Any) -> np.ndarray:
        values, n_instances = np.asarray(instance_labels), int(self.bags.offsets[-1])
        if values.shape != (n_instances,):
            raise ValueError(f"there are {n_instances} instances but instance labels of shape {values.shape}")
        unknown = ~np.isin(values, np.arange(-1, len(self.label_names)))
        if unknown.any():
            row = unknown.argmax()
            raise ValueError(
                f"bag {self.bags.bag_index[row]} has the instance label {values.item(row)!r}, "
                f"which is neither -1 nor the index of one of the {len(self.label_names)} labels"
            )
        return values.astype(np.int64)

    def __len__(self) -> int:
        return len(self.bags)

    def subset(self, key: Any) -> Dataset:
        """Take some of the bags.

        Parameters
        ----------
        key : slice, mask of shape (n_bags,), or list of int
            The bags, in the order wanted.

        Returns
        -------
        Dataset
            Those bags, with their labels, ids, instance labels and tags, and photos.
        """
        chosen = np.arange(len(self))[key]
        rows = self.bags.rows_of(chosen)
        part = Dataset(
            self.bags[chosen],
            self.tags.subset(chosen),
            instance_labels=None if self.instance_labels is None else self.instance_labels[rows],
            feature_names=self.bags.feature_names if are_numbered(self.feature_names) else self.feature_names,
            name=self.name,
            pixel_counts=None if self.pixel_counts is None else self.pixel_counts[rows],
            origin=self.origin and replace(self.origin, photos=[self.origin.photos[bag] for bag in chosen]),
            instance_tags=None if self.instance_tags is None else self.instance_tags[rows],
            groups=self._groups_at(chosen),
            columns=self._columns_at(chosen),
        )
        part._medium = self._medium
        part.roles = dict(self.roles)
        return part

    def to_frame(self) -> pd.DataFrame:
        """Lay the data out as one table, which :meth:`from_frame` reads back.

        Returns
        -------
        DataFrame with n_instances rows
            The columns are ``bag``, the features, the labels and, if known, ``instance_label``. Where plain
            names would not read back the same, they start with ``feature:`` and ``label:``.
            ``instance_tags`` are left out, with a warning.
        """
        if self.instance_tags is not None:
            warnings.warn("a table cannot hold the instance tags; an .npz file does", stacklevel=2)
        return frame_of(
            self.bags, self.bag_ids, self.feature_names, self.labels, self.label_names, self.instance_labels
        )

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        bag_column: Column | None = None,
        label_columns: Columns | None = None,
        feature_columns: Columns | None = None,
        instance_label_column: Column | None = None,
        decimal: str | None = None,
        tag_separator: str | None = None,
        uncertain: str | None = None,
        labelled: bool = True,
        name: str = "data",
    ) -> Dataset:
        """Make bags from a table with one row an instance.

        Parameters
        ----------
        frame : DataFrame with n_instances rows
            By default its columns are a bag id, the features and then 0/1 labels.
        bag_column : str or int, optional
            The column of bag ids, by name or by position from 0 (negative from the end).
        label_columns : list of str or int, optional
            The 0/1 label columns, or one column that lists tags. By default the last 0/1 columns.
        feature_columns : list of str or int, optional
            The feature columns, in the order wanted. By default all that have no other role.
        instance_label_column : str or int, optional
            The column with each row's true label, for scoring. By default one named ``instance_label``.
        decimal : {".", ","}, optional
            The decimal mark. Needed only where numbers such as 1,234 leave it open.
        tag_separator : str, optional
            What separates the tags in a cell. By default a comma, a semicolon, a bar or a line break.
        uncertain : {"absent", "present", "refuse"}, optional
            How labels such as ``?``, or -1 beside 0, count. By default they are unknown: NaN.
        labelled : bool
            False takes the bags only.
        name : str
            What result tables call the data.

        Returns
        -------
        Dataset
            One bag for each id, in the order of first appearance.
        """
        grid = grid_of(frame)
        roles = find_roles(
            grid, bag_column, label_columns, feature_columns, instance_label_column, labelled=labelled
        )
        data = cls(**gather(grid, roles, decimal, labelled, tag_separator, uncertain=uncertain), name=name)
        return with_tables(data, (grid, bag_ids_of(grid, roles.bag, warns=False)[1].tolist()))

    def _instances(self, position: int) -> np.ndarray:
        return self.bags[position]

    def _fingerprint(self, position: int) -> str:
        return bag_fingerprint(self.bags[position])

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {self.bags!r}, {len(self.label_names)} labels)"


def _checked_table(
    labels: Any, names: Iterable[Any] | None, ids: Iterable[Any] | None, n_bags: int
) -> TagTable:
    is_unlabelled = labels is None or getattr(getattr(labels, "cells", labels), "shape", None) == (n_bags, 0)
    table = untagged(range(n_bags)) if is_unlabelled else as_tag_table(labels, n_bags)
    default_ids = list(map(str, bag_ids_of_frame(labels) or range(n_bags)))
    names = _names("label names", names, table.label_names)
    if not isinstance(labels, TagTable) and table.class_values is None:
        table = replace(table, classes=())  # A data set's tags are classes only if it is told so.
    ids = _names("bag ids", ids, default_ids)
    return replace(
        renamed(table, names), cells=compact(table.cells), bag_ids=ids, is_signed=False, class_values=None
    )


def _checked_tags(instance_tags: Any) -> np.ndarray:
    try:
        return check_labels(instance_tags) > 0
    except ValueError as error:
        raise ValueError("instance_tags must be coded 0/1, -1/+1 or False/True") from error


def _names(what: str, given: Iterable[Any] | None, default: list[str]) -> list[str]:
    names = default if given is None else [str(name) for name in given]
    if len(names) != len(default):
        raise ValueError(f"there are {len(names)} {what}, but {len(default)} are needed")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{what} must differ, but {repeated[0]!r} is repeated")
    return names
