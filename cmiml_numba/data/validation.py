"""Checks that turn what users pass into the package's own types, or say what is wrong with it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from cmiml_numba.data import collection
from cmiml_numba.data.bags import Bags, with_feature_names
from cmiml_numba.data.names import are_numbered, order_by_name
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
