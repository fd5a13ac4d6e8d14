"""Reading ARFF: Weka's relational form, and flat or sparse files with one instance a row."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from cmiml_numba.data.bags import LARGEST_FEATURE, Bags, offsets_of
from cmiml_numba.data.dataset import Dataset
from cmiml_numba.data.frames.grid import Grid, number_in
from cmiml_numba.data.frames.groups import find_group_column, groups_in, names_groups, with_tables
from cmiml_numba.data.frames.ids import is_named_as_id
from cmiml_numba.formats.arff.roles import BAG_NAME, Roles, assign_roles
from cmiml_numba.formats.arff.syntax import (
    WEIGHT,
    Attribute,
    Row,
    content_lines,
    read_header,
    split_row,
    unquote,
)
from cmiml_numba.runtime.memory import check_dense_size
from cmiml_numba.tables.text_files import read_text

_UNKNOWN = 0.5  # stands for NaN while rows are compared
_MANY_BAGS = 6  # with fewer runs of one number, it may be a feature that the rows are sorted by
_LABEL_WORDS = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)


def read_arff(
    path: Path, labels: Path | None = None, *, encoding: str = "utf-8-sig", labelled: bool = True
) -> Dataset:
    lines = content_lines(read_text(path, encoding))
    relation, attributes = read_header(lines)
    roles = assign_roles(path, relation, attributes, labels, labelled)
    rows = _split(((f"line {number}", line) for number, line in lines), len(attributes))
    if not rows:
        raise ValueError("there are no rows after @data")
    _warn_of_weights(path, rows)
    if roles.bag is None:
        roles = with_bag_id(path, roles, attributes, rows)
    other_ids = _other_ids(roles, attributes, rows)
    ids = None if roles.bag_id is None else _row_ids(rows, roles.bag_id, attributes[roles.bag_id])
    numbering: dict[str | int, int] = {}
    bag_of_row = np.array([numbering.setdefault(key, len(numbering)) for key in ids or range(len(rows))])
    if roles.bag is None:
        features = {k: attributes[k] for k in roles.features if k not in other_ids}
        _check_features(features.values())
        check_dense_size(path, "the rows", len(rows) * len(attributes))
        in_order = [rows[row] for row in np.argsort(bag_of_row, kind="stable")]
        bags = Bags.from_instances(_matrix(in_order, features, _feature), offsets_of(np.bincount(bag_of_row)))
    else:
        features = dict(enumerate(attributes[roles.bag].children))
        _check_features(features.values())
        check_dense_size(path, "the labels", len(rows) * len(roles.labels))
        bags = _relational_bags(path, rows, roles.bag, features)
        for row in np.flatnonzero(bag_of_row != np.arange(len(rows)))[:1] if ids else ():
            bag_id, first = list(numbering)[bag_of_row[row]], rows[bag_of_row[row]][0]
            raise ValueError(f"{rows[row][0]}: the bag id {bag_id!r} is repeated from {first}")
    names = [attributes[k].name for k in roles.labels]
    marks = bag_labels(
        _matrix(rows, {k: attributes[k] for k in roles.labels}, _label), names, bag_of_row, rows
    )
    data = Dataset(
        bags,
        np.where(marks == _UNKNOWN, np.nan, marks),
        names,
        None if ids is None else list(numbering),
        feature_names=[attribute.name for attribute in features.values()],
    )
    # As a table, which says what each attribute was taken for.
    cells = [other_ids.get(k, ()) for k in range(len(attributes))]
    grid = Grid(
        str(path), [attribute.name for attribute in attributes], cells, [place for place, _ in rows], ""
    )
    grid.take(set(range(len(attributes))) - other_ids.keys(), "features", "they have no other role")
    grid.take([] if roles.bag_id is None else [roles.bag_id], "ids", "it comes first, and names the bags")
    grid.take(roles.labels, "tags", "the relation's name, an XML file or their place says so")
    group = find_group_column(grid, list(other_ids), None)
    data.groups = groups_in(grid, group, bag_of_row.tolist(), data.bag_ids)
    return with_tables(data, (grid, bag_of_row.tolist()))


def _warn_of_weights(path: Path, rows: list[Row]) -> None:
    if places := [place for place, row in rows if number_in(row.get(WEIGHT, "1"), ".") != 1]:
        warnings.warn(
            f"{path}, {places[0]}: the weights of rows are ignored ({len(places)} are not 1)", stacklevel=5
        )


def _split(lines: Iterable[tuple[str, str]], n_attributes: int) -> list[Row]:
    rows = []
    for place, line in lines:
        try:
            rows.append((place, split_row(line, n_attributes)))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from error
    return rows


def _check_features(features: Iterable[Attribute]) -> None:
    attribute = None
    for attribute in features:
        words = [value for value in attribute.values if math.isnan(number_in(value, "."))]
        if attribute.kind not in ("numeric", "nominal") or words:
            found = f"has the value {words[0]!r}" if words else f"is of type {attribute.kind}"
            raise ValueError(
                f"line {attribute.line}: features must be numbers, but {attribute.name!r} {found}"
            )
    if attribute is None:
        raise ValueError("the header declares no features")


def _relational_bags(path: Path, rows: list[Row], position: int, features: dict[int, Attribute]) -> Bags:
    bags = []
    for place, values in rows:
        quoted = values.get(position, "?")
        instances = [line for line in unquote(quoted).replace("\r", "\n").split("\n") if line.strip()]
        if quoted == "?" or not instances:
            raise ValueError(f"{place}: the bag has no instances")
        bags.append(instances)
    offsets = offsets_of([len(bag) for bag in bags])
    check_dense_size(path, "the bags", int(offsets[-1]) * len(features))
    # NumPy parses plain numbers at once. Anything else is read value by value, which can name the fault.
    with suppress(ValueError):
        matrix = np.loadtxt([line for bag in bags for line in bag], delimiter=",", comments=None, ndmin=2)
        if matrix.shape == (offsets[-1], len(features)):
            return Bags.from_instances(matrix, offsets)
    lines = (
        (f"{place}, instance {k}", line)
        for (place, _), bag in zip(rows, bags, strict=True)
        for k, line in enumerate(bag, start=1)
    )
    matrices, weighted = [], []
    for bag in bags:
        inner = _split(islice(lines, len(bag)), len(features))
        weighted += [(place, {WEIGHT: row[WEIGHT]}) for place, row in inner if WEIGHT in row]
        matrices.append(_matrix(inner, features, _feature))
    _warn_of_weights(path, weighted)
    return Bags(matrices)


def _matrix(rows: list[Row], attributes: dict[int, Attribute], parse: Callable[[str], float]) -> np.ndarray:
    """(n_rows, n_attributes) the parsed values of the attributes at the given positions."""
    columns = {position: column for column, position in enumerate(attributes)}
    matrix = np.empty((len(rows), len(columns)))
    for position, attribute in attributes.items():
        try:
            matrix[:, columns[position]] = parse(attribute.omitted)
        except ValueError:
            matrix[:, columns[position]] = np.nan
    for (place, values), target in zip(rows, matrix, strict=True):
        try:
            for position, value in values.items():
                if position in columns:
                    target[columns[position]] = parse(value)
        except ValueError as error:
            raise ValueError(f"{place}: {attributes[position].name!r} {error}") from error
    if np.isnan(matrix).any():
        row, column = np.argwhere(np.isnan(matrix))[0]
        attribute = list(attributes.values())[column]
        raise ValueError(f"{rows[row][0]}: {attribute.name!r} is omitted, which means {attribute.omitted!r}")
    return matrix


def _feature(value: str) -> float:
    number = number_in(unquote(value), ".")
    if abs(number) <= LARGEST_FEATURE:
        return number
    if value in ("?", ""):
        raise ValueError(f"is {'missing (?)' if value else 'empty'}, but every feature needs a value")
    raise ValueError(f"is {value[:40]!r}, which is {'not a number' if math.isnan(number) else 'too large'}")


@lru_cache(maxsize=16)
def _label(value: str) -> float:
    if value == "?":
        return _UNKNOWN
    word = unquote(value).lower()
    number = _LABEL_WORDS[word] if word in _LABEL_WORDS else number_in(word, ".")
    if number not in (-1, 0, 1):
        raise ValueError(f"is {value[:40]!r}, but a label must be 0/1, -1/+1, false/true, f/t, no/yes or n/y")
    return number


def _row_ids(rows: list[Row], position: int, attribute: Attribute) -> list[str]:
    for place, values in rows:
        if values.get(position, attribute.omitted) in ("?", ""):
            raise ValueError(f"{place}: the bag id is missing")
    return [unquote(values[position]) if position in values else attribute.omitted for _, values in rows]


def with_bag_id(path: Path, roles: Roles, attributes: list[Attribute], rows: list[Row]) -> Roles:
    """The roles, once the values have shown whether the first feature is really the bag id."""
    if roles.bag_id is not None or len(roles.features) < 2:
        return roles
    first, *others = roles.features
    attribute = attributes[first]
    values = _values(rows, first, attribute)
    runs = [value for value, _ in groupby(values)]
    is_grouped = len(set(runs)) == len(runs) and _are_whole(runs)
    is_named = BAG_NAME.fullmatch(attribute.name) or is_named_as_id(attribute.name)
    has_words = any(math.isnan(number_in(value, ".")) for value in attribute.values)
    # By any name, ids come in runs whose rows agree in their labels. Words could be no feature anyway.
    labels = (_values(rows, k, attributes[k]) for k in roles.labels)
    rows_agree = len(set(zip(values, *labels, strict=True))) == len(runs)
    acts_as_id = rows_agree and (has_words or _MANY_BAGS <= len(runs) <= len(rows) / 2)
    if is_grouped and (is_named or acts_as_id) and not (is_named and names_groups(attribute.name)):
        return replace(roles, bag_id=first, features=others)
    could_be_id = is_grouped and rows_agree and 1 < len(runs) < len(rows) and set(runs) - {"0", "1"}
    if BAG_NAME.fullmatch(attribute.name) or (could_be_id and not is_named):
        warnings.warn(
            f"{path}, line {attribute.line}: {attribute.name!r} is taken for a feature, and each row for "
            "a bag; if it is the bag id, call it bag_id",
            stacklevel=4,
        )
    return roles


def _other_ids(roles: Roles, attributes: list[Attribute], rows: list[Row]) -> dict[int, list[str]]:
    """The values of those features that are named as ids are, and hold whole numbers other than marks."""
    named = {k: _values(rows, k, attributes[k]) for k in roles.features if is_named_as_id(attributes[k].name)}
    return {k: values for k, values in named.items() if _are_whole(values) and set(values) - {"0", "1"}}


def _values(rows: list[Row], position: int, attribute: Attribute) -> list[str]:
    return [unquote(row.get(position, attribute.omitted)) for _, row in rows]


def _are_whole(values: list[str]) -> bool:
    return not any(number_in(value, ".") % 1 > 0 for value in values)


def bag_labels(labels: np.ndarray, names: list[str], bag_of_row: np.ndarray, rows: list[Row]) -> np.ndarray:
    """(n_bags, n_labels) from the rows' labels, on which a bag's rows must agree."""
    firsts = np.unique(bag_of_row, return_index=True)[1]
    for row, label in np.argwhere(labels != labels[firsts[bag_of_row]])[:1]:
        raise ValueError(
            f"{rows[row][0]}: the bag id is repeated from {rows[firsts[bag_of_row[row]]][0]}, "
            f"but the rows disagree on the label {names[label]!r}"
        )
    return labels[firsts]
