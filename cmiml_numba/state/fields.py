"""The fields that a class declares, as plain values by their stored names, and back.

An estimator's fields are its annotated attributes that end in an underscore. A record, which is a frozen
dataclass, has its own fields. To rename either and still read what users have stored, annotate the new name
as ``Annotated[np.ndarray, StoredAs("old_name_")]``.
"""

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np


class StoredAs(NamedTuple):
    """The name under which files and pickles hold a field."""

    name: str


# Marks a field that only some fits set, as scikit-learn asks of ``feature_names_in_``.
MAY_BE_ABSENT = "may be absent"
# Marks a field with a row for each training item or instance, which a model file leaves out by default.
OF_TRAINING_ITEMS = "of training items"
_ACCEPTED: dict[Any, Any] = {
    float: Real,
    int: Integral,
    bool: bool | np.bool_,
    list: list | tuple | np.ndarray,
}


class Field(NamedTuple):
    attribute: str
    stored_name: str
    kind: Any
    may_be_absent: bool
    is_of_items: bool


def declared_fields(owner: type) -> tuple[Field, ...]:
    """The fields of one of this package's classes, or those that a user's subclass inherits from it."""
    return _declared_fields(owner)


@cache
def _declared_fields(owner: Any) -> tuple[Field, ...]:
    found = {}
    for base in reversed(owner.__mro__):
        is_ours = base.__module__.startswith("cmiml_numba.")
        for name, hint in inspect.get_annotations(base, eval_str=True).items() if is_ours else ():
            if dataclasses.is_dataclass(owner) or name.endswith("_"):
                kind, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
                stored = next((mark.name for mark in marks if isinstance(mark, StoredAs)), name)
                found[name] = Field(name, stored, kind, MAY_BE_ABSENT in marks, OF_TRAINING_ITEMS in marks)
    return tuple(found.values())


def stored_fields(owner: Any, keep_items: bool = True) -> dict[str, Any]:
    """The fields that an estimator or record holds now, with each record in them turned into a dict.

    Without ``keep_items``, those of the training items have no rows.
    """
    if hasattr(owner, "_complete_fit"):
        owner._complete_fit()  # What it has put off needs the training items, which stay behind.
    values = {}
    for field in declared_fields(type(owner)):
        value = vars(owner).get(field.attribute, getattr(owner, field.attribute, field))
        if value is field:
            continue
        if _is_record(type(value)):
            value = stored_fields(value, keep_items)
        elif field.is_of_items and not keep_items and value is not None:
            value = value[:0]
        values[field.stored_name] = value
    return values


def restored_fields(owner: type, stored: Mapping[str, Any], *, check: bool) -> dict[str, Any]:
    """The inverse of :func:`stored_fields`, by attribute. With ``check``, any misfit is a ValueError."""
    fields = declared_fields(owner)
    if check and (unknown := set(stored) - {field.stored_name for field in fields}):
        raise ValueError(f"{owner.__name__} has no field {min(unknown)}")
    values = {}
    for field in fields:
        if field.stored_name in stored:
            value = _with_records(field.kind, stored[field.stored_name], check)
            if check and not _is_of_kind(field.kind, value):
                raise ValueError(
                    f"the field {field.stored_name} of {owner.__name__} holds a {type(value).__name__}"
                )
            values[field.attribute] = value
        elif check and not field.may_be_absent:
            raise ValueError(f"{owner.__name__} lacks its field {field.stored_name}")
    return values


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) and kind.__module__.startswith("cmiml_numba.")


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _with_records(kind: Any, value: Any, check: bool) -> Any:
    for option in _alternatives(kind):
        if _is_record(option) and isinstance(value, dict):
            return option(**restored_fields(option, value, check=check))
    return value


def _is_of_kind(kind: Any, value: Any) -> bool:
    def fits(option: Any) -> bool:
        if option is Any or option is NoneType:
            return option is Any or value is None
        container = get_origin(option) or option
        if not isinstance(value, _ACCEPTED.get(container, container)):
            return False
        return container is not list or all(_is_of_kind(get_args(option)[0], item) for item in value)

    return any(map(fits, _alternatives(kind)))


class Alias:
    """A fitted attribute that stands for a field of a record, as in ``Alias("predictor_.weights")``."""

    def __init__(self, path: str) -> None:
        self.path = path.split(".")

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        value = estimator
        for name in self.path:
            value = getattr(value, name)
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        first, *rest = self.path
        setattr(estimator, first, _replaced(getattr(estimator, first), rest, value))


def _replaced(record: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    return dataclasses.replace(record, **{path[0]: _replaced(getattr(record, path[0]), path[1:], value)})
