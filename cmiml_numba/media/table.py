"""Bags of features in one file: ARFF, MAT, NPZ or a table of instances."""

import warnings
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from cmiml_numba.data.bags import Bags, with_feature_names
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.names import are_numbered, numbered_names, pair_names
from cmiml_numba.formats.files import TABLE_SUFFIXES, read_dataset
from cmiml_numba.formats.options import Input
from cmiml_numba.formats.toolkits import first_lines, is_blocks, is_sparse
from cmiml_numba.media.chain import Chain
from cmiml_numba.media.medium import Medium, Options, Reading, Writing
from cmiml_numba.runtime.messages import Message, Option, OptionError, option
from cmiml_numba.tables.instances import instances_and_tags
from cmiml_numba.tables.records import is_json, is_parquet
from cmiml_numba.tables.retagging import TaggedRows
from cmiml_numba.tables.settings import TableSettings
from cmiml_numba.tables.workbooks import is_workbook


class TableReading(Reading):
    # A Mulan XML says which of an ARFF file's attributes are no features.
    tag_options = ("tag_separator", "uncertain", "key_column", "labels_sheet", "labels_variable")

    def recognises(self, path: Path, options: Options, is_expected: bool) -> bool:
        return not path.is_dir()

    def holds(self, items: Sequence[Any]) -> bool:
        return True

    def read(self, path: Path, tags: Path | None, options: Options) -> Dataset:
        return read_dataset(path, tags, **options)

    def read_new(self, path: Path, options: Options, chain: Chain) -> tuple[Dataset, list[str]]:
        options = dict(options)
        tags = options.pop("labels", None)
        if tags is not None and path.suffix.lower() != ".arff":
            raise OptionError(option("labels") + " does not apply to new bags, whose tags are not read")
        names = getattr(chain.first, "feature_names_in_", None) or numbered_names(chain.first.n_features_in_)
        has_header = self.has_named_columns(path, options)
        needed = {"feature_columns": names} if has_header and not are_numbered(names) else {}
        try:
            data = self.read(path, tags, {**needed, **options, "labelled": False})
        except OptionError as error:
            # The user never typed the columns that came from the model, so the message must not blame a flag.
            ours = [Option(name, verb="names") for name in needed.keys() - options.keys()]
            parts = ("the model needs" if part in ours else part for part in error.message.parts)
            raise OptionError(Message(tuple(parts))) from error
        return _with_features(data, names, path), []

    def like(self, test: Dataset, train: Dataset, path: Path) -> Dataset:
        return _with_features(test, train.feature_names, path)

    def clashes(self, train: Dataset, test: Dataset, path: Path) -> list[str]:
        # A Mulan file only names the labels.
        return super().clashes(train, test, path) if path.suffix.lower() in TABLE_SUFFIXES else []


class TableWriting(Writing):
    def tagged_rows(
        self, path: Path, tags: Path | None, options: Options
    ) -> tuple[Dataset, TaggedRows] | None:
        if not _has_columns(path, options):
            return None
        data, tagged = instances_and_tags(path, tags, TableSettings.among(options), builds_labels=False)
        return None if tagged is None else (data, tagged)

    def is_written_whole(self, path: Path, tags: Path | None) -> bool:
        return tags is None or path.suffix.lower() in (".arff", ".mat")

    def plain_table_options(self, path: Path, options: Options) -> dict[str, Any]:
        return {**options, "key_column" if _has_columns(path, options) else "bag_column": "bag"}


BAGS = Medium(
    "bag",
    "a data file",
    reading=TableReading,
    writing=TableWriting,
    kind=Input.ARFF | Input.MAT | Input.NPZ | Input.TABLE,
)


def _has_columns(path: Path, options: Options) -> bool:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    if is_workbook(path) or is_parquet(path) or is_json(path):
        return True
    lines = first_lines(path, TableSettings.among(options).encoding)
    return not (is_blocks(lines) or is_sparse(lines, dict(options)))


def _with_features(data: Dataset, names: Sequence[str], path: Path) -> Dataset:
    matched = copy(data)
    matched.bags = _in_feature_order(data, names, path)
    matched.feature_names = list(names)
    return matched


def _in_feature_order(data: Dataset, names: Sequence[str], path: Path) -> Bags:
    """The bags with their features matched to ``names``, or by position where one side has no names."""
    columns = pair_names(names, data.feature_names)
    missing = [name for name, column in zip(names, columns, strict=True) if column is None]
    n_features = len(data.feature_names)
    if columns == list(range(n_features)):
        return with_feature_names(data.bags, None)
    if not missing and (len(names) == n_features or not are_numbered(names)):
        return Bags.from_instances(data.bags.instances[:, np.array(columns)], data.bags.offsets)
    if not (are_numbered(names) or are_numbered(data.feature_names)):
        raise ValueError(f"{path} lacks {len(missing)} of the training features, such as {missing[0]!r}")
    if len(names) != n_features:
        raise ValueError(f"{path} has {n_features} features, but the training data had {len(names)}")
    warnings.warn(f"{path}: features are matched by position, since one side has no names", stacklevel=1)
    return with_feature_names(data.bags, None)
