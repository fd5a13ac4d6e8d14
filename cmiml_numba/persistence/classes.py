"""The only classes that a model file can name. It holds the name alone, so a class may move."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline

from cmiml_numba.registry import COMPONENTS, METHODS, Can
from cmiml_numba.state.fields import restored_fields
from cmiml_numba.state.migration import current_parameters

_SCIKIT_LEARN = {kind.__name__: kind for kind in (KFold, Pipeline, ShuffleSplit)}


def stored_class(name: str) -> Any:
    """The class of that name, or None. A method that cannot be saved may still be an unfitted argument."""
    entry = METHODS.get(name) or COMPONENTS.get(name)
    return entry.load() if entry else _SCIKIT_LEARN.get(name)


def can_hold_a_fit(name: str) -> bool:
    """Whether the class of that name can be stored once it is fitted."""
    return name not in METHODS or METHODS[name].can(Can.BE_SAVED)


def rebuilt(name: str, parameters: Mapping[str, Any], fields: Mapping[str, Any]) -> Any:
    """An object from its arguments and, if it was fitted, its stored fields, which are checked."""
    kind = stored_class(name)
    if kind is None:
        raise ValueError(f"this release does not know its {name}")
    model = kind(**current_parameters(name, parameters))
    for attribute, value in restored_fields(kind, fields, check=True).items() if fields else ():
        setattr(model, attribute, value)
    return model
